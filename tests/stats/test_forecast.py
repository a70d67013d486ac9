"""The p-values of departures, against exact tails and against simulated noise."""

import numpy as np
import pytest
from scipy import stats

from streamefs.metrics.families import BINOMIAL, POISSON
from streamefs.stats.forecast import Series, departures
from streamefs.stream.changes.baselines import rest_move, smoothed_move


def last_step(family, w, y, stray):
    series = Series(family, w, y, np.ones((1, y.shape[1])), stray, tail=2)
    return departures(series, np.array([1]))


@pytest.mark.parametrize(("usual", "seen"), [(2, 14), (12, 0), (20, 3), (20, 50)])
def test_few_cases_get_the_evidence_of_the_exact_test(usual, seen):
    y = np.append(np.full(47, float(usual)), seen)[:, None]
    found = last_step(POISSON, np.ones_like(y), y, stray=0.005)
    given = stats.binom(int(y.sum()), 1 / len(y))
    exact = given.logsf(seen - 1) if seen > usual else given.logcdf(seen)
    assert found.evidence[0, 0] == pytest.approx(-exact, abs=0.5)


@pytest.mark.parametrize("stray", [0.0, 0.15])
def test_noise_reaches_an_evidence_no_more_often_than_that_says(stray):
    rng, w = np.random.default_rng(0), np.full((24, 3000), 400.0)
    y = rng.binomial(400, BINOMIAL.mean(-3 + rng.normal(0, stray, w.shape))).astype(float)
    # Each series is tested in the direction that it took, which doubles the chance.
    reached = (last_step(BINOMIAL, w, y, stray=0.1).evidence > np.log(200)).mean()
    assert 0.001 < reached < 0.014


def test_a_slow_move_that_no_step_proves_is_still_followed():
    rng, w = np.random.default_rng(0), np.full((48, 200), 500.0)
    truth = 0.25 * np.sin(np.arange(48) / 8)[:, None]
    y, level = rng.binomial(500, BINOMIAL.mean(-3.7 + truth), w.shape).astype(float), np.full(200, -3.7)
    alone, smoothed = (
        rest_move(BINOMIAL, w, y, level, 1.0)[0],
        smoothed_move(BINOMIAL, w, y, level, 1.0, 0.0)[0],
    )
    assert ((smoothed - truth) ** 2).mean() < 0.7 * ((alone - truth) ** 2).mean()
