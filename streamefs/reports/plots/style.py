"""The look that the plots share, and the setting of users' text."""

import unicodedata
from functools import cache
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


def literal() -> dict[str, Any]:
    """Text properties that show a string as typed: no mathematics, and a font for Chinese."""
    from matplotlib import rcParams

    family = [*rcParams["font.family"], *_cjk_font()]
    return {"parse_math": False, "usetex": False, "fontfamily": family, "fontsize": SIZE, "color": INK}


@cache
def _cjk_font() -> list[str]:
    from matplotlib.font_manager import get_font_names

    installed = get_font_names()
    return [name for name in _CJK_FONTS if name in installed][:1]


def room(ax: "Axes") -> float:
    """About how many letters fit across the axes."""
    return float(ax.bbox.width / ax.figure.dpi * 72 / (SIZE * 0.56))


def fit(text: str, letters: float) -> str:
    """One line of at most this many letters' width."""
    text = " ".join(text.split())
    used = 0.0
    for at, letter in enumerate(text):
        used += _width(letter)
        if used > letters - 1 and at < len(text) - 1:
            return text[:at].rstrip() + "…"
    return text


def width(text: str) -> float:
    """A text's width, in average letters."""
    return sum(map(_width, text))


def _width(letter: str) -> float:
    if letter in "MWmw@%" or unicodedata.east_asian_width(letter) in "WF":
        return 1.8
    return 0.6 if letter in " .,:ijlft" else 1.3 if letter.isupper() or letter in "<>≤≥=+" else 1.1


def wrap(text: str, letters: float, lines: int) -> str:
    """Text that fits on this many lines, broken between words where it can be."""
    text, first = " ".join(text.split()), fit(text, letters)
    if lines == 1 or first == text:
        return first
    head = first[:-1].rpartition(" ")[0] or first[:-1]
    return f"{head}\n{wrap(text[len(head) :], letters, lines - 1)}"


def heading(ax: "Axes", text: str, pad: float = 6) -> None:
    ax.set_title(fit(text, room(ax) * 0.92), loc="left", pad=pad, fontweight="bold", **literal())


def legend(ax: "Axes", entries: list[tuple[str, dict[str, Any]]]) -> None:
    """A key above the axes, from names and the properties of their lines."""
    from matplotlib.lines import Line2D

    widths = [width(name) + 4.5 for name, _ in entries]
    columns = len(entries) if sum(widths) <= room(ax) * 1.08 else max(1, int(room(ax) * 1.08 / max(widths)))
    box = ax.legend(
        [Line2D([], [], **line) for _, line in entries],
        ["x"] * len(entries),
        loc="lower left",
        bbox_to_anchor=(0, 1),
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
        text.set(text=name, **literal())


def as_percent(axis: "Axis") -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{value * 100:.4g}%")
    axis.grid(color=GRID, linewidth=0.8)


def nothing(ax: "Axes", message: str) -> "Axes":
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", **literal())
    ax.set_axis_off()
    return ax
