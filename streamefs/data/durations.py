"""Lengths of time as users write them: 90s, 15min, 1.5 hours, 28d."""

import re

#: Each unit's microseconds, the longest first.
UNITS = {
    "w": 604_800 * 10**6,
    "d": 86_400 * 10**6,
    "h": 3600 * 10**6,
    "min": 60 * 10**6,
    "s": 10**6,
    "ms": 1000,
}
#: A hundred years.
LONGEST = 36_500 * UNITS["d"]

#: A calendar month. Its size is that of a mean one, so only a clock can add it to a time.
MONTH_UNIT, MONTH = "mo", 2_629_800 * 10**6

_WORDS = {
    "week": "w",
    "day": "d",
    "hour": "h",
    "hr": "h",
    "minute": "min",
    "min": "min",
    "second": "s",
    "sec": "s",
}
_AMOUNT = re.compile(r"(\d[\d_,]{0,20}(?:\.\d*)?)\s*([a-z]*)", re.ASCII)


def parse_months(text: str) -> int | None:
    """A whole number of calendar months, or None.

    >>> parse_months("3mo"), parse_months("1 month"), parse_months("3m")
    (3, 1, None)
    """
    found = _AMOUNT.fullmatch(text.strip().lower())
    is_months = found and found[1].isdigit() and found[2] in (MONTH_UNIT, "month", "months")
    return int(found[1]) if found and is_months else None


def parse_amount(text: str) -> tuple[int, str] | None:
    """A duration's microseconds and its unit, or a bare whole number and "". None for anything else.

    >>> parse_amount("2 secs"), parse_amount("20,000"), parse_amount("3m")
    ((2000000, 's'), (20000, ''), None)
    """
    found = _AMOUNT.fullmatch(text.strip().lower())
    if not found:
        return None
    amount, unit = float(re.sub("[_,]", "", found[1])), _WORDS.get(found[2].removesuffix("s"), found[2])
    if unit in UNITS:
        return round(amount * UNITS[unit]), unit
    return (int(amount), "") if not unit and amount.is_integer() else None
