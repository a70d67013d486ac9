"""`sdiga`: one genetic search for each rule."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Floats, Ints
from streamefs.errors import InputError
from streamefs.miners.even_labels import found_on
from streamefs.miners.evolutionary import operators as ops
from streamefs.miners.evolutionary.loops import confidence_note, covering, for_each_class
from streamefs.miners.evolutionary.objectives import Uncovered, check_objectives, objectives_parameter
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

# The most rules that are bred at once.
_MOST_BRED = 6400


@dataclass(frozen=True)
class Sdiga(StatefulMiner):
    """Subgroups one at a time, each the best of a steady-state search on a weighted sum of measures.

    Each generation crosses the two best rules, mutates all, and keeps the best. The winner drops any
    condition without which its support and confidence are no lower. The search repeats, with support
    counted on the class's uncovered records, while its rule is confident and covers one of them.
    Confidence is fuzzy there if it is fuzzy among the objectives.

    It differs from the paper in starting from mostly short rules, as MESDIF does, since on a wide table
    no random rule covers a record. A class's first rule is kept below `min_confidence`, as by the
    authors' program, but only if it favours the class, and with a note.

    del Jesus, González, Herrera and Mesonero (2007), as described for the package SDEFSR.
    """

    labels: int = labels_parameter()
    partition: str = partition_parameter()
    form: str = form_parameter()
    objectives: tuple[str, ...] = objectives_parameter("support", "confidence")
    weight_1: float = ops.share_parameter(0.7, "The weight of the first objective.")
    weight_2: float = ops.share_parameter(0.3, "The weight of the second objective.")
    weight_3: float = ops.share_parameter(0.0, "The weight of the third objective.")
    evaluations: int = ops.evaluations_parameter("rule")
    population: int = ops.population_parameter()
    mutation: float = ops.share_parameter(0.01, "The chance that a gene mutates.")
    min_confidence: float = ops.share_parameter(
        0.6, "The confidence that a rule needs for the search to go on."
    )
    local_search: bool = parameter(True, "Whether each rule drops the conditions that it doesn't need.")

    def __post_init__(self) -> None:
        check_objectives(self.objectives, most=3)
        if not any(self._weights):
            raise InputError("Every objective has the weight 0. Raise weight_1, weight_2 or weight_3.")

    @property
    def _weights(self) -> tuple[float, ...]:
        return (self.weight_1, self.weight_2, self.weight_3)[: len(self.objectives)]

    def search(self, task: Task, rng: Generator) -> Found:
        space = RuleSpace(task, self.labels, self.partition, dnf=self.form == "dnf")
        for k, (name, weight) in enumerate(zip(self.objectives, self._weights, strict=True), 1):
            if not weight:
                task.notices.append(f"The objective {name} plays no part, as weight_{k} is 0.")

        def best(uncovered: Uncovered, progress: Progress) -> Ints:
            genes = self._evolve(uncovered, rng, progress)
            return self._generalised(genes, uncovered) if self.local_search else genes

        def flaw(rule: Rule) -> str:
            measures = rule.fuzzy_measures if "fuzzy_confidence" in self.objectives else rule.measures
            return confidence_note(measures["confidence"], self.min_confidence)

        def find(outcome: str, progress: Progress) -> list[Rule]:
            return covering(space, outcome, best, flaw, progress)

        why_none = "the fittest doesn't favour it. Give confidence more weight, or try the objective wracc"
        rules = for_each_class(task, len(space), find, why_none)
        return found_on(space.partitions, rules)

    def _evolve(self, uncovered: Uncovered, rng: Generator, progress: Progress) -> Ints:
        space, weights = uncovered.space, np.array(self._weights)

        def fitness(genes: Ints) -> Floats:
            return (uncovered.tally(genes).objectives(self.objectives) * weights).sum(axis=1)  # type: ignore[no-any-return]

        genes = ops.biased_start(space, self.population, rng)
        scores, spent, ahead = fitness(genes), self.population, 1
        while True:
            kept = (-scores).argsort(kind="stable")[: self.population]
            genes, scores = genes[kept], scores[kept]
            if spent >= self.evaluations:
                return genes[0]  # type: ignore[no-any-return]
            progress(spent / self.evaluations)
            # While no child survives, generations have the same parents, so several are bred in one go.
            children, generation = self._children(genes, ahead, space, rng)
            fitnesses = fitness(children)
            ends = fitnesses > scores[-1]
            ends[min(self.evaluations - spent, len(ends)) - 1] = True
            last = generation[ends.argmax()]
            start, stop = generation.searchsorted([last, last + 1])
            genes = np.concatenate([genes, children[start:stop]])
            ahead = min(2 * ahead, _MOST_BRED // self.population + 1) if fitnesses.max() <= scores[-1] else 1
            scores, spent = np.concatenate([scores, fitnesses[start:stop]]), spent + stop

    def _children(self, genes: Ints, generations: int, space: RuleSpace, rng: Generator) -> tuple[Ints, Ints]:
        """The mutants and the two best rules' children, for some generations, with each one's generation."""
        parents = np.empty((generations, len(genes) + 2, len(space)), np.int64)
        crossed = ops.cross(genes[:2].repeat(generations, axis=0), 1.0, rng)
        parents[:, :-2], parents[:, -2], parents[:, -1] = genes, crossed[:generations], crossed[generations:]
        children = ops.mutate(parents, self.mutation, space, rng)
        new = (children != parents).any(axis=2)
        new[:, -2:] = True
        return children[new], new.nonzero()[0]

    def _generalised(self, genes: Ints, uncovered: Uncovered) -> Ints:
        names = [
            f"fuzzy_{name}" if f"fuzzy_{name}" in self.objectives else name
            for name in ("support", "confidence")
        ]
        while (length := int(np.count_nonzero(genes))) > 1:
            trials = np.tile(genes, (length + 1, 1))
            trials[np.arange(length), np.flatnonzero(genes)] = 0
            scores = uncovered.tally(trials).objectives(names)
            no_worse = (scores[:-1] >= scores[-1]).all(axis=1)
            if not no_worse.any():
                break
            genes = trials[no_worse.argmax()]
        return genes
