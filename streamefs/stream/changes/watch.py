"""One step of the cube: its sums against their forecasts, what stands out among them, and what is learnt."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from streamefs.arrays import Codes, Flags
from streamefs.data.table import Table
from streamefs.data.target import VOLUME
from streamefs.kernels.cube_rows import DISPERSION, E, Y
from streamefs.kernels.tails import whole_residual
from streamefs.metrics import Metric
from streamefs.metrics.families import Family
from streamefs.metrics.signals import Signal
from streamefs.rules import Condition, Rule
from streamefs.stats.calendar_terms import HOUR, Term
from streamefs.stats.forecasts import Departure, Reading, Traits
from streamefs.stream.changes.cube import Segment
from streamefs.stream.changes.incidents import Incident
from streamefs.stream.changes.state import Changes
from streamefs.stream.changes.summing import Summing
from streamefs.stream.step import Keys, NewRecords

# A new signal first learns from at most so many of the steps that are stored.
_WARMING_STEPS = 1024


class Watch:
    """`wanted` are the classes to watch, or none for all. `pins` are segments that are always tested."""

    def __init__(
        self, state: Changes, step: NewRecords, wanted: Sequence[str], pins: Mapping[str, Segment]
    ) -> None:
        self.state, self.step, self.policy, self.cube = state, step, step.policy, state.cube
        self.summing = summing = Summing(state, step, pins)
        state.first = state.first if state.steps else step.number
        state.steps += bool(len(step.arrived))
        summing.review(wanted)
        self.signals = summing.signals(step.arrived)
        self.names = [str(metric.target) for metric, _ in self.signals]
        self.totals = np.array([metric.is_total for metric, _ in self.signals])
        self.traits = np.array([self._traits(*each) for each in self.signals], np.float64)
        tests = self.policy.stretch_tests * max(sum(name in summing.targets for name in self.names), 1)
        #: The evidence that an alert needs before its cell's cost. Signals and stretches share the budget.
        self.needed = self.policy.alert_evidence(summing.timing.length) + math.log(tests)
        #: The signals' cells whose departures in this step have proved to be no news.
        self.dismissed: list[tuple[int, int]] = []
        #: What is not to learn from this step, as `Reading` describes it.
        self.told, self.held = np.full(len(self.signals), np.nan), np.full(len(self.signals), -1)
        if new := self.cube.forecasts.keep_signals([*map(self._key, self.signals)]):
            self._warm(new)
        self.codes = summing.codes(step.arrived, step.number)
        self.read()
        if step.keys:
            self.allow_for(step.keys)

    def _key(self, each: tuple[Metric, Signal]) -> str:
        """What the forecasts know a signal by."""
        return f"{each[0].target} {each[1].name}" if each[0].has_response else each[1].name

    def allow_for(self, keys: Keys) -> None:
        """Move the totals' forecasts for keys that come or leave as usual, and don't test those keys.

        Nor is a key tested whose records were partly set aside.
        """
        if (k := self.cube.place_of(keys.column)) is None:
            return
        layout, forecasts = self.cube.layout, self.cube.forecasts
        passing, incomplete = (
            self.cube.cells_of([Condition.among(keys.column, names)])[0] if names else np.empty(0, np.int64)
            for names in (keys.passing, keys.incomplete)
        )
        others = np.setdiff1d(layout.cells(k), passing)
        for s in (
            np.flatnonzero(self.totals & (self.reading.depths > 1)).tolist()
            if len(passing) + len(incomplete)
            else ()
        ):
            (y, e), half = self.reading.figures[s, Y : E + 1], self.reading.figures[s, DISPERSION] / 2
            if len(passing):
                # The keys that stay show what the passing ones would have had. If none stays, the new keys
                # have replaced the old, and the whole's level is left as it is.
                stay, sizes = bool(y[others].sum() and e[others].sum()), np.zeros(layout.count)
                usual = e[passing] * (y[others].sum() / e[others].sum() if stay else 1.0)
                sizes[passing] = np.log((y[passing] + half[passing]) / (usual + half[passing]))
                sizes[0] = math.log(y[0] / (y[others].sum() + usual.sum())) if stay else 0.0
                forecasts.move(s, layout, sizes)
            cells = layout.within(np.r_[passing, incomplete])
            forecasts.forget_departures(s, cells)
            self.dismissed += [(s, cell) for cell in cells.tolist()]
        if len(passing):
            self.read()

    def place_of(self, incident: Incident) -> int:
        """Of an incident's signal; or if that is no longer watched, of the nearest to it."""
        alike = [
            (name == incident.metric, signal.name == incident.signal)
            for name, (_, signal) in zip(self.names, self.signals, strict=True)
        ]
        return alike.index(max(alike))

    def metric_of(self, incident: Incident) -> tuple[Metric, Family]:
        metric, signal = self.signals[self.place_of(incident)]
        return metric, signal.family

    def is_wanted(self, incident: Incident) -> bool:
        """Whether it goes in a direction that the user wants to hear of. Volume always does."""
        return self.step.direction in ("both", incident.direction) or incident.metric == VOLUME

    def is_drift(self, departure: Departure) -> bool:
        """Whether it is a cell of the volume that raises no alert."""
        return (
            bool(departure.cell)
            and not self.has_segments(departure.signal)
            and self.cube.key_axis not in self.cube.layout.values_of(departure.cell)
        )

    def _traits(self, metric: Metric, signal: Signal) -> Traits:
        policy, total = self.policy, metric.is_total
        return Traits(
            family=signal.family.code,
            total=total,
            least_dispersion=signal.grain,
            swing=policy.total_swing if total else policy.metric_swing,
            least_size=policy.least_size(total=total),
            record_evidence=np.inf if signal.is_count else policy.record_evidence,
        )

    def has_segments(self, s: int) -> bool:
        """Whether a signal's segments raise alerts. Otherwise they are drift, except for keys."""
        return self.names[s] in self.summing.searched

    def overall(self, s: int, sign: int) -> Incident | None:
        """The open incident of the whole that accounts for a move; none for another class's rise."""
        metric, signal = self.signals[s]
        is_own = metric.has_classes and sign > 0
        return next(
            (i for i in self.state.overall(self.names[s]) if not is_own or i.signal == signal.name), None
        )

    def read(self) -> None:
        """Add the step up and forecast it; again, whenever the incidents or the forecasts have changed."""
        step = self.step
        # A total says nothing of a step that is cut short.
        is_read = ~(self.totals & step.cut_short)
        self.reading = self._read(step.arrived, self.codes, step.number, self.signals, is_read)

    def _read(
        self, table: Table, codes: Codes, number: int, signals: Sequence[tuple[Metric, Signal]], wanted: Flags
    ) -> Reading:
        cube, depths = self.cube, self.summing.depths(table, signals) * wanted
        figures, kept = self.summing.add_up(table, codes, number, signals, depths)
        depths *= (kept[:, 0] > 0) | ~self.totals
        moment, idle = self.summing.timing.moment(number), cube.idle_axes(number, total=False)
        return cube.forecasts.forecast(
            cube.layout, moment, self.traits, depths, figures, self.policy, kept, idle
        )

    def _learn(self, reading: Reading, number: int) -> None:
        has_begun = [any(i.start <= number for i in self.state.overall(name)) for name in self.names]
        reading.frozen, reading.told, reading.held = has_begun | ~np.isnan(self.told), self.told, self.held
        self.cube.forecasts.learn(self.cube.layout, reading, self.policy)

    def _warm(self, new: list[int]) -> None:
        """Let new signals learn from the stored steps, as after an upgrade, or when a class first occurs."""
        past, numbers = self.step.past(_WARMING_STEPS, whole=0)
        edges = np.flatnonzero(np.diff(numbers, prepend=numbers[:1] - 1)).tolist()
        wanted = np.zeros((len(numbers), len(self.signals)), np.bool_)
        for s in new:
            wanted[:, s] = self.state.were_usual(self.names[s], numbers)
        for start, stop in zip(edges, [*edges[1:], len(past)], strict=False):
            if self.state.first <= (number := int(numbers[start])) < self.step.number and wanted[start].any():
                self._measure_incidents(past[:start], number)
                table = past[start:stop].compact()
                codes, signals = self.summing.codes(table, number), self.summing.signals(table)
                self._learn(self._read(table, codes, number, signals, wanted[start]), number)
        self._measure_incidents(past, self.step.number)

    def _measure_incidents(self, past: Table, number: int) -> None:
        """Find which cells lie inside the open incidents on totals, where that is not known."""
        for s in np.flatnonzero(self.totals).tolist():
            for each in self.state.open(self.names[s]):
                if each.conditions and each.start <= number and each.key not in self.cube.inside:
                    weights, cover = self.summing.signals(past)[s][1].y, Rule(each.conditions, "").cover(past)
                    self.cube.inside[each.key] = self.cube.shares_inside(
                        self.summing.codes(past), weights, cover
                    )

    def departures(self) -> list[Departure]:
        """What has left its forecast, or nearly so."""
        cube, policy, costs = self.cube, self.policy, []
        for s, total in enumerate(self.totals):
            is_alone = self.has_segments(s) and not cube.axes
            # In a window of records, every step has the same volume.
            is_tested = not self.overall(s, 1) and (self.names[s] != VOLUME or self.step.clock.timed)
            whole = self.needed - math.log(1 if is_alone else policy.whole_share) if is_tested else np.inf
            segments = self.needed if self.has_segments(s) else policy.drift_evidence
            costs.append(cube.costs(cube.idle_axes(self.step.number, total=total), whole, segments, policy))
        table = np.array(costs)
        if (k := cube.key_axis) is not None and not self.has_segments(-1):
            table[-1, cube.layout.cells(k)] += self.needed - policy.drift_evidence
        for s, cell in self.dismissed:
            table[s, cell] = np.inf
        brief = math.log(policy.brief_factor) / max(self.reading.moment.length / HOUR, 1.0)
        return cube.forecasts.departures(cube.layout, self.reading, table, policy, brief)

    def hold(self, departure: Departure) -> None:
        """Keep a cell from learning this step, as it may be part of a change that is not evident yet."""
        s = departure.signal
        if departure.cell:
            self.held[s] = departure.cell
        elif departure.length > 1 and departure.margin <= 0 and not self.totals[s]:
            self.told[s] = whole_residual(self.reading.figures[s], self.traits[s])

    def follow_shares(self, s: int, k: int, terms: Sequence[Term] = ()) -> None:
        """Widen the forecasts of an axis's values in a total, so that they learn the shares of this step."""
        layout, figures = self.cube.layout, self.reading.figures[s]
        sizes, cells = np.zeros(layout.count), layout.cells(k)
        half = figures[DISPERSION, cells] / 2
        sizes[cells] = np.log((figures[Y, cells] + half) / (figures[E, cells] + half))
        self.cube.forecasts.doubt(s, layout, sizes, self.policy, terms, level=True)

    def learn(self) -> None:
        # While segments are set apart, the others' shares are not the usual ones.
        self.reading.mixes[[bool(self.state.open(name)) for name in self.names]] = np.nan
        self._learn(self.reading, self.step.number)
        # Until then, what moves a forecast far is more likely a cycle that it didn't know.
        if self.step.number - self.state.first >= self.summing.horizon:
            self.cube.forecasts.undo_creep(self.reading, self.policy)
        for k, axis in enumerate(self.cube.axes):
            if axis.is_turning(self.step.number):
                for s in np.flatnonzero(self.totals & (self.reading.depths > 1)).tolist():
                    self.follow_shares(s, k)
        self.state.last = None if self.step.cut_short else self.step.number
