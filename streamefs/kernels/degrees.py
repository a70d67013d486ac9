"""Fuzzy degrees and their sums, in fixed point so that eviction undoes insertion exactly."""

import numpy as np

from streamefs.arrays import Codes, Degrees, Flags, Floats, Ints
from streamefs.kernels.compiled import kernel

ONE = 65_535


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
    """Add to `counts[class + 1]` the covered records and the sum of degrees. Row 0 is for no class."""
    for i in range(len(y)):
        row = np.uint32(y[i] + 1)
        counts[row, 0] += cover[i]
        counts[row, 1] += degrees[i]


@kernel
def tally_labels(values: Floats, centres: Floats, y: Codes, sums: Ints) -> None:
    """Add to `sums[class + 1, label]` the degrees in a strong triangular partition; the last is missing."""
    labels = len(centres)
    scale = np.zeros(labels)
    for j in range(labels - 1):
        scale[j] = ONE / (centres[j + 1] - centres[j])
    for i in range(len(values)):
        x, row = values[i], np.uint32(y[i] + 1)
        if x != x:
            sums[row, labels] += ONE
            continue
        x = min(max(x, centres[0]), centres[labels - 1])
        j = 0
        for k in range(1, labels):
            j += x >= centres[k]
        upper = np.int64((x - centres[j]) * scale[j] + 0.5)
        sums[row, j] += ONE - upper
        sums[row, j + 1] += upper


@kernel
def tally_categories(codes: Codes, y: Codes, counts: Ints) -> None:
    """Add each record to `counts[class + 1, code + 1]`."""
    for i in range(len(y)):
        counts[np.uint32(y[i] + 1), np.uint32(codes[i] + 1)] += 1
