"""Plots of rules over time, from one key's snapshots in the order of their steps."""

from itertools import groupby
from typing import TYPE_CHECKING, Any

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Effect, Json, wilson
from streamefs.reports.inputs import Snapshots, as_dicts
from streamefs.reports.keys import own_snapshots
from streamefs.reports.lives import lives
from streamefs.reports.metric import ShownMetric, conclusion
from streamefs.reports.plots import style
from streamefs.reports.plots.steps import POINTS, Steps
from streamefs.reports.wording import brief

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TIMELINE_ROWS = 60
_NAN = float("nan")
_NAMES = {"candidate": "on trial", "changed": "limits moved", "vanished": "ended"}
MOVED: dict[str, Any] = {"color": style.INK, "marker": "D", "markerfacecolor": "white", "markersize": 4}
_MARKS: dict[str, dict[str, Any]] = {
    "changed": MOVED,
    "vanished": {"color": style.INK, "marker": "X", "markeredgecolor": "white", "markersize": 8},
    "retired": {"color": style.INK, "marker": "s", "markersize": 4},
}


def plot_timeline(snapshots: Snapshots, ax: "Axes | None" = None) -> "Axes":
    """Each rule's life, from candidate to its end, with the drift events. It shows 60 at most."""
    snapshots = own_snapshots(as_dicts(snapshots))
    shown = lives(snapshots)[:TIMELINE_ROWS]
    ax = style.prepare(ax, 8, 0.9 + 0.36 * max(len(shown), 1))
    if not shown:
        return style.show_empty(ax, "No rule so far")
    steps = Steps(snapshots)
    places = {snapshot["step"]: at for at, snapshot in enumerate(snapshots)}
    bars: dict[str, list[tuple[int, Any, Any]]] = {"candidate": [], "confirmed": []}
    marks: dict[str, list[tuple[Any, int]]] = {kind: [] for kind in _MARKS}
    mixed = len({conclusion(life.rule, life.result) for life in shown}) > 1
    lines = 2 if ax.bbox.height / ax.figure.dpi / (len(shown) + 0.3) > 0.42 else 1
    endings = style.fit_distinctly([conclusion(life.rule, life.result) for life in shown], 22)
    rules = style.fit_distinctly(
        [brief(life.rule) for life in shown],
        style.letters_across(ax) * lines * style.WRAPPED - 5 - 25 * mixed,
    )
    for row, life in enumerate(shown):
        name = style.wrap(
            f"{life.id}: {rules[row]}{f' → {endings[row]}' * mixed}", style.letters_across(ax), lines
        )
        look = {**style.plain_text(), "color": style.GREY if life.ended else style.INK}
        ax.text(
            0,
            row - (0.15 if lines == 1 else 0.1),
            name,
            transform=ax.get_yaxis_transform(),
            va="bottom",
            **look,
        )
        kinds = {
            places[snapshot["step"]]: "candidate" if rule["status"] == "candidate" else "confirmed"
            for rule, snapshot in life.appearances
        }
        for kind, run in groupby(range(len(snapshots)), kinds.get):
            if kind is not None:
                held = list(run)
                bars[kind].append((row, steps.starts[held[0]], steps.ends[held[-1]]))
        for change in life.changes[-POINTS:]:
            if change.event["kind"] in marks:
                marks[change.event["kind"]].append((steps.ends[places[change.snapshot["step"]]], row))
        marks["retired"] += [(steps.ends[places[last["step"]]], row) for last in life.retirements[-POINTS:]]
    entries: list[style.Entry] = []
    ax.hlines(range(len(shown)), steps.starts[0], steps.ends[-1], color=style.GRID, linewidth=6)
    for status, colour in (("candidate", style.SKY), ("confirmed", style.BLUE)):
        if bars[status]:
            ax.hlines(*zip(*bars[status], strict=True), color=colour, linewidth=6)
            entries.append(
                (_NAMES.get(status, status), {"color": colour, "linewidth": 6, "solid_capstyle": "butt"})
            )
    for kind, points in marks.items():
        if points:
            ax.plot(*zip(*points, strict=True), linestyle="", clip_on=False, **_MARKS[kind])
            entries.append((_NAMES.get(kind, kind), {"linestyle": "", **_MARKS[kind]}))
    steps.mark_drift(ax, alpha=0.45)
    ax.set(ylim=(len(shown) - 0.6, -0.9), yticks=[])
    steps.label(ax)
    ax.grid(axis="x", color=style.GRID, linewidth=0.8)
    style.legend(ax, entries)
    return ax


def plot_rule_history(snapshots: Snapshots, rule_id: str, ax: "Axes | None" = None) -> "Axes":
    """A rule's metric in each step, against that of the other records. A rate has its 95% interval.

    A diamond marks each step in which the rule's limits or conditions changed.
    """
    snapshots = own_snapshots(as_dicts(snapshots))
    rules = {at: rule for at, each in enumerate(snapshots) for rule in each["rules"] if rule["id"] == rule_id}
    if not rules:
        known = dict.fromkeys(rule["id"] for snapshot in snapshots for rule in snapshot["rules"])
        raise InputError(f'No rule "{rule_id}" in these snapshots. {suggestion(rule_id, known)}')
    ax = style.prepare(ax, 6, 2.6)
    first, last = max(0, min(rules) - 1), max(rules)
    steps = Steps(snapshots[first : last + 2])
    seen = [
        [
            (rule, snapshot)
            for snapshot in pool.snapshots
            for rule in snapshot["rules"]
            if rule["id"] == rule_id
        ]
        for pool in steps.pools
    ]
    metric, numeric = ShownMetric.of_rule(rules[last], snapshots[last]), "values" in rules[last]
    values, others, lows, highs = zip(*map(_values if numeric else _rates, seen), strict=True)
    marker = "o" if len(values) < 30 else ""
    inside: dict[str, Any] = {"color": style.BLUE, "linewidth": 1.6, "marker": marker, "markersize": 3}
    outside: dict[str, Any] = {**inside, "color": style.GREY, "linewidth": 1.2, "linestyle": "--"}
    shares = snapshots[last].get("target") is None
    entries = [
        ("now" if shares else "inside", inside),
        ("rest of window" if shares else "elsewhere", outside),
    ]
    if not numeric:
        ax.vlines(
            steps.middles,
            lows,
            highs,
            color=style.SKY,
            linewidth=min(4, style.letters_across(ax) * 3 / len(values)),
        )
        entries.append(("likely range", {"color": style.SKY, "linewidth": 4, "solid_capstyle": "butt"}))
    style.line(ax, steps.middles, others, **outside)
    style.line(ax, steps.middles, values, **inside)
    if changes := steps.with_event("changed", rule_id):
        on_axis = {"transform": ax.get_xaxis_transform(), "clip_on": False, "zorder": 3, **MOVED}
        ax.plot(changes, [0] * len(changes), linestyle="", **on_axis)
    style.value_axis(ax, metric.is_share)
    steps.label(ax)
    period = "window" if numeric and "inside" not in rules[last].get("latest", ()) else steps.unit
    style.heading(ax, f"{rule_id}, in each {period}{' (◇ limits moved)' if changes else ''}", pad=19)
    style.legend(ax, entries)
    return ax


def _rates(seen: list[tuple[Json, Json]]) -> tuple[float, float, float, float]:
    """A rule's rate in some steps, that of the other records, and the ends of the first one's interval."""
    effects = [
        Effect.of(rule, snapshot, None if snapshot.get("target") is None else rule.get("latest"))
        for rule, snapshot in seen
    ]
    hits, records = sum(each.hits for each in effects), sum(each.records for each in effects)
    other_records = sum(each.other_records for each in effects)
    other = sum(each.other_hits for each in effects) / other_records if other_records else _NAN
    return (hits / records, other, *wilson(hits, records)) if records else (_NAN, other, _NAN, _NAN)


def _values(seen: list[tuple[Json, Json]]) -> tuple[float, float, float, float]:
    """Likewise for a numeric metric, which has no interval. Several steps give their mean."""
    figures = [rule["latest"] if "inside" in rule.get("latest", ()) else rule["values"] for rule, _ in seen]
    sides = ([each[side] for each in figures if each[side] is not None] for side in ("inside", "elsewhere"))
    inside, elsewhere = (sum(side) / len(side) if side else _NAN for side in sides)
    return inside, elsewhere, _NAN, _NAN
