"""Fewer groups, by merging the values that say least about the change. Each column is summed first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from streamefs.arrays import Floats, Ints
from streamefs.data.encoding import as_numbers
from streamefs.data.table import Categories, Numbers, Table
from streamefs.database.keys import Binned, Chosen, EachValue, Key, plain
from streamefs.database.selection import Selection, named
from streamefs.database.splits import ColumnSplits, contrasts, split_within
from streamefs.explanation.grouped import Grouped
from streamefs.features.derivation import CODE_NAME, MAX_SET
from streamefs.metrics import Metric
from streamefs.rules.sql_syntax import Node, case, compare, is_null, negation, number

#: Columns share a query if their values make at most so many combinations.
_SHARED = 20_000
#: Of a column with many values, one with less than this share of either side's records is always merged.
LEAST_SHARE = 1 / 25_000


@dataclass(frozen=True, eq=False)
class Merging:
    """`side` is 0 for a record before and 1 for one after."""

    records: Selection
    metrics: Sequence[Metric]
    side: Node

    @cached_property
    def _wholes(self) -> list[Grouped]:
        """Both sides' groups without any column."""
        return self.records.tables(self._fetch([]), {})

    def merged(self, keys: Mapping[str, Key], most: float) -> dict[str, Key]:
        """Keys that make at `most` so many combinations. A column that keeps one group has none."""
        fine = {name: self._in_order(name, key) for name, key in keys.items()}
        columns: dict[str, tuple[ColumnSplits, pa.ChunkedArray, Ints]] = {}
        for names in _batches(fine):
            found = self._fetch([fine[name] for name in names])
            tables = self.records.tables(found, {name: fine[name] for name in names})
            for k, name in enumerate(names):
                places = _places(tables[0].columns[name])
                columns[name] = self._splits(tables, places, fine[name]), found[f"k{k}"], places
        split_within({name: splits for name, (splits, _, _) in columns.items()}, most)
        return {
            name: _coarser(keys[name], fine[name], *columns[name]) for name in keys if columns[name][0].taken
        }

    def _in_order(self, name: str, key: Key) -> Key:
        """Numbers are merged with their neighbours, unless they are codes."""
        if not isinstance(key, EachValue) or not key.numeric or CODE_NAME.search(name):
            return key
        values = np.unique(as_numbers(self.records.sample.frame[name])[0].values)
        cuts = values[np.isfinite(values)][1:].tolist()
        return Binned(key.cells, self.records.sample.bare_numbers(name), cuts, len(cuts) + 1)

    def _fetch(self, keys: Sequence[Key]) -> pa.Table:
        sql = self.records.sample.sql
        select = self.records.grouped(self.side, [key.node(sql) for key in keys])
        side, records = sql.column("t"), sql.column("n")
        select = select.where(negation(is_null(side)), negation(is_null(sql.column("y"))))
        if any(map(_has_many, keys)):
            whole = self._wholes[0]
            old, new = (float(whole.row_records[whole.time == each].sum()) or 1.0 for each in (0, 1))
            part = case((compare(side, "=", number(0)), number(1 / old)), otherwise=number(1 / new))
            total = exp.Sum(this=exp.Mul(this=sql.double(records), expression=sql.double(part)))
            share = exp.Window(this=total, partition_by=[sql.column("k0")])
            shares = exp.Select(expressions=[exp.Star(), *named({"part": share})])
            select = exp.Select(expressions=[exp.Star()]).from_(
                shares.from_(select.subquery("sums")).subquery("shares")
            )
            select = select.where(compare(sql.column("part"), ">=", number(LEAST_SHARE)))
        return self.records.sample.connection.fetch(select)

    def _splits(self, tables: Sequence[Grouped], places: Ints, key: Key) -> ColumnSplits:
        count, sums = int(places.max(initial=0)) + 1, []
        for table, whole, metric in zip(
            tables, self._wholes if _has_many(key) else tables, self.metrics, strict=True
        ):
            own = _side_sums(table, metric, places, count)
            rest = _side_sums(whole, metric, np.zeros(len(whole), np.int64), 1) - own.sum(2, keepdims=True)
            records, bases, numerators = np.concatenate([own, rest * _has_many(key)], axis=2)
            # The sample may have no case of something rare.
            variance = _variance(self._sampled(metric), metric) or _variance(table, metric)
            sums.append(contrasts(records, bases, numerators, variance))
        every = np.concatenate(sums, axis=1)
        return ColumnSplits(every[:-1], isinstance(key, Binned), every[-1])

    def _sampled(self, metric: Metric) -> Table:
        frame, target = self.records.sample.frame, metric.target
        return Table({}, target.encode(frame), amounts=target.amounts(frame)).labelled()


def _has_many(key: Key) -> bool:
    return isinstance(key, EachValue) and key.size > MAX_SET


def _batches(keys: Mapping[str, Key]) -> Iterator[list[str]]:
    batch, combinations = list[str](), 1
    for name in sorted(keys, key=lambda name: keys[name].size):
        size = keys[name].size + 1
        if batch and (combinations * size > _SHARED or _has_many(keys[name])):
            yield batch
            batch, combinations = [], 1
        batch, combinations = [*batch, name], combinations * size
    yield from [batch] if batch else []


def _places(column: Numbers | Categories) -> Ints:
    """By row, its value's position in order from 1, or 0 if it is missing."""
    cells = column.values if isinstance(column, Numbers) else column.codes
    places = np.unique(cells, return_inverse=True)[1] + isinstance(column, Numbers)
    return np.where(column.missing(), 0, places if isinstance(column, Numbers) else cells + 1)


def _side_sums(table: Grouped, metric: Metric, places: Ints, count: int) -> Floats:
    """The records, the bases and the numerators, each by side and place."""
    assert table.time is not None
    sums = table.row_records, metric.denominators(table), metric.numerators(table)
    cells = table.time * count + places
    return np.array([np.bincount(cells, each, 2 * count) for each in sums], np.float64).reshape(3, 2, count)


def _variance(table: Table, metric: Metric) -> float:
    """A record's numerator's, for one unit of its base."""
    w, y, records = metric.denominators(table), metric.numerators(table), table.row_records
    mean = y.sum() / (w.sum() or 1.0)
    squares = np.divide((y - mean * w) ** 2, records, out=np.zeros(len(y)), where=records > 0)
    return float(squares.sum() / (w.sum() or 1.0))


def _coarser(key: Key, fine: Key, splits: ColumnSplits, found: pa.ChunkedArray, places: Ints) -> Key:
    """`found` are the values of the `fine` key as the database gave them, and `places` their positions."""
    if splits.is_whole and not _has_many(fine):
        return key
    if isinstance(fine, Binned):
        bins = fine.column(found)
        cuts = [float(bins.values[places == place][0]) for place in sorted(splits.taken) if place > 1]
        return replace(fine, cuts=cuts)
    kept = pc.unique(plain(found).filter(np.isin(places, [0, *splits.taken]))).drop_null().sort()
    return Chosen(fine.cells, kept, len(splits.sums))
