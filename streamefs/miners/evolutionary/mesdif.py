"""`mesdif`: SPEA2 over fuzzy rules."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Floats, Ints
from streamefs.miners.evolutionary import operators as ops
from streamefs.miners.evolutionary.carried import Carried
from streamefs.miners.evolutionary.loops import for_each_class
from streamefs.miners.evolutionary.objectives import UNUSABLE, Tally, check_objectives, objectives_parameter
from streamefs.miners.evolutionary.operators import Population
from streamefs.miners.evolutionary.space import (
    RuleSpace,
    form_parameter,
    labels_parameter,
    partition_parameter,
)
from streamefs.miners.parameters import parameter
from streamefs.miners.progress import Progress
from streamefs.miners.protocol import Found, StatefulMiner, Task
from streamefs.rules import Rule


@dataclass(frozen=True)
class Mesdif(StatefulMiner):
    """A fixed number of subgroups for each class, spread along the Pareto front by SPEA2.

    An elite holds the non-dominated rules, thinned where they lie closest, or filled up with the best of
    the others. Only the elite breeds, and its children replace the population's worst. The last elite is
    the result. It has no minimum confidence, so its widest rule may not favour the class at all.

    In a monitor it starts from the last window's best rules, and spends a quarter of its evaluations
    unless there has been drift. That is not in the paper.

    The paper leaves ties open. Of rules with equal objectives, only the shortest competes here, so the
    elite holds no twins.

    Berlanga, del Jesus, González, Herrera and Mesonero (2006), as described for the package SDEFSR.
    """

    labels: int = labels_parameter()
    partition: str = partition_parameter()
    form: str = form_parameter()
    objectives: tuple[str, ...] = objectives_parameter("support", "confidence")
    evaluations: int = ops.evaluations_parameter("class")
    population: int = ops.population_parameter()
    elite: int = parameter(3, "Rules returned for each class.", least=1, most=500)
    crossover: float = ops.share_parameter(0.6, "The chance that two parents are crossed.")
    mutation: float = ops.share_parameter(0.01, "The chance that a gene mutates.")

    def __post_init__(self) -> None:
        check_objectives(self.objectives)

    def search(self, task: Task, rng: Generator) -> Found:
        space = RuleSpace(task, self.labels, self.partition, dnf=self.form == "dnf")
        carried = Carried(task, space)
        rules = for_each_class(
            task, len(space), partial(self._find, space, carried, rng), "the search met none that covers it"
        )
        return carried.found(rules)

    def _find(
        self, space: RuleSpace, carried: Carried, rng: Generator, outcome: str, progress: Progress
    ) -> list[Rule]:
        own = space.table.classes.index(outcome)

        def scored(genes: Ints) -> Population:
            return Population(
                genes, Tally(space.evaluator, space.rows(genes), own).objectives(self.objectives)
            )

        evaluations = carried.effort(outcome, self.evaluations)
        elite, others = self._select(scored(carried.start(outcome, self.population, rng)))
        for generation in range(1, evaluations // self.population):
            progress(generation * self.population / evaluations)
            parents = elite.genes[ops.tournament(len(elite), self.population, rng)]
            children = ops.mutate(ops.cross(parents, self.crossover, rng), self.mutation, space, rng)
            children = children[(children != parents).any(axis=1)]
            elite, others = self._select(elite + others[: self.population - len(children)] + scored(children))
        carried.keep(outcome, (elite + others).genes)
        return [space.rule(genes, outcome) for genes in elite.genes[elite.scores[:, 0] > UNUSABLE]]

    def _select(self, everyone: Population) -> tuple[Population, Population]:
        """The next elite and the other rules, each best first."""
        everyone = everyone.one_per_score()
        fitness, distances = spea2_fitness(everyone.scores)
        order = fitness.argsort(kind="stable")
        front = order[: max(int((fitness < 1).sum()), self.elite)]
        chosen = front[truncated(distances[np.ix_(front, front)], self.elite)]
        return everyone[chosen], everyone[order[~np.isin(order, chosen)]]


def spea2_fitness(scores: Floats) -> tuple[Floats, Floats]:
    """Each row's fitness, of which less is better and under 1 is non-dominated, and the rows' distances."""
    gaps = scores.T[:, :, None] - scores.T[:, None, :]
    dominates = (gaps >= 0).all(axis=0) & (gaps > 0).any(axis=0)
    distances = np.sqrt(np.square(gaps).sum(axis=0))
    k = min(math.isqrt(len(scores)), len(scores) - 1)
    return dominates.sum(axis=1) @ dominates + 1 / (np.partition(distances, k)[:, k] + 2), distances


def truncated(distances: Floats, size: int) -> Ints:
    """The rows left when the one nearest to another goes, ties being decided by the next nearest."""
    kept = np.arange(len(distances))
    while len(kept) > size:
        nearest = np.sort(distances[np.ix_(kept, kept)], axis=1)
        # The later row goes in a full tie, as it has the worse fitness.
        kept = np.delete(kept, np.lexsort((-kept, *nearest.T[::-1]))[0])
    return kept
