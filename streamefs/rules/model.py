"""Rules as the terms of one model on one table: link(E[y]) = level + Σ effect × degree."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamefs.amending import amended
from streamefs.arrays import Array, Bytes, Degrees, Flags, Floats
from streamefs.data.table import Table
from streamefs.kernels.degrees import ONE
from streamefs.metrics import metric_for_table
from streamefs.metrics.families import GAUSSIAN, Family
from streamefs.metrics.response import Response
from streamefs.rules.condition import Condition
from streamefs.rules.likeness import are_twins, is_nested
from streamefs.rules.rule import Rule, jaccard
from streamefs.stats import contrast
from streamefs.stats.baseline import Baseline
from streamefs.stats.regression import fit_effects, in_cells

EARLIEST, LATEST = -(2**62), 2**62


class Known(NamedTuple):
    """A rule that needs no finding, in force from `start` to `stop` on the table's time axis."""

    rule: Rule
    start: int = EARLIEST
    stop: int = LATEST

    @property
    def in_force(self) -> bool:
        return self.stop == LATEST


class Test(NamedTuple):
    """Of a rule beside some `given` ones, without the records of those that are `skipped`.

    `wander` is as in `contrast.test`.
    """

    rule: Rule
    given: Sequence[Known] = ()
    skipped: Sequence[Known] = ()
    wander: float | None = None


class RuleModel:
    """Works each cover and each degree out only once. Every record of the table must have a target.

    Each class has a model of its own, against all the others. A metric has one for its high and low rules.
    """

    def __init__(self, table: Table, family: Family | None = None) -> None:
        self.table, self.family, self.metric = table, family, metric_for_table(table)
        self._responses: dict[str, Response] = {}
        self._baselines: dict[tuple[str, int, tuple[object, ...]], Baseline] = {}
        self._covers: dict[tuple[Condition, ...], Flags] = {}
        self._degrees: dict[tuple[Condition, ...], Floats] = {}
        self._fixed: dict[tuple[Condition, ...], Degrees] = {}

    def response(self, outcome: str) -> Response:
        if outcome not in self._responses:
            response = self.metric.response(self.table, outcome, self.family)
            self._responses[outcome] = amended(response, time=self.table.time, entity=self.table.entity)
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
            self._degrees[rule.conditions] = self._fixed_degrees(rule) / ONE
        return self._degrees[rule.conditions]

    def _fixed_degrees(self, rule: Rule) -> Degrees:
        if rule.conditions not in self._fixed:
            own = rule.degrees(self.table) if rule.is_graded else self.cover(rule) * np.uint16(ONE)
            self._fixed[rule.conditions] = own
        return self._fixed[rule.conditions]

    def row(self, time: int) -> int:
        """The first record at or after a time."""
        if self.table.time is None or time in (EARLIEST, LATEST):
            return len(self.table) if time == LATEST else 0
        return int(self.table.time.searchsorted(time))

    def shares_model(self, rule: Rule, outcome: str) -> bool:
        return not self.metric.has_classes or rule.outcome == outcome

    def likeness(self, rule: Rule, other: Rule) -> float:
        """The Jaccard index of two rules' covers; 0 if their classes differ."""
        return jaccard(self.cover(rule), self.cover(other)) if rule.outcome == other.outcome else 0.0

    def twins(self, rule: Rule, other: Rule) -> bool:
        return rule == other or are_twins(rule, self.cover(rule), other, self.cover(other))

    def baseline(self, outcome: str, known: Sequence[Known] = (), start: int = 0) -> Baseline:
        """What some rules expect of the records from row `start`."""
        key = outcome, start, tuple((each, each.rule.effect) for each in known)
        if key in self._baselines:
            return self._baselines[key]
        response, offset = self.response(outcome), None
        known = [each for each in self._bearing_on(outcome, known) if self.row(each.stop) > start]
        for each in known:
            if each.rule.is_graded and each.rule.effect:
                term = self._in_force(each) * (each.rule.effect / self._unit(outcome))
                offset = term if offset is None else np.add(offset, term, out=offset)
        groups = (self._groups(each)[start:] for each in known)
        baseline = Baseline.fit(response[start:], groups, None if offset is None else offset[start:])
        # Those without rules are kept, and the last with some.
        self._baselines = {old: each for old, each in self._baselines.items() if not (key[2] and old[2])}
        self._baselines[key] = baseline
        return baseline

    def test(self, tests: Sequence[Test], start: int = 0) -> list[contrast.Evidence]:
        """On the records from row `start`. The tests of a class take one compiled call."""
        found: dict[int, contrast.Evidence] = {}
        for outcome in dict.fromkeys(each.rule.outcome for each in tests):
            own = {t: each for t, each in enumerate(tests) if each.rule.outcome == outcome}
            response = self.response(outcome)[start:] if start else self.response(outcome)
            found |= zip(own, contrast.test_terms(response, self._terms([*own.values()], start)), strict=True)
        return [found[t] for t in range(len(tests))]

    def _terms(self, tests: Sequence[Test], start: int) -> contrast.Terms:
        # Hashing a rule is slow, and each is in most tests, so they are told apart by identity.
        known = {id(k): k for each in tests for k in each.given}
        bearing = [
            k for k in self._bearing_on(tests[0].rule.outcome, [*known.values()]) if self.row(k.stop) > start
        ]
        shapes = [(k, k.rule.columns) for k in bearing]
        groups, rows = _Places(bearing), _Places(k for k in bearing if k.rule.is_graded)
        given = [groups.among(each.given) for each in tests]
        covariates = [
            rows.among(each.given) + rows.of(self._shared_part(each, shapes)) if each.given else []
            for each in tests
        ]
        skipped, count = [groups.of(each.skipped) for each in tests], len(rows)
        tested = rows.of(Known(each.rule) for each in tests)
        strata, degrees = (
            np.empty((len(groups), len(self.table) - start), np.uint8),
            np.empty((len(rows), len(self.table) - start), np.uint16),
        )
        for place, k in enumerate(groups):
            strata[place] = self._groups(k)[start:]
        for place, k in enumerate(rows):
            degrees[place] = self._while(k, self._fixed_degrees(k.rule))[start:]
        return contrast.Terms(
            strata,
            degrees,
            np.array(tested),
            _chosen(given, len(groups)),
            _chosen(skipped, len(groups)),
            _chosen(covariates, count),
            np.array([np.nan if each.wander is None else each.wander for each in tests]),
            [not (each.rule.is_graded or own) for each, own in zip(tests, given, strict=True)],
        )

    def _shared_part(self, test: Test, shapes: Sequence[tuple[Known, set[str]]]) -> list[Known]:
        """A rule's conditions on the columns of the given ones that it lies inside, if it has others too.

        Only the others can add to those rules. Its own limits might merely fit the season better than theirs.
        """
        rule, columns = test.rule, test.rule.columns
        if not (wider := [k.rule for k, own in shapes if own < columns and k in test.given]):
            return []
        outer = [each.columns for each in wider if is_nested(self.cover(rule), self.cover(each))]
        parts = dict.fromkeys(tuple(c for c in rule.conditions if c.column in each) for each in outer)
        return [Known(Rule(each, rule.outcome)) for each in parts]

    def fitted(self, known: Sequence[Known]) -> list[Known]:
        """The same rules, with effects that are fitted together."""
        effects: dict[Known, Rule] = {}
        for first in known:
            own = [] if first in effects else list(dict.fromkeys(self._bearing_on(first.rule.outcome, known)))
            if own:
                response, unit = self.response(first.rule.outcome), self._unit(first.rule.outcome)
                response, degrees = in_cells(response, np.array([self._in_force(each) for each in own]))
                level, fit = fit_effects(
                    response, degrees, np.array([k.rule.effect or 0.0 for k in own]) / unit
                )
                intercept = level + fit @ (degrees @ response.w) / (response.w.sum() or 1.0)
                for each, effect in zip(own, (fit * unit).tolist(), strict=True):
                    effects[each] = replace(each.rule, effect=effect, intercept=float(intercept))
        return [
            each._replace(
                rule=replace(each.rule, effect=effects[each].effect, intercept=effects[each].intercept)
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
        return self._while(known, self.degrees(known.rule))

    def _while(self, known: Known, degrees: Array) -> Array:
        """A rule's degrees while it is in force, and 0 at other times."""
        first, stop = self.row(known.start), self.row(known.stop)
        if first or stop < len(degrees):
            degrees = degrees.copy()
            degrees[:first] = degrees[stop:] = 0
        return degrees

    def _groups(self, known: Known) -> Bytes:
        """1 for the records that a rule explains, 2 for those that it covered before it started, else 0."""
        groups = self.cover(known.rule).astype(np.uint8)
        if first := self.row(known.start):
            groups[:first] *= 2
        if not known.in_force:
            groups[self.row(known.stop) :] = 0
        return groups


class _Places(dict[Known, int]):
    """Numbers rules as they come."""

    def __init__(self, first: Iterable[Known]) -> None:
        self._first = {id(each): self.setdefault(each, len(self)) for each in first}

    def among(self, known: Iterable[Known]) -> list[int]:
        """Of those that are among the very ones that it began with."""
        return [place for place in map(self._first.get, map(id, known)) if place is not None]

    def of(self, known: Iterable[Known]) -> list[int]:
        return [self.setdefault(each, len(self)) for each in known]


def _chosen(lists: Sequence[Sequence[int]], size: int) -> Flags:
    """A row for each list, which marks its members."""
    chosen = np.zeros((len(lists), size), np.bool_)
    if places := [row * size + place for row, own in enumerate(lists) for place in own]:
        chosen.put(places, True)
    return chosen
