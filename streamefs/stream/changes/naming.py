"""Names what has changed: reads the last steps' records, and climbs from a cell to the best segments."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from streamefs.arrays import Flags, Floats, dot
from streamefs.data.table import Categories, Column, Numbers
from streamefs.features.derivation import column_of
from streamefs.kernels.families import evidence
from streamefs.metrics.families import BINOMIAL
from streamefs.metrics.response import Response
from streamefs.rules import Condition
from streamefs.search.bins import Bins, Term
from streamefs.search.climbing import best_peak, hill_climb, retune
from streamefs.search.limits import sharp_limits
from streamefs.search.objective import Objective
from streamefs.stats.baseline import Baseline
from streamefs.stream.changes.copies import copies_in, is_flood_in
from streamefs.stream.changes.cube import PIN, Segment
from streamefs.stream.changes.records import Finding, Records

# The best single conditions from which the search also climbs.
_STARTS = 3


class Naming:
    """The search among some records for the segments that have moved in the direction `sign`.

    If it is `paid`, the cube's test has already allowed for the search, so the first segment has no cost. A
    signal whose segments raise no alerts is searched only by key, unless its `whole` has moved.
    """

    def __init__(self, records: Records, sign: int, *, paid: bool = True, whole: bool = False) -> None:
        self.records, self.watched, self.policy = records, records.watched, records.policy
        self.sign, self.paid = sign, paid
        self.has_segments = whole or self.watched.watch.has_segments(self.watched.s)
        w, y, now = records.signal.w, records.signal.y, records.now
        if self.watched.is_total:
            # The stretch's records are told from the past's, which allows for the chance in both.
            w, y = y * now + records.factors * dot(y, records.past) / (records.factors.sum() or 1.0), y * now
        self.rows = np.flatnonzero(now | (records.past & self.watched.is_total))
        self.sums = w[self.rows], y[self.rows]

    @cached_property
    def bins(self) -> Bins:
        """The columns to search. One that only tells the time is reduced to whether it is missing."""
        table, idle = self.records.table[self.rows], self.watched.idle_axes
        columns: dict[str, Column] = {}
        for k, axis in enumerate(self.watched.cube.axes):
            is_named = k == self.watched.cube.key_axis or (
                self.has_segments and not axis.column.startswith(PIN)
            )
            if is_named and (column := column_of(table, axis.column)) is not None:
                columns[axis.column] = (
                    Numbers(np.where(column.missing(), np.nan, 0.0)) if k in idle else column
                )
        return Bins(replace(table, columns=columns), interest=self._interest)

    def _baseline(self, kept: Flags, dispersion: float | Floats) -> Baseline:
        """Of the `kept` records. The dispersion may be one for each of the `rows`."""
        w, y = (each * kept[self.rows] / dispersion for each in self.sums)
        if self.watched.is_total:
            return Baseline.fit(Response(BINOMIAL, w, y, self.sign))
        offset = np.log(self.records.factors[self.rows])
        return Baseline.fit(Response(self.records.family, w, y, self.sign), offset=offset)

    def _interest(self, column: Categories) -> Floats:
        baseline, size = self._baseline(self.records.kept, self.watched.noise()[1]), len(column.names) + 1
        excess, variance = (
            np.bincount(column.codes + 1, x, size)[1:] for x in (baseline.residuals, baseline.variances)
        )
        return excess / np.sqrt(variance + 1)

    def _finding(
        self, objective: Objective, terms: Sequence[Term], kept: Flags, cell: Segment = ()
    ) -> Finding:
        conditions = self.bins.conditions_of(terms, sharp_limits(objective, terms, self.policy.refuted))
        has_cell = (len(terms) == 1 or {*conditions} == {*cell}) and not any(term.is_limit for term in terms)
        found = self.records.finding(conditions, self.sign, kept, has_cell=has_cell)
        return replace(found, cost=objective.cost(terms))

    def _refined(self, rough: Finding, kept: Flags, start: Segment) -> tuple[Objective, float, Floats | None]:
        """The search's score, given a `rough` finding; what a segment needs of it; and a flood's copies."""
        records, phi = self.records, self.watched.noise(start)[1]
        # Real changes are never quite even, so with many records some narrower segment always fits better.
        # The gains are scaled down to the evidence that is left when straying is allowed for.
        least = phi * max(rough.gain / max(rough.evidence, self.policy.decisive), 1.0)
        # A record's copies count as one, or its every value would look like a cause. For a rate or mean, all
        # records are searched for copies only if the change has some. A total's fall may have no record.
        cell, unit = records.covered(start) if start else rough.cover, 1.0 if records.signal.is_count else phi
        copies = copies_in(records, kept if self.watched.is_total else cell | rough.cover, rough.size)
        if not self.watched.is_total and unit * copies[records.now].max(initial=1.0) > least:
            copies = copies_in(records, kept, rough.size)
        is_flood = self.sign > 0 and is_flood_in(records, kept & cell, copies > 1)
        if is_flood:
            # The question is then what the copied records share, beside all records of the past.
            kept = kept & (records.past | (copies > 1))
        dispersions = np.maximum(unit * copies, least)
        dispersions[records.past & is_flood] = phi
        # The cube's test took new copies for independent, so that part of its evidence must be proved anew.
        proved = 0.0 if is_flood else 1.0
        if not is_flood and records.now.any():
            proved = least / float(dispersions[records.now].mean())
        objective = Objective(self.bins, self._baseline(kept, dispersions[self.rows]))
        return objective, (1 - proved) * self.watched.watch.needed, copies if is_flood else None

    def best(self, kept: Flags, start: Segment) -> Finding | None:
        """The best segment among the `kept` records. The search also climbs from `start`."""
        records, policy, needed = self.records, self.policy, self.watched.watch.needed
        objective = Objective(self.bins, self._baseline(kept, self.watched.noise(start)[1]))
        starts = [[term] for _, term in objective.extensions([], objective.usable, _STARTS)]
        own = self.bins.terms_of(start)
        if not (starts := [*starts, own] if own else starts):
            return None
        rough = self._finding(objective, max(starts, key=objective.score), kept, start)
        objective, least, copies = self._refined(rough, kept, start)
        if own and len(own) < policy.conditions and (further := objective.best_further(own)):
            # A cell's values may be worth their cost only together with a further condition.
            starts.insert(0, [*own, further[1]])
        peaks = {
            frozenset(terms): terms
            for _, terms in (hill_climb(objective, s, policy.conditions) for s in starts)
        }
        # The best score may only reflect a change in the other records. The last resort is the last start:
        # the cube's own cell, if it has one.
        for terms in [*sorted(peaks.values(), key=objective.score, reverse=True), starts[-1]]:
            if objective.score(terms) <= least:
                continue
            # A search that is not paid for needs more than an alert's evidence, which no simpler form gains.
            if not self.paid and self._finding(objective, terms, kept, start).evidence < needed:
                continue
            simple = self._widened(objective, self._unmixed(objective, terms), kept)
            finding = self._finding(objective, simple, kept, start)
            # A part of the cube's own cell only has to show what that cell had to.
            is_part = {*start} <= {*finding.conditions}
            if finding.gain > (objective.cost(own) if own and is_part else finding.cost):
                if copies is None:
                    return finding
                # Of a flood's few copied records, a step may by chance have none.
                in_a_step = dot(finding.cover & records.now, 1 / copies) / records.length
                return replace(finding, settling=math.ceil(policy.recovered / (in_a_step or 1.0)))
        return None

    def _unmixed(self, objective: Objective, terms: list[Term]) -> list[Term]:
        """Split a set of values that each changed in a different part of their records, and keep the best."""
        single = Objective(self.bins, objective.baseline, most_named=1)
        for place, term in enumerate(terms):
            if 1 < len(term.members) < self.bins.sizes[term.column] - 1:
                alone = [[t._replace(members=(b,)) if t == term else t for t in terms] for b in term.members]
                peaks = [best_peak(single, [each], self.policy.conditions) for each in alone]
                gained = sum(
                    objective.score(own) - objective.score(each)
                    for (_, own), each in zip(peaks, alone, strict=True)
                    if len(own) >= len(each) and each[place] in own
                )
                if gained > max(self.policy.part * objective.score(terms), self.policy.decisive):
                    return max(peaks, key=lambda peak: peak[0])[1]
        return terms

    def _widened(self, objective: Objective, terms: list[Term], kept: Flags) -> list[Term]:
        """Without each term that leaves out few records, or records that have evidently changed too."""
        if len(terms) < 2:
            return terms
        own, share = self._finding(objective, terms, kept), self.records.usual_share
        for term in terms:
            others = [each for each in terms if each != term]
            left_out = self._finding(objective, others, kept & ~own.cover)
            is_few = share(own.cover) >= self.policy.same_cover * share(left_out.cover)
            if is_few or left_out.has_moved_like(own, self.policy):
                return self._widened(objective, retune(objective, others)[1], kept)
        return terms

    def _with_like_values(self, finding: Finding, kept: Flags) -> Finding:
        """Add to a set of values, or to a key, the column's other values that have moved alike."""
        records, (condition, *others) = self.records, finding.conditions
        by, named = condition.column, len(condition.values)
        column, is_key = column_of(records.table, by), by == self.watched.cube.by
        if others or condition.negated or named < 2 - is_key or not isinstance(column, Categories):
            return finding
        now, count = (
            kept & (records.steps >= records.numbers.searchsorted(finding.start)),
            len(column.names) + 1,
        )
        stretch = records.expected[records.numbers >= finding.start].sum() if self.watched.is_total else 0.0
        expected = records.factors * stretch * kept if self.watched.is_total else records.expected * now
        w, y, e = (
            np.bincount(column.codes + 1, x, count)[1:] / finding.usual.dispersion
            for x in (records.signal.w * now, records.signal.y * now, expected)
        )
        w = np.ones_like(w) if self.watched.is_total else w
        sizes, gains = records.family.shift(w, y, e), records.family.deviance(w, y, e)
        # Once several values have moved, the odds that one more has are about their share of all.
        least = (
            math.log(count) + self.policy.refuted
            if is_key
            else max(math.log(count / named), self.policy.refuted)
        )
        alike = (
            column.names[k]
            for k in np.flatnonzero((gains >= least) & (sizes / finding.size >= self.policy.part) & (e > 0))
            if evidence(gains[k], sizes[k], finding.usual.variance) >= least
        )
        if len(values := {*condition.values, *alike}) == len(condition.values):
            return finding
        wider = records.finding((Condition.among(by, sorted(values)),), self.sign, kept, has_cell=True)
        return replace(wider, cost=finding.cost, settling=finding.settling)

    def segments(self, start: Segment, least: float) -> list[Finding]:
        """The segments that have evidently moved by the size `least`; none that has most of the records."""
        if self.watched.watch.reading.depths[self.watched.s] <= 1 or not self.bins.names:
            return []
        found, kept, policy = list[Finding](), self.records.kept, self.policy
        unused = math.log(max(policy.least_tables / len(self.bins.names), 1))
        while (
            len(found) < policy.segments and kept.any() and (best := self.best(kept, () if found else start))
        ):
            left = best.evidence_after(0.0 if self.paid and not found else best.cost + unused)
            if left < self.watched.watch.needed or abs(best.size) < least:
                break
            found.append(self._with_like_values(best, kept))
            kept = kept & ~found[-1].cover
        return [each for each in found if self.records.usual_share(each.cover) <= policy.same_cover]

    def changes(self, start: Segment, *, whole: bool, by_itself: bool = True) -> list[Finding]:
        """The segments that have moved; or the whole, if the records outside them have moved too.

        The whole is considered only if `whole` is set. `by_itself` says that its own test gave an alert, so
        that it is returned even if no segment is found.
        """
        records, policy, found = self.records, self.policy, self.segments(start, 0.0)
        if not whole or not (everything := records.finding((), self.sign, records.kept)).gain:
            return found
        if not found:
            return [everything] if by_itself else []
        rest = records.finding((), self.sign, records.kept & ~records.covered(*(x.conditions for x in found)))
        if rest.size / everything.size < policy.part or rest.evidence < policy.refuted:
            return found
        # A whole that gave an alert by itself is tested again once the segments are set apart. Any other is
        # not, so the rest's change must be told now.
        is_general = not by_itself and rest.has_moved_like(found[0], policy)
        if is_general or rest.evidence >= sum(x.evidence - x.cost for x in found):
            return [everything]
        return [replace(each, is_alone=False) for each in found]
