"""Times of day, to the minute, as hours since midnight."""

import math
import re

_CLOCK = re.compile(
    r"([01]?\d|2[0-3]):([0-5]\d)(?::[0-5]\d(?:\.\d+)?)?(?: ?([ap])m)?", re.ASCII | re.IGNORECASE
)
DAY_MINUTES = 24 * 60


def hours(text: str) -> float:
    """NaN for what is no time of day.

    >>> hours("17:30"), hours("5:30 PM"), hours("12:30:59 am")
    (17.5, 17.5, 0.5)
    """
    found = _CLOCK.fullmatch(text)
    if not found or (found[3] and int(found[1]) > 12):
        return math.nan
    hour = int(found[1]) % 12 + 12 * (found[3] in "pP") if found[3] else int(found[1])
    return (60 * hour + int(found[2])) / 60


def first_minute(limit: float) -> int:
    """The first minute of the day that reaches a limit in hours, which selects the same records."""
    nearest = round(min(max(limit, 0), 24) * 60)
    return min(nearest + (nearest / 60 < limit), DAY_MINUTES)


def show_clock(limit: float) -> str:
    return "{:02}:{:02}".format(*divmod(first_minute(limit), 60))
