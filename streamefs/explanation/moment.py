"""Time in an explanation: steps for two periods, and the moment of the largest change."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamefs.arrays import Flags, Floats, Ints
from streamefs.data.calendar import DAY, HOUR, WEEK
from streamefs.explanation.evidence import change_gain
from streamefs.explanation.noise import draw_dispersion, size_dispersion, step_dispersion
from streamefs.explanation.sides import Sides
from streamefs.metrics.families import BINOMIAL, POISSON, Family
from streamefs.stats.policy import Policy

_SECOND, _MINUTE = HOUR // 3600, HOUR // 60
_ROUND_LENGTHS = (
    *(_SECOND * n for n in (1, 5, 15)), *(_MINUTE * n for n in (1, 5, 15)), *(HOUR * n for n in (1, 3, 6)),
    DAY, WEEK, 4 * WEEK, 13 * WEEK, 52 * WEEK,
)  # fmt: skip
#: About the most steps: in the two periods that are compared, and in a search for the moment of a change.
STEPS, SEARCH_STEPS = 60, 240


@dataclass(frozen=True)
class Period:
    """The times from `start` to under `end`, in microseconds."""

    start: int
    end: int

    @classmethod
    def of(cls, times: Ints) -> "Period":
        """What some sorted times span. The last lasts as long as the shortest gap, as a day's totals do."""
        gaps = np.diff(times)
        return cls(int(times[0]), int(times[-1]) + int(gaps[gaps > 0].min() if gaps.any() else 1))

    @property
    def length(self) -> int:
        return self.end - self.start


def step_length(times: Ints, length: int, most: int) -> int:
    """A round length that cuts `length` into at most `most` steps, and is no finer than the times are."""
    gaps = np.diff(times)
    least = max(length / most, gaps[gaps > 0].min() if (gaps > 0).any() else 1)
    return next((each for each in _ROUND_LENGTHS if each >= least), math.ceil(least))


def step_bounds(period: Period, length: int, origin: int) -> Ints:
    """Each step's start, and the last one's end. The inner ones are whole steps from `origin`."""
    inner = np.arange((period.start - origin) // length + 1, -((origin - period.end) // length))
    return np.concatenate([[period.start], origin + length * inner, [period.end]])


@dataclass(frozen=True, eq=False)
class _TimeSeries:
    """A weight and a response over time, as `running` sums by row. A total's weight is the time itself."""

    family: Family
    times: Ints
    running: Floats
    bounds: Ints
    is_total: bool
    least_noise: float

    def up_to(self, moments: Ints) -> Floats:
        w, y = self.running[self.times.searchsorted(moments)].T
        w = (moments - self.bounds[0]) / np.diff(self.bounds).max() if self.is_total else w
        return np.column_stack([w, y, w * self.family.mean(0.0)])

    @cached_property
    def noise(self) -> float:
        steps = np.diff(self.up_to(self.bounds), axis=0)[:, None]
        return float(step_dispersion(self.family, [steps], len(steps), self.least_noise)[0])

    def gains(self, starts: Ints, ends: Ints) -> Floats:
        """Of letting each of some periods differ from all other times."""
        inside = self.up_to(ends) - self.up_to(starts)
        return (
            change_gain(self.family, np.array([self.up_to(self.bounds[-1:]) - inside, inside])) / self.noise
        )


def _time_series(sides: Sides, bounds: Ints, covers: Sequence[Flags]) -> Iterator[_TimeSeries]:
    """The metric of all records and of each cover, and each cover's share."""
    times, sums, is_total = sides.table.time, sides.tested_sums, sides.metric.is_total
    assert times is not None

    def series(family: Family, w: Floats, y: Floats, noise: float) -> _TimeSeries:
        running = np.vstack([np.zeros(2), np.column_stack([w, y]).cumsum(axis=0)])
        return _TimeSeries(family, times, running, bounds, is_total, noise)

    sizes, of_sizes = sides.tested.sizes(sums), size_dispersion(sides, sums, sides.all_rows)
    for cover in (sides.all_rows, *covers):
        w, y = sums[:, 0] * cover, sums[:, 1] * cover
        if is_total:
            # A total's level is its log, so the rarer sign counts as none.
            y = (y if y.sum() >= 0 else -y).clip(0)
            yield series(POISSON, w, y, float(y @ (y / sides.weights) / (y.sum() or 1.0)) * of_sizes or 1.0)
        else:
            yield series(sides.tested.family, w, y, draw_dispersion(sides, sums, cover))
            if cover is not sides.all_rows:
                yield series(BINOMIAL, sizes, sizes * cover, of_sizes)


def largest_change(
    sides: Sides, bounds: Ints, offset: int, covers: Sequence[Flags] = ()
) -> tuple[Period, float]:
    """The period in which the metric differs most evidently from the rest, and the cost of finding it.

    It lasts to the end, unless the metric came back. It is sought among the steps between `bounds`, and then
    placed at round times of a wall clock that is `offset` ahead. The `covers` of known causes add their own
    evidence, which is often much sharper.
    """
    times, all_series = sides.table.time, list(_time_series(sides, bounds, covers))
    assert times is not None

    def gains(starts: Ints, ends: Ints) -> Floats:
        return np.sum([series.gains(starts, ends) for series in all_series], axis=0)  # type: ignore[no-any-return]

    cost = math.log(len(bounds))
    first, last = np.triu_indices(len(bounds), 1)
    # Both sides need records, but a total may fall to nothing.
    rows = times.searchsorted(bounds)
    usable = (first > 0) & ((rows[last] > rows[first]) | sides.metric.is_total)
    starts, ends = bounds[first[usable]], bounds[last[usable]]
    best = int((gains(starts, ends) - cost * (ends < bounds[-1])).argmax())
    start, end, step = int(starts[best]), int(ends[best]), int(np.diff(bounds).max())
    moments = _near(times, start, step, int(times[0]), end, offset)
    start = _roundest(moments, gains(moments, np.array([end])))
    if end < bounds[-1]:
        moments = _near(times, end, step, start, int(bounds[-1]), offset)
        end, cost = _roundest(moments, gains(np.array([start]), moments)), 2 * cost
    return Period(start, end), cost


def _near(times: Ints, moment: int, step: int, low: int, high: int, offset: int) -> Ints:
    """Moments strictly between `low` and `high`, the roundest first: round ones beside one, then records'."""
    beside = (
        moment - (moment + offset) % n + side for n in _ROUND_LENGTHS[::-1] if n <= DAY for side in (0, n)
    )
    rounds = np.array([each for each in beside if low < each < high], np.int64)
    own = times[slice(*times.searchsorted([max(moment - step, low) + 1, min(moment + step, high)]))]
    finer = step_bounds(
        Period(moment - step, moment + step), step_length(times, 2 * step, SEARCH_STEPS), -offset
    )
    rounds = np.r_[rounds, finer[(low < finer) & (finer < high)]]
    return np.concatenate([rounds, own[:: len(own) // SEARCH_STEPS + 1], [moment]])


def _roundest(moments: Ints, gains: Floats) -> int:
    """The first moment that no other beats decisively."""
    return int(moments[(gains >= gains.max() - Policy.decisive).argmax()])
