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
    LEAST_SIZE,
    STRAY,
    TOTAL,
    VARIANCE,
    E,
    W,
    Y,
)
from streamefs.kernels.families import (
    evidence,
    gamma_factor,
    information_of,
    most_evidence,
    moved_by,
    shift_of,
    squared_z,
)
from streamefs.kernels.gains import deviance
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
    """Whether a cell has the same weight in every step. Its rows are then aggregates, not single records."""
    for row in order:
        if recent[row, W, 0] > 0 and recent[row, W, c] != recent[order[0], W, c]:
            return False
    return len(order) > 2


@kernel
def _test_whole(
    sums: Floats,
    length: int,
    past: Array,
    age: int,
    now: Floats,
    cost: float,
    traits: Floats,
    policy: Any,
    brief: float,
    found: Floats,
) -> None:
    """Test the whole's `sums` of a stretch. Its size times the stretch's `length` must exceed `brief`."""
    family, w, y, e, phi = traits[FAMILY], sums[W, 0], sums[Y, 0], sums[E, 0], now[DISPERSION, 0]
    if cost == np.inf or not _goes_on(family, w, y, e, now[W, 0], now[Y, 0], now[E, 0], policy.part):
        return
    size, gain = shift_of(family, w, y, e, phi / 2), deviance(family, w, y, e) / phi
    beyond = abs(size) - brief / length
    without_straying = evidence(gain, size, now[VARIANCE, 0] - now[STRAY, 0])
    if abs(size) < traits[LEAST_SIZE] or beyond <= 0 or without_straying <= cost - policy.refuted:
        return
    # With few cases, chance alone often gives a deep fall.
    is_sure = without_straying >= policy.deep_evidence * cost
    times, certain = times_usual(past, age, length, now, traits, is_sure, policy)
    needed = policy.tail_factor * abs(size) / beyond
    # A departure far beyond all earlier ones is not the usual straying, so that variance is left out.
    proof = without_straying if certain >= needed else evidence(gain, size, now[VARIANCE, 0])
    margin = min(proof - cost, cost * ((times / needed) ** 2 - 1))
    if margin > found[MARGIN]:
        _note(found, 0, 0, length, size, margin)


@kernel
def _segment_evidence(
    w: float,
    y: float,
    e: float,
    share: float,
    sums: Floats,
    now: Floats,
    c: int,
    traits: Floats,
    bonus: float,
) -> tuple[float, float]:
    """How far a segment lies from the rest, and the evidence of that. Its noise is that of the cell `c`.

    If the rest fits the whole's forecast better than the whole does, the segment explains the change. That
    adds to its evidence, by at most the share `bonus`.
    """
    family, phi, whole_w, whole_y, whole_e = (
        traits[FAMILY],
        now[DISPERSION, c],
        sums[W, 0],
        sums[Y, 0],
        sums[E, 0],
    )
    rest_w, rest_y, rest_e = whole_w - w, whole_y - y, whole_y - e
    size = shift_of(family, w, y, e, min(phi, max(e, _TINY)) / 2) - shift_of(
        family, rest_w, rest_y, rest_e, phi / 2
    )
    gain = (deviance(family, w, y, e) + deviance(family, rest_w, rest_y, rest_e)) / phi
    own = evidence(gain * gamma_factor(size, traits), size * (1 - share), now[VARIANCE, c])
    if bonus:
        usual = moved_by(family, rest_w, rest_e, -shift_of(family, whole_w, whole_y, whole_e, _TINY))
        nearer = _whole_square(family, whole_w, whole_y, whole_e, now)
        own += min((nearer - _whole_square(family, rest_w, rest_y, usual, now)) / 2, bonus * own)
    return size, own


@kernel
def _test_segments(
    sums: Floats,
    length: int,
    recent: Array,
    order: Ints,
    now: Floats,
    tables: Ints,
    costs: Floats,
    ordered: Array,
    traits: Floats,
    policy: Any,
    found: Floats,
) -> None:
    """Test each cell's `sums` of a stretch, and each limit's, against the rest."""
    family, total, whole_w, whole_y = traits[FAMILY], traits[TOTAL] > 0, sums[W, 0], sums[Y, 0]
    floor, widest, part, faint = (
        policy.decisive,
        policy.same_cover,
        policy.part,
        math.log(policy.faint_factor),
    )
    bonus = policy.rest_evidence if costs[0] < np.inf else 0.0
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
                least = floor * now[DISPERSION, c] * information_of(family, w, e)
                if (y - e) ** 2 <= least * (1 - widest) or costs[c] == np.inf:
                    continue
                share = e / whole_y if total else w / whole_w
                if (y - e) ** 2 <= least * (1 - share) or not 0 < share <= widest:
                    continue
                if not side:
                    new_w, new_y, new_e = now[W, c], now[Y, c], now[E, c]
                if not _goes_on(family, w, y, e, new_w, new_y, new_e, part):
                    continue
                size, own = _segment_evidence(w, y, e, share, sums, now, c, traits, bonus)
                if (y > e or not total) and not _is_regular(recent, order, c):
                    own = min(own, most_evidence(w, whole_w, sums[E, 0] / now[DISPERSION, c], traits))
                margin = own - costs[c] + math.log((share + 1 / (last - first)) / 2)
                if margin <= 0 and abs(size) < faint:
                    # It may hold a segment that has no cell, and has moved much further.
                    margin = min(margin + policy.faint_evidence, 0.0)
                if abs(size) >= traits[LEAST_SIZE] and margin > found[MARGIN]:
                    _note(found, c, side, length, size, margin)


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
    """By signal, the clearest departure of the whole and of a segment, in stretches of 1, 2, 4, … steps.

    No stretch is longer than the past before it. `recent` is a ring of each step's first three figures.
    `costs` are those of each cell's table, or infinite for a cell that isn't tested.
    """
    found, ring, policy = np.full((len(depths), 2, 5), -np.inf), recent.shape[1], policies[0]
    for s in range(len(depths)):
        if not depths[s] or ages[s] < FIRST_TESTED:
            continue
        own = tables[: depths[s]]
        order, stop = np.empty(min((ages[s] + 1) // 2, ring), np.int64), own[-1, STOP]
        for k in range(len(order)):
            order[k] = (ages[s] - k) % ring
        record_step(recent[s, order[0]], now[s], stop)
        sums = np.zeros((3, stop))
        for length in range(1, len(order) + 1):
            for row in range(3):
                total, step = sums[row], recent[s, order[length - 1], row]
                for c in range(stop):
                    total[c] += step[c]
            if length & (length - 1) == 0:
                _test_whole(
                    sums, length, past[s], ages[s], now[s], costs[s, 0], traits[s], policy, brief, found[s, 0]
                )
                _test_segments(
                    sums, length, recent[s], order, now[s], own, costs[s], ordered, traits[s], policy,
                    found[s, 1],
                )  # fmt: skip
    return found
