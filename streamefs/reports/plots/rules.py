"""Plots of the rules of one rule set or snapshot."""

import math
from typing import TYPE_CHECKING, Any

from streamefs.errors import InputError
from streamefs.reports.effect import Json
from streamefs.reports.lives import lives
from streamefs.reports.metric import conclusion, is_numeric
from streamefs.reports.plots import style
from streamefs.reports.targets import chosen_target, of_target
from streamefs.reports.wording import brief, outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CHANCE = (0.82, 0.76)


def plot_rules(rule_set: Json, ax: "Axes | None" = None, *, target: str | None = None) -> "Axes":
    """Each live rule's metric beside that of the other records. A rate has its 95% interval."""
    rule_set = of_target(rule_set, chosen_target(rule_set, target))
    live = [life for life in lives([rule_set]) if not life.ended]
    ax = style.prepare(ax, 7.5, 1.1 + 0.45 * max(len(live), 1))
    if not live:
        return style.show_empty(ax, "No rule")
    inside: dict[str, Any] = {"color": style.BLUE, "marker": "o", "linestyle": ""}
    outside: dict[str, Any] = {**inside, "color": style.GREY, "marker": "s", "markerfacecolor": "white"}
    effects = [life.effect for life in live]
    rows = range(len(live))
    endings = style.fit_distinctly([conclusion(life.rule, rule_set) for life in live], 36)
    room = style.letters_across(ax) - max(map(style.width, endings)) - 8
    for row, text in enumerate(style.fit_distinctly([brief(life.rule) for life in live], room)):
        name = f"{live[row].id}: {text} → {endings[row]}"
        ax.text(0.005, row - 0.2, name, transform=ax.get_yaxis_transform(), va="bottom", **style.plain_text())
    values = [math.nan if effect.value is None else effect.value for effect in effects]
    others = [math.nan if effect.other_value is None else effect.other_value for effect in effects]
    shares, metric = effects[0].shares, live[0].metric
    entries = [
        ("now" if shares else "inside the rule", inside),
        ("before" if shares else "elsewhere", outside),
    ]
    ax.hlines(rows, others, values, color=style.PALE, linewidth=1.5)
    if intervals := [effect.interval for effect in effects if effect.interval]:
        ax.hlines(rows, *zip(*intervals, strict=True), color=style.SKY, linewidth=6)
        entries.append(("95% interval", {"color": style.SKY, "linewidth": 6, "solid_capstyle": "butt"}))
    ax.plot(others, rows, clip_on=False, **outside)
    ax.plot(values, rows, clip_on=False, **inside)
    ends = [0, *(x * 1.08 for x in (*values, *others, *(high for _, high in intervals)) if not math.isnan(x))]
    reach = min(1, max(ends)) if intervals else max(ends)
    ax.set(xlim=(min(ends), reach or float(not min(ends))), ylim=(len(live) - 0.6, -0.8), yticks=[])
    (style.as_percent if metric.is_share else style.as_amount)(ax.xaxis)
    ax.set_xlabel(
        "rate of the rule's class" if intervals and not shares else metric.name, **style.plain_text()
    )
    style.legend(ax, entries)
    return ax


def plot_tpr_fpr(rule_set: Json, ax: "Axes | None" = None, *, target: str | None = None) -> "Axes":
    """Each live rule's true against its false positive rate. The diagonal is chance."""
    rule_set = of_target(rule_set, chosen_target(rule_set, target))
    if is_numeric(rule_set):
        raise InputError(
            f'This plot needs classes, and "{rule_set["target"]}" has none. Plot the rules instead.'
        )
    live = [life for life in lives([rule_set]) if not life.ended]
    ax = style.prepare(ax, 4.5, 4.5)
    if not live:
        return style.show_empty(ax, "No rule")
    points = [_rates(life.rule["counts"]) for life in live]
    reach = min(1.0, max(0.01, *(max(point) for point in points)) * 1.15)
    ax.plot([0, reach], [0, reach], color=style.GREY, linewidth=0.8, linestyle="--")
    ax.text(
        reach * _CHANCE[0],
        reach * _CHANCE[1],
        "chance",
        va="center",
        **{**style.plain_text(), "color": style.GREY},
    )

    classes = list(dict.fromkeys(life.rule["class"] for life in live))
    last = len(style.SERIES) - 1
    groups = [min(classes.index(life.rule["class"]), last) for life in live]
    entries, names = [], style.fit_distinctly([outcome(name, rule_set) for name in classes], 20)
    for group, (colour, marker, _) in enumerate(style.SERIES[: len(classes)]):
        look: dict[str, Any] = {"color": colour, "marker": marker, "linestyle": "", "markersize": 5.5}
        members = [point for point, own in zip(points, groups, strict=True) if own == group]
        ax.plot(*zip(*members, strict=True), clip_on=False, markeredgecolor="white", mew=0.5, **look)
        is_rest = group == last and len(classes) > len(style.SERIES)
        name = "other classes" if is_rest else names[group]
        entries.append((name, look))
    style.legend(ax, entries)

    _name_points(ax, [life.id for life in live], points, reach)
    ax.set(xlim=(0, reach), ylim=(0, reach))
    style.as_percent(ax.xaxis)
    style.as_percent(ax.yaxis)
    ax.set_xlabel("share of the other records covered", **style.plain_text())
    ax.set_ylabel("share of the cases covered", **style.plain_text())
    return ax


def _name_points(ax: "Axes", names: list[str], points: list[tuple[float, float]], reach: float) -> None:
    """Name each point on its right or left, unless the name would hide another name or point.

    Points that lie on each other share one name, or all but the top one would be taken for it.
    """
    letter, line = reach / style.letters_across(ax), 0.05 * reach
    piles: dict[tuple[float, float], list[str]] = {}
    for name, point in zip(names, points, strict=True):
        piles.setdefault(next((at for at in piles if math.dist(at, point) < line / 3), point), []).append(
            name
        )
    taken = [(x - letter / 2, x + letter / 2, y) for x, y in piles]
    taken.append((_CHANCE[0] * reach, _CHANCE[0] * reach + 7 * letter, _CHANCE[1] * reach))
    for (x, y), pile in piles.items():
        name = ", ".join(pile) if len(pile) < 3 else f"{pile[0]} and {len(pile) - 1} more"
        length, height = style.width(name) * letter, min(max(y, line / 2), reach - line / 2)
        for start in (x + letter, x - letter - length):
            hides = any(
                a < start + length and start < b and abs(height - v) < 0.8 * line for a, b, v in taken
            )
            if not hides and 0 <= start <= reach + 2 * letter - length:
                taken.append((start, start + length, height))
                ax.text(start, height, name, va="center", **style.plain_text())
                break


def _rates(counts: Json) -> tuple[float, float]:
    others = counts["total"] - counts["class_total"]
    return (counts["covered"] - counts["hits"]) / (others or 1), counts["hits"] / (counts["class_total"] or 1)
