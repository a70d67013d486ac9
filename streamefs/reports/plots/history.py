"""Plots over time, from one key's snapshots in the order of their steps."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import TYPE_CHECKING, Any

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Effect, Json, wilson
from streamefs.reports.lives import lives
from streamefs.reports.plots import style
from streamefs.reports.wording import brief, outcome, verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TIMELINE_ROWS = 60
# More steps than this are pooled, which keeps a page's size apart from the stream's length.
_POINTS = 120
_NAN = float("nan")
_DRIFT: dict[str, Any] = {"color": style.VERMILION, "linewidth": 1, "linestyle": ":"}
_SPIKE: dict[str, Any] = {"color": style.VERMILION, "marker": "^", "linestyle": "", "markersize": 5}
_MARKS: dict[str, dict[str, Any]] = {
    "changed": {"color": style.INK, "marker": "D", "markerfacecolor": "white", "markersize": 4},
    "vanished": {"color": style.INK, "marker": "X", "markeredgecolor": "white", "markersize": 8},
    "retired": {"color": style.INK, "marker": "s", "markersize": 4},
}


class _Steps:
    """Where each step starts and ends on the horizontal axis."""

    def __init__(self, snapshots: Sequence[Json]) -> None:
        keys = {snapshot.get("key") for snapshot in snapshots}
        if len(keys) > 1:
            raise InputError(f"These snapshots are of {len(keys)} keys. Plot one key at a time.")
        ends = [snapshot["window"]["end"] for snapshot in snapshots]
        self.timed = isinstance(ends[0], str)
        self.ends: list[Any] = [self._place(end) for end in ends]
        if len(ends) > 1:
            first = (self.ends[1] - self.ends[0]) / max(1, snapshots[1]["step"] - snapshots[0]["step"])
            start = self.ends[0] - first
        else:
            start = self._place(snapshots[0]["window"]["start"])
        self.starts = [start, *self.ends[:-1]]
        size = -(-len(ends) // _POINTS)
        self.pools = [range(at, min(at + size, len(ends))) for at in range(0, len(ends), size)]
        self.middles = [
            self.starts[pool[0]] + (self.ends[pool[-1]] - self.starts[pool[0]]) / 2 for pool in self.pools
        ]
        self.unit = "step" if size == 1 else f"{size} steps"

    def _place(self, edge: Any) -> Any:
        return datetime.fromisoformat(edge).replace(tzinfo=None) if self.timed else edge

    def middles_where(self, flags: Sequence[bool]) -> list[Any]:
        return [x for x, pool in zip(self.middles, self.pools, strict=True) if any(flags[at] for at in pool)]

    def label(self, ax: "Axes") -> None:
        from matplotlib import dates, ticker

        ax.set_xlim(self.starts[0], self.ends[-1])
        ticks = int(min(13, max(5, style.room(ax) / 9)))
        if self.timed:
            locator = dates.AutoDateLocator(minticks=2, maxticks=ticks)  # type: ignore[no-untyped-call]
            days = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
            firsts = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(
                dates.ConciseDateFormatter(locator, formats=days, zero_formats=firsts, show_offset=False)  # type: ignore[no-untyped-call]
            )
        else:
            ax.xaxis.set_major_locator(ticker.MaxNLocator(ticks - 1, integer=True))
            ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))


def plot_base_rate(snapshots: Sequence[Json], ax: "Axes | None" = None) -> "Axes":
    """The rate of the rules' classes in each step, with the drift events and the spikes.

    Without a target it shows the number of records in a step.
    """
    ax = style.prepare(ax, 8, 2.4)
    if not snapshots:
        return style.nothing(ax, "No step has closed yet")
    steps = _Steps(snapshots)
    newest = [snapshot.get("latest") or snapshot["window"] for snapshot in snapshots]
    series: dict[str, list[float]] = {}
    if snapshots[-1].get("target") is None:
        series["records in a step"] = [sum(newest[at]["records"] for at in p) / len(p) for p in steps.pools]
        ax.yaxis.set_major_formatter(lambda value, _: f"{value / 1000:g}k" if value > 999 else f"{value:g}")
        ax.locator_params(axis="y", nbins=4)
        ax.grid(axis="y", color=style.GRID, linewidth=0.8)
    else:
        pooled = [sum((Counter(newest[at].get("classes")) for at in p), Counter[str]()) for p in steps.pools]
        for name in _watched(snapshots):
            rates = [counts[name] / counts.total() if counts else _NAN for counts in pooled]
            series[f"{style.fit(outcome(name, snapshots[-1]), 20)}, all records"] = rates
        style.as_percent(ax.yaxis)
    entries = []
    for (name, values), (colour, _, dashes) in zip(series.items(), style.SERIES, strict=False):
        look: dict[str, Any] = {"color": colour, "linestyle": dashes, "linewidth": 1.6}
        ax.plot(steps.middles, values, marker="." if len(values) < 15 else "", **look)
        entries.append((name, look))
    ax.set_ylim(0, ax.get_ylim()[1] * 1.15)
    if _mark_drift(ax, steps, snapshots):
        entries.append(("drift", _DRIFT))
    if spikes := steps.middles_where(_raised(snapshots, "spike")):
        ax.plot(spikes, [0.94] * len(spikes), transform=ax.get_xaxis_transform(), **_SPIKE)
        entries.append(("spike", _SPIKE))
    steps.label(ax)
    if entries:
        style.legend(ax, entries)
    return ax


def plot_timeline(snapshots: Sequence[Json], ax: "Axes | None" = None) -> "Axes":
    """Each rule's life, from candidate to its end, with the drift events. It shows 60 at most."""
    shown = lives(snapshots)[:TIMELINE_ROWS]
    ax = style.prepare(ax, 8, 0.9 + 0.36 * max(len(shown), 1))
    if not shown:
        return style.nothing(ax, "No rule so far")
    steps = _Steps(snapshots)
    places = {snapshot["step"]: at for at, snapshot in enumerate(snapshots)}
    bars: dict[str, list[tuple[int, Any, Any]]] = {"candidate": [], "confirmed": []}
    marks: dict[str, list[tuple[Any, int]]] = {kind: [] for kind in _MARKS}
    mixed = len({verdict(life.rule, life.result) for life in shown}) > 1
    lines = 2 if ax.bbox.height / ax.figure.dpi / (len(shown) + 0.3) > 0.42 else 1
    for row, life in enumerate(shown):
        ending = f" → {style.fit(verdict(life.rule, life.result), 16)}" if mixed else ""
        name = style.wrap(f"{life.id}: {brief(life.rule)}{ending}", style.room(ax), lines)
        look = {**style.literal(), "color": style.GREY if life.ended else style.INK}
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
            for rule, snapshot in life.sightings
        }
        for kind, run in groupby(range(len(snapshots)), kinds.get):
            if kind is not None:
                held = list(run)
                bars[kind].append((row, steps.starts[held[0]], steps.ends[held[-1]]))
        for change in life.changes[-_POINTS:]:
            if change.event["kind"] in marks:
                marks[change.event["kind"]].append((steps.ends[places[change.snapshot["step"]]], row))
        marks["retired"] += [(steps.ends[places[last["step"]]], row) for last in life.retirements[-_POINTS:]]
    entries: list[tuple[str, dict[str, Any]]] = []
    ax.hlines(range(len(shown)), steps.starts[0], steps.ends[-1], color=style.GRID, linewidth=6)
    for status, colour in (("candidate", style.SKY), ("confirmed", style.BLUE)):
        if bars[status]:
            ax.hlines(*zip(*bars[status], strict=True), color=colour, linewidth=6)
            entries.append((status, {"color": colour, "linewidth": 6, "solid_capstyle": "butt"}))
    for kind, points in marks.items():
        if points:
            ax.plot(*zip(*points, strict=True), linestyle="", clip_on=False, **_MARKS[kind])
            entries.append((kind, {"linestyle": "", **_MARKS[kind]}))
    _mark_drift(ax, steps, snapshots, alpha=0.45)
    ax.set(ylim=(len(shown) - 0.6, -0.9), yticks=[])
    steps.label(ax)
    ax.grid(axis="x", color=style.GRID, linewidth=0.8)
    style.legend(ax, entries)
    return ax


def plot_rule_history(snapshots: Sequence[Json], rule_id: str, ax: "Axes | None" = None) -> "Axes":
    """A rule's rate in each step's own records, with its 95% interval, against the other records.

    A diamond marks each step in which the rule's limits or conditions changed.
    """
    effects = {
        at: _step_effect(rule, snapshot)
        for at, snapshot in enumerate(snapshots)
        for rule in snapshot["rules"]
        if rule["id"] == rule_id
    }
    if not effects:
        known = dict.fromkeys(rule["id"] for snapshot in snapshots for rule in snapshot["rules"])
        raise InputError(f'No rule "{rule_id}" in these snapshots. {suggestion(rule_id, known)}')
    ax = style.prepare(ax, 6, 2.6)
    first = max(0, min(effects) - 1)
    lived = snapshots[first : max(effects) + 2]
    steps = _Steps(lived)
    rates, others, lows, highs = [], [], [], []
    for pool in steps.pools:
        seen = [effects[first + at] for at in pool if first + at in effects]
        hits, records = sum(each.hits for each in seen), sum(each.records for each in seen)
        other_records = sum(each.other_records for each in seen)
        low, high = wilson(hits, records) if records else (_NAN, _NAN)
        rates.append(hits / records if records else _NAN)
        others.append(sum(each.other_hits for each in seen) / other_records if other_records else _NAN)
        lows.append(low)
        highs.append(high)
    marker = "o" if len(rates) < 30 else ""
    inside: dict[str, Any] = {"color": style.BLUE, "linewidth": 1.6, "marker": marker, "markersize": 3}
    outside: dict[str, Any] = {**inside, "color": style.GREY, "linewidth": 1.2, "linestyle": "--"}
    ax.vlines(steps.middles, lows, highs, color=style.SKY, linewidth=min(4, style.room(ax) * 3 / len(rates)))
    ax.plot(steps.middles, others, **outside)
    ax.plot(steps.middles, rates, **inside)
    if changes := steps.middles_where(_raised(lived, "changed", rule_id)):
        on_axis = {"transform": ax.get_xaxis_transform(), "clip_on": False, "zorder": 3, **_MARKS["changed"]}
        ax.plot(changes, [0] * len(changes), linestyle="", **on_axis)
    ax.set_ylim(0, min(1.02, ax.get_ylim()[1] * 1.05))
    style.as_percent(ax.yaxis)
    steps.label(ax)
    shares = effects[min(effects)].shares
    title = (
        f"{rule_id}: {'share' if shares else 'rate'} in each {steps.unit}{' (◇ changed)' if changes else ''}"
    )
    style.heading(ax, title, pad=19)
    names = ("this step", "before") if shares else ("inside", "elsewhere")
    interval = {"color": style.SKY, "linewidth": 4, "solid_capstyle": "butt"}
    style.legend(ax, [(names[0], inside), ("95% interval", interval), (names[1], outside)])
    return ax


def _step_effect(rule: Json, snapshot: Json) -> Effect:
    effect = Effect.of(rule, snapshot)
    return effect if effect.shares else Effect.of(rule, snapshot, rule.get("latest"))


def _watched(snapshots: Sequence[Json]) -> list[str]:
    """The classes that have rules or, with no rule, the rarest. Of two, one tells the whole story."""
    sizes = sum((Counter(snapshot.get("classes")) for snapshot in snapshots), Counter[str]())
    ruled = {rule["class"] for snapshot in snapshots for rule in snapshot["rules"]}
    names = sorted(ruled or sizes, key=lambda name: (sizes[name], name))
    return names[:1] if len(sizes) <= 2 else names


def _raised(snapshots: Sequence[Json], kind: str, rule_id: str | None = None) -> list[bool]:
    return [
        any(event["kind"] == kind and rule_id in (None, event.get("rule")) for event in snapshot["events"])
        for snapshot in snapshots
    ]


def _mark_drift(ax: "Axes", steps: _Steps, snapshots: Sequence[Json], alpha: float = 1) -> bool:
    shifts = steps.middles_where(_raised(snapshots, "drift"))
    if shifts:
        ax.vlines(shifts, 0, 1, transform=ax.get_xaxis_transform(), alpha=alpha, zorder=1, **_DRIFT)
    return bool(shifts)
