import math
from itertools import groupby

import numpy as np
import pandas as pd
import pytest

from streamefs.miners.evolutionary import operators as ops
from streamefs.miners.evolutionary.mesdif import spea2_fitness, truncated
from streamefs.miners.evolutionary.objectives import UNUSABLE
from streamefs.miners.evolutionary.space import RuleSpace
from tests.miners.classical.naive import task_of
from tests.miners.evolutionary.naive import dominates


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def space_of(dnf=False):
    """Eight columns of three labels."""
    frame = pd.DataFrame({f"x{k}": [0.0, 1.0] for k in range(8)}).assign(y=["a", "b"])
    return RuleSpace(task_of(frame), 3, "uniform", dnf=dnf)


def test_crossover_swaps_one_stretch_between_two_parents(rng):
    parents = np.repeat([[1] * 6, [2] * 6, [3] * 6], [2000, 2000, 1], axis=0)
    children = ops.cross(parents, 1.0, rng)
    assert (children[:2000] + children[2000:4000] == 3).all()
    assert children[-1].tolist() == [3] * 6
    assert all([gene for gene, _ in groupby(child)].count(2) <= 1 for child in children[:2000])
    # Every stretch of the six genes occurs, and the empty one.
    assert len(np.unique(children[:2000], axis=0)) == 21 + 1


@pytest.mark.parametrize("rate", [0.0, 0.6])
def test_crossover_happens_at_its_rate(rng, rate):
    parents = np.repeat([[1] * 200, [2] * 200], 2000, axis=0)
    assert (ops.cross(parents, rate, rng) != parents).any(axis=1).mean() == pytest.approx(rate, abs=0.03)


@pytest.mark.parametrize(("dnf", "values"), [(False, 4), (True, 7)])
def test_mutation_drops_a_column_half_the_time_and_else_draws_any_value(rng, dnf, values):
    genes = np.ones((20_000, 8), np.int64)
    shares = np.bincount(ops.mutate(genes, 0.2, space_of(dnf), rng).ravel()) / genes.size
    expected = np.full(values, 0.1 / values)
    expected[:2] += [0.1, 0.8]
    assert shares == pytest.approx(expected, abs=0.004)
    assert (genes == 1).all()


def test_a_biased_start_has_three_quarters_short_rules_and_no_empty_one(rng):
    genes = ops.biased_start(space_of(), 400, rng)
    lengths = np.count_nonzero(genes, axis=1)
    assert set(lengths[:300]) == {1, 2}
    assert set(lengths[300:]) == set(range(1, 9))
    assert all(set(column) == {0, 1, 2, 3} for column in genes.T)


@pytest.mark.parametrize("entrants", [1, 2, 3])
def test_a_tournament_is_won_by_the_best_entrant(rng, entrants):
    shares = np.bincount(ops.tournament(5, 50_000, rng, entrants)) / 50_000
    expected = [((5 - k) ** entrants - (4 - k) ** entrants) / 5**entrants for k in range(5)]
    assert shares == pytest.approx(expected, abs=0.01)


def test_each_token_goes_to_the_first_rule_that_covers_it(rng):
    covers, taken, expected = rng.random((12, 192)) < 0.2, set(), []
    for cover in covers:
        expected.append(len(set(np.flatnonzero(cover)) - taken))
        taken |= set(np.flatnonzero(cover))
    assert ops.tokens(np.packbits(covers, axis=1).view(np.uint64)).tolist() == expected


@pytest.mark.parametrize("values", [[0, 1, 2**40], [0.0, 0.5, 1.0, -2.0], [False, True]])
def test_distinct_rows_are_told_apart(rng, values):
    rows = rng.choice(values, (600, 5))
    assert ops.first_of_each(rows).tolist() == sorted(np.unique(rows, axis=0, return_index=True)[1])


def test_of_rules_with_equal_objectives_the_shortest_stays():
    rules = ops.Population(np.array([[1, 1], [0, 2], [3, 3]]), np.array([[1.0, 2.0], [1.0, 2.0], [2.0, 1.0]]))
    assert rules.one_per_score().genes.tolist() == [[0, 2], [3, 3]]


def test_a_front_holds_no_void_rule():
    assert not len(ops.Population(np.array([[1], [2]]), np.full((2, 2), UNUSABLE)).front())


@pytest.mark.parametrize("size", [1, 2, 30])
def test_spea2_fitness_is_the_dominators_strength_plus_density(rng, size):
    points = rng.integers(0, 9, (size, 2)) / 8
    strengths = [sum(dominates(a, b) for b in points) for a in points]
    expected = [
        sum(strength for strength, b in zip(strengths, points, strict=True) if dominates(b, a))
        + 1 / (sorted(math.dist(a, b) for b in points)[min(math.isqrt(size), size - 1)] + 2)
        for a in points
    ]
    assert spea2_fitness(points)[0] == pytest.approx(expected)


def test_truncation_removes_the_most_crowded_point_each_time(rng):
    points = rng.random((15, 2))
    kept = list(range(15))
    while len(kept) > 4:
        kept.remove(min(kept, key=lambda i: sorted(math.dist(points[i], points[j]) for j in kept)))
    assert truncated(spea2_fitness(points)[1], 4).tolist() == kept
