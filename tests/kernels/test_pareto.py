import math

import numpy as np
import pytest

from streamefs.kernels.breeding import survivors, unseen
from streamefs.kernels.pareto import best_first, crowding, fronts, sorted_by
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


@pytest.mark.parametrize("size", [0, 1, 2, 7, 64, 101])
def test_sorting_keeps_the_order_of_ties(size):
    rng = np.random.default_rng(size)
    values, order = rng.integers(0, 9, size).astype(float), rng.permutation(size)
    assert sorted_by(order, values).tolist() == sorted(order.tolist(), key=values.__getitem__)


@pytest.mark.parametrize("seed", range(6))
def test_survivors_are_the_first_by_front_among_the_best_of_each_length(seed):
    rng, size, cost = np.random.default_rng(seed), 10, 2.5
    lengths, scores = rng.integers(1, 4, 60), rng.normal(0, 5, 60)
    rules = np.where(np.arange(3) < lengths[:, None], 5, -1).astype(np.int32)
    points = np.column_stack([scores - cost * (3 - lengths), 3.0 - lengths])
    ranked = sorted(range(60), key=lambda r: -scores[r])
    hopeful = np.array([r for n in (3, 2, 1) for r in [r for r in ranked if lengths[r] == n][:size]])
    assert (
        survivors(rules, scores, cost, size).tolist() == hopeful[best_first(points[hopeful])][:size].tolist()
    )


def test_only_the_first_of_equal_rules_is_unseen():
    rules = np.random.default_rng(0).integers(-1, 3, (40, 2)).astype(np.int32)
    firsts, seen = [*dict.fromkeys(map(tuple, rules.tolist()))], np.zeros(99, np.int64)
    assert [*map(tuple, unseen(rules.copy(), seen).tolist())] == firsts
    assert not len(unseen(rules, seen))
