"""The genetic operators that the algorithms share, each on a whole population at once."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Array, Bits, Floats, Ints
from streamefs.kernels.pareto import best_first, fronts
from streamefs.miners.evolutionary.objectives import UNUSABLE
from streamefs.miners.evolutionary.space import RuleSpace
from streamefs.miners.parameters import parameter

# A biased start gives this share of the rules at most this share of the columns.
_GENERAL_RULES, _GENERAL_COLUMNS = 0.75, 0.25


def population_parameter(default: int = 100) -> int:
    return parameter(default, "Rules in each generation.", least=2, most=2000)


def evaluations_parameter(what: str) -> int:
    return parameter(10_000, f"Evaluations in the search for each {what}.", least=0, most=10**8)


def generations_parameter(default: int) -> int:
    return parameter(default, "Generations of rules.", least=0, most=10**6)


def share_parameter(default: float, help: str) -> float:
    return parameter(default, help, least=0, most=1, unit="a share")


@dataclass(frozen=True, eq=False)
class Population:
    """Chromosomes, a row each, with their objectives."""

    genes: Array
    scores: Floats

    def __len__(self) -> int:
        return len(self.genes)

    def __getitem__(self, rows: slice | Array) -> "Population":
        return Population(self.genes[rows], self.scores[rows])

    def __add__(self, other: "Population") -> "Population":
        return Population(
            np.concatenate([self.genes, other.genes]), np.concatenate([self.scores, other.scores])
        )

    def distinct(self) -> "Population":
        return self[first_of_each(self.genes)]

    def one_per_score(self) -> "Population":
        """Of the rules with equal objectives, only the one with the fewest columns."""
        shortest_first = np.count_nonzero(self.genes, axis=1).argsort(kind="stable")
        return self[shortest_first[first_of_each(self.scores[shortest_first])]]

    def survivors(self, size: int) -> "Population":
        """The best by NSGA-II's order, in that order."""
        return self[best_first(self.scores)[:size]]

    def front(self) -> "Population":
        """The rules that no other dominates."""
        return self[(fronts(self.scores) == 0) & (self.scores[:, 0] > UNUSABLE)]


@cache
def _multipliers(width: int) -> Bits:
    return np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64) | np.uint64(1)


def first_of_each(rows: Array) -> Ints:
    """The position of each distinct row's first occurrence, in order. Rows are told apart by a hash."""
    words = rows.view(np.uint64) if rows.itemsize == 8 else rows.astype(np.uint64)
    hashes = (words ^ words >> np.uint64(31)) @ _multipliers(rows.shape[1])
    return np.sort(np.unique(hashes, return_index=True)[1])


def shortened(genes: Ints, most: int | Ints, rng: Generator) -> Ints:
    """Each rule with only 1 to `most` of its columns, picked at random."""
    lengths = rng.integers(1, np.maximum(most, 1) + 1, len(genes))
    return genes * (rng.random(genes.shape).argsort(axis=1) < lengths[:, None])


def biased_start(space: RuleSpace, size: int, rng: Generator) -> Ints:
    """Random rules, most of them short."""
    genes = space.values(np.arange(len(space)), rng.random((size, len(space))))
    general = np.arange(size) < _GENERAL_RULES * size
    return shortened(genes, np.where(general, round(_GENERAL_COLUMNS * len(space)), len(space)), rng)


def tournament(ranked: int, count: int, rng: Generator, entrants: int = 2) -> Ints:
    """The winners' positions in a population that is sorted best first."""
    winners: Ints = (rng.random((entrants, count)).min(axis=0) * ranked).astype(np.int64)
    return winners


def cross(parents: Array, rate: float, rng: Generator) -> Array:
    """Two-point crossover of the first half of the parents with the second."""
    half, width = len(parents) // 2, parents.shape[1]
    draws, places = rng.random((3, half, 1)), np.arange(1, width + 1) / (width + 1)
    swapped = ((places > draws[0]) != (places > draws[1])) & (draws[2] < rate)
    first, second = parents[:half], parents[half : 2 * half]
    return np.concatenate(
        [np.where(swapped, second, first), np.where(swapped, first, second), parents[2 * half :]]
    )


def mutate(genes: Ints, rate: float, space: RuleSpace, rng: Generator) -> Ints:
    """Biased mutation: a gene that is hit drops its column half the time, and else takes any value."""
    draws, mutated = rng.random(genes.size), genes.copy()
    hit = (draws < rate).nonzero()[0]
    values = space.values(hit % len(space), rng.random(len(hit)), absent=True)
    mutated.reshape(-1)[hit] = values * (draws[hit] < rate / 2)
    return mutated


def tokens(covers: Bits) -> Ints:
    """Token competition: how many records each cover seizes, which no earlier one has."""
    taken = np.bitwise_count(np.bitwise_or.accumulate(covers, axis=0)).sum(axis=1, dtype=np.int64)
    seized: Ints = np.diff(taken, prepend=0)
    return seized
