"""Named times: periods that are expected to differ, maintenance, and marks such as a release."""

import datetime as dt
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import pandas as pd

from streamefs.arrays import Json
from streamefs.data.durations import Span
from streamefs.data.files import read
from streamefs.data.frames import as_frame
from streamefs.data.spelling import find_name, match_name
from streamefs.data.times import moment
from streamefs.errors import InputError, blaming, suggestion

PERIOD, MAINTENANCE, MARK = KINDS = "period", "maintenance", "mark"
#: Each name of a period has an effect of its own to be learnt, so there may be only so many.
MOST_NAMES = 200
_KEYS = ("name", "kind", "start", "end", "segment", "cron", "for")
_DAY = dt.timedelta(days=1)


@dataclass(frozen=True)
class Period:
    """From `start` up to `end`, which is the start for a mark. Times without an offset are on the wall clock.

    A `segment` is a rule's text.
    """

    name: str
    start: dt.datetime
    end: dt.datetime
    kind: str = PERIOD
    segment: str | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any], where: str) -> "Period":
        """From a table's row, without its empty cells. A `for` may stand in place of the `end`."""
        kind = match_name(str(row.get("kind", PERIOD)), KINDS, "kind", where)
        name = str(row.get("name", kind if kind == MAINTENANCE else "")).strip()
        if not name or "start" not in row or (kind != MARK and not row.keys() & {"end", "for"}):
            raise InputError(f"{where} lacks a name, a start or an end.")
        start = end = moment(row["start"])
        if kind != MARK:
            end = moment(row["end"]) if "end" in row else start + _length(row["for"])
            if (start.tzinfo is None) != (end.tzinfo is None) or end <= start:
                raise InputError(
                    f'{where}, "{name}", must end after its start, {start}. Its end is exclusive.'
                )
        return cls(name, start, end, kind, str(row["segment"]) if "segment" in row else None)

    def to_dict(self) -> Json:
        out = {"name": self.name, "start": self.start.isoformat(), "end": self.end.isoformat()}
        out |= {} if self.kind == PERIOD else {"kind": self.kind}
        return out | ({"segment": self.segment} if self.segment else {})


@dataclass(frozen=True)
class Recurring:
    """Maintenance of a `length` that starts at the times of a cron line."""

    name: str
    cron: str
    length: str
    segment: str | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any], where: str) -> "Recurring":
        from cronsim import CronSim, CronSimError

        if "for" not in row or row.keys() & {"start", "end"}:
            raise InputError(f'{where} has cron, so it needs "for", such as "1h", and no start or end.')
        try:
            CronSim(str(row["cron"]), dt.datetime(2000, 1, 1))
        except CronSimError as error:
            raise InputError(f'{where}: "{row["cron"]}" is no cron line ({str(error).lower()}).') from None
        length = str(Span.duration(row["for"], "for"))
        return cls(str(row.get("name", MAINTENANCE)), str(row["cron"]), length, row.get("segment"))

    def between(self, start: dt.datetime, end: dt.datetime) -> Iterator[Period]:
        from cronsim import CronSim

        length = _length(self.length)
        for first in CronSim(self.cron, start - length):
            if first >= end:
                return
            stop = (first.astimezone(dt.UTC) if first.tzinfo else first) + length
            yield Period(self.name, first, stop, MAINTENANCE, self.segment)

    def to_dict(self) -> Json:
        out = {"name": self.name, "cron": self.cron, "for": self.length}
        return out | ({"segment": self.segment} if self.segment else {})


@dataclass(frozen=True)
class NamedPeriods:
    """What was `listed` as periods and what as `maintenance`, and the holidays of a `country` such as DE-BY.

    Those that were `added` to a running monitor are no settings, and the `muted` times follow from others.
    """

    listed: tuple[Period, ...] = ()
    maintenance: tuple[Period | Recurring, ...] = ()
    country: str | None = None
    added: tuple[Period, ...] = ()
    muted: tuple[Recurring, ...] = ()

    @classmethod
    def of(cls, periods: Any, maintenance: Iterable[Json], holidays: str | None) -> "NamedPeriods":
        """`periods` is a file, a table or dicts."""
        country = None if holidays is None else holidays.strip().upper()
        if country is not None:
            with blaming("holidays"):
                _holidays(country)
        with blaming("maintenance"):
            planned = tuple(_maintenance(row, f"Maintenance {k}") for k, row in enumerate(maintenance, 1))
        with blaming("periods"):
            return cls(() if periods is None else _listed(periods), planned, country)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.listed, self.maintenance, self.country, self.added, self.muted))

    @property
    def segments(self) -> list[str]:
        return [each.segment for each in (*self.listed, *self.maintenance, *self.added) if each.segment]

    def between(self, start: dt.datetime, end: dt.datetime, zone: dt.tzinfo | None) -> Iterator[Period]:
        """Those that touch a stretch of time, on its wall clock: that of a `zone`, if it is known."""
        days = (dt.datetime.combine(start, dt.time()) + k * _DAY for k in range((end - start).days + 2))
        holidays = (
            Period(name, day, day + _DAY)
            for day in (days if self.country else ())
            for name in _holidays(str(self.country)).get_list(day)
        )
        planned = (
            each
            for entry in (*self.maintenance, *self.muted)
            for each in (entry.between(start, end) if isinstance(entry, Recurring) else [entry])
        )
        low, high = start.replace(tzinfo=None), end.replace(tzinfo=None)
        for period in (*self.listed, *self.added, *planned, *holidays):
            first, stop = (
                at.astimezone(zone) if at.tzinfo and zone else at for at in (period.start, period.end)
            )
            begins, ends = first.replace(tzinfo=None), stop.replace(tzinfo=None)
            if begins < high and (ends > low or begins >= low):
                yield replace(period, start=first, end=stop)


def _length(value: object) -> dt.timedelta:
    return dt.timedelta(microseconds=Span.duration(value, "for").size)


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


def _maintenance(row: Json, where: str) -> Period | Recurring:
    for key in row:
        match_name(key, _KEYS, "key", where)
    row = {key.casefold(): value for key, value in row.items() if value is not None}
    return Recurring.of(row, where) if "cron" in row else Period.of(row | {"kind": MAINTENANCE}, where)


def _listed(periods: Any) -> tuple[Period, ...]:
    if isinstance(periods, list | tuple) and not periods:
        return ()
    is_file = isinstance(periods, str | os.PathLike)
    frame, where = (read(periods), os.fspath(periods)) if is_file else (as_frame(periods), "periods")
    for needed in ("name", "start"):
        match_name(needed, frame.columns, where=where)
    columns = {key: frame[name].tolist() for key in _KEYS if (name := find_name(key, frame.columns))}
    rows = (
        {
            key: cell
            for key, cell in zip(columns, cells, strict=True)
            if not pd.isna(cell) and str(cell).strip()
        }
        for cells in zip(*columns.values(), strict=True)
    )
    listed = tuple(Period.of(row, f"Period {k} of {where}") for k, row in enumerate(rows, 1))
    if (names := len({each.name for each in listed if each.kind == PERIOD})) > MOST_NAMES:
        raise InputError(f"{where} has {names:,} different names, and the limit is {MOST_NAMES}.")
    return listed
