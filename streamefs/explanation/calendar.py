"""A table's own calendar: its periods, such as months or weekdays, and the hours in which it is open."""

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from streamefs.arrays import Floats, Ints
from streamefs.data.calendar import DAY, HOUR, WEEK, weekday
from streamefs.data.durations import MONTH
from streamefs.stats.calendar_terms import Moment

MINUTE, SECOND = HOUR // 60, HOUR // 3600
ROUND_LENGTHS = (
    *(SECOND * n for n in (1, 5, 15)), *(MINUTE * n for n in (1, 5, 15)), *(HOUR * n for n in (1, 3, 6)),
    DAY, WEEK, 4 * WEEK, 13 * WEEK, 52 * WEEK,
)  # fmt: skip
_EPOCH = dt.datetime(1970, 1, 1)
_NAMES = {DAY: "day", WEEK: "week", MONTH: "month", 3 * MONTH: "quarter", 12 * MONTH: "year"}
#: A month may be dated on its first or last working day, which is at most this many days from its edge.
DAYS_FROM_EDGE = 3
#: If records come at random, a gap in which this many were expected is empty about once in a thousand times.
MISSED_BY_CHANCE = 7
# Times that are all at least this far apart are taken for scheduled totals, so no gap among them is chance.
_BY_THE_CLOCK = 5 * MINUTE
_SATURDAY = 5


class WallClock(Protocol):
    """Tells the time of day. Unless it is `timed`, times are positions of records."""

    @property
    def timed(self) -> bool: ...
    def wall(self, times: Ints) -> Ints: ...
    def axis(self, wall: dt.datetime) -> int: ...
    def show(self, at: int) -> str | int: ...


@dataclass(frozen=True)
class Period:
    """The times from `start` to under `end`, in microseconds."""

    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start


@dataclass(frozen=True, eq=False)
class Slots:
    """Stretches of time, of each of which the calendar says one thing. Lengths are shares of the `size`."""

    size: int
    starts: Ints
    ends: Ints
    lengths: Floats
    #: By slot, the monitor's calendar terms that apply to it, by their kind.
    terms: list[dict[str, object]]

    def __len__(self) -> int:
        return len(self.starts)


@dataclass(frozen=True, eq=False)
class Calendar:
    """`times` are the distinct ones, and `grain` is the least that one of them stands for.

    If rows are only dated, each belongs to one of the periods between `bounds`, which have a `name`.
    """

    clock: WallClock
    times: Ints
    grain: int
    bounds: Ints | None = None
    name: str = "period"

    @classmethod
    def of(cls, clock: WallClock, *tables: Ints) -> "Calendar":
        """From the sorted times of each table. The gap between two tables is no period of theirs."""
        parts = [each[np.r_[True, each[1:] != each[:-1]]] for each in tables if len(each)]
        times = parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts))
        gaps = np.concatenate([np.diff(each) for each in parts])
        grain = int((gaps if len(gaps) else np.diff(times)).min(initial=MONTH))
        if not clock.timed:
            return cls(clock, times, 1)
        # Rows that are stamped within one hour of the day, as by a nightly job, are dated too.
        if np.ptp(clock.wall(times) % DAY) > HOUR or (grain < DAY - HOUR and np.ptp(times) < 2 * DAY):
            return cls(clock, times, min(grain, DAY))
        days = [np.unique(clock.wall(each) // DAY) for each in parts]
        starts, grain, name = _months(days) or _days(days)
        return cls(clock, times, grain, _on_axis(clock, starts * DAY), name)

    @property
    def has_long_periods(self) -> bool:
        """Whether its own periods are longer than days."""
        return self.bounds is not None and self.name != "day"

    def wall(self, at: int) -> int:
        return int(self.clock.wall(np.array([at]))[0])

    def axis(self, wall: int) -> int:
        return int(_on_axis(self.clock, np.array([wall]))[0])

    def midnight(self, at: int, later: int = 0) -> int:
        """The start of a time's day, or of a day that is so many later."""
        return self.axis((self.wall(at) // DAY + later) * DAY)

    @cached_property
    def _walls(self) -> Ints:
        return self.clock.wall(self.times)

    @property
    def _span(self) -> int:
        return int(self.times[-1] - self.times[0]) + self.grain if self.clock.timed else 0

    @cached_property
    def closed(self) -> frozenset[tuple[str, object]]:
        """The weekdays and hours without any record, if they have come round twice. A weekend needs once."""
        terms: set[tuple[str, object]] = set()
        if self.grain <= DAY and self._span > DAY:
            days = set(range(0 if self._span >= 2 * WEEK else _SATURDAY, 7))
            terms |= {("weekday", day) for day in days - set(np.unique(weekday(self._walls)).tolist())}
        if self.grain <= HOUR and self._span > DAY + HOUR:
            hours = set(range(24)) - set(np.unique(self._walls // HOUR % 24).tolist())
            terms |= {("hour", hour) for hour in hours}
        return frozenset(terms)

    @property
    def open_hours(self) -> int:
        """In a day."""
        return 24 - sum(kind == "hour" for kind, _ in self.closed)

    @property
    def missed_by_chance(self) -> int:
        """The most times that may be lacking at either end of a table that is not cut."""
        return MISSED_BY_CHANCE * (self.grain < _BY_THE_CLOCK)

    @cached_property
    def whole(self) -> Period:
        return self.around(self.times)

    def around(self, times: Ints) -> Period:
        """What sorted times span: the table's own periods, or whole days unless the first or last is cut."""
        first, last = int(times[0]), int(times[-1])
        if self.bounds is not None:
            start, end = self.bounds.searchsorted([first, last], "right")
            return Period(int(self.bounds[start - 1]), int(self.bounds[end]))
        if self._span <= DAY + HOUR:
            return Period(first, last + self.grain)
        of_day, others = self._walls % DAY, max(len(np.unique(self._walls // DAY)) - 1, 1)
        starts_late, ends_early = (
            np.count_nonzero(each) > others * self.missed_by_chance
            for each in (of_day < self.wall(first) % DAY, of_day > self.wall(last) % DAY)
        )
        return Period(
            first if starts_late else self.midnight(first),
            last + self.grain if ends_early else self.midnight(last, 1),
        )

    def boundary(self, at: int) -> int:
        """The start of a period that divides the records just as a time does, if there is one."""
        later = int(self.times.searchsorted(at))
        if self.bounds is not None:
            if later == len(self.times):
                return max(at, self.whole.end)
            after = self.bounds.searchsorted([at, self.times[later] + 1])
            return int(self.bounds[min(after[0], after[1] - 1)])
        if self._span <= DAY + HOUR or not (of_day := self.wall(at) % DAY):
            return at
        if (self._walls % DAY >= of_day).all():
            return self.midnight(at)
        return self.midnight(at, 1) if (self._walls % DAY < of_day).all() and self.open_hours < 24 else at

    def in_days(self, *periods: Period) -> bool:
        """Whether some periods are made of whole days."""
        edges = np.array([[each.start, each.end] for each in periods]).ravel()
        return self.clock.timed and all(self.midnight(at) == at for at in edges.tolist())

    def lengths(self, periods: Sequence[Period], most: int) -> tuple[int, int]:
        """Of the slots, and of about `most` steps in all that are made of those."""
        spans = [each.length for each in periods]
        least = max(sum(spans) / most, self.grain)
        choices = [n * self.grain for n in (1, 3, 12)] if self.name == "month" else ROUND_LENGTHS
        if self.bounds is not None and self.name not in ("day", "week", "month"):
            choices = [self.grain]
        step = next((each for each in choices if each >= least), math.ceil(least))
        # A short period among long ones still gets a whole step, if that takes only a few times as many.
        fitting = [each for each in choices if max(least / 4, self.grain) <= each <= min(spans)]
        step = min(step, max(fitting, default=step))
        if self.bounds is not None:
            slot = self.grain
        elif step >= DAY and self.in_days(*periods):
            slot = DAY
        else:
            slot = min(step, HOUR)
            if self.grain > slot or (slot % self.grain and not self.missed_by_chance):
                slot = -(-slot // self.grain) * self.grain
        return slot, -(-step // slot) * slot

    def slots(self, period: Period, length: int) -> Slots:
        """A period's open slots; or all, if none is open."""
        if self.bounds is not None and self.name != "day":
            bounds = self.bounds
        elif length == DAY:
            first, last = self.wall(period.start) // DAY, (self.wall(period.end) - 1) // DAY
            bounds = _on_axis(self.clock, np.arange(first, last + 2) * DAY)
        else:
            origin = int(self.times[0]) if self.grain == length else period.start - self.wall(period.start)
            first, last = (period.start - origin) // length, (period.end - 1 - origin) // length
            bounds = origin + np.arange(first, last + 2) * length
        starts, ends = bounds[:-1].clip(period.start, period.end), bounds[1:].clip(period.start, period.end)
        lengths, terms = (ends - starts) / np.maximum(np.diff(bounds), 1), self._terms(bounds[:-1], length)
        kept = lengths > 0
        is_open = kept & np.array([self.closed.isdisjoint(each.items()) for each in terms], np.bool_)
        rows = np.flatnonzero(is_open if is_open.any() else kept)
        return Slots(length, starts[rows], ends[rows], lengths[rows], [terms[row] for row in rows.tolist()])

    def _terms(self, starts: Ints, length: int) -> list[dict[str, object]]:
        if not self.clock.timed:
            return [{}] * len(starts)
        walls = self.clock.wall(starts)
        # Only the terms of the week are read of a slot that is shorter than a day, so one week has them all.
        kinds, places = np.unique(walls % WEEK if length < DAY else walls, return_inverse=True)
        span = dt.timedelta(microseconds=length)
        terms = [dict(list(Moment(_reading(each), span, 0.0, {}).terms)) for each in kinds.tolist()]
        return [terms[place] for place in places.tolist()]


def on_their_days(times: Ints, clock: WallClock) -> Ints:
    """Midnights that lost an hour to a change of the clocks, as they are read at one offset, get it back."""
    first = set(np.unique(clock.wall(times) % DAY).tolist())
    return times + HOUR if first == {0, DAY - HOUR} and np.diff(np.unique(times)).min() > HOUR else times


def _reading(wall: int) -> dt.datetime:
    return _EPOCH + dt.timedelta(microseconds=wall)


def _on_axis(clock: WallClock, walls: Ints) -> Ints:
    return np.array([clock.axis(_reading(wall)) for wall in walls.tolist()], np.int64)


def _stride(parts: list[Ints]) -> int:
    return int(np.gcd.reduce(np.concatenate([np.diff(each) for each in parts]))) or 1


def _months(parts: list[Ints]) -> tuple[Ints, int, str] | None:
    """If some days stand for months, the days on which their periods start, their length and their name."""
    days = np.unique(np.concatenate(parts))
    months, *of_parts = (each.astype("M8[D]").astype("M8[M]").astype(np.int64) for each in (days, *parts))
    from_start, to_end = days - _first_days(months), _first_days(months + 1) - 1 - days
    at_end = to_end.max() <= DAYS_FROM_EDGE
    is_weekly = len(days) > 1 and not (np.diff(days) % 7).any() and np.ptp(from_start) and np.ptp(to_end)
    is_monthly = at_end or from_start.max() <= DAYS_FROM_EDGE or not np.ptp(from_start)
    if len(days) < 2 or is_weekly or not is_monthly or not np.diff(months).all():
        return None
    stride = _stride(of_parts)
    stride = 1 if (np.diff(months) % stride).any() else stride
    first = months[0] - (stride - 1) * at_end
    starts = _first_days(np.arange(first, first + months[-1] - months[0] + stride + 1, stride))
    return starts, stride * MONTH, _NAMES.get(stride * MONTH, "period")


def _first_days(months: Ints) -> Ints:
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64)


def _days(parts: list[Ints]) -> tuple[Ints, int, str]:
    """The same for days, weeks, and uneven periods such as half months, or four, four and five weeks."""
    days, stride = np.unique(np.concatenate(parts)), _stride(parts)
    gaps = np.concatenate([np.diff(each) for each in parts])
    if len(gaps) and gaps.min() > stride:
        usual = int(np.median(gaps))
        ends = [
            each[-1] + usual for each in parts if not ((days > each[-1]) & (days <= each[-1] + usual)).any()
        ]
        return np.unique(np.r_[days, ends]), usual * DAY, "period"
    stride = 1 if (np.diff(days) % stride).any() else stride
    return np.arange(days[0], days[-1] + stride + 1, stride), stride * DAY, _NAMES.get(stride * DAY, "period")
