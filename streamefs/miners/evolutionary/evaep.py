"""`evaep`: fuzzy emerging patterns, by one genetic search for each."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Floats, Ints
from streamefs.miners.even_labels import found_on
from streamefs.miners.evolutionary import operators as ops
from streamefs.miners.evolutionary.loops import confidence_note, covering, for_each_class
from streamefs.miners.evolutionary.objectives import UNUSABLE, Uncovered
from streamefs.miners.evolutionary.space import RuleSpace, labels_parameter, partition_parameter
from streamefs.miners.progress import Progress
from streamefs.miners.protocol import Found, StatefulMiner, Task
from streamefs.rules import Rule


@dataclass(frozen=True)
class Evaep(StatefulMiner):
    """Fuzzy emerging patterns one at a time, each the best of a generational genetic search.

    Fitness is half the share of the class's still uncovered records that a pattern covers, plus half
    √(TPR × TNR), and any rule with a growth rate above 1 beats every other. The search repeats while
    its pattern is emerging and confident, and covers a new record of the class.

    The survey gives the operators and their rates; the fitness and the limits are the authors' program's.
    A class's first emerging pattern is kept below `min_confidence`, with a note, as a rare class would
    otherwise get none.

    As described in the survey of García-Vico, Carmona, Martín, García-Borroto and del Jesus (2018).
    """

    labels: int = labels_parameter()
    partition: str = partition_parameter()
    evaluations: int = ops.evaluations_parameter("pattern")
    population: int = ops.population_parameter()
    crossover: float = ops.share_parameter(0.6, "The chance that two parents are crossed.")
    mutation: float = ops.share_parameter(0.01, "The chance that a gene mutates.")
    min_confidence: float = ops.share_parameter(
        0.6, "The confidence that a pattern needs for the search to go on."
    )

    def search(self, task: Task, rng: Generator) -> Found:
        space = RuleSpace(task, self.labels, self.partition)

        def flaw(rule: Rule) -> str:
            if rule.counts.inside <= rule.counts.outside:
                return "It is no emerging pattern."
            return confidence_note(rule.counts.inside, self.min_confidence)

        def find(outcome: str, progress: Progress) -> list[Rule]:
            return covering(space, outcome, partial(self._evolve, rng), flaw, progress)

        rules = for_each_class(task, len(space), find, "the search met none with a growth rate above 1")
        return found_on(space.partitions, rules)

    def _evolve(self, rng: Generator, uncovered: Uncovered, progress: Progress) -> Ints:
        def fitness(genes: Ints) -> Floats:
            tally = uncovered.tally(genes)
            tpr, fpr = tally["tpr"], tally["fpr"]
            return np.where(
                tally.unusable, UNUSABLE, (tally["support"] + np.sqrt(tpr * (1 - fpr))) / 2 + (tpr > fpr)
            )

        genes = ops.biased_start(uncovered.space, self.population, rng)
        for generation in range(1, self.evaluations // self.population):
            progress(generation * self.population / self.evaluations)
            order = _best_first(genes, fitness(genes))
            parents = genes[order[ops.tournament(self.population, self.population, rng)]]
            children = ops.mutate(
                ops.cross(parents, self.crossover, rng), self.mutation, uncovered.space, rng
            )
            children[0] = genes[order[0]]
            genes = children
        return genes[_best_first(genes, fitness(genes))[0]]  # type: ignore[no-any-return]


def _best_first(genes: Ints, fitness: Floats) -> Ints:
    return np.lexsort(((genes > 0).sum(axis=1), -fitness))
