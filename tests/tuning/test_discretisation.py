import math
from collections import Counter

import numpy as np
import pytest

from streamefs.tuning.discretisation import cuts_near, entropy_cuts


def entropy(pairs):
    return -sum(n / len(pairs) * math.log2(n / len(pairs)) for n in Counter(y for _, y in pairs).values())


def plain_splits(pairs, tight):
    """The number of records below each accepted cut."""
    size = len(pairs)
    options = [k for k in range(1, size) if pairs[k - 1][0] < pairs[k][0]]
    if not options:
        return []
    k = min(options, key=lambda k: round(k * entropy(pairs[:k]) + (size - k) * entropy(pairs[k:]), 9))
    left, right = pairs[:k], pairs[k:]
    gain = entropy(pairs) - (k * entropy(left) + (size - k) * entropy(right)) / size
    whole, first, second = (len({y for _, y in part}) for part in (pairs, left, right))
    delta = math.log2(3**whole - 2) - whole * entropy(pairs) + first * entropy(left) + second * entropy(right)
    if gain <= (math.log2(len(options) if tight else size - 1) + delta) / size:
        return []
    return [*plain_splits(left, tight), k, *(k + later for later in plain_splits(right, tight))]


@pytest.mark.parametrize("tight", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_cuts_equal_the_paper_definition(seed, tight):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=150).round(1)
    y = np.digitize(x + rng.normal(0, 0.1 + seed / 12, 150), [-0.5, 0.6]).astype(np.int32)
    expected = plain_splits(sorted(zip(x, y, strict=True)), tight)
    assert [(x < cut).sum() for cut in entropy_cuts(x, y, tight=tight)] == expected


def test_a_cut_is_round_and_missing_values_are_left_out():
    x = np.array([1.0, 2.0, 9.7, np.nan, 10.4, 11.0, np.inf] * 10)
    assert entropy_cuts(x, np.array([0, 0, 0, 1, 1, 1, 1] * 10, np.int32)) == [10.0]


def test_noise_and_empty_columns_get_no_cut():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=500).astype(np.int32)
    assert entropy_cuts(rng.random(500), y) == entropy_cuts(np.full(500, np.nan), y) == []


def test_near_cuts_are_distinct_and_part_something():
    assert cuts_near(np.array([1.0, 1.0, 2.0, 7.3]), [0, 1, 1.2, 1.9, 6.123, 8]) == [1.5, 5.0]
