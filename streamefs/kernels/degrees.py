"""Fuzzy degrees and their sums, in fixed point so that eviction undoes insertion exactly."""

import math

import numpy as np

from streamefs.arrays import Array, Codes, Degrees, Flags, Floats, Ints
from streamefs.data.counts import RESOLUTION, CountArray
from streamefs.kernels.compiled import kernel

ONE = 65_535
# A block stays in the cache, and its sums fit in 32 bits, which doubles the lanes of a vector.
_BLOCK = 2048
# Up to this many classes, a vector pass for each beats one scalar pass for all.
_FEW = 6


@kernel
def raise_to_trapezoid(values: Floats, a: float, b: float, c: float, d: float, degrees: Degrees) -> None:
    """Raise `degrees` to each value's degree in one trapezoid. A shoulder is two infinite corners."""
    rise = ONE / (b - a) if b > a else 0.0
    fall = ONE / (d - c) if d > c else 0.0
    open_right = c == np.inf
    for i in range(len(values)):
        x = values[i]
        # Every comparison with NaN is false, which gives a missing value degree 0.
        up = ONE if x >= b else (x - a) * rise if x > a else 0.0
        down = ONE if open_right or x < c else (d - x) * fall if x < d else 0.0
        degrees[i] = max(degrees[i], np.uint16(np.int32(min(up, down) + 0.5)))


@kernel
def tally_rule(cover: Flags, degrees: Degrees, y: Codes, counts: Ints) -> None:
    """Add to `counts[class]` the covered records and the sum of degrees."""
    if len(counts) > _FEW:
        for i in range(len(y)):
            if y[i] >= 0:
                counts[y[i], 0] += cover[i]
                counts[y[i], 1] += degrees[i]
        return
    for start in range(0, len(y), _BLOCK):
        met, degree, own = cover[start:][:_BLOCK], degrees[start:][:_BLOCK], y[start:][:_BLOCK]
        for label in range(len(counts)):
            covered = total = np.uint32(0)
            for i in range(len(own)):
                inside = np.uint32(own[i] == np.int32(label))
                covered = np.uint32(covered + np.uint32(inside & met[i]))
                total = np.uint32(total + np.uint32(inside * degree[i]))
            counts[label, 0] += covered
            counts[label, 1] += total


@kernel
def tally_labels(values: Floats, centres: Floats, y: Codes, sums: Ints) -> None:
    """Add to `sums[class, label]` the degrees in a strong triangular partition.

    A label's degree is that of "at least this label" less that of "at least the next".
    """
    ramp, totals = np.empty(_BLOCK, np.int32), np.empty(len(sums), np.int64)
    for start in range(0, len(y), _BLOCK):
        part, own = values[start:][:_BLOCK], y[start:][:_BLOCK]
        for label in range(len(centres)):
            if label:
                low, scale = centres[label - 1], ONE / (centres[label] - centres[label - 1])
                for i in range(len(part)):
                    rise = (part[i] - low) * scale + 0.5
                    ramp[i] = np.int32(ONE if rise >= ONE else rise if rise > 0 else 0.0)
            else:
                for i in range(len(part)):
                    ramp[i] = ONE if part[i] == part[i] else 0
            _sum_by_class(ramp, own, totals)
            for k in range(len(sums)):
                sums[k, label] += totals[k]
                if label:
                    sums[k, label - 1] -= totals[k]


def degree_step(weights: CountArray) -> float:
    """A degree times a weight is cut to a multiple of this, so that they add up as exactly as counts."""
    return RESOLUTION * (ONE + 1) if weights.dtype.kind == "f" else 1


@kernel
def tally_weighted_labels(
    values: Floats, centres: Floats, y: Codes, weights: Array, sums: Array, step: float
) -> None:
    """The same for weighted rows. `sums` are of the weights' type, and `step` is their `degree_step`."""
    for i in range(len(y)):
        if y[i] >= 0 and values[i] == values[i]:
            full = ONE * weights[i]
            sums[y[i], 0] += full - full % step
            for label in range(1, len(centres)):
                rise = (values[i] - centres[label - 1]) * (ONE / (centres[label] - centres[label - 1])) + 0.5
                amount = int(ONE if rise >= ONE else rise if rise > 0 else 0.0) * weights[i]
                amount -= amount % step
                sums[y[i], label] += amount
                sums[y[i], label - 1] -= amount


@kernel
def _sum_by_class(amounts: Codes, y: Codes, totals: Ints) -> None:
    for label in range(len(totals)):
        total = np.int32(0)
        for i in range(len(y) if len(totals) <= _FEW else 0):
            total = np.int32(total + np.int32(amounts[i] * np.int32(y[i] == np.int32(label))))
        totals[label] = total
    for i in range(len(y) if len(totals) > _FEW else 0):
        if y[i] >= 0:
            totals[y[i]] += amounts[i]


@kernel
def tally_categories(codes: Codes, y: Codes, counts: Ints) -> None:
    """Add each record to `counts[class + 1, code + 1]`."""
    for i in range(len(y)):
        counts[np.uint32(y[i] + 1), np.uint32(codes[i] + 1)] += 1


@kernel
def significance(covered: Floats, totals: Floats) -> Floats:
    """For each row of a cover's records by class, the likelihood ratio statistic against the totals."""
    out, everyone = np.empty(len(covered)), 0.0
    for total in totals:
        everyone += total
    for r in range(len(covered)):
        out[r] = size = 0.0
        for k in range(len(totals)):
            size += covered[r, k]
        for k in range(len(totals)):
            if covered[r, k] > 0:
                out[r] += 2 * covered[r, k] * math.log(covered[r, k] / (size * totals[k] / everyone))
    return out
