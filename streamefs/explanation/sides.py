"""The records before and after, as the sums that the tests and the decomposition read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamefs.arrays import Bytes, Flags, Floats, Ints
from streamefs.data.table import Numbers, Table, concatenate
from streamefs.data.target import Target
from streamefs.explanation.grouped import Grouped
from streamefs.kernels.binning import step_histograms
from streamefs.metrics import Metric, metric_for
from streamefs.metrics.families import BINOMIAL
from streamefs.metrics.response import Response
from streamefs.stats.policy import Policy

# In a table of totals, at least this share of the rows have a combination of values that recurs.
_RECURRING = 0.5
# In a table of totals the largest amounts are the largest segment's, and not outliers. So the caps are this
# many times as wide.
_ROOM_FOR_TOTALS = 1e6
_FIRST_ROWS = 5000
# A row whose place in the cycle doesn't occur on the other side has this weight in the tests, so that nothing
# is divided by 0.
LEAST_WEIGHT = 1e-9


class Likeness(NamedTuple):
    """By row and by step: its place in a cycle of the calendar, and its weight in the comparison."""

    places: Ints
    weights: Floats
    step_places: Ints
    step_weights: Floats


@dataclass(frozen=True, eq=False)
class Sides:
    """A table in steps, of which those from `first` on are the side after. Every record has a target.

    Step t has the rows from `edges[t]`. Totals are counted for each unit of `exposures`, which are by step. A
    class's rate is the share of the records that have any of `classes`. If `sampled`, the rows were drawn
    from more records, so a row's weight adds nothing to what is known.

    `likeness` weights the rows before to the calendar mix of those after. The tests always use those weights,
    and the figures do if they are `standardized`, as a total's must be. If `dated`, each row's time is one of
    the table's own periods. `cost` is that of a search for where the sides meet, which every test pays. Where
    each side is one period, the rows of `others` show what is usual.
    """

    table: Table
    target: Target
    classes: tuple[str, ...]
    edges: Ints
    first: int
    exposures: Floats
    sampled: bool = False
    likeness: Likeness | None = None
    standardized: bool = False
    dated: bool = False
    cost: float = 0.0
    others: Table | None = None

    @cached_property
    def with_others(self) -> "Sides | None":
        """For a table of totals: the same, with the `others` in front as more of the side before."""
        if self.others is None or not len(self.others) or self.series is None:
            return None
        shared = self.table.columns.keys() & self.others.columns.keys()
        parts = [replace(t, columns={n: t.columns[n] for n in shared}) for t in (self.others, self.table)]
        edges = np.r_[0, self.side_edges[1:] + len(self.others)]
        longer = Sides(concatenate(parts), self.target, self.classes, edges, 1, np.ones(2), dated=self.dated)
        return longer if longer.series is not None and longer.tested.family is self.tested.family else None

    @cached_property
    def rows(self) -> tuple[slice, slice]:
        split = int(self.edges[self.first])
        return slice(0, split), slice(split, len(self.table))

    @cached_property
    def side_edges(self) -> Ints:
        return self.edges[[0, self.first, -1]]

    @cached_property
    def side_exposures(self) -> Floats:
        return np.add.reduceat(self.exposures, [0, self.first])

    @cached_property
    def tested_exposures(self) -> Floats:
        return self.exposures.clip(min=LEAST_WEIGHT * float(self.exposures.max()))

    @cached_property
    def all_rows(self) -> Flags:
        return np.ones(len(self.table), np.bool_)

    @cached_property
    def metric(self) -> Metric:
        return metric_for(self.target, self.classes)

    @cached_property
    def weights(self) -> Floats:
        """The records that each row stands for."""
        return self.table.row_records

    def _as_compared(self, values: Floats) -> Floats:
        return values * self.likeness.weights if self.likeness and self.standardized else values

    def _as_tested(self, values: Floats) -> Floats:
        return values * np.maximum(self.likeness.weights, LEAST_WEIGHT) if self.likeness else values

    @cached_property
    def tested_weights(self) -> Floats:
        """The records that each row stands for in the tests."""
        return self._as_tested(self.weights)

    @cached_property
    def bases(self) -> Floats:
        """What each row adds to the metric's denominator. A segment's share is its share of these."""
        return self._as_compared(self.metric.denominators(self.table))

    @cached_property
    def responses(self) -> Floats:
        """What each row adds to the metric's numerator, or to what stands in for that."""
        return self._as_compared(self.metric.summands(self.table, self.rows[1].start))

    def value(self, cover: Flags, rows: slice, exposure: float) -> float | None:
        """The metric of the covered records among some rows; None if it has no value there."""
        if not self.metric.is_additive:
            return self.metric.value(self.table.targets(rows), cover[rows])
        base = exposure if self.metric.is_total else self.bases[rows] @ cover[rows]
        return float(self.responses[rows] @ cover[rows] / base) if base else None

    def side_values(self, cover: Flags) -> list[float | None]:
        return [self.value(cover, *side) for side in zip(self.rows, self.side_exposures, strict=True)]

    @cached_property
    def values(self) -> tuple[float, float]:
        """The metric before and after."""
        before, after = self.side_values(self.all_rows)
        return before or 0.0, after or 0.0

    @property
    def has_runs(self) -> bool:
        """Whether the variation between steps counts as chance, as it does if both sides have several.

        Where a side is one step, the question is about that very step, and what happened in it is an answer,
        unless the step was chosen for being unusual.
        """
        return 1 < self.first < len(self.exposures) - 1 or self.cost > 0

    @cached_property
    def tested(self) -> Response:
        room = Policy.metric_factor**2 if self.series is None else _ROOM_FOR_TOTALS
        return self.metric.compared(self.table.targets(), self.rows[1].start, room)

    @cached_property
    def tested_sums(self) -> Floats:
        """By row: the tested weight and response, and room for the expected response."""
        return np.column_stack(
            [*map(self._as_tested, (self.tested.w, self.tested.y)), np.zeros(len(self.table))]
        )

    @cached_property
    def single_draws(self) -> Floats:
        """One for each row, as far as it counts in the tests."""
        return self._as_tested(np.ones(len(self.table)))

    @property
    def has_sums(self) -> bool:
        """Whether a row's amount is the mean of its records', so that their scatter shows only in its sum."""
        return isinstance(self.table, Grouped) or self.series is not None

    @cached_property
    def draws(self) -> Floats | None:
        """The independent draws behind each row; None if its denominator is that many trials."""
        if self.sampled:
            return self.single_draws
        counted = self.tested.family is BINOMIAL and not self.tested.is_measured
        return (
            None
            if counted and (not self.metric.has_divisor or self.series is not None)
            else self.tested_weights
        )

    @cached_property
    def _when(self) -> Ints:
        later = np.arange(len(self.table)) >= self.rows[1].start
        return later.astype(np.int64) if self.table.time is None else self.table.time

    @cached_property
    def _rows_at_a_time(self) -> Ints:
        return np.diff(np.flatnonzero(np.r_[True, self._when[1:] != self._when[:-1], True]))

    def at_its_time(self, values: Floats) -> Floats:
        """By row, the sum of some values over all rows of its time."""
        counts = self._rows_at_a_time
        return np.repeat(np.add.reduceat(values, counts.cumsum() - counts), counts)

    @cached_property
    def measures(self) -> list[str]:
        """The columns of numbers with more values than a time has rows, which a shop's id can't have."""
        most = min(self._rows_at_a_time.max(), _RECURRING * _FIRST_ROWS)
        return [
            name
            for name, column in self.table.columns.items()
            if isinstance(column, Numbers) and len(pd.unique(column.values[:_FIRST_ROWS])) > most
        ]

    @cached_property
    def series(self) -> Ints | None:
        """For a table of totals, as GROUP BY gives it, the number of each row's combination of values.

        Such a table has each combination at most once at a time, and at several times. The rows of any other
        are such things as orders or sessions, which are drawn one by one.
        """
        table = self.table
        if table.amounts is None or self.sampled:
            return None
        if 2 * len(self._rows_at_a_time) > len(table) and not self.dated:
            return None
        when, columns = (
            self._when,
            [each for name, each in table.columns.items() if name not in self.measures],
        )
        # Most other tables show a duplicate among their first rows already, which saves hashing the rest.
        for rows in (slice(_FIRST_ROWS), slice(None)):
            combination = np.zeros(len(when[rows]), np.uint64)
            for column in columns:
                cells = column.values if isinstance(column, Numbers) else column.codes
                combination = pd.util.hash_array(combination) ^ pd.util.hash_array(cells[rows])
            if pd.Index(pd.util.hash_array(combination) ^ pd.util.hash_array(when[rows])).has_duplicates:
                return None
        series: Ints = pd.factorize(combination)[0]
        return series if (np.bincount(series)[series] > 1).mean() >= _RECURRING else None

    @cached_property
    def clusters(self) -> Ints | None:
        """Each row's number among the entities of its side. A row without an entity is one of its own."""
        if (entity := self.table.entity) is None:
            return None
        numbers: Ints = 2 * pd.factorize(entity)[0] + (np.arange(len(entity)) >= self.rows[1].start)
        numbers[entity == 0] = numbers.max(initial=0) + 1 + np.arange(np.count_nonzero(entity == 0))
        return numbers

    def summed(self, sums: Floats, cover: Flags, edges: Ints) -> Floats:
        """Three `sums` of the covered rows, for each run of rows between two edges."""
        return step_histograms(self._one_bin, np.array([0, 3]), edges, cover, sums)[:, 0]

    @cached_property
    def _one_bin(self) -> Bytes:
        return np.zeros((1, len(self.table)), np.uint8)

    def by_cell(self, sums: Floats, cells: Bytes, count: int) -> Floats:
        """Three `sums` by side and cell, where each row is in one of `count` cells."""
        firsts = np.array([0, count + 2])
        return step_histograms(cells[None], firsts, self.side_edges, self.all_rows, sums)[:, :count]

    def cells(self, covers: list[Flags]) -> Bytes:
        """Each row's cell, in which bit k says whether it is in cover k. There are at most seven."""
        cells = np.zeros(len(self.table), np.uint8)
        for k, cover in enumerate(covers):
            cells += cover.view(np.uint8) * np.uint8(1 << k)
        return cells

    @cached_property
    def exact_sums(self) -> Floats:
        """By row: its base, its response and its records. Unlike the tested sums, these are not capped."""
        return np.column_stack([self.bases, self.responses, self.weights])
