"""Plots of the metric over time: of all records, and of an incident's segment."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json
from streamefs.reports.incidents import Incident, Point, incidents, spanning_keys
from streamefs.reports.inputs import Snapshots, as_dicts
from streamefs.reports.keys import arrivals_for, drifting, own_snapshots
from streamefs.reports.metric import watched
from streamefs.reports.plots import style
from streamefs.reports.plots.periods import draw_periods
from streamefs.reports.plots.steps import DRIFT, Steps, merged, place, time_axis
from streamefs.reports.targets import chosen_target, of_target
from streamefs.reports.wording import last_moment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHADE: dict[str, Any] = {"color": style.VERMILION, "alpha": 0.2}
# So that a run of zeros is drawn over the axis, and not hidden by it.
_ON_AXIS: dict[str, Any] = {"clip_on": False, "zorder": 3}
# Steps differ a little in length, as months do. Ends further apart than this many have a step between.
_STEPS_IN_GAP = 1.5
_LINES_FOR_METRIC = 3
_WAITING: dict[str, Any] = {"color": style.SKY, "alpha": 0.3}
_PARTIAL: dict[str, Any] = {"marker": "o", "markerfacecolor": "white", "markersize": 5, "linestyle": ""}


def plot_base_rate(snapshots: Snapshots, ax: "Axes | None" = None, *, target: str | None = None) -> "Axes":
    """The metric of all records in each step, with the incidents, maintenance, marks and drift events.

    For classes that is the rate of the watched ones, and without a target the number of records.
    """
    snapshots = as_dicts(snapshots)
    if not (own := own_snapshots(snapshots)):
        return style.show_empty(style.prepare(ax, 8, 2.4), "No step has closed yet")
    name = chosen_target(own[-1], target)
    arrived = arrivals_for(own[-1].get("key"), snapshots)
    found = [
        *incidents([*own, *(each for each in arrived if not each.get("all_keys"))]),
        *spanning_keys(snapshots),
    ]
    return draw_metric([of_target(snapshot, name) for snapshot in own], found, arrived, ax)


def draw_metric(
    snapshots: Sequence[Json], found: Sequence[Incident], arrived: Sequence[Json], ax: "Axes | None" = None
) -> "Axes":
    """The axis goes on past the judged steps, as far as the snapshots of records that have `arrived`."""
    ax = style.prepare(ax, 8, 2.4)
    steps, metrics = Steps(snapshots), watched(snapshots)
    whole = len(steps.pools) - bool(snapshots[-1].get("partial"))
    names = style.fit_distinctly([metric.title for metric in metrics], min(44, style.letters_across(ax) - 8))
    entries = []
    for metric, name, (colour, _, dashes) in zip(metrics, names, style.SERIES, strict=False):
        values = [metric.in_steps(pool.snapshots, len(pool.numbers)) for pool in steps.pools]
        look: dict[str, Any] = {"color": colour, "linestyle": dashes, "linewidth": 1.6}
        style.line(ax, steps.middles[:whole], values[:whole], marker="." * (whole < 15), **_ON_AXIS, **look)
        entries.append((name, look))
        if values[whole:]:
            style.line(ax, steps.middles[whole:], values[whole:], color=colour, clip_on=False, **_PARTIAL)
    if whole < len(steps.pools):
        entries.append((f"partial {steps.unit}", {"color": style.BLUE, **_PARTIAL}))
    style.value_axis(ax, metrics[0].is_share)
    if spans := merged((place(each.since), place(each.until)) for each in found if not each.muting):
        ax.broken_barh(spans, (0, 1), transform=ax.get_xaxis_transform(), linewidth=0.8, **_SHADE)
        entries.append(("incident", style.band(_SHADE)))
    ahead = [each for each in arrived if each["step"] > snapshots[-1]["step"]]
    end = max([steps.ends[-1], *(place(last_moment(each)) for each in ahead)])
    if steps.ends[-1] < end:
        ax.axvspan(steps.ends[-1], end, linewidth=0, zorder=0, **_WAITING)
        entries.append(("not judged yet", style.band(_WAITING)))
    entries += draw_periods(ax, [*snapshots, *ahead], steps.starts[0], end)
    if steps.mark_drift(ax, later=[each for each in ahead if drifting([each])]):
        entries.append(("a column shifted", DRIFT))
    time_axis(ax, steps.starts[0], end)
    style.legend(ax, entries)
    return ax


def plot_incident(snapshots: Snapshots, incident_id: str, ax: "Axes | None" = None) -> "Axes":
    """The metric of an incident's segment against what was expected, from before its start to its end.

    Its record has the steps of its first metric only, so any others are given in words below the plot.
    """
    found = {incident.id: incident for incident in incidents(as_dicts(snapshots))}
    if incident_id not in found:
        raise InputError(f'No incident "{incident_id}" in these snapshots. {suggestion(incident_id, found)}')
    return draw_incident(found[incident_id], ax)


def draw_incident(incident: Incident, ax: "Axes | None" = None) -> "Axes":
    ax = style.prepare(ax, 8, 2.4)
    if not (points := incident.points):
        return style.show_empty(ax, "This incident has no figures to plot")
    ends = [place(point.end) for point in points]
    # A step's value stands in its middle, so the first step that was off lies inside the shade.
    half = min((b - a for a, b in pairwise(ends) if a < b), default=ends[0] - place(incident.since)) / 2
    # No line crosses steps that have no figures.
    for at in reversed(range(1, len(ends))):
        if ends[at] - ends[at - 1] > _STEPS_IN_GAP * 2 * half:
            ends.insert(at, ends[at] - 2 * half)
            points = [*points[:at], Point(points[at].end, None, None), *points[at:]]
    middles = [min(end - half, place(last_moment(incident.last))) for end in ends]
    seen: dict[str, Any] = {
        "color": style.BLUE,
        "linewidth": 1.8,
        "marker": "o" * (len(ends) < 60),
        "ms": 3.5,
    }
    usual: dict[str, Any] = {"color": style.GREY, "linewidth": 1.2, "linestyle": "--"}
    style.line(ax, middles, [point.expected for point in points], **usual)
    style.line(ax, middles, [point.value for point in points], **_ON_AXIS, **seen)
    style.value_axis(ax, incident.metric.is_share)
    ax.axvspan(place(incident.since), place(incident.until), linewidth=0, **_SHADE)
    start = min(ends[0] - 2 * half, place(incident.since))
    periods = draw_periods(ax, incident.snapshots, start, ends[-1])
    time_axis(ax, start, ends[-1])
    title = incident.metric.title + f" per {incident.step}" * incident.metric.metric.is_total
    name = style.fit(title, min(44, style.letters_across(ax) - 8))
    style.legend(ax, [(name, seen), ("expected", usual), ("incident", style.band(_SHADE)), *periods])
    if others := other_metrics(incident, style.letters_across(ax)):
        ax.set_xlabel(others, loc="left", multialignment="left", **style.plain_text())
    return ax


def other_metrics(incident: Incident, letters: float) -> str:
    """What it did to the metrics that its plot doesn't draw, in lines of so many letters."""
    said = (f"Also, the {part.summary}." for part in incident.parts[1:])
    return "\n".join(style.wrap(each, letters, _LINES_FOR_METRIC) for each in said)
