"""Named periods that are expected to differ, such as a sale or a public holiday."""

import datetime as dt
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import pandas as pd

from streamefs.arrays import Json
from streamefs.data.files import read
from streamefs.data.frames import as_frame
from streamefs.data.spelling import find_name, match_name
from streamefs.data.times import moment
from streamefs.errors import InputError, blaming, suggestion

#: Each name has an effect of its own to be learnt, so there may be only so many.
MOST_NAMES = 200
_DAY = dt.timedelta(days=1)


@dataclass(frozen=True)
class Period:
    """From `start` up to `end`. Times without an offset are on the stream's wall clock."""

    name: str
    start: dt.datetime
    end: dt.datetime


@dataclass(frozen=True)
class NamedPeriods:
    """Some periods, and the public holidays of a `country`, such as US or DE-BY."""

    listed: tuple[Period, ...] = ()
    country: str | None = None

    @classmethod
    def of(cls, periods: Any, holidays: str | None) -> "NamedPeriods":
        """From a file, a table or dicts with `name`, `start` and `end`."""
        country = None if holidays is None else str(holidays).strip().upper()
        if country is not None:
            with blaming("holidays"):
                _holidays(country)
        with blaming("periods"):
            return cls(() if periods is None else tuple(_listed(periods)), country)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.listed, self.country))

    def to_list(self) -> list[Json] | None:
        return [
            {"name": p.name, "start": p.start.isoformat(), "end": p.end.isoformat()} for p in self.listed
        ] or None

    def shares(self, start: dt.datetime, end: dt.datetime) -> dict[str, float]:
        """By name, the share of a stretch of time that its periods cover."""
        zone = start.tzinfo
        shares: dict[str, float] = {}
        start, end = start.replace(tzinfo=None), end.replace(tzinfo=None)
        for period in (*self.listed, *self._holidays_between(start, end)):
            first, stop = (
                at.astimezone(zone) if at.tzinfo and zone else at for at in (period.start, period.end)
            )
            covered = min(stop.replace(tzinfo=None), end) - max(first.replace(tzinfo=None), start)
            if covered > dt.timedelta() and end > start:
                shares[period.name] = min(shares.get(period.name, 0.0) + covered / (end - start), 1.0)
        return shares

    def _holidays_between(self, start: dt.datetime, end: dt.datetime) -> Iterator[Period]:
        day = dt.datetime.combine(start, dt.time())
        while self.country and day < end:
            yield from (Period(name, day, day + _DAY) for name in _holidays(self.country).get_list(day))
            day += _DAY


@cache
def _holidays(country: str) -> Any:
    import holidays

    code, _, region = country.partition("-")
    try:
        # In one language, so that a holiday has the same name on every machine.
        return holidays.country_holidays(code, region or None, language="en_US")
    except NotImplementedError:
        known = holidays.list_supported_countries()
        hint = suggestion(region, known[code]) if code in known else "Use a code such as US, DE or DE-BY."
        raise InputError(f'No public holidays are known for "{country}". {hint}') from None


def _listed(periods: Any) -> Iterator[Period]:
    is_file = isinstance(periods, str | os.PathLike)
    frame = (
        read(periods)
        if is_file
        else as_frame(periods)
        if not isinstance(periods, list | tuple) or periods
        else pd.DataFrame(columns=["name", "start", "end"])
    )
    where = os.fspath(periods) if is_file else "periods"
    names, starts, ends = (
        frame[match_name(name, frame.columns, where=where)] for name in ("name", "start", "end")
    )
    if names.nunique() > MOST_NAMES:
        raise InputError(f"{where} has {names.nunique():,} different names, and the limit is {MOST_NAMES}.")
    kinds = frame[kind].dropna().astype(str) if (kind := find_name("kind", frame.columns)) else pd.Series()
    if other := [each for each in kinds if each.strip().casefold() not in ("", "period")]:
        raise InputError(f'{where} has the kind "{other[0]}", and the only kind is "period".')
    for row, (name, *times) in enumerate(zip(names, starts, ends, strict=True), 1):
        if pd.isna([name, *times]).any():
            raise InputError(f"Period {row} of {where} lacks a name, a start or an end.")
        start, end = map(moment, times)
        if (start.tzinfo is None) != (end.tzinfo is None) or end <= start:
            raise InputError(
                f'The period "{name}" in {where} must end after its start, {start}. Its end is exclusive.'
            )
        yield Period(str(name).strip(), start, end)
