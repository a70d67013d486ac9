"""Each emerging pattern's support and growth rate over time, in a row of its own."""

import math
from collections.abc import Collection, Sequence
from itertools import compress, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json
from streamefs.reports.inputs import Snapshots
from streamefs.reports.keys import of_key
from streamefs.reports.lives import Life, confirmed_first, lives
from streamefs.reports.metric import conclusion, is_numeric
from streamefs.reports.plots import style
from streamefs.reports.plots.history import MOVED, TIMELINE_ROWS
from streamefs.reports.plots.steps import DRIFT, Steps, place
from streamefs.reports.targets import chosen_target, of_target, target_names
from streamefs.reports.wording import brief, last_moment, percent
from streamefs.rules.measures import MEASURES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The height of a pattern's charts, and of each line of its name.
_CHART_INCHES, _LINE_INCHES = 0.52, 0.15
# Axes of fewer letters give a name two lines.
_LETTERS_FOR_ONE_LINE = 80
# In letters: the space for the values left of each chart.
_GUTTER = 8
# The share of `_CHART_INCHES` that is left free below a chart, and above it.
_BELOW, _ABOVE = 0.2, 0.14
# A chart of growth rates reaches at least this far, so that one near 1 looks flat.
_LEAST_GROWTH = 2
# In points: the titles of the charts, and the time axis that is repeated above so many rows or more.
_TITLE_POINTS, _AXIS_POINTS, _ROWS_FOR_TWO_AXES = 15, 16, 13
_MOVED: dict[str, Any] = {**MOVED, "markersize": 3, "markeredgewidth": 0.7, "linestyle": ""}
_LINE: dict[str, Any] = {"color": style.BLUE, "linewidth": 1.4}
_EVEN: dict[str, Any] = {"color": style.GREY, "linewidth": 0.8, "linestyle": "--"}
_JUMPING: dict[str, Any] = {"color": style.VERMILION, "marker": "^", "markersize": 4.5, "linestyle": ""}


class _Chart(NamedTuple):
    """Values as shares of a chart's height, and the texts at some heights of its scale."""

    heights: list[float]
    ticks: dict[float, str]


def plot_patterns(
    snapshots: Snapshots,
    ids: Sequence[str] | str | None = None,
    ax: "Axes | None" = None,
    *,
    algorithm: str | None = None,
    target: str | None = None,
    key: str | None = None,
) -> "Axes":
    """Each rule's support and growth rate in each window, with the drift events.

    A triangle marks a window in which it was a jumping pattern, whose growth rate is infinite, and a
    diamond one in which its limits or conditions changed. Without `ids` it shows the first 60 rules: the
    confirmed ones, those on trial, and those that ended. Each row has its own scales, and that of the growth
    rate is logarithmic.
    """
    own, drifts = of_key(snapshots, key)
    if not own:
        return style.show_empty(style.prepare(ax, 8, 2.4), "No step has closed yet")
    wanted = [ids] if isinstance(ids, str) else ids
    if target is None:
        # By default that of the rules asked for, or else the first that has classes.
        owners = (r.get("metric") for each in own for r in each["rules"] if r["id"] in (wanted or ()))
        classed = (name for name in target_names(own[-1]) if not is_numeric(of_target(own[-1], name)))
        target = next(owners, None) or next(classed, None)
    name = chosen_target(own[-1], target)
    own = [of_target(snapshot, name) for snapshot in own]
    if is_numeric(own[-1]):
        raise InputError(f'A growth rate needs classes, and "{name}" has none. Use plot_rule_history.')
    found = {life.id: life for life in confirmed_first(lives(own))}
    if algorithm is not None:
        known = [each["algorithm"] for s in own for each in (*s.get("search", ()), *s["rules"])]
        if algorithm not in known:
            raise InputError(f'No miner "{algorithm}" in these snapshots. {suggestion(algorithm, known)}')
        found = {id: life for id, life in found.items() if life.rule["algorithm"] == algorithm}
    for id in wanted or ():
        if id not in found:
            raise InputError(f'No live or once confirmed rule "{id}" here. {suggestion(str(id), found)}')
    shown = [*found.values()][:TIMELINE_ROWS] if wanted is None else [found[id] for id in wanted]
    ax = draw_patterns(own, shown, drifts, ax)
    if wanted is None and len(found) > len(shown):
        style.heading(ax, f"The first {len(shown)} of {len(found):,} rules", pad=head_points(len(shown)) + 19)
    return ax


def draw_patterns(
    snapshots: Sequence[Json], shown: Sequence[Life], drifts: Collection[int], ax: "Axes | None" = None
) -> "Axes":
    """`drifts` are the steps in which a column shifted. The two columns of charts are `child_axes`."""
    ax = style.prepare(ax, 9, 0.8 + (_CHART_INCHES + _LINE_INCHES) * max(len(shown), 1))
    if not shown:
        return style.show_empty(ax, "No rule so far")
    steps, letters = Steps(snapshots), style.letters_across(ax)
    lines = _lines(letters)
    row_inches = _CHART_INCHES + lines * _LINE_INCHES
    below, above = (share * _CHART_INCHES / row_inches for share in (_BELOW, _ABOVE))
    height = _CHART_INCHES / row_inches - below - above
    floors = [len(shown) - 1 - row + below for row in range(len(shown))]
    ax.set(xticks=[], yticks=[], ylim=(0, len(shown)))
    ax.spines["bottom"].set_visible(False)
    for life, name, floor in zip(shown, _names(shown, letters, lines), floors, strict=True):
        look = {**style.plain_text(), "color": style.GREY if life.ended else style.INK, "linespacing": 1.1}
        ax.text(0, floor + height + above, name, va="bottom", **look)

    # Without a target the class is the newest step, and its share of that is what a reader means.
    shares = snapshots[-1].get("target") is None
    lasts = [pool.snapshots[-1] if pool.snapshots else None for pool in steps.pools]
    times = [place(last_moment(s)) if s else middle for s, middle in zip(lasts, steps.middles, strict=True)]
    seen = [_in_pools(life, steps) for life in shown]
    supports = [_measured(rules, "tpr" if shares else "support") for rules in seen]
    rates = [_measured(rules, "growth_rate") for rules in seen]
    gutter, span = min(_GUTTER / letters, 0.25), steps.ends[-1] - steps.starts[0]
    # Drifts less than a letter apart share a line.
    by_letter = {round((at - steps.starts[0]) / span * letters / 2): at for at in steps.middles_with(drifts)}
    shifts = [*by_letter.values()]
    head = head_points(len(shown))
    left, right = (ax.inset_axes((start + gutter, 0, 0.5 - gutter, 1), zorder=1) for start in (0, 0.5))
    for side, title, charts in (
        (left, "share of a step" if shares else "support", map(_support_chart, supports)),
        (right, "growth rate", map(_growth_chart, rates)),
    ):
        _draw_charts(style.prepare(side, 0, 0), times, [*charts], floors, height)
        side.plot(*_strokes(shifts, floors, height), zorder=1, **DRIFT)
        steps.label(side)
        _thin_out_ticks(side)
        side.tick_params(top=head > _TITLE_POINTS, labeltop=head > _TITLE_POINTS)
        side.set_title(
            title, loc="left", y=1, pad=head - _TITLE_POINTS + 3, fontweight="bold", **style.plain_text()
        )

    evens = [floor + height * _share_of_scale(1, own) for floor, own in zip(floors, rates, strict=True)]
    right.hlines(evens, *right.get_xlim(), zorder=1, **_EVEN)
    entries = [("1×", _EVEN), *[("drift", DRIFT)] * bool(shifts)]
    marks = (
        ("jumping", right, _JUMPING, height, ([rate == math.inf for rate in own] for own in rates)),
        ("limits moved", left, _MOVED, 0, map(_moves, seen)),
    )
    for name, side, look, lift, flags in marks:
        rows = zip(floors, flags, strict=True)
        if points := [(time, floor + lift) for floor, own in rows for time in compress(times, own)]:
            side.plot(*zip(*points, strict=True), clip_on=False, **look)
            entries.append((name, look))
    style.legend(ax, entries, above=head)
    return ax


def height_inches(rows: int, width: float) -> float:
    """The height that axes of some width need."""
    return rows * (_CHART_INCHES + _lines(style.letters_in(width)) * _LINE_INCHES)


def head_points(rows: int) -> float:
    """The space between the axes and their legend."""
    return _TITLE_POINTS + _AXIS_POINTS * (rows >= _ROWS_FOR_TWO_AXES)


def _lines(letters: float) -> int:
    return 1 if letters >= _LETTERS_FOR_ONE_LINE else 2


def _names(shown: Sequence[Life], letters: float, lines: int) -> list[str]:
    is_mixed = len({life.rule.get("algorithm") for life in shown}) > 1
    heads = [f"{life.id} ({life.rule['algorithm']}): " if is_mixed else f"{life.id}: " for life in shown]
    endings = style.fit_distinctly(
        [conclusion(life.rule, life.result) for life in shown], letters * lines / 3
    )
    room = letters * lines * style.WRAPPED - max(map(style.width, heads)) - max(map(style.width, endings)) - 3
    rules = style.fit_distinctly([_said(life.rule, room) for life in shown], room)
    return [
        style.wrap(f"{head}{rule} → {ending}", letters, lines)
        for head, rule, ending in zip(heads, rules, endings, strict=True)
    ]


def _said(rule: Json, letters: float) -> str:
    """A published miner's rule in its labels if they fit, and any other by its limits."""
    has_labels = any(condition.get("wording") for condition in rule["conditions"])
    return str(rule["text"]) if has_labels and style.width(rule["text"]) <= letters else brief(rule)


def _in_pools(life: Life, steps: Steps) -> list[Json | None]:
    """A rule as the last window of each pool that has it gives it."""
    rules = {snapshot["step"]: rule for rule, snapshot in life.appearances}
    return [
        next((rules[each["step"]] for each in reversed(pool.snapshots) if each["step"] in rules), None)
        for pool in steps.pools
    ]


def _measured(rules: Sequence[Json | None], measure: str) -> list[float]:
    names = ("covered", "hits", "class_total", "total")
    return [float(MEASURES[measure](*map(rule["counts"].get, names))) if rule else math.nan for rule in rules]


def _moves(rules: Sequence[Json | None]) -> list[bool]:
    """Whether it covers other values than in the pool before, which would explain a step in its lines."""
    return [False, *(bool(old and new and brief(old) != brief(new)) for old, new in pairwise(rules))]


def _support_chart(supports: list[float]) -> _Chart:
    top = max(filter(math.isfinite, supports), default=0)
    return _Chart([each / (top or 1) for each in supports], {0: "0"} | ({1: percent(top)} if top else {}))


def _growth_chart(rates: list[float]) -> _Chart:
    low, high = _scale(rates)
    top = "∞" if math.inf in rates and not any(0 < rate < math.inf for rate in rates) else _times(high)
    return _Chart([_share_of_scale(rate, [low, high]) for rate in rates], {0: _times(low), 1: top})


def _scale(rates: list[float]) -> tuple[float, float]:
    shown = [1, _LEAST_GROWTH, *(rate for rate in rates if 0 < rate < math.inf)]
    return min(shown), max(shown)


def _share_of_scale(rate: float, rates: list[float]) -> float:
    """A logarithmic scale has no place for 0 or infinity."""
    low, high = _scale(rates)
    return math.log(rate / low) / math.log(high / low) if 0 < rate < math.inf else math.nan


def _times(rate: float) -> str:
    return style.short(float(f"{rate:.2g}")) + "×"


def _draw_charts(
    ax: "Axes", times: Sequence[Any], charts: Sequence[_Chart], floors: Sequence[float], height: float
) -> None:
    """All rows are one line, with a gap after each, which is much quicker to draw."""
    heights: list[float] = []
    look = {**style.plain_text(), "color": style.GREY, "fontsize": style.SIZE * style.SMALL}
    for chart, floor in zip(charts, floors, strict=True):
        heights += [*(floor + height * share for share in chart.heights), math.nan]
        for share, text in chart.ticks.items():
            at = floor + height * share
            ax.text(
                0, at, f"{text}\u00a0", ha="right", va="center", transform=ax.get_yaxis_transform(), **look
            )
    style.line(ax, [*times, times[-1]] * len(charts), heights, clip_on=False, **_LINE)
    edges = [floor + height * share for floor in floors for share in (0, 1)]
    ax.hlines(edges, 0, 1, transform=ax.get_yaxis_transform(), color=style.GRID, linewidth=0.8, zorder=0)
    ax.set(ylim=(0, len(charts)), yticks=[], facecolor="none")


def _thin_out_ticks(ax: "Axes") -> None:
    """On a phone a chart is too narrow for the fewest ticks that a time axis has."""
    start, end = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if start <= tick <= end]
    if len(ticks) > 1:
        texts = ax.xaxis.get_major_formatter().format_ticks(ticks)
        apart = min(b - a for a, b in pairwise(ticks)) / (end - start) * style.letters_across(ax)
        every = math.ceil(max(style.width(f" {text} ") for text in texts) / apart)
        ax.set_xticks(ticks[::every], texts[::every])


def _strokes(times: Sequence[Any], floors: Sequence[float], height: float) -> tuple[list[Any], list[float]]:
    """An upright stroke at each time through each chart, as one line with gaps."""
    heights = [each for floor in floors for each in (floor, floor + height, math.nan)]
    return [time for time in times for _ in heights], heights * len(times)
