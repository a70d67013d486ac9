"""Limits that account for as much of a class as the records allow.

The likelihood prefers small, pure covers. Where the rate falls off gradually, a wider rule fits nearly as
well and has more excess cases (WRAcc), and it holds better on later records.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from streamefs.arrays import Flags
from streamefs.kernels.residuals import AT_LEAST, BELOW
from streamefs.miners.efs.grid import Term
from streamefs.miners.efs.landscape import Landscape

# A rule fits nearly as well if it keeps this share of the best log likelihood, or loses no more than this.
_KEPT, _LOST = 0.75, 2.0


def excess(landscape: Landscape, cover: Flags) -> float:
    _, hits, expected = landscape.sums(cover)
    return hits - expected


def fits_nearly(gain: float, best: float) -> bool:
    return gain >= min(_KEPT * best, best - _LOST)


def is_slope(landscape: Landscape, wide: Flags, narrow: Flags) -> bool:
    """Whether the records between two covers are worse than those beyond.

    At a sharp edge they are not, and any excess there is luck, of which every step offers a new chance.
    """
    evidence = landscape.outcomes.test(wide, ~narrow)
    return evidence.plain_z >= 5 and evidence.z >= 2.5


def widened(landscape: Landscape, terms: Sequence[Term]) -> list[Term]:
    """The terms with each limit moved out while that adds excess cases, and the records it takes in agree."""
    terms, narrow = list(terms), landscape.cover(terms)
    best = landscape.gain(narrow)
    for k in range(len(terms)):
        for wider in _wider(landscape, terms[k], terms[:k] + terms[k + 1 :]):
            cover = landscape.cover([*terms[:k], wider, *terms[k + 1 :]])
            gain = landscape.gain(cover)
            if gain >= best - _LOST or (fits_nearly(gain, best) and is_slope(landscape, cover, narrow)):
                terms[k], narrow = wider, cover
                break
    return terms


def _wider(landscape: Landscape, term: Term, others: list[Term]) -> Iterator[Term]:
    """The few wider limits that add the most excess cases, the best first."""
    if term.kind <= BELOW:
        _, hits, expected = landscape.histogram(others, np.array([term.column]))[0].T
        size, step = landscape.grid.sizes[term.column], -1 if term.kind == AT_LEAST else 1
        bins = np.arange(term.limit - 1, 0, -1) if step < 0 else np.arange(term.limit, size - 1)
        added = np.cumsum((hits - expected)[bins])
        for k in np.argsort(-added, kind="stable")[:4].tolist():
            if added[k] > 0:
                yield term._replace(limit=term.limit + step * (k + 1))
