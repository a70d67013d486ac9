"""Lengths of time as users write them: 90s, 15min, 1.5 hours, 28d."""

import datetime as dt
import re
from dataclasses import dataclass

from streamefs.errors import InputError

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


@dataclass(frozen=True)
class Span:
    """A number of records, or of microseconds written in some `unit`."""

    size: int
    unit: str = ""

    @classmethod
    def parse(cls, value: object, name: str, *, zero: bool = False) -> "Span":
        if isinstance(value, dt.timedelta):
            span = cls.of_time(value // dt.timedelta(microseconds=1))
        elif (months := parse_months(str(value))) is not None:
            span = cls(months * MONTH, MONTH_UNIT)
        else:
            span = cls(*parse_amount(str(value)) or (-1, ""))
        if not (0 if zero else 1) <= span.size <= LONGEST:
            raise InputError(
                f'{name} is "{value}", and must be a duration above zero, such as 90s, 15min, 6h, '
                "28d or 3mo, or a number of records, such as 20000."
            )
        return span

    @classmethod
    def duration(cls, value: object, name: str) -> "Span":
        """A fixed length of time."""
        if isinstance(value, dt.timedelta):
            span = cls.of_time(value // dt.timedelta(microseconds=1))
        else:
            span = cls(*parse_amount(str(value)) or (0, ""))
        if not span.unit or not 0 < span.size <= LONGEST:
            raise InputError(
                f'{name} is "{value}", and must be a duration above zero, such as 15min, 6h or 3d.'
            )
        return span

    @classmethod
    def of_time(cls, size: int) -> "Span":
        """In the largest unit up to days that divides it."""
        return cls(size, next((u for u, length in UNITS.items() if u != "w" and size % length == 0), "ms"))

    @property
    def is_months(self) -> bool:
        return self.unit == MONTH_UNIT

    def quarter(self) -> "Span":
        if self.is_months:
            return Span(max(self.size // MONTH // 4, 1) * MONTH, MONTH_UNIT)
        size = max(self.size // 4, 1)
        return Span.of_time(size) if self.unit else Span(size)

    def __str__(self) -> str:
        length = MONTH if self.is_months else UNITS.get(self.unit)
        return f"{self.size / length:.15g}{self.unit}" if length else str(self.size)
