"""Counts whole populations of rules, a call at a time, on all cores."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from streamefs.arrays import Array, Bits, Bytes, Codes, Flags, Floats, Ints
from streamefs.data.table import Table
from streamefs.kernels.compiled import in_parallel
from streamefs.kernels.counting import count_crisp, count_fuzzy, cover_bits
from streamefs.rules.condition import Condition


class Evaluator:
    """Bitsets and 8-bit degrees of some conditions, over records sorted by class.

    A population is an integer array with a rule a row: positions in `conditions`, and -1 for none.
    With `dnf`, conditions on one column that stand next to each other in a row are joined by "or".
    """

    def __init__(self, table: Table, conditions: Sequence[Condition], *, dnf: bool = False) -> None:
        self.table, self.conditions = table, tuple(conditions)
        self.totals = table.target.counts()
        #: The first word of each class, and the end of the last.
        self.edges = np.concatenate([[0], np.cumsum(-(-self.totals // 64))]).astype(np.int64)
        #: The record at each bit, or -1 for padding.
        self.records = np.full(self.edges[-1] * 64, -1, np.int64)
        for label, start in enumerate(self.edges[:-1] * 64):
            self.records[start : start + self.totals[label]] = np.flatnonzero(table.y == label)
        columns = np.unique([condition.column for condition in conditions], return_inverse=True)[1]
        self.groups = (columns if dnf else np.arange(len(conditions))).astype(np.int32)

    def arrange(self, values: Array) -> Array:
        """A value for each record, in the evaluator's order, with 0 for padding."""
        return np.append(values, np.zeros(1, values.dtype)).take(self.records)

    def pack(self, flags: Flags) -> Bits:
        """A flag for each record, as a bitset in the evaluator's order."""
        return np.packbits(self.arrange(flags), bitorder="little").view(np.uint64)

    @cached_property
    def bits(self) -> Bits:
        """Each condition's cover, and last of all every record."""
        covers = (condition.cover(self.table) for condition in self.conditions)
        return np.array([*map(self.pack, covers), self.pack(np.ones(len(self.table), np.bool_))])

    @cached_property
    def degrees(self) -> Bytes:
        """Each condition's degrees from 0 to 255, and last of all every record's."""
        degrees = np.empty((len(self.conditions) + 1, len(self.records)), np.uint8)
        for row, condition in zip(degrees, self.conditions, strict=False):
            row[:] = self.arrange((condition.degrees(self.table).astype(np.uint32) + 128) // 257)
        degrees[-1] = (self.records >= 0) * 255
        return degrees

    def crisp(self, population: Array) -> Ints:
        """The covered records, by rule and class."""
        return self._count(count_crisp, self.bits, population)

    def fuzzy(self, population: Array) -> Floats:
        """The sums of degrees, by rule and class, each degree right to 1/510."""
        return self._count(count_fuzzy, self.degrees, population) / 255

    def covers(self, population: Array) -> Bits:
        """Each rule's cover as a bitset."""
        covers = np.tile(self.bits[-1], (len(population), 1))
        cover_bits(self.bits, self.groups, self._checked(population), covers)
        return covers

    def _checked(self, population: Array) -> Codes:
        if population.size and population.max() >= len(self.conditions):
            raise IndexError(f"Condition {population.max()} of {len(self.conditions)}")
        return np.ascontiguousarray(population, np.int32)

    def _count(self, count: Callable[..., None], rows: Array, population: Array) -> Ints:
        rules = self._checked(population)
        counts = np.zeros((len(rules), len(self.totals)), np.int64)
        in_parallel(
            lambda start, stop: count(rows, self.edges, self.groups, rules[start:stop], counts[start:stop]),
            len(rules),
            len(rules) * rows[0].nbytes // 8,
        )
        return counts
