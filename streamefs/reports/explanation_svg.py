"""An explanation's plots as inline SVG."""

from functools import partial

from markupsafe import Markup

from streamefs.reports import svg
from streamefs.reports.effect import Json
from streamefs.reports.plots.waterfall import bars, plot_cause_history, plot_waterfall

# A bar's row, in inches.
_ROW = 0.42
#: The colours of the plots, for where the report's style sheet is missing.
COLOURS = "".join(f"--{name}:{colour};" for colour, name in svg.THEME.items())


def waterfall(explanation: Json, width: float) -> Markup:
    height, margins = _ROW * (len(bars(explanation)) + 2), (0.2, 0.25, 0.2, 0.3)
    return svg.inline(partial(plot_waterfall, explanation), "From before to after", width, height, margins)


def waterfalls(explanation: Json) -> Markup:
    """Once for wide screens and once for phones."""
    both = Markup('<div class="wide">{}</div><div class="narrow">{}</div>')
    return both.format(waterfall(explanation, svg.WIDE), waterfall(explanation, svg.PHONE))


def history(explanation: Json, number: int | None) -> Markup:
    return svg.wide_and_narrow(partial(plot_cause_history, explanation, number), "Step by step", 1.3, 1.2)


def one_history(explanation: Json, number: int, width: float) -> Markup:
    plot = partial(plot_cause_history, explanation, number)
    return svg.inline(plot, "Step by step", width, 1.2, (0.55, 0.3, 0.25, 0.3))
