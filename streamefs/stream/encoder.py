"""Checks a monitor's records and types them, changing nothing until they are accepted."""

import numbers
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from difflib import get_close_matches
from itertools import chain, repeat

import numpy as np
import pandas as pd

from streamefs.arrays import Ints
from streamefs.data import dates
from streamefs.data.calendar import CALENDAR, calendar_columns
from streamefs.data.encoding import Schema, as_categories, as_number
from streamefs.data.spelling import find_name, fold, match_name, number
from streamefs.data.table import Categories, Numbers, Table
from streamefs.data.target import ALL, MAX_CLASSES, Target, too_many_classes
from streamefs.data.times import instant, instants
from streamefs.data.weights import weights_of
from streamefs.errors import InputError, RecordError
from streamefs.features.hashing import as_values, hashes
from streamefs.metrics import metric_for
from streamefs.rules.where import Where
from streamefs.settings import Settings
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import CATEGORY, GROUPS, HIDDEN, NUMERIC, mostly_words
from streamefs.stream.window.targets import as_columns, fault_columns

MAX_COLUMNS = 10_000
#: The column that says why a row can't be used.
UNUSABLE = HIDDEN


@dataclass
class Encoder:
    """What the records have shown so far: their columns, kinds and classes, and how they write times."""

    schema: Schema = field(default_factory=Schema)
    columns: set[str] = field(default_factory=set)
    #: The columns whose kind the user gave; and those taken as categories because of words in them.
    given: set[str] = field(default_factory=set)
    worded: set[str] = field(default_factory=set)
    #: The first classes that came, and the wanted ones, for the checks at the end of a replay.
    classes: set[str] = field(default_factory=set)
    target: Target | None = None
    #: The further targets; None for one whose columns have yet to come.
    others: list[Target | None] = field(default_factory=list)
    time: str | None = None
    by: str | None = None
    weight: str | None = None
    #: Whether times carry an offset; None before the first.
    aware: bool | None = None
    offset: int | None = None
    #: Whether times are written as epoch numbers.
    epoch: bool = False

    def meeting(self, settings: Settings, columns: Iterable[Hashable], *, complete: bool) -> "Encoder":
        """A copy that knows these columns too. A `complete` table must have every column that was named."""
        names = [str(name) for name in columns]
        met = replace(
            self,
            schema=Schema(dict(self.schema.kinds)),
            columns={*self.columns, *names},
            given={*self.given},
            worded={*self.worded},
            classes={*self.classes},
        )
        if len(met.columns) > MAX_COLUMNS:
            raise RecordError(f"The records have over {MAX_COLUMNS:,} different columns, which is the limit.")
        try:
            if settings.time and not met.time:
                met.time = match_name(settings.time, names)
            if settings.by and not met.by and _expected(settings.by, names, complete):
                met.by = match_name(settings.by, names)
            if settings.weight and not met.weight and _expected(settings.weight, names, complete):
                met.weight = match_name(settings.weight, names)
            known = [*names, *sorted(self.columns.difference(names))]
            targets = zip(settings.target, chain([self.target, *self.others], repeat(None)), strict=False)
            met.target, *met.others = [_met(text, old, known, complete) for text, old in targets] or [None]
            if settings.where:
                read = Where.as_written(settings.where, known).columns
                if all(_expected(name, known, complete) for name in read):
                    Where.parse(settings.where, known)
            for given, kind in settings.column_kinds.items():
                if name := find_name(given, names):
                    met.schema.kinds.setdefault(name, kind)
                    met.given.add(name)
        except InputError as error:
            raise RecordError.like(error) from None
        return met

    def targets_for(self, written: tuple[Target, ...]) -> tuple[Target, ...]:
        """Each as the records spell it, or else as it was written."""
        met = chain([self.target, *self.others], repeat(None))
        return tuple(own or each for each, own in zip(written, met, strict=False))

    @property
    def _read(self) -> list[str]:
        """The columns that the targets read."""
        return [name for target in (self.target, *self.others) if target for name in target.columns]

    def within(self, columns: Collection[str]) -> "Encoder":
        """A copy that has forgotten the other features."""
        kept = {*columns, *self._read, self.time, self.by, self.weight}
        kinds = {name: kind for name, kind in self.schema.kinds.items() if name in kept}
        return replace(
            self,
            schema=Schema(kinds),
            columns=self.columns & kept,
            given=self.given & kept,
            worded=self.worded & kept,
        )

    def retune(self, before: Settings, after: Settings) -> dict[str, str]:
        """Follow a change in the kinds that the user gives. Returns the columns that have a new one."""
        known = [*self.columns, *CALENDAR]
        old, new = (
            {name: kind for given, kind in settings.column_kinds.items() if (name := find_name(given, known))}
            for settings in (before, after)
        )
        for name in old.keys() - new.keys():
            self.given.discard(name)
            if old[name] == CATEGORY:
                self.worded.add(name)
            elif old[name] != NUMERIC:
                self.schema.kinds.pop(name, None)
        changed = {name: kind for name, kind in new.items() if kind != old.get(name)}
        self.schema.kinds |= {name: kind for name, kind in changed.items() if name in self.columns}
        self.given |= changed.keys()
        return changed

    def check_offset(self, value: object, offset: int | None, settings: Settings) -> int | None:
        """The offset of a time, which must have one if the earlier ones did, and only then."""
        if offset is None and settings.timezone and _is_epoch(value):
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

    def time_of(self, value: object, settings: Settings) -> tuple[int, int | None]:
        time, offset = instant(value)
        return time, self.check_offset(value, offset, settings)

    def times_of(self, frame: pd.DataFrame, settings: Settings) -> Ints:
        """The records' times; the first sets whether they carry an offset."""
        if self.time not in frame:
            raise RecordError(f'The records have no "{self.time}" column. Every record needs a time.')
        times, offsets = instants(frame[self.time])
        first = 0 if frame.attrs.get("epoch") else frame[self.time].iloc[0]
        offset = self.check_offset(first, None if offsets is None else int(offsets[0]), settings)
        if self.aware is None:
            self.note_first_time(first, offset)
        # A kernel would be compiled a second time for an array that is read-only.
        return np.require(times, requirements=["C", "W"])

    def classes_of(self, frame: pd.DataFrame, settings: Settings) -> Categories:
        if not settings.target:
            return Categories(np.zeros(len(frame), np.int32), (ALL,))
        return (self.target or Target("")).encode(frame)

    def check_first_classes(self, classes: Categories, wanted: Collection[str]) -> None:
        """Refuse a first table whose target plainly holds no classes, but amounts or identifiers."""
        totals = classes.totals()
        if len(totals) <= MAX_CLASSES or set(map(fold, wanted)) & set(map(fold, totals)):
            return
        commonest = sum(sorted(totals.values())[-MAX_CLASSES:])
        if 2 * commonest < sum(totals.values()) or all(number(name) is not None for name in totals):
            raise RecordError(too_many_classes(str(self.target), len(totals)))

    def note_classes(self, classes: Categories, wanted: Collection[str]) -> None:
        if not self.classes.issuperset(classes.names):
            known, kept = set(map(fold, self.classes)), set(map(fold, wanted))
            for name in classes.compact().names:
                if fold(name) not in known and (fold(name) in kept or len(known) < MAX_CLASSES - len(kept)):
                    known.add(fold(name))
                    self.classes.add(name)

    def keys_of(self, frame: pd.DataFrame) -> Categories:
        """Each record's key; missing where there is none."""
        if self.by not in frame:
            return Categories(np.full(len(frame), -1, np.int32), ())
        return as_categories(frame[self.by])

    def table(
        self, frame: pd.DataFrame, classes: Categories, times: Ints | None, settings: Settings, clock: Clock
    ) -> Table:
        skip = {name for name in (*self._read, self.time, self.by, self.weight) if name}
        entity = settings.entity and find_name(settings.entity, self.columns)
        skip |= {entity} if entity else set()
        new = [name for name in frame.columns if name not in self.schema.kinds]
        columns, strays = self.schema.encode(frame, skip)
        self.given.update(frame.attrs.get("kinds", ()))
        for name in new:
            if self.schema.kinds.get(name) == CATEGORY and isinstance(column := columns[name], Categories):
                # A table that declares categories is believed, unless a few words may be all that it went by.
                declared = isinstance(frame[name].dtype, pd.CategoricalDtype)
                if (
                    mostly_words(column)
                    if declared
                    else any(as_number(n) is None for n in column.names[::-1])
                ):
                    self.worded.add(name)
        for name, stray in strays.items():
            columns[HIDDEN + name] = as_categories(frame[name].astype(object).where(stray))
        if settings.calendar and times is not None:
            for name, column in calendar_columns(clock.wall(times)).items():
                if not find_name(
                    name,
                    [*self.columns, *(n for n, kind in settings.column_kinds.items() if kind == "ignored")],
                ):
                    columns[name] = column
        amounts = self.target.amounts(frame) if self.target else None
        weights, faults = weights_of(frame, self.weight or "") if settings.weight else (None, {})
        columns |= fault_columns(0, self.target, frame) if self.target else {}
        for place, other in enumerate(self.others, 1):
            if other:
                columns |= as_columns(place, other, frame) | fault_columns(place, other, frame)
                faults |= metric_for(other).unusable(other.amounts(frame))
        if faults := faults | metric_for(self.target).unusable(amounts):
            reasons = np.select(list(faults.values()), range(len(faults)), -1)
            columns[UNUSABLE] = Categories(reasons.astype(np.int32), tuple(faults))
        for name in filter(None, (find_name(name, frame.columns) for name in settings.groups)):
            if name not in skip:
                columns[GROUPS + name] = Numbers(as_values(hashes(frame[name])))
        entities = hashes(frame[entity]) if entity and entity in frame else None
        return Table(columns, classes, times, amounts, weights, entities)


def _met(text: str, target: Target | None, columns: list[str], complete: bool) -> Target | None:
    """A target as some columns spell it. Its arithmetic, or a word in it, may turn out to be a column."""
    if target and not (target.value or target.has_arithmetic):
        return target
    is_there = all(_expected(name, columns, complete) for name in Target.as_written(text, columns).columns)
    return Target.parse(text, columns) if is_there else target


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
