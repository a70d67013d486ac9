"""NSGA-II's ranking of a population (Deb et al., 2002)."""

import numpy as np

from streamefs.arrays import Floats, Ints
from streamefs.kernels.compiled import kernel


@kernel
def fronts(objectives: Floats) -> Ints:
    """Each row's front, from 0 for those that no other dominates. More is better in every column."""
    size, goals = objectives.shape
    beats, beaten = np.zeros((size, size), np.uint8), np.zeros(size, np.int64)
    for i in range(size):
        for j in range(i):
            better = worse = False
            for g in range(goals):
                better |= objectives[i, g] > objectives[j, g]
                worse |= objectives[i, g] < objectives[j, g]
            beats[i, j], beats[j, i] = better > worse, worse > better
            beaten[j] += better > worse
            beaten[i] += worse > better
    ranks, rank, left = np.full(size, -1), 0, size
    while left:
        for i in range(size):
            if ranks[i] < 0 and beaten[i] == 0:
                ranks[i] = rank
                left -= 1
        for i in range(size):
            if ranks[i] == rank:
                for j in range(size):
                    beaten[j] -= beats[i, j]
        rank += 1
    return ranks


@kernel
def _crowding_along(values: Floats, order: Ints, ranks: Ints, distances: Floats) -> None:
    span = values[order[-1]] - values[order[0]]
    last = np.full(len(values), -1)
    before = np.full(len(values), -1)
    for i in order:
        previous = last[ranks[i]]
        if previous < 0:
            distances[i] = np.inf
        elif before[previous] >= 0 and span > 0:
            distances[previous] += (values[i] - values[before[previous]]) / span
        before[i], last[ranks[i]] = previous, i
    for i in last:
        if i >= 0:
            distances[i] = np.inf


def crowding(objectives: Floats, ranks: Ints) -> Floats:
    """Each row's distance to its neighbours on its own front; infinite at a front's ends."""
    distances = np.zeros(len(objectives))
    for values in np.ascontiguousarray(objectives.T):
        _crowding_along(values, values.argsort(kind="stable"), ranks, distances)
    return distances


def best_first(objectives: Floats) -> Ints:
    """The rows in NSGA-II's order: by front, then the least crowded."""
    ranks = fronts(objectives)
    return np.lexsort((-crowding(objectives, ranks), ranks))
