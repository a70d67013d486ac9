"""Items: the crisp conditions from which patterns are built. A pattern is a row of items, padded with -1."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations, groupby, pairwise

import numpy as np

from streamefs.arrays import Codes
from streamefs.data.table import Categories, Numbers
from streamefs.miners.categories import common_categories
from streamefs.miners.protocol import Task
from streamefs.rules import Condition, Rule
from streamefs.rules.condition import Range
from streamefs.tuning.discretisation import cuts_near, entropy_cuts

# Each item costs a bit a record, and the rarer categories of a huge column can't make a large subgroup.
MOST_CATEGORIES = 1000
_NAMED = 8


@dataclass(frozen=True, eq=False)
class Items:
    """Conditions, column by column. A pattern has one for a column, or several of its `negations`."""

    conditions: tuple[Condition, ...]
    negations: frozenset[Condition] = frozenset()

    def __len__(self) -> int:
        return len(self.conditions)

    @cached_property
    def columns(self) -> Codes:
        """Each item's column, numbered from 0."""
        changes = [a.column != b.column for a, b in pairwise(self.conditions)]
        return np.cumsum([0, *changes], dtype=np.int32)[: len(self)]

    @cached_property
    def followers(self) -> Codes:
        """The first item that may follow each in a pattern."""
        followers = self.columns.searchsorted(self.columns, side="right")
        loose = [k for k, condition in enumerate(self.conditions) if condition in self.negations]
        followers[loose] = np.add(loose, 1)
        return followers.astype(np.int32)

    def rule(self, pattern: Iterable[int], outcome: str) -> Rule:
        """A pattern as a rule, with one condition a column."""
        members = (self.conditions[item] for item in sorted(pattern) if item >= 0)
        return Rule(tuple(reduce(_both, same) for _, same in groupby(members, lambda c: c.column)), outcome)


def items_of(task: Task, numbers: str, *, negation: bool = False) -> Items:
    """Each category, each way that `numbers` cuts a numeric column, and "is missing" where that occurs."""
    conditions: list[Condition] = []
    negations: list[Condition] = []
    uncut = []
    for name, column in task.table.columns.items():
        if isinstance(column, Categories):
            values = common_categories(name, column, MOST_CATEGORIES, task.notices)
            plain = [Condition.among(name, [value]) for value in values]
            opposite = [Condition.among(name, [value], negated=True) for value in values]
        else:
            cuts = _cuts(task, name, column, numbers)
            uncut += [name] * (not cuts)
            plain = [Condition.interval(name, limits) for limits in _ranges(cuts, numbers)]
            opposite = [_outside(condition) for condition in plain]
        missing = [Condition.is_missing(name)] if column.missing().any() else []
        if len(plain) > 1 or missing:
            conditions += plain + missing
        if negation and len(plain) > 2:
            known = set(plain)
            opposite = [condition for condition in opposite if condition not in known]
            conditions += opposite
            negations += opposite
    if uncut and numbers == "entropy":
        more = f" and {len(uncut) - _NAMED} more" * (len(uncut) > _NAMED)
        task.notices.append(
            f"Entropy discretisation found no cut in {', '.join(uncut[:_NAMED])}{more}. "
            "To search these columns too, set numbers=thresholds."
        )
    return Items(tuple(conditions), frozenset(negations))


def _cuts(task: Task, name: str, column: Numbers, numbers: str) -> list[float]:
    if numbers == "entropy":
        # A flag needs no discretising, and may matter only together with another column.
        ordered = np.unique(column.values[~column.missing()])
        return cuts_near(ordered, ordered) if len(ordered) == 2 else entropy_cuts(column.values, task.table.y)
    positions = task.partitions[name].cuts if name in task.partitions else []
    return cuts_near(np.sort(column.values[~column.missing()]), positions)


def _ranges(cuts: Sequence[float], numbers: str) -> list[Range]:
    if not cuts:
        return []
    if numbers == "thresholds":
        return [limits for cut in cuts for limits in ((None, cut), (cut, None))]
    ends = [None, *cuts, None]
    pairs = combinations(ends, 2) if numbers == "bands" else pairwise(ends)
    return [limits for limits in pairs if limits != (None, None)]


def _outside(condition: Condition) -> Condition:
    [(low, high)] = condition.ranges
    sides: list[Range] = [(None, low), (high, None)]
    return Condition.interval(condition.column, *(side for side in sides if side != (None, None)))


def _both(first: Condition, second: Condition) -> Condition:
    """One condition for two on the same column, which some record meets."""
    if first == second:
        return first
    if first.values:
        if first.negated and second.negated:
            return Condition.among(first.column, first.values + second.values, negated=True)
        return second if first.negated else first
    ranges = []
    for a, b in first.ranges:
        for c, d in second.ranges:
            low = max(-math.inf if a is None else a, -math.inf if c is None else c)
            high = min(math.inf if b is None else b, math.inf if d is None else d)
            if low < high:
                ranges.append((None if low == -math.inf else low, None if high == math.inf else high))
    return Condition.interval(first.column, *ranges)
