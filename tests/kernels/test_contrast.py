"""The tests behind every p-value, against scipy and plain formulas."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

from streamefs.kernels.contrast import (
    count_cells,
    dependence,
    exact_tail,
    fourfold,
    log_likelihood,
    moments_of,
)
from streamefs.kernels.strata import cover_sums, dither
from streamefs.rules.significance import Outcomes


def made(seed, size=2000, splits=2):
    rng = np.random.default_rng(seed)
    levels = [rng.integers(0, 3, size).astype(np.uint8) for _ in range(splits)]
    cover, hits = np.repeat(rng.random(size // 10) < 0.3, 10), rng.random(size) < 0.3
    strata = np.unique(np.array([np.zeros(size), *levels]).T, axis=0, return_inverse=True)[1]
    return Outcomes.of(hits, np.arange(size)).given(levels), cover, rng.random(size) < 0.8, strata


def tables_of(cover, within, hits, strata):
    tables = np.zeros((strata.max() + 1, 2, 2), np.int64)
    np.add.at(tables, (strata, cover * 1, hits * 1), within)
    return tables


@pytest.mark.parametrize("splits", [0, 2, 4, 9])
def test_strata_and_their_counts_match_numpy(splits):
    outcomes, cover, within, strata = made(splits, splits=splits)
    expected = tables_of(cover, within, outcomes.hits, strata)
    found = outcomes.test(cover, within).tables
    assert sorted(t.tolist() for t in found if t.any()) == sorted(t.tolist() for t in expected if t.any())
    rates = (np.bincount(strata, outcomes.hits) / np.bincount(strata))[strata]
    assert outcomes.expected() == pytest.approx(rates)
    sums = cover.sum(), (cover & outcomes.hits).sum(), rates[cover].sum()
    assert cover_sums(cover, outcomes.cells, outcomes.rates) == pytest.approx(sums)


def test_dithering_keeps_each_stratums_sum():
    outcomes, *_ = made(0)
    levels, out = outcomes.rates * 7, np.empty(2000, np.uint8)
    dither(outcomes.cells, levels, out)
    assert np.bincount(outcomes.cells // 4, out - levels[outcomes.cells // 4]) == pytest.approx(0, abs=0.51)


@pytest.mark.parametrize("seed", range(5))
def test_the_exact_tail_and_the_moments_match_scipy(seed):
    tables = np.random.default_rng(seed).integers(1, 12, (3, 2, 2))
    laws = [stats.hypergeom(t.sum(), t[:, 1].sum(), t[1].sum()) for t in tables]
    chances = np.ones(1)
    for law in laws:
        chances = np.convolve(chances, law.pmf(np.arange(25)))
    observed = tables[:, 1, 1].sum()
    assert math.exp(exact_tail(tables)) == pytest.approx(chances[observed:].sum())
    excess, variance, third, _, _ = moments_of(tables)
    assert excess == pytest.approx(observed - sum(law.mean() for law in laws))
    assert variance == pytest.approx(sum(law.var() for law in laws))
    assert third == pytest.approx(sum(law.stats("s") * law.std() ** 3 for law in laws), abs=1e-9)


def test_the_odds_ratio_is_mantel_and_haenszels():
    tables = np.array([[[8000, 2000], [500, 500]], [[900, 100], [9000, 4000]]])
    assert math.exp(moments_of(tables)[3]) == pytest.approx(4, rel=0.01)


def test_the_large_sample_tail_is_close_to_the_exact_one():
    hits = np.arange(100_000) % 50 == 0
    cover = np.arange(100_000) < 2000
    cover[np.flatnonzero(hits)[100:150]] = True
    exact = stats.hypergeom.logsf((cover & hits).sum() - 1, len(hits), hits.sum(), cover.sum())
    assert exact <= Outcomes.of(hits, None).test(cover).log_p <= 0.9 * exact


@pytest.mark.parametrize("log_odds", [0.0, 0.7, -1.5])
def test_the_likelihood_is_that_of_a_fitted_base_rate(log_odds):
    table = np.array([[70, 20], [15, 25]])

    def fitted(shift):
        def loss(base):
            rates = 1 / (1 + np.exp(-base - np.array([0, shift])))
            return -(table[:, 1] * np.log(rates) + table[:, 0] * np.log(1 - rates)).sum()

        return -optimize.minimize_scalar(loss).fun

    ratio = log_likelihood(table[None], log_odds) - log_likelihood(table[None], 0.3)
    assert ratio == pytest.approx(fitted(log_odds) - fitted(0.3))


def test_the_variance_between_blocks_matches_numpy():
    outcomes, cover, within, strata = made(1, size=3200)
    cover = np.random.default_rng(5).permutation(cover)
    counts = count_cells(cover, within, outcomes.cells, outcomes.size, np.arange(0, 3201, 25))
    inflation, spanned, design = dependence(counts, fourfold(counts))

    def centred(flags):
        return (flags - (np.bincount(strata, flags & within) / np.bincount(strata, within))[strata]) * within

    c, r = centred(cover), centred(outcomes.hits)
    residuals = c * r - (c @ r) / (c @ c) * c * c
    weights, blocks = (c * c).reshape(32, -1).sum(axis=1), residuals.reshape(32, -1).sum(axis=1)
    assert spanned == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert inflation == pytest.approx(blocks @ blocks / (residuals @ residuals) * spanned / (spanned - 1))
    assert design == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("run", [1, 100, 1000])
def test_records_that_come_in_runs_keep_the_error_rate(run):
    rng, time, passed = np.random.default_rng(run), np.arange(10_000), 0
    for _ in range(400):
        cover = np.repeat(rng.random(len(time) // run) < 0.2, run)
        hits = rng.random(len(time)) < np.repeat(rng.beta(2, 12, 20), 500)
        passed += Outcomes.of(hits, time).test(cover).log_p < math.log(0.01)
    assert passed <= 10
