"""`nuggets`: NSGA-II over crisp rules, on confidence and coverage."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Array, Codes, Flags, Floats, Ints
from streamefs.data.table import Categories
from streamefs.miners.categories import common_categories
from streamefs.miners.evolutionary import operators as ops
from streamefs.miners.evolutionary.arac import Arac
from streamefs.miners.evolutionary.intervals import CutColumn, plain_rule
from streamefs.miners.evolutionary.loops import for_each_class
from streamefs.miners.evolutionary.objectives import Tally
from streamefs.miners.evolutionary.operators import Population
from streamefs.miners.evolutionary.space import MOST_CATEGORIES_IN_SETS
from streamefs.miners.parameters import parameter
from streamefs.miners.progress import Progress, between
from streamefs.miners.protocol import Task
from streamefs.rules import Condition, Evaluator, Rule

# The most bits, tests times records, that the evaluator holds.
_MOST_BITS = 2**30


@dataclass(frozen=True)
class Nuggets:
    """Crisp rules along the trade-off of confidence and coverage of a class, by NSGA-II.

    A chromosome has a Gray-coded lower and upper limit for each numeric column, then a bit for each
    category, which excludes it. The first population is the rule without conditions, mutated; with
    `start="arac"` it also holds ARAC's front of short rules, which the search then extends.

    The paper gives ranges for its parameters, and the defaults lie within them. A limit moves to the
    nearest value in its column, or else a flip of any of its bits would exclude a whole value of a column
    that has few. Crossover has two points, and crossed limits are swapped. Of rules with the same counts
    only one stays, and a limit that excludes no record is left out of the result.

    de la Iglesia, Richards, Philpott and Rayward-Smith (2003).
    """

    generations: int = ops.generations_parameter(100)
    population: int = ops.population_parameter(130)
    crossover: float = ops.share_parameter(0.7, "The chance that two parents are crossed.")
    mutation: float = ops.share_parameter(0.02, "The chance that a bit flips.")
    bits: int = parameter(10, "Bits for each limit.", least=1, most=12)
    start: str = parameter("default", "What the first population is made of.", choices=("default", "arac"))
    min_confidence: float = ops.share_parameter(0.0, "The confidence that a rule needs.")
    min_coverage: float = ops.share_parameter(0.0, "The share of its class that a rule must cover.")

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        coding = _Coding(task, self.bits)
        seeds: list[Rule] = []
        if self.start == "arac":
            seeding = replace(task, notices=[], progress=between(task.progress, 0, 0.5))
            seeds = Arac(conditions=3).mine(seeding, rng)
            task = replace(task, progress=between(task.progress, 0.5, 1))

        def find(outcome: str, progress: Progress) -> list[Rule]:
            own = [rule for rule in seeds if rule.outcome == outcome]
            rules = self._find(coding, outcome, own, rng, progress)
            return [
                rule
                for rule in (rule.counted(task.table) for rule in rules)
                if rule.counts.inside >= self.min_confidence
                and rule.counts.hits / rule.counts.class_total >= self.min_coverage
                and rule.counts.inside > rule.counts.outside
            ]

        why_none = "none beats the class's own rate, and reaches min_confidence and min_coverage"
        return for_each_class(task, coding.width, find, why_none)

    def _find(
        self, coding: "_Coding", outcome: str, seeds: list[Rule], rng: Generator, progress: Progress
    ) -> list[Rule]:
        own = coding.table.classes.index(outcome)

        def scored(genes: Flags) -> Population:
            return Population(
                genes, Tally(coding.evaluator, coding.rows(genes), own).objectives(("confidence", "tpr"))
            )

        def mutated(genes: Array) -> Flags:
            return genes ^ (rng.random(genes.shape, np.float32) < self.mutation)

        start = np.vstack(
            [*map(coding.genes_of, seeds), mutated(np.zeros((self.population, coding.width), bool))]
        )
        parents = scored(start).one_per_score().survivors(self.population)
        for generation in range(self.generations):
            progress(generation / self.generations)
            children = parents.genes[ops.tournament(len(parents), self.population, rng)]
            children = mutated(ops.cross(children, self.crossover, rng))
            parents = (parents + scored(children)).one_per_score().survivors(self.population)
        return [plain_rule(coding.tests_of(genes), outcome, coding.table) for genes in parents.front().genes]


class _Coding:
    """Bit strings as rules. Bits are stored as their difference from the default rule's, which is all 0.

    So an upper limit counts down from the top: a reflected Gray code differs from its mirror in one bit.
    """

    def __init__(self, task: Task, bits: int) -> None:
        self.table, self.bits, self.top = task.table, bits, 2**bits - 1
        self.cut_columns: list[CutColumn] = []
        self.exclusions: list[Condition] = []
        for name, column in task.table.columns.items():
            if isinstance(column, Categories):
                names = common_categories(name, column, MOST_CATEGORIES_IN_SETS, task.notices)
                self.exclusions += [Condition.among(name, [v], negated=True) for v in names if len(names) > 1]
            elif len(cut_column := CutColumn.of(name, column.values, _even_edges(column.values, bits))) > 1:
                self.cut_columns.append(cut_column)
        self.split = 2 * bits * len(self.cut_columns)
        self.width = self.split + len(self.exclusions)
        # For each column, the evaluator's test for a lower limit at each level, and for an upper limit.
        self.tests = np.empty((len(self.cut_columns), 2, self.top + 1), np.int32)
        items = list(self.exclusions)
        for cut_column, tests in zip(self.cut_columns, self.tests, strict=True):
            first, last = self._steps(cut_column, np.arange(self.top + 1), np.arange(self.top + 1))
            tests[0] = np.where(first > 0, len(items) + 2 * first - 2, -1)
            tests[1] = np.where(last + 1 < len(cut_column), len(items) + 2 * last + 1, -1)
            for low in cut_column.lows[1:].tolist():
                items += [
                    Condition(cut_column.name, ((low, None),)),
                    Condition(cut_column.name, ((None, low),)),
                ]
        searched = task.table
        if (stride := len(items) * len(searched) // _MOST_BITS + 1) > 1:
            rows = [np.flatnonzero(searched.y == label)[::stride] for label in range(len(searched.classes))]
            searched = searched[np.concatenate(rows)]
            task.notices.append(
                f"Searched 1 in {stride} records, and counted the rules on all. Lower bits for more."
            )
        self.evaluator = Evaluator(searched, items)

    @staticmethod
    def _steps(cut_column: CutColumn, low: Ints, high: Ints) -> tuple[Ints, Ints]:
        halfway = (cut_column.bins[:-1] + cut_column.bins[1:]) / 2
        return halfway.searchsorted(low), halfway.searchsorted(high)

    def _levels(self, genes: Array) -> tuple[Ints, Ints]:
        """Each rule's lower and upper level in each numeric column."""
        levels = genes[:, : self.split].reshape(len(genes), -1, 2, self.bits) @ (
            1 << np.arange(self.bits)[::-1]
        )
        for shift in (1, 2, 4, 8):
            levels ^= levels >> shift
        low, high = levels[..., 0], self.top - levels[..., 1]
        return np.minimum(low, high), np.maximum(low, high)

    def rows(self, genes: Array) -> Codes:
        (low, high), columns = self._levels(genes), np.arange(len(self.cut_columns))
        excluded = np.where(genes[:, self.split :], np.arange(len(self.exclusions), dtype=np.int32), -1)
        return np.hstack([self.tests[columns, 0, low], self.tests[columns, 1, high], excluded])

    def tests_of(self, genes: Array) -> list[Condition]:
        tests = [self.exclusions[k] for k in np.flatnonzero(genes[self.split :])]
        low, high = self._levels(genes[None])
        for k, cut_column in enumerate(self.cut_columns):
            first, last = self._steps(cut_column, low[0, k], high[0, k])
            tests += cut_column.limits(int(first), int(last))
        return tests

    def genes_of(self, rule: Rule) -> Flags:
        """The chromosome nearest to a crisp rule."""
        conditions = {condition.column: condition for condition in rule.conditions}
        levels = np.zeros((len(self.cut_columns), 2), np.int64)
        for cut_column, level in zip(self.cut_columns, levels, strict=True):
            low, high = (
                conditions[cut_column.name].ranges[0] if cut_column.name in conditions else (None, None)
            )
            if low is not None:
                level[0] = cut_column.bins[cut_column.highs.searchsorted(low)]
            if high is not None:
                level[1] = self.top - cut_column.bins[cut_column.lows.searchsorted(high) - 1]
        gray = (levels ^ levels >> 1)[..., None] >> np.arange(self.bits)[::-1] & 1
        excluded = [
            (own := conditions.get(test.column)) is not None and (test.values[0] in own.values) == own.negated
            for test in self.exclusions
        ]
        return np.array([*gray.ravel(), *excluded], np.bool_)


def _even_edges(values: Floats, bits: int) -> Floats:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    shares = np.arange(1, 2**bits) / 2**bits
    return np.sort(low * (1 - shares) + high * shares) if low < high else np.zeros(0)
