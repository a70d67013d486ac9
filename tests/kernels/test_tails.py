"""A whole's usual departures, against numpy's quantile of a plain list."""

import numpy as np
import pytest

from streamefs.kernels.tails import mean_residual, usual_departure
from streamefs.stats.policy import Policy

POLICY = Policy()


def ring_of(residuals):
    ring = np.full(POLICY.tail_steps, np.nan, np.float32)
    for step, residual in enumerate(residuals):
        ring[step % len(ring)] = residual
    return ring


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("bottom", [np.inf, 3.0])
def test_the_usual_departure_is_a_quantile_of_the_means_of_neighbours(seed, bottom):
    rng = np.random.default_rng(seed)
    age, length, gap = int(rng.integers(90, 900)), 2 ** int(rng.integers(5)), int(rng.integers(40))
    residuals = np.where(rng.random(age) < 0.1, np.nan, rng.standard_t(3, age)).astype(np.float32)
    earlier = residuals[-POLICY.tail_steps : age - gap]
    earlier = earlier[~np.isnan(earlier)]
    means = np.convolve(earlier, np.full(length, 1 / length), "valid")
    falls = 1 / np.maximum(1 + means / bottom, 1e-9)
    distances = abs(means) * (falls / POLICY.deep_fall).clip(1, POLICY.deep_fall)
    found = usual_departure(ring_of(residuals), age, length, gap, bottom, POLICY.as_record[0])
    assert found == pytest.approx((np.quantile(distances, POLICY.tail_share), len(earlier)), rel=1e-5)
    lately = [*residuals[age - length + 1 :], 0.7]
    assert mean_residual(ring_of(residuals), age, length, 0.7) == pytest.approx(np.nanmean(lately), rel=1e-5)


def test_too_few_residuals_have_no_usual_departure():
    assert usual_departure(ring_of([1.0, 2.0]), 2, 4, 0, np.inf, POLICY.as_record[0]) == (0.0, 2)
