"""Scores graded rules: the log likelihood gained by a term that is proportional to the degree.

Degrees are rounded to `LEVELS` steps, so that the fit reads one row of sums for each. The sums and
`totals` are as in `gains`.
"""

import math

import numpy as np

from streamefs.arrays import Bytes, Floats
from streamefs.kernels.compiled import kernel
from streamefs.kernels.gains import BINOMIAL, GAUSSIAN, gains

LEVELS = 32
_ITERATIONS, _CONVERGED = 25, 1e-3
# The precision of a weak prior on the effect, which keeps it finite where a class is pure.
_RIDGE = 0.01
# The cover's part in a graded rule's gain.
_COVER = 1 / 3


@kernel
def _slope_gain(sums: Floats, totals: Floats) -> float:
    """The gain of level + effect × degree, fitted by Newton's method; 0 if the effect has the wrong sign."""
    family, level, effect, null, fit = totals[3], 0.0, 0.0, 0.0, -np.inf
    step_level = step_effect = 0.0
    for iteration in range(_ITERATIONS):
        g0 = h00 = h01 = 0.0
        g1, h11, likelihood = -_RIDGE * effect, _RIDGE, -_RIDGE * effect**2 / 2
        for k in range(LEVELS + 1):
            w, y, e, degree = sums[k, 0], sums[k, 1], sums[k, 2], k / LEVELS
            if w <= 0:
                continue
            shift = level + effect * degree
            if family == GAUSSIAN:
                fitted, curvature = e + w * shift, w
                likelihood += (y - e) * shift - w * shift**2 / 2
            elif family == BINOMIAL:
                raised = e * math.exp(shift)
                scale = (max(w - e, 0.0) + raised) / w
                fitted = raised / scale
                curvature = fitted * (1 - fitted / w)
                likelihood += y * shift - w * math.log(scale)
            else:
                fitted = curvature = e * math.exp(shift)
                likelihood += y * shift - fitted
            g0, g1 = g0 + y - fitted, g1 + (y - fitted) * degree
            h00, h01, h11 = h00 + curvature, h01 + curvature * degree, h11 + curvature * degree**2
        if iteration == 0:
            null = likelihood
        if not likelihood >= fit:
            # The last step overshot, so half of it is taken back.
            step_level, step_effect = step_level / 2, step_effect / 2
            level, effect = level - step_level, effect - step_effect
            continue
        fit, determinant = likelihood, h00 * h11 - h01**2
        if determinant <= 0:
            break
        step_level, step_effect = (h11 * g0 - h01 * g1) / determinant, (h00 * g1 - h01 * g0) / determinant
        level, effect = level + step_level, effect + step_effect
        if step_level * g0 + step_effect * g1 < _CONVERGED:
            break
    return fit - null if effect * totals[4] > 0 else 0.0


@kernel
def graded_gain(sums: Floats, totals: Floats) -> float:
    """Mostly the gain of the degrees, and in part that of the cover, where they are at least a half.

    The model uses a rule's degrees, but people use its cover, and many slopes fit about equally well.
    """
    sides = np.zeros((2, 3))
    for level in range(LEVELS + 1):
        for k in range(3):
            sides[int(2 * level >= LEVELS), k] += sums[level, k]
    return float((1 - _COVER) * _slope_gain(sums, totals) + _COVER * gains(sides[1:], totals)[0])


@kernel
def ramp_gains(cells: Bytes, sums: Floats, points: Floats, ends: Floats, totals: Floats) -> Floats:
    """The gain of each of several forms of one rule.

    Row c of `cells` has a group of records' bin for each limit, and row c of `sums` their sums; all other
    records have degree 0. `points[limit, bin]` are values that stand for a bin. In form f, a limit's
    degree goes from 0 at `ends[f, limit, 0]` to 1 at `ends[f, limit, 1]`.
    """
    limits, bins, size = points.shape
    out, by_level = np.empty(len(ends)), np.empty((LEVELS + 1, 3))
    levels = np.empty((limits, bins), np.uint8)
    for form in range(len(ends)):
        for limit in range(limits):
            zero, one = ends[form, limit, 0], ends[form, limit, 1]
            for b in range(bins):
                degree = 0.0
                for k in range(size):
                    rise = (points[limit, b, k] - zero) / (one - zero)
                    degree += 1.0 if rise >= 1 else rise if rise > 0 else 0.0
                levels[limit, b] = int(degree * LEVELS / size + 0.5)
        for level in range(LEVELS + 1):
            for k in range(3):
                by_level[level, k] = 0.0 if level else totals[k]
        for c in range(len(cells)):
            level = levels[0, cells[c, 0]]
            for limit in range(1, limits):
                level = min(level, levels[limit, cells[c, limit]])
            if level:
                for k in range(3):
                    by_level[level, k] += sums[c, k]
        for level in range(1, LEVELS + 1):
            for k in range(3):
                by_level[0, k] -= by_level[level, k]
        out[form] = graded_gain(by_level, totals)
    return out
