"""Counting a population of three-condition rules, beside numpy and the machine's memory bandwidth."""

import time
from unittest import mock

import numpy as np

from figures.measure import best, show
from streamefs.data.table import Categories, Numbers, Table
from streamefs.fuzzy import Partition
from streamefs.kernels import compiled
from streamefs.kernels.degrees import ONE
from streamefs.rules import Condition, Evaluator

RECORDS, COLUMNS, RULES = 100_000, 12, 2000


def with_numpy(degrees, by_class, population):
    return [np.minimum(np.minimum(degrees[a], degrees[b]), degrees[c]) @ by_class for a, b, c in population]


def on_threads(count, work, population):
    with mock.patch.object(compiled, "threads", lambda: count):
        return best(work, population, runs=20, clock=time.perf_counter)


def main():
    rng = np.random.default_rng(0)
    columns = {f"x{k}": Numbers(rng.random(RECORDS)) for k in range(COLUMNS)}
    table = Table(columns, Categories((rng.random(RECORDS) < 0.3).astype(np.int32), ("no", "yes")))
    partition = Partition.uniform(np.array([0.0, 1.0]), 5)
    conditions = [Condition.of_labels(name, partition, [k]) for name in columns for k in range(5)]
    population = np.array([5 * rng.permutation(COLUMNS)[:3] + rng.integers(0, 5, 3) for _ in range(RULES)])
    evaluator, degrees = Evaluator(table, conditions), np.array([c.degrees(table) / ONE for c in conditions])
    by_class = np.eye(2)[table.y].copy(order="F")
    assert np.allclose(with_numpy(degrees, by_class, population[:9]), evaluator.fuzzy(population[:9]), atol=2)

    work, peer = RECORDS * RULES, best(with_numpy, degrees, by_class, population)
    source = np.ones(2**26, np.uint64)
    bandwidth = source.nbytes / best(source.max)
    print(f"  numpy on float64: {work / peer / 1e9:.2f} billion records × rules a second")
    print(f"  one thread reads memory at {bandwidth / 1e9:.0f} GB/s")
    for name, count, size, goal in (
        ("8-bit degrees", evaluator.fuzzy, 3, 20),
        ("bitsets", evaluator.crisp, 3 / 8, 300),
    ):
        one, two = (on_threads(threads, count, population) for threads in (1, 2))
        print(
            f"  {name}: {work / one / 1e9:,.0f} billion a second, reading {work * size / one / 1e9:.0f} GB/s"
        )
        show(f"{name} against numpy", peer / one, least=goal)
        show(f"{name}, two threads against one", one / two, least=1.7)
