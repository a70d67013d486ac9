"""Drift in a numeric column. Its level and its spread are each forecast as a cube of one cell."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.arrays import Floats, dot
from streamefs.data.table import Numbers, Table
from streamefs.features.derivation import column_of
from streamefs.kernels.cells import EXTREME, level_and_spread
from streamefs.kernels.cube_rows import FIGURE_ROWS, E, W, Y
from streamefs.metrics.families import GAUSSIAN
from streamefs.metrics.response import quantile
from streamefs.stats.calendar_terms import WEEK
from streamefs.stats.forecasts import Forecasts, Traits
from streamefs.stats.layout import Layout
from streamefs.stats.policy import Policy
from streamefs.stream.changes.watch import Watch
from streamefs.stream.drift.detectors import Detectors
from streamefs.stream.drift.sentences import MEAN, MEDIAN, SPREAD
from streamefs.stream.events import Shift
from streamefs.stream.window.panes import PAST_STEPS

# A user's detector is fed so many means a step, of values that lie at most so many units out.
_BLOCKS, _FARTHEST = 8, 9
# Figures up to this size fit the cube's floats.
_LARGEST = 1e15
_WHOLE = Layout()


@dataclass
class Number:
    """A numeric column is watched in `unit`s from a `centre`. All else here is in those units.

    `slow` is its level over about a week, and `scatter` the variance of the steps around that. `anchor` is
    where `slow` stood when the column was first known or last drifted, and `shown` the median then.
    """

    centre: float
    unit: float
    steps: int = 0
    slow: float = 0.0
    scatter: float = 0.0
    anchor: float | None = None
    shown: float = 0.0
    #: What the user's own detector has been fed.
    inputs: list[float] = field(default_factory=list)


def number_shifts(
    watch: Watch, numbers: dict[str, Number], forecasts: Forecasts, detectors: Detectors
) -> Iterator[Shift]:
    """Take a step. `numbers` and `forecasts` are kept between steps."""
    policy, moment = watch.policy, watch.reading.moment
    axes = [axis for axis in watch.cube.axes if axis.cuts is not None and not axis.tells_time]
    names = [axis.column for axis in axes]
    figures = _figures(watch.step.arrived, names, numbers)
    forecasts.keep_signals([f"{name}\n{what}" for name in names for what in (MEDIAN, SPREAD)])
    if not names:
        return
    depths, ones = (figures[:, W, 0] > 0).astype(np.int64), np.ones((len(figures), 1))
    traits = ones * Traits(GAUSSIAN.code, False, 0.0, policy.total_swing, policy.drift_size, np.inf)
    reading, shifted = forecasts.forecast(_WHOLE, moment, traits, depths, figures, policy), set()
    for found in forecasts.departures(
        _WHOLE, reading, ones * (policy.drift_evidence + math.log(len(ones))), policy
    ):
        s, axis = found.signal, axes[found.signal // 2]
        # A column that wanders has drifted only when it goes further than it usually does.
        if (
            found.margin > 0
            and abs(found.size) >= axis.wanders * policy.creep * numbers[axis.column].scatter ** 0.5
        ):
            forecasts.doubt(s, _WHOLE, np.array([found.size]), policy, [*moment.terms], level=True)
            forecasts.forget_departures(s)
            shifted.add(axis.column)
            yield from _recounted(watch, axis.column, (MEDIAN, SPREAD)[s % 2], found.length)
    if shifted:
        reading = forecasts.forecast(_WHOLE, moment, traits, depths, figures, policy)
    forecasts.learn(_WHOLE, reading, policy)
    for name, (level, spread) in zip(names, figures[..., 0].reshape(len(names), 2, -1), strict=True):
        if name in shifted:
            watch.state.moved.append(name)
            numbers[name] = replace(numbers[name], slow=level[Y] / level[W], anchor=None, inputs=[])
            if not spread[E] / policy.large_factor <= spread[Y] <= spread[E] * policy.large_factor:
                # Its unit has changed, so nothing that was learnt still holds.
                del numbers[name]
                forecasts.keep_signals(
                    [each for each in forecasts.signals if each.rpartition("\n")[0] != name]
                )
        elif level[W]:
            yield from _creep(
                watch, name, numbers[name], level[Y] / level[W], spread[Y] / spread[W], detectors
            )


def _values(table: Table, name: str) -> Floats:
    column = column_of(table, name)
    return column.values if isinstance(column, Numbers) else np.full(len(table), np.nan)


def _figures(table: Table, names: list[str], numbers: dict[str, Number]) -> Floats:
    """Each column's level, then its spread. `numbers` then has just the columns that have had values."""
    for name in numbers.keys() - names:
        del numbers[name]
    figures, weights = np.zeros((2 * len(names), FIGURE_ROWS, 1)), table.row_records
    for k, name in enumerate(names):
        w, mean, spread = level_and_spread(_values(table, name), weights)
        if w:
            own = numbers.setdefault(name, Number(mean, spread or abs(mean) or 1.0))
            for s, value in ((2 * k, mean - own.centre), (2 * k + 1, spread)):
                figures[s, : Y + 1, 0] = w, w * min(max(value / own.unit, -_LARGEST), _LARGEST)
    return figures


def _creep(
    watch: Watch, name: str, own: Number, level: float, spread: float, detectors: Detectors
) -> Iterator[Shift]:
    """A level that moves so slowly that its forecast follows it is held against where it once was."""
    policy = watch.policy
    memory = max(watch.summing.timing.steps_in(WEEK), policy.longest_stretch // 2)
    own.steps += 1
    rate, distance = 1 / min(own.steps, memory), float(level) - own.slow
    own.slow, own.scatter = own.slow + rate * distance, (1 - rate) * (own.scatter + rate * distance**2)
    is_due = own.anchor is None and own.steps >= min(memory, PAST_STEPS)
    moved = 0.0 if own.anchor is None else own.slow - own.anchor
    least = max(policy.creep_size * spread, policy.creep * math.sqrt(own.scatter))
    if detectors.chosen and own.anchor is not None:
        values = ((_values(watch.step.arrived, name) - own.centre) / own.unit - own.anchor).clip(
            -_FARTHEST, _FARTHEST
        )
        blocks = filter(len, np.array_split(values[np.isfinite(values)], _BLOCKS))
        if detectors.feed(name, own.inputs, [round(float(b.mean() * math.sqrt(len(b))), 2) for b in blocks]):
            moved, least = level - own.anchor, policy.drift_size * spread
    if is_due or abs(moved) > least:
        before, own.anchor = own.shown, own.slow
        own.shown = float(np.nanmedian(_values(watch.step.past(memory, whole=0)[0], name)))
        if not is_due and (own.shown - before) * moved > 0:
            watch.state.moved.append(name)
            yield Shift(name, MEDIAN, before, own.shown, float(moved / (spread or 1.0)))


def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """The mean and the mean distance from it, with the extremes drawn in."""
    values = values.clip(quantile(values, EXTREME, weights), quantile(values, 1 - EXTREME, weights))
    mean = dot(values, shares := weights / weights.sum())
    # Halved first, so that the largest floats don't overflow.
    return mean, 2 * dot(abs(values / 2 - mean / 2), shares)


def _recounted(watch: Watch, name: str, what: str, length: int) -> Iterator[Shift]:
    """A shift in the last steps, if their records show it."""
    table, numbers = watch.step.past(PAST_STEPS, whole=0)
    table = replace(table, columns={name: Numbers(_values(table, name))})
    split = int(numbers.searchsorted(watch.step.number - length, "right"))
    if shift := shift_between(name, what, table[:split], table[split:], watch.policy):
        yield replace(shift, steps=length)


def shift_between(name: str, what: str, old: Table, new: Table, policy: Policy) -> Shift | None:
    """In a column's own figures, if two tables show it. Its size is in standard deviations."""
    columns = ((_values(each, name), each.row_records) for each in (old, new))
    sides = [(x[np.isfinite(x)], w[np.isfinite(x)]) for x, w in columns]
    if not all(len(x) for x, _ in sides):
        return None
    means, spreads = np.array([_moments(*each) for each in sides]).T
    # For normal values, the standard deviation is this many times the mean distance.
    unit = math.sqrt(math.pi / 2) * float(spreads[0] or spreads[1] or np.ptp(means) or 1.0)
    low, middle, high = 2 * np.array([[quantile(x / 2, q, w) for x, w in sides] for q in (0.25, 0.5, 0.75)])
    if what == MEDIAN:
        size, signs = (float(means[1]) - float(means[0])) / unit, [np.sign(x - middle[0]) for x, _ in sides]
        what, figures = (MEDIAN, middle) if (middle[1] - middle[0]) * size > 0 else (MEAN, means)
    else:
        size, signs = (
            float(spreads[1] - spreads[0]) / unit,
            [np.sign(x - low[0]) * np.sign(x - high[0]) for x, _ in sides],
        )
        figures = (high / 2 - low / 2).clip(max=np.finfo(float).max / 2) * 2
    # A few far values move the mean and the mean distance, so a sign test has to agree.
    before, after = (np.average(each, weights=w) for each, (_, w) in zip(signs, sides, strict=True))
    z = (after - before) * np.sign(size) / math.sqrt(sum(1 / w.sum() for _, w in sides))
    if abs(size) >= policy.drift_size and z >= policy.evident and (figures[1] - figures[0]) * size > 0:
        return Shift(name, what, float(figures[0]), float(figures[1]), min(max(size, -_LARGEST), _LARGEST))
    return None
