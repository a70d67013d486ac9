"""`nmeef-sd`: NSGA-II over fuzzy rules, with restarts on the uncovered records."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Ints
from streamefs.miners.evolutionary import operators as ops
from streamefs.miners.evolutionary.carried import Carried
from streamefs.miners.evolutionary.loops import for_each_class
from streamefs.miners.evolutionary.objectives import Tally, check_objectives, objectives_parameter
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

# The share of the evaluations for which the front may cover nothing new.
_PATIENCE = 0.05


@dataclass(frozen=True)
class NmeefSd(StatefulMiner):
    """The confident subgroups on the Pareto front of NSGA-II, restarted when it stops covering new records.

    A restart keeps the front, and fills the population with rules that each describe an uncovered record
    of the class. The result is the last front's rules whose fuzzy confidence reaches `min_confidence`.

    In a monitor it starts from the last window's best rules, and spends a quarter of its evaluations
    unless there has been drift. That is not in the paper.

    The paper uses canonical rules, having found DNF ones worse; both are here. A generation
    counts as `population` evaluations, though some of its children are copies.

    Carmona, González, del Jesus and Herrera (2010), as described for the package SDEFSR.
    """

    labels: int = labels_parameter()
    partition: str = partition_parameter()
    form: str = form_parameter()
    objectives: tuple[str, ...] = objectives_parameter("support", "confidence")
    evaluations: int = ops.evaluations_parameter("class")
    population: int = ops.population_parameter()
    crossover: float = ops.share_parameter(0.6, "The chance that two parents are crossed.")
    mutation: float = ops.share_parameter(0.1, "The chance that a gene mutates.")
    min_confidence: float = ops.share_parameter(0.6, "The fuzzy confidence that a rule needs.")
    restart: bool = parameter(True, "Whether to restart when the front covers nothing new.")
    restart_share: float = ops.share_parameter(
        0.5, "The largest share of the columns in a rule made by a restart."
    )
    strict_dominance: bool = parameter(True, "Whether rules with equal objectives all stay, or the shortest.")

    def __post_init__(self) -> None:
        check_objectives(self.objectives)

    def search(self, task: Task, rng: Generator) -> Found:
        space = RuleSpace(task, self.labels, self.partition, dnf=self.form == "dnf")
        carried = Carried(task, space)
        why_none = f"none reached a fuzzy confidence of {self.min_confidence:g}. Try a lower min_confidence"
        rules = for_each_class(task, len(space), partial(self._find, space, carried, rng), why_none)
        return carried.found(rules)

    def _find(
        self, space: RuleSpace, carried: Carried, rng: Generator, outcome: str, progress: Progress
    ) -> list[Rule]:
        evaluator, own = space.evaluator, space.table.classes.index(outcome)

        def scored(genes: Ints) -> Population:
            return Population(genes, Tally(evaluator, space.rows(genes), own).objectives(self.objectives))

        def survivors(rules: Population) -> Population:
            return (rules if self.strict_dominance else rules.one_per_score()).survivors(self.population)

        evaluations = carried.effort(outcome, self.evaluations)
        parents, spent = survivors(scored(carried.start(outcome, self.population, rng))), self.population
        left = members = evaluator.pack(space.table.of_class(outcome))
        progressed = spent
        while spent < evaluations:
            progress(spent / evaluations)
            children = parents.genes[ops.tournament(len(parents), self.population, rng)]
            children = ops.mutate(ops.cross(children, self.crossover, rng), self.mutation, space, rng)
            parents, spent = survivors(parents + scored(children)), spent + self.population
            front = parents.front().distinct()
            before, left = left, members & ~np.bitwise_or.reduce(evaluator.covers(space.rows(front.genes)))
            if np.any(before & ~left):
                progressed = spent
            elif self.restart and spent - progressed >= _PATIENCE * self.evaluations:
                bits = np.unpackbits((left if left.any() else members).view(np.uint8), bitorder="little")
                records = rng.choice(evaluator.records[bits > 0], self.population - len(front))
                fresh = ops.shortened(space.describing(records), round(self.restart_share * len(space)), rng)
                parents = survivors(front + scored(fresh))
                progressed = spent = spent + len(fresh)
        carried.keep(outcome, parents.genes)
        rules = (
            space.rule(genes, outcome).counted(space.table) for genes in parents.front().distinct().genes
        )
        return [rule for rule in rules if (rule.fuzzy_measures["confidence"] or 0.0) >= self.min_confidence]
