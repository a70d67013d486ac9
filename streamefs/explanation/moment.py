"""The moment of the largest change."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from streamefs.arrays import Flags, Floats, Ints
from streamefs.data.calendar import DAY
from streamefs.explanation.calendar import ROUND_LENGTHS, Calendar, Period, Slots
from streamefs.explanation.cycles import cycle_of, slot_sums
from streamefs.explanation.evidence import change_gain
from streamefs.explanation.noise import draw_dispersion, size_dispersion, step_dispersion
from streamefs.explanation.sides import Likeness, Sides
from streamefs.metrics.families import BINOMIAL, POISSON, Family
from streamefs.stats.policy import Policy

# About the most steps among which the moment is sought.
_STEPS = 240
# The least dispersion of a table of totals, whose steps may not vary at all.
_LEAST_NOISE = 1e-6


@dataclass(frozen=True, eq=False)
class _Timeline:
    """The open slots of the records of `sides`, and the steps that start at `bounds`."""

    calendar: Calendar
    sides: Sides
    period: Period

    @property
    def times(self) -> Ints:
        assert self.sides.table.time is not None
        return self.sides.table.time

    @cached_property
    def sizes(self) -> tuple[int, int]:
        return self.calendar.lengths([self.period], _STEPS)

    @cached_property
    def slots(self) -> Slots:
        return self.calendar.slots(self.period, self.sizes[0])

    @cached_property
    def edges(self) -> Ints:
        """Each slot's first row, and the end of the last one's."""
        return np.hstack([0, self.times.searchsorted(self.slots.starts[1:]), len(self.times)])

    @cached_property
    def places(self) -> Ints:
        return cycle_of([self.slots], slot_sums(self.sides.table, self.sides.metric, self.edges)).places

    @cached_property
    def _firsts(self) -> Ints:
        (slot, step), starts = self.sizes, self.slots.starts
        numbers = np.arange(len(starts)) if step == slot else self.calendar.clock.wall(starts) // step
        return np.flatnonzero(np.diff(numbers, prepend=np.inf))

    @cached_property
    def bounds(self) -> Ints:
        """Each step's start, and the last one's end. If one step has all records, their own times."""
        starts = self.slots.starts[self._firsts]
        if len(starts) < 2 or starts[1] > self.times[-1]:
            starts = np.unique(self.times)[:: len(self.times) // _STEPS + 1]
        return np.append(starts, self.period.end)

    @cached_property
    def likeness(self) -> Likeness | None:
        if not self.places.any() or len(self._firsts) != len(self.bounds) - 1:
            return None
        held = [str(sorted(each.tolist())) for each in np.split(self.places, self._firsts[1:])]
        rows, steps = np.repeat(self.places, np.diff(self.edges)), pd.factorize(np.array(held, object))[0]
        return Likeness(rows, np.ones(len(rows)), steps, np.ones(len(steps)))


@dataclass(frozen=True, eq=False)
class _TimeSeries:
    """A weight `w` and a response `y` for each row. A total's weight is the time itself."""

    line: _Timeline
    family: Family
    w: Floats
    y: Floats
    least_noise: float

    @cached_property
    def _running(self) -> Floats:
        """Up to each row, its weight, its response, and the response that its place in the cycle suggests."""
        line, w, y = self.line, self.w, self.y
        places = np.repeat(line.places, np.diff(line.edges))
        means = np.bincount(places, y) / np.maximum(np.bincount(places, w), np.finfo(float).tiny)
        expected = w * (means[places] if places.any() else self.family.mean(0.0))
        return np.vstack([np.zeros(3), np.column_stack([w, y, expected]).cumsum(axis=0)])

    @cached_property
    def _exposure(self) -> tuple[Ints, Floats]:
        """The slots' edges, and up to each the open time, in which each place counts by its usual total."""
        slots, places = self.line.slots, self.line.places
        usual = np.bincount(places, np.diff(self._running[self.line.edges, 1])) / np.bincount(
            places, slots.lengths
        )
        own = slots.lengths * (usual[places] / usual.max() if usual.any() else 1.0)
        ends = own.cumsum()
        return np.column_stack([slots.starts, slots.ends]).ravel(), np.column_stack(
            [ends - own, ends]
        ).ravel()

    def up_to(self, moments: Ints) -> Floats:
        sums: Floats = self._running[self.line.times.searchsorted(moments)]
        if self.line.sides.metric.is_total:
            sums[:, 0] = sums[:, 2] = np.interp(moments, *self._exposure)
        return sums

    @cached_property
    def noise(self) -> float:
        steps = np.diff(self.up_to(self.line.bounds), axis=0)[:, None]
        return float(
            step_dispersion(self.family, [steps], len(steps), self.least_noise, self.line.likeness)[0]
        )

    def gains(self, starts: Ints, ends: Ints) -> Floats:
        """Of letting each of some periods differ from all other times."""
        inside = self.up_to(ends) - self.up_to(starts)
        outside = self.up_to(self.line.bounds[-1:]) - inside
        return change_gain(self.family, np.array([outside, inside])) / self.noise


def _time_series(line: _Timeline, covers: Sequence[Flags]) -> Iterator[_TimeSeries]:
    """The metric of all records and of each cover, and each cover's share."""
    sides, sums = line.sides, line.sides.tested_sums
    sizes, of_sizes = sides.tested.sizes(sums), size_dispersion(sides, sums, sides.all_rows)
    for cover in (sides.all_rows, *covers):
        w, y = sums[:, 0] * cover, sums[:, 1] * cover
        if sides.metric.is_total:
            # A total's level is its log, so the rarer sign counts as none.
            y = (y if y.sum() >= 0 else -y).clip(0)
            # The rows of a table of totals don't come by chance, so only its steps tell how much it varies.
            drawn = float(y @ (y / sides.weights) / (y.sum() or 1.0)) * of_sizes or 1.0
            yield _TimeSeries(line, POISSON, w, y, drawn if sides.series is None else drawn * _LEAST_NOISE)
        else:
            least = (
                draw_dispersion(sides, sums, cover)
                if sides.series is None or sides.draws is None
                else _LEAST_NOISE
            )
            yield _TimeSeries(line, sides.tested.family, w, y, least)
            if cover is not sides.all_rows:
                yield _TimeSeries(line, BINOMIAL, sizes, sizes * cover, of_sizes)


def largest_change(
    sides: Sides, calendar: Calendar, period: Period, covers: Sequence[Flags] = ()
) -> tuple[Period, float]:
    """The part of a period in which the metric differs most evidently, and the cost of finding it.

    It lasts to the end, unless the metric came back. It is sought among steps, and then placed at the start
    of one of the table's own periods, or else at a round time. The `covers` of known causes add their own
    evidence, which is often much sharper.
    """
    line = _Timeline(calendar, sides, period)
    bounds, all_series = line.bounds, list(_time_series(line, covers))

    def gains(starts: Ints, ends: Ints) -> Floats:
        return np.sum([series.gains(starts, ends) for series in all_series], axis=0)  # type: ignore[no-any-return]

    def placed(moments: Ints, gains: Floats) -> int:
        """The first moment that no other beats decisively. Of a table's own periods, none is rounder."""
        return int(moments[(gains >= gains.max() - Policy.decisive * (calendar.bounds is None)).argmax()])

    cost = math.log(len(bounds))
    first, last = np.triu_indices(len(bounds), 1)
    # Both sides need records, but a total may fall to nothing.
    rows = line.times.searchsorted(bounds)
    usable = (first > 0) & ((rows[last] > rows[first]) | sides.metric.is_total)
    starts, ends = bounds[first[usable]], bounds[last[usable]]
    best = int((gains(starts, ends) - cost * (ends < bounds[-1])).argmax())
    start, end = int(starts[best]), int(ends[best])
    moments = _near(line, start, int(line.times[0]), end)
    start = placed(moments, gains(moments, np.array([end])))
    if end < bounds[-1]:
        moments = _near(line, end, start, int(bounds[-1]))
        end, cost = placed(moments, gains(np.array([start]), moments)), 2 * cost
    return Period(start, end), cost


def _near(line: _Timeline, moment: int, low: int, high: int) -> Ints:
    """Moments strictly between `low` and `high`, the roundest first: round ones beside one, then records'."""
    calendar, slots, times, step = line.calendar, line.slots, line.times, line.sizes[1]
    if calendar.bounds is not None:
        near = slots.starts[abs(slots.starts - moment) < step]
    else:
        wall, lengths = calendar.wall(moment), [n for n in ROUND_LENGTHS[::-1] if calendar.grain <= n < DAY]
        rounds = [calendar.midnight(moment, later) for later in (0, 1)]
        rounds += [moment - wall % n + side for n in lengths for side in (0, n)]
        fine = min((n for n in lengths if n * _STEPS >= 2 * step), default=step)
        own = times[slice(*times.searchsorted([moment - step + 1, moment + step]))]
        finer = moment - wall % fine + fine * np.arange(-(step // fine), step // fine + 1)
        near = np.r_[rounds, finer, own[:: len(own) // _STEPS + 1]]
        # A change doesn't start on a day, or at an hour, that is closed.
        opening = slots.starts[slots.ends.searchsorted(near, "right").clip(max=len(slots) - 1)]
        days = calendar.clock.wall(np.array([near, opening]).ravel()).reshape(2, -1)
        near = near[(opening <= near) | (days[0] == days[1] // DAY * DAY)]
    return np.append(near[(low < near) & (near < high)], moment)
