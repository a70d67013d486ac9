"""Adds records up into the cube: its signals and axes, and each cell's sums."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from streamefs.arrays import Codes, Floats, Ints
from streamefs.data.table import Categories, Column, Table
from streamefs.features.derivation import column_of
from streamefs.metrics import Metric, metric_for
from streamefs.metrics.signals import Signal
from streamefs.rules import Rule
from streamefs.stats.calendar_terms import WEEK
from streamefs.stream.changes.cube import PIN, Segment
from streamefs.stream.changes.state import Changes
from streamefs.stream.step import Step, searched
from streamefs.stream.window.panes import PAST_STEPS, times, without
from streamefs.stream.window.timing import Timing


class Summing:
    """`pins` are segments that get an axis of their own, by their text."""

    def __init__(self, state: Changes, step: Step, pins: Mapping[str, Segment]) -> None:
        self.state, self.step, self.cube, self.target = state, step, state.cube, metric_for(step.target)
        self.pins = {PIN + text: conditions for text, conditions in pins.items() if conditions}

    @property
    def timing(self) -> Timing:
        return Timing(self.step.clock, self.step.periods, self.state.shift)

    @cached_property
    def horizon(self) -> int:
        """The steps for which a value counts as new, and as still there."""
        return max(self.timing.steps_in(WEEK), 2 * PAST_STEPS)

    def review(self, wanted: Sequence[str]) -> None:
        """Let the classes, the scale and the axes follow the last steps, if that is due.

        It is due after 1, 2, 4, … steps, then whenever the stored steps are all new, and when something new
        has come. `wanted` are the classes to watch; all, if there is none.
        """
        state, step = self.state, self.step
        news = {*step.arrived.columns, *step.arrived.classes, *self.pins, *wanted} - set(state.reviewed)
        is_round = state.steps % PAST_STEPS == 0 or state.steps.bit_count() == 1
        if state.reviewed and not (len(step.arrived) and (news or is_round or state.moved)):
            return
        past, numbers = step.past(PAST_STEPS, whole=1)
        steps, standing = max(len(np.unique(numbers)), 1), state.open(str(self.target.target))
        usual = state.were_usual(str(self.target.target), numbers)
        if state.scale is None or (not standing and usual.any()):
            count = max(len(np.unique(numbers[usual])), 1)
            state.scale = self.target.scale(
                (past if usual.all() else past[usual]).labelled(), count, state.scale
            )
        if self.target.has_classes:
            counts, told = past.class_totals(), [each.outcome for each in standing]
            # The commonest class only mirrors the others, which tell it better.
            ranked = sorted({*told, *(wanted or counts)}, key=lambda c: (c not in told, counts.get(c, 0), c))
            state.classes = ranked[: max(len(counts) - 1, len(told), 1)]
        if len(past):
            table = searched(without(past, step.identifiers), step.fixed, [])
            table = replace(table, columns=table.columns | self._pinned(past))
            wall = step.clock.wall(times(past)) if step.clock.timed else None
            # What is known of an open incident is by cell, so the bins that it rests on must stay.
            named = {column for each in state.open() for column in each.columns}
            held = set(table.columns) if self.cube.inside else named
            self.cube.make_room(len(past) // steps, len(state.classes))
            self.cube.review(table, wall, state.moved, held, step.policy)
        state.reviewed, state.moved = sorted({"", *past.columns, *past.classes, *self.pins, *wanted}), []

    def _pinned(self, table: Table) -> dict[str, Column]:
        covers = {name: Rule(conditions, "").cover(table) for name, conditions in self.pins.items()}
        return {name: Categories(cover.astype(np.int32) - 1, (PIN,)) for name, cover in covers.items()}

    def codes(self, table: Table, number: int | None = None) -> Codes:
        """By axis, each record's slot. New values get one if the records are those of the step `number`."""
        pinned, names = self._pinned(table), (axis.column for axis in self.cube.axes)
        columns = [pinned.get(name) or column_of(table, name) for name in names]
        return self.cube.codes(
            columns, len(table), None if number is None else (number, number - self.horizon)
        )

    def counted(self, metric: Metric, table: Table) -> Table:
        """The records as a metric sees them. Where rows are counts out of totals, those are the volume."""
        assert self.state.scale is not None
        weight = table.weight if metric.has_response else self.target.volumes(table, self.state.scale)
        return table if weight is table.weight else replace(table, weight=weight)

    def signals(self, table: Table) -> list[tuple[Metric, Signal]]:
        """The target's signals, and last the volume."""
        state, target = self.state, self.target
        assert state.scale is not None
        own = (
            [metric_for(target.target, [name]) for name in state.classes] if target.has_classes else [target]
        )
        metrics = [*(metric for metric in own if metric.has_response), metric_for(None)]
        return [(m, signal) for m in metrics for signal in m.signals(self.counted(m, table), state.scale)]

    def depths(self, table: Table, signals: Sequence[tuple[Metric, Signal]]) -> Ints:
        """By signal, how many of the cube's tables it is added up in. Only the target has pairs."""
        singles, every = 1 + len(self.cube.axes), len(self.cube.layout.tables)
        # Records that all lack a target are no fall in it; that the monitor can't see is told elsewhere.
        is_blind = len(table) > 0 and bool(table.target.missing().all())

        def depth(metric: Metric, signal: Signal) -> int:
            if is_blind and metric.has_response:
                return 0
            if signal.whole_only or not table.columns:
                return 1
            return every if metric.target == self.target.target else singles

        return np.array([depth(*each) for each in signals], np.int64)

    def add_up(
        self, table: Table, codes: Codes, number: int, signals: Sequence[tuple[Metric, Signal]], depths: Ints
    ) -> tuple[Floats, Floats]:
        """A step's figures, without the records of the incidents that are open in it.

        Also returns, by signal and cell, the share of a usual step's total that is left for them to hold.
        """
        rows = np.array([(signal.w, signal.y) for _, signal in signals])
        kept = np.ones((len(signals), self.cube.layout.count))
        for incident in self.state.open():
            if incident.conditions and incident.start <= number:
                own = [str(metric.target) == incident.metric for metric, _ in signals]
                rows[own] *= ~Rule(incident.conditions, "").cover(table)
                kept[own] *= 1 - self.cube.inside.get(incident.key, 0.0)
        kept[:, 0] *= self.timing.exposure(number)
        # The first step began before the records did, unless they are dated by the step.
        if not self.cube.forecasts.ages.any() and len(table) and np.ptp(at := times(table)[[0, -1]]):
            kept[:, 0] *= min((self.step.clock.end(number) - at[0]) / self.step.clock.every.size, 1.0)
        return self.cube.add_up(codes, rows, depths), kept
