"""`fuzzy-car`: fuzzy class association rules, on labels tuned for support."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import combinations, groupby, islice

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Floats, Json
from streamefs.data.table import Categories, Numbers, Table
from streamefs.fuzzy import Label, Partition, TwoTuple
from streamefs.miners.categories import common_categories
from streamefs.miners.even_labels import even_partitions, memory_of
from streamefs.miners.evolutionary.loops import for_each_class
from streamefs.miners.evolutionary.operators import share_parameter
from streamefs.miners.evolutionary.placement import Placement, placements
from streamefs.miners.evolutionary.readable import with_round_limits
from streamefs.miners.evolutionary.space import MOST_CATEGORIES, labels_parameter
from streamefs.miners.parameters import parameter
from streamefs.miners.progress import Progress, between
from streamefs.miners.protocol import Found, StatefulMiner, Task
from streamefs.rules import Condition, Evaluator, Rule
from streamefs.tuning.chc import Chc
from streamefs.tuning.selection import select_columns
from streamefs.tuning.support import SupportFitness, tune_as_hong, tune_laterally

Itemset = tuple[int, ...]

# So that 7 records of 25 reach a support of 0.28.
_SLACK = 1e-9
# A tuned label reaches past its column's ends, and must stay finite there.
_LARGEST = 1e300
_ITEMSETS_AT_ONCE = 1000


@dataclass(frozen=True)
class FuzzyCar(StatefulMiner):
    """All frequent fuzzy class association rules, on chosen columns and on labels tuned by CHC.

    CFS picks the columns. CHC shifts each label as a 2-tuple, for the most support in frequent labels
    over the least overlap; the class plays no part in that. Apriori then finds each class's frequent
    itemsets, with `min_support` scaled by the class's share, and the confident ones become rules. Support
    and confidence are fuzzy. `tuning` also gives the paper's baselines: `crisp` intervals, `fixed`
    labels, and `hong`'s search of each label's centre and width.

    The even labels already have the best fitness unless one of them falls short of `min_support`, so
    tuning matters only for a high minimum or a skewed column. In a monitor, a column is tuned again only
    once its labels have lost fitness.

    The paper's formulas are garbled in places, and are read as in Alcalá-Fdez et al. (2009), which it
    follows. It drops incomplete records; here a missing value just meets no condition. The outer labels
    are shoulders, so that they hold for new extremes. The crisp intervals are the fixed labels' 0.5 cuts.
    The paper calls the fixed labels Hong's approach; `hong` is the genetic search of Hong et al. (2006),
    on the same fitness as CHC.

    Rajeswari, "Class association rule mining on a temporal database using fuzzy logic with genetic
    approach".
    """

    selection: str = parameter("cfs", "How the columns are chosen.", choices=("cfs", "none"))
    labels: int = labels_parameter()
    tuning: str = parameter(
        "lateral", "How labels are placed.", choices=("lateral", "hong", "fixed", "crisp")
    )
    evaluations: int = parameter(10_000, "Sets of labels evaluated in tuning.", least=0, most=10**8)
    population: int = parameter(50, "Sets of labels in each generation.", least=2, most=2000)
    bits: int = parameter(30, "Bits for each gene, when CHC compares two parents.", least=1, most=30)
    min_support: float = share_parameter(
        0.01, "The fuzzy support that a rule needs, as a share of its class."
    )
    min_confidence: float = share_parameter(0.01, "The fuzzy confidence that a rule needs.")
    conditions: int = parameter(5, "The most conditions in a rule.", least=1, most=30)
    budget: int = parameter(5000, "The most itemsets counted for each class.", least=1, most=10**7)

    def search(self, task: Task, rng: Generator) -> Found:
        names = select_columns(task.table) if self.selection == "cfs" else list(task.table.columns)
        partitions = even_partitions(task, self.labels)
        # A placement is measured in its column's even labels, so it goes when they do.
        placed = {
            name: Placement(**each)
            for name, each in task.memory.get("placements", {}).items()
            if name in partitions and list(partitions[name].centres) == task.memory["centres"][name]
        }
        if not names:
            task.notices.append("No column alone says anything about the class. Try selection=none.")
            return Found([], memory=_memory(partitions, placed))
        if len(names) < len(task.table.columns):
            task.notices.append(
                f"CFS chose {len(names)} of {len(task.table.columns)} columns: {', '.join(names)}."
            )
        table = Table({name: task.table.columns[name] for name in names}, task.table.target)
        tune = partial(self._tuned, rng, between(task.progress, 0, 0.5))
        positions = self._positions(table, partitions, task.notices)
        placed |= placements(positions, placed, self.labels, self.min_support, tune)
        evaluator = Evaluator(table, self._items(table, partitions, placed, task.notices))
        task = replace(task, progress=between(task.progress, 0.5, 1))

        def find(outcome: str, progress: Progress) -> Iterator[Rule]:
            for itemset in self._frequent(evaluator, outcome, task.notices, progress):
                rule = Rule(tuple(evaluator.conditions[item] for item in itemset), outcome).counted(table)
                least = max(
                    self.min_support * rule.counts.class_total, self.min_confidence * rule.fuzzy_covered
                )
                if rule.fuzzy_hits >= least - _SLACK:
                    yield rule

        rules = for_each_class(
            task, len(evaluator.conditions), find, "none reaches min_support and min_confidence"
        )
        return Found(rules, _labels_of(evaluator.conditions), _memory(partitions, placed))

    def _positions(
        self, table: Table, partitions: Mapping[str, Partition], notices: list[str]
    ) -> dict[str, Floats]:
        """The values of each column that has room for its labels, measured in them."""
        positions = {}
        for name, column in table.columns.items():
            if isinstance(column, Numbers) and len(centres := partitions[name].centres) == self.labels:
                if max(map(abs, centres)) > _LARGEST:
                    notices.append(
                        f'Left out "{name}": labels can\'t be laid over numbers past {_LARGEST:g}.'
                    )
                else:
                    positions[name] = (column.values - centres[0]) / (centres[1] - centres[0])
        return positions

    def _tuned(
        self, rng: Generator, progress: Progress, fitness: SupportFitness, share: float
    ) -> tuple[Floats, Floats]:
        evaluations = round(share * self.evaluations)
        if self.tuning == "lateral":
            return tune_laterally(fitness, Chc(self.population, evaluations, self.bits), rng, progress)
        if self.tuning == "hong":
            return tune_as_hong(fitness, self.population, evaluations, rng, progress)
        return fitness.untuned()

    def _items(
        self,
        table: Table,
        partitions: Mapping[str, Partition],
        placed: Mapping[str, Placement],
        notices: list[str],
    ) -> list[Condition]:
        """A condition for each category, and for each label once tuned."""
        items = []
        for name, column in table.columns.items():
            if isinstance(column, Categories):
                values = common_categories(name, column, MOST_CATEGORIES, notices)
                items += [Condition.among(name, [value]) for value in values if len(values) > 1]
            elif name in placed:
                for label, place in enumerate(zip(placed[name].centres, placed[name].widths, strict=True)):
                    item = self._label(name, partitions[name], label, *place)
                    item = with_round_limits(item, column.values, partitions[name])
                    crisp = replace(item, trapezoids=Condition.interval(name, *item.ranges).trapezoids)
                    items.append(crisp if self.tuning == "crisp" else item)
        return sorted(items, key=lambda item: item.column)

    def _label(self, name: str, partition: Partition, label: int, centre: float, width: float) -> Condition:
        # Positions are kept to a thousandth of a label, and values to twelve digits.
        centre, width = round(centre, 3), round(width, 3)
        a, low, peak, high, d = (
            float(f"{partition.value(centre + width * reach):.12g}") for reach in (-1, -0.5, 0, 0.5, 1)
        )
        first, last = label == 0, label == self.labels - 1
        limits = (None if first else low, None if last else high)
        corners = (None if first else a, None if first else peak, None if last else peak, None if last else d)
        shift = min(round(centre - label, 3), 0.499) if self.tuning == "lateral" else 0.0
        named = TwoTuple(partition.names[label], shift)
        return Condition(name, (limits,), (corners,), wording=str(named), labels=(named,))

    def _frequent(
        self, evaluator: Evaluator, outcome: str, notices: list[str], progress: Progress
    ) -> Iterator[Itemset]:
        """Apriori, with room for the evaluator's rounding of degrees; the caller checks each exactly."""
        own, left = evaluator.table.classes.index(outcome), self.budget
        least = max((self.min_support - 1 / 510) * evaluator.totals[own], _SLACK)
        candidates: Iterator[Itemset] = ((item,) for item in range(len(evaluator.conditions)))
        for length in range(1, self.conditions + 1):
            frequent = []
            while batch := list(islice(candidates, min(left, _ITEMSETS_AT_ONCE))):
                sums = evaluator.fuzzy(np.array(batch, np.int32))[:, own]
                for itemset, total in zip(batch, sums, strict=True):
                    left -= 1
                    progress(1 - left / self.budget)
                    if total >= least:
                        frequent.append(itemset)
                        yield itemset
            if next(candidates, None) is not None:
                notices.append(
                    f'The rules for "{outcome}" are partial: the budget of {self.budget:,} itemsets '
                    f"ran out at length {length}. Raise min_support or budget, or lower conditions."
                )
                return
            candidates = _extensions(frequent, evaluator)


def _memory(partitions: Mapping[str, Partition], placed: Mapping[str, Placement]) -> Json:
    return memory_of(partitions) | {"placements": {name: asdict(each) for name, each in placed.items()}}


def _labels_of(items: Sequence[Condition]) -> dict[str, tuple[Label, ...]]:
    return {
        name: tuple(Label(item.labels[0].label, item.trapezoids[0], item.labels[0].shift) for item in own)
        for name, own in groupby((item for item in items if item.labels), lambda item: item.column)
    }


def _extensions(frequent: list[Itemset], evaluator: Evaluator) -> Iterator[Itemset]:
    """The itemsets one longer, with one item a column, whose subsets are all frequent."""
    known, items = set(frequent), evaluator.conditions
    for _, siblings in groupby(frequent, key=lambda itemset: itemset[:-1]):
        for a, b in combinations(siblings, 2):
            longer = (*a, b[-1])
            if items[a[-1]].column != items[b[-1]].column and known.issuperset(combinations(longer, len(a))):
                yield longer
