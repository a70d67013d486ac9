"""Adds records up into the cells of a cube, and spreads the cells' forecasts back over records.

A row of `tables` is one group of cells that holds each record once: its two columns (-1 for none), its first
cell, the end of its cells, and how many values its second column has.
"""

import numpy as np

from streamefs.arrays import Array, Codes, Flags, Floats, Ints
from streamefs.kernels.compiled import add_pair, kernel

FIRST, SECOND, START, STOP, WIDTH = range(5)
# The values that are sorted to find a column's extremes, and the share at each end that is drawn in.
_SAMPLE, EXTREME = 128, 0.02


@kernel
def _locate(codes: Codes, table: Ints, cells: Array) -> None:
    """Each record's cell in one table."""
    start, width = table[START], table[WIDTH]
    if table[FIRST] < 0:
        cells[:] = start
    elif table[SECOND] < 0:
        own = codes[table[FIRST]]
        for row in range(len(cells)):
            cells[row] = start + own[row]
    else:
        own, other = codes[table[FIRST]], codes[table[SECOND]]
        for row in range(len(cells)):
            cells[row] = start + own[row] * width + other[row]


@kernel
def add_up(codes: Codes, tables: Ints, depths: Ints, rows: Floats, sums: Floats) -> None:
    """By signal and cell, the sums of the records' weights and responses, which `rows` has by signal.

    A signal is added up in as many of the tables as its depth says.
    """
    cells, totals = np.empty(rows.shape[2], np.uint32), np.zeros((len(depths), sums.shape[2], 2))
    pairs, others = np.empty((len(depths), len(cells), 2)), np.empty(len(cells), np.uint32)
    for s in range(len(depths)):
        for row in range(len(cells)):
            pairs[s, row, 0], pairs[s, row, 1] = rows[s, 0, row], rows[s, 1, row]
    # Neighbouring records often share a cell, and each addition must wait for the last. So two tables go at
    # once.
    for t in range(0, depths.max(), 2):
        _locate(codes, tables[t], cells)
        _locate(codes, tables[min(t + 1, len(tables) - 1)], others)
        for s in range(len(depths)):
            own, total, has_both = pairs[s], totals[s], t + 1 < depths[s]
            for row in range(len(cells) if t < depths[s] else 0):
                add_pair(total, 2 * cells[row], own, 2 * row)
                if has_both:
                    add_pair(total, 2 * others[row], own, 2 * row)
    for s in range(len(depths)):
        for cell in range(sums.shape[2]):
            sums[s, 0, cell] += totals[s, cell, 0]
            sums[s, 1, cell] += totals[s, cell, 1]


@kernel
def step_sums(steps: Ints, cover: Flags, w: Floats, y: Floats, e: Floats, sums: Floats) -> None:
    """By step, three sums of the covered records, which are in the order of their `steps`."""
    weight = response = expected = 0.0
    for i in range(len(steps)):
        weight += w[i] if cover[i] else 0.0
        response += y[i] if cover[i] else 0.0
        expected += e[i] if cover[i] else 0.0
        if i + 1 == len(steps) or steps[i + 1] != steps[i]:
            sums[0, steps[i]], sums[1, steps[i]], sums[2, steps[i]] = weight, response, expected
            weight = response = expected = 0.0


@kernel
def rake(codes: Codes, tables: Ints, weights: Floats, wanted: Floats, for_each_weight: bool) -> Floats:
    """A factor for each record, with which each table's cells have weights in proportion to `wanted`.

    With `for_each_weight`, what is wanted of a cell is multiplied by its own weight. This is iterative
    proportional fitting. The tables are met in turn, so the last is met exactly.
    """
    factors, cells = np.ones(len(weights)), np.empty(len(weights), np.uint32)
    # By record and by cell: the weight times the factor, and the weight.
    pairs, sums = np.empty((len(weights), 2)), np.empty((len(wanted), 2))
    for row in range(len(cells)):
        pairs[row, 0] = pairs[row, 1] = weights[row]
    for t in range(len(tables)):
        own = range(tables[t, START], tables[t, STOP])
        _locate(codes, tables[t], cells)
        for c in own:
            sums[c, 0] = sums[c, 1] = 0.0
        for row in range(len(cells)):
            add_pair(sums, 2 * cells[row], pairs, 2 * row)
        has = wants = 0.0
        for c in own:
            sums[c, 1] = wanted[c] * (sums[c, 1] if for_each_weight else 1.0) if sums[c, 0] > 0 else 0.0
            has, wants = has + sums[c, 0] * (sums[c, 1] > 0), wants + sums[c, 1]
        for c in own:
            sums[c, 0] = sums[c, 1] / wants * has / sums[c, 0] if sums[c, 1] > 0 else 1.0
        for row in range(len(cells)):
            factors[row] *= sums[cells[row], 0]
            pairs[row, 0] = factors[row] * weights[row]
    return factors


@kernel
def level_and_spread(values: Floats, weights: Floats) -> tuple[float, float, float]:
    """The weight of the finite values, their mean, and their mean distance from it. Extremes are drawn in."""
    sample, size = np.empty(_SAMPLE), 0
    for row in range(0, len(values), len(values) // _SAMPLE + 1):
        if abs(values[row]) < 1e300:
            at, size = size, size + 1
            while at and sample[at - 1] > values[row]:
                sample[at], at = sample[at - 1], at - 1
            sample[at] = values[row]
    if not size:
        return 0.0, 0.0, 0.0
    low, high = sample[int(EXTREME * size)], sample[size - 1 - int(EXTREME * size)]
    weight = total = distance = 0.0
    for row in range(len(values)):
        if abs(values[row]) < np.inf:
            weight, total = weight + weights[row], total + weights[row] * min(max(values[row], low), high)
    for row in range(len(values)):
        if abs(values[row]) < np.inf:
            distance += weights[row] * abs(min(max(values[row], low), high) - total / weight)
    return weight, total / weight, distance / weight
