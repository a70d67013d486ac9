"""The search for the one segment that a test favours most: a beam search, then hill climbing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
from scipy import special

from streamefs.arrays import Flags, Floats
from streamefs.explanation.evidence import SegmentTest
from streamefs.fuzzy import Limit, round_numbers
from streamefs.kernels.gains import AMONG, AT_LEAST, BELOW
from streamefs.rules import Condition, Rule
from streamefs.rules.rule import jaccard
from streamefs.search.bins import MOST_NAMED, Term
from streamefs.stats.multiplicity import log_shapes
from streamefs.stats.policy import Policy

#: Chance alone gives a cause in at most this share of explanations. Mix and rate have half each.
ALPHA = 0.05
# Each further condition multiplies the merit by this. Real changes are never quite even, so with enough
# records some narrower segment always fits better; it has to fit better by a share to be worth reading.
_CONDITION_DISCOUNT = 0.92
_DEPTH = 3
# A condition is dropped if the records that it leaves out show this share of the change.
_SPILLOVER = 0.2
# The segments that are refined at each depth, and how many instead in a table of many rows.
_BEAM, _NARROW_BEAM, _MANY_ROWS = 8, 3, 200_000
# The best segments that are checked before the search gives up, and that may become alternatives.
_CHECKED, _RUNNERS_UP, _ALTERNATIVES = 3, 12, 3
# An alternative has this part of the cause's evidence, and this part of the smaller one's records in common.
_ALTERNATIVE_EVIDENCE, _ALTERNATIVE_OVERLAP = 0.25, 0.5
# Limits whose merits are this close fit equally well; the roundest of so many is taken.
_AS_GOOD, _ROUND_NUMBERS = 1.0, 200
# A value times this is larger by more than a rounding error.
_BEYOND_ROUNDING = 1 + 1e-9

Terms = tuple[Term, ...]


@dataclass(frozen=True)
class Scored:
    """`score` ranks segments. `evidence` and `must_rise` are the test's, and `cost` that of the search."""

    score: float
    evidence: float
    must_rise: float
    cost: float
    weight: float


@dataclass(frozen=True, eq=False)
class Alternative:
    """`overlap` is its Jaccard index with the cause. If `tied`, the records can't tell the two apart."""

    conditions: tuple[Condition, ...]
    overlap: float
    tied: bool


@dataclass(frozen=True, eq=False)
class Segment:
    """A segment whose `p_value` is corrected for the search. `scored` is what made it evident."""

    conditions: tuple[Condition, ...]
    cover: Flags
    scored: Scored
    p_value: float
    terms: Terms
    search: "SegmentSearch"


def p_value(gain: float, cost: float = 0.0) -> float:
    """Two-sided, with Bonferroni's correction for exp(`cost`) tests."""
    return math.exp(min(math.log(2) + float(special.log_ndtr(-math.sqrt(2 * gain))) + cost, 0.0))


def corrected(gain: float, cost: float) -> float:
    """A cause's p-value, which allows for both kinds of cause."""
    return p_value(gain, cost + math.log(2))


class SegmentSearch:
    def __init__(self, test: SegmentTest) -> None:
        self.space, self.test = test.space, test
        self.scored: dict[Terms, Scored] = {}
        self._histograms: dict[Terms, Floats] = {}

    def best(self) -> Segment | None:
        """The segment with the highest score, if it is significant."""
        if not self.space.terms or not self.test.kept.any():
            return None
        width = _BEAM if len(self.test.kept) <= _MANY_ROWS else _NARROW_BEAM
        beam: list[Terms] = [()]
        for _ in range(_DEPTH):
            children = self._children(beam, width)
            ranked = sorted(children, key=lambda terms: -children[terms].score)
            beam = [terms for terms in ranked if len(terms[0].members) < 2][:width]
            self.scored |= children
        if not self.scored:
            return None
        self._climb(self._ranked()[0])
        ranked = self._ranked()
        hopeful = (t for t in ranked if corrected(self.scored[t].evidence, self.scored[t].cost) <= ALPHA)
        for evident in islice(hopeful, _CHECKED):
            gain = self.test.checked(self.space.bins.cover(evident), evident)
            if (p := corrected(gain, self.scored[evident].cost)) <= ALPHA:
                # One segment can be evident while a wider or a narrower one says better where the change is.
                terms = next(t for t in ranked if set(t) <= set(evident) or set(evident) <= set(t))
                terms = terms if (wider := self._widened(terms)) == terms else self._narrowed(wider)
                conditions = self._conditions(terms)
                cover = Rule(conditions, "").cover(self.space.sides.table)
                return Segment(conditions, cover, self.scored[evident], p, terms, self)
        return None

    def _widened(self, terms: Terms) -> Terms:
        """Without each term that only leaves out records which have changed too."""
        inside, parents = self._total(terms), [_without(terms, term) for term in terms if len(terms) > 1]
        spillovers = [self.test.spillover(inside, self._total(parent)) for parent in parents]
        return (
            self._widened(parents[np.argmax(spillovers)])
            if max(spillovers, default=0) >= _SPILLOVER
            else terms
        )

    def _narrowed(self, terms: Terms) -> Terms:
        """With the best further term that raises the score and leaves out only unchanged records."""
        own, children = self._total(terms), self._children([terms], _NARROW_BEAM)
        self.scored |= children
        (least,), _ = self._scores(
            terms[1:], self.test.gains(own).merit, self.space.cost(terms[0]), self.space.length(terms[0])
        )
        better = sorted((t for t in children if children[t].score > least), key=lambda t: -children[t].score)
        return next((t for t in better if self.test.spillover(self._total(t), own) < _SPILLOVER), terms)

    def _ranked(self) -> list[Terms]:
        """By score, rounded. A segment and its complement tie, and the smaller then comes first."""
        scored = self.scored
        return sorted(scored, key=lambda t: (-float(f"{scored[t].score:.9g}"), round(scored[t].weight, 6), t))

    def _histogram(self, terms: Terms) -> Floats:
        if terms not in self._histograms:
            cover = self.space.bins.cover(terms) & self.test.kept
            self._histograms[terms] = self.space.histogram(self.test.sums, cover)
        return self._histograms[terms]

    @cached_property
    def _alone(self) -> Floats:
        """Each term's `must_rise` on its own, which a longer segment with that term has to exceed."""
        return self.test.gains(self.space.by_term(self._histogram(()))).must_rise

    def _scores(self, parent: Terms, merit: Floats, costs: Any, lengths: Any) -> tuple[Floats, Any]:
        """The scores and whole costs of a parent with one more term, from that term's own."""
        space = self.space
        costs = costs + sum(map(space.cost, parent)) + log_shapes(len(space.bins.names), len(parent) + 1)
        return merit * _CONDITION_DISCOUNT ** (lengths - 1 + sum(map(space.length, parent))) - costs, costs

    def _children(self, parents: Sequence[Terms], most: int, *, adding: bool = True) -> dict[Terms, Scored]:
        """The best segments of one more term. It must add evidence if `adding`, or else keep most records."""
        if not parents:
            return {}
        space, children = self.space, {}
        sums = np.concatenate([space.by_term(self._histogram(parent)) for parent in parents], axis=1)
        gains = np.array([*self.test.gains(sums), sums[..., 0].sum(axis=0)]).reshape(4, len(parents), -1)
        # Neighbouring limits say the same, so a column offers only its best on either side.
        slots = np.where(space.kinds <= BELOW, -1 - 2 * space.columns - space.kinds, range(len(space.terms)))
        for parent, (evidence, merit, must_rise, sizes) in zip(parents, gains.swapaxes(0, 1), strict=True):
            scores, costs = self._scores(parent, merit, space.costs, space.lengths)
            usable = evidence > 0
            if parent:
                least = np.maximum(self._alone, self._must_rise(parent))
                # "All but one category" stands alone, or it would trim every segment to its worst part.
                usable &= space.lengths == 1
                usable &= must_rise > least * _BEYOND_ROUNDING if adding else self._keep_most(parent, sizes)
            for term in parent:
                band = term.is_limit & (space.kinds + term.kind == AT_LEAST + BELOW)
                usable &= (space.columns != term.column) | band
            order = np.flatnonzero(usable)[np.argsort(-scores[usable], kind="stable")]
            for k in order[np.sort(np.unique(slots[order], return_index=True)[1])][: 2 * most].tolist():
                terms = tuple(sorted((*parent, space.terms[k])))
                children[terms] = Scored(scores[k], evidence[k], must_rise[k], costs[k], sizes[k])
        return children

    def _keep_most(self, parent: Terms, sizes: Floats) -> Flags:
        """Which of some narrower segments have most of a parent's weight, but not all."""
        whole = self._total(parent)[..., 0].sum()
        return (sizes >= Policy.same_cover * whole) & (sizes * _BEYOND_ROUNDING < whole)  # type: ignore[no-any-return]

    def _sums(self, parent: Terms, term: Term) -> Floats:
        return self._histogram(parent)[:, self.space.places(term)].sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def _total(self, terms: Terms) -> Floats:
        first, stop = self.space.firsts[:2]
        return self._histogram(terms)[:, first:stop].sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def _must_rise(self, terms: Terms) -> float:
        known = self.scored.get(terms)
        return known.must_rise if known else float(self.test.gains(self._total(terms)).must_rise[0])

    def _climb(self, terms: Terms) -> None:
        """Replace each term in turn, or add a category to it, for as long as that raises the score."""
        while self.scored[terms].score > 0:
            parents = [_without(terms, term) for term in terms]
            self.scored = self._children(parents, _NARROW_BEAM) | self.scored
            for parent, term in zip(parents, terms, strict=True):
                if term.kind == AMONG and len(term.members) < MOST_NAMED:
                    self._add_category(parent, term)
            best = self._ranked()[0]
            if best == terms:
                return
            terms = best

    def _add_category(self, parent: Terms, term: Term) -> None:
        """Score a segment with the best further category in one of its terms."""
        space, first = self.space, int(self.space.firsts[term.column])
        others = [b for b in range(space.bins.sizes[term.column]) if b not in term.members]
        if len(others) < 2:
            return
        sums = self._sums(parent, term) + self._histogram(parent)[:, first + np.array(others)]
        evidence, merit, must_rise = self.test.gains(sums)
        k = int(merit.argmax())
        wider = term._replace(members=tuple(sorted((*term.members, others[k]))))
        scores, costs = self._scores(
            parent, merit[[k]], np.array([space.cost(wider)]), np.array([space.length(wider)])
        )
        terms = tuple(sorted((*parent, wider)))
        if scores[0] > self.scored[tuple(sorted((*parent, term)))].score:
            self.scored[terms] = Scored(scores[0], evidence[k], must_rise[k], costs[0], sums[:, k, 0].sum())

    def _conditions(self, terms: Terms) -> tuple[Condition, ...]:
        limits = {term.slot: Limit(self._rounded(terms, term)) for term in terms if term.is_limit}
        return self.space.bins.conditions_of(terms, limits)

    def _rounded(self, terms: Terms, term: Term) -> float:
        """The roundest limit, within the bins on either side of a term's, that fits as well as any."""
        bins, sums, c = self.space.bins, self.test.sums, term.column
        parent = _without(terms, term)
        edges = np.r_[bins.samples[c][0], bins.cuts[c], bins.samples[c][-1]]
        rounds = chain.from_iterable(round_numbers(*edges[[term.limit - 1, term.limit + 1]].tolist()))
        limits = np.array([*islice(rounds, _ROUND_NUMBERS), edges[term.limit]])
        near = bins.cover(parent) & self.test.kept & (bins.codes[c] - np.uint8(term.limit - 1) < 2)
        outer = term._replace(limit=term.limit + (1 if term.kind == AT_LEAST else -1))
        inside = np.repeat(self._sums(parent, outer), len(limits), axis=1)
        for side, rows in enumerate(self.space.sides.rows):
            own = rows.start + np.flatnonzero(near[rows])
            values = bins.table.columns[bins.names[c]].values[own]  # type: ignore[union-attr]
            order = np.argsort(values, kind="stable")
            running = np.vstack([np.zeros(3), sums[own[order]].cumsum(axis=0)])
            below = running[values[order].searchsorted(limits)]
            inside[side] += below if term.kind == BELOW else running[-1] - below
        merit = self.test.gains(inside).merit
        return float(limits[(merit >= merit.max() - _AS_GOOD).argmax()])

    def alternatives(self, found: Segment) -> list[Alternative]:
        """The next best segments that hold much the same change."""
        if len(found.terms) < _DEPTH:
            self.scored = self._children([found.terms], _NARROW_BEAM, adding=False) | self.scored
        return list(islice(self._alternatives(found), _ALTERNATIVES))

    def _alternatives(self, found: Segment) -> Iterator[Alternative]:
        own, cover, seen = found.scored, found.cover, {_columns(found.terms)}
        for terms in self._ranked():
            other = self.scored[terms]
            # Skip those that differ from an earlier one only in their values, or by a further limit.
            columns, named = _columns(terms), {term.column for term in terms if term.kind == AMONG}
            is_variant = any(named <= each <= columns for each in seen)
            if other.evidence < _ALTERNATIVE_EVIDENCE * own.evidence or is_variant:
                continue
            if len(seen) > _RUNNERS_UP:
                return
            seen.add(columns)
            theirs = self.space.bins.cover(terms)
            smaller = min(np.count_nonzero(cover), np.count_nonzero(theirs))
            if np.count_nonzero(cover & theirs) >= _ALTERNATIVE_OVERLAP * smaller:
                conditions = self._conditions(terms)
                overlap = jaccard(cover, Rule(conditions, "").cover(self.space.sides.table))
                as_good = len(terms) <= len(found.terms) and other.evidence >= own.evidence - Policy.refuted
                tied = as_good and overlap >= Policy.same_cover
                yield Alternative(conditions, overlap, bool(tied))


def _without(terms: Terms, term: Term) -> Terms:
    return tuple(each for each in terms if each != term)


def _columns(terms: Terms) -> frozenset[int]:
    return frozenset(term.column for term in terms)
