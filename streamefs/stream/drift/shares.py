"""Drift in the shares of a column's categories and missing values, as the cube's volume shows it."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamefs.data.table import Numbers
from streamefs.features import Derived
from streamefs.kernels.cells import START
from streamefs.kernels.cube_rows import FORECAST, USUAL_WEIGHT, E, W, Y
from streamefs.stats.forecasts import Departure
from streamefs.stream.changes import excuses
from streamefs.stream.changes.cube import PIN
from streamefs.stream.changes.watch import Watch
from streamefs.stream.changes.watched import Watched
from streamefs.stream.drift.sentences import MISSING, MOST_TOLD, NEW_VALUE
from streamefs.stream.events import Shift
from streamefs.stream.window.panes import PAST_STEPS

# A column is lost if over the share _LOST of a step lacks it, and at most _HAD_LACKED of any step before did.
_LOST, _HAD_LACKED = 0.8, 0.5


def source_of(name: str) -> str:
    """What users call a column."""
    derived = Derived.parse(name)
    return derived.source if derived and derived.kind != "route" else name


def mixed_column(watch: Watch) -> str | None:
    """The column whose shares have moved the target by a factor that matters, while no incident is open."""
    cube, mix, figures = watch.cube, watch.reading.mixes[0], watch.reading.figures[0]
    if abs(mix) < watch.policy.least_size(total=False) or watch.state.open(watch.names[0]):
        return None
    shares = figures[W] / figures[W, 0] - cube.forecasts.known[0, USUAL_WEIGHT]
    moves = np.bincount(cube.layout.table_of, shares * np.nan_to_num(figures[FORECAST], neginf=0))[1:]
    moves[[*cube.idle_axes(watch.step.number, total=False)]] = 0
    return cube.axes[int((moves[: len(cube.axes)] * mix).argmax())].column


def share_shifts(watch: Watch, drifted: Sequence[Departure], mixed: str | None) -> Iterator[Shift]:
    """The categories and missing values whose shares have moved. The forecasts then follow them."""
    cube, policy = watch.cube, watch.policy
    while departure := next((each for each in drifted if each.margin > 0), None):
        s, ((k, slot),) = departure.signal, cube.layout.values_of(departure.cell).items()
        cells, figures = cube.layout.cells(k), watch.reading.figures[s]
        moves = (figures[Y, cells] - figures[E, cells]) / figures[Y, 0]
        # A share of missing values that has moved explains the other shares.
        slot = 0 if abs(moves[0]) >= policy.part * abs(moves[slot]) else slot
        matters = abs(moves[slot]) >= policy.drift_share or cube.axes[k].column == mixed
        if not slot:
            # A few in a hundred matter, in a column that was hardly ever missing.
            usual, now = (figures[[E, Y], cells[0]] / figures[Y, 0]).clip(0, 1).tolist()
            matters = matters or abs(share_shift("", MISSING, usual, now).size) >= policy.drift_size
        if not excuses.note_turnover(Watched(watch, s), [k]) and matters:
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
    is_number = axis.cuts is not None or isinstance(table.columns.get(source_of(axis.column)), Numbers)
    sides = numbers <= watch.step.number - length, numbers == watch.step.number
    if axis.column.startswith(PIN) or (slot and is_number) or not sides[0].any():
        return
    inside = watch.summing.codes(table)[k] == slot
    before, after = (
        round(float(np.average(inside[rows], weights=table.row_records[rows])), 3) for rows in sides
    )
    if (after - before) * move > 0:
        what = f"share of {axis.values[slot]}" if slot else MISSING
        yield replace(share_shift(axis.column, what, before, after), steps=length)


def share_shift(column: str, what: str, before: float, after: float) -> Shift:
    """Its size is in standard deviations of a record."""
    middle = (before + after) / 2
    return Shift(column, what, before, after, (after - before) / math.sqrt(middle * (1 - middle) or 1.0))


def lost_columns(watch: Watch) -> Iterator[Shift]:
    """Columns that nearly all records lack, although most had them in each of the last steps.

    The cube is slow to see that in a column that wanders, since all its shares swing from step to step.
    """
    cube, policy, volume = watch.cube, watch.policy, watch.reading.figures[-1, Y]
    cells = cube.layout.tables[1 : 1 + len(cube.axes), START]
    for k in np.flatnonzero(volume[cells] > _LOST * volume[0]).tolist():
        past = cube.forecasts.last_responses(-1)[:, [0, cells[k]]].astype(np.float64)
        is_evident = volume[cells[k]] * math.log1p(np.count_nonzero(past[:, 0])) >= policy.drift_evidence
        if cube.axes[k].wanders and is_evident and (past[:, 1] <= _HAD_LACKED * past[:, 0]).all():
            yield from _recounted(watch, k, 0, 1, 1.0)


def new_values(watch: Watch, just_told: Collection[str]) -> Iterator[Shift]:
    """Values that have never come before, in columns that have long had no new one.

    They must have more records than a rare value would have by chance in just this one of those steps. A
    value may come at the very end of a step, so it has a second, unless its column was `just_told`.
    """
    cube, number, arrived = watch.cube, watch.step.number, watch.step.arrived
    for k, axis in enumerate(cube.axes):
        is_watched = axis.cuts is None and not (axis.tells_time or axis.turns_for or k == cube.key_axis)
        if not is_watched or axis.column not in arrived.columns:
            continue
        first = axis.seen[0, 1:]
        since = number - 1 if number - 1 in first and source_of(axis.column) not in just_told else number
        if since not in first:
            continue
        is_used = np.fromiter(map(bool, axis.values[1:]), np.bool_)
        slots, earlier = 1 + np.flatnonzero(is_used & (first >= since)), first[is_used & (first < since)]
        quiet = since - int(earlier.max(initial=watch.state.first))
        if not len(earlier) or quiet <= min(watch.summing.horizon, (since - watch.state.first + 1) // 2):
            continue
        rows = np.isin(watch.codes[k], slots)
        if rows.sum() * math.log1p(quiet / (number - since + 1)) >= watch.policy.drift_evidence:
            share = float(np.average(rows, weights=arrived.row_records))
            values = tuple(
                axis.values[slot] for slot in slots[np.isin(slots, watch.codes[k][rows])][:MOST_TOLD]
            )
            yield replace(share_shift(axis.column, NEW_VALUE, 0.0, share), values=values)
