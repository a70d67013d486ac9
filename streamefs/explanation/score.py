"""The score that `explain` climbs: a segment's merit in a test, less the cost of finding it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamefs.arrays import Flags, Floats, Ints
from streamefs.explanation.evidence import SegmentTest
from streamefs.kernels.gains import AMONG, AT_LEAST, BELOW
from streamefs.search.bins import Slot, Term
from streamefs.stats.multiplicity import log_shapes

# Each further condition multiplies the merit by this. Real changes are never quite even, so with enough
# records some narrower segment always fits better; it has to fit better by a share to be worth reading.
_CONDITION_DISCOUNT = 0.92
# So many of a segment's best further terms are rated and kept.
_OFFERED = 16
# A value times this is larger by more than a rounding error.
_BEYOND_ROUNDING = 1 + 1e-9

#: A segment's terms, sorted.
Terms = tuple[Term, ...]


class Rating(NamedTuple):
    """`score` ranks segments. `evidence` and `must_rise` are the test's, and `cost` that of the search."""

    score: float
    evidence: float
    must_rise: float
    cost: float
    weight: float


class _Scan(NamedTuple):
    """A segment with each single term: their `sums`, and a row of `ratings` for each field of a `Rating`.

    A term is `joinable` if it may stand beside the segment's. It is `adding` if the two together also have
    more evidence than either has alone.
    """

    sums: Floats
    ratings: Floats
    joinable: Flags
    adding: Flags


class CauseScore:
    """The `Score` of a test. It keeps in `rated` every segment that it has scored or offered.

    The highest of them need not be significant, and the others are the alternatives to a cause.
    """

    def __init__(self, test: SegmentTest) -> None:
        self.test, self.singles = test, test.singles
        #: The most categories that `best_in_slot` gathers in a term.
        self.most_named = 1
        self.rated: dict[Terms, Rating] = {}
        # Climbs from different starts soon meet, so each place is worked out once.
        self._scans: dict[Terms, _Scan] = {}
        self._extensions: dict[Terms, list[tuple[float, Term]]] = {}
        self._sums: dict[Terms, Floats] = {}

    def score(self, terms: Sequence[Term]) -> float:
        return self._rating(in_order(terms)).score

    def best_in_slot(self, others: Sequence[Term], slot: Slot) -> tuple[float, Term]:
        parent, (column, kind), singles = in_order(others), slot, self.singles
        # What other columns offer in the term's place is rated too.
        self.extensions(parent)
        scan = self._scans[parent]
        usable = scan.adding & (singles.columns == column) & (singles.kinds == kind) & (singles.lengths == 1)
        if not usable.any():
            return -np.inf, Term(column, kind)
        k = int(np.where(usable, scan.ratings[0], -np.inf).argmax())
        score, term = self._offer(parent, singles.terms[k], scan.ratings[:, k])
        return self._gathered(parent, score, term) if kind == AMONG and score > 0 else (score, term)

    def best_further(self, terms: Sequence[Term]) -> tuple[float, Term] | None:
        # "All but one category" stands alone, or it would trim every segment to its worst part.
        if any(map(self.singles.is_all_but_one, terms)):
            return None
        return next(iter(self.extensions(in_order(terms))), None)

    def extensions(self, parent: Terms) -> list[tuple[float, Term]]:
        """The best further terms that add evidence, each with the score of the longer segment."""
        self.extend([parent])
        return self._extensions[parent]

    def extend(self, parents: Iterable[Terms]) -> None:
        """Work out the extensions of some segments. One test of them all is faster than one for each."""
        new, singles = [each for each in parents if each not in self._scans], self.singles
        if not new:
            return
        sums = [singles.summed(self.test.sums, self._cover(each), singles.sides.side_edges) for each in new]
        gains = np.split(self._gains(np.concatenate(sums, axis=1)), len(new), axis=1)
        for parent, own_sums, own_gains in zip(new, sums, gains, strict=True):
            self._scans[parent] = scan = self._scan(parent, own_sums, own_gains)
            self._extensions[parent] = self._best(parent, scan.adding)

    def trimmings(self, parent: Terms, share: float) -> list[tuple[float, Term]]:
        """The best further terms that keep a share of a segment's weight, but not all."""
        self.extend([parent])
        scan, whole = self._scans[parent], self._rating(parent).weight
        *_, weights = scan.ratings
        keep_most = (weights >= share * whole) & (weights * _BEYOND_ROUNDING < whole)
        return self._best(parent, scan.joinable & keep_most)

    def ranked(self) -> list[Terms]:
        """By score, rounded. A segment and its complement tie, and the smaller then comes first."""
        rated = self.rated
        return sorted(rated, key=lambda t: (-float(f"{rated[t].score:.9g}"), round(rated[t].weight, 6), t))

    def sums(self, terms: Terms) -> Floats:
        """A segment's sums, as the test takes them."""
        if terms not in self._sums:
            sides = self.test.sides
            self._sums[terms] = sides.summed(self.test.sums, self._cover(terms), sides.side_edges)[:, None]
        return self._sums[terms]

    def _cover(self, terms: Terms) -> Flags:
        return self.singles.bins.cover(terms) & self.test.kept

    def _gains(self, sums: Floats) -> Floats:
        """The test's three gains, and the weights."""
        return np.array([*self.test.gains(sums), sums[..., 0].sum(axis=0)])

    def _ratings(self, parent: Terms, gains: Floats, costs: Floats | float, lengths: Ints | int) -> Floats:
        """Of a parent with each of some further terms, which have these costs and lengths."""
        singles, (evidence, merit, must_rise, weights) = self.singles, gains
        costs = costs + sum(map(singles.cost, parent)) + log_shapes(len(singles.bins.names), len(parent) + 1)
        scores = merit * _CONDITION_DISCOUNT ** (lengths - 1 + sum(map(singles.length, parent))) - costs
        return np.array([scores, evidence, must_rise, np.full_like(scores, costs), weights])

    def _rating(self, terms: Terms) -> Rating:
        if terms not in self.rated:
            parent, last, gains = terms[:-1], terms[-1], self._gains(self.sums(terms))
            ratings = self._ratings(parent, gains, self.singles.cost(last), self.singles.length(last))
            self._offer(parent, last, ratings[:, 0])
        return self.rated[terms]

    def _scan(self, parent: Terms, sums: Floats, gains: Floats) -> _Scan:
        singles, (evidence, _, must_rise, _) = self.singles, gains
        ratings, joinable = self._ratings(parent, gains, singles.costs, singles.lengths), evidence > 0
        if not parent:
            return _Scan(sums, ratings, joinable, joinable)
        joinable &= singles.lengths == 1
        for term in parent:
            band = term.is_limit & (singles.kinds + term.kind == AT_LEAST + BELOW)
            joinable &= (singles.columns != term.column) | band
        self.extend([()])
        _, _, alone, *_ = self._scans[()].ratings
        least = np.maximum(alone, self._rating(parent).must_rise)
        return _Scan(sums, ratings, joinable, joinable & (must_rise > least * _BEYOND_ROUNDING))

    def _best(self, parent: Terms, usable: Flags) -> list[tuple[float, Term]]:
        singles, ratings = self.singles, self._scans[parent].ratings
        order = np.flatnonzero(usable)[np.argsort(-ratings[0, usable], kind="stable")]
        # Neighbouring limits say the same, so a column offers only its best on either side.
        kinds = singles.kinds[order]
        slots = np.where(kinds <= BELOW, -1 - 2 * singles.columns[order] - kinds, order)
        best = order[np.sort(np.unique(slots, return_index=True)[1])][:_OFFERED].tolist()
        return [self._offer(parent, singles.terms[k], ratings[:, k]) for k in best]

    def _offer(self, parent: Terms, term: Term, rating: Floats) -> tuple[float, Term]:
        return self.rated.setdefault(in_order([*parent, term]), Rating(*rating.tolist())).score, term

    def _gathered(self, parent: Terms, score: float, term: Term) -> tuple[float, Term]:
        """Add the best further category to a term, for as long as that raises the score."""
        singles, size = self.singles, int(self.singles.bins.sizes[term.column])
        # A column's terms begin with its categories, in the order of their bins.
        sums = self._scans[parent].sums[:, singles.columns.searchsorted(term.column) :]
        while len(term.members) < min(self.most_named, size - 1):
            others = [b for b in range(size) if b not in term.members]
            wider = [term._replace(members=tuple(sorted((*term.members, b)))) for b in others]
            gains = self._gains(sums[:, list(term.members)].sum(axis=1, keepdims=True) + sums[:, others])
            ratings = self._ratings(parent, gains, singles.cost(wider[0]), singles.length(wider[0]))
            k = int(ratings[0].argmax())
            if ratings[0, k] <= score:
                break
            score, term = self._offer(parent, wider[k], ratings[:, k])
        return score, term


def in_order(terms: Iterable[Term]) -> Terms:
    return tuple(sorted(terms))
