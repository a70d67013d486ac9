"""One class against all the others, and the loop that describes each class in turn."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamefs.arrays import Array, Codes, Flags, Floats, Ints
from streamefs.miners.classical.items import Items
from streamefs.miners.classical.quality import Measure, qualities
from streamefs.miners.progress import Progress, ignore_progress, in_turn
from streamefs.miners.protocol import Task
from streamefs.rules import Evaluator, Rule

# Rules in their order, each with a score that places it among the other classes' rules.
Ranked = list[tuple[float, Rule]]

# So that 7 records are 0.28 of 25, although 0.28 × 25 is a hair over 7.
SLACK = 1 - 1e-12
HOW_TO_NARROW = "Narrow the search with fewer conditions, a higher min_support or fewer columns"


@dataclass(frozen=True, eq=False)
class Contrast:
    """The search for one class. `remarks` collects what the user should hear about it."""

    items: Items
    evaluator: Evaluator
    outcome: str
    remarks: list[str] = field(default_factory=list)
    progress: Progress = ignore_progress

    @cached_property
    def label(self) -> int:
        return self.evaluator.table.classes.index(self.outcome)

    @cached_property
    def own(self) -> int:
        return int(self.evaluator.totals[self.label])

    @cached_property
    def others(self) -> int:
        return int(self.evaluator.totals.sum()) - self.own

    @property
    def words(self) -> slice:
        """Where the class's records lie in a bitset."""
        return slice(*self.evaluator.edges[self.label : self.label + 2].tolist())

    def count(self, patterns: Array) -> tuple[Ints, Ints]:
        """Each pattern's hits and misses."""
        counts = self.evaluator.crisp(patterns)
        return counts[:, self.label], counts.sum(axis=1) - counts[:, self.label]

    def quality(self, measure: str | Measure, hits: Array, misses: Array) -> Floats:
        return qualities(measure, hits, misses, self.own, self.others)

    def grows(self, hits: Array, misses: Array, growth_rate: float) -> Flags:
        return grows(hits, misses, float(self.own), float(self.others), growth_rate)

    def ranked(self, patterns: Array, scores: Array) -> Ranked:
        rules = [self.items.rule(pattern, self.outcome) for pattern in patterns.tolist()]
        return list(zip(scores.tolist(), rules, strict=True))


def grows(hits: Array, misses: Array, own: Any, others: Any, growth_rate: float) -> Flags:
    """Whether the growth rate is above 1, and at least `growth_rate`."""
    inside, outside = hits * others, misses * own
    return (inside > outside) & (inside >= outside * growth_rate * SLACK)  # type: ignore[no-any-return]


def least_hits(share: float, of: int) -> int:
    return max(math.ceil(share * of * SLACK), 1)


def describe(
    task: Task,
    items: Items,
    search: Callable[[Contrast], Ranked],
    wanted: str,
    evaluator: Evaluator | None = None,
) -> list[Rule]:
    """Each class's rules, merged. `wanted` says what was looked for, for a class that has none."""
    evaluator = evaluator or Evaluator(task.table, items.conditions)
    found, remarks = [], defaultdict(list)
    for outcome, progress in in_turn(task.classes, task.progress):
        contrast = Contrast(items, evaluator, outcome, progress=progress)
        if outcome not in task.table.classes or not contrast.own or not contrast.others:
            contrast.remarks.append("no rule, as it takes records both of the class and of others.")
        elif not len(items):
            contrast.remarks.append("no rule, as no column offers a condition that tells records apart.")
        elif rules := search(contrast):
            found.append(rules)
        else:
            contrast.remarks.insert(0, f"no rule was found {wanted}")
        for remark in dict.fromkeys(contrast.remarks):
            remarks[remark].append(f'"{outcome}"')
    task.notices.extend(f"For {', '.join(names)}: {remark}" for remark, names in remarks.items())
    return [rule for _, rule in heapq.merge(*found, key=lambda pair: -pair[0])]


class Shortlist:
    """The best `size` of the patterns offered: by quality, then by hits, then the first offered."""

    def __init__(self, size: int) -> None:
        self.size, self.offered = size, 0
        self.patterns: Codes = np.empty((0, 0), np.int32)
        self.qualities: Floats = np.empty(0)
        self.hits: Array = np.empty(0, np.int64)

    @property
    def overflowed(self) -> bool:
        return self.offered > self.size

    def offer(self, patterns: Array, qualities: Floats, hits: Array) -> None:
        usable = qualities > -np.inf
        self.offered += int(usable.sum())
        if len(qualities) > self.size:
            usable &= qualities >= np.partition(qualities, -self.size)[-self.size]
        qualities, hits = np.append(self.qualities, qualities[usable]), np.append(self.hits, hits[usable])
        best = np.lexsort((-hits, -qualities))[: self.size]
        self.patterns = stacked([self.patterns, patterns[usable]])[best]
        self.qualities, self.hits = qualities[best], hits[best]


def stacked(parts: list[Array]) -> Codes:
    """Arrays of patterns as one, padded to the longest."""
    out = np.full((sum(map(len, parts)), max((part.shape[1] for part in parts), default=0)), -1, np.int32)
    start = 0
    for part in parts:
        out[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return out


def distinct(patterns: Codes) -> Ints:
    """The position of the first of each set of equal rows, in order."""
    if not patterns.size:
        return np.arange(min(len(patterns), 1))
    rows = np.ascontiguousarray(patterns).view(f"V{patterns[0].nbytes}").ravel()
    return np.sort(np.unique(rows, return_index=True)[1])


def strongest(contrast: Contrast, patterns: Codes, most: int) -> Shortlist:
    """The `most` strongest of some patterns, each of them once."""
    patterns, best = patterns[distinct(patterns)], Shortlist(most)
    hits, misses = contrast.count(patterns)
    best.offer(patterns, contrast.quality("strength", hits, misses), hits)
    if best.overflowed:
        contrast.remarks.append(too_many_patterns(most))
    return best


def too_many_patterns(most: int) -> str:
    return (
        f"the result is partial, as there are more patterns than max_patterns ({most:,}), "
        f"and only the best were kept. {HOW_TO_NARROW}, or raise max_patterns."
    )
