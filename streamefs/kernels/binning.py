"""Columns as bytes, and histograms of covers over them."""

import numpy as np

from streamefs.arrays import Array, Bits, Bytes, Codes, Flags, Floats, Ints
from streamefs.kernels.compiled import kernel

OTHER, MISSING = 254, 255
# A block's records, hits and expected hits share one integer, which saves two additions a record.
_BLOCK, _FIELD, _FRACTION = 8191, 13, 24


@kernel
def bin_numbers(values: Floats, cuts: Floats, bins: Bytes) -> None:
    """The number of cuts at or below each value."""
    # Comparing with every cut, eight at a time, beats a binary search, as it runs on whole vectors.
    padded = np.full(len(cuts) + 8, np.nan)
    for k in range(len(cuts)):
        padded[k] = cuts[k]
    counts = np.empty(512, np.int64)
    for start in range(0, len(values), len(counts)):
        part, out = values[start : start + len(counts)], bins[start : start + len(counts)]
        for i in range(len(part)):
            counts[i] = 0 if part[i] == part[i] else MISSING
        for k in range(0, len(cuts), 8):
            a, b, c, d, e, f, g, h = padded[k : k + 8]
            for i in range(len(part)):
                x = part[i]
                low = np.int64(x >= a) + np.int64(x >= b) + np.int64(x >= c) + np.int64(x >= d)
                counts[i] += low + np.int64(x >= e) + np.int64(x >= f) + np.int64(x >= g) + np.int64(x >= h)
        for i in range(len(part)):
            out[i] = counts[i]


@kernel
def look_up(table: Bytes, codes: Array, out: Bytes) -> None:
    """`table[code + 1]` for each code, so that the table's first entry is for -1."""
    for i in range(len(codes)):
        out[i] = table[np.uint32(codes[i] + 1)]


@kernel
def span_bits(bins: Bytes, spans: Ints) -> Bits:
    """For each row of column, first bin and number of bins, the records that lie there."""
    size = bins.shape[1]
    flags = np.zeros((size + 63) // 64 * 64, np.uint8)
    eights, out = flags.view(np.uint64), np.empty((len(spans), len(flags) // 8), np.uint8)
    for k in range(len(spans)):
        own, first, count, row = bins[spans[k, 0]], np.uint8(spans[k, 1]), np.uint8(spans[k, 2]), out[k]
        for i in range(size):
            # Bytes wrap round, so that one comparison checks both ends.
            flags[i] = np.uint8(own[i] - first) < count
        for w in range(len(eights)):
            # The product gathers the low bits of eight bytes in its top one.
            row[w] = eights[w] * np.uint64(0x0102040810204080) >> np.uint64(56)
    return out.view(np.uint64)


@kernel
def count_blocks(bins: Bytes, blocks: int, width: int) -> Ints:
    """How often each bin below `width` occurs in each of some equal runs; the rest count as the last."""
    counts = np.zeros((blocks, width), np.int64)
    for block in range(blocks):
        own = counts[block]
        for b in bins[block * len(bins) // blocks : (block + 1) * len(bins) // blocks]:
            own[np.uint32(min(b, width - 1))] += 1
    return counts


@kernel
def bin_tables(bins: Bytes, size: int, within: Flags, cells: Codes, strata: int) -> Ints:
    """The records `within`, by bin, stratum and hit. Bins from `size` on count as one."""
    counts = np.zeros((size + 1) * strata * 4, np.int64)
    for i in range(len(cells)):
        # A second counter for each, so that neighbouring records don't wait for the same one.
        counts[np.uint32(min(bins[i], size) * strata * 4 + cells[i] + 2 * (i & 1))] += within[i]
    tables = np.empty((size + 1, strata, 2), np.int64)
    for b in range(size + 1):
        for s in range(strata):
            for hit in range(2):
                at = (b * strata + s) * 4 + hit
                tables[b, s, hit] = counts[at] + counts[at + 2]
    return tables


@kernel
def histograms(
    bins: Bytes, columns: Ints, sizes: Ints, start: int, cover: Flags, cells: Codes, rates: Floats
) -> Floats:
    """By column and bin: the covered records, hits and expected hits. `cover` begins at `start`."""
    packed = np.empty(4 * len(rates), np.int64)
    for cell in range(len(packed)):
        expected = int(rates[cell >> 2] * (1 << _FRACTION) + 0.5)
        packed[cell] = 1 + ((cell & 1) << _FIELD) + (expected << 2 * _FIELD)
    out, sums = np.zeros((len(columns), 256, 3)), np.zeros((4, 256), np.int64)
    rows, weights = np.empty(_BLOCK + 1, np.uint32), np.empty(_BLOCK, np.int64)
    for first in range(0, len(cover), _BLOCK):
        size = np.uint64(0)
        for i in range(np.uint32(first), np.uint32(min(first + _BLOCK, len(cover)))):
            rows[size] = i
            size += np.uint64(cover[i])
        for k in range(size):
            weights[k] = packed[np.uint32(cells[rows[k]])]
        for c in range(0, len(columns), 4):
            some = columns[c : c + 4]
            _add_rows(bins, some, start, rows[:size], weights, sums)
            for k in range(len(some)):
                for place in range(sizes[some[k]] + 2):
                    b = place if place < sizes[some[k]] else OTHER + place - sizes[some[k]]
                    total, sums[k, b] = sums[k, b], 0
                    out[c + k, b, 0] += total & _BLOCK
                    out[c + k, b, 1] += total >> _FIELD & _BLOCK
                    out[c + k, b, 2] += (total >> 2 * _FIELD) / (1 << _FRACTION)
    return out


@kernel
def _add_rows(bins: Bytes, columns: Ints, start: int, rows: Array, weights: Ints, sums: Ints) -> None:
    if len(columns) == 4:
        a, b = bins[columns[0], start:], bins[columns[1], start:]
        c, d = bins[columns[2], start:], bins[columns[3], start:]
        for k in range(len(rows)):
            row, weight = rows[k], weights[k]
            sums[0, a[row]] += weight
            sums[1, b[row]] += weight
            sums[2, c[row]] += weight
            sums[3, d[row]] += weight
    else:
        for column in range(len(columns)):
            own, total = bins[columns[column], start:], sums[column]
            for k in range(len(rows)):
                total[own[rows[k]]] += weights[k]
