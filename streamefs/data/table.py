"""Typed columns, and the table that every miner reads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from types import NoneType
from typing import cast

import numpy as np

from streamefs.arrays import Array, Codes, Flags, Floats, Ints
from streamefs.data.counts import Count, CountArray, are_whole, as_count
from streamefs.data.names import Names, union

Rows = slice | Array
Join = Callable[[Sequence[Array]], Array]
# Up to this many categories, comparing with each is faster than a lookup table.
_FEW = 7
# Records are counted so many at a time, which stay in the cache.
_BLOCK = 32_768
# A copy keeps its dictionary, which saves joining that to others, if it is no larger than one of these.
_NAMES_A_RECORD, _ALWAYS_SHARED = 8, 256
# A column is long from _LONG records. A sample of one has _SAMPLED_EACH records for each category, and is
# worth taking if it is at most one record in _LEAST_STRIDE.
_LONG, _SAMPLED_EACH, _LEAST_STRIDE = 8192, 64, 4
#: Weighted rows that stand for up to this many records are searched as those very records.
MOST_EXPANDED = 100_000


# Columns and tables are never changed. They are not frozen, as that makes them three times as slow to make.
@dataclass(eq=False)
class Numbers:
    """A numeric column. NaN is missing."""

    values: Floats

    def __getitem__(self, rows: Rows) -> "Numbers":
        return Numbers(self.values[rows])

    def missing(self) -> Flags:
        return np.isnan(self.values)

    def copy(self) -> "Numbers":
        return Numbers(self.values.copy())


@dataclass(eq=False)
class Categories:
    """A column of categories, as positions in `names`. -1 is missing."""

    codes: Codes
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        if type(self.names) is not Names:
            self.names = Names(self.names)

    def __getitem__(self, rows: Rows) -> "Categories":
        return Categories(self.codes[rows], self.names)

    def missing(self) -> Flags:
        return self.codes < 0

    @property
    def is_complete(self) -> bool:
        """Whether no value is missing."""
        return not np.count_nonzero(self.missing())

    def copy(self) -> "Categories":
        small = (
            self.compact()
            if len(self.names) > max(_NAMES_A_RECORD * len(self.codes), _ALWAYS_SHARED)
            else self
        )
        return Categories(small.codes.copy(), small.names)

    @property
    def positions(self) -> dict[str, int]:
        return Names.of(self.names).positions

    def counts(self) -> Ints:
        """The records of each category."""
        return self._counts.copy()

    @cached_property
    def _counts(self) -> Ints:
        if len(self.names) <= (_FEW if len(self.codes) > _LONG else 2):
            return np.array(
                [np.count_nonzero(self.codes == code) for code in range(len(self.names))], np.int64
            )
        if len(self.codes) <= _BLOCK:
            return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]
        counts, block = np.zeros(len(self.names) + 1, np.int64), max(_BLOCK, len(self.names))
        for start in range(0, len(self.codes), block):
            counts += np.bincount(np.add(self.codes[start:][:block], 1, dtype=np.intp), minlength=len(counts))
        return counts[1:]

    def totals(self) -> dict[str, int]:
        """The same by name, for the categories that occur."""
        return {name: count for name, count in zip(self.names, self.counts().tolist(), strict=True) if count}

    def among(self, names: Sequence[str]) -> Flags:
        positions = self.positions
        codes = [positions[name] for name in names if name in positions]
        if 1 <= len(codes) <= _FEW:
            met: Flags = self.codes == codes[0]
            for code in codes[1:]:
                met |= self.codes == code
            return met
        wanted = np.zeros(len(self.names) + 1, np.bool_)
        wanted[codes] = True
        return wanted.take(self.codes)

    def recoded(self, names: tuple[str, ...], positions: dict[str, int]) -> "Categories":
        """The same values under another dictionary, where those that it lacks are missing."""
        if names == self.names:
            return self
        mapping = np.array([*(positions.get(name, -1) for name in self.names), -1], np.int32)
        return Categories(mapping.take(self.codes), names)

    def compact(self) -> "Categories":
        """With a sorted dictionary of only the categories that occur."""
        used = self._used()
        if len(used) == len(self.names) and isinstance(self.names, Names) and self.names.is_sorted:
            return self
        names, used = Names.of(self.names).subset(used)
        if names == self.names:
            return Categories(self.codes, names)
        mapping = np.full(len(self.names) + 1, -1, np.int32)
        mapping[used] = np.arange(len(used))
        return Categories(mapping.take(self.codes), names)

    def _used(self) -> Ints:
        """The codes that occur, in order."""
        if len(self.names) > 16 * len(self.codes):
            return np.unique(self.codes[self.codes >= 0]).astype(np.int64)
        # A sample of a long column usually shows that all its categories occur.
        stride = len(self.codes) // (_SAMPLED_EACH * len(self.names) + 1)
        if stride >= _LEAST_STRIDE and self[::stride]._counts.all():
            return np.arange(len(self.names))
        return self._counts.nonzero()[0]


Column = Numbers | Categories


@dataclass(eq=False)
class Amounts:
    """Each record's number, for a target that is no class.

    `function` is "mean", "sum", "quantile" (the one at `share`), or "ratio" (of `values` to `bases`).
    """

    function: str
    values: Floats
    bases: Floats | None = None
    share: float = 0.0


@dataclass(eq=False)
class Table:
    """Records as columns, with each record's class. Where `time` is given, they are in its order.

    With `amounts`, there is one class, which the records that have a number are of. A row stands for
    `weight` records. Rows with the same `entity`, which is any number but 0, are not independent.
    """

    columns: dict[str, Column]
    target: Categories
    time: Ints | None = None
    amounts: Amounts | None = None
    weight: CountArray | None = None
    entity: Ints | None = None

    def __len__(self) -> int:
        return len(self.target.codes)

    def __getitem__(self, rows: Rows) -> "Table":
        if not isinstance(rows, slice) and rows.dtype == np.bool_:
            # A mask is read once, and not for each column.
            assert len(rows) == len(self)
            rows = np.flatnonzero(rows)
        columns = {name: column[rows] for name, column in self.columns.items()}
        return self._mapped(columns, self.target[rows], itemgetter(rows))

    def _mapped(
        self, columns: dict[str, Column], target: Categories, change: Callable[[Array], Array]
    ) -> "Table":
        """With other columns and classes, and a change made to each of the other arrays."""
        time, amounts, weight, entity = self.time, self.amounts, self.weight, self.entity
        if amounts is not None:
            bases = None if amounts.bases is None else change(amounts.bases)
            amounts = Amounts(amounts.function, change(amounts.values), bases, amounts.share)
        return Table(
            columns,
            target,
            None if time is None else change(time),
            amounts,
            None if weight is None else change(weight),
            None if entity is None else change(entity),
        )

    @property
    def records(self) -> Count:
        """How many records the rows stand for."""
        return len(self) if self.weight is None else as_count(self.weight.sum())

    @property
    def row_records(self) -> Floats:
        """How many records each row stands for."""
        return np.ones(len(self)) if self.weight is None else self.weight.astype(np.float64)

    def targets(self, rows: Rows = slice(None)) -> "Table":
        """Only the classes, amounts and weights of some rows."""
        return Table({}, self.target, None, self.amounts, self.weight)[rows]

    def class_counts(self) -> CountArray:
        """The records of each class."""
        if self.weight is None:
            return self.target.counts()
        counts: Array = np.bincount(self.y + 1, self.weight, len(self.classes) + 1)[1:]
        return counts.astype(np.int64) if are_whole(counts) else counts

    def class_totals(self) -> dict[str, Count]:
        """The same by name, for the classes that occur."""
        return {name: as_count(n) for name, n in zip(self.classes, self.class_counts(), strict=True) if n}

    def expanded(self) -> "Table":
        """A row for each record, unless there would be too many, or a weight is a fraction."""
        if self.weight is None or self.records > MOST_EXPANDED or not are_whole(self.weight):
            return self
        return self.unweighted(MOST_EXPANDED)

    def thinned(self, most: int) -> "Table":
        """At most so many rows, evenly spread."""
        return self if len(self) <= most else self[even_sample(len(self), most)]

    def unweighted(self, most: int) -> "Table":
        """A row for each record; or, for over `most` records or for fractions, an even sample."""
        if self.weight is None:
            return self
        ends, size = np.cumsum(self.weight), min(math.ceil(self.records), most)
        places = (np.arange(size) + 0.5) * (self.records / max(size, 1))
        return replace(self, weight=None)[ends.searchsorted(places)]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.names

    @property
    def y(self) -> Codes:
        """Each record's class, as a position in `classes`."""
        return self.target.codes

    def of_class(self, name: str) -> Flags:
        return self.target.among([name])

    def copy(self) -> "Table":
        """With arrays of its own, and no dictionary much larger than itself."""
        columns: dict[str, Column] = {name: column.copy() for name, column in self.columns.items()}
        return self._mapped(columns, self.target.copy(), np.ndarray.copy)

    def labelled(self) -> "Table":
        """Only the records that have a target."""
        return self if self.target.is_complete else self[~self.target.missing()]

    def compact(self) -> "Table":
        """The canonical form: columns and categories sorted by name, without those that never occur."""
        columns: dict[str, Column] = {}
        for name in sorted(self.columns):
            column = self.columns[name]
            if isinstance(column, Categories):
                column = column.compact()
                if column.names:
                    columns[name] = column
            elif len(column.values) and not (math.isnan(column.values[0]) and column.missing().all()):
                columns[name] = column
        return Table(columns, self.target.compact(), self.time, self.amounts, self.weight, self.entity)


def even_sample(size: int, count: int) -> Ints:
    """Some of `size` positions, in order. Offsets by the golden ratio keep them out of step with cycles."""
    # In 32-bit fractions, which wrap round at 1.
    offsets = np.arange(count, dtype=np.uint32) * np.uint32(0x9E3779B9)
    edges = np.arange(count + 1) * size // max(count, 1)
    return np.asarray(edges[:-1] + (offsets * np.diff(edges) >> 32))


def concatenate(tables: Sequence[Table], *, consume: bool = False, join: Join = np.concatenate) -> Table:
    """One table after another. A column that a table lacks is missing there.

    With `consume`, each column is removed from the tables once it is joined, which frees its memory early.
    `join` puts the arrays of one column together.
    """
    if len(tables) == 1:
        return tables[0]
    if not tables:
        return Table({}, Categories(np.empty(0, np.int32), ()), np.empty(0, np.int64))
    sizes = [len(table) for table in tables]
    columns: dict[str, Column] = {}
    for name in sorted({name for table in tables for name in table.columns}):
        parts = [table.columns.pop(name, None) if consume else table.columns.get(name) for table in tables]
        kinds = {*map(type, parts)}
        if kinds == {Categories}:
            columns[name] = _joined(cast("list[Categories]", parts), join)
        elif Numbers in kinds:
            # Words that came before a column's first number turn out to have meant missing.
            values = [
                part.values if isinstance(part, Numbers) else np.full(size, np.nan)
                for part, size in zip(parts, sizes, strict=True)
            ]
            columns[name] = Numbers(join(values))
        else:
            columns[name] = _joined(
                [
                    part if isinstance(part, Categories) else Categories(np.full(size, -1, np.int32), ())
                    for part, size in zip(parts, sizes, strict=True)
                ],
                join,
            )

    def joined(arrays: Sequence[Array | None], absent: float) -> Array | None:
        if {*map(type, arrays)} == {NoneType}:
            return None
        filled = (np.full(n, absent) if a is None else a for a, n in zip(arrays, sizes, strict=True))
        return join(list(filled))

    amounts = next((table.amounts for table in tables if table.amounts is not None), None)
    if amounts is not None:
        numbers = joined([table.amounts.values if table.amounts else None for table in tables], np.nan)
        assert numbers is not None
        bases = joined([table.amounts.bases if table.amounts else None for table in tables], np.nan)
        amounts = replace(amounts, values=numbers, bases=bases)
    return Table(
        columns,
        _joined([table.target for table in tables], join),
        joined([table.time for table in tables], 0),
        amounts,
        joined([table.weight for table in tables], 1),
        joined([table.entity for table in tables], 0),
    )


def _joined(parts: list[Categories], join: Join) -> Categories:
    names, places = union([Names.of(part.names) for part in parts])
    codes = [
        part.codes if moved is None else moved.take(part.codes)
        for part, moved in zip(parts, places, strict=True)
    ]
    return Categories(join(codes), names)
