"""The last steps' records as bins, the conditions that can be said of them, and their sums by step."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import chain, islice, pairwise

import numpy as np

from streamefs.arrays import Flags, Floats, Ints
from streamefs.data.calendar import follows_calendar
from streamefs.data.table import Table
from streamefs.fuzzy import Limit, round_numbers
from streamefs.kernels.binning import step_histograms
from streamefs.kernels.gains import ABSENT, AMONG, AT_LEAST, BELOW
from streamefs.rules import Condition, Rule
from streamefs.search.bins import Bins, Term
from streamefs.stats.policy import Policy
from streamefs.stream.changes.history import History
from streamefs.stream.window.clock import Clock

_SHARES = np.array([0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98])
#: A change is sought in stretches of this many last steps, but no longer than the past before them.
LENGTHS = np.array([1, 2, 3, 4, 6, 9, 14, 21])
# A column wanders if the step that a record is in explains this share of its variance, or if neighbouring
# records are correlated by that much.
_BY_STEP, _BY_NEIGHBOUR = 0.1, 0.2
# A past of fewer rows than this shows little of that, so then later rows count too.
_FEWEST_ROWS = 100
# About this many limits of a column are tests of their own.
_LIMITS = 12
_SAMPLE, _ROUND_NUMBERS = 2000, 24


def key_of(column: str, value: str | None) -> str:
    """The name under which a category, or a missing value, is remembered."""
    return column if value is None else f"{column}\n{value}"


def keys_of(conditions: Iterable[Condition]) -> list[str]:
    return [key_of(c.column, next(iter(c.values), None)) for c in conditions if not c.ranges]


class Segments:
    """An item is one condition: a category, a missing value, or a limit. Item k has the bins `spans[k]`."""

    def __init__(self, table: Table, history: History, clock: Clock) -> None:
        self.table, self.clock, self.edges = table, clock, history.edges
        self.numbers, self.exposures = np.array(history.numbers), np.array(history.exposures)
        self.lengths = LENGTHS[: LENGTHS.searchsorted(len(self.numbers) // 2, "right")]
        self.everyone = np.ones(len(table), np.bool_)
        newest = int(self.edges[-2])
        self.bins = bins = Bins(table, _SHARES, lambda column: column[newest:].counts())
        self.firsts = np.cumsum([0, *bins.sizes + 2])
        rows: list[tuple[int, int, int, int]] = []
        for c, size in enumerate(bins.sizes.tolist()):
            if bins.numeric[c]:
                rows += [(c, AT_LEAST, b, size) for b in range(1, size)]
                rows += [(c, BELOW, 0, b) for b in range(1, size)]
            else:
                rows += [(c, AMONG, b, b + 1) for b in range(size)]
            rows.append((c, ABSENT, size + 1, size + 2))
        items = np.array(rows, np.int64).reshape(-1, 4)
        self.columns, self.kinds, self._bins = items[:, 0], items[:, 1], items[:, 2:]
        self._first_items = self.columns.searchsorted(np.arange(len(bins.names) + 1))
        self.spans = self._bins + self.firsts[self.columns, None]

    @cached_property
    def walls(self) -> Ints:
        """The wall clock in the middle of each step."""
        return self.clock.wall(
            np.array([self.clock.end(n) for n in self.numbers.tolist()]) - self.clock.every.size // 2
        )

    def term(self, item: int) -> Term:
        column, kind, (first, stop) = (
            int(self.columns[item]),
            int(self.kinds[item]),
            self._bins[item].tolist(),
        )
        if kind == AMONG:
            return Term(column, kind, members=(first,))
        return Term(column, kind, {AT_LEAST: first, BELOW: stop}.get(kind, 0))

    @cached_property
    def keys(self) -> list[str]:
        """Each item's name in the memory of cycles; empty for a limit."""
        bins = self.bins
        return [
            "" if kind <= BELOW else key_of(bins.names[c], bins.categories[c][b] if kind == AMONG else None)
            for c, kind, b in zip(
                self.columns.tolist(), self.kinds.tolist(), self._bins[:, 0].tolist(), strict=True
            )
        ]

    def histogram(self, sums: Floats, cover: Flags, starts: Ints | None = None) -> Floats:
        """The covered records' sums by bin: for each step, or for the steps from each of some `starts`."""
        edges = self.edges if starts is None else np.append(self.edges[starts], self.edges[-1])
        return step_histograms(self.bins.codes, self.firsts, edges, cover, sums)

    def by_item(self, histogram: Floats) -> Floats:
        running = np.zeros((len(histogram), histogram.shape[1] + 1, *histogram.shape[2:]))
        np.cumsum(histogram, axis=1, out=running[:, 1:])
        return running[:, self.spans[:, 1]] - running[:, self.spans[:, 0]]

    def by_step(self, sums: Floats, cover: Flags) -> Floats:
        """The sums of the covered records in each step."""
        return step_histograms(self._one_bin, np.array([0, 3]), self.edges, cover, sums)[:, 0]

    @cached_property
    def _one_bin(self) -> np.typing.NDArray[np.uint8]:
        return np.zeros((1, len(self.table)), np.uint8)

    def cover(self, conditions: tuple[Condition, ...]) -> Flags:
        return Rule(conditions, "").cover(self.table)

    def conditions(self, terms: Sequence[Term]) -> tuple[Condition, ...]:
        """With each limit at its cut."""
        cuts = self.bins.cuts
        limits = {t.slot: Limit(float(cuts[t.column][t.limit - 1])) for t in terms if t.is_limit}
        return self.bins.conditions_of(terms, limits)

    def rounder(
        self, conditions: tuple[Condition, ...], position: int, side: int
    ) -> list[tuple[Condition, ...]]:
        """A segment with one limit at each round number between its neighbouring cuts, roundest first."""
        condition, bins = conditions[position], self.bins
        limits, column = list(condition.ranges[0]), bins.names.index(condition.column)
        edges = np.r_[bins.samples[column][0], bins.cuts[column], bins.samples[column][-1]]
        at, moved = bins.limit_at(column, limits[side] or 0.0), []
        values = chain.from_iterable(round_numbers(float(edges[at - 1]), float(edges[at + 1])))
        for limits[side] in dict.fromkeys(islice(values, _ROUND_NUMBERS)):
            own = Condition.interval(condition.column, (limits[0], limits[1]))
            moved.append((*conditions[:position], own, *conditions[position + 1 :]))
        return moved

    def covered_by_any(self, segments: Collection[tuple[Condition, ...]]) -> Flags:
        return np.logical_or.reduce([~self.everyone, *map(self.cover, segments)])  # type: ignore[no-any-return]

    def first_step(self, number: int) -> int:
        """The position of the first step from a number on."""
        return int(self.numbers.searchsorted(number))

    def wandering(self, counts: Floats) -> Flags:
        """By column, whether its values follow the time, as a sensor's do. `counts` are by step and item.

        Each is judged by the item that comes closest to halving its records.
        """
        found, totals = np.zeros(len(self.bins.names), np.bool_), counts.sum(axis=0)
        stop = int(self.edges[len(counts)])
        rows = slice(max(stop - _SAMPLE, 0), max(stop, _FEWEST_ROWS))
        # Copies of one record are alike in every column, and say nothing of any one.
        apart = np.flatnonzero(np.diff(self.bins.codes[:, rows], axis=1).any(axis=0))
        for c, (first, absent) in enumerate(pairwise(self._first_items.tolist())):
            if absent - first > 1:
                own = slice(first, absent - 1)
                # A limit's two sides are both items, so each record is in as many items as every other.
                present = counts[:, own].sum(axis=1) / ((absent - first) // 2 if self.bins.numeric[c] else 1)
                item = first + int(abs(totals[own] - present.sum() / 2).argmin())
                codes, (low, high) = self.bins.codes[c, rows], self._bins[item].tolist()
                inside = (codes >= low) & (codes < high)
                found[c] = _follows_steps(counts[:, item], present) or _follows_neighbours(inside, apart)
        return found

    def tells_the_time(self, column: int) -> bool:
        if column not in self._calendar:
            name, rows = self.bins.names[column], slice(None, None, len(self.table) // _SAMPLE + 1)
            assert self.table.time is not None
            wall = self.clock.wall(self.table.time[rows]) if self.clock.timed else None
            self._calendar[column] = follows_calendar(name, self.table.columns[name][rows], wall)
        return self._calendar[column]

    @cached_property
    def _calendar(self) -> dict[int, bool]:
        return {}

    @cached_property
    def condition_cost(self) -> float:
        """The cost of choosing one more condition's column. Each condition halves the error budget."""
        return math.log(2 * max(len(self.bins.names), 1))

    @property
    def limit_cost(self) -> float:
        """The cost of choosing a column and a limit on it."""
        return self.condition_cost + math.log(_LIMITS)


def _follows_steps(inside: Floats, present: Floats) -> bool:
    """From the records by step."""
    share, steps = inside.sum() / max(present.sum(), 1), np.count_nonzero(present)
    squares = ((inside - share * present) ** 2 / np.maximum(present, 1)).sum()
    return bool(squares > share * (1 - share) * (2 * steps + _BY_STEP * present.sum()) + 1e-9)


def _follows_neighbours(inside: Flags, rows: Ints) -> bool:
    """From records in time order, of which each of `rows` is compared with the next."""
    share = np.count_nonzero(inside) / max(len(inside), 1)
    by_chance, switches = (
        2 * share * (1 - share) * len(rows),
        np.count_nonzero(inside[rows] != inside[rows + 1]),
    )
    return bool(switches + Policy.evident * math.sqrt(by_chance / 2) < (1 - _BY_NEIGHBOUR) * by_chance)
