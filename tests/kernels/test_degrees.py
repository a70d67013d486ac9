import numpy as np
import pytest

from streamefs.data.table import Categories, Numbers, Table
from streamefs.fuzzy import Partition
from streamefs.kernels.degrees import ONE, degree_step, tally_categories, tally_labels, tally_weighted_labels
from streamefs.rules import Condition, Rule
from tests.streams import degree

RNG = np.random.default_rng(0)
VALUES = np.concatenate([RNG.normal(size=5000).round(1), [np.nan, np.inf, -np.inf, 1e308]])


def classes(count):
    return RNG.integers(-1, count, len(VALUES)).astype(np.int32)


@pytest.mark.parametrize("count", [1, 2, 9])
@pytest.mark.parametrize(
    "trapezoid",
    [(-1, 0, 0.5, 2), (0, 1, None, None), (None, None, -1, 1), (0.5, 0.5, 1, 1), (None, None, None, None)],
)
def test_a_rules_tally_matches_numpy(trapezoid, count):
    y, condition = classes(count), Condition("x", ((0.0, 1.0),), (trapezoid,))
    table = Table({"x": Numbers(VALUES)}, Categories(y, tuple("abcdefghi"[:count])))
    expected = degree(VALUES, trapezoid)
    assert condition.degrees(table) / ONE == pytest.approx(expected, abs=1 / ONE)
    assert [condition.degree(x) for x in VALUES[-50:]] == pytest.approx(expected[-50:])
    covered, sums = Rule((condition,), "a").tally(table).T
    assert covered.tolist() == [((VALUES >= 0) & (VALUES < 1) & (y == k)).sum() for k in range(count)]
    assert sums / ONE == pytest.approx([expected[y == k].sum() for k in range(count)], abs=0.05)


@pytest.mark.parametrize("count", [1, 2, 9])
@pytest.mark.parametrize("centres", [(0.0,), (-1.0, 1.0), (-2.0, -0.5, 0.0, 0.3, 2.5)])
def test_label_sums_match_numpy(centres, count):
    y, partition = classes(count), Partition(centres, tuple(map(str, centres)))
    sums = np.zeros((count, len(centres)), np.int64)
    tally_labels(VALUES, np.array(centres), y, sums)
    for label in range(len(centres)):
        expected = degree(VALUES, partition.trapezoid(label))
        assert sums[:, label] / ONE == pytest.approx([expected[y == k].sum() for k in range(count)], abs=0.05)
    assert sums.sum() == ONE * ((y >= 0) & ~np.isnan(VALUES)).sum()


@pytest.mark.parametrize("centres", [(0.0,), (-2.0, -0.5, 0.0, 0.3, 2.5)])
def test_weighted_label_sums_equal_those_of_the_repeated_records(centres):
    y, weights = classes(3), RNG.integers(0, 6, len(VALUES))
    weighted, repeated = np.zeros((2, 3, len(centres)), np.int64)
    tally_weighted_labels(VALUES, np.array(centres), y, weights, weighted, degree_step(weights))
    tally_labels(VALUES.repeat(weights), np.array(centres), y.repeat(weights), repeated)
    assert weighted.tolist() == repeated.tolist()
    assert weighted.sum() == ONE * weights[(y >= 0) & ~np.isnan(VALUES)].sum()


def test_label_sums_of_fractional_weights_are_the_same_in_any_order():
    y, centres = classes(3), np.array([-2.0, 0.0, 2.5])
    weights = RNG.integers(1, 2**38, len(VALUES)) / 2**20
    forward, backward = np.zeros((2, 3, 3))
    tally_weighted_labels(VALUES, centres, y, weights, forward, degree_step(weights))
    tally_weighted_labels(VALUES[::-1], centres, y[::-1], weights[::-1], backward, degree_step(weights))
    assert forward.tolist() == backward.tolist()
    assert forward.sum() == pytest.approx(ONE * weights[(y >= 0) & ~np.isnan(VALUES)].sum())


def test_category_counts_match_numpy():
    y, codes, counts = classes(3), classes(5), np.zeros((4, 6), np.int64)
    tally_categories(codes, y, counts)
    assert counts.ravel().tolist() == np.bincount((y + 1) * 6 + codes + 1).tolist()
