"""The evaluator's kernels against numpy."""

import numpy as np
import pytest

from streamefs.data.table import Categories, Numbers, Table
from streamefs.fuzzy import Partition
from streamefs.kernels import compiled
from streamefs.rules import Condition, Evaluator
from tests.streams import degree


def made(seed, size):
    rng = np.random.default_rng(seed)
    columns = {name: Numbers(np.where(rng.random(size) < 0.1, np.nan, rng.random(size))) for name in "abcd"}
    table = Table(columns, Categories(rng.integers(0, 3, size).astype(np.int32), ("x", "y", "z")))
    partition = Partition((0.0, 0.5, 1.0), ("Low", "Medium", "High"))
    conditions = [Condition.of_labels(name, partition, [label]) for name in columns for label in range(3)]
    population = np.sort(rng.integers(0, len(conditions), (40, 6)), axis=1)
    population[rng.random(population.shape) < rng.random((40, 1))] = -1
    return table, conditions, population


def joined(values, conditions, rule, dnf):
    groups = {}
    for k in rule[rule >= 0]:
        groups.setdefault(conditions[k].column if dnf else k, []).append(values[k])
    return np.min([np.ones(len(values[0])), *(np.max(group, axis=0) for group in groups.values())], axis=0)


@pytest.mark.parametrize("dnf", [False, True])
@pytest.mark.parametrize(("seed", "size"), [(0, 1), (1, 64), (2, 1000), (3, 210_000)])
def test_population_counts_match_numpy(seed, size, dnf, monkeypatch):
    monkeypatch.setattr(compiled, "threads", lambda: 2)
    table, conditions, population = made(seed, size)
    evaluator = Evaluator(table, conditions, dnf=dnf)
    covers = [condition.cover(table) for condition in conditions]
    degrees = [degree(table.columns[c.column].values, c.trapezoids[0]) for c in conditions]
    crisp, fuzzy, bits = (
        evaluator.crisp(population),
        evaluator.fuzzy(population),
        evaluator.covers(population),
    )
    for k, rule in enumerate(population):
        cover = joined(covers, conditions, rule, dnf)
        assert crisp[k].tolist() == np.bincount(table.y, cover, 3).tolist()
        assert (bits[k] == evaluator.pack(cover > 0)).all()
        sums = np.bincount(table.y, joined(degrees, conditions, rule, dnf), 3)
        assert fuzzy[k] == pytest.approx(sums, abs=size**0.5 / 250)


def test_a_condition_that_does_not_exist_never_reaches_a_kernel():
    table, conditions, _ = made(0, 10)
    with pytest.raises(IndexError):
        Evaluator(table, conditions).crisp(np.array([[len(conditions)]]))
