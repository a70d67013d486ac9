"""The earlier period that one is set against: that just before it, or the same a year before."""

import numpy as np

from streamefs.data.calendar import DAY, HOUR, WEEK, weekday
from streamefs.data.table import Table
from streamefs.explanation.calendar import DAYS_FROM_EDGE, Calendar, Period
from streamefs.explanation.cycles import cycle_of, slot_sums
from streamefs.metrics import Metric

#: The nearest to a year that keeps each day's weekday.
YEAR = 52 * WEEK
# A cycle is sought in this much time before a period.
_LOOK_BACK = 8 * WEEK
# Last year's period may start before the records by this share, as if they start after a holiday.
_LACKING = 0.1
# So many other periods show how a table of totals usually varies.
_OTHERS = 24


def last_period(calendar: Calendar, whole: Period) -> Period:
    """The last of a table's own periods, or its last seven whole days."""
    if calendar.has_long_periods:
        assert calendar.bounds is not None
        return Period(
            int(calendar.bounds[max(int(calendar.bounds.searchsorted(whole.end)) - 1, 0)]), whole.end
        )
    return Period(calendar.midnight(whole.end, -7), calendar.midnight(whole.end))


def previous(calendar: Calendar, later: Period, table: Table, metric: Metric) -> Period:
    """As many periods, months or days, as far as there are records.

    If the records follow the time of day or the weekday, it starts at the same one.
    """
    if calendar.has_long_periods:
        assert calendar.bounds is not None
        first, last = calendar.bounds.searchsorted([later.start, later.end])
        return Period(int(calendar.bounds[max(2 * first - last, 0)]), later.start)
    if months := _months(calendar, later):
        earlier = _of_months(calendar, 2 * months[0] - months[1], months[0])
    else:
        shift = calendar.wall(later.end) - calendar.wall(later.start)
        for cycle, slot, kind in ((DAY, HOUR, "hour"), (WEEK, DAY, "weekday")):
            longer = -(-shift // cycle) * cycle
            fits = calendar.wall(later.end) - longer > calendar.wall(calendar.whole.start)
            if longer > shift and fits and _follow(calendar, later.start, table, metric, slot, kind):
                shift = longer
        earlier = _shifted(calendar, later, shift)
    return Period(max(earlier.start, calendar.whole.start), min(earlier.end, later.start))


def year_before(calendar: Calendar, later: Period) -> Period | None:
    """Months line up by name, and days by weekday. None if the records don't go back so far."""
    months = None if calendar.name == "week" else _months(calendar, later)
    earlier = (
        _of_months(calendar, months[0] - 12, months[1] - 12) if months else _shifted(calendar, later, YEAR)
    )
    first, bounds = calendar.whole.start, calendar.bounds
    if bounds is not None and calendar.has_long_periods:
        start, end = (int(bounds[abs(bounds - at).argmin()]) for at in (earlier.start, earlier.end))
        return Period(start, end) if earlier.start >= first - DAYS_FROM_EDGE * DAY else None
    lacking = first - earlier.start
    return Period(max(earlier.start, first), earlier.end) if lacking <= _LACKING * earlier.length else None


def others_like(calendar: Calendar, earlier: Period, later: Period, table: Table) -> Table | None:
    """If one of a table's own periods is set against one, the rows of the last others; of days, like ones."""
    bounds, times = calendar.bounds, table.time
    if bounds is None or times is None or np.diff(bounds.searchsorted([later.start, later.end])) > 1:
        return None
    starts = bounds[(bounds < later.start) & (bounds != earlier.start)]
    if not calendar.has_long_periods:
        starts = starts[
            weekday(calendar.clock.wall(starts)) == weekday(calendar.clock.wall(np.array([later.start])))
        ]
    return table[np.isin(bounds[bounds.searchsorted(times, "right") - 1], starts[-_OTHERS:])]


def _shifted(calendar: Calendar, period: Period, shift: int) -> Period:
    return Period(*(calendar.axis(calendar.wall(at) - shift) for at in (period.start, period.end)))


def _months(calendar: Calendar, period: Period) -> tuple[int, int] | None:
    """If a period is made of whole months, but for closed days: the number of its first, and of the next."""
    if not calendar.in_days(period):
        return None
    days = np.array([calendar.wall(period.start), calendar.wall(period.end)]) // DAY
    first, last = (days - [0, 1]).astype("M8[D]").astype("M8[M]").astype(np.int64).tolist()
    edges = np.array([first, last + 1], "M8[M]").astype("M8[D]").astype(np.int64)
    lacking = weekday(np.r_[edges[0] : days[0], days[1] : edges[1]] * DAY).tolist()
    return (first, last + 1) if all(("weekday", day) in calendar.closed for day in lacking) else None


def _of_months(calendar: Calendar, first: int, beyond: int) -> Period:
    walls = np.array([first, beyond], "M8[M]").astype("M8[us]").astype(np.int64).tolist()
    return Period(*map(calendar.axis, walls))


def _follow(calendar: Calendar, end: int, table: Table, metric: Metric, slot: int, kind: str) -> bool:
    """Whether the records before a time depend on a kind of calendar term, which slots of a length have."""
    if any(own == kind for own, _ in calendar.closed):
        return True
    period = Period(max(end - _LOOK_BACK, calendar.whole.start), end)
    if calendar.grain > slot or period.length <= 0:
        return False
    slots = calendar.slots(period, slot)
    assert table.time is not None
    edges = table.time.searchsorted(np.append(slots.starts, end))
    return cycle_of([slots], slot_sums(table, metric, edges)).name is not None
