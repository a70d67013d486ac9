"""Drift: a column's level, spread or shares have left their forecast. It wakes nobody."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.data.table import Numbers
from streamefs.features import Derived
from streamefs.kernels.cube_rows import FORECAST, USUAL_WEIGHT, E, W, Y
from streamefs.stats.forecasts import Departure, Forecasts
from streamefs.stream.changes import excuses
from streamefs.stream.changes.cube import PIN
from streamefs.stream.changes.detectors import Detectors
from streamefs.stream.changes.number_drift import Number, number_shifts
from streamefs.stream.changes.shifts import MISSING, drift_event, mix_sentence
from streamefs.stream.changes.watch import Watch
from streamefs.stream.changes.watched import Watched
from streamefs.stream.events import Event, Shift
from streamefs.stream.window.panes import PAST_STEPS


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
        mixed = _mixed_column(watch)
        shifts = [
            *_share_shifts(watch, drifted, mixed),
            *number_shifts(watch, self.numbers, self.forecasts, detectors),
        ]
        self.told = {
            kind: told for kind, told in self.told.items() if step.number - told[0] < step.clock.per_window
        }
        news, explained = {}, _named_lately(watch) if shifts else set()
        for shift in shifts:
            name, sign = _source(shift.column), 1 if shift.size > 0 else -1
            kind = f"{name}\n{shift.what == MISSING}"
            if name not in explained and name not in news and self.told.get(kind, (0, 0))[1] != sign:
                self.told[kind], news[name] = (step.number, sign), replace(shift, column=name)
        if not news:
            return None
        return drift_event([*news.values()], mix_sentence(watch) if mixed and _source(mixed) in news else "")


def _source(name: str) -> str:
    """What users call a column."""
    derived = Derived.parse(name)
    return derived.source if derived and derived.kind != "route" else name


def _named_lately(watch: Watch) -> set[str]:
    """The columns of the last incidents on totals, whose shifts those have told already."""
    totals = {name for name, is_total in zip(watch.names, watch.totals, strict=True) if is_total}
    lately = (i for i in watch.state.incidents if i.stop is None or i.stop > watch.step.number - PAST_STEPS)
    return {_source(column) for each in lately if each.metric in totals for column in each.columns}


def _mixed_column(watch: Watch) -> str | None:
    """The column whose shares have moved the target by a factor that matters, while no incident is open."""
    cube, mix, figures = watch.cube, watch.reading.mixes[0], watch.reading.figures[0]
    if abs(mix) < watch.policy.least_size(total=False) or watch.state.open(watch.names[0]):
        return None
    shares = figures[W] / figures[W, 0] - cube.forecasts.known[0, USUAL_WEIGHT]
    moves = np.bincount(cube.layout.table_of, shares * np.nan_to_num(figures[FORECAST], neginf=0))[1:]
    moves[[*cube.idle_axes(watch.step.number, total=False)]] = 0
    return cube.axes[int((moves[: len(cube.axes)] * mix).argmax())].column


def _share_shifts(watch: Watch, drifted: Sequence[Departure], mixed: str | None) -> Iterator[Shift]:
    """The categories and missing values whose shares have moved. The forecasts then follow them."""
    cube, policy = watch.cube, watch.policy
    while departure := next((each for each in drifted if each.margin > 0), None):
        s, ((k, slot),) = departure.signal, cube.layout.values_of(departure.cell).items()
        cells, figures = cube.layout.cells(k), watch.reading.figures[s]
        moves = (figures[Y, cells] - figures[E, cells]) / figures[Y, 0]
        # A share of missing values that has moved explains the other shares.
        slot = 0 if abs(moves[0]) >= policy.part * abs(moves[slot]) else slot
        matters = abs(moves[slot]) >= policy.drift_share or cube.axes[k].column == mixed
        if not excuses.note_turnover(Watched(watch, s), departure) and matters:
            yield from _recounted(watch, k, slot, departure.length, moves[slot])
        watch.follow_shares(s, k, [*watch.reading.moment.terms])
        cube.forecasts.forget_departures(s, cells)
        watch.dismissed += [(s, cell) for cell in cells.tolist()]
        watch.read()
        drifted = [each for each in watch.departures() if watch.is_drift(each)]


def _recounted(watch: Watch, k: int, slot: int, length: int, move: float) -> Iterator[Shift]:
    """A `move` in the share of an axis's slot, if the last steps' records show it.

    The values of a number are left to its median.
    """
    axis, (table, numbers) = watch.cube.axes[k], watch.step.past(PAST_STEPS, whole=1)
    is_number = axis.cuts is not None or isinstance(table.columns.get(_source(axis.column)), Numbers)
    sides = numbers <= watch.step.number - length, numbers == watch.step.number
    if axis.column.startswith(PIN) or (slot and is_number) or not sides[0].any():
        return
    inside = watch.summing.codes(table)[k] == slot
    before, after = (
        round(float(np.average(inside[rows], weights=table.row_records[rows])), 3) for rows in sides
    )
    if (after - before) * move > 0:
        middle, what = (before + after) / 2, f"share of {axis.values[slot]}" if slot else MISSING
        yield Shift(axis.column, what, before, after, (after - before) / math.sqrt(middle * (1 - middle)))
