"""A column's distribution, its labels, and the part that a condition covers."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json
from streamefs.reports.inputs import Result, as_dict
from streamefs.reports.plots import style
from streamefs.reports.targets import chosen_target
from streamefs.reports.tunings import own_labels
from streamefs.reports.wording import limits, percent, profiled, whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BAR_INCHES = 0.18
# A histogram's tallest bar, as a degree.
_TALLEST = 0.9
RECORDS: style.Entry = ("records", {"color": style.PALE, "linewidth": 7, "solid_capstyle": "butt"})


def plot_labels(
    result: Json | Result,
    column: str,
    rule: Json | None = None,
    ax: "Axes | None" = None,
    *,
    algorithm: str | None = None,
    target: str | None = None,
) -> "Axes":
    """A column's histogram under a miner's fuzzy labels as it tuned them, or its categories' counts.

    `result` is a rule set or a snapshot. With one of its rules, the plot adds that rule's tuned
    label and marks the values that it covers. The labels are those of `algorithm`, of the rule's miner,
    or of the first. Only a snapshot with a `search` has those of the others.
    """
    result = as_dict(result)
    profiles = result.get("profiles", {})
    if column not in profiles:
        raise InputError(f'No rule here uses a column "{column}". {suggestion(column, profiles)}')
    name = chosen_target(result, target or (rule or {}).get("metric"))
    labels = own_labels([result], column, algorithm or (rule or {}).get("algorithm"), name)
    if labels is None and (
        algorithm not in (None, result.get("algorithm")) or (target and "targets" in result)
    ):
        raise InputError(
            f'This result has no search of {algorithm or target} with labels for "{column}". '
            "labels_frame lists the steps and miners that have."
        )
    return draw_column(profiles[column], column, rule, labels, ax)


def draw_column(
    profile: Json, column: str, rule: Json | None, labels: Sequence[Json] | None, ax: "Axes | None" = None
) -> "Axes":
    """Without `labels`, with the profile's own."""
    conditions = [each for each in (rule["conditions"] if rule else ()) if profiled(each) == column]
    ax = style.prepare(ax, 6, 2.8)
    title = " and ".join(limits(condition) for condition in conditions) or column
    if "edges" in profile and profile["counts"] and all("ranges" in each for each in conditions):
        _histogram(ax, profile, profile.get("labels", ()) if labels is None else labels, conditions)
        style.heading(ax, title + _beyond(profile["edges"], conditions), pad=19)
    else:
        _bars(ax, profile, conditions)
        style.heading(ax, title)
    return ax


def _beyond(edges: list[float], conditions: list[Json]) -> str:
    """The outer bars also hold the tails, so a cover out there would look empty."""
    ranges = [bounds for condition in conditions for bounds in condition["ranges"]]
    if any(low is not None and low >= edges[-1] for low, _ in ranges):
        return " (part of the last bar)"
    return (
        " (part of the first bar)" if any(high is not None and high <= edges[0] for _, high in ranges) else ""
    )


def _histogram(ax: "Axes", profile: Json, labels: Sequence[Json], conditions: list[Json]) -> None:
    edges = profile["edges"]
    ranges = [bounds for condition in conditions for bounds in condition["ranges"]]
    cuts = [cut for bounds in ranges for cut in bounds if cut is not None]
    cuts += [top for label in labels if not math.isnan(top := peak(label["trapezoid"]))]
    left, right = min([edges[0], *cuts]), max([edges[-1], *cuts])
    # A limit beyond the bars needs room on its far side, or its label and cover would be a sliver.
    margin = (right - left) * (0.03 if (left, right) == (edges[0], edges[-1]) else 0.12) or 0.5
    left, right = left - margin, right + margin

    ax.stairs(heights(profile), edges, fill=True, color=style.PALE)
    for low, high in ranges:
        low, high = left if low is None else low, right if high is None else high
        ax.axvspan(low, high, color=style.BLUE, alpha=0.13, linewidth=0)

    ax.set(xlim=(left, right), ylim=(0, 1.22), yticks=[0, 0.5, 1])
    for label in labels:
        ax.plot(
            *outline(label["trapezoid"], left, right), color=style.GREY, linewidth=0.7 if conditions else 1.1
        )
    used = {name for condition in conditions for name, _ in condition.get("labels", ())}
    name_labels(ax, labels, dict.fromkeys(used, style.INK), 1.08)
    for condition in conditions:
        for corners in condition.get("trapezoids") or ():
            ax.plot(*outline(corners, left, right), color=style.BLUE, linewidth=2)

    ax.yaxis.set_major_formatter("{x:g}")
    number_axis(ax, left, right)
    entries = [RECORDS]
    if labels:
        entries.append(("low to high", {"color": style.GREY, "linewidth": 1}))
    if any(condition.get("trapezoids") for condition in conditions):
        entries.append(("this rule", {"color": style.BLUE, "linewidth": 2}))
    style.legend(ax, entries)


def heights(profile: Json) -> list[float]:
    """Of a histogram's bars, as degrees. They are densities, so that bins of unequal width are fair."""
    widths = [high - low for low, high in pairwise(profile["edges"])]
    density = [
        count / (width or max(widths) or 1) for count, width in zip(profile["counts"], widths, strict=True)
    ]
    return [_TALLEST * each / (max(density) or 1) for each in density]


def peak(corners: Sequence[float | None]) -> float:
    """The middle of a trapezoid's top, or where a shoulder begins. A label that never falls has none."""
    top = [corner for corner in corners[1:3] if corner is not None]
    return sum(corner / len(top) for corner in top) if top else math.nan


def number_axis(ax: "Axes", left: float, right: float) -> None:
    """Round values written out in full, as many as fit. An offset or a power in a corner is easily missed."""
    from matplotlib.ticker import MaxNLocator

    letter = (right - left) / style.letters_across(ax)
    for bins in range(8, 0, -1):
        values = MaxNLocator(bins, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(left, right)
        texts = {float(value): f"{value + 0:,.13g}" for value in values if left <= value <= right}
        widest = max(map(style.width, texts.values()), default=0)
        if (widest + 3) * letter <= values[1] - values[0]:
            break
    overhang = (widest / 2 - 3) * letter
    kept = [value for value in texts if left + overhang <= value <= right - overhang]
    ax.set_xticks(kept, [texts[value] for value in kept])


def name_labels(ax: "Axes", labels: Sequence[Json], colours: Mapping[str, str], height: float) -> None:
    """Name the labels that there is room for, those with a colour first, each nearest to its own peak."""
    left, right = ax.get_xlim()
    letter = (right - left) / style.letters_across(ax) * style.SMALL
    tops = {label["name"]: outline(label["trapezoid"], left, right)[0][1:3] for label in labels}
    peaks = {name: (max(start, left) + min(stop, right)) / 2 for name, (start, stop) in tops.items()}
    taken: list[tuple[float, float]] = []
    for name in sorted(peaks, key=lambda name: name not in colours):
        reach = (len(name) / 2 + 0.7) * letter
        x = min(max(peaks[name], left + reach - 3 * letter), right - reach + 2 * letter)
        is_nearest = abs(x - peaks[name]) <= min(abs(x - peak) for peak in peaks.values())
        if is_nearest and all(abs(x - other) >= reach + others_reach for other, others_reach in taken):
            look: dict[str, Any] = {
                "fontsize": style.SIZE * style.SMALL,
                "color": colours.get(name, style.GREY),
            }
            ax.text(x, height, name, ha="center", **style.plain_text() | look)
            taken.append((x, reach))


def outline(corners: Sequence[float | None], left: float, right: float) -> tuple[list[float], list[float]]:
    """A trapezoid's corners, with its shoulders drawn out past the plot's sides."""
    a, b, c, d = corners
    rise = [left] * 2 if a is None or b is None else [a, b]
    fall = [right] * 2 if c is None or d is None else [c, d]
    if a is None:
        rise = [min(left, fall[0])] * 2
    if d is None:
        fall = [max(right, rise[1])] * 2
    return rise + fall, [float(a is None), 1, 1, float(d is None)]


def _covers(condition: Json, category: str) -> bool:
    if "has" in condition or "lacks" in condition:
        return (category == "true") == ("has" in condition)
    if "missing" in condition:
        return not condition["missing"]
    return (
        category in condition["in"]
        if "in" in condition
        else category not in condition.get("not_in", [category])
    )


def _bars(ax: "Axes", profile: Json, conditions: list[Json]) -> None:
    def covered(name: str) -> bool:
        return all(_covers(condition, name) for condition in conditions)

    if "categories" in profile:
        counts = dict(zip(profile["categories"], profile["counts"], strict=True))
    else:
        counts = {"has a value": sum(profile["counts"])}
    mentioned = {name for each in conditions for name in each.get("in", each.get("not_in", ()))}
    missing = profile.get("missing", 0)
    other = profile.get("other", 0)
    fits = max(3, int(ax.bbox.height / ax.figure.dpi / _BAR_INCHES)) - bool(missing)
    names = sorted(counts, key=lambda name: (name not in mentioned, -counts[name]))
    rest = names[fits - 1 :] if len(names) + bool(other) > fits else []
    shown = sorted(names[: len(names) - len(rest)], key=lambda name: -counts[name])
    rows = [(name, counts[name], covered(name)) for name in shown]
    if rest or other:
        inside = all(map(covered, rest)) and (not other or all("not_in" in each for each in conditions))
        rows.append(("(others)", other + sum(counts[name] for name in rest), inside))
    if missing:
        rows.append(("(missing)", missing, all(each.get("missing") for each in conditions)))
    if not rows:
        style.show_empty(ax, "No value")
        return

    # The names stand inside the axes, so the plot needs no margin whatever their length.
    labels = style.fit_distinctly([name for name, _, _ in rows], style.letters_across(ax) * 0.38)
    gutter = min(0.45, (max(map(style.width, labels)) * 1.15 + 1) / style.letters_across(ax))
    notes = [f"{whole(count)} · {percent(count / (sum(r[1] for r in rows) or 1))}" for _, count, _ in rows]
    free = max(0.1, 1 - gutter - (max(map(len, notes)) + 2) / style.letters_across(ax))
    longest = max(count for _, count, _ in rows) or 1
    colours = [style.BLUE if inside else style.PALE for _, _, inside in rows]
    ax.barh(range(len(rows)), [count for _, count, _ in rows], height=0.7, color=colours)
    gap = longest / free * 0.015
    for row, (_, count, inside) in enumerate(rows):
        weight = "bold" if inside and conditions else "normal"
        ax.text(-gap, row, labels[row], ha="right", va="center", fontweight=weight, **style.plain_text())
        ax.text(count + gap, row, notes[row], va="center", **{**style.plain_text(), "color": style.GREY})
    ax.set(
        xlim=(-longest * gutter / free, longest * (1 - gutter) / free), ylim=(max(len(rows), 5) - 0.5, -0.5)
    )
    ax.set_axis_off()
