"""How far a whole usually departs from its forecast. Real series have heavier tails than the normal."""

import math
from typing import Any

import numpy as np

from streamefs.arrays import Array, Floats
from streamefs.kernels.compiled import kernel
from streamefs.kernels.cube_rows import DISPERSION, FAMILY, OWN_DOUBT, STRAY, TOTAL, E, W, Y
from streamefs.kernels.families import information_of, shift_of
from streamefs.kernels.gains import GAUSSIAN


@kernel
def whole_residual(now: Floats, traits: Floats) -> float:
    """The whole's residual, over the root of the step's weight, or for a total of its expected value.

    It is shrunk where the forecast was uncertain.
    """
    family, w, y, e, phi = traits[FAMILY], now[W, 0], now[Y, 0], now[E, 0], now[DISPERSION, 0]
    information = max(information_of(family, w, e), 1e-300)
    # `reach` is small for a fall to nothing, which no error in the level could explain.
    reach = min(abs(y - e) / max(abs(shift_of(family, w, y, e, phi / 2)) * information, 1e-300), 1.0)
    doubt = 1 + reach**2 * now[OWN_DOUBT, 0] / (now[STRAY, 0] + phi / information)
    return float((y - e) / math.sqrt(doubt * (e if traits[TOTAL] else w)))


@kernel
def mean_residual(past: Array, age: int, length: int, newest: float) -> float:
    """The mean residual of the last `length` steps. `past` is a ring of those before the `newest`.

    NaN marks a step without one.
    """
    total, count = newest, 1
    for back in range(1, length):
        residual = past[(age - back) % len(past)]
        if not np.isnan(residual):
            total, count = total + residual, count + 1
    return total / count


@kernel
def _distance(residual: float, bottom: float, policy: Any) -> float:
    """A residual's absolute value. A fall to nothing, whose residual is `-bottom`, counts several times.

    Otherwise no outage could ever go beyond the earlier peaks.
    """
    depth = policy.deep_fall * max(1 + residual / bottom, 1 / policy.deep_fall**2)
    return float(abs(residual) / min(depth, 1.0))


@kernel
def usual_departure(
    past: Array, age: int, length: int, gap: int, bottom: float, policy: Any
) -> tuple[float, int]:
    """The quantile `tail_share` of the distances of the means of `length` neighbouring residuals.

    It is 0 if there is none. The last `gap` residuals are left out. Also returns how many the others are.
    """
    sums, count = np.zeros(len(past) + 1), 0
    for back in range(gap + 1, len(past) + 1):
        residual = past[(age - back) % len(past)]
        if not np.isnan(residual):
            sums[count + 1], count = sums[count] + residual, count + 1
    rank = max(count - length, 0) * (1 - policy.tail_share)
    largest = np.zeros(int(rank) + 2)
    for first in range(count - length + 1):
        mean = _distance((sums[first + length] - sums[first]) / length, bottom, policy)
        for k in range(len(largest)):
            largest[k], mean = max(largest[k], mean), min(largest[k], mean)
    return float(largest[-2] + (rank % 1) * (largest[-1] - largest[-2])), count


@kernel
def times_usual(
    past: Array, age: int, length: int, now: Floats, traits: Floats, is_sure: bool, policy: Any
) -> tuple[float, float]:
    """The last `length` steps' mean residual as a multiple of the usual, and a cautious lower value of that.

    While the past is too short, the first is infinite and the second is 0. A deep fall gets extra weight only
    if it `is_sure` not to be chance.
    """
    newest, longest = whole_residual(now, traits), policy.longest_stretch
    mean, bottom = mean_residual(past, age, length, newest), np.inf
    if is_sure and mean < 0 and traits[FAMILY] != GAUSSIAN:
        bottom = now[E, 0] / math.sqrt(now[E, 0] if traits[TOTAL] else now[W, 0])
    usual, count = usual_departure(past, age, length, length - 1, bottom, policy)
    if usual <= 0 or count < longest + policy.tail_stretches * length:
        return np.inf, 0.0
    # The first residuals are left out if they would be an alert against the later ones. They then only show
    # that the cycles were not known yet.
    if age < len(past):
        later = past.copy()
        for k in range(min(age // policy.delay_part, policy.first_steps)):
            later[k] = np.nan
        own = usual_departure(later, age, length, length - 1, bottom, policy)[0]
        usual = own if 0 < policy.tail_factor * own < usual else usual
    times = _distance(mean, bottom, policy) / usual
    certain = times / (1 + policy.caution * length / count)
    # A change that has built up slowly must not be its own precedent, so it is held against earlier steps.
    slow = mean_residual(past, age, longest, newest)
    if slow * mean >= policy.built_up * mean**2:
        usual, count = usual_departure(past, age, longest, min(policy.creep_steps, age // 2), bottom, policy)
        if usual > 0 and count >= policy.creep_stretches * longest:
            slow = _distance(slow, bottom, policy) / usual
            times, certain = max(times, slow), max(certain, slow / (1 + policy.caution * longest / count))
    return times, certain
