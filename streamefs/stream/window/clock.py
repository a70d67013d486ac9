"""Where steps end and windows start, on an axis of microseconds or of record positions."""

import datetime as dt
from bisect import bisect
from dataclasses import dataclass
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from dateutil.relativedelta import relativedelta

from streamefs.arrays import Ints
from streamefs.data.calendar import DAY, HOUR
from streamefs.data.durations import MONTH, MONTH_UNIT, UNITS, Span
from streamefs.data.times import EARLIEST, LATEST, zone_named

_SECOND = UNITS["s"]
_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)
# Every key, rule and incident of a step asks for the same few times, so that many answers are remembered.
_remembered = lru_cache(maxsize=1024)


@dataclass(frozen=True)
class Clock:
    """Step `k` ends `k` times `every` after `origin`, and its window starts `window` before that.

    Times with an offset are on the axis in UTC, and are shown in `zone`, or else at `offset` seconds.
    In a zone, whole days are calendar days, however many hours they have. Months always are.
    """

    window: Span
    every: Span
    origin: int = 0
    offset: int | None = None
    zone: str | None = None

    def __hash__(self) -> int:
        return self.origin

    @property
    def timed(self) -> bool:
        return bool(self.window.unit)

    @property
    def per_window(self) -> int:
        """The steps in a window."""
        return -(-self.window.size // self.every.size)

    @property
    def named_zone(self) -> ZoneInfo | None:
        return zone_named(self.zone) if self.zone else None

    @property
    def tzinfo(self) -> dt.tzinfo | None:
        if self.offset is None:
            return None
        return self.named_zone or dt.timezone(dt.timedelta(seconds=self.offset))

    def moment(self, at: int) -> dt.datetime:
        plain = _EPOCH + dt.timedelta(microseconds=min(max(at, EARLIEST + DAY), LATEST - DAY))
        return plain if self.offset is None else plain.replace(tzinfo=dt.UTC).astimezone(self.tzinfo)

    def axis(self, wall: dt.datetime) -> int:
        """The inverse of `moment`, for a reading of the wall clock."""
        offset = wall.replace(tzinfo=self.tzinfo).utcoffset() or dt.timedelta()
        return (wall.replace(tzinfo=None) - _EPOCH - offset) // _MICROSECOND

    def wall(self, times: Ints) -> Ints:
        """What the wall clock read at some times, in microseconds."""
        if self.offset is None or self.zone is None:
            return times + (self.offset or 0) * _SECOND
        local = pd.DatetimeIndex(times.astype("datetime64[us]"), tz="UTC").tz_convert(self.zone)
        return np.asarray(local.tz_localize(None)).astype("datetime64[us]").view(np.int64)

    def wall_at(self, at: int) -> int:
        """The same for one time."""
        return at + (self.moment(at).utcoffset() or dt.timedelta()) // _MICROSECOND

    def floor(self, at: int) -> int:
        """A time rounded down to the unit of `every`: midnight for days and weeks, the first for months."""
        if self.every.is_months:
            return self.axis(dt.datetime.combine(self.moment(at).replace(day=1), dt.time()))
        wall = self.wall_at(at)
        excess = wall % min(UNITS[self.every.unit], DAY)
        if self.every.unit in ("d", "w"):
            return self.axis(_EPOCH + dt.timedelta(microseconds=wall - excess))
        return at - excess

    def _later(self, at: int, span: Span, times: int) -> int:
        if span.is_months:
            start = self.moment(at).replace(tzinfo=None)
            months = min(max(times * span.size // MONTH, 12 * (2 - start.year)), 12 * (9998 - start.year))
            return self.axis(start + relativedelta(months=months))
        if self.zone is None or self.offset is None or span.unit not in ("d", "w"):
            return at + times * span.size
        wall = self.wall_at(at) + times * span.size
        return self.axis(_EPOCH + dt.timedelta(microseconds=min(max(wall, EARLIEST + DAY), LATEST - DAY)))

    @_remembered
    def end(self, step: int) -> int:
        return self._later(self.origin, self.every, step)

    @_remembered
    def start(self, step: int) -> int:
        if self.every.is_months and self.window.is_months:
            # From the origin, as the 31st less a month would not be the end of the step before.
            return self._later(
                self.origin, Span(MONTH, MONTH_UNIT), (step * self.every.size - self.window.size) // MONTH
            )
        start = self._later(self.end(step), self.window, -1)
        return start if self.timed else max(start, 0)

    def step_of(self, at: int) -> int:
        """The first step that ends after a time."""
        step = (at - self.origin) // self.every.size + 1
        if (self.zone or self.every.is_months) and abs(at) < LATEST - 2 * DAY:
            step += (at >= self.end(step)) - (at < self.end(step - 1))
        return step

    def pane_of(self, at: int) -> tuple[int, int]:
        """The stretch around a time within which no step ends and no window starts."""
        edges = self._edges(self.step_of(at))
        place = bisect(edges, at, 1, len(edges) - 1)
        return min(edges[place - 1], at), max(edges[place], at + 1)

    @_remembered
    def _edges(self, step: int) -> list[int]:
        """Of a step's panes."""
        low, high = self.end(step - 1), self.end(step)
        leaves = self.step_of(self._later(low, self.window, 1))
        starts = map(self.start, range(leaves - 2, leaves + 3))
        return [low, *sorted({start for start in starts if low < start < high}), high]

    @_remembered
    def show(self, at: int) -> str | int:
        return self.moment(at).isoformat() if self.timed else at

    def say(self, at: int) -> str:
        """A time for a sentence."""
        if not self.timed:
            return f"record {at:,}"
        moment = self.moment(at)
        if self.every.size < HOUR:
            return f"{moment:%Y-%m-%d %H:%M:%S}"
        return f"{moment:%Y-%m-%d}" if moment.time() == dt.time() else f"{moment:%Y-%m-%d %H:%M}"
