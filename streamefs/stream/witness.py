"""Tests of tracked rules on stretches of one window."""

from collections.abc import Sequence

import numpy as np

from streamefs.arrays import Bits, Bytes, Flags
from streamefs.miners import Known
from streamefs.miners.efs.grid import pack
from streamefs.rules import Counts, Rule
from streamefs.rules.likeness import are_twins
from streamefs.rules.significance import Evidence, Outcomes
from streamefs.stream.step import Step


class Witness:
    """Answers questions about rules from a step's records, working each cover out only once."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self._covers: dict[Rule, Flags] = {}
        self._bits: dict[Rule, Bits] = {}
        self._levels: dict[Known, Bytes] = {}
        self._plain: dict[str, Outcomes] = {}
        self._stretches: dict[tuple[str, int, int | None], Outcomes] = {}
        self._tests: dict[tuple[Rule, tuple[Known, ...], int, int], Evidence] = {}

    def cover(self, rule: Rule) -> Flags:
        if rule not in self._covers:
            self._covers[rule] = rule.cover(self.step.table)
        return self._covers[rule]

    def outcomes(self, outcome: str, given: Sequence[Known], rows: slice) -> Outcomes:
        if outcome not in self._plain:
            self._plain[outcome] = Outcomes.of(self.step.table.of_class(outcome), self.step.table.time)
        given = [known for known in given if known.rule.outcome == outcome]
        for known in given:
            if known not in self._levels:
                self._levels[known] = known.levels(self.step.table, self.cover(known.rule))
        key = outcome, rows.start, rows.stop
        if key not in self._stretches:
            self._stretches[key] = self._plain[outcome][rows]
        return self._stretches[key].given(self._levels[known][rows] for known in given)

    def test(self, rule: Rule, given: Sequence[Known], start: int, stop: int | None = None) -> Evidence:
        """A rule against the other records from `start` to `stop` that the given rules treat alike."""
        first, last = self.step.row(start), len(self.step.table) if stop is None else self.step.row(stop)
        key = (rule, tuple(given), first, last)
        if key not in self._tests:
            rows = slice(first, last)
            self._tests[key] = self.outcomes(rule.outcome, given, rows).test(self.cover(rule)[rows])
        return self._tests[key]

    def counts(self, rule: Rule, start: int) -> Counts:
        """A rule's counts on the records from `start`."""
        rows = slice(self.step.row(start), None)
        cover, hits = self.cover(rule)[rows], self.outcomes(rule.outcome, [], rows).hits
        covered, both, total = (int(np.count_nonzero(each)) for each in (cover, cover & hits, hits))
        return Counts(covered, both, total, len(cover))

    def onset(self, rule: Rule, given: Sequence[Known]) -> int:
        """The start of the step from which a rule fits best; the earliest of those that fit about as well."""
        step, starts, back = self.step, [], 1.0
        while (start := step.clock.end(step.number - int(back))) > step.start and step.row(start):
            starts.append(start)
            back = max(back + 1, back * 1.4)
        fits = {start: max(self.test(rule, given, start).plain_z, 0) ** 2 for start in [*starts, step.start]}
        return min(start for start, fit in fits.items() if fit >= 0.8 * max(fits.values()) - 4)

    def _shared(self, rule: Rule, other: Rule) -> int:
        """How many records both cover."""
        for each in (rule, other):
            if each not in self._bits:
                self._bits[each] = pack(self.cover(each)[None])[0]
        return int(np.bitwise_count(self._bits[rule] & self._bits[other]).sum())

    def likeness(self, rule: Rule, other: Rule) -> float:
        """The Jaccard index of two rules' covers; 0 if their classes differ."""
        both = self._shared(rule, other) if rule.outcome == other.outcome else 0
        return both and both / (self._shared(rule, rule) + self._shared(other, other) - both)

    def twins(self, rule: Rule, other: Rule) -> bool:
        return rule == other or are_twins(rule, self.cover(rule), other, self.cover(other))

    def contained(self, rule: Rule, other: Rule) -> float:
        """The share of a rule's records that another covers too."""
        return self._shared(rule, other) / max(self._shared(rule, rule), 1)
