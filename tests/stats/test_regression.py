"""The model's fit, against a general optimiser and against closed forms."""

import numpy as np
import pytest
from scipy import optimize, special

from streamefs.metrics.families import BINOMIAL, GAUSSIAN, POISSON
from streamefs.metrics.response import Response
from streamefs.stats.baseline import Baseline
from streamefs.stats.regression import fit_effects

# For each family: a draw of a row's total, and minus its log likelihood, from its weight and level.
PLAIN = {
    BINOMIAL: (
        lambda rng, w, level: rng.binomial(w, special.expit(level)),
        lambda w, y, level: w * np.logaddexp(0, level) - y * level,
    ),
    POISSON: (
        lambda rng, w, level: rng.poisson(w * np.exp(level)),
        lambda w, y, level: w * np.exp(level) - y * level,
    ),
    GAUSSIAN: (
        lambda rng, w, level: rng.normal(w * level, w**0.5),
        lambda w, y, level: (y - w * level) ** 2 / (2 * w),
    ),
}
FAMILIES = pytest.mark.parametrize("family", PLAIN, ids=lambda family: family.name)


def drawn(family):
    rng = np.random.default_rng(0)
    degrees, w = np.vstack([rng.random((2, 3000)), rng.random(3000) < 0.2]), rng.integers(1, 5, 3000)
    y = PLAIN[family][0](rng, w, np.array([1.0, -0.5, 2.0]) @ degrees - 1)
    return Response(family, w * 1.0, y * 1.0), degrees


@FAMILIES
@pytest.mark.parametrize("start", [None, np.array([-4.0, 4.0, 0.0])])
def test_effects_have_the_highest_likelihood(family, start):
    response, degrees = drawn(family)
    best = optimize.minimize(
        lambda fit: PLAIN[family][1](response.w, response.y, fit[0] + fit[1:] @ degrees).mean(), np.zeros(4)
    )
    level, effects = fit_effects(response, degrees, start)
    assert [level, *effects] == pytest.approx(best.x, abs=0.005)


def test_a_rule_without_exceptions_has_a_finite_effect():
    cover = np.arange(1000) < 100.0
    _, (effect,) = fit_effects(Response(BINOMIAL, np.ones(1000), cover * 1.0), cover[None] * 1.0)
    assert 5 < effect < 20


def test_a_rule_given_twice_shares_its_effect():
    response, degrees = drawn(BINOMIAL)
    (once,), twice = fit_effects(response, degrees[2:])[1], fit_effects(response, degrees[[2, 2]])[1]
    assert twice == pytest.approx([once / 2] * 2, abs=0.005)


@FAMILIES
def test_a_baseline_expects_of_each_stratum_what_it_has(family):
    response, degrees = drawn(family)
    strata = degrees[2].astype(int)
    baseline = Baseline.fit(response, [strata], degrees[0])
    assert np.bincount(strata, baseline.e) == pytest.approx(np.bincount(strata, response.y), rel=0.005)
    levels = family.link(baseline.e / response.w) - degrees[0]
    assert [np.ptp(levels[strata == k]) for k in (0, 1)] == pytest.approx([0, 0], abs=1e-9)
