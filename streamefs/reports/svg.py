"""The plots as small inline SVG. Their text stays text, so the browser's fonts show any script."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from markupsafe import Markup

from streamefs.reports.effect import Json
from streamefs.reports.lives import Life, lives
from streamefs.reports.plots.columns import plot_labels
from streamefs.reports.plots.history import TIMELINE_ROWS, plot_base_rate, plot_rule_history, plot_timeline
from streamefs.reports.plots.rules import plot_tpr_fpr
from streamefs.reports.plots.style import SERIES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PHONE, _WIDE = 3.4, 10.0
# Matplotlib's settings are global, and the service and the dashboard draw from several threads.
_DRAWING = threading.Lock()


def timeline(snapshots: Sequence[Json]) -> Markup:
    """The base rate above the rules' lives, once for wide screens and once for phones."""
    rows = min(len(lives(snapshots)), TIMELINE_ROWS)
    parts = []
    for css, width, top, row in (("wide", _WIDE, 0.3, 0.36), ("narrow", _PHONE, 0.45, 0.48)):
        margins = (0.5, top, 0.2, 0.3)
        plots = _draw(partial(plot_base_rate, snapshots), "Base rate over time", width, 1.1, margins)
        if rows:
            plots += _draw(
                partial(plot_timeline, snapshots), "Lives of rules", width, row * (rows + 0.3), margins
            )
        parts.append(Markup('<div class="{}">{}</div>').format(css, plots))
    return Markup().join(parts)


def rule_plots(life: Life, snapshots: Sequence[Json]) -> list[Markup]:
    """A rule's rate over time, if it has a history, and each of its columns."""
    plots = []
    if snapshots:
        draw = partial(plot_rule_history, snapshots, life.id)
        plots.append(_draw(draw, f"Rate of {life.id} over time", _PHONE, 1.3, (0.5, 0.48, 0.2, 0.28)))
    for name in dict.fromkeys(condition["column"] for condition in life.rule["conditions"]):
        if name in life.result.get("profiles", {}):
            plots.append(column(life.result, name, life.rule))
    return plots


def column(result: Json, name: str, rule: Json | None = None, *, wide: bool = False) -> Markup:
    width, height = (7.0, 2.2) if wide else (_PHONE, 1.3)
    margins = (0.3, 0.48, 0.2, 0.28)
    if "categories" in result["profiles"][name]:
        height, margins = height + 0.4, (0.3, 0.3, 0.05, 0.06)
    return _draw(partial(plot_labels, result, name, rule), f"Distribution of {name}", width, height, margins)


def tpr_fpr(result: Json) -> Markup:
    legend = 0.17 * min(len({rule["class"] for rule in result["rules"]}), len(SERIES))
    margins = (0.7, 0.15 + legend, 0.25, 0.5)
    return _draw(partial(plot_tpr_fpr, result), "TPR against FPR", _PHONE, 2.5, margins)


def _draw(
    plot: Callable[["Axes"], object],
    description: str,
    width: float,
    height: float,
    margins: tuple[float, float, float, float],
) -> Markup:
    """Sizes are in inches: the figure's width, the axes' height, and margins clockwise from the left.

    Fixed margins line plots up with each other, and take half the time of a layout engine.
    """
    from matplotlib import style
    from matplotlib.figure import Figure

    left, top, right, bottom = margins
    full = height + top + bottom
    settings = {"svg.fonttype": "none", "svg.hashsalt": "streamefs"}
    with _DRAWING, style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=(width, full))
        plot(figure.add_axes((left / width, bottom / full, 1 - (left + right) / width, height / full)))
        buffer = io.StringIO()
        figure.savefig(buffer, format="svg", transparent=True)
    text = buffer.getvalue()
    body = text[text.index("</defs>") + len("</defs>") :]
    body = re.sub(r"<[^>]+>", _shorten, re.sub(r">\s*\n\s*<", "><", body))
    opening = Markup('<svg class="plot" role="img" aria-label="{}" viewBox="0 0 {:g} {:g}">')
    return opening.format(description, width * 72, full * 72) + Markup(body.replace("<g></g>", ""))


def _shorten(match: re.Match[str]) -> str:
    """A tag without its needless digits, ids and fonts. Users' text is escaped, so is never in a tag."""
    tag = re.sub(r"\s+", " ", match[0])
    tag = re.sub(r'(?<=^<g) id="[^"]*"|font-family: [^;"]*;? ?| transform="rotate\(-?0 [^"]*"', "", tag)
    return re.sub(r"(\.\d\d)\d+", r"\1", tag).replace(": ", ":").replace("; ", ";")
