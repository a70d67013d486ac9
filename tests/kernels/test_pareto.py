import math

import numpy as np
import pytest

from streamefs.kernels.pareto import best_first, crowding, fronts
from tests.miners.evolutionary.naive import dominates


def peeled(points):
    ranks, left = {}, set(range(len(points)))
    while left:
        front = {i for i in left if not any(dominates(points[j], points[i]) for j in left)}
        ranks |= dict.fromkeys(front, len(set(ranks.values())))
        left -= front
    return [ranks[i] for i in range(len(points))]


def spacing(points, ranks):
    distances = [0.0] * len(points)
    for values in points.T:
        for rank in set(ranks):
            members = sorted((i for i in range(len(points)) if ranks[i] == rank), key=values.__getitem__)
            for before, i, after in zip(members, members[1:], members[2:], strict=False):
                distances[i] += (values[after] - values[before]) / (np.ptp(values) or 1)
            distances[members[0]] = distances[members[-1]] = math.inf
    return distances


@pytest.mark.parametrize("seed", range(12))
def test_fronts_and_crowding_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, rng.choice([1, 4, 50]), (rng.integers(1, 40), 1 + seed % 4)).astype(float)
    ranks = peeled(points)
    assert fronts(points).tolist() == ranks
    distances = crowding(points, np.array(ranks))
    assert distances.tolist() == pytest.approx(spacing(points, ranks))
    assert best_first(points).tolist() == sorted(range(len(points)), key=lambda i: (ranks[i], -distances[i]))
