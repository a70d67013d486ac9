"""Sums by stratum and by moment, each in one pass over the records."""

import numpy as np

from streamefs.arrays import Floats, Ints
from streamefs.kernels.compiled import kernel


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


@kernel
def moment_sums(starts: Ints, h: Floats, r: Floats, x: Floats, out: Floats) -> None:
    """Fill five rows with the sums of h, r, hx, hx² and xr, from each of the `starts` to the next."""
    for m in range(len(starts)):
        stop = starts[m + 1] if m + 1 < len(starts) else len(x)
        weight = residual = moved = squares = scores = 0.0
        for i in range(np.uint64(starts[m]), np.uint64(stop)):
            weight += h[i]
            residual += r[i]
            moved += h[i] * x[i]
            squares += h[i] * x[i] * x[i]
            scores += x[i] * r[i]
        out[0, m], out[1, m], out[2, m], out[3, m], out[4, m] = weight, residual, moved, squares, scores
