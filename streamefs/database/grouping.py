"""A large table as the few groups that `explain` needs: by time, by class, and by each column's values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from streamefs.arrays import Array, Floats, Ints
from streamefs.data.table import Amounts, Categories, Column, Numbers, Table
from streamefs.data.times import instants
from streamefs.database.buckets import LENGTHS, Buckets, during
from streamefs.database.keys import Binned, Chosen, EachValue, Key, round_cuts
from streamefs.database.merging import Merging
from streamefs.database.sample import NeedsRows
from streamefs.database.selection import NO_TIME, Selection
from streamefs.explanation.calendar import SECOND, Period
from streamefs.explanation.grouped import Grouped
from streamefs.features.derivation import CODE_NAME, MAX_SET, derive
from streamefs.features.names import Derived
from streamefs.metrics import metric_for
from streamefs.rules import wording
from streamefs.rules.sql_syntax import any_of, case, number
from streamefs.search.bins import FINE

#: Up to so many groups come back with every value. Beyond that, values are merged until the second is left.
MOST_GROUPS, MERGED_GROUPS = 500_000, 150_000
#: However long the periods are, the columns keep so many combinations.
_LEAST_COMBINATIONS = 128
#: The sample lacks some values, so there may be this many times as many groups as it suggests.
_UNSEEN = 2
#: If the sample has at most this share of its combinations only once, it has nearly all that there are.
_SEEN_ONCE = 0.25


class Summed(NamedTuple):
    """The same groups for each target, in time order, and the `times` that show the table's calendar."""

    tables: list[Grouped]
    times: Ints
    notices: list[str]


class Outline(NamedTuple):
    """What the records' times and targets decide alone: the periods, and the classes that are explained."""

    periods: tuple[Period, Period]
    classes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Grouping:
    """`features` has the sample's columns that may be causes. No group lies on both sides of the `moments`.

    If the periods are `sought`, the columns may move them. If they must be `whole`, a bucket in which the
    rows begin or end is left out.
    """

    records: Selection
    features: Table
    moments: Sequence[int]
    sought: bool
    whole: bool

    def summed(self, outline: Callable[[Summed], Outline]) -> Summed:
        """`outline` is asked about groups without columns, if the periods have to be known first."""
        keys, buckets, found = self._keys, self._buckets.cut_at(self.moments), None
        if self._are_few(buckets.count) and not buckets.edges:
            found = self._fetch(buckets, keys, most=MOST_GROUPS)
        if found is None:
            wholes = self._in_time_order(buckets, {}, self._fetch(buckets, {}))
            periods, classes = outline(wholes)
            buckets = buckets.cut_at([*self.moments, *(at for each in periods for at in astuple(each))])
            starts, wanted = np.unique(wholes.times), list(periods)
            count = sum(int(np.ptp(starts.searchsorted(astuple(each)))) for each in periods)
            # Where one bucket is set against one, only the others show what is usual.
            if self.sought or count in (len(periods), len(starts)):
                count, wanted = len(starts), []
            if self._are_few(count):
                found = self._fetch(buckets, keys, wanted, MOST_GROUPS)
            if found is None:
                keys = self._merged(periods, classes, max(MERGED_GROUPS / count, _LEAST_COMBINATIONS))
                found = self._fetch(buckets, keys, wanted)
        assert found is not None
        tables, times, left_out = self._in_time_order(buckets, keys, found)
        unit, rows = LENGTHS[buckets.length], self.records.rows
        notices = [f"The database summed {rows:,} rows by the {unit}, in {len(found):,} groups."]
        if merged := [f'"{name}"' for name, key in self._keys.items() if keys.get(name) is not key]:
            notices.append(f"It merged the values that say least about the change in {', '.join(merged)}.")
        columns, choices = self._columns(tables[0], keys)
        tables = [replace(table, columns=columns, choices=choices) for table in tables]
        return Summed(tables, times, notices + left_out)

    @cached_property
    def _keys(self) -> dict[str, Key]:
        return {name: self._key(name, column) for name, column in self.features.columns.items()}

    def _key(self, name: str, column: Column) -> Key:
        sample = self.records.sample
        if isinstance(column, Categories):
            if "tag" in self._derived[name]:
                raise NeedsRows(f'"{name}" holds lists')
            return EachValue(sample.words(name), max(len(column.names), 1), False)
        values, counts = np.unique(column.values[np.isfinite(column.values)], return_counts=True)
        is_set = (len(values) <= MAX_SET or bool(CODE_NAME.search(name))) and not (values % 1).any()
        if is_set or (len(values) <= len(FINE) and (counts > 1).all()):
            return EachValue(sample.numbers(name), max(len(values), 1), True)
        cuts = round_cuts(values.repeat(counts))
        return Binned(sample.numbers(name), sample.bare_numbers(name), cuts, len(cuts) + 1)

    @cached_property
    def _derived(self) -> dict[str, set[str]]:
        """By column, the kinds of column that a search derives from it."""
        fixed = self.records.sample.frame.attrs.get("kinds", ())
        found = [
            *filter(None, map(Derived.parse, derive(self.features, [], fixed=fixed, sets=False).columns))
        ]
        return {name: {each.kind for each in found if each.source == name} for name in self.features.columns}

    @cached_property
    def _combinations(self) -> int:
        """Of values and classes. Columns that go together, as city and country do, have fewer."""
        columns, classes = self.features.columns, max(self.records.sums.key.size, 1)
        every = math.prod(key.size + bool(columns[name].missing().any()) for name, key in self._keys.items())
        cells = [
            np.digitize(_cells(columns[name]), key.cuts) if isinstance(key, Binned) else _cells(columns[name])
            for name, key in self._keys.items()
        ]
        counts = pd.DataFrame(dict(enumerate(cells))).value_counts(dropna=False) if cells else pd.Series([0])
        return classes * (len(counts) if (counts == 1).mean() <= _SEEN_ONCE else every)

    def _are_few(self, buckets: int) -> bool:
        return min(self._combinations * buckets, self.records.rows) <= MOST_GROUPS

    @cached_property
    def _buckets(self) -> Buckets:
        own = self.records
        times = instants(own.sample.frame[own.time].dropna())[0]
        days = Buckets(own.rows, own.first, own.last, times)
        return days.fitting(self.moments, self._combinations)

    def _fetch(
        self, buckets: Buckets, keys: Mapping[str, Key], periods: Sequence[Period] = (), most: int = 0
    ) -> pa.Table | None:
        """None if there are far more groups than `most`. Outside the `periods`, no column is needed."""
        own = self.records
        nodes = [key.node(own.sample.sql) for key in keys.values()]
        if periods:
            inside = any_of(*(during(own.seconds, each) for each in periods))
            nodes = [case((inside, node)) for node in nodes]
        select = own.grouped(buckets.node(own.sample.sql, own.seconds), nodes)
        found = own.sample.connection.fetch(select.limit(_UNSEEN * most + 1) if most else select)
        return None if 0 < _UNSEEN * most < len(found) else found

    def _merged(self, periods: Sequence[Period], classes: tuple[str, ...], most: float) -> dict[str, Key]:
        own = self.records
        side = case(*((during(own.seconds, each), number(k)) for k, each in enumerate(periods)))
        metrics = [metric_for(target, classes) for target in own.sums.targets]
        keys = Merging(own, metrics, side).merged(self._keys, most / max(own.sums.key.size, 1))
        for name, key in self._keys.items():
            if keys.get(name) is not key and self._derived[name] - {"set"}:
                raise NeedsRows(f'"{name}" holds many paths or times of day')
        return keys

    def _in_time_order(self, buckets: Buckets, keys: Mapping[str, Key], found: pa.Table) -> Summed:
        tables = self.records.tables(found, keys)
        table, numbers = tables[0], tables[0].time
        assert numbers is not None
        starts = buckets.starts(numbers.clip(0))
        left_out = {"without a time": numbers == NO_TIME, "without a target": table.target.missing()}
        if self.whole:
            places, unit = buckets.uncut(starts), LENGTHS[buckets.length]
            for end, at, is_cut in zip(
                ("first", "last"), (buckets.first, buckets.last), buckets.cut, strict=True
            ):
                is_in = places == at // buckets.length * buckets.length * SECOND
                left_out[f"of the {end} {unit}, which the table has only in part"] = is_cut & is_in
        kept, notices = table.row_records > 0, []
        for reason, rows in left_out.items():
            if (kept & rows).any():
                notices.append(f"Left out {wording.records(table[kept & rows].records)} {reason}.")
            kept &= ~rows
        tables = _distinct([replace(each, time=starts) for each in tables], np.flatnonzero(kept))
        return Summed(tables, buckets.uncut(np.sort(starts[kept])), notices)

    def _columns(self, table: Grouped, keys: Mapping[str, Key]) -> tuple[dict[str, Column], dict[str, int]]:
        """With the `choices` of the coarser ones. One that kept no groups still adds to the search's cost."""
        columns, choices = dict[str, Column](), dict[str, int]()
        for name in sorted(self._keys):
            key, column = keys.get(name), table.columns.get(name, Numbers(np.full(len(table), 0.5)))
            if isinstance(key, Chosen) and isinstance(self.features.columns[name], Numbers):
                name = Derived("set", name).name
            columns[name] = column.compact() if isinstance(column, Categories) else column
            choices |= {name: key.choices} if isinstance(key, Chosen | Binned) else {}
        return columns, choices


def _cells(column: Column) -> Array:
    return np.nan_to_num(column.values, nan=np.inf) if isinstance(column, Numbers) else column.codes


def _distinct(tables: Sequence[Grouped], rows: Ints) -> list[Grouped]:
    """Some rows, sorted. Those that only the database tells apart, as by null and "NA", become one."""
    first = tables[0]
    assert first.time is not None
    keys = [each[rows] for each in (first.y, *map(_cells, first.columns.values()), first.time)]
    order = np.lexsort(keys)
    differs = np.logical_or.reduce([(cells := each[order])[1:] != cells[:-1] for each in keys])
    rows, firsts = rows[order], np.flatnonzero(np.r_[True, differs][: len(rows)])
    assert first.weight is not None
    records = np.add.reduceat(first.weight[rows], firsts)

    def mean(values: Floats) -> Floats:
        return np.add.reduceat((values * first.row_records)[rows], firsts) / records

    def combined(table: Grouped) -> Grouped:
        if (own := table.amounts) is not None:
            own = Amounts(own.function, mean(own.values), None if own.bases is None else mean(own.bases))
        kept = table[rows[firsts]]
        return Grouped(kept.columns, kept.target, kept.time, own, records)

    return [*map(combined, tables)]
