"""The best split of each column, for many nodes of decision trees at once."""

import math

import numpy as np

from streamefs.arrays import Bits, Bytes, Codes, Flags, Floats, Ints
from streamefs.kernels.compiled import kernel, popcount

_TABULATED = 512


@kernel
def _weighed(mass: float, table: Floats) -> float:
    """`mass × log(mass)`. Most masses are small whole numbers, which `table` holds."""
    if mass < len(table) and mass == int(mass):
        return table[int(mass)]  # type: ignore[no-any-return]
    return mass * math.log(mass)


@kernel
def best_splits(
    records: tuple[Bits, Bytes, Codes],
    items: tuple[Floats, Codes, Flags],
    splits: tuple[Codes, Codes, Ints],
    paths: Codes,
    trees: Ints,
    weights: Floats,
    allowed: Flags,
    gains: Floats,
    best: Ints,
) -> None:
    """Write the best split of each node's `allowed` columns, and its information gain in nats.

    `records`: for each item, those with some degree; each record's bin by column; and its class.
    `items`: each item's degree by bin, its column, and whether it is fuzzy.
    `splits`: each split's branches, as items padded with -1; a bin without which it repeats another split
    (or -1); and each column's first split.
    A node is a row of `paths`. A record counts there with its weight in the node's tree, times its degree.
    """
    (bits, bins, labels), (degrees, columns, fuzzy), (branches, needs, firsts) = records, items, splits
    classes, size = labels.max() + 1, degrees.shape[1]
    table = np.zeros(_TABULATED)
    for k in range(1, _TABULATED):
        table[k] = k * math.log(k)
    histogram, filled = np.zeros((bins.shape[1], size, classes)), np.zeros(size, np.bool_)
    cell_bins, cell_masses = np.empty(size * classes, np.int64), np.empty(size * classes)
    ends, totals, chosen = np.empty(classes, np.int64), np.empty(classes), np.empty(bins.shape[1], np.int64)
    for node in range(len(paths)):
        count = 0
        for column in range(bins.shape[1]):
            if allowed[node, column]:
                chosen[count] = column
                count += 1
        for w in range(bits.shape[1]):
            word = bits[-1, w]
            for j in range(paths.shape[1]):
                word &= bits[paths[node, j], w]
            while word:
                rest = word & (word - np.uint64(1))
                record = w * 64 + popcount((word ^ rest) - np.uint64(1))
                word, degree = rest, 1.0
                for j in range(paths.shape[1]):
                    item = paths[node, j]
                    if fuzzy[item]:
                        degree = min(degree, degrees[item, bins[record, columns[item]]])
                weight = degree * weights[trees[node], record]
                if weight > 0:
                    for k in range(count):
                        histogram[chosen[k], bins[record, chosen[k]], labels[record]] += weight
        for k in range(count):
            column = chosen[k]
            # The cells that hold something, class by class, as deep nodes have few.
            cells, present, held = 0, 0, 0.0
            filled.fill(False)
            for label in range(classes):
                before = cells
                for b in range(size):
                    if histogram[column, b, label] > 0:
                        cell_bins[cells], cell_masses[cells] = b, histogram[column, b, label]
                        held += cell_masses[cells]
                        filled[b], histogram[column, b, label] = True, 0
                        cells += 1
                if cells > before:
                    ends[present] = cells
                    present += 1
            for split in range(firsts[column], firsts[column + 1]):
                if present < 2 or (needs[split] >= 0 and not filled[needs[split]]):
                    continue
                gain = whole = 0.0
                for label in range(present):
                    totals[label] = 0
                for branch in range(branches.shape[1]):
                    item = branches[split, branch]
                    if item < 0:
                        break
                    cell, inside = 0, 0.0
                    for label in range(present):
                        mass = 0.0
                        while cell < ends[label]:
                            mass += cell_masses[cell] * degrees[item, cell_bins[cell]]
                            cell += 1
                        gain += _weighed(mass, table)
                        inside += mass
                        totals[label] += mass
                    gain -= _weighed(inside, table)
                    whole += inside
                for label in range(present):
                    gain -= _weighed(totals[label], table)
                # A hedge that lets records slip between its labels gains nothing for them.
                gain = (gain + _weighed(whole, table)) / max(whole, held)
                if gain > gains[node, column] + 1e-9:
                    gains[node, column], best[node, column] = gain, split
