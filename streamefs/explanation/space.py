"""The segments that can be named: terms on binned columns, their costs, and their sums."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from streamefs.arrays import Flags, Floats, Ints
from streamefs.data.table import Categories
from streamefs.explanation.sides import Sides
from streamefs.kernels.binning import step_histograms
from streamefs.kernels.gains import ABSENT, AMONG, AT_LEAST, BELOW, PRESENT
from streamefs.search.bins import Bins, Term

# A column differs wholly between the sides if they have at most this share of their values in common.
_IN_COMMON = 0.05
# "All but one category" is tried only if that one has this share of the records.
_COMMON = 0.1


class SegmentSpace:
    """`terms` are all single conditions. A histogram has sums by side and bin."""

    def __init__(self, sides: Sides) -> None:
        self.sides = sides
        self.bins = bins = Bins(sides.table, interest=self._interest)
        self.firsts = np.cumsum([0, *bins.sizes + 2])
        weights = self.histogram(sides.exact_sums, sides.all_rows)[..., 0]
        shares = weights / np.array([[sides.bases[rows].sum() or 1.0] for rows in sides.rows])
        self.terms: list[Term] = []
        #: The columns that differ wholly between the sides, as a date or a counter does.
        self.replaced: list[str] = []
        for c, name in enumerate(bins.names):
            own = shares[:, self.firsts[c] : self.firsts[c + 1]]
            if replaced := own.min(axis=0).sum() <= _IN_COMMON and own.any(axis=1).all():
                self.replaced.append(name)
            if not (replaced and bins.numeric[c]):
                self.terms += self._terms_of(c, own.max(axis=0))
        self.columns = np.array([term.column for term in self.terms], np.int64)
        self.kinds = np.array([term.kind for term in self.terms], np.int64)
        self.costs = np.array([self.cost(term) for term in self.terms])
        self.lengths = np.array([self.length(term) for term in self.terms])

    def _interest(self, column: Categories) -> Floats:
        """By category, how far its numerator moved, in standard errors."""
        before, after = (
            np.bincount(column.codes[rows] + 1, abs(self.sides.responses[rows]), len(column.names) + 1)[1:]
            for rows in self.sides.rows
        )
        before, after = (each / (each.sum() or 1.0) for each in (before, after))
        return abs(np.sqrt(after) - np.sqrt(before))

    def _terms_of(self, c: int, shares: Floats) -> list[Term]:
        """`shares` are by bin, and end with those of the other categories and of the missing values."""
        size = int(self.bins.sizes[c])
        if self.bins.numeric[c]:
            terms = [Term(c, kind, b) for kind in (AT_LEAST, BELOW) for b in range(1, size)]
        else:
            terms = [Term(c, AMONG, members=(b,)) for b in range(size)]
            left_out = (
                np.flatnonzero(shares[:size] >= _COMMON).tolist() if size > 2 and not shares[-2] else []
            )
            terms += [Term(c, AMONG, members=(*range(b), *range(b + 1, size))) for b in left_out]
        return terms + [Term(c, ABSENT), Term(c, PRESENT)] * bool(shares[-1])

    def cost(self, term: Term) -> float:
        return float(self.bins.costs[term.column, self.bins.cost_index(term)])

    def length(self, term: Term) -> int:
        """How many things a term names. Leaving categories out counts as one more."""
        named = len(term.members)
        return max(min(named, int(self.bins.sizes[term.column]) - named + 1), 1)

    def histogram(self, sums: Floats, cover: Flags, edges: Ints | None = None) -> Floats:
        edges = self.sides.side_edges if edges is None else edges
        return step_histograms(self.bins.codes, self.firsts, edges, cover, sums)

    def places(self, term: Term) -> Sequence[int]:
        """A term's bins in a histogram."""
        first, stop = self.firsts[term.column : term.column + 2].tolist()
        if term.kind == AMONG:
            return [first + b for b in term.members]
        limit = first + term.limit
        spans = {AT_LEAST: (limit, stop - 2), BELOW: (first, limit), PRESENT: (first, stop - 1)}
        return range(*spans.get(term.kind, (stop - 1, stop)))

    @cached_property
    def _membership(self) -> sparse.csr_array:
        places = [self.places(term) for term in self.terms]
        starts, flat = np.cumsum([0, *map(len, places)]), [b for each in places for b in each]
        return sparse.csr_array((np.ones(len(flat)), flat, starts), (len(places), self.firsts[-1]))

    def by_term(self, histogram: Floats) -> Floats:
        return np.array([self._membership @ side for side in histogram])
