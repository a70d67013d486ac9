"""An incident in the metric's own units. The tests work on signals; these figures are recounted."""

import math
from functools import cached_property

import numpy as np

from streamefs.arrays import Flags, Floats, dot
from streamefs.metrics.families import GAUSSIAN
from streamefs.stream.changes.records import Finding, Records
from streamefs.stream.window.panes import times


class Figures:
    """Of a finding's segment in the steps of some records. A total's are for one step."""

    def __init__(self, records: Records, finding: Finding) -> None:
        self.records, self.finding, self.watched, self.metric = (
            records,
            finding,
            records.watched,
            records.watched.metric,
        )
        self.table = self.watched.summing.counted(self.metric, records.table).targets()
        self.first, self.count = int(records.numbers.searchsorted(finding.start)), len(records.numbers)
        self.past = finding.cover & records.before(finding.start)
        self.recount = self.metric.value(self.table, self.past)
        #: The direction of the change in the metric, and whether its segment has its first records now.
        self.sign = int(math.copysign(1, finding.size)) * records.signal.sign
        self.is_new = bool(finding.conditions and finding.cover.any() and not self.past.any())

    @cached_property
    def unit(self) -> float:
        """For a total, the metric's units in one of the signal's."""
        records, recount = self.records, self.recount or 0.0
        total = dot(records.signal.y, self.past) if self.metric.is_total else 0.0
        if self.metric.is_total and recount * records.signal.sign < 0:
            # The signal has the lesser sign, as refunds do, of which the past may hold few or none.
            numbers = records.numbers[np.unique(records.steps[records.before(self.finding.start)])]
            total = sum(map(self.watched.other_sign, numbers.tolist()))
        return float(recount / total if total else records.signal.sign)

    @cached_property
    def expected(self) -> Floats:
        """By step, the usual value: the segment's past value, moved by the calendar if that matters."""
        records, finding, signal, recount = self.records, self.finding, self.records.signal, self.recount
        if self.metric.is_total:
            return np.array([*map(self.expected_in, records.numbers.tolist())])
        levels = np.array(
            [self.watched.level_at(finding.conditions, finding.usual, each) for each in records.levels]
        )
        means = records.family.mean(levels)
        if signal.is_proportional and self.value is not None and not self._has_usual_past():
            usual = (
                means
                if signal.is_metric
                else self.value * np.exp(-finding.size * signal.sign * np.sign(self.value))
            )
            return np.full(self.count, usual)
        if recount is None or (signal.is_metric and dot(signal.w, self.past) * means[-1] < 1):
            # Without a past of its own to speak of, it is expected to be like the rest.
            rest = means[-1] if signal.is_metric else self.metric.value(self.table, records.past)
            return np.full(self.count, rest or 0.0)
        move = levels - levels[records.steps[self.past]].mean()
        if (
            abs(move[self.first :].mean()) < self.watched.policy.least_size(total=False)
            or not signal.is_proportional
        ):
            return np.full(self.count, recount)
        if signal.is_metric:
            return np.asarray(recount * means / records.family.mean(levels - move))
        # Where amounts have both signs, the signal holds only its own part of the metric.
        own = recount if records.family is GAUSSIAN else dot(signal.y, self.past) / dot(signal.w, self.past)
        return np.asarray(recount + signal.sign * own * np.expm1(move))

    def _has_usual_past(self) -> bool:
        """Not if the stored past all lies in an earlier incident, or shows a part of this change already.

        Only the forecast then knows what is usual.
        """
        records, finding = self.records, self.finding
        w, y, e = (
            dot(each, self.past) / finding.usual.dispersion
            for each in (records.signal.w, records.signal.y, records.expected)
        )
        has_begun = records.family.shift(w, y, e) / finding.size >= records.policy.part
        is_slow = has_begun and records.family.deviance(w, y, e) >= records.policy.decisive
        return bool(records.calm(finding.start).any()) and not is_slow

    def _rows(self, step: int) -> Flags:
        return np.where(self.records.steps == step, self.finding.cover, False)

    def value_in(self, step: int) -> float | None:
        return self.metric.value(self.table, self._rows(step))

    @cached_property
    def value(self) -> float | None:
        """Since the start."""
        value = self.metric.value(self.table, self.finding.cover & (self.records.steps >= self.first))
        return value / (self.count - self.first) if value is not None and self.metric.is_total else value

    @cached_property
    def usual(self) -> float:
        weights = np.bincount(self.records.steps, self.records.signal.w * self.finding.cover, self.count)
        is_even = self.metric.is_total or not weights[self.first :].any()
        return float(
            np.average(self.expected[self.first :], weights=None if is_even else weights[self.first :])
        )

    def expected_in(self, number: int) -> float:
        """Also for a step that has no record."""
        if self.metric.is_total:
            finding = self.finding
            return self.watched.total(finding.conditions, finding.usual, self.unit, finding.start, number)
        return float(self.expected[self.records.numbers.searchsorted(number)])

    @property
    def has_moved(self) -> bool:
        """Whether the metric has moved, and not only the signal that stands for it."""
        # A ratio has no value when its divisor has stopped.
        if self.value is None:
            return self.sign > 0
        is_tested = self.records.signal.is_metric and not self.metric.is_total
        low, high = sorted((abs(self.value), abs(self.usual)))
        matters = is_tested or high >= self.watched.policy.metric_factor * low or self.value * self.usual < 0
        return matters and self.sign * (self.value - self.usual) > 0

    def onset(self) -> tuple[int, float]:
        """When the change began, within its first step if that is decisive; and its size from then on."""
        records, finding, rows = self.records, self.finding, np.flatnonzero(self._rows(self.first))
        start, at = self.watched.step.clock.end(finding.start - 1), times(records.table)[rows]
        if len(rows) and np.mean(at < start) >= records.policy.part:
            # Records that came late show it, so it began with the step of the first of them.
            clock = self.watched.step.clock
            return clock.end(clock.step_of(int(at.min())) - 1), finding.size
        if len(rows) and not self.metric.is_total:
            sums = np.array([records.signal.w[rows], records.signal.y[rows], records.expected[rows]])
            w, y, e = sums[:, ::-1].cumsum(axis=1)[:, ::-1] / finding.usual.dispersion
            gains = records.family.deviance(w, y, e) * (finding.size * (y - e) > 0)
            if gains[best := int(gains.argmax())] - gains[0] >= records.policy.decisive:
                size = float(records.family.shift(w[best], y[best], e[best]))
                return int(at[best]), max(finding.size, size, key=abs)
        return start, finding.size
