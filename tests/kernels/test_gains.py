"""The scoring kernels against likelihoods worked out by scipy."""

from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, special

from streamefs.kernels.binning import MISSING
from streamefs.kernels.gains import ABSENT, AMONG, AT_LEAST, PRESENT, best_terms, gains, score_rules
from streamefs.kernels.slopes import LEVELS, graded_gain, ramp_gains
from streamefs.metrics.families import BINOMIAL, GAUSSIAN, POISSON
from streamefs.miners.efs.items import pack

EVERY_FAMILY = pytest.mark.parametrize("family", [BINOMIAL, POISSON, GAUSSIAN], ids=lambda each: each.name)


def made(family, size, sign=1, trend=0.0):
    """Rows of weight, response and expected response, with their totals."""
    rng = np.random.default_rng(0)
    w = rng.integers(20, 60, size) * 1.0
    y = rng.binomial(w.astype(int), special.expit(-1 + trend * np.linspace(0, 1, size))) * 1.0
    sums = np.column_stack([w, y, w * y.sum() / w.sum()])
    return sums, np.array([*sums.sum(axis=0), family.code, sign])


def log_likelihood(family, w, y, e):
    if family is GAUSSIAN:
        return -((y - e) ** 2) / (2 * w)
    return special.xlogy(y, e) + (special.xlogy(w - y, w - e) if family is BINOMIAL else -e)


def plain_gain(family, inside, totals):
    if totals[4] * (inside[1] - inside[2]) <= 0 or inside[0] >= totals[0]:
        return 0.0
    sides = (inside, totals[:3] - inside)
    return sum(log_likelihood(family, w, y, y) - log_likelihood(family, w, y, e) for w, y, e in sides)


@EVERY_FAMILY
@pytest.mark.parametrize("sign", [1, -1])
def test_a_gain_is_the_likelihood_won_in_the_wanted_direction(family, sign):
    sums, totals = made(family, 30, sign)
    expected = [plain_gain(family, row, totals) for row in sums]
    assert gains(sums, totals) == pytest.approx(expected, abs=1e-9)
    assert 0 < np.count_nonzero(expected) < 30


def test_bitset_gains_match_plain_sums():
    rng = np.random.default_rng(0)
    items, hits, raised = rng.random((6, 700)) < 0.6, rng.random(700) < 0.3, rng.random(700) < 0.5
    sums = np.column_stack([np.ones(700), hits, 0.25 + 0.1 * raised])
    totals, worth = (
        np.array([*sums.sum(axis=0), BINOMIAL.code, 1]),
        np.array([[1, 0, 0.25], [0, 1, 0], [0, 0, 0.1]]),
    )
    rules = [rule for length in (1, 2, 3) for rule in combinations(range(6), length)]
    population, out = np.array([[*rule, -1, -1][:3] for rule in rules], np.int32), np.empty(len(rules))
    score_rules(pack(items), pack(np.array([hits, raised])), worth, totals, population, out)
    assert out == pytest.approx(
        [plain_gain(BINOMIAL, items[list(r)].all(axis=0) @ sums, totals) for r in rules]
    )
    assert out.any()


@EVERY_FAMILY
def test_the_best_terms_match_a_search_of_all(family):
    sums, totals = made(family, 7, trend=1.5)
    histogram = np.zeros((2, 256, 3))
    histogram[:, :6], histogram[:, MISSING] = sums[[2, 3, 1, 4, 6, 5]], sums[0]
    costs, own = np.tile([1.0, 0.5, *np.arange(1, 9) / 10], (2, 1)), histogram[0, :6]
    nets, limits, chosen = best_terms(histogram, np.array([True, False]), np.array([6, 6]), costs, totals)
    above = [plain_gain(family, own[b:].sum(axis=0), totals) for b in range(1, 6)]
    assert (nets[0, AT_LEAST], limits[0, AT_LEAST]) == pytest.approx((max(above) - 1, np.argmax(above) + 1))
    assert nets[0, PRESENT] == pytest.approx(plain_gain(family, own.sum(axis=0), totals) - 0.5)
    assert nets[0, ABSENT] == nets[0, AMONG] == nets[1, AT_LEAST] == -np.inf
    sets = {
        members: plain_gain(family, own[list(members)].sum(axis=0), totals) - (min(k, 6 - k) or 6) / 10
        for k in range(1, 7)
        for members in combinations(range(6), k)
    }
    assert nets[1, AMONG] == pytest.approx(max(sets.values()))
    assert tuple(np.flatnonzero(chosen[1])) == max(sets, key=sets.get)


@EVERY_FAMILY
def test_a_graded_gain_is_that_of_a_fitted_slope_and_of_its_cover(family):
    sums, totals = made(family, LEVELS + 1, trend=2)
    (w, y, e), degrees = sums.T, np.linspace(0, 1, LEVELS + 1)

    def loss(fit):
        fitted = w * family.mean(family.link(e / w) + fit[0] + fit[1] * degrees)
        return -(log_likelihood(family, w, y, fitted) - log_likelihood(family, w, y, e)).sum()

    slope, cover = (
        -optimize.minimize(loss, [0, 0]).fun,
        plain_gain(family, sums[degrees >= 0.5].sum(axis=0), totals),
    )
    assert graded_gain(sums, totals) == pytest.approx((2 * slope + cover) / 3, rel=2e-3)
    assert graded_gain(sums, totals * [1, 1, 1, 1, -1]) == 0


def test_ramps_take_the_least_degree_of_their_limits():
    sums, totals = made(BINOMIAL, 64, trend=2)
    cells = np.column_stack(np.divmod(np.arange(64), 8)).astype(np.uint8)
    points = np.tile(np.arange(8.0)[:, None] + [0.1, 0.6], (2, 1, 1))
    ends = np.array([[[1, 6], [9, 5]], [[3.9, 4], [20, 19]]], float)
    expected = []
    for form in ends:
        ramps = [
            np.clip((points[k] - a) / (b - a), 0, 1).mean(axis=1)[cells[:, k]]
            for k, (a, b) in enumerate(form)
        ]
        by_level = np.zeros((LEVELS + 1, 3))
        np.add.at(by_level, (np.minimum(*ramps) * LEVELS + 0.5).astype(int), sums)
        expected.append(graded_gain(by_level, totals))
    assert ramp_gains(cells, sums, points, ends, totals) == pytest.approx(expected)
    assert min(expected) > 0
