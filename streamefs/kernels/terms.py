"""Tests many terms of one model in one call, each given any of the others.

The records that the same rules cover are a cell, and one pass gives each cell's sums. A test joins cells
into its strata, and takes off what its covariates explain within them (Frisch and Waugh). So it needs no
fitted effect, and no other rule's change of strength can pass for its own effect.
"""

import math

import numpy as np

from streamefs.arrays import Bytes, Degrees, Flags, Floats, Ints
from streamefs.kernels.compiled import kernel, summing_kernel
from streamefs.kernels.degrees import ONE
from streamefs.kernels.gains import BINOMIAL, GAUSSIAN
from streamefs.kernels.moments import FIGURES, contrast_sums
from streamefs.kernels.strata import number_strata

# A covariate that the others explain but for this share is left out.
_COLLINEAR = 1e-6
_TINY = 1e-12


@kernel
def term_sums(
    family: int, sign: int, w: Floats, y: Floats, records: Floats, starts: Ints, groups: Bytes,
    degrees: Degrees, tested: Ints, given: Flags, skipped: Flags, covariates: Flags, wanders: Floats,
    each: Floats,
) -> Floats:  # fmt: skip
    """For each test a row: its `contrast_sums`, then the weight and response inside it, and in all.

    Test t is of the row `tested[t]` of `degrees`. Its strata are by the rows `given[t]` of `groups`, without
    the records that have 1 in the rows `skipped[t]`. `covariates[t]` says which of the first rows of
    `degrees` it allows for. `each[t]` gets its x, h and r for each record, if there is room for all tests.
    """
    size, count = len(w), covariates.shape[1]
    cells, out = np.empty(size, np.int64), np.zeros((len(tested), FIGURES + 4))
    patterns = np.empty((len(groups), number_strata(groups, np.ones(len(groups), np.bool_), cells)), np.uint8)
    sums = _cell_sums(cells, groups, patterns, w, y, degrees, count)
    strata, slopes = np.empty(len(sums), np.int64), np.empty((count, 2))
    for t in range(len(tested)):
        # The last stratum has the cells that are skipped.
        last = number_strata(patterns, given[t], strata)
        for k in range(len(groups)):
            for c in range(len(strata) if skipped[t, k] else 0):
                strata[c] = last if patterns[k, c] == 1 else strata[c]
        fits = _fit(
            family, len(records) > 0, sums, strata, last, tested[t], covariates[t], slopes, out[t, FIGURES:]
        )
        own = each[t % len(each)]
        x, h, r, row = own[0], own[1], own[2], degrees[tested[t]]
        for i in range(size):
            x[i], r[i] = row[i] * (1 / ONE), 0.0
        for g in range(count):
            row, of_degree, of_response = degrees[g], slopes[g, 0] / ONE, slopes[g, 1] / ONE
            for i in range(size if covariates[t, g] else 0):
                x[i] -= of_degree * row[i]
                r[i] += of_response * row[i]
        # With one stratum, the same loop runs on whole vectors.
        is_even = last == 1 and not skipped[t].any()
        variance, degree, scale, mean = fits[0, 0], fits[0, 1], fits[0, 2], fits[0, 3]
        for i in range(size if is_even else 0):
            h[i] = w[i] * variance
            x[i] -= degree
            r[i] = sign * (scale * y[i] - w[i] * mean - h[i] * r[i])
        for i in range(0 if is_even else size):
            at = np.uint64(cells[i])
            h[i] = w[i] * fits[at, 0]
            x[i] -= fits[at, 1]
            r[i] = sign * (fits[at, 2] * y[i] - w[i] * fits[at, 3] - h[i] * r[i])
        contrast_sums(x, h, r, records, starts, wanders[t], False, out[t])
    return out


@kernel
def _cell_sums(
    cells: Ints, groups: Bytes, patterns: Bytes, w: Floats, y: Floats, degrees: Degrees, count: int
) -> Floats:
    """By cell and row of degrees, its sums with w times each of the first `count` rows, with w, and with y.

    A last row is for a degree of 1. `patterns` gets each cell's groups.
    """
    sums, rows = np.zeros((patterns.shape[1], len(degrees) + 1, count + 2)), len(degrees)
    # In the order of the cells, each product is one run over whole vectors.
    ends, order = np.zeros(len(sums) + 1, np.int64), np.empty(len(cells), np.uint32)
    for i in range(len(cells)):
        ends[np.uint64(cells[i] + 1)] += 1
    for c in range(len(sums)):
        ends[c + 1] += ends[c]
    for i in range(len(cells)):
        at = np.uint64(cells[i])
        order[np.uint64(ends[at])] = i
        ends[at] += 1
    factors, own, first = np.empty((count + 2, len(cells))), np.empty(len(cells)), 0
    for c in range(len(sums)):
        members, first = order[first : ends[c]], ends[c]
        for k in range(len(groups)):
            patterns[k, c] = groups[k, members[0]]
        for i in range(len(members)):
            factors[count, i], factors[count + 1, i] = w[members[i]], y[members[i]]
        for g in range(count):
            for i in range(len(members)):
                factors[g, i] = factors[count, i] * degrees[g, members[i]] * (1 / ONE)
        for k in range(rows, -1, -1):
            varies = k == rows
            for i in range(len(members)):
                own[i] = degrees[k, members[i]] * (1 / ONE) if k < rows else 1.0
                varies |= own[i] != own[0]
            for j in range(count + 2):
                # Within a cell, most degrees are all 0 or all 1.
                sums[c, k, j] = _dot(own, factors, j, len(members)) if varies else own[0] * sums[c, rows, j]
    return sums


@summing_kernel
def _dot(a: Floats, b: Floats, row: int, size: int) -> float:
    """With a row of `b`."""
    total = 0.0
    for i in range(size):
        total += a[i] * b[row, i]
    return total


@kernel
def _fit(
    family: int, is_measured: bool, sums: Floats, strata: Ints, last: int, own: int, used: Flags,
    slopes: Floats, totals: Floats,
) -> Floats:  # fmt: skip
    """By cell: the variance for a weight of 1, the degree's intercept, the response's scale and intercept.

    `slopes` gets those of the degree and of the response on each covariate, and `totals` the four last sums.
    """
    count, ones = len(used), sums.shape[1] - 1
    joined, fits = np.zeros((last + 1, count + 2, count + 2)), np.zeros((last + 1, 4))
    for c in range(len(sums)):
        for k in range(count + 2):
            row = k if k < count else ones if k == count else own
            for j in range(count + 2):
                joined[strata[c], k, j] += sums[c, row, j]
    system = np.zeros((count, count + 2))
    for s in range(last):
        own_sums, weight = joined[s], max(joined[s, count, count], _TINY)
        mean = own_sums[count, count + 1] / weight
        # As in `Baseline`, an amount's variance is taken to grow as its mean to the power 1.5.
        scale = 1 / math.sqrt(max(mean, _TINY)) if is_measured and BINOMIAL < family < GAUSSIAN else 1.0
        variance = 1.0 if family == GAUSSIAN else max(mean * (1 - mean if family == BINOMIAL else scale), 0.0)
        degree = own_sums[count + 1, count] / weight
        fits[s, 0], fits[s, 1], fits[s, 2], fits[s, 3] = variance, degree, scale, scale * mean
        totals[0], totals[1] = totals[0] + degree * weight, totals[1] + scale * own_sums[count + 1, count + 1]
        totals[2], totals[3] = totals[2] + own_sums[count, count], totals[3] + scale * mean * weight
        for g in range(count):
            total = own_sums[g, count]
            for j in range(count):
                system[g, j] += variance * (own_sums[g, j] - total * own_sums[j, count] / weight)
            system[g, count] += variance * (own_sums[count + 1, g] - total * degree)
            system[g, count + 1] += scale * (own_sums[g, count + 1] - total * mean)
    _solve(system, used, slopes)
    by_cell = np.empty((len(sums), 4))
    for s in range(last):
        for g in range(count):
            mean = joined[s, g, count] / max(joined[s, count, count], _TINY)
            fits[s, 1] -= slopes[g, 0] * mean
            fits[s, 3] -= fits[s, 0] * slopes[g, 1] * mean
    for c in range(len(sums)):
        for k in range(4):
            by_cell[c, k] = fits[strata[c], k]
    return by_cell


@kernel
def _solve(system: Floats, used: Flags, slopes: Floats) -> None:
    """Gauss and Jordan's elimination, for the two last columns. A row that is not used gets slopes of 0."""
    count, least = len(system), np.empty(len(system))
    for g in range(count):
        least[g] = _COLLINEAR * (system[g, g] + 1) if used[g] else np.inf
    for g in range(count):
        if system[g, g] <= least[g]:
            least[g] = np.inf
            continue
        for other in range(count):
            factor = system[other, g] / system[g, g] if other != g else 0.0
            for j in range(count + 2):
                system[other, j] -= factor * system[g, j]
    for g in range(count):
        for k in range(2):
            slopes[g, k] = system[g, count + k] / system[g, g] if least[g] < np.inf else 0.0
