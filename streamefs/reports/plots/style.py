"""The look that the plots share, and the setting of users' text."""

import math
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, takewhile
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Okabe and Ito's palette, which stays distinct under colour blindness. Shapes repeat what colours say.
BLUE = "#0072b2"
SKY = "#a8d4f0"
VERMILION = "#d55e00"
GREY = "#6b7480"
PALE = "#d5dae0"
GRID = "#e9ecef"
INK = "#1c2530"
SERIES = [(BLUE, "o", "-"), ("#e69f00", "s", "--"), ("#009e73", "^", ":"), ("#cc79a7", "D", "-.")]
SIZE = 8.5
#: The size of a lesser text as a share of that, and the share of its lines that a wrapped text fills.
SMALL, WRAPPED = 0.88, 0.9
_ELLIPSIS = 1.8
#: A legend's name for something, and the properties of its line.
Entry = tuple[str, dict[str, Any]]

_CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
)


def prepare(ax: "Axes | None", width: float, height: float) -> "Axes":
    """The given axes, or new ones of this size in inches, in the shared look."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(GREY)
    ax.tick_params(labelsize=SIZE, labelcolor=INK, color=GREY, length=3)
    ax.tick_params(axis="y", length=0)
    ax.set_axisbelow(True)
    return ax


def plain_text() -> dict[str, Any]:
    """Text properties that show a string as typed: no mathematics, and a font for Chinese."""
    from matplotlib import rcParams

    family = [*rcParams["font.family"], *_cjk_font()]
    return {"parse_math": False, "usetex": False, "fontfamily": family, "fontsize": SIZE, "color": INK}


@cache
def _cjk_font() -> list[str]:
    from matplotlib.font_manager import get_font_names

    installed = get_font_names()
    return [name for name in _CJK_FONTS if name in installed][:1]


def letters_across(ax: "Axes") -> float:
    """About how many letters fit across the axes."""
    return letters_in(float(ax.bbox.width / ax.figure.dpi))


def letters_in(inches: float) -> float:
    return inches * 72 / (SIZE * 0.56)


def fit(text: str, letters: float) -> str:
    """One line of at most this many letters' width. It loses its middle, as names often differ at the end."""
    text = " ".join(text.split())
    if width(text) <= letters:
        return text
    tail = _head(text[::-1], (letters - _ELLIPSIS) * 0.45)[::-1]
    return f"{_head(text, letters - _ELLIPSIS - width(tail)).rstrip()}…{tail.lstrip()}"


def fit_distinctly(texts: Sequence[str], letters: float) -> list[str]:
    """Each text fitted. Those that would then look alike show the place where they first differ."""
    short = {text: fit(text, letters) for text in texts}
    cut = short.copy()
    for text in cut:
        twins = [other for other in cut if other != text and cut[other] == cut[text]]
        if twins:
            shared = max(sum(takewhile(bool, map(str.__eq__, text, other))) for other in twins)
            rest = text[max(shared - 3, 0) :]
            kept = _head(rest, letters - 2 * _ELLIPSIS)
            short[text] = f"…{kept}{'…' * (kept != rest)}"
    return [short[text] for text in texts]


def _head(text: str, letters: float) -> str:
    """The longest start of a text that is at most this wide."""
    return text[: bisect_right(list(accumulate(map(_width, text))), letters)]


def width(text: str) -> float:
    """A text's width, in average letters."""
    return sum(map(_width, text))


def _width(letter: str) -> float:
    if letter in "MWmw@%…" or unicodedata.east_asian_width(letter) in "WF":
        return 1.8
    return 0.6 if letter in " .,:ijlft" else 1.3 if letter.isupper() or letter in "<>≤≥=+" else 1.1


def wrap(text: str, letters: float, lines: int) -> str:
    """Text that fits on this many lines, broken between words where it can be."""
    text = " ".join(text.split())
    if lines == 1 or width(text) <= letters:
        return fit(text, letters)
    first = _head(text, letters)
    head = first.rpartition(" ")[0] or first
    return f"{head}\n{wrap(text[len(head) :], letters, lines - 1)}"


def heading(ax: "Axes", text: str, pad: float = 6) -> None:
    ax.set_title(fit(text, letters_across(ax) * 0.92), loc="left", pad=pad, fontweight="bold", **plain_text())


def line(ax: "Axes", places: Sequence[Any], values: Sequence[float | None], **look: Any) -> None:
    """A line with a gap for each missing value. A value between two gaps would not show, and gets a dot."""
    heights = [math.nan if value is None else value for value in values]
    known = [False, *(not math.isnan(height) for height in heights), False]
    alone = [at for at in range(len(heights)) if known[at : at + 3] == [False, True, False]]
    if alone and not look.get("marker"):
        look |= {"marker": "o", "markersize": 3, "markevery": alone}
    ax.plot(places, heights, **look)


def band(shade: dict[str, Any]) -> dict[str, Any]:
    """A shade as a legend shows it."""
    return {**shade, "linewidth": 8, "solid_capstyle": "butt"}


def legend(ax: "Axes", entries: list[Entry], above: float = 0) -> None:
    """A key `above` the axes by so many points, from names and the properties of their lines."""
    from matplotlib.lines import Line2D
    from matplotlib.transforms import ScaledTranslation

    widths = [width(name) + 4.5 for name, _ in entries]
    columns = (
        len(entries)
        if sum(widths) <= letters_across(ax) * 1.08
        else max(1, int(letters_across(ax) * 1.08 / max(widths)))
    )
    box = ax.legend(
        [Line2D([], [], **look) for _, look in entries],
        ["x"] * len(entries),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        bbox_transform=ax.transAxes + ScaledTranslation(0, above / 72, ax.figure.dpi_scale_trans),
        ncols=columns,
        frameon=False,
        fontsize=SIZE,
        borderaxespad=0.3,
        borderpad=0,
        handlelength=1.4,
        handletextpad=0.5,
        columnspacing=1.1,
        labelspacing=0.3,
    )
    # Set afterwards, as a legend would read a name such as "$x$" or "_id" as an instruction.
    for text, (name, _) in zip(box.get_texts(), entries, strict=True):
        text.set(text=name, **plain_text())


def as_percent(axis: "Axis") -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{value * 100:.4g}%")
    axis.grid(color=GRID, linewidth=0.8)


def as_amount(axis: "Axis") -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
    axis.set_major_formatter(lambda value, _: short(value))
    axis.grid(color=GRID, linewidth=0.8)


def short(value: float) -> str:
    """A tick's value in a few letters, as 2.5M."""
    value = float(f"{value:.10g}") + 0
    for size, mark in ((1e15, ""), (1e12, "tn"), (1e9, "bn"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{mark}" if mark else f"{value:.2g}"
    return f"{value:.4g}"


def value_axis(ax: "Axes", is_share: bool) -> None:
    """The vertical axis of a metric, which includes zero so that heights compare fairly."""
    low, high = ax.dataLim.intervaly if ax.dataLim.y0 <= ax.dataLim.y1 else (0, 1)
    ax.set_ylim(min(0, low * 1.1), max(0, high * 1.1) or float(low == 0))
    (as_percent if is_share else as_amount)(ax.yaxis)


def show_empty(ax: "Axes", message: str) -> "Axes":
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", **plain_text())
    ax.set_axis_off()
    return ax
