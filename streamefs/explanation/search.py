"""The search for the one segment that a test favours most: where to climb from, and what to tell."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from scipy import special

from streamefs.arrays import Flags
from streamefs.explanation.evidence import SegmentTest
from streamefs.explanation.score import CauseScore, Rating, Terms, in_order
from streamefs.fuzzy import Limit, round_numbers
from streamefs.kernels.gains import AMONG, AT_LEAST, BELOW
from streamefs.rules import Condition, Rule
from streamefs.rules.rule import jaccard
from streamefs.search.bins import MOST_NAMED, Term
from streamefs.search.climbing import hill_climb
from streamefs.stats.policy import Policy

#: Chance alone gives a cause in at most this share of explanations. Mix and rate have half each.
ALPHA = 0.05
_DEPTH = 3
# A condition is dropped if the records that it leaves out show this share of the change.
_SPILLOVER = 0.2
# The segments that are tried with each further term, and how many instead in a table of many rows.
_EXTENDED, _FEW_EXTENDED, _MANY_ROWS = 8, 3, 200_000
# The best pairs of terms, from which the search climbs.
_STARTS = 3
# The best segments that may become alternatives, and the most that do.
_RUNNERS_UP, _ALTERNATIVES = 12, 3
# An alternative has this part of the cause's evidence, and this part of the smaller one's records in common.
_ALTERNATIVE_EVIDENCE, _ALTERNATIVE_OVERLAP = 0.25, 0.5
# Limits whose merits are this close fit equally well; the roundest of so many is taken.
_AS_GOOD, _ROUND_NUMBERS = 1.0, 200


@dataclass(frozen=True, eq=False)
class Alternative:
    """`overlap` is its Jaccard index with the cause. If `tied`, the records can't tell the two apart."""

    conditions: tuple[Condition, ...]
    overlap: float
    tied: bool


@dataclass(frozen=True, eq=False)
class Segment:
    """A segment whose `p_value` is corrected for the search. `rating` is what made it evident."""

    conditions: tuple[Condition, ...]
    cover: Flags
    rating: Rating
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
        self.test, self.bins, self.score = test, test.singles.bins, CauseScore(test)

    def best(self) -> Segment | None:
        """The segment with the highest score, if it is significant."""
        if not self.test.singles.terms or not self.test.kept.any():
            return None
        for terms in self._starts():
            hill_climb(self.score, terms, _DEPTH)
        if not self.score.rated:
            return None
        # Only the best segment gathers categories: early on, a set would join what are separate causes.
        self.score.most_named = MOST_NAMED
        hill_climb(self.score, self.score.ranked()[0], _DEPTH)
        ranked, rated = self.score.ranked(), self.score.rated
        evident = next((t for t in ranked if corrected(rated[t].evidence, rated[t].cost) <= ALPHA), None)
        if evident is None:
            return None
        gain = self.test.checked(self.bins.cover(evident), evident)
        if (p := corrected(gain, rated[evident].cost + self.test.sides.cost)) > ALPHA:
            return None
        # One segment can be evident while a wider or a narrower one says better where the change is.
        terms = next(t for t in ranked if set(t) <= set(evident) or set(evident) <= set(t))
        terms = terms if (wider := self._widened(terms)) == terms else self._narrowed(wider)
        conditions = self._conditions(terms)
        cover = Rule(conditions, "").cover(self.bins.table)
        return Segment(conditions, cover, rated[evident], p, terms, self)

    def _starts(self) -> list[Terms]:
        """The best pairs of terms, each with its best third, if they are worth their cost.

        A small segment may be evident only with all its conditions, and a climb drops those that don't pay.
        """
        self.score.extend([()])
        self._extend_best()
        pairs = [terms for terms in self.score.ranked() if len(terms) == 2][:_STARTS]
        self.score.extend(pairs)
        starts = [(*pair, best[1]) if (best := self.score.best_further(pair)) else pair for pair in pairs]
        return [terms for terms in starts if self.score.score(terms) > 0]

    def _extend_best(self) -> None:
        """Rate the best segments so far with one more term, if they have room for it and name no set."""
        count = _EXTENDED if len(self.test.kept) <= _MANY_ROWS else _FEW_EXTENDED
        plain = (t for t in self.score.ranked() if len(t) < _DEPTH and all(len(x.members) < 2 for x in t))
        self.score.extend(islice(plain, count))

    def _spillover(self, terms: Terms, wider: Terms) -> float:
        return self.test.spillover(self.score.sums(terms), self.score.sums(wider))

    def _widened(self, terms: Terms) -> Terms:
        """Without each term that only leaves out records which have changed too."""
        parents = [_without(terms, term) for term in terms if len(terms) > 1]
        spillovers = [self._spillover(terms, parent) for parent in parents]
        return (
            self._widened(parents[np.argmax(spillovers)])
            if max(spillovers, default=0) >= _SPILLOVER
            else terms
        )

    def _narrowed(self, terms: Terms) -> Terms:
        """With the best further term that raises the score and leaves out only unchanged records."""
        least = self.score.score(terms)
        better = (in_order([*terms, term]) for score, term in self.score.extensions(terms) if score > least)
        return next((each for each in better if self._spillover(each, terms) < _SPILLOVER), terms)

    def _conditions(self, terms: Terms) -> tuple[Condition, ...]:
        limits = {term.slot: Limit(self._rounded(terms, term)) for term in terms if term.is_limit}
        return self.bins.conditions_of(terms, limits)

    def _rounded(self, terms: Terms, term: Term) -> float:
        """The roundest limit, within the bins on either side of a term's, that fits as well as any."""
        bins, sums, c = self.bins, self.test.sums, term.column
        parent = _without(terms, term)
        edges = np.r_[bins.samples[c][0], bins.cuts[c], bins.samples[c][-1]]
        rounds = chain.from_iterable(round_numbers(*edges[[term.limit - 1, term.limit + 1]].tolist()))
        limits = np.array([*islice(rounds, _ROUND_NUMBERS), edges[term.limit]])
        near = bins.cover(parent) & self.test.kept & (bins.codes[c] - np.uint8(term.limit - 1) < 2)
        outer = term._replace(limit=term.limit + (1 if term.kind == AT_LEAST else -1))
        inside = np.repeat(self.score.sums((*parent, outer)), len(limits), axis=1)
        for side, rows in enumerate(self.test.sides.rows):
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
        self._extend_best()
        if len(found.terms) < _DEPTH:
            self.score.trimmings(found.terms, Policy.same_cover)
        return list(islice(self._alternatives(found), _ALTERNATIVES))

    def _alternatives(self, found: Segment) -> Iterator[Alternative]:
        own, cover, seen = found.rating, found.cover, {_columns(found.terms)}
        for terms in self.score.ranked():
            other = self.score.rated[terms]
            # Skip those that differ from an earlier one only in their values, or by a further limit.
            columns, named = _columns(terms), {term.column for term in terms if term.kind == AMONG}
            is_variant = any(named <= each <= columns for each in seen)
            if other.evidence < _ALTERNATIVE_EVIDENCE * own.evidence or is_variant:
                continue
            if len(seen) > _RUNNERS_UP:
                return
            seen.add(columns)
            theirs = self.bins.cover(terms)
            smaller = min(np.count_nonzero(cover), np.count_nonzero(theirs))
            if np.count_nonzero(cover & theirs) >= _ALTERNATIVE_OVERLAP * smaller:
                conditions = self._conditions(terms)
                overlap = jaccard(cover, Rule(conditions, "").cover(self.bins.table), self.bins.table.weight)
                as_good = len(terms) <= len(found.terms) and other.evidence >= own.evidence - Policy.refuted
                tied = as_good and overlap >= Policy.same_cover
                yield Alternative(conditions, overlap, bool(tied))


def _without(terms: Terms, term: Term) -> Terms:
    return tuple(each for each in terms if each != term)


def _columns(terms: Terms) -> frozenset[int]:
    return frozenset(term.column for term in terms)
