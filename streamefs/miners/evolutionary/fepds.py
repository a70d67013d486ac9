"""`fepds`: fuzzy emerging patterns in each block of a stream."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Ints, Json
from streamefs.miners.even_labels import found_on
from streamefs.miners.evolutionary import operators as ops
from streamefs.miners.evolutionary.loops import for_each_class
from streamefs.miners.evolutionary.objectives import Tally, check_objectives, objectives_parameter
from streamefs.miners.evolutionary.operators import Population
from streamefs.miners.evolutionary.space import RuleSpace, labels_parameter, partition_parameter
from streamefs.miners.parameters import parameter
from streamefs.miners.progress import Progress
from streamefs.miners.protocol import Found, StatefulMiner, Task
from streamefs.rules import Rule


@dataclass(frozen=True)
class Fepds(StatefulMiner):
    """Fuzzy emerging patterns for streams: NSGA-II over DNF rules, which remembers the last blocks.

    The search starts from the last block's rules. A rule that was returned `age` blocks ago gains
    `decay ** age` times its objectives, so a steady pattern keeps its place against a slightly better
    newcomer. The front's emerging patterns then compete for the class's records, the most unusual first,
    and those that seize none go. A `Monitor` with `window=2500, every=2500` gives the paper's blocks.

    It follows a second-hand description of the paper and its program's defaults, so the form of the gain
    is ours. Each class has its own population. Labels stay from block to block while they fit, and a
    rule is carried over by their names. Of rules with equal objectives only the shortest stays. The
    default objectives rank rules alike, so a table without earlier blocks gets one rule for each class;
    `tpr,confidence` gives more.

    García-Vico et al. (2020).
    """

    labels: int = labels_parameter(7)
    partition: str = partition_parameter()
    objectives: tuple[str, ...] = objectives_parameter("wracc_norm", "support_difference")
    generations: int = ops.generations_parameter(70)
    population: int = ops.population_parameter(50)
    crossover: float = ops.share_parameter(0.8, "The chance that two parents are crossed.")
    mutation: float = ops.share_parameter(0.1, "The chance that a gene mutates.")
    memory: int = parameter(5, "How many of the last blocks are remembered.", least=0, most=5)
    decay: float = ops.share_parameter(0.5, "What a block counts for, against the one after it.")

    def __post_init__(self) -> None:
        check_objectives(self.objectives)

    def search(self, task: Task, rng: Generator) -> Found:
        space = RuleSpace(task, self.labels, self.partition, dnf=True)

        # For each of the last blocks, the newest first: its rules by class.
        remembered: list[Json] = task.memory.get("blocks", [])[: self.memory]
        newest: Json = {}

        def find(outcome: str, progress: Progress) -> list[Rule]:
            blocks = [block.get(outcome, []) for block in remembered]
            patterns = self._find(space, outcome, blocks, rng, progress)
            newest[outcome] = space.named(patterns)
            return [space.rule(genes, outcome) for genes in patterns]

        rules = for_each_class(task, len(space), find, "the search met none with a growth rate above 1")
        return found_on(space.partitions, rules, blocks=[newest, *remembered][: self.memory])

    def _find(
        self, space: RuleSpace, outcome: str, blocks: list[list[Json]], rng: Generator, progress: Progress
    ) -> Ints:
        evaluator, own = space.evaluator, space.table.classes.index(outcome)
        past = space.genes_of([rule for block in blocks for rule in block])
        gains = np.array([self.decay**age for age, block in enumerate(blocks, 1) for _ in block])

        def scored(genes: Ints) -> Population:
            scores = Tally(evaluator, space.rows(genes), own).objectives(self.objectives)
            gain = (genes[:, None] == past).all(axis=2) @ gains
            return Population(genes, scores + gain[:, None] * scores.clip(0))

        last = past[: len(blocks[0]) if blocks else 0]
        start = np.concatenate([last, ops.biased_start(space, self.population, rng)])[: self.population]
        parents = scored(start).one_per_score().survivors(self.population)
        for generation in range(self.generations):
            progress(generation / self.generations)
            children = parents.genes[ops.tournament(len(parents), self.population, rng)]
            children = ops.mutate(ops.cross(children, self.crossover, rng), self.mutation, space, rng)
            parents = (parents + scored(children)).one_per_score().survivors(self.population)
        front = parents.front().genes
        tally = Tally(evaluator, space.rows(front), own)
        order = (-tally["wracc"]).argsort(kind="stable")
        front = front[order[tally.favouring[order]]]
        seized = ops.tokens(
            evaluator.covers(space.rows(front)) & evaluator.pack(space.table.of_class(outcome))
        )
        return front[seized > 0]
