"""Tests the last steps of each cell against their forecasts. docs/model.md has the method."""

import math
from typing import Any

import numpy as np

from streamefs.arrays import Array, Floats, Ints
from streamefs.kernels.cells import START, STOP
from streamefs.kernels.compiled import kernel
from streamefs.kernels.cube_rows import (
    DISPERSION,
    FAMILY,
    LEAST_DISPERSION,
    LEAST_SIZE,
    RECORD_EVIDENCE,
    STRAY,
    TOTAL,
    VARIANCE,
    E,
    W,
    Y,
)
from streamefs.kernels.families import evidence, gamma_factor, information_of, moved_by, shift_of, squared_z
from streamefs.kernels.gains import POISSON, deviance
from streamefs.kernels.tails import times_usual

#: What `departures` tells of a cell. Its side is 0, or 1 or -1 for it and all bins above or below it.
CELL, SIDE, LENGTH, SIZE, MARGIN = range(5)
#: The steps of past that a test needs.
FIRST_TESTED = 2
_TINY = 1e-12


@kernel
def record_step(step: Array, now: Floats, stop: int) -> None:
    for row in range(3):
        for c in range(stop):
            step[row, c] = now[row, c]


@kernel
def _whole_square(family: float, w: float, y: float, e: float, now: Floats) -> float:
    phi = now[DISPERSION, 0]
    return squared_z(deviance(family, w, y, e) / phi, shift_of(family, w, y, e, phi / 2), now[VARIANCE, 0])


@kernel
def _note(found: Floats, cell: int, side: int, length: int, size: float, margin: float) -> None:
    found[CELL], found[SIDE], found[LENGTH], found[SIZE], found[MARGIN] = cell, side, length, size, margin


@kernel
def _goes_on(
    family: float, w: float, y: float, e: float, new_w: float, new_y: float, new_e: float, part: float
) -> bool:
    """Whether the newest step shows a part of a stretch's departure."""
    information = information_of(family, new_w, new_e)
    own = (new_y - new_e) * information_of(family, w, e) * (y - e)
    return information > 0 and own >= part * information * (y - e) ** 2


@kernel
def _is_regular(recent: Array, order: Ints, c: int) -> bool:
    """Whether a cell has the same weight in every step, so that its rows are figures and no records."""
    for row in order:
        if recent[row, W, 0] > 0 and recent[row, W, c] != recent[order[0], W, c]:
            return False
    return len(order) > 2


@kernel
def _departures(
    recent: Array,
    order: Ints,
    past: Array,
    age: int,
    now: Floats,
    tables: Ints,
    costs: Floats,
    ordered: Array,
    traits: Floats,
    policy: Any,
    brief: float,
    found: Floats,
) -> None:
    """Test stretches of 1, 2, 4, … steps. `found` gets the clearest of the whole, then of a segment.

    `recent` has the first three figures by step, and `order` its rows from the newest. `costs` are those of
    each cell's table, or infinite for a cell that isn't tested. The whole's sizes must add up to `brief`.
    """
    family, total, stop = traits[FAMILY], traits[TOTAL] > 0, tables[-1, STOP]
    floor, widest, part = policy.decisive, policy.same_cover, policy.part
    is_gamma = family == POISSON and not total and traits[LEAST_DISPERSION] == 0
    sums, length = np.zeros((3, stop)), 1
    for k in range(len(order)):
        for row in range(3):
            own, step = sums[row], recent[order[k], row]
            for c in range(stop):
                own[c] += step[c]
        if k + 1 < length:
            continue
        length *= 2
        whole_w, whole_y, whole_e = sums[W, 0], sums[Y, 0], sums[E, 0]
        whole_square = _whole_square(family, whole_w, whole_y, whole_e, now)
        if costs[0] < np.inf and _goes_on(
            family, whole_w, whole_y, whole_e, now[W, 0], now[Y, 0], now[E, 0], part
        ):
            size = shift_of(family, whole_w, whole_y, whole_e, now[DISPERSION, 0] / 2)
            gain = deviance(family, whole_w, whole_y, whole_e) / now[DISPERSION, 0]
            beyond = abs(size) - brief / (k + 1)
            without_straying = evidence(gain, size, now[VARIANCE, 0] - now[STRAY, 0])
            if (
                abs(size) >= traits[LEAST_SIZE]
                and beyond > 0
                and without_straying > costs[0] - policy.refuted
            ):
                # With few cases, chance alone often gives a deep fall.
                is_sure = without_straying >= policy.deep_evidence * costs[0]
                times, certain = times_usual(past, age, k + 1, now, traits, is_sure, policy)
                needed = policy.tail_factor * abs(size) / beyond
                # Well beyond its own tail, a departure is no straying, whatever the normal says.
                proof = without_straying if certain >= needed else evidence(gain, size, now[VARIANCE, 0])
                margin = min(proof - costs[0], costs[0] * ((times / needed) ** 2 - 1))
                if margin > found[0, MARGIN]:
                    _note(found[0], 0, 0, k + 1, size, margin)
        for t in range(1, len(tables)):
            first, last = tables[t, START], tables[t, STOP]
            # A number's first cell is for its missing values, and a limit is a running sum of the others.
            for side in range(-1 if ordered[t] else 0, 2 if ordered[t] else 1):
                w = y = e = new_w = new_y = new_e = 0.0
                for at in range(first + abs(side), last):
                    c = last + first - at if side > 0 else at
                    if not side:
                        w, y, e = sums[W, c], sums[Y, c], sums[E, c]
                    else:
                        w, y, e = w + sums[W, c], y + sums[Y, c], e + sums[E, c]
                        new_w, new_y, new_e = new_w + now[W, c], new_y + now[Y, c], new_e + now[E, c]
                    # Pearson's statistic is at least the gain, and needs no logarithm.
                    phi = now[DISPERSION, c]
                    if (y - e) ** 2 <= floor * (1 - widest) * phi * information_of(family, w, e) or costs[
                        c
                    ] == np.inf:
                        continue
                    share = e / whole_y if total else w / whole_w
                    if (y - e) ** 2 <= floor * (1 - share) * phi * information_of(
                        family, w, e
                    ) or not 0 < share <= widest:
                        continue
                    if not side:
                        new_w, new_y, new_e = now[W, c], now[Y, c], now[E, c]
                    if not _goes_on(family, w, y, e, new_w, new_y, new_e, part):
                        continue
                    rest_w, rest_y, rest_e = whole_w - w, whole_y - y, whole_y - e
                    gain = (deviance(family, w, y, e) + deviance(family, rest_w, rest_y, rest_e)) / phi
                    cost = costs[c] - math.log((share + 1 / (last - first)) / 2)
                    size = shift_of(family, w, y, e, min(phi, max(e, _TINY)) / 2) - shift_of(
                        family, rest_w, rest_y, rest_e, phi / 2
                    )
                    gain *= gamma_factor(size) if is_gamma else 1.0
                    margin = evidence(gain, size * (1 - share), now[VARIANCE, c])
                    if costs[0] < np.inf:
                        # It also counts that the rest, without the segment, is nearer to the whole's
                        # forecast.
                        usual = moved_by(
                            family, rest_w, rest_e, -shift_of(family, whole_w, whole_y, whole_e, _TINY)
                        )
                        nearer = whole_square - _whole_square(family, rest_w, rest_y, usual, now)
                        margin += min(nearer / 2, policy.rest_evidence * margin)
                    if (y > e or not total) and not _is_regular(recent, order, c):
                        # Any of the groups of so few records might have lain far out together. A row
                        # of a total that holds several cases is rolled up from as many records.
                        records = w * max(whole_e / phi / whole_w, 1.0) if total else w
                        margin = min(margin, records * traits[RECORD_EVIDENCE] + math.log(w / whole_w))
                    margin -= cost
                    if abs(size) >= traits[LEAST_SIZE] and margin > found[1, MARGIN]:
                        _note(found[1], c, side, k + 1, size, margin)


@kernel
def departures(
    recent: Array,
    past: Array,
    ages: Ints,
    now: Floats,
    tables: Ints,
    depths: Ints,
    costs: Floats,
    ordered: Array,
    traits: Floats,
    policies: Array,
    brief: float,
) -> Floats:
    """`_departures` for each signal that has enough past. No stretch is longer than the past before it."""
    found, ring = np.full((len(depths), 2, 5), -np.inf), recent.shape[1]
    for s in range(len(depths)):
        if depths[s] and ages[s] >= FIRST_TESTED:
            order = np.empty(min((ages[s] + 1) // 2, ring), np.int64)
            for k in range(len(order)):
                order[k] = (ages[s] - k) % ring
            record_step(recent[s, order[0]], now[s], tables[depths[s] - 1, STOP])
            _departures(
                recent[s],
                order,
                past[s],
                ages[s],
                now[s],
                tables[: depths[s]],
                costs[s],
                ordered,
                traits[s],
                policies[0],
                brief,
                found[s],
            )
    return found
