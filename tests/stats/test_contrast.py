"""The test of one rule, against textbook formulas and against noise."""

import numpy as np
import pytest
from scipy import signal, special, stats

from streamefs.metrics.families import BINOMIAL
from streamefs.metrics.response import Response
from streamefs.stats import contrast
from streamefs.stats.baseline import Baseline


def baseline(y, groups=(), ordered=False):
    time = np.arange(len(y)) if ordered else None
    return Baseline.fit(Response(BINOMIAL, np.ones(len(y)), y * 1.0, time=time), groups)


def wander(rng, size):
    series = signal.lfilter([1.0], [1.0, -0.995], rng.normal(size=size))
    return (series - series.mean()) / series.std()


def test_a_cover_has_the_score_and_variance_of_mantel_and_haenszel():
    rng = np.random.default_rng(0)
    strata = rng.integers(0, 3, 6000)
    cover = rng.random(6000) < 0.2 + 0.2 * strata
    y = rng.random(6000) < special.expit(strata - 2 + 0.3 * cover)
    score = variance = 0.0
    for k in range(3):
        inside, cases = cover[strata == k], y[strata == k]
        score += (inside & cases).sum() - inside.sum() * cases.mean()
        variance += len(cases) * inside.var() * cases.var()
    found = contrast.test(baseline(y, [strata]), cover)
    assert (found.score, found.information) == pytest.approx((score, variance), rel=0.03)
    assert found.independent_effect == pytest.approx(score / variance)
    assert found.z == pytest.approx(score / variance**0.5, rel=0.02)


def test_degrees_get_the_trend_test_of_cochran_and_armitage():
    rng = np.random.default_rng(0)
    degrees = rng.random(5000)
    y = rng.random(5000) < 0.4 + 0.1 * degrees
    expected = np.corrcoef(degrees, y)[0, 1] * 5000**0.5
    assert contrast.test(baseline(y), degrees).z == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("cells", [(8, 2, 5, 40), (3, 0, 1, 900), (30, 20, 25, 60)])
def test_few_cases_get_fishers_exact_test(cells):
    cover, y = np.repeat([True, True, False, False], cells), np.repeat([1, 0, 1, 0], cells)
    exact = stats.fisher_exact(np.reshape(cells, (2, 2)), alternative="greater").pvalue
    assert np.exp(contrast.log_tail(contrast.test(baseline(y), cover).z)) == pytest.approx(exact)


def test_a_cover_of_everything_or_nothing_says_nothing():
    y = np.arange(100) % 2
    assert {contrast.test(baseline(y), np.full(100, flag)) for flag in (True, False)} == {contrast.Evidence()}


def test_later_scores_equal_tests_of_the_later_records():
    rng = np.random.default_rng(0)
    cover, y = rng.random(4000) < 0.3, rng.random(4000) < 0.2
    starts = np.array([0, 1000, 3500])
    scores, _ = contrast.later_scores(baseline(y), cover, starts)
    assert scores == pytest.approx([(cover[k:] - cover[k:].mean()) @ y[k:] for k in starts])


def test_a_cover_and_a_rate_that_wander_apart_are_seldom_significant():
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        y = rng.random(8000) < special.expit(wander(rng, 8000) - 1)
        found.append(contrast.test(baseline(y, ordered=True), wander(rng, 8000) > 0))
    limit = stats.norm.isf(0.01)
    assert sum(each.independent_z > limit for each in found) > 40
    assert sum(each.z > limit for each in found) <= 5


def test_repeated_records_count_about_once():
    rng = np.random.default_rng(0)
    cover = rng.random(4000) < 0.3
    y = rng.random(4000) < 0.2 + 0.1 * cover
    once, repeated = (contrast.test(baseline(y.repeat(k), ordered=True), cover.repeat(k)) for k in (1, 4))
    assert repeated.independent_z == pytest.approx(2 * once.independent_z, rel=0.01)
    assert repeated.z == pytest.approx(once.z, rel=0.2)


def test_only_a_cover_that_wanders_comes_in_runs():
    rng = np.random.default_rng(0)
    ordered = baseline(rng.random(8000) < 0.2, ordered=True)
    assert contrast.comes_in_runs(ordered, wander(rng, 8000) > 0)
    assert not contrast.comes_in_runs(ordered, rng.random(8000) < 0.5)


def test_a_small_side_whose_entities_happen_to_have_no_case_is_seldom_significant():
    rng, entity, found = np.random.default_rng(0), np.arange(300).repeat(20), []
    for _ in range(200):
        y = rng.random(len(entity)) < 0.5 * (rng.random(300) < 0.1)[entity]
        fitted = Baseline.fit(Response(BINOMIAL, np.ones(len(y)), y * 1.0, entity=entity + 1))
        found.append(contrast.test(fitted, (rng.random(300) < 0.9)[entity]).z)
    assert sum(z > stats.norm.isf(0.001) for z in found) <= 1
