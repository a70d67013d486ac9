"""Evolution that carries on from one window to the next."""

import math

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Ints, Json
from streamefs.miners.even_labels import found_on
from streamefs.miners.evolutionary import operators as ops
from streamefs.miners.evolutionary.space import RuleSpace
from streamefs.miners.protocol import Found, Task
from streamefs.rules import Rule

#: A search that carries on spends this share of a miner's evaluations or generations.
WARM_SHARE = 0.25
# The most rules that are carried for a class, and the most of a first population that they may be.
MOST_CARRIED, _CARRIED_SHARE = 50, 0.5
# After drift, they may be only this share of it.
_CARRIED_AFTER_DRIFT = 0.1


class Carried:
    """Each class's best rules at the end of the last search, and those that this one leaves to the next."""

    def __init__(self, task: Task, space: RuleSpace) -> None:
        self._space, self._drifted = space, task.drifted
        self._last: Json = task.memory.get("populations", {})
        self._next: Json = {}

    def effort(self, outcome: str, full: int) -> int:
        """The evaluations or generations to spend. A first search has them all, as has one after drift."""
        return math.ceil(WARM_SHARE * full) if self._last.get(outcome) and not self._drifted else full

    def rules(self, outcome: str, size: int) -> Ints:
        """Those that join a first population of some size."""
        most = math.ceil(size * (_CARRIED_AFTER_DRIFT if self._drifted else _CARRIED_SHARE))
        return self._space.genes_of(self._last.get(outcome, [])[:most])

    def start(self, outcome: str, size: int, rng: Generator) -> Ints:
        """A first population: the carried rules, and random ones."""
        carried = self.rules(outcome, size)
        return np.concatenate([carried, ops.biased_start(self._space, size - len(carried), rng)])

    def keep(self, outcome: str, genes: Ints) -> None:
        """Leave the first distinct ones of these rules, which come best first."""
        self._next[outcome] = self._space.named(genes[ops.first_of_each(genes)[:MOST_CARRIED]])

    def found(self, rules: list[Rule]) -> Found:
        return found_on(self._space.partitions, rules, populations=self._next)
