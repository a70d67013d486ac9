"""Names what has changed: reads the last steps' records, and climbs from a cell to the best segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamefs.arrays import Flags, Floats
from streamefs.data.table import Categories, Column, Numbers, Table
from streamefs.features.derivation import column_of
from streamefs.kernels.cells import rake
from streamefs.kernels.forecasts import DISPERSION, VARIANCE, E, evidence
from streamefs.metrics.families import BINOMIAL, compare
from streamefs.metrics.response import Response
from streamefs.rules import Rule
from streamefs.search.bins import Bins, Term
from streamefs.search.climbing import best_peak
from streamefs.search.limits import sharp_limits
from streamefs.search.objective import Objective
from streamefs.stats.baseline import Baseline
from streamefs.stats.layout import REGRESSIONS
from streamefs.stream.changes.cube import PIN, Segment
from streamefs.stream.changes.incidents import NEW_NORMAL, Incident, Usual
from streamefs.stream.changes.watch import Watch, key_of
from streamefs.stream.window.panes import PAST_STEPS

# The best single conditions from which the search also climbs.
_STARTS = 3


@dataclass(frozen=True, eq=False)
class Finding:
    """A segment that has moved by `size` since the step `start`. `gain` is before straying is allowed for."""

    conditions: Segment
    start: int
    size: float
    gain: float
    evidence: float
    usual: Usual
    cover: Flags


class Records:
    """The last steps' records of one signal, without those of the incidents `apart`.

    The last `length` steps are the stretch in which something has changed, and the calm ones before it the past.
    """

    def __init__(self, watch: Watch, s: int, length: int, apart: Sequence[Incident]) -> None:
        self.watch, self.s, self.policy, self.metric = watch, s, watch.policy, watch.metrics[s]
        self.table, numbers = watch.step.past(PAST_STEPS, whole=length)
        self.signal, self.family = watch.signals_of(self.table)[s][1], watch.signals[s].family
        self.numbers = np.unique(
            [*numbers[np.diff(numbers, prepend=0) != 0], *numbers[:1], watch.step.number]
        )
        self.steps = self.numbers.searchsorted(numbers)
        self.first = max(len(self.numbers) - length, min(len(self.numbers) - 1, 1))
        self.apart = [each for each in apart if each.conditions]
        self.kept = ~self.covered(*(each.conditions for each in self.apart))
        self.now, self.past = (
            self.kept & (self.steps >= self.first),
            self.kept & self.calm(int(self.numbers[self.first])),
        )

    def covered(self, *segments: Segment) -> Flags:
        covers = (Rule(conditions, "").cover(self.table) for conditions in segments)
        return np.logical_or.reduce([np.zeros(len(self.table), np.bool_), *covers])

    def calm(self, stop: int) -> Flags:
        """The records before a step; if there are any, only of the steps that no incident of the metric touched."""
        numbers, ended = self.numbers, self.watch.state.incidents
        earlier = calm = numbers < stop
        for each in (
            each for each in ended if each.metric == self.watch.names[self.s] and each.stop is not None
        ):
            calm = calm & ((numbers >= each.stop) | ((numbers < each.start) & (each.reason != NEW_NORMAL)))
        return (calm if calm.any() else earlier)[self.steps]  # type: ignore[no-any-return]

    @cached_property
    def _longest(self) -> int:
        """The most steps ago that a change may have begun. It is no earlier than the last incident's end."""
        name, incidents = self.watch.names[self.s], self.watch.state.incidents
        ends = [each.stop for each in incidents if each.metric == name and each.stop is not None]
        since = np.count_nonzero(self.numbers[1:] >= max(ends, default=self.numbers[0]))
        return max(min(int(since), self.policy.longest_stretch), len(self.numbers) - self.first)

    @cached_property
    def levels(self) -> Floats:
        """By step and cell, what the cube forecasts."""
        cube, timing = self.watch.cube, self.watch.timing
        moments = map(timing.moment, self.numbers.tolist())
        return np.array([cube.forecasts.levels(self.s, cube.layout, moment) for moment in moments])

    @cached_property
    def codes(self) -> np.ndarray:
        return self.watch.codes_of(self.table)

    def by_cell(self, weights: Floats) -> Floats:
        rows, cube = np.array([[weights, weights]]), self.watch.cube
        return cube.add_up(self.codes, rows, np.array([len(cube.layout.tables)]))[0, 0]  # type: ignore[no-any-return]

    @cached_property
    def factors(self) -> Floats:
        """For each record, by what factor the cube's forecasts set it apart from the others.

        For a total, it is the share of the stretch's total that a record of the past stands for.
        """
        cube, layout, total = self.watch.cube, self.watch.cube.layout, self.metric.is_total
        levels = self.levels[self.first :].mean(axis=0)
        levels[layout.links[0] >= 0] += levels[layout.links[:2, layout.links[0] >= 0]].sum(axis=0)
        weights = self.signal.y * self.past if total else self.signal.w * self.kept
        kept = np.prod(
            [1 - cube.inside[key] for each in self.apart if (key := key_of(each)) in cube.inside], axis=0
        )
        wanted = np.exp(levels.clip(-100, 100)) * (
            kept * cube.forecasts.is_known(self.s) if total else self.by_cell(weights)
        )
        # Wide columns come first, as their few records a cell would undo the others. Of two columns that say the
        # same, such as a host and its zone, the finer comes last.
        idle, sizes = cube.idle_axes(self.watch.step.number, total=total), layout.sizes
        used = [k for k in np.argsort(sizes, kind="stable").tolist() if not (total and k in idle)]
        narrow = [k + 1 for k in used if sizes[k] <= REGRESSIONS]
        pairs = [1 + len(sizes) + t for t, pair in enumerate(layout.pairs) if {*pair} <= {*used}]
        order = (
            [k + 1 for k in used if sizes[k] > REGRESSIONS and not total]
            + pairs * self.watch.has_segments(self.s)
            + 2 * narrow
        )
        factors = rake(self.codes, layout.tables[order], weights, wanted)
        return factors * weights / (weights.sum() or 1.0) * np.ravel(kept)[0] if total else factors

    @cached_property
    def expected(self) -> Floats:
        """For each record, or for a total each step, the response that the cube expects."""
        whole, family, w = self.levels[:, 0], self.family, self.signal.w
        if self.metric.is_total:
            return self.exposures * family.mean(whole)  # type: ignore[no-any-return]
        offsets, weights = np.log(self.factors), w * (self.past if self.past.any() else self.kept)
        for _ in range(3):
            mixed = weights @ family.mean(whole[-1] + offsets) / (weights.sum() or 1.0)
            offsets -= family.link(mixed) - whole[-1]
        return w * family.mean(whole[self.steps] + offsets)  # type: ignore[no-any-return]

    @cached_property
    def exposures(self) -> Floats:
        return np.array([*map(self.watch.timing.exposure, self.numbers.tolist())])

    def by_step(self, cover: Flags, phi: float) -> Floats:
        """Some records' weights, responses and expected responses by step, in units of a dispersion."""
        steps, count = self.steps[cover], len(self.numbers)
        y = np.bincount(steps, self.signal.y[cover], count)
        if not self.metric.is_total:
            w, e = (np.bincount(steps, each[cover], count) for each in (self.signal.w, self.expected))
            return np.array([w, y, e]) / phi
        # A segment without any record in the past is rare, not impossible: it is taken to have had half a case.
        share = max(self.factors @ cover, phi / 2 / max(self.signal.y @ self.past, phi))
        return np.array([self.exposures, y, self.expected * share]) / phi

    def _noise(self, conditions: Segment) -> tuple[float, float]:
        """The variance of a segment's level, and its dispersion, from those of its values."""
        figures = self.watch.reading.figures[self.s]
        cells = [each for each in self.watch.cube.cells_of(conditions) if len(each)] or [
            np.zeros(1, np.int64)
        ]
        means = [
            np.average(figures[[VARIANCE, DISPERSION]][:, c], 1, abs(figures[E, c]) + 1e-300) for c in cells
        ]
        return float(sum(each[0] for each in means)), float(max(each[1] for each in means))

    def finding(self, conditions: Segment, sign: int, kept: Flags, *, has_cell: bool = False) -> Finding:
        """How far a segment, or the whole, has moved in the stretch or in a better one. Only `kept` records count."""
        family, total, policy, cover = (
            self.family,
            self.metric.is_total,
            self.policy,
            self.covered(conditions),
        )
        variance, phi = self._noise(conditions)
        own, rest = self.by_step(cover & kept, phi), self.by_step(~cover & kept, phi)
        if conditions and total:
            variance += phi / max(self.signal.y @ (cover & kept & self.past), phi / 2) * (not has_cell)
        elif conditions and not has_cell:
            # The forecasts know nothing of how such a segment differs from its values, but its own past does.
            before = [self.by_step(each & kept & self.past, phi).sum(axis=1) for each in (cover, ~cover)]
            noise = float(family.level_variance(before[0][0], before[0][2])) if before[0][0] else np.inf
            trust = policy.value_doubt / (policy.value_doubt + noise)
            means = np.divide(own[2], own[0], out=np.zeros(len(own[0])), where=own[0] > 0)
            own[2] = own[0] * family.mean(family.link(means) + trust * compare(family, *before)[0])
            variance += (1 - trust) * policy.value_doubt
        longest = self._longest
        sums, others = (each[:, ::-1].cumsum(axis=1)[:, :longest] for each in (own, rest))
        sizes, gains = (
            compare(family, sums, others) if conditions else (family.shift(*sums), family.deviance(*sums))
        )
        k = int((gains * np.sign(sizes) * sign).argmax())
        size, gain = float(sizes[k]), float(gains[k])
        if conditions:
            moved = float(family.shift(*sums[:, k]))
            # The segment itself must have moved, and not only the rest in the other direction.
            gain *= moved * size >= policy.part * size**2
            size = moved - self.watch.rest_move(self.s, *(others[:, k] * phi))[0]
        gain *= size * sign > 0
        offset = (
            family.link(sums[2, k] / max(sums[0, k], 1e-300)) - self.levels[-1 - k :, 0].mean()
            if conditions
            else 0.0
        )
        shares = (
            self.watch.cube.log_shares(self.s, self.levels[self.first :].mean(axis=0), conditions) * total
        )
        usual = Usual(float(offset), tuple(shares), variance, phi)
        return Finding(
            conditions, int(self.numbers[-1 - k]), size, gain, evidence(gain, size, variance), usual, cover
        )

    def inside(self, conditions: Segment) -> Floats:
        """By cell, the share of its usual weight or total that lies in a segment."""
        weights = self.factors if self.metric.is_total else self.signal.w * self.kept
        own, whole = self.by_cell(weights * self.covered(conditions)), self.by_cell(weights)
        # A cell without records in the past is judged by those of the stretch.
        lately = self.signal.w * self.now
        own, whole = (
            np.where(whole > 0, old, self.by_cell(new))
            for old, new in ((own, lately * self.covered(conditions)), (whole, lately))
        )
        return np.divide(own, whole, out=np.full(len(own), float(not conditions)), where=whole > 0)


class Naming:
    """The search among some records for the segments that have moved in the direction `sign`."""

    def __init__(self, records: Records, sign: int) -> None:
        self.records, self.sign, self.policy = records, sign, records.policy
        signal, total, now = records.signal, records.metric.is_total, records.now
        self.rows = np.flatnonzero(now | (records.past & total))
        if total:
            # The stretch's records are told from the past's, which allows for the chance in both.
            past = records.factors * (signal.y @ records.past) / (records.factors.sum() or 1.0)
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
        return excess / np.sqrt(variance + 1)  # type: ignore[no-any-return]

    def _finding(self, objective: Objective, terms: Sequence[Term], kept: Flags, cell: Segment) -> Finding:
        conditions = self.bins.conditions_of(terms, sharp_limits(objective, terms))
        has_cell = {c.column for c in conditions} == {c.column for c in cell} or len(terms) == 1
        return self.records.finding(
            conditions, self.sign, kept, has_cell=has_cell and not any(t.is_limit for t in terms)
        )

    def best(self, kept: Flags, start: Segment) -> tuple[Finding, float] | None:
        """The best segment among the `kept` records, with its cost. The search also climbs from `start`."""
        policy, phi = self.policy, self.records._noise(start)[1]
        objective = Objective(self.bins, self._baseline(kept, phi))
        starts = [[term] for _, term in objective.extensions([], objective.usable, _STARTS)]
        starts += filter(None, [self.bins.terms_of(start)])
        if not starts:
            return None
        # Real changes are never quite even, so with many records some narrower segment always fits better. The
        # gains are scaled down to the evidence that is left when straying is allowed for.
        rough = self._finding(objective, max(starts, key=objective.score), kept, start)
        scale = max(rough.gain / min(max(rough.evidence, policy.decisive), policy.most_evidence), 1.0)
        objective = Objective(self.bins, self._baseline(kept, phi * scale))
        score, terms = best_peak(objective, starts, policy.conditions)
        # Values that have changed in different ways are several segments, and no set.
        single = Objective(self.bins, objective.baseline, most_named=1)
        for term in [term for term in terms if 1 < len(term.members) < self.bins.sizes[term.column] - 1]:
            alone = [[t._replace(members=(b,)) if t == term else t for t in terms] for b in term.members]
            parts = [best_peak(single, [each], policy.conditions) for each in alone] if term in terms else []
            if sum(max(part, 0) for part, _ in parts) > score + policy.decisive:
                score, terms = max(parts, key=lambda part: part[0])
        return self._finding(objective, terms, kept, start), objective.cost(terms)

    def segments(self, start: Segment, least: float) -> list[Finding]:
        """The segments that have evidently moved by the size `least`. The cube has paid for finding the first."""
        found, kept, needed = [], self.records.kept, self.records.watch.needed
        while (
            len(found) < self.policy.segments
            and kept.any()
            and (best := self.best(kept, () if found else start))
        ):
            finding, cost = best
            if finding.evidence < needed + cost * bool(found) or abs(finding.size) < least:
                break
            found.append(finding)
            kept = kept & ~finding.cover
        return found

    def share(self, findings: Sequence[Finding]) -> float:
        """Of the usual records, those in some segments."""
        records, covered = self.records, self.records.covered(*(each.conditions for each in findings))
        weights = records.factors if records.metric.is_total else records.signal.w * records.now
        return float(weights @ covered / (weights.sum() or 1.0))

    def changes(self, start: Segment, least: float, *, whole: bool) -> list[Finding]:
        """The segments that have moved. If the `whole` evidently has, that instead, unless the rest is as usual."""
        records, policy = self.records, self.policy
        found = (
            self.segments(start, least) if records.watch.has_segments(records.s) and self.bins.names else []
        )
        while found and self.share(found) > policy.same_cover:
            found.pop()
        if not whole:
            return found
        everything = records.finding((), self.sign, records.kept)
        rest = records.finding(
            (), self.sign, records.kept & ~records.covered(*(each.conditions for each in found))
        )
        rest_moved = rest.size / everything.size >= policy.part and rest.evidence >= policy.refuted
        return [everything] * bool(everything.gain) if rest_moved or not found else found
