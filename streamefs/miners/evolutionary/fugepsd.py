"""`fugepsd`: genetic programming of fuzzy rules for all classes at once, with token competition."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Bits, Codes, Floats, Ints
from streamefs.errors import InputError
from streamefs.kernels.voting import count_right
from streamefs.miners.evolutionary import operators as ops
from streamefs.miners.evolutionary.carried import Carried
from streamefs.miners.evolutionary.loops import for_each_class
from streamefs.miners.evolutionary.objectives import OBJECTIVES, Tally, check_objectives
from streamefs.miners.evolutionary.space import RuleSpace, labels_parameter, partition_parameter
from streamefs.miners.parameters import parameter
from streamefs.miners.progress import ignore_progress
from streamefs.miners.protocol import Found, StatefulMiner, Task
from streamefs.rules import Rule

# A population's accuracy is taken on at most about so many records.
_VOTERS = 10_000


@dataclass(frozen=True)
class Fugepsd(StatefulMiner):
    """Subgroups that compete for records and cooperate as a classifier, by genetic programming.

    A rule holds its own class, and covers every record whose degree is above 0. Each generation breeds
    by crossover, mutation, insertion and dropping. Rules then seize their class's records in order of
    fitness; unusualness, scaled by the share seized, decides who breeds, and rules left with none go.
    The population that is best at being accurate and small is screened for confidence and sensitivity.

    In a monitor it starts from the last window's best rules, and spends a quarter of its generations
    unless there has been drift. That is not in the paper.

    The grammar's trees are conjunctions of labels, so they are kept flat, and a subtree is a random subset
    of the conditions. A rule's degree is the minimum of its conditions', as everywhere in StreamEFS,
    where the authors' program defaults to the product. The best rule of a class that fails the screening
    is its most unusual. At most twice `population` rules survive, as on a large table thousands of tiny
    rules would each seize a record.

    Carmona, Ruiz-Rodado, del Jesus, Weber, Grootveld, González and Elizondo (2015), as described for the
    package SDEFSR.
    """

    labels: int = labels_parameter()
    partition: str = partition_parameter()
    fitness: str = parameter(
        "fuzzy_confidence", "The order in which rules seize records.", choices=OBJECTIVES
    )
    generations: int = ops.generations_parameter(300)
    population: int = ops.population_parameter()
    crossover: float = ops.share_parameter(0.5, "The share of children that are crossed.")
    mutation: float = ops.share_parameter(0.2, "The share of children that change a label.")
    insertion: float = ops.share_parameter(0.15, "The share of children that gain a condition.")
    dropping: float = ops.share_parameter(0.15, "The share of children that lose a condition.")
    tournament: int = parameter(2, "Rules that compete to be a parent.", least=1, most=100)
    rule_weight: str = parameter(
        "certainty",
        "What a rule's vote weighs.",
        choices=("certainty", "penalised", "average-penalised", "none"),
    )
    reasoning: str = parameter("sum", "How a class's votes combine.", choices=("sum", "mean", "winner"))
    accuracy_weight: float = ops.share_parameter(0.7, "What a population's accuracy counts for.")
    columns_weight: float = ops.share_parameter(0.1, "What using few columns counts for.")
    conditions_weight: float = ops.share_parameter(0.05, "What having short rules counts for.")
    rules_weight: float = ops.share_parameter(0.2, "What having few rules counts for.")
    min_confidence: float = ops.share_parameter(0.6, "The fuzzy confidence that a rule needs.")
    min_sensitivity: float = ops.share_parameter(0.6, "The share of its class that a rule must cover.")
    all_classes: bool = parameter(True, "Whether every class keeps its best rule, or only the best of all.")

    def __post_init__(self) -> None:
        check_objectives([self.fitness])
        if not any(self._shares):
            raise InputError("crossover, mutation, insertion and dropping are all 0. Raise one of them.")

    @property
    def _shares(self) -> tuple[float, ...]:
        return self.crossover, self.mutation, self.insertion, self.dropping

    def search(self, task: Task, rng: Generator) -> Found:
        space = RuleSpace(task, self.labels, self.partition, cut=0)
        carried = Carried(task, space)
        rules = self._screened(self._evolve(task, space, carried, rng)) if len(space) else []
        why_none = "the best population holds none for it that passes the screening"
        rules = for_each_class(
            replace(task, progress=ignore_progress),
            len(space),
            lambda outcome, _: [rule for rule in rules if rule.outcome == outcome],
            why_none,
        )
        return carried.found(rules)

    def _evolve(self, task: Task, space: RuleSpace, carried: Carried, rng: Generator) -> list[Rule]:
        """The best population. A chromosome's last gene is its class."""
        table, evaluator = task.table, space.evaluator
        wanted = np.array([k for k, name in enumerate(table.classes) if name in task.classes], np.int64)
        members = np.array([evaluator.pack(table.of_class(name)) for name in table.classes])
        classifier = _VotingClassifier(space, self.reasoning)
        best = rules = np.zeros((0, len(space) + 1), np.int64)
        best_merit = -math.inf
        generations = max((carried.effort(table.classes[k], self.generations) + 1 for k in wanted), default=0)
        last = [np.insert(carried.rules(table.classes[k], self.population), len(space), k, 1) for k in wanted]
        for generation in range(generations):
            task.progress(generation / generations)
            # A class that has no rule left could never get one by breeding.
            lacking = wanted[np.bincount(rules[:, -1], minlength=len(table.classes))[wanted] == 0]
            joined = [rules, self._children(rules, space, rng)] if len(rules) else [*last]
            if len(lacking):
                fresh = ops.biased_start(space, self.population, rng)
                joined.append(np.column_stack([fresh, rng.choice(lacking, self.population)]))
            before, rules = rules, self._compete(np.concatenate(joined), space, members)
            changed = len(rules) and not np.array_equal(before, rules)
            if changed and (merit := self._merit(rules, space, classifier)) > best_merit:
                best, best_merit = rules, merit
        for k in wanted:
            carried.keep(table.classes[k], best[best[:, -1] == k, :-1])
        return [space.rule(genes[:-1], table.classes[genes[-1]]).counted(table) for genes in best]

    def _children(self, rules: Ints, space: RuleSpace, rng: Generator) -> Ints:
        size, rows = self.population, np.arange(self.population)
        children = rules[ops.tournament(len(rules), size, rng, self.tournament)]
        genes, mates = children[:, :-1], rules[ops.tournament(len(rules), size, rng, self.tournament), :-1]
        operator = np.cumsum(self._shares).searchsorted(rng.random(size) * sum(self._shares), side="right")
        draws = rng.random(genes.shape)
        crossed = np.where(draws < 0.5, mates, genes)
        # Insertion takes a column that the rule lacks; mutation and dropping take one that it has.
        column = (draws + ((genes > 0) != (operator == 2)[:, None])).argmax(axis=1)
        genes[rows, column] = space.values(column, rng.random(size)) * (operator != 3)
        genes[operator == 0] = crossed[operator == 0]
        return children

    def _compete(self, rules: Ints, space: RuleSpace, members: Bits) -> Ints:
        """The rules that seize records and favour their class, by penalised fitness."""
        rules = rules[ops.first_of_each(rules)]
        rows, own = space.rows(rules[:, :-1]), rules[:, -1]
        tally = Tally(space.evaluator, rows, own)
        order = np.lexsort(((rows >= 0).sum(axis=1), -tally.hits, -tally[self.fitness]))
        order = order[tally.favouring[order]]
        seized = ops.tokens(space.evaluator.covers(rows[order]) & members[own[order]])
        penalised = tally["wracc"][order] * seized / tally.hits[order]
        survivors = min(int(np.count_nonzero(seized)), 2 * self.population)
        return rules[order[(-penalised).argsort(kind="stable")[:survivors]]]

    def _merit(self, rules: Ints, space: RuleSpace, classifier: "_VotingClassifier") -> float:
        """The global fitness of a population."""
        used, own = rules[:, :-1] > 0, rules[:, -1]
        rows = space.rows(rules[:, :-1])
        confidence = Tally(space.evaluator, rows, own)["fuzzy_confidence"]
        weights = {
            "certainty": confidence,
            "penalised": 2 * confidence - 1,
            "average-penalised": confidence - (1 - confidence) / max(len(space.table.classes) - 1, 1),
            "none": np.ones(len(rules)),
        }[self.rule_weight]
        return float(
            self.accuracy_weight * classifier.accuracy(rows, own, weights.clip(0))
            + self.columns_weight * (1 - used.any(axis=0).mean())
            + self.conditions_weight * (1 - used.mean())
            + self.rules_weight * (1 - len(rules) / len(space.table))
        )

    def _screened(self, rules: list[Rule]) -> list[Rule]:
        kept = [
            rule
            for rule in rules
            if (rule.fuzzy_measures["confidence"] or 0.0) >= self.min_confidence
            and rule.counts.hits / rule.counts.class_total >= self.min_sensitivity
        ]
        note = "It fails the screening for confidence and sensitivity, and is kept as its class's best rule."
        for rule in sorted(rules, key=lambda rule: -(rule.measures["wracc"] or 0.0)):
            if not kept or (self.all_classes and all(other.outcome != rule.outcome for other in kept)):
                kept.append(replace(rule, notes=(note,)))
        return kept


class _VotingClassifier:
    """Classifies evenly spaced records of the table by the votes of a population."""

    def __init__(self, space: RuleSpace, reasoning: str) -> None:
        records = space.evaluator.records
        voters = np.flatnonzero(records >= 0)[:: len(space.table) // _VOTERS + 1]
        self.degrees = np.ascontiguousarray(space.evaluator.degrees[:, voters])
        self.y, self.classes, self.reasoning = (
            space.table.y[records[voters]],
            len(space.table.classes),
            reasoning,
        )

    def accuracy(self, rows: Codes, own: Ints, weights: Floats) -> float:
        if self.reasoning == "mean":
            weights = weights / np.bincount(own)[own]
        votes = np.zeros((self.classes, len(self.y)), np.int64)
        whole = np.rint(weights * 2**16).astype(np.int64)
        right = count_right(self.degrees, rows, own.copy(), whole, self.reasoning == "winner", self.y, votes)
        return right / len(self.y)
