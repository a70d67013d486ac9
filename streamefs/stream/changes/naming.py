"""Names what has changed: reads the last steps' records, and climbs from a cell to the best segments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamefs.arrays import Flags, Floats, dot
from streamefs.data.table import Categories, Column, Numbers, Table
from streamefs.features.derivation import column_of
from streamefs.metrics.families import BINOMIAL
from streamefs.metrics.response import Response
from streamefs.search.bins import Bins, Term
from streamefs.search.climbing import best_peak, hill_climb, retune
from streamefs.search.limits import sharp_limits
from streamefs.search.objective import Objective
from streamefs.stats.baseline import Baseline
from streamefs.stream.changes.cube import PIN, Segment
from streamefs.stream.changes.records import Finding, Records

# The best single conditions from which the search also climbs.
_STARTS = 3


class Naming:
    """The search among some records for the segments that have moved in the direction `sign`.

    If the cube has found an evident departure, it has `paid` the cost of finding the first.
    """

    def __init__(self, records: Records, sign: int, *, paid: bool = True) -> None:
        self.records, self.sign, self.policy, self.paid = records, sign, records.policy, paid
        signal, total, now = records.signal, records.metric.is_total, records.now
        self.rows = np.flatnonzero(now | (records.past & total))
        if total:
            # The stretch's records are told from the past's, which allows for the chance in both.
            size = min(
                signal.y @ records.past,
                self.policy.past_weight * max(signal.y @ now, records.expected[records.first :].sum()),
            )
            past = records.factors * size / (records.factors.sum() or 1.0)
            self.sums = (signal.y * now + past)[self.rows], (signal.y * now)[self.rows]
        else:
            self.sums = signal.w[self.rows], signal.y[self.rows]
        self.offset = None if total else np.log(records.factors[self.rows])
        self.family = BINOMIAL if total else records.family
        self.bins = Bins(self._table(), interest=self._interest)

    def _table(self) -> Table:
        """Of a column that only says when, all that can be named is whether it is missing."""
        watch, table = self.records.watch, self.records.table[self.rows]
        idle = watch.cube.idle_axes(watch.step.number, total=self.records.metric.is_total)
        columns: dict[str, Column] = {}
        for k, axis in enumerate(watch.cube.axes):
            if not axis.column.startswith(PIN) and (column := column_of(table, axis.column)) is not None:
                columns[axis.column] = (
                    Numbers(np.where(column.missing(), np.nan, 0.0)) if k in idle else column
                )
        return replace(table, columns=columns)

    def _baseline(self, kept: Flags, dispersion: float) -> Baseline:
        w, y = (each * kept[self.rows] / dispersion for each in self.sums)
        return Baseline.fit(Response(self.family, w, y, self.sign), offset=self.offset)

    def _interest(self, column: Categories) -> Floats:
        baseline = self._baseline(self.records.kept, self.records.watch.reading.noise(self.records.s)[1])
        excess, variance = (
            np.bincount(column.codes + 1, each, len(column.names) + 1)[1:]
            for each in (baseline.residuals, baseline.variances)
        )
        return excess / np.sqrt(variance + 1)

    def _finding(self, objective: Objective, terms: Sequence[Term], kept: Flags, cell: Segment) -> Finding:
        conditions = self.bins.conditions_of(terms, sharp_limits(objective, terms, self.policy.refuted))
        has_cell = len(terms) == 1 or conditions == tuple(sorted(cell, key=lambda c: c.column))
        return self.records.finding(
            conditions, self.sign, kept, has_cell=has_cell and not any(t.is_limit for t in terms)
        )

    def best(self, kept: Flags, start: Segment) -> Finding | None:
        """The best segment among the `kept` records. The search also climbs from `start`."""
        policy, phi = self.policy, self.records.noise(start)[1]
        objective = Objective(self.bins, self._baseline(kept, phi))
        starts = [[term] for _, term in objective.extensions([], objective.usable, _STARTS)]
        starts += filter(None, [self.bins.terms_of(start)])
        if not starts:
            return None
        # Real changes are never quite even, so with many records some narrower segment always fits better.
        # The gains are scaled down to the evidence that is left when straying is allowed for.
        rough = self._finding(objective, max(starts, key=objective.score), kept, start)
        scale = max(rough.gain / min(max(rough.evidence, policy.decisive), policy.most_evidence), 1.0)
        copies = self.records.copies(rough) * (1.0 if self.records.signal.is_count else phi)
        objective = Objective(self.bins, self._baseline(kept, max(phi * scale, copies)))
        peaks = {
            frozenset(terms): (score, terms)
            for score, terms in (hill_climb(objective, each, policy.conditions) for each in starts)
        }
        # A peak may only mirror a change in the rest. The cube's own cell is then the best that is known.
        for score, terms in [
            *sorted(peaks.values(), key=lambda peak: -peak[0]),
            (objective.score(starts[-1]), starts[-1]),
        ]:
            if score > 0:
                terms = self._widened(objective, self._unmixed(objective, score, terms), kept)
                if (finding := self._finding(objective, terms, kept, start)).gain > objective.cost(terms):
                    return replace(finding, cost=objective.cost(terms))
        return None

    def _unmixed(self, objective: Objective, score: float, terms: list[Term]) -> list[Term]:
        """Values that have each changed in another part of their records are several segments, and no set."""
        single = Objective(self.bins, objective.baseline, most_named=1)
        for term in terms:
            if 1 < len(term.members) < self.bins.sizes[term.column] - 1:
                alone = [[t._replace(members=(b,)) if t == term else t for t in terms] for b in term.members]
                peaks = [best_peak(single, [each], self.policy.conditions) for each in alone]
                gained = sum(
                    objective.score(own) - objective.score(each)
                    for (_, own), each in zip(peaks, alone, strict=True)
                    if len(own) >= len(each) and each[terms.index(term)] in own
                )
                if gained > max(self.policy.part * score, self.policy.decisive):
                    return max(peaks, key=lambda peak: peak[0])[1]
        return terms

    def _widened(self, objective: Objective, terms: list[Term], kept: Flags) -> list[Term]:
        """Without each term that leaves out few records, or records that have evidently changed too."""
        own = self._finding(objective, terms, kept, ()) if len(terms) > 1 else None
        for term in terms if own else ():
            assert own is not None
            others = [each for each in terms if each != term]
            left_out = self._finding(objective, others, kept & ~own.cover, ())
            has_changed = (
                left_out.evidence >= self.policy.decisive and left_out.size / own.size >= self.policy.part
            )
            if has_changed or self._share(own) >= self.policy.same_cover * self._share(left_out):
                return self._widened(objective, retune(objective, others)[1], kept)
        return terms

    def segments(self, start: Segment, least: float) -> list[Finding]:
        """The segments that have evidently moved by the size `least`."""
        found: list[Finding] = []
        kept, needed = self.records.kept, self.records.watch.needed
        spare = np.log(max(self.policy.least_tables / len(self.bins.names), 1))
        while (
            len(found) < self.policy.segments
            and kept.any()
            and (finding := self.best(kept, () if found else start))
        ):
            if (
                finding.evidence < needed + (finding.cost + spare) * (bool(found) or not self.paid)
                or abs(finding.size) < least
            ):
                break
            found.append(finding)
            kept = kept & ~finding.cover
        return found

    def _share(self, finding: Finding) -> float:
        """Of the usual records, those in a segment."""
        records, covered = self.records, finding.cover
        weights = records.factors if records.metric.is_total else records.signal.w * records.now
        return dot(weights, covered) / float(weights.sum() or 1.0)

    def changes(self, start: Segment, least: float, *, whole: bool, evident: bool = True) -> list[Finding]:
        """The segments that have moved.

        If the `whole` evidently has, that instead, unless they explain more.
        """
        records, policy = self.records, self.policy
        found = self.segments(start, least) if records.watch.can_name(records.s) and self.bins.names else []
        found = [each for each in found if self._share(each) <= policy.same_cover]
        if not whole:
            return found
        everything = records.finding((), self.sign, records.kept)
        rest = records.finding(
            (), self.sign, records.kept & ~records.covered(*(each.conditions for each in found))
        )
        if not found or not everything.gain:
            return found or [everything] * bool(everything.gain and evident)
        if rest.size / everything.size < policy.part or rest.evidence < policy.refuted:
            return found
        explained = sum(each.evidence - each.cost for each in found)
        return (
            [replace(each, is_alone=False) for each in found]
            if rest.evidence < min(explained, policy.decisive)
            else [everything]
        )
