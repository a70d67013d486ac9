"""Drift: a column's level, spread or shares have left their forecast.

It is worth reading, and wakes nobody.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.arrays import Floats, dot
from streamefs.data.table import Numbers, Table
from streamefs.features import Derived
from streamefs.features.derivation import column_of
from streamefs.kernels.cells import level_and_spread
from streamefs.kernels.cube_rows import FIGURE_ROWS, E, W, Y
from streamefs.metrics.families import GAUSSIAN
from streamefs.metrics.response import quantile
from streamefs.stats.calendar_terms import WEEK
from streamefs.stats.forecasts import Departure, Forecasts, Traits
from streamefs.stats.layout import Layout
from streamefs.stream.changes import excuses
from streamefs.stream.changes.cube import PIN
from streamefs.stream.changes.detectors import Detectors
from streamefs.stream.changes.shifts import MEAN, MEDIAN, MISSING, SPREAD, drift_event, mix_sentence
from streamefs.stream.changes.watch import Watch
from streamefs.stream.events import Event, Shift
from streamefs.stream.window.panes import PAST_STEPS

# A user's detector is fed so many means a step.
_BLOCKS = 8
# A column's level and its spread are each a cube of one cell.
_WHOLE = Layout()


@dataclass
class Number:
    """A numeric column is watched in `unit`s from a `centre`. All else here is in those units.

    `slow` is its level over about a window, and `scatter` the variance of the steps around that. `anchor` is
    where `slow` stood when the column was first known or last drifted, and `shown` the median then.
    """

    centre: float
    unit: float
    steps: int = 0
    slow: float = 0.0
    scatter: float = 0.0
    anchor: float | None = None
    shown: float = 0.0
    #: What the user's own detector has been fed.
    inputs: list[float] = field(default_factory=list)


@dataclass
class Drift:
    numbers: dict[str, Number] = field(default_factory=dict)
    #: Of each number's level, then its spread.
    forecasts: Forecasts = field(default_factory=Forecasts)
    #: By column, the step and sign of what was last told.
    told: dict[str, tuple[int, int]] = field(default_factory=dict)

    def update(self, watch: Watch, drifted: Sequence[Departure], detectors: Detectors) -> Event | None:
        """Take a step, in which the volume has shown the departures `drifted`."""
        step = watch.step
        if step.cut_short or not len(step.arrived):
            return None
        mixed = watch.mixed_column()
        shifts = [*self._of_shares(watch, drifted, mixed), *self._of_numbers(watch, detectors)]
        self.told = {
            name: told for name, told in self.told.items() if step.number - told[0] < step.per_window
        }
        if not shifts:
            return None
        lately = (
            each
            for each in watch.state.incidents
            if each.stop is None or each.stop > step.number - PAST_STEPS
        )
        totals = {name for name, metric in zip(watch.names, watch.metrics, strict=True) if metric.is_total}
        explained = {_source(c.column) for each in lately if each.metric in totals for c in each.conditions}
        news = {}
        for shift in shifts:
            name, sign = _source(shift.column), 1 if shift.size > 0 else -1
            kind = f"{name}\n{shift.what == MISSING}"
            if name not in explained and name not in news and self.told.get(kind, (0, 0))[1] != sign:
                self.told[kind], news[name] = (step.number, sign), replace(shift, column=name)
        if not news:
            return None
        return drift_event([*news.values()], mix_sentence(watch) if mixed and _source(mixed) in news else "")

    def _of_shares(self, watch: Watch, drifted: Sequence[Departure], mixed: str | None) -> Iterator[Shift]:
        """The categories and missing values whose shares have moved. The forecasts then follow them."""
        cube, policy = watch.cube, watch.policy
        while departure := next((each for each in drifted if each.margin > 0), None):
            s, ((k, slot),) = departure.signal, cube.layout.values_of(departure.cell).items()
            axis, cells, forecasts = cube.axes[k], cube.layout.cells(k), cube.forecasts
            y, e = (watch.reading.figures[s, row, cells] / watch.reading.sums(s)[1] for row in (Y, E))
            # A share of missing values that has moved explains the other shares.
            slot = 0 if abs(y[0] - e[0]) >= policy.part * abs(y[slot] - e[slot]) else slot
            matters = abs(y[slot] - e[slot]) >= policy.drift_share or axis.column == mixed
            if not excuses.note_turnover(watch, departure) and matters:
                yield from _share_shift(watch, k, slot, departure.length, y[slot] - e[slot])
            watch.follow_shares(s, k, [*watch.reading.moment.terms])
            forecasts.forget_departures(s, cells)
            watch.dismissed += [(s, cell) for cell in cells.tolist()]
            watch.read()
            drifted = [each for each in watch.departures() if each.cell and each.signal == s]

    def _of_numbers(self, watch: Watch, detectors: Detectors) -> Iterator[Shift]:
        step, policy, forecasts = watch.step, watch.policy, self.forecasts
        names = [axis.column for axis in watch.cube.axes if axis.cuts is not None and not axis.tells_time]
        figures, weights = np.zeros((2 * len(names), FIGURE_ROWS, 1)), step.arrived.row_records
        self.numbers = {name: self.numbers[name] for name in names if name in self.numbers}
        for k, name in enumerate(names):
            w, mean, spread = level_and_spread(_values(step.arrived, name), weights)
            if w:
                own = self.numbers.setdefault(name, Number(mean, spread or abs(mean) or 1.0))
                figures[2 * k : 2 * k + 2, : Y + 1, 0] = (
                    (w, w * min(max((mean - own.centre) / own.unit, -1e15), 1e15)),
                    (w, w * min(spread / own.unit, 1e15)),
                )
        forecasts.keep_signals([f"{name}\n{what}" for name in names for what in (MEDIAN, SPREAD)])
        if not names:
            return
        depths, ones = (figures[:, W, 0] > 0).astype(np.int64), np.ones((len(figures), 1))
        traits = ones * Traits(GAUSSIAN.code, False, 0.0, policy.total_swing, policy.drift_size, np.inf)
        reading = forecasts.forecast(
            _WHOLE, watch.reading.moment, traits, depths, figures, ones, np.zeros(0, np.bool_), policy
        )
        costs = ones * (policy.rule_evidence + math.log(2 * policy.stretch_tests * len(figures)))
        shifted = set()
        for departure in forecasts.departures(_WHOLE, reading, costs, policy):
            s, name = departure.signal, names[departure.signal // 2]
            own = self.numbers[name]
            if departure.margin > 0 and not (
                watch.cube.axes[watch.cube.place_of(name)].wanders
                and abs(departure.size) < policy.creep * math.sqrt(own.scatter)
            ):
                forecasts.doubt(s, _WHOLE, np.array([departure.size]), [*reading.moment.terms], level=True)
                forecasts.forget_departures(s)
                shifted.add(name)
                yield from _number_shift(watch, name, (MEDIAN, SPREAD)[s % 2], departure.length)
        if shifted:
            reading = forecasts.forecast(
                _WHOLE, reading.moment, traits, depths, figures, ones, np.zeros(0, np.bool_), policy
            )
        forecasts.learn(
            _WHOLE,
            reading,
            np.zeros(len(figures), np.bool_),
            ones[:, 0].copy(),
            np.full(len(figures), -1),
            policy,
        )
        for k, name in enumerate(names):
            if (w := figures[2 * k, W, 0]) and name not in shifted:
                level, spread = figures[2 * k : 2 * k + 2, Y, 0] / w
                yield from self._creep(watch, name, float(level), float(spread), detectors)
        for name in shifted:
            own, k = self.numbers[name], 2 * names.index(name)
            self.numbers[name] = replace(
                own, anchor=None, inputs=[], slow=figures[k, Y, 0] / figures[k, W, 0]
            )
            watch.state.moved.append(name)
            if (
                not 1 / policy.large_factor
                <= figures[k + 1, Y, 0] / max(figures[k + 1, E, 0], 1e-300)
                <= policy.large_factor
            ):
                # Its unit has changed, so nothing that was learnt still holds.
                del self.numbers[name]
                forecasts.keep_signals(
                    [each for each in forecasts.signals if each.rpartition("\n")[0] != name]
                )

    def _creep(
        self, watch: Watch, name: str, level: float, spread: float, detectors: Detectors
    ) -> Iterator[Shift]:
        """A level that moves so slowly that its forecast follows it is held against where it once was."""
        own, policy, arrived = self.numbers[name], watch.policy, watch.step.arrived
        memory = max(watch.timing.steps_in(WEEK), policy.longest_stretch // 2)
        own.steps += 1
        rate, distance = 1 / min(own.steps, memory), level - own.slow
        own.slow, own.scatter = own.slow + rate * distance, (1 - rate) * (own.scatter + rate * distance**2)
        is_due = own.anchor is None and own.steps >= min(memory, PAST_STEPS)
        moved = 0.0 if own.anchor is None else own.slow - own.anchor
        least = max(2 * policy.drift_size * spread, policy.creep * math.sqrt(own.scatter))
        if detectors.chosen and own.anchor is not None:
            values = ((_values(arrived, name) - own.centre) / own.unit - own.anchor).clip(-9, 9)
            blocks = np.array_split(values[np.isfinite(values)], _BLOCKS)
            if detectors.feed(
                name, own.inputs, [round(float(b.mean() * math.sqrt(len(b))), 2) for b in blocks if len(b)]
            ):
                moved, least = level - own.anchor, policy.drift_size * spread
        if is_due or abs(moved) > least:
            shown, own.shown, own.anchor = (
                own.shown,
                float(np.nanmedian(_values(watch.step.past(memory, whole=0)[0], name))),
                own.slow,
            )
            if not is_due and (own.shown - shown) * moved > 0:
                watch.state.moved.append(name)
                yield Shift(name, MEDIAN, shown, own.shown, moved / (spread or 1.0))


def _source(name: str) -> str:
    """What users call a column."""
    derived = Derived.parse(name)
    return derived.source if derived and derived.kind != "route" else name


def _values(table: Table, name: str) -> Floats:
    column = column_of(table, name)
    return column.values if isinstance(column, Numbers) else np.full(len(table), np.nan)


def _share_shift(watch: Watch, k: int, slot: int, length: int, move: float) -> Iterator[Shift]:
    """A `move` in the share of an axis's slot, if a recount of the last steps shows it.

    The values of a number are left to its median.
    """
    axis, (table, numbers) = watch.cube.axes[k], watch.step.past(PAST_STEPS, whole=1)
    is_number = axis.cuts is not None or isinstance(table.columns.get(_source(axis.column)), Numbers)
    sides = numbers <= watch.step.number - length, numbers == watch.step.number
    if axis.column.startswith(PIN) or (slot and is_number) or not sides[0].any():
        return
    inside = watch.codes_of(table)[k] == slot
    before, after = (
        round(float(np.average(inside[rows], weights=table.row_records[rows])), 3) for rows in sides
    )
    if (after - before) * move > 0:
        middle, what = (before + after) / 2, f"share of {axis.values[slot]}" if slot else MISSING
        yield Shift(axis.column, what, before, after, (after - before) / math.sqrt(middle * (1 - middle)))


def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """The mean and the mean distance from it, with the extremes drawn in."""
    low, high = (quantile(values, share, weights) for share in (0.02, 0.98))
    values, shares = values.clip(low, high), weights / weights.sum()
    mean = dot(values, shares)
    return mean, 2 * dot(abs(values / 2 - mean / 2), shares)


def _number_shift(watch: Watch, name: str, what: str, length: int) -> Iterator[Shift]:
    """A shift in the last steps, in the column's own figures, if those show it.

    Its size is in standard deviations.
    """
    table, numbers = watch.step.past(PAST_STEPS, whole=0)
    values, is_new = _values(table, name), numbers > watch.step.number - length
    rows = [each & np.isfinite(values) & (table.row_records > 0) for each in (~is_new, is_new)]
    sides = [(values[each], table.row_records[each].astype(np.float64)) for each in rows]
    if not all(each.any() for each in rows):
        return
    (mean, spread), (new_mean, new_spread) = (_moments(*each) for each in sides)
    # For normal values, the standard deviation is this many times the mean distance.
    unit = math.sqrt(math.pi / 2) * (spread or new_spread or abs(new_mean - mean) or 1.0)
    low, middle, high = 2 * np.array([[quantile(x / 2, q, w) for x, w in sides] for q in (0.25, 0.5, 0.75)])
    if what == MEDIAN:
        size = (new_mean - mean) / unit
        what, figures = (
            (MEDIAN, middle) if (middle[1] - middle[0]) * size > 0 else (MEAN, np.array([mean, new_mean]))
        )
    else:
        size, figures = (
            (new_spread - spread) / unit,
            (high / 2 - low / 2).clip(max=np.finfo(float).max / 2) * 2,
        )
    # A few far values move the mean and the mean distance, so a sign test has to agree.
    before, after = (
        np.average(
            np.sign(x - middle[0]) if what != SPREAD else np.sign(x - low[0]) * np.sign(x - high[0]),
            weights=w,
        )
        for x, w in sides
    )
    z = (after - before) * np.sign(size) / math.sqrt(sum(1 / w.sum() for _, w in sides))
    if (
        abs(size) >= watch.policy.drift_size
        and z >= watch.policy.evident
        and (figures[1] - figures[0]) * size > 0
    ):
        yield Shift(name, what, float(figures[0]), float(figures[1]), min(max(size, -1e15), 1e15))
