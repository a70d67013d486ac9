"""The crisp rules of nugget discovery: intervals on numbers, and sets of categories."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Codes, Floats, Ints
from streamefs.data.table import Categories, Table
from streamefs.fuzzy import round_between
from streamefs.rules import Condition, Rule


@dataclass(frozen=True, eq=False)
class CutColumn:
    """A numeric column cut at some edges. Its steps are the `bins` that hold records, counted from 0."""

    name: str
    steps: Codes
    bins: Ints
    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, name: str, values: Floats, edges: Floats) -> "CutColumn":
        distinct = np.unique(values[~np.isnan(values)])
        bins, first, counts = np.unique(edges.searchsorted(distinct, "right"), True, return_counts=True)
        steps = np.where(np.isnan(values), -1, distinct[first].searchsorted(values, "right") - 1)
        return cls(name, steps.astype(np.int32), bins, distinct[first], distinct[first + counts - 1])

    def __len__(self) -> int:
        return len(self.bins)

    def limits(self, first: int, last: int) -> list[Condition]:
        """The lower and upper limits that keep the steps from `first` to `last`, where they cut any off."""
        lower = [Condition.interval(self.name, (self._cut(first), None))] if first > 0 else []
        upper = [Condition.interval(self.name, (None, self._cut(last + 1)))] if last + 1 < len(self) else []
        return lower + upper

    def _cut(self, step: int) -> float:
        return round_between(float(self.highs[step - 1]), float(self.lows[step]))


def plain_rule(tests: Sequence[Condition], outcome: str, table: Table) -> Rule:
    """The tests as one condition a column, without those that exclude no record by themselves."""
    failures = [~test.cover(table) for test in tests]
    failed = np.sum(failures, axis=0)
    needed: dict[str, list[Condition]] = {}
    for test, failure in zip(tests, failures, strict=True):
        if np.any(failure & (failed == 1)):
            needed.setdefault(test.column, []).append(test)
        else:
            failed -= failure
    return Rule(tuple(_joined(needed[name], table) for name in sorted(needed)), outcome)


def _joined(tests: list[Condition], table: Table) -> Condition:
    name = tests[0].column
    column = table.columns[name]
    if not isinstance(column, Categories):
        return Condition.interval(name, (tests[0].ranges[0][0], tests[-1].ranges[0][1]))
    named = {value for test in tests for value in test.values}
    others = set(column.names) - named
    if 0 < len(others) < len(named) + tests[0].negated:
        return Condition.among(name, others, negated=not tests[0].negated)
    return Condition.among(name, named, negated=tests[0].negated)
