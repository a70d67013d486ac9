"""The families' kernels against `metrics.families`, and the evidence against scipy's normal tail."""

import numpy as np
import pytest
from scipy import stats

from streamefs.kernels.families import evidence, information_of, mean_of, moved_by, shift_of, squared_z
from streamefs.metrics.families import BINOMIAL, FAMILIES, GAUSSIAN, POISSON

EVERY_FAMILY = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


def drawn_sums():
    """Weights, responses and expected responses. Some have no case, and some nothing but cases."""
    rng = np.random.default_rng(0)
    w = rng.integers(1, 40, 200)
    return w * 1.0, rng.binomial(w, rng.beta(0.5, 0.5, 200)) * 1.0, w * rng.uniform(0.01, 0.99, 200)


def each(kernel, family, *arrays):
    return np.array([kernel(float(family.code), *row) for row in np.broadcast(*arrays)])


@EVERY_FAMILY
def test_the_mean_is_the_inverse_of_the_link(family):
    levels = np.linspace(-30, 30, 61)
    np.testing.assert_allclose(each(mean_of, family, levels), family.mean(levels))


@EVERY_FAMILY
def test_the_information_is_the_familys_variance(family):
    w, _, e = drawn_sums()
    np.testing.assert_allclose(each(information_of, family, w, e), family.variance(w, e))


@EVERY_FAMILY
@pytest.mark.parametrize("case", [1.0, 25.0])
def test_a_shift_is_the_familys_in_units_of_a_case(family, case):
    w, y, e = drawn_sums()
    shifts = each(shift_of, family, case * w, case * y, case * e, case / 2)
    np.testing.assert_allclose(shifts, family.shift(w, y, e))


@EVERY_FAMILY
def test_a_move_adds_to_the_level(family):
    w, _, e = drawn_sums()
    sizes = np.linspace(-8, 8, len(w))
    np.testing.assert_allclose(
        each(moved_by, family, w, e, sizes), w * family.mean(family.link(e / w) + sizes)
    )


@EVERY_FAMILY
def test_a_cell_without_records_has_no_information_shift_or_move(family):
    code = float(family.code)
    assert information_of(code, 0.0, 0.0) == 0
    assert shift_of(code, 0.0, 0.0, 0.0, 0.5) == 0
    assert moved_by(code, 0.0, 0.0, 1.0) == 0


@pytest.mark.parametrize(("family", "most"), [(BINOMIAL, 10), (POISSON, 1e300)], ids=["binomial", "poisson"])
def test_huge_levels_do_not_overflow(family, most):
    levels = np.array([-1e6, 1e6])
    for low, high in (10 * each(mean_of, family, levels), each(moved_by, family, 10.0, 3.0, levels)):
        assert 0 <= low < 1e-100
        assert 9.99 < high <= most


@pytest.mark.parametrize("variance", [0.0, 0.01, 4.0])
def test_a_gaussian_z_score_has_the_variance_of_sampling_plus_that_of_the_level(variance):
    w, y, e = drawn_sums()
    sizes, gains = GAUSSIAN.shift(w, y, e), GAUSSIAN.deviance(w, y, e)
    squares = [squared_z(gain, size, variance) for gain, size in zip(gains, sizes, strict=True)]
    np.testing.assert_allclose(squares, sizes**2 / (1 / w + variance))


@pytest.mark.parametrize(("z", "within"), [(0, 0), (1, 0.2), (3, 0.06), (5, 0.03), (30, 0.001)])
def test_the_evidence_is_just_under_minus_the_log_of_the_two_sided_p_value(z, within):
    exact = -np.log(2) - stats.norm.logsf(z)
    # Sampling and the level each give half of a variance of 1.
    assert exact - within <= evidence(float(z**2), float(z), 0.5) <= exact
