"""CHC, and the breeding of `efs`."""

import numpy as np
import pytest

from streamefs.kernels.breeding import DRAWS, breed, is_new
from streamefs.kernels.chc import gray_distance, mate
from streamefs.tuning.chc import Chc

RNG = np.random.default_rng(0)


def test_the_gray_distance_matches_bit_strings():
    def gray(genes):
        return "".join(f"{(n := int((gene + 0.5) * 256)) ^ (n >> 1):08b}" for gene in genes)

    for x, y in RNG.random((20, 2, 3)) - 0.5:
        assert gray_distance(x, y, 8) == sum(a != b for a, b in zip(gray(x), gray(y), strict=True))


def test_only_unlike_parents_mate_and_children_follow_pcblx():
    parents, draws = np.array([[0.1, 0.1], [0.1, 0.1], [-0.4, 0.3], [0.0, 0.2]]), RNG.random((4, 2))
    reach = np.array([0.4, 0.1])
    low = np.maximum(parents[2:] - reach, -0.5)
    assert mate(parents, np.arange(4), 1.0, 8, draws) == pytest.approx(
        low + draws[:2] * (parents[2:] + reach - low)
    )


def test_chc_restarts_until_it_finds_the_highest_of_many_peaks():
    peak, spent = np.array([0.31, -0.42]), []

    def fitness(genes):
        assert ((genes >= -0.5) & (genes < 0.5)).all()
        spent.append(len(genes))
        return (np.cos(60 * (genes - peak)) - 8 * (genes - peak) ** 2).sum(axis=1)

    assert Chc(20, 4000).maximise(fitness, 2, np.random.default_rng(0)) == pytest.approx(peak, abs=0.005)
    assert 4000 <= sum(spent) < 4020


def test_chc_leaves_labels_alone_where_nothing_is_better():
    assert not Chc(10, 200).maximise(lambda genes: np.zeros(len(genes)), 3, RNG).any()


def test_the_table_of_seen_rules_matches_a_set():
    seen, known = np.zeros(401, np.int64), set()
    for rule in RNG.integers(-1, 5, (200, 3)).astype(np.int32):
        assert is_new(rule, seen) == (tuple(rule) not in known)
        known.add(tuple(rule))


def test_children_are_new_sorted_rules_with_one_item_a_slot():
    parents, slots = np.array([[0, 4, -1], [7, -1, -1], [2, 5, 11]], np.int32), np.arange(12) // 3
    children = breed(parents, slots, np.array([1, 9]), np.zeros(1001, np.int64), RNG.random((300, DRAWS)))
    assert 50 < len(children) == len({tuple(child) for child in children})
    for child in children.tolist():
        items = [item for item in child if item >= 0]
        assert child == [*sorted(items), -1, -1][:3]
        assert len(set(slots[items])) == len(items) > 0
