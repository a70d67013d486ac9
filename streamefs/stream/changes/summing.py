"""Adds records up into the cube: its signals and axes, and each cell's sums."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from streamefs.arrays import Codes, Floats, Ints
from streamefs.data.table import Categories, Column, Table
from streamefs.features.derivation import column_of
from streamefs.metrics import Metric, metric_for
from streamefs.metrics.signals import Scale, Signal
from streamefs.rules import Rule
from streamefs.stats.calendar_terms import WEEK
from streamefs.stream.changes.cube import PIN, Segment
from streamefs.stream.changes.state import Changes
from streamefs.stream.step import NewRecords, searched
from streamefs.stream.window.panes import PAST_STEPS, searchable, times, without
from streamefs.stream.window.targets import aimed
from streamefs.stream.window.timing import Timing


class Summing:
    """`pins` are segments that get an axis of their own, by their text."""

    def __init__(self, state: Changes, step: NewRecords, pins: Mapping[str, Segment]) -> None:
        self.state, self.step, self.cube = state, step, state.cube
        #: By their names; the volume, if there is none.
        self.targets = {str(each.target): each for each in map(metric_for, step.targets or [None])}
        self.first = next(iter(self.targets.values()))
        #: The metrics whose segments raise alerts. A monitor that only watches records arrive, before their
        #: outcomes, has none unless it is given a target.
        self.searched = set() if step.on_arrival and not step.targets else set(self.targets)
        self.pins = {PIN + text: conditions for text, conditions in pins.items() if conditions}
        self._codes: dict[Table, Codes] = {}

    @property
    def timing(self) -> Timing:
        return Timing(self.step.clock, self.step.periods, self.state.shift)

    @cached_property
    def horizon(self) -> int:
        """The steps for which a value counts as new, and as still there."""
        return max(self.timing.steps_in(WEEK), 2 * PAST_STEPS)

    def review(self, wanted: Sequence[str]) -> None:
        """Choose the classes, scales and axes anew from the last steps' records, if that is due.

        It is due after 1, 2, 4, … steps, then every `PAST_STEPS`, and when a column drifts or something new
        has come. `wanted` are the classes to watch; all, if there is none.
        """
        state, step = self.state, self.step
        news = {*searchable(step.arrived).columns, *step.arrived.classes, *self.pins, *wanted} - set(
            state.reviewed
        )
        is_round = state.steps % PAST_STEPS == 0 or state.steps.bit_count() == 1
        # The bins of a column that is never tested can wait.
        has_moved = any(axis.column in state.moved and not axis.is_idle for axis in self.cube.axes)
        is_due = news or is_round or has_moved or any(map(self._has_outgrown, self.targets.values()))
        if state.reviewed and not (len(step.arrived) and is_due):
            return
        past, numbers = step.past(step.enough_steps(1), whole=1)
        steps = 1 + len(_later_starts(numbers))
        for name, metric in self.targets.items():
            usual = state.were_usual(name, numbers)
            if name not in state.scales or (not state.open(name) and usual.any()):
                own = self._aimed(metric, past if usual.all() else past[usual]).labelled()
                own_steps = 1 + len(_later_starts(numbers[usual]))
                state.scales[name] = metric.scale(own, own_steps, state.scales.get(name))
        if len(self.targets) > 1:
            state.classes = ["true"]
        elif self.first.has_classes:
            standing = state.open(str(self.first.target))
            counts, told = past.class_totals(), [each.outcome for each in standing]
            ranked = sorted({*told, *(wanted or counts)}, key=lambda c: (c not in told, counts.get(c, 0), c))
            # Where all classes are watched, the commonest only mirrors the others, which tell it better.
            is_mirror = len(ranked) > 1 and {*counts} <= {*ranked} and ranked[-1] in {*counts} - {*told}
            state.classes = ranked[:-1] if is_mirror else ranked
        if len(past):
            by = step.keys.column if step.keys else ""
            table = searched(without(past, {*step.identifiers, by}), step.fixed, [])
            keys = {by: past.columns[by]} if by in past.columns else {}
            table = replace(table, columns=table.columns | keys | self._pinned(past))
            wall = step.clock.wall(times(past)) if step.clock.timed else None
            # What is known of an open incident is by cell, so the bins that it rests on must stay.
            named = {column for each in state.open() for column in each.columns}
            held = set(table.columns) if self.cube.inside else named
            self.cube.make_room(len(past) // steps, max(len(state.classes), len(self.targets)))
            self.cube.review(table, wall, state.moved, held, by, step.policy)
        state.reviewed, state.moved = sorted({"", *past.columns, *past.classes, *self.pins, *wanted}), []

    def _has_outgrown(self, metric: Metric) -> bool:
        """A scale stays as it is while an incident is open."""
        name = str(metric.target)
        scale = None if self.state.open(name) else self.state.scales.get(name)
        return scale is not None and metric.has_outgrown(scale, self.counted(metric, self.step.arrived))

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

    def stored_codes(self, table: Table) -> Codes:
        """The same for records of the store, worked out once."""
        if table not in self._codes:
            self._codes[table] = self.codes(table)
        return self._codes[table]

    def _aimed(self, metric: Metric, table: Table) -> Table:
        return aimed(table, [*self.targets].index(str(metric.target)), metric.target)

    def counted(self, metric: Metric, table: Table) -> Table:
        """The records as a metric sees them. Where rows are counts out of totals, those are the volume."""
        if metric.has_response:
            return self._aimed(metric, table)
        weight = self.first.volumes(table, self.state.scales[str(self.first.target)])
        return table if weight is table.weight else replace(table, weight=weight)

    def signals(self, table: Table, numbers: Ints | None = None) -> list[tuple[Metric, Signal]]:
        """The targets' signals, and last the volume. Records of several steps come with their `numbers`."""
        starts = () if numbers is None else _later_starts(numbers)
        metrics = [
            metric_for(target.target, [name])
            for target in self.targets.values()
            for name in (self.state.classes if target.has_classes else [""] * target.has_response)
        ]
        return [
            (metric, signal)
            for metric in (*metrics, metric_for(None))
            for signal in metric.signals(
                self.counted(metric, table), self.state.scales.get(str(metric.target), Scale()), starts
            )
        ]

    def depths(self, table: Table, signals: Sequence[tuple[Metric, Signal]]) -> Ints:
        """By signal, how many of the cube's tables it is added up in. Only targets have pairs."""
        singles, every = 1 + len(self.cube.axes), len(self.cube.layout.tables)

        is_bare = not searchable(table).columns

        def depth(metric: Metric, signal: Signal) -> int:
            # Records that all lack a target are no fall in it; that the monitor can't see is told elsewhere.
            if metric.has_response and len(table) and self._aimed(metric, table).target.missing().all():
                return 0
            if signal.whole_only or is_bare:
                return 1
            return every if str(metric.target) in self.searched else singles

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


def _later_starts(numbers: Ints) -> list[int]:
    """The first row of each step but the first, given each record's step."""
    return [*(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist()]
