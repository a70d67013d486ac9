"""One signal in one step: what is expected of any segment, and what the forecasts are told of a change."""

import math
from collections.abc import Sequence

import numpy as np

from streamefs.arrays import Floats, dot
from streamefs.kernels.cube_rows import DISPERSION, FORECAST, VARIANCE, E
from streamefs.kernels.departures import FIRST_TESTED
from streamefs.rules import Condition, Rule
from streamefs.stats.calendar_terms import Term
from streamefs.stream.changes.cube import Segment
from streamefs.stream.changes.incidents import Incident, Observed, Usual
from streamefs.stream.changes.watch import Watch
from streamefs.stream.window.panes import PAST_STEPS


class Watched:
    """The signal at the place `s` of a watch."""

    def __init__(self, watch: Watch, s: int) -> None:
        self.watch, self.s, self.name, self.summing = watch, s, watch.names[s], watch.summing
        self.state, self.step, self.policy, self.cube = watch.state, watch.step, watch.policy, watch.cube
        self.metric, self.signal = watch.signals[s]
        self.family, self.is_total, self.traits = self.signal.family, self.metric.is_total, watch.traits[s]

    @property
    def can_name(self) -> bool:
        """Whether this step has segments that could explain a change in it."""
        has_segments = self.watch.has_segments(self.s) or self.cube.key_axis is not None
        return has_segments and bool(self.watch.reading.depths[self.s] > 1)

    @property
    def is_tested(self) -> bool:
        """Whether it has enough past. In a window of records, every step has the same volume."""
        return bool(self.cube.forecasts.ages[self.s] >= FIRST_TESTED) and (
            self.metric.has_response or self.step.clock.timed
        )

    def owner(self, conditions: Segment) -> str | None:
        """The key that a segment lies in, if it lies in just one."""
        if (keys := self.step.keys) is None:
            return None
        own = (
            c.values[0]
            for c in conditions
            if c.column == keys.column and len(c.values) == 1 and not c.negated
        )
        return next(own, keys.only)

    def scope(self, owner: str | None) -> Segment:
        """A key's records; or all."""
        return (Condition.among(self.step.keys.column, [owner]),) if owner and self.step.keys else ()

    @property
    def idle_axes(self) -> frozenset[int]:
        return self.cube.idle_axes(self.step.number, total=self.is_total)

    def others(self, incident: Incident | None = None) -> list[Incident]:
        """The open incidents of its metric's segments, except `incident` and those of other keys than its."""
        own, found = incident and incident.owner, self.state.open(self.name)
        return [
            i for i in found if i.conditions and i is not incident and (not own or i.owner in (None, own))
        ]

    def levels(self, number: int) -> Floats:
        """By cell, what the cube forecasts for a step."""
        return self.cube.forecasts.levels(
            self.s, self.cube.layout, self.summing.timing.moment(number), self.policy
        )

    def level(self, conditions: Segment, usual: Usual, number: int) -> float:
        """What is usual for a segment in a step."""
        return self.level_at(conditions, usual, self.levels(number))

    def total(self, conditions: Segment, usual: Usual, unit: float, start: int, number: int) -> float:
        """The metric's total that is usual in a step, for a segment whose change has a `start`.

        If the `unit` has not the signal's sign, most of the segment's amounts have the other, and decide.
        """
        if unit * self.signal.sign < 0:
            return unit * self.other_sign(number)
        level = self.level(conditions, usual, number) + self.settled_move(start) * bool(conditions)
        return unit * math.exp(level) * self.summing.timing.exposure(number)

    def other_sign(self, number: int) -> float:
        """What the whole's amounts of the other sign usually add up to in a step, as a positive number."""
        other = Watched(self.watch, next((s for s in self._of_metric if s != self.s), self.s))
        return math.exp(other.levels(number)[0]) * self.summing.timing.exposure(number)

    def settled_move(self, start: int) -> float:
        """The size of an incident of the whole that is older than all records stored at a step; or 0."""
        return next((i.size for i in self.state.overall(self.name) if start - i.start >= PAST_STEPS), 0.0)

    def level_at(self, conditions: Segment, usual: Usual, levels: Floats) -> float:
        shares = self.cube.log_shares(self.s, levels, conditions) if usual.log_shares else ()
        both = zip(shares, usual.log_shares, strict=True)
        return (
            float(levels[0]) + usual.offset + sum(a - b for a, b in both if a is not None and b is not None)
        )

    def noise(self, conditions: Segment = ()) -> tuple[float, float]:
        """The variance of a segment's level, and its dispersion, from those of its values."""
        reading, cells = self.watch.reading, [*filter(len, self.cube.cells_of(conditions))]
        if not cells or reading.depths[self.s] <= 1:
            return reading.noise(self.s)
        noise, expected = reading.figures[self.s, [VARIANCE, DISPERSION]], abs(reading.figures[self.s, E])
        variances, dispersions = np.array([np.average(noise[:, c], 1, expected[c] + 1e-300) for c in cells]).T
        return float(variances.sum()), float(dispersions.max())

    def rest_move(self, w: float, y: float, e: float, start: int) -> tuple[float, float]:
        """How far a segment is expected to move with the rest, whose sums these are; and its variance.

        It follows the rest within the usual noise, and through an incident of the whole that began by the
        step `start`. It follows no further, so that an outage doesn't seem over because the rest has failed
        too.
        """
        variance, phi = self.noise()
        known = next((each.size for each in self.state.overall(self.name) if each.start <= start), 0.0)
        variance += (self.policy.variation * known) ** 2
        chance = float(self.family.level_variance(w / phi, e / phi)) if w > 0 else np.inf
        trust, most = variance / (variance + chance), self.policy.evident * math.sqrt(variance)
        move = float(self.family.shift(w / phi, y / phi, e / phi)) - known
        return known + min(max(trust * move, -most), most), (1 - trust) * variance

    def observed(
        self, conditions: Segment, usual: Usual, start: int, others: Sequence[Incident] = ()
    ) -> Observed:
        """A segment in this step, without the records of `others`, against its frozen past."""
        table, number = self.step.arrived, self.step.number
        (w, y, e), exposure = self.watch.reading.sums(self.s), self.summing.timing.exposure(number)
        w = exposure if self.is_total else w
        if not conditions:
            (variance, phi), level = self.noise(), float(self.family.link(e / w)) if w else 0.0
            return Observed(self.family, w / phi, y / phi, level, min(variance, usual.variance))
        move, variance = self.rest_move(w, y, e, start)
        own = cover = Rule(conditions, "").cover(table)
        for other in others:
            own = own & ~Rule(other.conditions, "").cover(table)
        left = self.left(conditions, others) if self.is_total else own.sum() / max(cover.sum(), 1)
        # A segment that lies within other incidents is read as it is.
        if left < 1 - self.policy.same_cover:
            own, left = cover, 1.0
        w, y = exposure * left if self.is_total else dot(self.signal.w, own), dot(self.signal.y, own)
        level, phi = self.level(conditions, usual, number) + move, usual.dispersion
        return Observed(self.family, w / phi, y / phi, level, usual.variance + variance)

    def gain(self, conditions: Segment, size: float) -> float:
        """About the log likelihood that a move by `size` gains on a segment's records in this step."""
        cover, family = Rule(conditions, "").cover(self.step.arrived), self.family
        w, y = dot(self.signal.w, cover), dot(self.signal.y, cover)
        variance = family.level_variance(w, y) * self.noise(conditions)[1] if w else math.inf
        return float(size**2 / 2 / variance)

    def left(self, conditions: Segment, others: Sequence[Incident]) -> float:
        """About the share of a segment's usual total that lies outside the segments of some incidents."""
        left, cells = 1.0, [*filter(len, self.cube.cells_of(conditions))]
        for inside in (self.cube.inside[each.key] for each in others if each.key in self.cube.inside):
            weights = np.exp(self.watch.reading.figures[self.s, FORECAST].clip(-100, 100))
            # The condition that says most about the other segment decides.
            shares = np.array(
                [inside[0], *(np.average(inside[each], weights=weights[each]) for each in cells)]
            )
            left *= 1 - shares[abs(shares - inside[0]).argmax()]
        return left

    @property
    def _of_metric(self) -> list[int]:
        return [s for s, name in enumerate(self.watch.names) if name == self.name]

    def start_anew(self) -> None:
        """Forget the metric's last departures, which an incident or the calendar now accounts for."""
        for s in self._of_metric:
            self.cube.forecasts.forget_departures(s)
        self.watch.read()

    def _sizes(self, inside: Floats, size: float) -> Floats:
        """How far each cell's own level moves with a segment, which has the share `inside` of it."""
        return self.cube.layout.own_levels(np.log1p(inside * np.expm1(np.clip(size, -20, 20))))

    def move(self, inside: Floats, size: float) -> None:
        """Move the forecasts, for a segment that has moved by `size` for good.

        Another class, or the amounts of the other sign, may or may not have moved: the next steps teach that.
        """
        sizes, forecasts, layout = self._sizes(inside, size), self.cube.forecasts, self.cube.layout
        for s in self._of_metric:
            metric, signal = self.watch.signals[s]
            if is_alike := (metric.classes, signal.sign) == (self.metric.classes, self.signal.sign):
                forecasts.move(s, layout, sizes)
            doubt = self.policy.variation * sizes if is_alike else sizes
            forecasts.doubt(s, layout, doubt, self.policy, level=True)

    def doubt(self, inside: Floats, size: float, term: Term | None = None) -> None:
        """Let the next steps teach how far a segment has moved: whenever a `term` applies, or for good."""
        sizes = self._sizes(inside, size)
        for s in self._of_metric:
            self.cube.forecasts.doubt(
                s, self.cube.layout, sizes, self.policy, [term] if term else [], level=not term
            )
