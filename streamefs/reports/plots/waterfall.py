"""Plots of an explanation: the waterfall from before to after, and a cause's history."""

from typing import TYPE_CHECKING, Any, NamedTuple

from streamefs.reports.effect import Json
from streamefs.reports.explanation import ExplanationText
from streamefs.reports.plots import style
from streamefs.reports.plots.steps import place, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOOKS = {"mix": style.SKY, "rate": style.BLUE, "together": style.BLUE, "rest": style.PALE}
# In rows: a bar's thickness, and how far above its middle its name stands.
_THICK, _NAME_ABOVE = 0.36, 0.24
# A part of a cause below this share of the largest part gets no row of its own.
_OWN_ROW = 0.15


class Bar(NamedTuple):
    name: str
    kind: str
    size: float


def bars(explanation: Json) -> list[Bar]:
    """The steps from before to after. A cause has one for its mix and one for its rate, if both count."""
    causes, found, texts = explanation["causes"], [], ExplanationText(explanation)
    largest = max((abs(cause[kind]) for cause in causes for kind in ("mix", "rate")), default=0.0)
    for cause in causes:
        kinds = sorted(("mix", "rate"), key=lambda kind: -abs(cause[kind]))
        if abs(cause[kinds[1]]) < _OWN_ROW * largest:
            size = cause["mix"] + cause["rate"]
            # A figure has the name that the table gives it.
            is_one = texts.part(size) == texts.part(cause[kinds[0]])
            found.append(Bar(cause["text"], kinds[0] if is_one else "together", size))
        else:
            found += [Bar(cause["text"], kind, cause[kind]) for kind in kinds]
    names = {"causes": "the rest", "alike": "everything alike", "chance": "within chance"}
    return [*found, Bar(names[explanation["verdict"]], "rest", explanation["rest"])]


def plot_waterfall(explanation: Json, ax: "Axes | None" = None) -> "Axes":
    """From the metric before, by each cause and the rest, to the metric after."""
    texts, steps = ExplanationText(explanation), bars(explanation)
    ax = style.prepare(ax, 8, 0.5 * (len(steps) + 2) + 0.8)
    levels, sizes = [texts.shown(explanation["before"])], [texts.shown(bar.size) for bar in steps]
    for size in sizes:
        levels.append(levels[-1] + size)
    reach = max(levels) - min(levels) or abs(levels[0]) or 1.0
    ax.set_xlim(min(levels) - 0.03 * reach, max(levels) + 0.03 * reach)
    ax.set_ylim(len(steps) + 1.4, -0.7)
    # Names stand above their bars, so that long ones fit on a phone.
    left: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "bottom", **style.plain_text()}
    names = style.fit_distinctly([bar.name for bar in steps], style.letters_across(ax) - 20)
    points = " points" * texts.metric.is_share
    for row, (bar, name, start, size) in enumerate(zip(steps, names, levels, sizes, strict=False), 1):
        ax.barh(row, size, _THICK, start, color=_LOOKS[bar.kind], zorder=2)
        ax.plot([start + size], [row], "<>"[bar.size > 0], color=style.INK, ms=4, zorder=3)
        kind = f"{bar.kind} " * (bar.kind != "rest")
        ax.text(0, row - _NAME_ABOVE, name, **left)
        ax.text(1, row - _NAME_ABOVE, f"{kind}{texts.part(bar.size)}{points}", ha="right", **left)
    for row, level in enumerate(levels):
        ax.plot([level, level], [row, row + 1], color=style.GREY, linewidth=0.6, linestyle=":", zorder=1)
    ends = zip((0, len(steps) + 1), ("Before", "After"), (levels[0], levels[-1]), strict=True)
    values = texts.pair(explanation["before"], explanation["after"])
    for (row, name, level), text in zip(ends, values, strict=True):
        ax.plot([level], [row], "o", color=style.INK, ms=7, zorder=3)
        ax.text(0, row - _NAME_ABOVE, name, fontweight="bold", **left)
        ax.text(1, row - _NAME_ABOVE, text, ha="right", fontweight="bold", **left)
    for row in range(len(steps) + 1):
        ax.axhline(row + 0.34, color=style.GRID, linewidth=0.8, zorder=0)
    ax.set_yticks([])
    (style.as_percent if texts.metric.is_share else style.as_amount)(ax.xaxis)
    ax.grid(visible=False)
    style.heading(ax, texts.metric.title[:1].upper() + texts.metric.title[1:] + texts.per, pad=2)
    return ax


def plot_cause_history(explanation: Json, number: int | None, ax: "Axes | None" = None) -> "Axes":
    """Step by step, all records beside the cause at a position: its share if that is what moved."""
    ax = style.prepare(ax, 8, 2.4)
    texts, history, periods = ExplanationText(explanation), explanation["history"], explanation["periods"]
    cause = None if number is None else explanation["causes"][number]
    of_share = cause is not None and abs(cause["mix"]) > abs(cause["rate"]) and "scale" not in explanation
    lines = [] if of_share else [("all records", history["values"], style.GREY if cause else style.BLUE)]
    if cause is not None:
        name = "its share of the records" if of_share else "this segment"
        lines.append((name, cause["history"]["shares" if of_share else "values"], style.BLUE))
    starts, ends = ([place(edge) for edge in history[name]] for name in ("starts", "ends"))
    entries, first, old, new = [], history["first_after"], periods["before"], periods["after"]
    if is_overlaid := explanation.get("against") == "year":
        shift = place(new["start"]) - place(old["start"])
        starts, ends = ([at + shift for at in each[:first]] + each[first:] for each in (starts, ends))
    middles = [start + (end - start) / 2 for start, end in zip(starts, ends, strict=True)]
    # Two tables may lie far apart in time, or overlap.
    meet = old["end"] == new["start"] and not is_overlaid
    parts = [slice(None)] if meet else [slice(first), slice(first, None)]
    # The total of a step that its period has cut would look like a fall.
    cut = history.get("partial", ()) if "scale" in explanation else ()
    earlier: dict[str, Any] = {"linestyle": "--", "marker": "o", "ms": 4, "mfc": "none"}
    for name, all_values, colour in lines:
        values = [None if k in cut else value for k, value in enumerate(all_values)]
        look: dict[str, Any] = {"color": colour, "linewidth": 1.6 if colour == style.BLUE else 1.1}
        for part in parts:
            own = earlier if is_overlaid and part.stop else {"marker": "." * (len(ends) < 40)}
            style.line(ax, middles[part], values[part], **look, **own)
        entries.append((name, look))
    style.value_axis(ax, of_share or texts.metric.is_share)
    if is_overlaid:
        entries.append(("a year before", {"color": style.GREY, "linewidth": 1.1, **earlier}))
    else:
        shade: dict[str, Any] = {"color": style.VERMILION, "alpha": 0.12}
        ax.axvspan(place(new["start"]), place(new["end"]), linewidth=0, **shade)
        entries.append(("after", style.band(shade)))
    time_axis(ax, min(starts), max(ends))
    style.legend(ax, entries)
    return ax
