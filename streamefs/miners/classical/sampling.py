"""`sampling`: nearly the best subgroups, from a sample of a size that guarantees how nearly."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from streamefs.data.table import Table
from streamefs.miners.classical import options
from streamefs.miners.classical.contrast import Contrast, Ranked, describe
from streamefs.miners.classical.exhaustive import top_patterns
from streamefs.miners.classical.items import Items, items_of
from streamefs.miners.classical.lattice import Lattice
from streamefs.miners.parameters import parameter
from streamefs.miners.protocol import Task
from streamefs.rules import Evaluator, Rule


@dataclass(frozen=True)
class Sampling:
    """Nearly the best subgroups of a huge table, from a sample, with a guaranteed error bound.

    Except with probability `risk`, no subgroup that is left out beats a returned one by more than `error`
    on the whole table (Scheffer and Wrobel, 2002). Their sample grows step by step; this one is drawn at
    once, from the class and from the rest alike, at the size for which Hoeffding's inequality puts every
    possible subgroup within half of `error`. The rules are then counted and ordered on all records.
    """

    error: float = parameter(0.02, "By how much a rule that is left out may be better.", least=1e-6, most=1)
    risk: float = parameter(0.05, "The chance that the bound fails.", least=1e-12, most=0.5)
    rules: int = options.rules(10)
    conditions: int = options.conditions(3)
    quality: str = parameter("wracc", "What makes a rule good.", choices=("wracc", "support_difference"))
    numbers: str = options.numbers("thresholds")
    max_work: int = options.max_work()

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        items = items_of(task, self.numbers)

        def search(whole: Contrast) -> Ranked:
            size = self.sample_size(items, whole.own / len(task.table), len(task.classes))
            sample = _sample(task.table, whole.outcome, size, rng)
            contrast = replace(whole, evaluator=Evaluator(sample, items.conditions))
            # Whatever the class shares in the sample, this orders subgroups as WRAcc does on the whole table.
            best = top_patterns(
                Lattice(contrast, 1, self.conditions, self.max_work), "support_difference", self.rules
            )
            rules = [items.rule(row, whole.outcome).counted(task.table) for row in best.patterns.tolist()]
            scored = [(rule.measures[self.quality] or 0.0, rule) for rule in rules]
            if len(sample) < len(task.table):
                whole.remarks.append(f"searched a sample of {len(sample):,} of {len(task.table):,} records.")
            return sorted((pair for pair in scored if pair[0] > 1e-12), key=lambda pair: -pair[0])

        return describe(task, items, search, "in which it is more common than elsewhere.")

    def sample_size(self, items: Items, share: float, classes: int) -> int:
        """The records to draw from a class that has this share, and as many from the rest."""
        scale = share * (1 - share) if self.quality == "wracc" else 1.0
        tests = _log_patterns(items, self.conditions) + math.log(2 * classes / self.risk)
        return math.ceil(tests * (2 * scale / self.error) ** 2)


def _log_patterns(items: Items, longest: int) -> float:
    """The log of the number of patterns."""
    sizes = np.bincount(items.columns).tolist()
    ways = [1] + [0] * min(longest or len(sizes), len(sizes))
    for size in sizes:
        ways = [1] + [without + shorter * size for shorter, without in pairwise(ways)]
    return math.log(sum(ways))


def _sample(table: Table, outcome: str, size: int, rng: Generator) -> Table:
    own = table.of_class(outcome)
    sides = (np.flatnonzero(own), np.flatnonzero(~own))
    return table[
        np.sort(np.concatenate([rng.choice(rows, min(size, len(rows)), replace=False) for rows in sides]))
    ]
