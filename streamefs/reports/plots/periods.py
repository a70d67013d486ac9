"""Maintenance and marks on a plot over time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from streamefs.reports.effect import Json
from streamefs.reports.plots import style
from streamefs.reports.plots.steps import POINTS, merged, place

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAINTENANCE: dict[str, Any] = {"color": style.GREY, "alpha": 0.25}
_MARK: dict[str, Any] = {"color": style.INK, "linewidth": 0.8, "linestyle": "-."}
# In letters: the longest name of a mark, and the space between a name and a line.
_LONGEST, _GAP = 24, 0.5
# The part of the axes' height that is kept free for the names.
_NAMES = 0.14


def draw_periods(ax: "Axes", snapshots: Sequence[Json], start: Any, end: Any) -> list[style.Entry]:
    """Shade the maintenance from `start` to `end`, and draw the marks. Returns the legend's entries.

    Call it once the value axis has its limits.
    """
    periods = [period for snapshot in snapshots for period in snapshot.get("periods", ())]
    spans = {(place(p["start"]), place(p["end"])) for p in periods if p["kind"] == "maintenance"}
    marks = {(place(p["start"]), p["name"]) for p in periods if p["kind"] == "mark"}
    entries: list[style.Entry] = []
    if shaded := merged((first, last) for first, last in spans if first < end and start < last):
        ax.broken_barh(shaded, (0, 1), transform=ax.get_xaxis_transform(), linewidth=0.8, **_MAINTENANCE)
        entries.append(("maintenance", style.band(_MAINTENANCE)))
    if shown := sorted(mark for mark in marks if start <= mark[0] <= end and start < end):
        # Marks too close to tell apart share a line, so that thousands of releases don't hide the metric.
        lines = {round((at - start) / (end - start) * POINTS): at for at, _ in shown}
        ax.vlines([*lines.values()], 0, 1, transform=ax.get_xaxis_transform(), alpha=0.6, zorder=1, **_MARK)
        if _name_marks(ax, [((at - start) / (end - start), name) for at, name in shown]) < len(shown):
            entries.append(("mark", _MARK))
    return entries


def _name_marks(ax: "Axes", marks: list[tuple[float, str]]) -> int:
    """Name each mark that has room between its neighbours, and return how many had."""
    low, high = ax.get_ylim()
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    ax.set_ylim(low, low + (high - low) / (1 - _NAMES))
    letters, named, free_from = style.letters_across(ax), 0, 0.0
    places = [share * letters for share, _ in marks]
    names = style.fit_distinctly([name for _, name in marks[-POINTS:]], _LONGEST)
    followers = [*places[1:], letters]
    for at, following, name in zip(places[-POINTS:], followers[-POINTS:], names, strict=True):
        needed, look = style.width(name) + 2 * _GAP, {"transform": ax.transAxes, **style.plain_text()}
        on_right = following - at >= needed
        if on_right or at - free_from >= needed:
            x = at + (_GAP if on_right else -_GAP)
            ax.text(x / letters, 1, name, ha="left" if on_right else "right", va="top", **look)
            named += 1
        free_from = at + needed * on_right
    return named
