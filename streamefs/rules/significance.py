"""The p-value of a rule, corrected for all the rules that a search could have returned."""

import math

import numpy as np

from streamefs.data.table import Categories, Table
from streamefs.rules.model import RuleModel
from streamefs.rules.rule import Rule
from streamefs.stats import contrast
from streamefs.stats.baseline import Baseline
from streamefs.stats.multiplicity import LOG_PRESENCE, log_limits, log_sets, log_shapes

_SAMPLE = 4096


class SearchSpace:
    """The rules on one table, for some number of classes."""

    def __init__(self, table: Table, classes: int) -> None:
        self.table, self.classes = table, classes
        self._distinct: dict[str, int] = {}
        self._baselines: dict[str, Baseline] = {}

    def log_size(self, rule: Rule) -> float:
        """The log of the factor by which the rule's p-value is multiplied."""
        ways = []
        for condition in rule.conditions:
            distinct = self._count(condition.column)
            limits = sum(limit is not None for limits in condition.ranges for limit in limits)
            if condition.values:
                ways.append(log_sets(distinct, len(condition.values)))
            else:
                ways += [log_limits(distinct)] * limits or [LOG_PRESENCE]
        return math.log(self.classes) + log_shapes(len(self.table.columns), len(ways)) + sum(ways)

    def _count(self, name: str) -> int:
        if name not in self._distinct:
            column = self.table.columns.get(name)
            if column is None or isinstance(column, Categories):
                self._distinct[name] = 2 if column is None else len(column.names)
            else:
                self._distinct[name] = len(np.unique(column.values[:: len(self.table) // _SAMPLE + 1]))
        return self._distinct[name]

    def p_value(self, rule: Rule) -> float:
        """The one-sided p-value of the rule's cover against all other records."""
        if rule.outcome not in self._baselines:
            self._baselines[rule.outcome] = RuleModel(self.table).baseline(rule.outcome)
        evidence = contrast.test(self._baselines[rule.outcome], rule.cover(self.table))
        return math.exp(min(contrast.log_tail(evidence.z) + self.log_size(rule), 0.0))
