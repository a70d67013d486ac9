"""A column's membership functions from search to search, over the distribution of each window."""

import math
from collections.abc import Collection, Sequence
from datetime import datetime, time
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json
from streamefs.reports.inputs import Snapshots
from streamefs.reports.keys import of_key
from streamefs.reports.plots import style
from streamefs.reports.plots.columns import RECORDS, heights, name_labels, number_axis, outline, peak
from streamefs.reports.plots.steps import DRIFT, POINTS, place
from streamefs.reports.targets import chosen_target
from streamefs.reports.tunings import Tuning, tunings
from streamefs.reports.wording import last_moment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The height of a search that is drawn in full, and of the line of the labels' names.
_ROW_INCHES, _NAMES_INCHES = 0.44, 0.16
_ROWS = 8
# The share of a row that its functions fill, and of the values' range that is left free on each side.
_FILLED, _MARGIN = 0.62, 0.03
# A smaller shift would read as 0.00.
_LEAST_SHIFT = 0.005
_DRIFT_LINES = 60
_SHIFT: dict[str, Any] = {"color": style.INK, "marker": r"$\pm$", "markeredgewidth": 0, "linestyle": ""}
_PATH: dict[str, Any] = {"linewidth": 0.7, "alpha": 0.55}


def plot_label_history(
    snapshots: Snapshots,
    column: str,
    ax: "Axes | None" = None,
    *,
    algorithm: str | None = None,
    target: str | None = None,
    key: str | None = None,
) -> "Axes":
    """A column's membership functions as tuning moves them, over each window's histogram.

    As many searches as fit are drawn in full, evenly spaced from the first to the newest. A thin line follows
    each label's peak through all of them, and a number is its 2-tuple's shift. By default the labels are
    those of the first miner that has any for the column.
    """
    own, drifts = of_key(snapshots, key)
    if not (found := tunings(own)):
        raise InputError(
            "No search in these snapshots has labels. A crisp miner has none, and versions 0.1 and 0.2 "
            "stored none."
        )
    wanted = {"target": target and chosen_target(own[-1], target), "algorithm": algorithm, "column": column}
    for what, name in wanted.items():
        known = [getattr(tuning, what) for tuning in found]
        if name is not None and name not in known:
            raise InputError(f'No search here has labels for the {what} "{name}". {suggestion(name, known)}')
        found = [tuning for tuning, each in zip(found, known, strict=True) if name in (None, each)]
    return draw_tuning(found[0], drifts, ax)


def draw_tuning(tuning: Tuning, drifts: Collection[int], ax: "Axes | None" = None) -> "Axes":
    """`drifts` are the steps in which a column shifted. Row k of the plot has its peaks at the height k."""
    searches = tuning.searches
    ax = style.prepare(ax, 6, 1 + height_inches(tuning, _ROWS))
    room = ax.bbox.height / ax.figure.dpi
    rows = _spread(len(searches), max(2, round((room - _NAMES_INCHES) / _ROW_INCHES)))
    left, right = _reach(tuning, rows)
    bottom, top = -_FILLED - _MARGIN, len(rows) - _FILLED
    ax.set(xlim=(left, right), ylim=(bottom, top + (top - bottom) * _NAMES_INCHES / room))
    _draw_histograms(ax, [_profile(tuning, row) for row in rows])
    name_labels(ax, searches[-1].labels, _draw_labels(ax, tuning, rows), top)
    has_shifts = [_write_shifts(ax, searches[row].labels, at) for at, row in enumerate(rows)]

    entries: list[style.Entry] = [RECORDS, ("peak", {"color": style.GREY, **_PATH})]
    steps = [snapshot["step"] for snapshot, _ in searches]
    if during := [step for step in drifts if steps[0] < step <= steps[-1]]:
        # A drift stands in the gap below the first row that has seen it.
        rises = _heights(np.interp(during, steps, range(len(steps))), rows)
        places = [(row := math.ceil(rise) - 1) + (rise - row) * (1 - _FILLED - _MARGIN) for rise in rises]
        # Drifts too close to tell apart share a line.
        lines = {round(place / len(rows) * _DRIFT_LINES): place for place in places}
        ax.hlines([*lines.values()], left, right, zorder=1, **DRIFT)
        entries.append(("drift", DRIFT))
    ax.set_yticks(np.arange(len(rows)) - _FILLED / 2, _moments([searches[row].snapshot for row in rows]))
    number_axis(ax, left, right)
    target = tuning.target if "targets" in searches[-1].snapshot else None
    style.heading(ax, " · ".join(filter(None, [tuning.column, tuning.algorithm, target])), pad=19)
    style.legend(ax, entries + [("shift", _SHIFT)] * any(has_shifts))
    return ax


def height_inches(tuning: Tuning, most: int) -> float:
    """Of axes that draw at most so many searches in full."""
    return _NAMES_INCHES + _ROW_INCHES * min(len(tuning.searches), most)


def _heights(places: ArrayLike, rows: Sequence[int]) -> list[float]:
    """Of places among the searches, which may lie between the rows."""
    return [*np.interp(np.asarray(places, float), rows, range(len(rows)))]


def _draw_labels(ax: "Axes", tuning: Tuning, rows: Sequence[int]) -> dict[str, str]:
    """Each label's functions and the path of its peak. Returns their colours, in which neighbours differ."""
    searches = [{label["name"]: label["trapezoid"] for label in labels} for _, labels in tuning.searches]
    names = dict.fromkeys(name for search in reversed(searches) for name in search)
    colours = {name: colour for name, (colour, _, _) in zip(names, cycle(style.SERIES), strict=False)}
    followed = sorted({*rows, *_spread(len(searches), POINTS)})
    for name, colour in colours.items():
        peaks = [peak(searches[at][name]) if name in searches[at] else math.nan for at in followed]
        ax.plot(peaks, _heights(followed, rows), color=colour, **_PATH)
        xs, ys = list[float](), list[float]()
        for at, row in enumerate(rows):
            if name in searches[row]:
                values, degrees = outline(searches[row][name], *ax.get_xlim())
                xs += [*values, math.nan]
                ys += [*(at - _FILLED * (1 - degree) for degree in degrees), math.nan]
        ax.plot(xs, ys, color=colour, linewidth=1.4)
    return colours


def _spread(count: int, most: int) -> list[int]:
    """Evenly spaced places among some, with the first and the last."""
    return [int(place) for place in np.linspace(0, count - 1, min(count, most)).round()]


def _reach(tuning: Tuning, rows: Sequence[int]) -> tuple[float, float]:
    """From the least value to the greatest, of every peak and of the histograms that are drawn."""
    values = [peak(label["trapezoid"]) for _, labels in tuning.searches for label in labels]
    values += [edge for row in rows for edge in _profile(tuning, row).get("edges", ())]
    known = [value for value in values if not math.isnan(value)] or [0.0]
    margin = (max(known) - min(known)) * _MARGIN or 0.5
    return min(known) - margin, max(known) + margin


def _profile(tuning: Tuning, row: int) -> Json:
    return tuning.searches[row].snapshot.get("profiles", {}).get(tuning.column, {})  # type: ignore[no-any-return]


def _draw_histograms(ax: "Axes", profiles: Sequence[Json]) -> None:
    for at, profile in enumerate(profiles):
        if "edges" in profile and profile["counts"]:
            tops = [at - _FILLED * (1 - degree) for degree in heights(profile)]
            ax.stairs(tops, profile["edges"], baseline=at - _FILLED, fill=True, color=style.PALE)
    ax.hlines(np.arange(len(profiles)) - _FILLED, *ax.get_xlim(), color=style.PALE, linewidth=0.8, zorder=1)


def _write_shifts(ax: "Axes", labels: Sequence[Json], row: int) -> bool:
    """Above the peaks, the largest first and as far as there is room. Returns whether any has one."""
    left, right = ax.get_xlim()
    reach = (right - left) / style.letters_across(ax) * style.width(" +0.00 ") * style.SMALL / 2
    taken: list[float] = []
    for label in sorted(labels, key=lambda label: -abs(label["shift"])):
        x = min(max(peak(label["trapezoid"]), left + reach), right - reach)
        if abs(label["shift"]) >= _LEAST_SHIFT and all(abs(x - other) > 2 * reach for other in taken):
            look = {**style.plain_text(), "fontsize": style.SIZE * style.SMALL}
            ax.text(x, row, f"{label['shift']:+.2f}".replace("-", "−"), ha="center", va="bottom", **look)
            taken.append(x)
    return bool(taken)


def _moments(snapshots: Sequence[Json]) -> list[str]:
    """The ends of some windows, in two lines each: a day over its year, or over its time if that matters."""
    ends = [place(last_moment(snapshot)) for snapshot in snapshots]
    if not isinstance(ends[0], datetime):
        return [f"record\n{end:,}" for end in ends]
    are_days = len({end.date() for end in ends}) == len(ends) > 1
    second = "%Y" if are_days or ends[0].time() == ends[-1].time() == time() else "%H:%M"
    return [f"{end.day} {end:%b}\n{end:{second}}" for end in ends]
