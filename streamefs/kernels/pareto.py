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
def sorted_by(order: Ints, values: Floats) -> Ints:
    """Some rows by rising value, with ties as they were. A merge sort; numba's is slow to compile."""
    size, width, old, new = len(order), 1, order.copy(), order.copy()
    while width < size:
        for start in range(0, size, 2 * width):
            middle, stop = min(start + width, size), min(start + 2 * width, size)
            left, right = start, middle
            for at in range(start, stop):
                if right == stop or (left < middle and values[old[left]] <= values[old[right]]):
                    new[at], left = old[left], left + 1
                else:
                    new[at], right = old[right], right + 1
        width, old, new = 2 * width, new, old
    return old


@kernel
def crowding(objectives: Floats, ranks: Ints) -> Floats:
    """Each row's distance to its neighbours on its own front; infinite at a front's ends."""
    size = len(objectives)
    distances, values = np.zeros(size), np.empty(size)
    for g in range(objectives.shape[1] if size else 0):
        for i in range(size):
            values[i] = objectives[i, g]
        order, last, before = sorted_by(np.arange(size), values), np.full(size, -1), np.full(size, -1)
        span = values[order[-1]] - values[order[0]]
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
    return distances


@kernel
def best_first(objectives: Floats) -> Ints:
    """The rows in NSGA-II's order: by front, then the least crowded."""
    ranks = fronts(objectives)
    values = crowding(objectives, ranks)
    for i in range(len(values)):
        values[i] = -values[i]
    order = sorted_by(np.arange(len(ranks)), values)
    for i in range(len(values)):
        values[i] = ranks[i]
    return sorted_by(order, values)
