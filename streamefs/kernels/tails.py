"""How far a whole usually departs from its forecast. Real series have heavier tails than the normal."""

import math
from typing import Any

import numpy as np

from streamefs.arrays import Array, Floats
from streamefs.kernels.compiled import kernel
from streamefs.kernels.cube_rows import DISPERSION, FAMILY, OWN_DOUBT, STRAY, TOTAL, E, W, Y
from streamefs.kernels.families import information_of, shift_of


@kernel
def whole_residual(now: Floats, traits: Floats) -> float:
    """The whole's departure in the metric's units, allowing for how many records the step was to have.

    It counts as far as the forecast was sure.
    """
    family, w, y, e, phi = traits[FAMILY], now[W, 0], now[Y, 0], now[E, 0], now[DISPERSION, 0]
    information = max(information_of(family, w, e), 1e-300)
    # No doubt of a level explains a fall to nothing, which is far larger on the scale of the link.
    reach = min(abs(y - e) / max(abs(shift_of(family, w, y, e, phi / 2)) * information, 1e-300), 1.0)
    doubt = 1 + reach**2 * now[OWN_DOUBT, 0] / (now[STRAY, 0] + phi / information)
    return float((y - e) / math.sqrt(doubt * (e if traits[TOTAL] else w)))


@kernel
def mean_residual(past: Array, age: int, length: int, newest: float) -> float:
    """Of the last `length` steps. `past` is a ring of residuals by step, NaN for none, without the `newest`."""
    total, count = newest, 1
    for back in range(1, length):
        residual = past[(age - back) % len(past)]
        if not np.isnan(residual):
            total, count = total + residual, count + 1
    return total / count


@kernel
def usual_departure(past: Array, age: int, length: int, gap: int, policy: Any) -> float:
    """The quantile `tail_share` of the absolute means of `length` neighbouring residuals; 0 if they are few.

    The last `gap` residuals are left out.
    """
    sums, count = np.zeros(len(past) + 1), 0
    for back in range(gap + 1, len(past) + 1):
        residual = past[(age - back) % len(past)]
        if not np.isnan(residual):
            sums[count + 1], count = sums[count] + residual, count + 1
    if count < length + policy.longest_stretch:
        return 0.0
    rank = (count - length) * (1 - policy.tail_share)
    largest = np.zeros(int(rank) + 2)
    for first in range(count - length + 1):
        mean = abs(sums[first + length] - sums[first]) / length
        for k in range(len(largest)):
            largest[k], mean = max(largest[k], mean), min(largest[k], mean)
    return float(largest[-2] + (rank % 1) * (largest[-1] - largest[-2]))


@kernel
def times_usual(past: Array, age: int, length: int, newest: float, policy: Any) -> float:
    """How many times as far as usual the last `length` steps have gone; infinite if that isn't known yet."""
    mean, usual = (
        mean_residual(past, age, length, newest),
        usual_departure(past, age, length, length - 1, policy),
    )
    if usual <= 0:
        return np.inf
    # A change that has built up slowly must not be its own precedent.
    slow = mean_residual(past, age, policy.longest_stretch, newest)
    if length > 1 and slow * mean >= mean**2 / 2:
        before = usual_departure(past, age, policy.longest_stretch, policy.creep_steps, policy)
        if before > 0:
            return max(abs(mean) / usual, abs(slow) / before)
    return abs(mean) / usual
