"""Records in strata, as cells: 4 × stratum + hit."""

import numpy as np

from streamefs.arrays import Bytes, Codes, Flags, Floats
from streamefs.kernels.compiled import kernel


@kernel
def stack_levels(stacked: Bytes, width: int, levels: Bytes) -> int:
    """Add levels to `stacked`, whose own are below `width`; return the new width, or 0 if it is over 256."""
    top = np.uint8(0)
    for i in range(len(levels)):
        top = np.maximum(top, levels[i])
    if width * (top + 1) > 256:
        return 0
    step = np.uint8(width)
    for i in range(len(levels)):
        stacked[i] = np.uint8(stacked[i] + np.uint8(step * levels[i]))
    return width * (int(top) + 1)


@kernel
def split_strata(cells: Codes, size: int, levels: Bytes, out: Codes) -> None:
    """Split each of `size` strata by the records' levels."""
    step = np.int32(4 * size)
    for i in range(len(levels)):
        out[i] = cells[i] + step * levels[i]


@kernel
def drop_empty(cells: Codes, size: int) -> int:
    """Number only the strata that have records, in place, and return how many they are."""
    renumbered = np.zeros(4 * size, np.int32)
    for i in range(len(cells)):
        renumbered[np.uint32(cells[i])] = 1
    used = 0
    for cell in range(0, 4 * size, 4):
        if renumbered[cell] or renumbered[cell + 1]:
            renumbered[cell], renumbered[cell + 1] = 4 * used, 4 * used + 1
            used += 1
    for i in range(len(cells)):
        cells[i] = renumbered[np.uint32(cells[i])]
    return max(used, 1)


@kernel
def stratum_rates(cells: Codes, size: int) -> Floats:
    # Two counters for each cell, so that neighbouring records don't wait for the same one.
    counts = np.zeros(4 * size, np.int64)
    for i in range(len(cells)):
        counts[np.uint32(cells[i] + 2 * (i & 1))] += 1
    rates = np.empty(size)
    for s in range(size):
        hits = counts[4 * s + 1] + counts[4 * s + 3]
        rates[s] = hits / max(hits + counts[4 * s] + counts[4 * s + 2], 1)
    return rates


@kernel
def cover_sums(cover: Flags, cells: Codes, rates: Floats) -> tuple[float, float, float]:
    """A cover's records, hits, and the hits that their strata's rates predict."""
    counts = np.zeros(4 * len(rates), np.int64)
    for i in range(len(cells)):
        counts[np.uint32(cells[i] + 2 * (i & 1))] += cover[i]
    covered = hits = expected = 0.0
    for place in range(len(counts)):
        covered, hits = covered + counts[place], hits + counts[place] * (place & 1)
        expected += counts[place] * rates[place >> 2]
    return covered, hits, expected


@kernel
def dither(cells: Codes, levels: Floats, out: Bytes) -> None:
    """Round each record's stratum's level to a whole number, carrying the error so that sums stay true."""
    owed = np.full(len(levels), 1 << 15, np.int64)
    steps = np.empty(len(levels), np.int64)
    for s in range(len(levels)):
        steps[s] = int(levels[s] * 65_536)
    for i in range(len(cells)):
        own = np.uint32(cells[i] >> 2)
        total = owed[own] + steps[own]
        out[i], owed[own] = total >> 16, total & 65_535
