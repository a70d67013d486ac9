"""One task's records as bins, on which terms become tuned and judged rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamefs.arrays import Bytes, Flags, Floats
from streamefs.data.table import Table
from streamefs.kernels.residuals import AT_LEAST, BELOW
from streamefs.miners.efs.gate import Gate, Verdict
from streamefs.miners.efs.grid import Grid, Term
from streamefs.miners.efs.landscape import Landscape, column_weights
from streamefs.miners.efs.lateral import exact_limits
from streamefs.miners.efs.options import Options
from streamefs.miners.efs.synonyms import synonyms
from streamefs.miners.protocol import Known, Task
from streamefs.rules import Rule
from streamefs.rules.significance import Outcomes


@dataclass(frozen=True, eq=False)
class Trial:
    """A tuned rule before the gate."""

    rule: Rule
    terms: list[Term]
    cover: Flags
    verdict: Verdict


class Terrain:
    """The sample, bins and covers that a task's searches and challenges share."""

    def __init__(self, miner: Options, task: Task) -> None:
        self.miner, self.task = miner, task
        self.table = _sample(task.table, miner.sample)
        self.grid = Grid(self.table, task.partitions)
        self.gate = Gate(miner.alpha, miner.odds_ratio, len(task.classes))
        self._plain: dict[str, tuple[Outcomes, Floats]] = {}
        self._covers: dict[Rule, Flags] = {}
        self._levels: dict[Known, Bytes] = {}

    def landscape(
        self, outcome: str, known: Sequence[Known], more: Sequence[Flags] = (), start: int = 0
    ) -> Landscape:
        """For the records from `start`, given some rules and `more` covers."""
        if outcome not in self._plain:
            plain = Outcomes.of(self.table.of_class(outcome), self.table.time)
            self._plain[outcome] = plain, column_weights(self.grid, plain)
        plain, weights = self._plain[outcome]
        levels = [*(self.levels(each) for each in known if each.rule.outcome == outcome), *more]
        outcomes = (plain[start:] if start else plain).given(level[start:] for level in levels)
        return Landscape(self.grid, outcomes, weights, start)

    def cover(self, rule: Rule) -> Flags:
        if rule not in self._covers:
            self._covers[rule] = rule.cover(self.table)
        return self._covers[rule]

    def levels(self, known: Known) -> Bytes:
        if known not in self._levels:
            self._levels[known] = known.levels(self.table, self.cover(known.rule))
        return self._levels[known]

    def tuned(
        self, landscape: Landscape, terms: list[Term], outcome: str, like: Rule | None = None, reach: int = 2
    ) -> Rule:
        """The rule with exact limits. Conditions that `like` has keep their wording."""
        old = like.conditions if like else ()
        preferred = {
            (self.grid.names.index(condition.column), kind): limit
            for condition in old
            for limits in condition.ranges
            for kind, limit in zip((AT_LEAST, BELOW), limits, strict=True)
            if limit is not None
        }
        conditions = self.grid.conditions_of(terms, exact_limits(landscape, terms, preferred, reach))
        same = {(c.column, c.ranges): c for c in old if c.ranges}
        return Rule(tuple(same.get((c.column, c.ranges), c) for c in conditions), outcome)

    def judged(self, landscape: Landscape, terms: list[Term], rule: Rule) -> Trial:
        cover = self.cover(rule)[landscape.rows]
        verdict = self.gate.judge(landscape, terms, cover)
        return Trial(replace(rule, p_value=verdict.p_value), terms, cover, verdict)

    def trial(
        self, landscape: Landscape, terms: list[Term], outcome: str, like: Rule | None = None, reach: int = 2
    ) -> Trial:
        return self.judged(landscape, terms, self.tuned(landscape, terms, outcome, like, reach))

    def noted(self, trial: Trial) -> Rule:
        return replace(trial.rule, notes=synonyms(self.grid, trial.rule))


def _sample(table: Table, size: int) -> Table:
    """At most `size` records, evenly spread and in order, with as many of each class as can be had.

    Sampling by class leaves odds ratios as they are.
    """
    if len(table) <= size:
        return table
    totals, rows = table.target.counts(), []
    for left, label in zip(range(len(totals), 0, -1), np.argsort(totals, kind="stable"), strict=True):
        members = np.flatnonzero(table.y == label)
        count = min(len(members), size // left)
        # Golden-ratio offsets keep the sample out of step with any cycle in the records.
        places = (np.arange(count) + np.arange(count) * 0.6180339887498949 % 1) * (
            len(members) / max(count, 1)
        )
        rows.append(members if count == len(members) else members[places.astype(np.int64)])
        size -= count
    chosen = np.zeros(len(table), np.bool_)
    chosen[np.concatenate(rows)] = True
    return table[np.flatnonzero(chosen)]
