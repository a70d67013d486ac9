"""Checks a monitor's records and types them, changing nothing until they are accepted."""

import numbers
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from difflib import get_close_matches

import numpy as np
import pandas as pd

from streamefs.arrays import Ints
from streamefs.data import dates
from streamefs.data.calendar import calendar_columns
from streamefs.data.encoding import Schema, as_categories, as_number
from streamefs.data.spelling import find_name, match_name
from streamefs.data.table import Categories, Table
from streamefs.data.target import ALL, MAX_CLASSES, Target, too_many_classes
from streamefs.data.times import instant, instants
from streamefs.data.weights import unusable_ratios, weights_of
from streamefs.errors import InputError, RecordError
from streamefs.stream.stream import STRAY, UNUSABLE
from streamefs.stream.window.clock import Clock

MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class Wanted:
    """The columns that the user named, as they wrote them."""

    target: str | None
    time: str | None
    by: str | None
    kinds: dict[str, str]
    calendar: bool
    timezone: str | None
    weight: str | None


@dataclass
class Intake:
    """What the records have shown so far: their columns, kinds and classes, and how they write times."""

    schema: Schema = field(default_factory=Schema)
    columns: set[str] = field(default_factory=set)
    classes: set[str] = field(default_factory=set)
    target: Target | None = None
    time: str | None = None
    by: str | None = None
    weight: str | None = None
    #: Whether times carry an offset; None before the first.
    aware: bool | None = None
    offset: int | None = None
    #: Whether times are written as epoch numbers.
    epoch: bool = False

    def meeting(self, wanted: Wanted, columns: Iterable[Hashable], *, complete: bool) -> "Intake":
        """A copy that knows these columns too. A `complete` table must have every column that was named."""
        names = [str(name) for name in columns]
        met = replace(
            self,
            schema=Schema(dict(self.schema.kinds)),
            columns={*self.columns, *names},
            classes={*self.classes},
        )
        if len(met.columns) > MAX_COLUMNS:
            raise RecordError(f"The records have over {MAX_COLUMNS:,} different columns, which is the limit.")
        try:
            if wanted.time and not met.time:
                met.time = match_name(wanted.time, names)
            if wanted.by and not met.by and _expected(wanted.by, names, complete):
                met.by = match_name(wanted.by, names)
            if wanted.weight and not met.weight and _expected(wanted.weight, names, complete):
                met.weight = match_name(wanted.weight, names)
            # What a comparison names on its right may turn out to be a column.
            if wanted.target and not (met.target and not met.target.value):
                known = [*names, *sorted(self.columns.difference(names))]
                if all(
                    _expected(name, known, complete)
                    for name in Target.as_written(wanted.target, known).columns
                ):
                    met.target = Target.parse(wanted.target, known)
            for given, kind in wanted.kinds.items():
                if name := find_name(given, names):
                    met.schema.kinds.setdefault(name, kind)
        except InputError as error:
            raise RecordError(str(error)) from None
        return met

    def check_offset(self, value: object, offset: int | None, wanted: Wanted) -> int | None:
        """The offset of a time, which must have one if the earlier ones did, and only then."""
        if offset is None and wanted.timezone and _is_epoch(value):
            offset = 0  # Epoch numbers are in UTC, whatever the zone.
        if self.aware is not None and self.aware != (offset is not None):
            has, had = ("no", "one") if self.aware else ("an", "none")
            raise RecordError(
                f'The time "{value}" has {has} offset and the earlier ones had {had}, '
                "so they can't be put in order."
            )
        return offset

    def note_first_time(self, value: object, offset: int | None) -> None:
        self.aware, self.offset, self.epoch = offset is not None, offset, _is_epoch(value)

    def time_of(self, value: object, wanted: Wanted) -> tuple[int, int | None]:
        time, offset = instant(value)
        return time, self.check_offset(value, offset, wanted)

    def times_of(self, frame: pd.DataFrame, wanted: Wanted) -> Ints:
        """The records' times; the first sets whether they carry an offset."""
        if self.time not in frame:
            raise RecordError(f'The records have no "{self.time}" column. Every record needs a time.')
        times, offsets = instants(frame[self.time])
        first = 0 if frame.attrs.get("epoch") else frame[self.time].iloc[0]
        offset = self.check_offset(first, None if offsets is None else int(offsets[0]), wanted)
        if self.aware is None:
            self.note_first_time(first, offset)
        return np.require(times, requirements="C")

    def classes_of(self, frame: pd.DataFrame, wanted: Wanted) -> Categories:
        if wanted.target is None:
            return Categories(np.zeros(len(frame), np.int32), (ALL,))
        classes = (self.target or Target("")).encode(frame)
        self.add_classes(classes.compact().names if not self.classes.issuperset(classes.names) else ())
        return classes

    def add_classes(self, names: Collection[str]) -> None:
        if len(self.classes.union(names)) > MAX_CLASSES:
            raise RecordError(too_many_classes(str(self.target), len(self.classes.union(names))))
        self.classes.update(names)

    def keys_of(self, frame: pd.DataFrame) -> Categories:
        """Each record's key; missing where there is none."""
        if self.by not in frame:
            return Categories(np.full(len(frame), -1, np.int32), ())
        return as_categories(frame[self.by])

    def table(
        self, frame: pd.DataFrame, classes: Categories, times: Ints | None, wanted: Wanted, clock: Clock
    ) -> Table:
        skip = {
            name
            for name in (*(self.target.columns if self.target else ()), self.time, self.by, self.weight)
            if name
        }
        columns, strays = self.schema.encode(frame, skip)
        for name, stray in strays.items():
            columns[STRAY + name] = as_categories(frame[name].astype(object).where(stray))
        if wanted.calendar and times is not None:
            for name, column in calendar_columns(clock.wall(times)).items():
                if not find_name(
                    name, [*self.columns, *(n for n, kind in wanted.kinds.items() if kind == "ignored")]
                ):
                    columns[name] = column
        amounts = self.target.amounts(frame) if self.target else None
        weights, faults = weights_of(frame, self.weight or "") if wanted.weight else (None, {})
        if faults := faults | unusable_ratios(amounts):
            reasons = np.select(list(faults.values()), range(len(faults)), -1)
            columns[UNUSABLE] = Categories(reasons.astype(np.int32), tuple(faults))
        return Table(columns, classes, times, amounts, weights)


def _is_epoch(value: object) -> bool:
    if isinstance(value, str):
        return as_number(value) is not None and not dates.compact(value.strip())
    return isinstance(value, numbers.Real | Decimal)


def _expected(name: str, names: list[str], complete: bool) -> bool:
    """Whether to insist on a column. A lone record may lack it, unless it has one that is nearly so named."""
    folded = [each.casefold() for each in names]
    return (
        complete
        or bool(find_name(name, names))
        or bool(len(name) > 3 and get_close_matches(name.casefold(), folded, 1, 0.88))
    )
