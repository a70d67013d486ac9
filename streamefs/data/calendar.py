"""Features from the time column, and columns that merely follow the calendar."""

import re

import numpy as np

from streamefs.arrays import Floats, Ints
from streamefs.data.table import Categories, Column, Numbers

HOUR = 3_600_000_000
DAY = 24 * HOUR
WEEK = 7 * DAY
CALENDAR = ("hour", "weekday", "month")
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

_FIRST_THEN_ALL = slice(256), slice(None)
_CALENDAR_NAME = re.compile(
    r"(is)?(hour|hr|minute|day|weekday|weekend|dow|week|month|quarter|year|date)(of(the)?(day|week|month|year))?"
)


def weekday(wall: Ints) -> Ints:
    """From 0 for Monday."""
    return (wall // DAY + 3) % 7


def calendar_columns(wall: Ints) -> dict[str, Column]:
    """`hour`, `weekday` and `month`, from wall-clock microseconds."""
    months = wall.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64) % 12
    return {
        "hour": Numbers((wall // HOUR % 24).astype(np.float64)),
        "weekday": Categories(weekday(wall).astype(np.int32), WEEKDAYS),
        "month": Categories(months.astype(np.int32), MONTHS),
    }


def names_calendar(name: str) -> bool:
    return bool(_CALENDAR_NAME.fullmatch(re.sub(r"[\W_]", "", name.casefold())))


def follows_calendar(name: str, column: Column, wall: Ints | None) -> bool:
    """Whether a column only tells the time: by its name, its values, counting up, or its cycle."""
    if names_calendar(name):
        return True
    if isinstance(column, Categories):
        short = {value[:3].title() for value in column.names[:13]}
        if len(short) == len(column.names) and (short <= set(WEEKDAYS) or short <= set(MONTHS)):
            return True
        values = column.codes.astype(np.float64)
    else:
        values = column.values
        rises, falls = np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])
        if rises >= 3 + 20 * falls:
            return True
    if wall is None or len(values) < 2:
        return False
    changes = np.count_nonzero(values[1:] != values[:-1])
    for unit, period in ((HOUR, 24), (DAY, 7)):
        # One change could be news; a column that the slot decides through several is a cycle. The first
        # records usually rule that out.
        if changes >= 3 and all(
            _decides(wall[r] // unit % period, values[r], period) for r in _FIRST_THEN_ALL
        ):
            return True
    return False


def _decides(slots: Ints, values: Floats, period: int) -> bool:
    each = np.zeros(period)
    each[slots] = values
    return bool((each[slots] == values).all())
