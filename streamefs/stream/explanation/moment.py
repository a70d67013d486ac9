"""Time in an explanation: steps for two periods, and the moment of the largest change."""

import math
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Floats, Ints
from streamefs.data.calendar import DAY, HOUR, WEEK
from streamefs.stats.families import POISSON, Family
from streamefs.stats.policy import Policy
from streamefs.stream.explanation.evidence import moved
from streamefs.stream.explanation.noise import draw_dispersion, size_dispersion, step_dispersion
from streamefs.stream.explanation.sides import Sides

_SECOND, _MINUTE = HOUR // 3600, HOUR // 60
_ROUND_LENGTHS = (
    *(_SECOND * n for n in (1, 5, 15)), *(_MINUTE * n for n in (1, 5, 15)), *(HOUR * n for n in (1, 3, 6)),
    DAY, WEEK, 4 * WEEK, 13 * WEEK, 52 * WEEK,
)  # fmt: skip
#: Two periods are cut into at most about so many steps, and a change is sought among so many.
STEPS, SOUGHT = 60, 240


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


def largest_change(sides: Sides, bounds: Ints, offset: int) -> tuple[Period, float]:
    """The period in which the metric differs most evidently from the rest, and the cost of finding it.

    It lasts to the end, unless the metric came back. The steps of `sides` lie between `bounds`, and the wall
    clock is `offset` ahead.
    """
    times, family, sums = sides.table.time, sides.signal.family, sides.signal.sums
    assert times is not None
    noise = draw_dispersion(sides, sums, sides.everyone)
    running = np.vstack([np.zeros(2), sums[:, :2].cumsum(axis=0)])
    if sides.target.is_total:
        # Amounts below zero count as none here, as a total's level is its log.
        family, running[1:, 1] = POISSON, sums[:, 1].clip(0).cumsum()
        draws = sums[:, 1].clip(0)
        noise = size_dispersion(sides, sums, sides.everyone) * float(
            draws @ (draws / sides.weights) / (draws.sum() or 1.0) or 1.0
        )

    def up_to(moments: Ints) -> Floats:
        w, y = running[times.searchsorted(moments)].T
        w = (moments - bounds[0]) / np.diff(bounds).max() if sides.target.is_total else w
        return np.column_stack([w, y, w * family.mean(0.0)])

    whole = up_to(bounds[-1:])
    noise = float(step_dispersion(family, [np.diff(up_to(bounds), axis=0)[:, None]], len(bounds), noise)[0])

    def gains(starts: Ints, ends: Ints) -> Floats:
        return _gains(family, up_to(ends) - up_to(starts), whole) / noise

    cost = math.log(len(bounds))
    first, last = np.triu_indices(len(bounds), 1)
    # Both sides need records, but a total may fall to nothing.
    rows = times.searchsorted(bounds)
    usable = (first > 0) & ((rows[last] > rows[first]) | sides.target.is_total)
    starts, ends = bounds[first[usable]], bounds[last[usable]]
    best = int((gains(starts, ends) - cost * (ends < bounds[-1])).argmax())
    start, end, step = int(starts[best]), int(ends[best]), int(np.diff(bounds).max())
    moments = _near(times, start, step, int(times[0]), end, offset)
    start = _roundest(moments, gains(moments, np.array([end])))
    if end < bounds[-1]:
        moments = _near(times, end, step, start, int(bounds[-1]), offset)
        end, cost = _roundest(moments, gains(np.array([start]), moments)), 2 * cost
    return Period(start, end), cost


def _gains(family: Family, inside: Floats, whole: Floats) -> Floats:
    return moved(family, np.array([whole - inside, inside]))


def _near(times: Ints, moment: int, step: int, low: int, high: int, offset: int) -> Ints:
    """Moments strictly between `low` and `high`, the roundest first: round ones beside one, then records'."""
    beside = (
        moment - (moment + offset) % n + side for n in _ROUND_LENGTHS[::-1] if n <= DAY for side in (0, n)
    )
    rounds = np.array([each for each in beside if low < each < high], np.int64)
    own = times[slice(*times.searchsorted([max(moment - step, low) + 1, min(moment + step, high)]))]
    finer = step_bounds(Period(moment - step, moment + step), step_length(times, 2 * step, SOUGHT), -offset)
    rounds = np.r_[rounds, finer[(low < finer) & (finer < high)]]
    return np.concatenate([rounds, own[:: len(own) // SOUGHT + 1], [moment]])


def _roundest(moments: Ints, gains: Floats) -> int:
    """The first moment that no other beats decisively."""
    return int(moments[(gains >= gains.max() - Policy.decisive).argmax()])
