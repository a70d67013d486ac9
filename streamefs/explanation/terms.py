"""The sums of all single terms at once, on the bins that every search shares."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from streamefs.arrays import Flags, Floats, Ints
from streamefs.data.table import Categories
from streamefs.explanation.grouped import bins_of
from streamefs.explanation.sides import Sides
from streamefs.kernels.binning import MISSING, OTHER, histograms
from streamefs.kernels.gains import ABSENT, AMONG, AT_LEAST, BELOW, PRESENT
from streamefs.search.bins import Term

# A column differs wholly between the sides if they have at most this share of their values in common.
_IN_COMMON = 0.05
# "All but one category" is tried only if that one has this share of the records.
_COMMON = 0.1


class SingleTerms:
    """The `terms` that may be a cause by themselves, with an array for each of their properties."""

    def __init__(self, sides: Sides) -> None:
        self.sides = sides
        self.bins = bins = bins_of(sides.table, self._interest)
        weights = np.array(
            [self._histogram(sides.exact_sums, sides.all_rows, rows)[..., 0] for rows in sides.rows]
        )
        shares = weights / np.array([[[sides.bases[rows].sum() or 1.0]] for rows in sides.rows])
        self.terms: list[Term] = []
        #: The columns that differ wholly between the sides, as a date or a counter does.
        self.replaced: list[str] = []
        for c, name in enumerate(bins.names):
            own = shares[:, c]
            if replaced := own.min(axis=0).sum() <= _IN_COMMON and own.any(axis=1).all():
                self.replaced.append(name)
            if not (replaced and bins.numeric[c]):
                self.terms += self._terms_of(c, own.max(axis=0))
        self.columns = np.array([term.column for term in self.terms], np.int64)
        self.kinds = np.array([term.kind for term in self.terms], np.int64)
        self.costs = np.array([self.cost(term) for term in self.terms])
        self.lengths = np.array([self.length(term) for term in self.terms])
        self._membership = self._memberships()

    def _interest(self, column: Categories) -> Floats:
        """By category, how far the square root of its share of the numerator has moved."""
        before, after = (
            np.bincount(column.codes[rows] + 1, abs(self.sides.responses[rows]), len(column.names) + 1)[1:]
            for rows in self.sides.rows
        )
        before, after = (each / (each.sum() or 1.0) for each in (before, after))
        return abs(np.sqrt(after) - np.sqrt(before))

    def _terms_of(self, c: int, shares: Floats) -> list[Term]:
        """`shares` are by bin."""
        size = int(self.bins.sizes[c])
        if self.bins.numeric[c]:
            terms = [Term(c, kind, b) for kind in (AT_LEAST, BELOW) for b in range(1, size)]
        else:
            terms = [Term(c, AMONG, members=(b,)) for b in range(size)]
            left_out = (
                np.flatnonzero(shares[:size] >= _COMMON).tolist() if size > 2 and not shares[OTHER] else []
            )
            terms += [Term(c, AMONG, members=(*range(b), *range(b + 1, size))) for b in left_out]
        return terms + [Term(c, ABSENT), Term(c, PRESENT)] * bool(shares[MISSING])

    def _memberships(self) -> sparse.csr_array:
        """By term, which bins of a flattened histogram it covers."""
        bins = np.arange(MISSING + 1)
        firsts, counts = np.array([term.span for term in self.terms], np.int64).reshape(-1, 2).T[..., None]
        covered = (bins >= firsts) & (bins < firsts + counts)
        covered &= (bins < self.bins.sizes[self.columns, None]) | (bins >= OTHER)
        for k in np.flatnonzero(self.lengths > 1):
            covered[k, list(self.terms[k].members)] = True
        terms, own = np.divmod(np.flatnonzero(covered), len(bins))
        places = terms, self.columns[terms] * len(bins) + own
        return sparse.csr_array((np.ones(len(own)), places), (len(covered), len(self.bins.names) * len(bins)))

    def cost(self, term: Term) -> float:
        return float(self.bins.costs[term.column, self.bins.cost_index(term)])

    def length(self, term: Term) -> int:
        """How many things a term names. Leaving categories out counts as one more."""
        named = len(term.members)
        return max(min(named, int(self.bins.sizes[term.column]) - named + 1), 1)

    def is_all_but_one(self, term: Term) -> bool:
        """Whether a term has all its column's categories but one, and that is more than one."""
        return 1 < len(term.members) == int(self.bins.sizes[term.column]) - 1

    def _histogram(self, sums: Floats, cover: Flags, rows: slice) -> Floats:
        columns = np.arange(len(self.bins.names))
        return histograms(self.bins.codes, columns, rows.start, cover[rows], sums[rows])

    def summed(self, sums: Floats, cover: Flags, edges: Ints) -> Floats:
        """Three `sums` of the covered rows, for each run of rows between two edges and each term."""
        runs = (self._histogram(sums, cover, slice(*rows)) for rows in pairwise(edges.tolist()))
        return np.array([self._membership @ histogram.reshape(-1, 3) for histogram in runs])
