"""`mbd-llborder`, `jep-producer` and `deeps`.

A border stands for all the patterns between two bounds. These miners return its left bound, the minimal ones.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Floats
from streamefs.data.table import Categories, Table
from streamefs.miners.classical import options, patterns
from streamefs.miners.classical.contrast import (
    SLACK,
    Contrast,
    Ranked,
    describe,
    least_hits,
    stacked,
    strongest,
)
from streamefs.miners.classical.emerging import OWN_RECORDS, PatternMiner
from streamefs.miners.classical.items import Items
from streamefs.miners.classical.lattice import Lattice, Level, collect
from streamefs.miners.parameters import parameter
from streamefs.miners.progress import in_turn
from streamefs.miners.protocol import Task
from streamefs.rules import Condition, Evaluator, Rule
from streamefs.tuning.discretisation import cuts_near


@dataclass(frozen=True)
class MbdLlborder(PatternMiner):
    """The minimal patterns that are frequent in the class and rare outside it.

    The left bound of the difference of two large borders (Dong and Li, 1999): the patterns with at least
    `min_support` in the class, less those with at least `min_support / growth_rate` in the rest.
    """

    min_support: float = parameter(
        0.05,
        f"The fewest hits, as a share of {OWN_RECORDS}.",
        least=1e-9,
        most=1,
        unit=f"a share of {OWN_RECORDS},",
    )
    growth_rate: float = options.growth_rate(3.0)

    def levels(self, lattice: Lattice) -> Iterator[Level]:
        frequent = self.min_support / self.growth_rate * lattice.contrast.others * SLACK
        return patterns.minimal(lattice, lambda hits, misses: misses < frequent)

    def wanted(self) -> str:
        return (
            f"with min_support {self.min_support:g} (a share of {OWN_RECORDS}) and under "
            f"{self.min_support / self.growth_rate:.2g} of the others. Change that, or lower growth_rate."
        )


@dataclass(frozen=True)
class JepProducer(PatternMiner):
    """The left bound of the border of all jumping patterns.

    After Li, Ramamohanarao and Dong (2000). Each table or window is searched afresh, as its discretisation
    is new. `JumpingBorder` keeps both bounds up to date record by record, for items that stay the same.
    """

    min_support: float = options.min_support(0.0, OWN_RECORDS)


@dataclass(frozen=True)
class Deeps:
    """Lazy patterns: for each of some records, the minimal jumping patterns around it.

    DeEPs (Li, Dong, Ramamohanarao and Wong, 2004) mines when a record is to be classified. Here the queries
    are a sample of each class's own records. A number matches those within `alpha` of its column's range.
    """

    alpha: float = parameter(
        0.12, "How near a number must be to match.", least=0, most=1, unit="a share of a column's range,"
    )
    queries: int = parameter(10, "Records of each class to mine around.", least=1, most=10_000)
    min_support: float = options.min_support(0.0, OWN_RECORDS)
    conditions: int = options.conditions(0)
    max_patterns: int = options.max_patterns(1000)
    max_work: int = options.max_work()

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        table, queries = task.table, {}
        for outcome in task.classes:
            rows = np.flatnonzero(table.of_class(outcome))
            queries[outcome] = rng.choice(rows, min(self.queries, len(rows)), replace=False).tolist()
        around = neighbourhoods(table, [row for rows in queries.values() for row in rows], self.alpha)
        wanted = "that covers one of the sampled records and none of another class. Try more queries."
        return describe(
            task,
            _items(table, list(around.values())),
            lambda contrast: self._search(contrast, [around[row] for row in queries[contrast.outcome]]),
            wanted,
        )

    def _search(self, whole: Contrast, queries: list[list[Condition]]) -> Ranked:
        # Only this class's items are ever held as bitsets.
        items = _items(whole.evaluator.table, queries)
        contrast = replace(whole, items=items, evaluator=Evaluator(whole.evaluator.table, items.conditions))
        positions = {condition: k for k, condition in enumerate(items.conditions)}
        least, found = least_hits(self.min_support, contrast.own), []
        for query, progress in in_turn(queries, whole.progress):
            among = np.array([positions[condition] for condition in query], np.int64)
            own = replace(contrast, progress=progress)
            lattice = Lattice(own, least, self.conditions, self.max_work // len(queries), among)
            levels = patterns.minimal(lattice, patterns.jumps)
            found.append(collect(lattice, levels, "strength", self.max_patterns).patterns)
        best = strongest(contrast, stacked(found), self.max_patterns)
        return contrast.ranked(best.patterns, best.qualities)


def neighbourhoods(table: Table, rows: list[int], alpha: float) -> dict[int, list[Condition]]:
    """For each of some records, the conditions that its values make."""
    around: dict[int, list[Condition]] = {row: [] for row in rows}
    for name, column in table.columns.items():
        missing = column.missing()
        ordered = np.empty(0) if isinstance(column, Categories) else np.sort(column.values[~missing])
        finite = ordered[np.isfinite(ordered)]
        reach = alpha * float(finite[-1]) - alpha * float(finite[0]) if len(finite) else 0.0
        for row in around:
            if missing[row]:
                around[row].append(Condition.is_missing(name))
            elif isinstance(column, Categories):
                around[row].append(Condition.among(name, [column.names[column.codes[row]]]))
            elif (limits := _near(ordered, float(column.values[row]), reach)) != (None, None):
                around[row].append(Condition.interval(name, limits))
    return around


def _near(ordered: Floats, value: float, reach: float) -> tuple[float | None, float | None]:
    low = cuts_near(ordered, [value - reach])
    high = cuts_near(ordered, [math.nextafter(value + reach, math.inf)]) if value + reach < math.inf else []
    return next(iter(low), None), next(iter(high), None)


def _items(table: Table, queries: list[list[Condition]]) -> Items:
    order = {name: k for k, name in enumerate(table.columns)}
    conditions = dict.fromkeys(condition for query in queries for condition in query)
    return Items(tuple(sorted(conditions, key=lambda condition: order[condition.column])))
