"""The searches of `efs` against trying everything."""

import itertools

import numpy as np
import pytest
from scipy import stats

from streamefs.kernels.binning import MISSING
from streamefs.kernels.bursts import best_burst
from streamefs.kernels.residuals import (
    ABSENT,
    AMONG,
    AT_LEAST,
    BELOW,
    best_partners,
    best_terms,
    gains,
    score_rules,
)
from streamefs.miners.efs.grid import pack


def deviance(hits, expected, records):
    return stats.binom.logpmf(hits, records, hits / records) - stats.binom.logpmf(
        hits, records, expected / records
    )


def plain_gain(covered, hits, expected, records, all_hits):
    if hits <= expected + 1e-6 or covered >= records:
        return 0.0
    return deviance(hits, expected, covered) + deviance(
        all_hits - hits, all_hits - expected, records - covered
    )


def made(seed, size=700):
    rng = np.random.default_rng(seed)
    items, levels = rng.random((8, size)) < 0.5, rng.integers(0, 8, size) * (seed % 2)
    hits = rng.random(size) < 0.15 + 0.03 * levels + 0.3 * (items[1] & items[4])
    step = 0.03 * (seed % 2)
    scale = np.array([hits.mean() - step * levels.mean(), step, size, hits.sum()])

    def gain(cover):
        return plain_gain(cover.sum(), hits[cover].sum(), (scale[0] + step * levels)[cover].sum(), *scale[2:])

    return items, pack(np.array([hits, *(levels & bit > 0 for bit in (1, 2, 4))])), scale, gain


def test_gains_are_binomial_log_likelihood_ratios():
    sums = np.array([[100, 40, 20], [100, 10, 20], [50, 50, 10], [1000, 200, 200.0]])
    assert gains(*sums.T.copy(), 1000.0, 200.0) == pytest.approx(
        [plain_gain(*row, 1000, 200) for row in sums]
    )


@pytest.mark.parametrize("seed", range(4))
def test_rule_scores_and_best_pairs_match_numpy(seed):
    items, planes, scale, gain = made(seed)
    rules = [rule for length in (1, 2, 4) for rule in itertools.combinations(range(6), length)]
    population, out = np.array([[*rule, -1, -1, -1][:4] for rule in rules], np.int32), np.empty(len(rules))
    score_rules(pack(items), planes, scale, population, out)
    assert out == pytest.approx([gain(items[list(rule)].all(axis=0)) for rule in rules])

    costs, partners, nets = np.linspace(0, 0.1, 8), np.empty(8, np.int64), np.empty(8)
    best_partners(pack(items), planes, scale, costs, np.arange(8), np.arange(8), partners, nets)
    for a in range(8):
        options = [(gain(items[a] & items[b]), b) for b in range(a + 1, 8)]
        net, b = max(((won - costs[a] - costs[b], b) for won, b in options if won), default=(-np.inf, -1))
        assert (partners[a], nets[a]) == (b, pytest.approx(net))


@pytest.mark.parametrize("seed", range(5))
def test_best_terms_match_trying_every_one(seed):
    rng, histogram, used = np.random.default_rng(seed), np.zeros((1, 256, 3)), [*range(6), MISSING]
    histogram[0, used, 0], histogram[0, used, 2] = 100, 20
    histogram[0, used, 1] = rng.integers(5, 45, 7)

    def gain(bins):
        return plain_gain(*histogram[0, list(bins)].sum(axis=0), 2000, 400)

    costs = np.array([[1.0, 0.5, np.inf, *[2.0] * 8]])
    (nets,), (limits,), (chosen,) = best_terms(histogram, np.array([0]), np.array([6]), costs, 2000.0, 400.0)
    for kind, bins in ((AT_LEAST, lambda k: range(k, 6)), (BELOW, range)):
        won, limit = max((gain(bins(k)), k) for k in range(1, 6))
        assert (nets[kind], limits[kind]) == (pytest.approx(won - 1), limit) if won else nets[kind] == -np.inf
    won, best = max((gain(some), some) for k in range(1, 7) for some in itertools.combinations(range(6), k))
    assert (nets[AMONG], tuple(np.flatnonzero(chosen))) == (pytest.approx(won - 2), best)
    assert nets[ABSENT] == pytest.approx(gain([MISSING]) - 0.5 if gain([MISSING]) else -np.inf)


@pytest.mark.parametrize("seed", range(3))
def test_the_best_burst_matches_trying_every_run(seed):
    rng, edges = np.random.default_rng(seed), np.array([0, 90, 200, 333, 400, 600])
    items, expected = rng.random((4, 600)) < 0.4, np.full(600, 0.2)
    hits = rng.random(600) < 0.2 + 0.4 * (items[seed] & (np.arange(600) // 200 == seed))
    options = []
    for item, (a, b) in itertools.product(range(4), itertools.combinations(range(6), 2)):
        inside, own = items[item, edges[a] : edges[b]], hits[edges[a] : edges[b]]
        if own[inside].sum() * 0.8 > 1.5 * 0.2 * (~own[inside]).sum():
            won = sum(deviance(own[side].sum(), 0.2 * side.sum(), side.sum()) for side in (inside, ~inside))
            options.append((won, item, a, b))
    assert best_burst(pack(items), hits, expected, edges) == pytest.approx(max(options))
