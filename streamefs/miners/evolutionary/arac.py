"""`arac`: the exact Pareto front of confidence and coverage."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Ints
from streamefs.data.table import Categories, Table
from streamefs.kernels.front import ALL_BUT, INTERVAL, SUBSET, search_front
from streamefs.miners.evolutionary.intervals import CutColumn, plain_rule
from streamefs.miners.evolutionary.loops import for_each_class
from streamefs.miners.evolutionary.operators import share_parameter
from streamefs.miners.parameters import parameter
from streamefs.miners.progress import Progress, between
from streamefs.miners.protocol import Task
from streamefs.rules import Condition, Rule

# A column with more categories is tested only with "is" and "is not".
_MOST_IN_SUBSETS = 8


@dataclass(frozen=True)
class Arac:
    """Every crisp rule that no other beats on both confidence and coverage of its class, found exactly.

    A condition is an interval of numbers or a set of categories; among more than 8 categories, one or all
    but one. Of rules with the same counts, one of the shortest is returned. The rule without conditions
    takes part, but is not returned.

    The paper defines this front and leaves the search to other work. Here it is a depth-first search on
    histograms, one condition deeper each time, so that a search cut short by its budget is still exact
    for shorter rules, and says so.

    de la Iglesia, Richards, Philpott and Rayward-Smith (2003).
    """

    conditions: int = parameter(30, "The most conditions in a rule.", least=1, most=30)
    steps: int = parameter(
        40, "A column with more different numbers is cut into so many quantiles.", least=2, most=256
    )
    min_confidence: float = share_parameter(0.0, "The confidence that a rule needs.")
    min_coverage: float = share_parameter(0.0, "The share of its class that a rule must cover.")
    budget: int = parameter(
        300_000_000, "The most records and tests visited for each class.", least=1000, most=10**14
    )

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        tests = _Tests(task.table, self.steps)
        if tests.coarse:
            task.notices.append(
                f"Limits were tried at {self.steps} quantiles of {', '.join(tests.coarse)}. "
                "Raise steps for more."
            )
        why_none = "none beats the class's own rate, and reaches min_confidence and min_coverage"
        return for_each_class(task, len(tests.columns), partial(self._find, tests, task), why_none)

    def _find(self, tests: "_Tests", task: Task, outcome: str, progress: Progress) -> list[Rule]:
        hit = task.table.of_class(outcome)
        total = int(hit.sum())
        fewest, rules = np.full(total + 1, len(hit), np.int64), np.zeros((total + 1, 0), np.int64)
        fewest[total] = len(hit) - total
        least, left = max(math.ceil(self.min_coverage * total - 1e-9), 1), self.budget
        for length in range(1, self.conditions + 1):
            rules = np.column_stack([rules, np.full(total + 1, -1)])
            rest = between(progress, 1 - left / self.budget, 1)
            work, deeper = search_front(
                tests.values, hit, tests.rows, tests.ends, least, left, fewest, rules, rest
            )
            if (left := left - work) < 0:
                exact = (
                    f"exact only up to {length - 1} condition{'s' * (length != 2)}"
                    if length > 1
                    else "partial"
                )
                task.notices.append(
                    f'The search for "{outcome}" used up its budget, so its front is {exact}. '
                    "Raise budget or min_coverage, or lower conditions or steps."
                )
            if left < 0 or not deeper:
                break
        front, best = [], (total, len(hit))
        for hits in np.flatnonzero(rules[:, 0] >= 0)[::-1].tolist():
            covered = hits + int(fewest[hits])
            if hits * best[1] > best[0] * covered:
                best = hits, covered
                if hits / covered >= self.min_confidence:
                    front.append(plain_rule(tests.conditions(rules[hits]), outcome, task.table))
        return front


class _Tests:
    """Every test on every column. The columns with the most come last, where a test costs least."""

    def __init__(self, table: Table, steps: int) -> None:
        self.coarse: list[str] = []
        found: list[tuple[str, CutColumn | Categories, Ints]] = []
        for name, column in table.columns.items():
            if isinstance(column, Categories):
                found.append((name, column, _category_tests(len(column.names))))
                continue
            ordered = np.sort(column.values[~column.missing()])
            edges = np.unique(ordered)
            if len(edges) > steps:
                self.coarse.append(name)
                edges = ordered[np.arange(1, steps) * len(ordered) // steps]
            cut_column = CutColumn.of(name, column.values, edges)
            found.append((name, cut_column, _interval_tests(len(cut_column))))
        found = sorted((each for each in found if len(each[2])), key=lambda each: len(each[2]))
        self.columns = [(name, column) for name, column, _ in found]
        codes = [
            column.steps if isinstance(column, CutColumn) else column.codes for _, column in self.columns
        ]
        self.values = np.array(codes, np.int32) + 1
        self.ends = np.cumsum([len(rows) for *_, rows in found], dtype=np.int64)
        self.rows = np.vstack(
            [np.zeros((0, 5), np.int64), *(np.insert(r, 0, k, 1) for k, (*_, r) in enumerate(found))]
        )
        self.rows[:, 4] += np.arange(len(self.rows))

    def conditions(self, rule: Ints) -> list[Condition]:
        conditions = []
        for position, kind, a, b, _ in self.rows[rule[rule >= 0]].tolist():
            name, column = self.columns[position]
            if isinstance(column, CutColumn):
                conditions += column.limits(a - 1, b - 1) or [Condition.interval(name, (None, None))]
            elif kind == SUBSET:
                conditions.append(
                    Condition.among(name, (v for k, v in enumerate(column.names, 1) if a >> k & 1))
                )
            else:
                conditions.append(Condition.among(name, [column.names[a - 1]], negated=kind == ALL_BUT))
        return conditions


def _interval_tests(steps: int) -> Ints:
    """Each lower limit's intervals, the widest first, and how far on the next lower limit is."""
    rows = [(INTERVAL, a, b, b - a + 1) for a in range(1, steps + 1) for b in range(steps, a - 1, -1)]
    return np.array(rows, np.int64)


def _category_tests(count: int) -> Ints:
    if count <= _MOST_IN_SUBSETS:
        return np.array([(SUBSET, 2 * bits, count, 1) for bits in range(1, 2**count)], np.int64)
    return np.array([(kind, k, k, 1) for kind in (INTERVAL, ALL_BUT) for k in range(1, count + 1)], np.int64)
