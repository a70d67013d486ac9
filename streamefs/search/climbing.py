"""The one local search.

It climbs any score, for a rule of `efs`, an alert's segment, or a cause in `explain`.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from streamefs.search.bins import Slot, Term

_MOST_MOVES = 8

Scored = tuple[float, list[Term]]


class Score(Protocol):
    """Rates sets of terms. A method that offers a term also gives the score of the set with it."""

    def score(self, terms: Sequence[Term]) -> float: ...

    def best_in_slot(self, others: Sequence[Term], slot: Slot) -> tuple[float, Term]: ...

    def best_further(self, terms: Sequence[Term]) -> tuple[float, Term] | None: ...


def retune(rating: Score, terms: Sequence[Term]) -> Scored:
    """Move each term to its best place given the others, or drop it, until none moves."""
    terms, score = list(terms), rating.score(terms)
    at = settled = 0
    for _ in range(_MOST_MOVES * len(terms)):
        if settled >= len(terms):
            break
        at %= len(terms)
        others, settled = terms[:at] + terms[at + 1 :], settled + 1
        moved, term = rating.best_in_slot(others, terms[at].slot)
        if others and (shorter := rating.score(others)) > max(moved, score):
            terms, score, settled = others, shorter, 0
            continue
        if moved > score + 1e-6:
            terms[at], score, settled = term, moved, 1
        at += 1
    return score, terms


def hill_climb(rating: Score, terms: Sequence[Term], longest: int) -> Scored:
    """Retune, and add terms while that pays."""
    score, best = retune(rating, terms)
    for _ in range(_MOST_MOVES):
        added = rating.best_further(best) if len(best) < longest else None
        if added is None or added[0] <= score:
            break
        score, best = retune(rating, [*best, added[1]])
    return score, best


def best_peak(rating: Score, starts: Iterable[Sequence[Term]], longest: int) -> Scored:
    """The highest place that a climb from any of some starts reaches."""
    return max((hill_climb(rating, terms, longest) for terms in starts), key=lambda peak: peak[0])
