"""The plots as small inline SVG. Their text stays text, so the browser's fonts show any script."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING

from markupsafe import Markup

from streamefs.reports.effect import Json
from streamefs.reports.incidents import Incident
from streamefs.reports.lives import Life, lives
from streamefs.reports.markup import isolated_plainly
from streamefs.reports.metric import watched, whole_steps
from streamefs.reports.plots import patterns as pattern_plots
from streamefs.reports.plots import style
from streamefs.reports.plots import tuning as tuning_plots
from streamefs.reports.plots.columns import draw_column
from streamefs.reports.plots.history import TIMELINE_ROWS, plot_rule_history, plot_timeline
from streamefs.reports.plots.metric import draw_incident, draw_metric, other_metrics
from streamefs.reports.plots.rules import plot_tpr_fpr
from streamefs.reports.plots.steps import pools
from streamefs.reports.targets import of_target
from streamefs.reports.tunings import Tuning, own_labels, target_of
from streamefs.reports.wording import profiled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The widths of a plot, in inches.
PHONE, WIDE = 3.4, 10.0
_SPARK_POINTS = 60
# The searches that a plot of labels draws in full.
_TUNING_ROWS = 6
# In inches: the margins left and right of a plot over time, and a line of text.
_LEFT, _RIGHT, _LINE = 0.55, 0.25, 0.145
# The margins hold a legend of so many rows. A taller one makes the plot grow, with this much space above.
_LEGEND_ROWS, _ABOVE_LEGEND = 3, 0.06
# The style sheet's names for the plots' colours, which it changes in its dark theme.
THEME = {
    style.INK: "ink", style.GREY: "quiet", style.PALE: "pale", style.GRID: "grid", style.BLUE: "blue",
    style.SKY: "sky", style.VERMILION: "alarm", "#ffffff": "paper",
}  # fmt: skip
# Matplotlib's settings are global, and the service and the dashboard draw from several threads.
_DRAWING = threading.Lock()


def metric(snapshots: Sequence[Json], found: Sequence[Incident], arrived: Sequence[Json]) -> Markup:
    description = f"The {watched(snapshots)[0].title} over time"
    return wide_and_narrow(partial(draw_metric, snapshots, found, arrived), description, 1.5, 1.3)


def incident(found: Incident) -> Markup:
    def draw(width: float, height: float, top: float) -> Markup:
        lines = other_metrics(found, style.letters_in(width - _LEFT - _RIGHT)).splitlines()
        margins = (_LEFT, top, _RIGHT, 0.3 + _LINE * len(lines))
        return inline(partial(draw_incident, found), f"Course of incident {found.id}", width, height, margins)

    return _both(draw(WIDE, 1.7, 0.3), draw(PHONE, 1.4, 0.62))


def patterns(snapshots: Sequence[Json], shown: Sequence[Life], drifts: Collection[int]) -> Markup:
    plot = partial(pattern_plots.draw_patterns, snapshots, shown, drifts)

    def draw(width: float) -> Markup:
        height = pattern_plots.height_inches(len(shown), width - 0.05 - _RIGHT)
        top = 0.25 + pattern_plots.head_points(len(shown)) / 72
        return inline(plot, "Support and growth rate of rules", width, height, (0.05, top, _RIGHT, 0.3))

    return _both(draw(WIDE), draw(PHONE))


def tuning(found: Tuning, drifts: Collection[int]) -> Markup:
    plot, height = (
        partial(tuning_plots.draw_tuning, found, drifts),
        tuning_plots.height_inches(found, _TUNING_ROWS),
    )
    description = f"Labels of {found.column} by {found.algorithm} over time"
    return inline(plot, description, PHONE, height, (0.62, 0.48, 0.15, 0.28))


def timeline(snapshots: Sequence[Json]) -> Markup:
    rows = min(len(lives(snapshots)), TIMELINE_ROWS) + 0.3
    return wide_and_narrow(partial(plot_timeline, snapshots), "Lives of rules", 0.36 * rows, 0.48 * rows)


def wide_and_narrow(plot: Callable[["Axes"], object], description: str, wide: float, narrow: float) -> Markup:
    """A plot once for wide screens and once for phones, at these heights."""
    return _both(
        inline(plot, description, WIDE, wide, (_LEFT, 0.3, _RIGHT, 0.3)),
        inline(plot, description, PHONE, narrow, (_LEFT, 0.62, _RIGHT, 0.3)),
    )


def _both(wide: Markup, narrow: Markup) -> Markup:
    return Markup('<div class="wide">{}</div><div class="narrow">{}</div>').format(wide, narrow)


def sparkline(snapshots: Sequence[Json]) -> Markup:
    """A key's metric as a small line from zero up, shaded where an incident was open.

    It is written without matplotlib, which would take seconds for a page of a hundred keys.
    """
    snapshots = [of_target(snapshot, None) for snapshot in snapshots]
    measured, steps = watched(snapshots)[0], whole_steps(snapshots)
    runs = pools(steps, _SPARK_POINTS)
    values = [measured.in_steps(run.snapshots, len(run.numbers)) for run in runs]
    known = [0, *(value for value in values if value is not None)]
    low, reach, width = min(known), max(known) - min(known) or 1, 120 / len(runs)
    line, shade = "", ""
    for at, (run, value) in enumerate(zip(runs, values, strict=True)):
        if value is not None:
            point = f"{(at + 0.5) * width:.1f} {26 - 24 * (value - low) / reach:.1f}"
            line += f"L{point}" if at and values[at - 1] is not None else f"M{point}h0"
        if any(map(_has_alert, run.snapshots)):
            shade += f"M{at * width:.1f} 0h{width:.2f}v28h{-width:.2f}z"
    return Markup(
        '<svg class="spark" role="img" aria-label="{} over time" viewBox="0 0 120 28">'
        '<path class="shade" d="{}"/><path class="line" d="{}"/></svg>'
    ).format(measured.title, shade, line)


def _has_alert(snapshot: Json) -> bool:
    told = any(event["kind"] == "spike" for event in snapshot["events"])
    return told or any(not entry.get("muted") for entry in snapshot.get("incidents", ()))


def rule_plots(life: Life, snapshots: Sequence[Json]) -> list[Markup]:
    """A rule's metric over time, if it has a history, and each of its columns."""
    plots, so_far = [], [each for each in snapshots if each["step"] <= life.result["step"]]
    if snapshots:
        draw = partial(plot_rule_history, snapshots, life.id)
        plots.append(inline(draw, f"Rule {life.id} over time", PHONE, 1.3, (0.5, 0.48, 0.25, 0.28)))
    for name in dict.fromkeys(map(profiled, life.rule["conditions"])):
        if name in life.result.get("profiles", {}):
            labels = own_labels(so_far, name, life.rule.get("algorithm"), target_of(life.rule, life.result))
            plots.append(column(life.result, name, life.rule, labels))
    return plots


def column(
    result: Json,
    name: str,
    rule: Json | None = None,
    labels: Sequence[Json] | None = None,
    *,
    wide: bool = False,
) -> Markup:
    width, height = (7.0, 2.2) if wide else (PHONE, 1.3)
    margins = (0.3, 0.48, 0.2, 0.28)
    if "categories" in result["profiles"][name]:
        height, margins = height + 0.4, (0.3, 0.3, 0.05, 0.06)
    plot = partial(draw_column, result["profiles"][name], name, rule, labels)
    return inline(plot, f"Distribution of {name}", width, height, margins)


def tpr_fpr(result: Json) -> Markup:
    legend = 0.17 * min(len({rule["class"] for rule in result["rules"]}), len(style.SERIES))
    margins = (0.7, 0.15 + legend, 0.25, 0.5)
    return inline(partial(plot_tpr_fpr, result), "What each rule catches", PHONE, 2.5, margins)


def inline(
    plot: Callable[["Axes"], object],
    description: str,
    width: float,
    height: float,
    margins: tuple[float, float, float, float],
) -> Markup:
    """Sizes are in inches: the figure's width, the axes' height, and margins clockwise from the left.

    Fixed margins line plots up with each other, and take half the time of a layout engine.
    """
    from matplotlib.figure import Figure
    from matplotlib.style import context

    left, top, right, bottom = margins
    full = height + top + bottom
    settings = {"svg.fonttype": "none", "svg.hashsalt": "streamefs"}
    with _DRAWING, context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=(width, full))
        ax = figure.add_axes((left / width, bottom / full, 1 - (left + right) / width, height / full))
        plot(ax)
        if (legend := ax.get_legend()) and len(legend.get_texts()) > _LEGEND_ROWS:
            full = max(full, legend.get_window_extent().y1 / figure.dpi + _ABOVE_LEGEND)
            figure.set_figheight(full)
            ax.set_position((left / width, bottom / full, 1 - (left + right) / width, height / full))
        buffer = io.StringIO()
        figure.savefig(buffer, format="svg", transparent=True)
    text = buffer.getvalue()
    body = text[text.index("</defs>") + len("</defs>") :]
    body = re.sub(r"<[^>]+>", _shorten, re.sub(r">\s*\n\s*<", "><", body))
    opening = Markup('<svg class="plot" role="img" aria-label="{}" viewBox="0 0 {:g} {:g}">')
    return opening.format(description, width * 72, full * 72) + Markup(
        isolated_plainly(body).replace("<g></g>", "")
    )


def _shorten(match: re.Match[str]) -> str:
    """A tag without its needless digits, ids and fonts. Users' text is escaped, so is never in a tag."""
    tag = re.sub(r"\s+", " ", match[0])
    tag = re.sub(r'(?<=^<g) id="[^"]*"|font-family: [^;"]*;? ?| transform="rotate\(-?0 [^"]*"', "", tag)
    tag = re.sub(r"(?<=: )#[0-9a-f]{6}", lambda c: f"var(--{THEME[c[0]]})" if c[0] in THEME else c[0], tag)
    tag = re.sub(r'(?<= d=")[^"]*', _shorten_path, tag)
    return re.sub(r"(\.\d\d)\d+", r"\1", tag).replace(": ", ":").replace("; ", ";")


def _shorten_path(match: re.Match[str]) -> str:
    """To a tenth of a point, which no screen tells from the exact line."""
    path = re.sub(r"-?\d+\.\d+", lambda number: f"{round(float(number[0]), 1):g}", match[0])
    return re.sub(r" ?([MLCQz]) ?", r"\1", path).strip()
