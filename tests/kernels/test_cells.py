"""The kernels that add up a cube's cells, against plain numpy."""

import numpy as np
import pytest

from streamefs.kernels.cells import add_up, level_and_spread, rake, step_sums
from streamefs.stats.layout import Layout

LAYOUT = Layout((3, 5, 4), pairs=((0, 1), (1, 2)))
GROUPS = [(), (0,), (1,), (2,), *LAYOUT.pairs]


def drawn_codes(size, rng):
    return np.array([rng.integers(values, size=size) for values in LAYOUT.sizes], np.int32)


def cells_of(codes, columns):
    return np.broadcast_to(LAYOUT.cells(*columns)[tuple(codes[list(columns)])], codes.shape[1])


def plain_sums(codes, values, groups=GROUPS):
    return sum(
        (np.bincount(cells_of(codes, g), values, LAYOUT.count) for g in groups), np.zeros(LAYOUT.count)
    )


@pytest.mark.parametrize("size", [0, 1, 500])
def test_each_signal_is_added_up_in_as_many_tables_as_its_depth(size):
    rng, depths = np.random.default_rng(size), np.array([4, 0, len(GROUPS), 1])
    codes, rows = drawn_codes(size, rng), rng.normal(size=(len(depths), 2, size))
    sums = np.zeros((len(depths), 3, LAYOUT.count))
    add_up(codes, LAYOUT.tables, depths, rows, sums)
    for own, (w, y), depth in zip(sums, rows, depths, strict=True):
        expected = [plain_sums(codes, values, GROUPS[:depth]) for values in (w, y, 0 * w)]
        np.testing.assert_allclose(own, expected, atol=1e-12)


def plain_rake(codes, weights, wanted):
    factors = np.ones(len(weights))
    for columns in GROUPS:
        cells = cells_of(codes, columns)
        has = np.bincount(cells, weights * factors, LAYOUT.count)
        fitted = (has > 0) & (wanted > 0)
        for cell in np.flatnonzero(fitted):
            factors[cells == cell] *= (wanted[cell] / wanted[fitted].sum()) / (has[cell] / has[fitted].sum())
    return factors


@pytest.mark.parametrize("size", [12, 500])
def test_raking_matches_proportional_fitting_where_cells_are_empty_or_unwanted(size):
    rng = np.random.default_rng(size)
    codes, weights = drawn_codes(size, rng), rng.random(size) * (rng.random(size) < 0.8)
    wanted = rng.random(LAYOUT.count) * (rng.random(LAYOUT.count) < 0.8)
    np.testing.assert_allclose(
        rake(codes, LAYOUT.tables, weights, wanted, False), plain_rake(codes, weights, wanted)
    )
    np.testing.assert_allclose(
        rake(codes, LAYOUT.tables, weights, wanted, True),
        plain_rake(codes, weights, wanted * plain_sums(codes, weights)),
    )


def test_raking_keeps_the_total_and_meets_the_last_table():
    rng = np.random.default_rng(0)
    codes, weights, wanted = drawn_codes(500, rng), rng.random(500), rng.random(LAYOUT.count)
    sums = plain_sums(codes, weights * rake(codes, LAYOUT.tables, weights, wanted, False))
    last = LAYOUT.cells(*GROUPS[-1])
    np.testing.assert_allclose(sums[last], weights.sum() * wanted[last] / wanted[last].sum())


def plain_level_and_spread(values, weights):
    level = np.average(values, weights=weights)
    return weights.sum(), level, np.average(abs(values - level), weights=weights)


def test_a_few_values_have_their_weighted_mean_and_mean_distance():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(5, 2, 30), rng.random(30)
    values[[3, 11, 20]] = np.nan, np.inf, -np.inf
    finite = np.isfinite(values)
    expected = plain_level_and_spread(values[finite], weights[finite])
    assert level_and_spread(values, weights) == pytest.approx(expected)


def test_the_extremes_of_a_hundred_values_are_drawn_in_to_the_third_from_each_end():
    rng = np.random.default_rng(0)
    values, weights = rng.standard_cauchy(100), rng.random(100)
    expected = plain_level_and_spread(values.clip(*np.sort(values)[[2, -3]]), weights)
    assert level_and_spread(values, weights) == pytest.approx(expected)


def test_wild_values_among_many_barely_move_the_level_and_spread():
    rng, weights = np.random.default_rng(0), np.ones(20_000)
    values = rng.normal(5, 2, len(weights))
    expected = plain_level_and_spread(values, weights)
    values[rng.choice(len(values), 20)] = np.finfo(float).max
    assert level_and_spread(values, weights) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("values", [[], [np.nan, np.inf]])
def test_a_column_without_finite_values_has_no_weight(values):
    assert level_and_spread(np.array(values, float), np.ones(len(values))) == (0, 0, 0)


def test_step_sums_match_bincount():
    rng = np.random.default_rng(0)
    steps, cover, arrays = np.sort(rng.choice([0, 1, 3, 4], 200)), rng.random(200) < 0.4, rng.random((3, 200))
    step_sums(steps, cover, *arrays, sums := np.zeros((3, 6)))
    assert np.allclose(sums, [np.bincount(steps, each * cover, 6) for each in arrays])
