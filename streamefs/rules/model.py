"""Rules as the terms of one model on one table: link(E[y]) = level + Σ effect × degree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamefs.arrays import Array, Bytes, Flags, Floats
from streamefs.data.table import Table
from streamefs.kernels.degrees import ONE
from streamefs.metrics import metric_for_table
from streamefs.metrics.families import GAUSSIAN, Family
from streamefs.metrics.response import Response
from streamefs.rules.condition import Condition
from streamefs.rules.likeness import are_twins
from streamefs.rules.rule import Rule, jaccard
from streamefs.stats.baseline import Baseline
from streamefs.stats.regression import fit_effects

EARLIEST, LATEST = -(2**62), 2**62


@dataclass(frozen=True)
class Known:
    """A rule that needs no finding, in force from `start` to `stop` on the table's time axis."""

    rule: Rule
    start: int = EARLIEST
    stop: int = LATEST

    @property
    def in_force(self) -> bool:
        return self.stop == LATEST


class RuleModel:
    """Works each cover and each degree out only once. Every record of the table must have a target.

    Each class has a model of its own, against all the others. A metric has one for its high and low rules.
    """

    def __init__(self, table: Table, family: Family | None = None) -> None:
        self.table, self.family, self.metric = table, family, metric_for_table(table)
        self._responses: dict[str, Response] = {}
        self._pooled: dict[tuple[str, int, tuple[Known, ...]], Baseline] = {}
        self._covers: dict[tuple[Condition, ...], Flags] = {}
        self._degrees: dict[tuple[Condition, ...], Floats] = {}

    def response(self, outcome: str) -> Response:
        if outcome not in self._responses:
            response = self.metric.response(self.table, outcome, self.family)
            self._responses[outcome] = replace(response, time=self.table.time, entity=self.table.entity)
        return self._responses[outcome]

    def cover(self, rule: Rule) -> Flags:
        if rule.conditions not in self._covers:
            self._covers[rule.conditions] = rule.cover(self.table)
        return self._covers[rule.conditions]

    def degrees(self, rule: Rule) -> Array:
        """From 0 to 1; or the cover, if every limit is sharp."""
        if not rule.is_graded:
            return self.cover(rule)
        if rule.conditions not in self._degrees:
            self._degrees[rule.conditions] = rule.degrees(self.table) / ONE
        return self._degrees[rule.conditions]

    def row(self, time: int) -> int:
        """The first record at or after a time."""
        if self.table.time is None:
            return len(self.table) if time == LATEST else 0
        return int(self.table.time.searchsorted(time))

    def shares_model(self, rule: Rule, outcome: str) -> bool:
        return not self.metric.has_classes or rule.outcome == outcome

    def likeness(self, rule: Rule, other: Rule) -> float:
        """The Jaccard index of two rules' covers; 0 if their classes differ."""
        return jaccard(self.cover(rule), self.cover(other)) if rule.outcome == other.outcome else 0.0

    def twins(self, rule: Rule, other: Rule) -> bool:
        return rule == other or are_twins(rule, self.cover(rule), other, self.cover(other))

    def baseline(
        self, outcome: str, known: Sequence[Known] = (), start: int = 0, skipped: tuple[Known, ...] = ()
    ) -> Baseline:
        """What some rules expect of the records from row `start`. `skipped` ones' records weigh nothing."""
        if not known and (outcome, start, skipped) in self._pooled:
            return self._pooled[outcome, start, skipped]
        response, offset = self.response(outcome), None
        for each in skipped:
            kept = self._groups(each) != 1
            response = replace(response, w=response.w * kept, y=response.y * kept)
        known = [each for each in self._bearing_on(outcome, known) if self.row(each.stop) > start]
        for each in known:
            if each.rule.is_graded and each.rule.effect:
                term = self._in_force(each) * (each.rule.effect / self._unit(outcome))
                offset = term if offset is None else np.add(offset, term, out=offset)
        groups = (self._groups(each)[start:] for each in known)
        baseline = Baseline.fit(response[start:], groups, None if offset is None else offset[start:])
        if not known:
            self._pooled[outcome, start, skipped] = baseline
        return baseline

    def fitted(self, known: Sequence[Known]) -> list[Known]:
        """The same rules, with effects that are fitted together."""
        effects: dict[Known, Rule] = {}
        for first in known:
            own = [] if first in effects else list(dict.fromkeys(self._bearing_on(first.rule.outcome, known)))
            if own:
                response, unit = self.response(first.rule.outcome), self._unit(first.rule.outcome)
                degrees = np.array([self._in_force(each) for each in own], np.float64)
                level, fit = fit_effects(
                    response, degrees, np.array([k.rule.effect or 0.0 for k in own]) / unit
                )
                intercept = level + fit @ (degrees @ response.w) / (response.w.sum() or 1.0)
                for each, effect in zip(own, (fit * unit).tolist(), strict=True):
                    effects[each] = replace(each.rule, effect=effect, intercept=float(intercept))
        return [
            replace(
                each, rule=replace(each.rule, effect=effects[each].effect, intercept=effects[each].intercept)
            )
            if each in effects
            else each
            for each in known
        ]

    def _bearing_on(self, outcome: str, known: Sequence[Known]) -> list[Known]:
        return [each for each in known if self.shares_model(each.rule, outcome) and self.row(each.stop)]

    def _unit(self, outcome: str) -> float:
        """What an effect of 1 in the response is in a rule's `effect`."""
        response = self.response(outcome)
        return response.unit if response.family is GAUSSIAN else 1.0

    def _in_force(self, known: Known) -> Array:
        """A rule's degrees while it is in force, and 0 at other times."""
        degrees, first, stop = self.degrees(known.rule), self.row(known.start), self.row(known.stop)
        if first or stop < len(degrees):
            degrees = degrees.copy()
            degrees[:first] = degrees[stop:] = 0
        return degrees

    def _groups(self, known: Known) -> Bytes:
        """1 for the records that a rule explains, 2 for those that it covered before it started, else 0."""
        groups = self.cover(known.rule).astype(np.uint8)
        groups[: self.row(known.start)] *= 2
        groups[self.row(known.stop) :] = 0
        return groups
