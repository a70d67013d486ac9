"""Plots of the metric over time: of all records, and of an incident's segment."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json
from streamefs.reports.incidents import Incident, incidents
from streamefs.reports.metric import watched
from streamefs.reports.plots import style
from streamefs.reports.plots.steps import DRIFT, Steps, place, time_axis
from streamefs.reports.wording import last_moment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHADE: dict[str, Any] = {"color": style.VERMILION, "alpha": 0.2}
_SHADE_KEY: dict[str, Any] = {**_SHADE, "linewidth": 8, "solid_capstyle": "butt"}
_PARTIAL: dict[str, Any] = {"marker": "o", "markerfacecolor": "white", "markersize": 5, "linestyle": ""}


def plot_base_rate(snapshots: Sequence[Json], ax: "Axes | None" = None) -> "Axes":
    """The metric of all records in each step, with the incidents and the drift events.

    For classes that is the rate of those that have rules, and without a target the number of records.
    """
    ax = style.prepare(ax, 8, 2.4)
    if not snapshots:
        return style.show_empty(ax, "No step has closed yet")
    steps, metrics = Steps(snapshots), watched(snapshots)
    whole = len(steps.pools) - bool(snapshots[-1].get("partial"))
    names = style.fit_distinctly([metric.title for metric in metrics], min(44, style.letters_across(ax) - 8))
    entries = []
    for metric, name, (colour, _, dashes) in zip(metrics, names, style.SERIES, strict=False):
        values = _plotted([metric.in_steps(snapshots[pool.start : pool.stop]) for pool in steps.pools])
        look: dict[str, Any] = {"color": colour, "linestyle": dashes, "linewidth": 1.6}
        ax.plot(steps.middles[:whole], values[:whole], marker="." if whole < 15 else "", **look)
        entries.append((name, look))
        if values[whole:]:
            ax.plot(steps.middles[whole:], values[whole:], color=colour, clip_on=False, **_PARTIAL)
    if whole < len(steps.pools):
        entries.append((f"partial {steps.unit}", {"color": style.BLUE, **_PARTIAL}))
    style.value_axis(ax, metrics[0].is_share)
    if periods := _periods(incidents(snapshots)):
        ax.broken_barh(periods, (0, 1), transform=ax.get_xaxis_transform(), linewidth=0.8, **_SHADE)
        entries.append(("incident", _SHADE_KEY))
    if steps.mark_drift(ax):
        entries.append(("a column shifted", DRIFT))
    steps.label(ax)
    style.legend(ax, entries)
    return ax


def plot_incident(snapshots: Sequence[Json], incident_id: str, ax: "Axes | None" = None) -> "Axes":
    """The metric of an incident's segment against what was expected, from before its start to its end."""
    found = {incident.id: incident for incident in incidents(snapshots)}
    if incident_id not in found:
        raise InputError(f'No incident "{incident_id}" in these snapshots. {suggestion(incident_id, found)}')
    return draw_incident(found[incident_id], ax)


def draw_incident(incident: Incident, ax: "Axes | None" = None) -> "Axes":
    ax = style.prepare(ax, 8, 2.4)
    if not (points := incident.points):
        return style.show_empty(ax, "This incident has no figures to plot")
    ends = [place(point.end) for point in points]
    # A step's value stands in its middle, so the first step that was off lies inside the shade.
    half = (ends[1] - ends[0] if len(ends) > 1 else ends[0] - place(incident.since)) / 2
    middles = [min(end - half, place(last_moment(incident.last))) for end in ends]
    seen: dict[str, Any] = {
        "color": style.BLUE,
        "linewidth": 1.8,
        "marker": "o" * (len(ends) < 60),
        "ms": 3.5,
    }
    usual: dict[str, Any] = {"color": style.GREY, "linewidth": 1.2, "linestyle": "--"}
    ax.plot(middles, _plotted([point.expected for point in points]), **usual)
    ax.plot(middles, _plotted([point.value for point in points]), clip_on=False, **seen)
    style.value_axis(ax, incident.metric.is_share)
    ax.axvspan(place(incident.since), place(incident.until), linewidth=0, **_SHADE)
    time_axis(ax, ends[0] - 2 * half, ends[-1])
    name = style.fit(incident.metric.title, min(44, style.letters_across(ax) - 8))
    style.legend(ax, [(name, seen), ("expected", usual), ("incident", _SHADE_KEY)])
    return ax


def _plotted(values: list[float | None]) -> list[float]:
    return [math.nan if value is None else value for value in values]


def _periods(found: list[Incident]) -> list[tuple[Any, Any]]:
    """The start and the length of each stretch of time in which some incident was open."""
    merged: list[list[Any]] = []
    for start, end in sorted((place(each.since), place(each.until)) for each in found):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return [(start, end - start) for start, end in merged]
