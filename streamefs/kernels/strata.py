"""Strata, and sums by stratum, each in one pass over the records."""

import numpy as np

from streamefs.arrays import Bytes, Flags, Floats, Ints
from streamefs.kernels.compiled import kernel

# Strata are numbered anew once they could be more than this, which keeps the table for that in the cache.
_MOST_CODES = 2048


@kernel
def number_strata(groups: Bytes, wanted: Flags, strata: Ints) -> int:
    """Fill `strata` with a number for each combination of the `wanted` rows, which hold 0, 1 or 2.

    Returns how many there are.
    """
    size = 1
    for i in range(len(strata)):
        strata[i] = 0
    for k in range(len(groups) + 1):
        if size > (_MOST_CODES if k < len(groups) else 1):
            numbers, size = np.zeros(size, np.int32), 0
            for i in range(len(strata)):
                code = np.uint64(strata[i])
                if not numbers[code]:
                    size += 1
                    numbers[code] = size
                strata[i] = numbers[code] - 1
        if k < len(groups) and wanted[k]:
            own, size = groups[k], 3 * size
            for i in range(len(strata)):
                strata[i] = 3 * strata[i] + own[i]
    return max(size, 1)


@kernel
def stratum_sums(strata: Ints, w: Floats, y: Floats, factor: Floats, out: Floats) -> None:
    """Add `w`, `y` and `w × factor` to each record's row of `out`."""
    for i in range(len(strata)):
        s = np.uint64(strata[i])
        out[s, 0] += w[i]
        out[s, 1] += y[i]
        out[s, 2] += w[i] * factor[i]


@kernel
def expect_cases(strata: Ints, w: Floats, factor: Floats, odds: Floats, e: Floats, out: Floats) -> None:
    """Fill `e` with the cases expected at a stratum's `odds` times a record's `factor`.

    Add them, and their binomial variance, to each record's row of `out`.
    """
    for i in range(len(strata)):
        s = np.uint64(strata[i])
        raised = factor[i] * odds[s]
        rest = 1 / (1 + raised)
        e[i] = cases = w[i] * raised * rest
        out[s, 0] += cases
        out[s, 1] += cases * rest


@kernel
def centre(strata: Ints, h: Floats, values: Floats, totals: Floats, means: Floats, out: Floats) -> None:
    """Fill `out` with each value less the mean of its stratum, weighted by `h`, whose sums are `totals`.

    `means` must be zeros, and gets those means.
    """
    for i in range(len(strata)):
        means[np.uint64(strata[i])] += h[i] * values[i]
    for s in range(len(means)):
        means[s] /= totals[s]
    for i in range(len(strata)):
        out[i] = values[i] - means[np.uint64(strata[i])]
