"""`lcmine`, `cepmine`, `ep-rf` and `fepm`: emerging patterns from the paths of many decision trees."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Codes, Flags
from streamefs.miners.classical import options
from streamefs.miners.classical.contrast import (
    HOW_TO_NARROW,
    Contrast,
    Ranked,
    describe,
    distinct,
    stacked,
    strongest,
)
from streamefs.miners.classical.emerging import OWN_RECORDS, wanted_growth
from streamefs.miners.classical.forest import Forest, Limits, Nodes
from streamefs.miners.classical.splits import Splits, partitions_for_hedges, splits_of
from streamefs.miners.even_labels import found_on
from streamefs.miners.parameters import parameter
from streamefs.miners.progress import between
from streamefs.miners.protocol import Found, StatefulMiner, Task
from streamefs.rules import Rule, filters
from streamefs.rules.condition import HEDGES

Grown = Iterator[tuple[Nodes, Flags]]

_WEIGHTS_AT_ONCE = 1 << 22
_COVERS_AT_ONCE = 64
# The share of the work that lies in growing the trees.
_GROWING = 0.9


@dataclass(frozen=True)
class TreeMiner(ABC):
    """Grows trees by information gain, and keeps the most general of the paths that are emerging patterns.

    A node's best splits are those of different columns. A numeric column offers up to 31 thresholds.
    """

    growth_rate: float = options.growth_rate(10.0)
    min_support: float = options.min_support(0.01, OWN_RECORDS)
    conditions: int = options.conditions(5)
    depth: int = parameter(10, "The most splits on a path.", least=1, most=50)
    max_patterns: int = options.max_patterns(1000)
    max_work: int = parameter(100_000, "The most nodes that are split, in all trees.", least=1, most=10**7)

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        limits = Limits(self.growth_rate, self.min_support, self.conditions, self.depth, self.max_work)
        forest = Forest(
            replace(task, progress=between(task.progress, 0, _GROWING)), self.splits(task), limits
        )
        task = replace(task, progress=between(task.progress, _GROWING, 1))
        grown = []
        for nodes, emerging in self.grow(forest, rng):
            rows = emerging.any(axis=1)
            grown.append((nodes.paths[rows], emerging[rows]))

        def search(contrast: Contrast) -> Ranked:
            if forest.nodes_left < 0:
                contrast.remarks.append(
                    f"the result is partial, as the trees reached max_work. "
                    f"{HOW_TO_NARROW}, or raise max_work."
                )
            paths = stacked([paths[emerging[:, contrast.label]] for paths, emerging in grown])
            best = strongest(contrast, self.trimmed(forest, paths, contrast.label), self.max_patterns)
            scores = {rule: score for score, rule in contrast.ranked(best.patterns, best.qualities)}
            return [(scores[rule], rule) for rule in filters.minimal(list(scores))]

        return describe(
            task, forest.items, search, wanted_growth(self.min_support, self.growth_rate), forest.evaluator
        )

    def splits(self, task: Task) -> dict[str, Splits]:
        return splits_of(task)

    @abstractmethod
    def grow(self, forest: Forest, rng: Generator) -> Grown: ...

    def trimmed(self, forest: Forest, paths: Codes, label: int) -> Codes:
        return paths


@dataclass(frozen=True)
class Lcmine(TreeMiner):
    """Emerging patterns from diverse trees, which take the second, third and later best splits too.

    LCMine (García-Borroto et al., 2010). A `variability` of 5 takes each of the 5 best splits at the root,
    then 4, 3 and 2, and after that the best: 120 trees, whose common nodes are grown once.
    """

    variability: int = parameter(5, "Splits tried at the root; one fewer at each depth.", least=1, most=10)

    def grow(self, forest: Forest, rng: Generator) -> Grown:
        weights = np.ones((1, len(forest.evaluator.records)))
        return forest.grow(weights, lambda depth: max(self.variability - depth, 1))


@dataclass(frozen=True)
class Fepm(Lcmine, StatefulMiner):
    """Fuzzy emerging patterns with hedges, from diverse fuzzy trees.

    FEPM (García-Borroto, Martínez-Trinidad and Carrasco-Ochoa, 2011) is LCMine on uniform labels: a split has
    a branch for each label, plain or under one hedge. A pattern has to reach `growth_rate` on its degrees,
    as in the paper, and also on the records that it covers, so that its counts bear it out.
    """

    labels: int = parameter(4, "Labels for each numeric column.", least=2, most=9)
    hedges: tuple[str, ...] = parameter(tuple(HEDGES), "The hedges to try.", choices=tuple(HEDGES))

    def splits(self, task: Task) -> dict[str, Splits]:
        return splits_of(task, self.labels, self.hedges)

    def search(self, task: Task, rng: Generator) -> Found:
        return found_on(partitions_for_hedges(task, self.labels), self.mine(task, rng))


@dataclass(frozen=True)
class Cepmine(TreeMiner):
    """Emerging patterns from a series of trees, each weighted towards the records that have few patterns.

    CEPM (García-Borroto et al., 2010). Each column's best split yields patterns, even if it isn't chosen,
    where a branch has at most one exception. Here a record that n patterns of its class cover then weighs
    1 / (n + 1). The series ends with a tree that finds nothing new.
    """

    trees: int = parameter(100, "The most trees.", least=1, most=10_000)

    def grow(self, forest: Forest, rng: Generator) -> Grown:
        evaluator = forest.evaluator
        covered = np.zeros(len(evaluator.records))
        seen: set[tuple[int, tuple[int, ...]]] = set()
        for _ in range(self.trees):
            levels = list(forest.grow(1 / (covered[None] + 1), runners_up=True))
            yield from levels
            before = len(seen)
            for label, (start, stop) in enumerate(pairwise(evaluator.edges)):
                found = {
                    tuple(path)
                    for nodes, emerging in levels
                    for path in nodes.paths[emerging[:, label]].tolist()
                }
                new = stacked([np.array([path]) for path in found if (label, path) not in seen])
                seen |= {(label, path) for path in found}
                for k in range(0, len(new), _COVERS_AT_ONCE):
                    covers = evaluator.covers(new[k : k + _COVERS_AT_ONCE])[:, start:stop].copy()
                    covered[start * 64 : stop * 64] += np.unpackbits(
                        covers.view(np.uint8), 1, bitorder="little"
                    ).sum(0)
            if len(seen) == before:
                return


@dataclass(frozen=True)
class EpRf(TreeMiner):
    """Emerging patterns from a random forest.

    Each tree has a bootstrap sample, and each node log₂(columns) + 1 random columns. As García-Vico et al.
    (2018) describe it, EP-RF then mines borders within the leaves; here each emerging path is taken to the
    left border, by dropping the conditions that it can do without.
    """

    trees: int = parameter(100, "Trees in the forest.", least=1, most=10_000)

    def grow(self, forest: Forest, rng: Generator) -> Grown:
        size = len(forest.evaluator.table)

        def offered(nodes: int) -> Flags:
            return rng.random((nodes, forest.columns)).argsort(axis=1) < forest.columns.bit_length()

        batch = _WEIGHTS_AT_ONCE // (size + 1) + 1
        for start in range(0, self.trees, batch):
            samples = (rng.integers(size, size=size) for _ in range(min(batch, self.trees - start)))
            weights = [forest.evaluator.arrange(np.bincount(rows, minlength=size)) for rows in samples]
            yield from forest.grow(np.array(weights, np.float64), offered=offered)

    def trimmed(self, forest: Forest, paths: Codes, label: int) -> Codes:
        paths, dropped = paths[distinct(paths)], True
        while dropped:
            dropped = False
            for position in range(paths.shape[1]):
                rows = np.flatnonzero(paths[:, position] >= 0)
                shorter = paths[rows]
                shorter[:, position] = -1
                spare = rows[forest.emerging(shorter, forest.evaluator.crisp(shorter))[:, label]]
                paths[spare, position] = -1
                dropped |= bool(len(spare))
        return np.sort(paths, axis=1)
