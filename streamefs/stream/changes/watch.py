"""One step of the cube: its signals, their sums and forecasts, and what stands out among them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streamefs.arrays import Codes, Flags, Ints
from streamefs.data.table import Categories, Column, Table
from streamefs.data.target import VOLUME
from streamefs.features.derivation import column_of
from streamefs.kernels.cube_rows import (
    DISPERSION,
    FORECAST,
    FREEDOM,
    SCATTER,
    USUAL_WEIGHT,
    VARIANCE,
    E,
    W,
    Y,
)
from streamefs.kernels.tails import whole_residual
from streamefs.metrics import Metric, metric_for
from streamefs.metrics.signals import Scale, Signal
from streamefs.rules import Rule
from streamefs.stats.calendar_terms import HOUR, WEEK, Term
from streamefs.stats.forecasts import Departure, Reading, Traits
from streamefs.stream.changes.cube import PIN, Cube, Segment
from streamefs.stream.changes.incidents import Incident, Observed, Usual
from streamefs.stream.changes.timing import Timing
from streamefs.stream.step import Step, searched
from streamefs.stream.window.panes import PAST_STEPS, times, without

# A new signal first learns from at most so many of the steps that are stored.
_WARMING_STEPS = 1024


@dataclass
class Changes:
    """What is kept between steps. `incidents` are the open ones, and the last that have ended."""

    cube: Cube = field(default_factory=Cube)
    scale: Scale | None = None
    #: The classes that are watched; and the columns, classes and pins that the last review knew of.
    classes: list[str] = field(default_factory=list)
    reviewed: list[str] = field(default_factory=list)
    #: By signal, whether it is a total.
    totals: list[bool] = field(default_factory=list)
    #: The numeric columns that have drifted since then.
    moved: list[str] = field(default_factory=list)
    #: How many steps with records have been watched; the first of them; and the last step that was, if it was
    #: whole.
    steps: int = 0
    first: int = 0
    last: int | None = None
    #: The hours by which the clocks seem to have changed; and a step that suggested a change, with its hours.
    shift: int = 0
    doubted_shift: tuple[int, int] | None = None
    incidents: list[Incident] = field(default_factory=list)
    issued: int = 0

    def open(self, metric: str | None = None) -> list[Incident]:
        return [each for each in self.incidents if each.is_open and metric in (None, each.metric)]


def key_of(incident: Incident) -> str:
    """What the cube knows an incident's segment by."""
    return f"{incident.metric} {incident.conditions}"


class Watch:
    """`wanted` are the classes to watch; all, if there is none.

    `pins` are segments that are always tested.
    """

    def __init__(
        self, state: Changes, step: Step, wanted: Sequence[str], pins: Mapping[str, Segment]
    ) -> None:
        self.state, self.step, self.policy, self.cube = state, step, step.policy, state.cube
        self.pins = {PIN + text: conditions for text, conditions in pins.items() if conditions}
        self.own = metric_for(step.target)
        state.first = state.first if state.steps else step.number
        #: The signals' cells whose departures in this step have proved to be no news.
        self.dismissed: list[tuple[int, int]] = []
        state.steps += bool(len(step.arrived))
        if self._is_due_for_review(wanted):
            self._review(wanted)
        self.metrics, self.signals = zip(*self.signals_of(step.arrived), strict=True)
        self.names = [str(metric.target) for metric in self.metrics]
        state.totals = [metric.is_total for metric in self.metrics]
        #: By signal, the residual of a whole whose incident begins in this step.
        self.told = np.full(len(self.signals), np.nan)
        self.held = np.full(len(self.signals), -1)
        self.traits = np.array([*map(self._traits, self.metrics, self.signals)], np.float64)
        budget = self.policy.alert_evidence(step.clock.every.size if step.clock.timed else None)
        #: The evidence that an alert needs before its cell's cost. Signals and stretches share the budget.
        self.needed = budget + math.log(self.policy.stretch_tests * self.names.count(self.names[0]))
        if new := self.cube.forecasts.keep_signals([signal.name for signal in self.signals]):
            self._warm(new)
        self.codes = self._codes(step.arrived, step.number)
        self.read()

    @property
    def timing(self) -> Timing:
        return Timing(self.step.clock, self.step.periods, self.state.shift)

    @cached_property
    def horizon(self) -> int:
        """The steps for which a value counts as new, and as still there."""
        return max(self.timing.steps_in(WEEK), 2 * PAST_STEPS)

    def _is_due_for_review(self, wanted: Sequence[str]) -> bool:
        """After 1, 2, 4, … steps, then whenever the stored steps are all new, and when something new has
        come.
        """
        state, arrived = self.state, self.step.arrived
        news = {*arrived.columns, *arrived.classes, *self.pins, *wanted} - set(state.reviewed)
        is_round = not (state.steps % PAST_STEPS and state.steps & (state.steps - 1))
        return not state.reviewed or bool(len(arrived) and (news or is_round or state.moved))

    def _review(self, wanted: Sequence[str]) -> None:
        """Let the classes, the scale and the axes follow the last steps."""
        state, step = self.state, self.step
        past, numbers = step.past(PAST_STEPS, whole=1)
        steps, standing = max(len(np.unique(numbers)), 1), state.open(str(self.own.target))
        if state.scale is None or not standing:
            state.scale = self.own.scale(past.labelled(), steps, state.scale)
        if self.own.has_classes:
            counts, told = past.class_totals(), [each.outcome for each in standing]
            # The commonest class only mirrors the others, which tell it better.
            ranked = sorted({*told, *(wanted or counts)}, key=lambda c: (c not in told, counts.get(c, 0), c))
            state.classes = ranked[: max(len(counts) - 1, len(told), 1)]
        table = searched(without(past, step.identifiers), step.fixed, [])
        table = replace(table, columns=table.columns | self._pinned(past))
        if len(past):
            held = {c.column for each in state.open() for c in each.conditions}
            held |= set(table.columns) if self.cube.inside else set()
            wall = step.clock.wall(times(past)) if step.clock.timed else None
            self.cube.review(
                table, wall, len(past) // steps, len(state.classes), state.moved, held, self.policy
            )
        state.reviewed, state.moved = sorted({"", *past.columns, *past.classes, *self.pins, *wanted}), []

    def _pinned(self, table: Table) -> dict[str, Column]:
        covers = {name: Rule(conditions, "").cover(table) for name, conditions in self.pins.items()}
        return {name: Categories(cover.astype(np.int32) - 1, (PIN,)) for name, cover in covers.items()}

    def _codes(self, table: Table, number: int | None) -> Codes:
        pinned = self._pinned(table)
        columns = {
            axis.column: pinned.get(axis.column) or column_of(table, axis.column) for axis in self.cube.axes
        }
        return self.cube.codes(
            columns, len(table), None if number is None else (number, number - self.horizon)
        )

    def codes_of(self, table: Table) -> Codes:
        """By axis, the slots of earlier records."""
        return self._codes(table, None)

    def counted(self, metric: Metric, table: Table) -> Table:
        """The records as a metric sees them.

        Where rows are counts out of totals, the volume is those totals.
        """
        assert self.state.scale is not None
        if metric.has_response or (weight := self.own.volumes(table, self.state.scale)) is table.weight:
            return table
        return replace(table, weight=weight)

    def signals_of(self, table: Table) -> list[tuple[Metric, Signal]]:
        """The target's signals, and last the volume."""
        state, volume = self.state, metric_for(None)
        assert state.scale is not None
        own = (
            [metric_for(self.step.target, [name]) for name in state.classes]
            if self.own.has_classes
            else [self.own]
        )
        metrics = [*(metric for metric in own if metric.has_response), volume]
        return [(m, signal) for m in metrics for signal in m.signals(self.counted(m, table), state.scale)]

    def _traits(self, metric: Metric, signal: Signal) -> Traits:
        policy, total = self.policy, metric.is_total
        return Traits(
            *(signal.family.code, total, signal.grain, policy.total_swing if total else policy.metric_swing),
            math.log(policy.total_factor if total else policy.metric_factor),
            np.inf if signal.is_count else policy.record_evidence,
        )

    def has_segments(self, signal: int) -> bool:
        """Whether its segments raise alerts. Those of a monitor's volume are otherwise only drift."""
        return self.names[signal] == str(self.own.target)

    def can_name(self, signal: int) -> bool:
        """Whether this step has segments that could explain a change in a signal."""
        return self.has_segments(signal) and bool(self.reading.depths[signal] > 1)

    def naming_signal(self, signal: int) -> int | None:
        """The first of a signal's metric whose segments can be named."""
        return next(
            (s for s, name in enumerate(self.names) if name == self.names[signal] and self.can_name(s)), None
        )

    def _read(
        self, table: Table, codes: Codes, signals: Sequence[Signal], number: int, depths: Ints
    ) -> Reading:
        """A step, without the records of the incidents that are open in it."""
        cube, layout = self.cube, self.cube.layout
        rows, exposure = np.array([(signal.w, signal.y) for signal in signals]), self._exposure(table, number)
        kept, apart = np.ones((len(signals), layout.count)), []
        for incident in self.state.open():
            if incident.conditions and incident.start <= number:
                own = [s for s, name in enumerate(self.names) if name == incident.metric]
                rows[own] *= ~Rule(incident.conditions, "").cover(table)
                if (inside := cube.inside.get(key_of(incident))) is not None:
                    kept[own] *= 1 - inside
                    apart += own
        figures, moment = cube.add_up(codes, rows, depths), self.timing.moment(number)
        kept[:, 0] *= exposure
        depths = depths * ((kept[:, 0] > 0) | (self.traits[:, 1] == 0))
        reading = cube.forecasts.forecast(
            layout,
            moment,
            self.traits,
            depths,
            figures,
            kept,
            np.isin(range(len(cube.axes)), [*cube.idle_axes(number, total=False)]),
            self.policy,
        )
        for s in set(apart):
            # The shares that are kept were measured on the records of some steps.
            lacking, own_figures = (1 - kept[s].clip(0, 1)) * (kept[s] > 0), figures[s]
            noise = own_figures[DISPERSION] / np.maximum(own_figures[E] * self.policy.longest_stretch, 1e-300)
            own_figures[VARIANCE] += lacking * noise.clip(max=1.0) + (self.policy.variation * lacking) ** 2
        return reading

    def _exposure(self, table: Table, number: int) -> float:
        """The first step began before the records did, unless they are dated by the step."""
        clock, at = self.step.clock, times(table)
        is_first = not self.cube.forecasts.ages.any() and len(at) and at[0] < at[-1]
        return self.timing.exposure(number) * (
            min((clock.end(number) - at[0]) / clock.every.size, 1.0) if is_first else 1.0
        )

    def _depths(self, table: Table) -> Ints:
        """By signal, how many of the cube's tables it is read in."""
        singles, every = 1 + len(self.cube.axes), len(self.cube.layout.tables)
        own = [
            1 if signal.whole_only else every if self.has_segments(s) else singles
            for s, signal in enumerate(self.signals)
        ]
        # Records that all lack a target are no fall in it; that the monitor can't see is told elsewhere.
        is_blind = len(table) > 0 and bool(table.target.missing().all())
        read = [not (is_blind and metric.has_response) for metric in self.metrics]
        return np.where(read, own if table.columns else 1, 0).astype(np.int64)

    def _frozen(self, number: int) -> Flags:
        whole = {each.metric for each in self.state.open() if not each.conditions and each.start <= number}
        return np.array([name in whole for name in self.names])

    def overall(self, s: int, sign: int) -> Incident | None:
        """The open incident of the whole that accounts for a signal's move.

        None does for another class's rise.
        """
        is_own = self.metrics[s].has_classes and sign > 0
        wholes = (each for each in self.state.open(self.names[s]) if not each.conditions)
        return next((each for each in wholes if not is_own or each.signal == self.signals[s].name), None)

    def _warm(self, new: list[int]) -> None:
        """Let new signals learn from the steps that are stored, as after an upgrade, or when a class first
        occurs.
        """
        past, numbers = self.step.past(_WARMING_STEPS, whole=0)
        edges = np.flatnonzero(np.diff(numbers, prepend=numbers[:1] - 1)).tolist()
        for start, stop in zip(edges, [*edges[1:], len(past)], strict=False):
            if self.state.first <= (number := int(numbers[start])) < self.step.number:
                table = past[start:stop].compact()
                self._measure_incidents(past[:start], number)
                codes, signals = self._codes(table, number), [signal for _, signal in self.signals_of(table)]
                depths = self._depths(table) * np.isin(range(len(signals)), new)
                reading = self._read(table, codes, signals, number, depths)
                self.cube.forecasts.learn(
                    self.cube.layout, reading, self._frozen(number), self.told, self.held, self.policy
                )

    def _measure_incidents(self, past: Table, number: int) -> None:
        """Give the cube the shares of the incidents on totals that had begun by a step, if it lacks them."""
        for each in self.state.open():
            s = self.names.index(each.metric) if each.metric in self.names else None
            if (
                s is not None
                and self.metrics[s].is_total
                and each.conditions
                and each.start <= number
                and key_of(each) not in self.cube.inside
            ):
                y = self.signals_of(past)[s][1].y * (
                    times(past) >= self.step.clock.end(each.start - PAST_STEPS)
                )
                rows = np.array([[y * Rule(each.conditions, "").cover(past), y]])
                own, whole = self.cube.add_up(
                    self.codes_of(past), rows, np.array([len(self.cube.layout.tables)])
                )[0, :2]
                self.cube.inside[key_of(each)] = np.divide(
                    own, whole, out=np.zeros(len(own)), where=whole > 0
                )

    def read(self) -> None:
        """Add the step up and forecast it; again whenever the incidents or the forecasts have changed."""
        step, depths = self.step, self._depths(self.step.arrived)
        if step.cut_short:
            # A total says nothing of a step that is cut short.
            depths *= [not metric.is_total for metric in self.metrics]
        self.reading = self._read(step.arrived, self.codes, self.signals, step.number, depths)

    def departures(self) -> list[Departure]:
        """What has left its forecast, or nearly so."""
        cube, step, policy, costs = self.cube, self.step, self.policy, []
        for s, metric in enumerate(self.metrics):
            alone = not cube.axes and self.has_segments(s)
            whole = self.needed - math.log(1 if alone else policy.whole_share)
            is_fixed = self.names[s] == VOLUME and not step.clock.timed
            segments = (
                self.needed
                if self.has_segments(s)
                else policy.rule_evidence + math.log(2 * policy.stretch_tests)
            )
            idle = cube.idle_axes(step.number, total=metric.is_total)
            costs.append(cube.costs(idle, np.inf if self.overall(s, 1) or is_fixed else whole, segments))
        table, hours = np.array(costs), self.reading.moment.length / HOUR
        brief = math.log(policy.brief_factor) / max(hours, 1.0)
        for s, cell in self.dismissed:
            table[s, cell] = np.inf
        return cube.forecasts.departures(cube.layout, self.reading, table, policy, brief)

    def mixed_column(self) -> str | None:
        """The column whose shares have moved the target by a factor that matters, while its segments are as
        usual.
        """
        reading, layout = self.reading, self.cube.layout
        if abs(reading.mixes[0]) < math.log(self.policy.metric_factor) or self.state.open(self.names[0]):
            return None
        known, figures = self.cube.forecasts.known[0], reading.figures[0]
        moves = (figures[W] / figures[W, 0] - known[USUAL_WEIGHT]) * np.nan_to_num(
            figures[FORECAST], neginf=0
        )
        by_axis = np.bincount(layout.table_of, moves)[1 : 1 + len(self.cube.axes)]
        by_axis[[*self.cube.idle_axes(self.step.number, total=False)]] = 0
        return self.cube.axes[int((by_axis * reading.mixes[0]).argmax())].column

    def follow_shares(self, s: int, k: int, terms: Sequence[Term] = ()) -> None:
        """Allow that the shares of an axis's values in a total have moved as far as this step shows."""
        layout, figures = self.cube.layout, self.reading.figures[s]
        sizes, cells = np.zeros(layout.count), layout.cells(k)
        y, e, half = figures[Y, cells], figures[E, cells], figures[DISPERSION, cells] / 2
        sizes[cells] = np.log((y + half) / (e + half))
        self.cube.forecasts.doubt(s, layout, sizes, terms, level=True)

    def hold(self, s: int) -> None:
        """Keep a whole from learning this step, as it may be part of a change that is not evident yet."""
        self.told[s] = whole_residual(self.reading.figures[s], self.traits[s])

    def learn(self) -> None:
        # While segments are set apart, the others' shares are not the usual ones.
        self.reading.mixes[[bool(self.state.open(name)) for name in self.names]] = np.nan
        self.cube.forecasts.learn(
            self.cube.layout,
            self.reading,
            self._frozen(self.step.number) | ~np.isnan(self.told),
            self.told,
            self.held,
            self.policy,
        )
        for k, axis in enumerate(self.cube.axes):
            if axis.is_turning(self.step.number):
                for s in np.flatnonzero(self.state.totals & (self.reading.depths > 1)).tolist():
                    self.follow_shares(s, k)
        self.state.last = None if self.step.cut_short else self.step.number

    @property
    def repeats(self) -> float:
        """How many times the variance of independent records the target's counts have."""
        known = self.cube.forecasts.known[0]
        counted = self.signals[0].is_count and known[FREEDOM, 1:].any()
        return max(float(known[SCATTER, 1:].sum() / known[FREEDOM, 1:].sum()), 1.0) if counted else 1.0

    def place_of(self, signal: str) -> int | None:
        """A signal that is read in this step."""
        return next(
            (s for s, each in enumerate(self.signals) if each.name == signal and self.reading.depths[s]), None
        )

    def level(self, s: int, conditions: Segment, usual: Usual, number: int) -> float:
        """What is usual for a segment in a step."""
        levels = self.cube.forecasts.levels(s, self.cube.layout, self.timing.moment(number))
        shares = self.cube.log_shares(s, levels, conditions) if usual.log_shares else ()
        moves = (
            a - b for a, b in zip(shares, usual.log_shares, strict=True) if a is not None and b is not None
        )
        return float(levels[0]) + usual.offset + sum(moves)

    def rest_move(self, s: int, w: float, y: float, e: float, start: int) -> tuple[float, float]:
        """How far a segment is expected to move with the rest, whose sums these are; and the variance of
        that.

        It is the rest's move as far as that is usual, or is an incident that began by the step `start`. So no
        outage seems over because the rest has failed too.
        """
        family, (variance, phi) = self.signals[s].family, self.reading.noise(s)
        known = next(
            (i.size for i in self.state.open(self.names[s]) if not i.conditions and i.start <= start), 0.0
        )
        variance += (self.policy.variation * known) ** 2
        noise = float(family.level_variance(w / phi, e / phi)) if w > 0 else np.inf
        most, move = (
            self.policy.evident * math.sqrt(variance),
            float(family.shift(w / phi, y / phi, e / phi)) - known,
        )
        share = variance / (variance + noise)
        return known + min(max(share * move, -most), most), (1 - share) * variance

    def observed(
        self, s: int, conditions: Segment, usual: Usual, start: int, others: Sequence[Incident] = ()
    ) -> Observed:
        """A segment in this step, without the records of `others`, against its frozen past."""
        signal, total, table = self.signals[s], self.metrics[s].is_total, self.step.arrived
        (w, y, e), exposure = self.reading.sums(s), self.timing.exposure(self.step.number)
        w = exposure if total else w
        if not conditions:
            variance, phi = self.reading.noise(s)
            level = float(signal.family.link(e / w)) if w else 0.0
            return Observed(signal.family, w / phi, y / phi, level, min(variance, usual.variance))
        move, noise = self.rest_move(s, w, y, e, start)
        cover, level = Rule(conditions, "").cover(table), self.level(s, conditions, usual, self.step.number)
        rest, left = cover.copy(), self.left(s, conditions, others)
        for other in others:
            rest &= ~Rule(other.conditions, "").cover(table)
        # A segment that lies within other incidents is read as it is.
        if (left if total else rest.sum() / max(cover.sum(), 1)) < 1 - self.policy.same_cover:
            rest, left = cover, 1.0
        w, y = exposure * left if total else float(signal.w @ rest), float(signal.y @ rest)
        return Observed(
            signal.family, w / usual.dispersion, y / usual.dispersion, level + move, usual.variance + noise
        )

    def left(self, s: int, conditions: Segment, others: Sequence[Incident]) -> float:
        """About the share of a segment's usual total that lies outside the segments of some incidents."""
        left, cells = 1.0, [each for each in self.cube.cells_of(conditions) if len(each)]
        for inside in (self.cube.inside[key] for each in others if (key := key_of(each)) in self.cube.inside):
            weights = np.exp(self.reading.figures[s, FORECAST].clip(-100, 100))
            shares = np.array(
                [inside[0], *(np.average(inside[each], weights=weights[each]) for each in cells)]
            )
            left *= 1 - shares[abs(shares - inside[0]).argmax()]
        return left
