from itertools import combinations

import numpy as np
import pytest

from streamefs.tuning.chc import Chc
from streamefs.tuning.support import SupportFitness, tune_as_hong, tune_laterally


def positions(seed, labels):
    rng = np.random.default_rng(seed)
    columns = rng.beta([[1], [0.6]], [[1], [6]], (2, 200)) * (labels - 1)
    return list(np.where(rng.random(columns.shape) < 0.05, np.nan, columns))


def plain_supports(values, centres, widths):
    last = len(centres) - 1
    return [
        np.nansum(np.interp(values, [centre - width, centre, centre + width], [k == 0, 1, k == last]))
        / len(values)
        for k, (centre, width) in enumerate(zip(centres, widths, strict=True))
    ]


@pytest.mark.parametrize("labels", [2, 3, 5])
def test_supports_are_mean_degrees_for_any_centres_and_widths(labels):
    columns, rng = positions(0, labels), np.random.default_rng(1)
    centres, widths = rng.uniform(-0.5, labels - 0.5, (6, 2, labels)), rng.uniform(0.05, 2, (6, 2, labels))
    expected = [list(map(plain_supports, columns, *each)) for each in zip(centres, widths, strict=True)]
    assert SupportFitness(columns, labels, 0).supports(centres, widths) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("labels", [2, 3, 5])
def test_the_fitness_of_shifted_labels_is_large_support_over_suitability(labels):
    columns, rng = positions(2, labels), np.random.default_rng(3)
    centres = np.arange(labels) + rng.uniform(-0.5, 0.5, (20, 2, labels))
    expected = []
    for chromosome in centres:
        support = suitability = 0
        for values, own in zip(columns, chromosome, strict=True):
            support += sum(each for each in plain_supports(values, own, [1] * labels) if each >= 0.15)
            suitability += 1 + sum(max((a + 1) - (b - 1), 1) - 1 for a, b in combinations(own, 2))
        expected.append(support / suitability)
    assert SupportFitness(columns, labels, 0.15)(centres, np.ones_like(centres)) == pytest.approx(expected)


def test_a_gap_between_labels_lowers_their_suitability():
    fitness = SupportFitness(positions(0, 3)[:1], 3, 0)
    # A tenth of each label's width apart, they leave 0.2 of the range of 2 uncovered.
    assert fitness.suitability(np.array([[[0.0, 1, 2]]]), np.full((1, 1, 3), 0.45)) == pytest.approx(1 / 0.9)


def test_both_searches_beat_even_labels_where_one_of_them_is_rare():
    fitness, rng = SupportFitness(positions(0, 3), 3, 0.3), np.random.default_rng(0)
    even, lateral, hong = (
        fitness(centres[None], widths[None])[0]
        for centres, widths in (
            fitness.untuned(),
            tune_laterally(fitness, Chc(evaluations=2000), rng),
            tune_as_hong(fitness, 50, 2000, rng),
        )
    )
    assert min(lateral, hong) > even + 0.05


def test_even_labels_stay_where_all_are_frequent():
    fitness = SupportFitness(positions(0, 3)[:1], 3, 0.01)
    centres, _ = tune_laterally(fitness, Chc(evaluations=2000), np.random.default_rng(0))
    assert centres.tolist() == [[0, 1, 2]]
