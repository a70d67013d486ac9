"""Columns as bytes, and histograms of covers over them."""

import numpy as np

from streamefs.arrays import Array, Bits, Bytes, Codes, Flags, Floats, Ints
from streamefs.kernels.compiled import add_pair, kernel, summing_kernel

OTHER, MISSING = 254, 255
#: The most steps that `dither` gives, which fit in three bits.
DITHERED = 7
# The records whose sums stay in the cache while each column reads them.
_BLOCK = 4096
# A range of whole numbers is short if it has at most so many, or no more than there are records.
_SHORT_RANGE = 8192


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
def code_wholes(values: Floats, codes: Codes) -> Ints:
    """The distinct numbers in order, if all are whole and lie in a short range; otherwise none.

    `codes` then has each one's place among them, or -1 for NaN.
    """
    low, high = np.inf, -np.inf
    for x in values:
        if x > np.floor(x):
            return np.empty(0, np.int64)
        low, high = x if x < low else low, x if x > high else high
    if not -(2.0**52) < low <= high < low + max(len(values), _SHORT_RANGE) < 2.0**52:
        return np.empty(0, np.int64)
    # The first place is for NaN.
    places = np.zeros(int(high - low) + 2, np.int32)
    for i in range(len(values)):
        codes[i] = int(values[i] - low) + 1 if values[i] >= low else 0
        places[np.uint32(codes[i])] = 1
    found, count, places[0] = np.empty(len(places), np.int64), 0, -1
    for k in range(1, len(places)):
        if places[k]:
            found[count], places[k], count = int(low) + k - 1, count, count + 1
    for i in range(len(values)):
        codes[i] = places[np.uint32(codes[i])]
    return found[:count]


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
def histograms(bins: Bytes, columns: Ints, start: int, cover: Flags, sums: Floats) -> Floats:
    """By column and bin, the three `sums` of the covered records. Both begin at record `start`."""
    out, rows = np.zeros((len(columns), 256, 3)), np.empty(_BLOCK + 1, np.uint32)
    for first in range(0, len(cover), _BLOCK):
        size = np.uint64(0)
        for i in range(np.uint32(first), np.uint32(min(first + _BLOCK, len(cover)))):
            rows[size] = i
            size += np.uint64(cover[i])
        # Neighbouring records often share a bin, and each addition must wait for the last. So two columns go
        # at once.
        for c in range(0, len(columns), 2):
            d = min(c + 1, len(columns) - 1)
            own, total, other, more = bins[columns[c], start:], out[c], bins[columns[d], start:], out[d]
            for k in range(size):
                row = rows[k]
                a, b, e = own[row], other[row], sums[row, 2]
                add_pair(total, 3 * a, sums, 3 * row)
                total[a, 2] += e
                if d > c:
                    add_pair(more, 3 * b, sums, 3 * row)
                    more[b, 2] += e
    return out


@summing_kernel
def cover_sums(cover: Flags, sums: Floats) -> Floats:
    """The three `sums` of the covered records."""
    w = y = e = 0.0
    for i in range(len(cover)):
        inside = np.float64(cover[i])
        w, y, e = w + inside * sums[i, 0], y + inside * sums[i, 1], e + inside * sums[i, 2]
    out = np.empty(3)
    out[0], out[1], out[2] = w, y, e
    return out


@kernel
def dither(values: Floats, low: float, step: float) -> Bytes:
    """Each value as `low` plus whole steps. Rounding errors are carried on, so that sums stay right."""
    levels, carried = np.empty(len(values), np.uint8), 0.5
    for i in range(len(values)):
        carried += (values[i] - low) / step
        levels[i] = min(int(carried), DITHERED)
        carried -= levels[i]
    return levels


@kernel
def step_histograms(bins: Bytes, firsts: Ints, edges: Ints, cover: Flags, sums: Floats) -> Floats:
    """By step and bin, the three `sums` of the covered records. Step t has the records from `edges[t]`.

    Column c has the bins from `firsts[c]`: its own, then one for other categories, and one for missing.
    """
    out, rows = np.zeros((len(edges) - 1, firsts[-1], 3)), np.empty(len(cover) + 1, np.uint32)
    for t in range(len(edges) - 1):
        size = np.uint64(0)
        for i in range(np.uint32(edges[t]), np.uint32(edges[t + 1])):
            rows[size] = i
            size += np.uint64(cover[i])
        for c in range(len(firsts) - 1):
            own, total = bins[c], out[t, firsts[c] : firsts[c + 1]]
            for k in range(size):
                row = rows[k]
                b = np.uint32(own[row] if own[row] < OTHER else len(total) - 2 + own[row] - OTHER)
                total[b, 0] += sums[row, 0]
                total[b, 1] += sums[row, 1]
                total[b, 2] += sums[row, 2]
    return out
