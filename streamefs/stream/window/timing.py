"""A step's place in the calendar."""

import datetime as dt
from dataclasses import dataclass
from functools import lru_cache

from streamefs.data.periods import PERIOD, NamedPeriods, Period
from streamefs.data.times import instant
from streamefs.stats.calendar_terms import DAY, HOUR, Moment
from streamefs.stream.window.clock import Clock

_MICROSECOND = dt.timedelta(microseconds=1)


@dataclass(frozen=True)
class Timing:
    """The steps of a clock. Their cycles are read `shift` hours later on the wall clock."""

    clock: Clock
    periods: NamedPeriods
    shift: int = 0

    @property
    def length(self) -> int | None:
        """Of a step, in microseconds; None in a window of records."""
        return self.clock.every.size if self.clock.timed else None

    def moment(self, number: int) -> Moment:
        return _moment(self, number)

    def marked(self, start: int, end: int, *kinds: str) -> list[tuple[Period, int, int]]:
        """The named times of some kinds that touch a stretch of the axis, with their starts and ends."""
        return [each for each in _marked(self.clock, self.periods, start, end) if each[0].kind in kinds]

    def exposure(self, number: int) -> float:
        """A step's true length over its nominal one.

        They differ between months, and when the clocks change.
        """
        clock = self.clock
        start, end = clock.end(number - 1), clock.end(number)
        if clock.zone is None or clock.offset is not None or not clock.timed:
            return (end - start) / clock.every.size
        # Times without an offset pass through one hour twice in autumn, and skip one in spring.
        walls = [clock.moment(at).replace(tzinfo=clock.named_zone) for at in (start, end)]
        early, late = (
            [wall.replace(fold=fold).utcoffset() or dt.timedelta() for wall in walls] for fold in (0, 1)
        )
        if end - start <= HOUR // _MICROSECOND:
            return 1.0 + (early[0] - late[0]) / HOUR
        return (end - start + (early[0] - early[1]) // _MICROSECOND) / clock.every.size

    def step_at(self, wall: dt.datetime) -> int:
        """The step whose moment starts at a time."""
        return self.clock.step_of(self.clock.axis(wall - self.shift * HOUR))

    def steps_in(self, length: dt.timedelta) -> int:
        """0 in a window of records."""
        return -(-(length // _MICROSECOND) // self.clock.every.size) if self.clock.timed else 0


@lru_cache(maxsize=256)
def _moment(timing: Timing, number: int) -> Moment:
    clock = timing.clock
    if not clock.timed:
        return Moment(None, DAY, 0.0, {})
    start = clock.moment(clock.end(number - 1))
    length = clock.every.size * _MICROSECOND
    wall = start.replace(tzinfo=None) + timing.shift * HOUR
    low, high, shares = clock.end(number - 1), clock.end(number), dict[str, float]()
    for period, first, stop in timing.marked(low, high, PERIOD):
        shares[period.name] = min(
            shares.get(period.name, 0.0) + (min(stop, high) - max(first, low)) / (high - low), 1.0
        )
    return Moment(wall, length, number * (length / (365.25 * DAY)), shares)


@lru_cache(maxsize=256)
def _marked(clock: Clock, periods: NamedPeriods, start: int, end: int) -> list[tuple[Period, int, int]]:
    if not clock.timed or start >= end:
        return []

    def on_axis(moment: dt.datetime) -> int:
        return instant(moment)[0] if moment.tzinfo and clock.tzinfo else clock.axis(moment)

    found = periods.between(clock.moment(start), clock.moment(end), clock.tzinfo or clock.named_zone)
    return [(period, on_axis(period.start), on_axis(period.end)) for period in found]
