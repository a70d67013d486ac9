"""Where each cell of a cube lies: the whole first, then each column's values, then pairs of values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamefs.arrays import Flags, Floats, Ints
from streamefs.kernels.cells import START, STOP

#: So many of a column's values have a regression on the calendar. The others, and pairs, have only a level.
REGRESSIONS = 64


@dataclass(frozen=True)
class Layout:
    """Column k has `sizes[k]` values, in their order if it is one of `numbers`. `pairs` are of columns."""

    sizes: tuple[int, ...] = ()
    numbers: tuple[int, ...] = ()
    pairs: tuple[tuple[int, int], ...] = ()

    @cached_property
    def tables(self) -> Ints:
        """As `kernels.cells` describes them. Column k has the table k + 1."""
        shapes = [(-1, -1, 1, 1), *((k, -1, size, 1) for k, size in enumerate(self.sizes))]
        shapes += [(a, b, self.sizes[a] * self.sizes[b], self.sizes[b]) for a, b in self.pairs]
        first, second, counts, widths = np.array(shapes, np.int64).T
        return np.column_stack([first, second, counts.cumsum() - counts, counts.cumsum(), widths])

    @cached_property
    def count(self) -> int:
        return int(self.tables[-1, STOP])

    @cached_property
    def ordered(self) -> Flags:
        """By table, whether its cells are a number's bins."""
        return np.isin(np.arange(len(self.tables)) - 1, self.numbers)

    @cached_property
    def table_of(self) -> Ints:
        """By cell."""
        return np.repeat(np.arange(len(self.tables)), self.tables[:, STOP] - self.tables[:, START])

    def cells(self, *columns: int) -> Ints:
        """The cells of no column, one, or a pair, with an axis for each column's values."""
        table = (
            1 + len(self.sizes) + self.pairs.index((columns[0], columns[1]))
            if len(columns) == 2
            else sum(columns) + len(columns)
        )
        return np.arange(*self.tables[table, START : STOP + 1]).reshape([self.sizes[k] for k in columns])

    def values_of(self, cell: int) -> dict[int, int]:
        """A cell's value in each of its columns."""
        first, second, start, _, width = self.tables[self.table_of[cell]].tolist()
        return {
            k: value for k, value in zip((first, second), divmod(cell - start, width), strict=True) if k >= 0
        }

    @cached_property
    def regressed(self) -> Ints:
        """The cells that have a regression on the calendar."""
        return np.concatenate([[0], *(self.cells(k)[:REGRESSIONS] for k in range(len(self.sizes)))])

    @cached_property
    def links(self) -> Ints:
        """By cell, a pair's two values and the cell's place among the regressions; -1 for none."""
        links = np.full((3, self.count), -1)
        for a, b in self.pairs:
            links[:2, self.cells(a, b)] = np.meshgrid(self.cells(a), self.cells(b), indexing="ij")
        links[2, self.regressed] = np.arange(len(self.regressed))
        return links

    @cached_property
    def is_pair(self) -> Flags:
        return self.table_of > len(self.sizes)

    def within(self, cells: Ints) -> Ints:
        """Some cells of single values, and the pairs that have one of them."""
        return np.append(cells, np.flatnonzero(np.isin(self.links[:2], cells).any(axis=0)))

    def with_parents(self, own: Floats) -> Floats:
        """Each cell's distance from the whole, given its own level. A pair's counts from its two values'."""
        return np.where(self.is_pair, own + own[self.links[:2]].sum(axis=0), own)

    def own_levels(self, levels: Floats) -> Floats:
        """From full levels: the whole's, each value's beyond that, and each pair's beyond its values'."""
        own: Floats = np.r_[levels[0], levels[1:] - levels[0]]
        own -= self.is_pair * own[self.links[:2]].sum(axis=0)
        return own
