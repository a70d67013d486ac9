"""One step of a level-wise search of conjunctions, on the evaluator's bitsets."""

import numpy as np

from streamefs.arrays import Bits, Codes, Ints
from streamefs.kernels.compiled import kernel, popcount


@kernel
def _common(a: Bits, b: Bits) -> int:
    total = 0
    for w in range(len(a)):
        total += popcount(a[w] & b[w])
    return total


@kernel
def join_siblings(
    bits: Bits,
    words: tuple[int, int],
    patterns: Codes,
    subsets: Codes,
    families: Ints,
    followers: Codes,
    least: int,
    row: int,
    budget: int,
    pause: int,
    joined: Codes,
    counts: Ints,
) -> tuple[int, int, int]:
    """Join each pattern from `row` on with the later ones that differ from it only in their last item.

    Patterns are sorted rows of items. `subsets[p, j]` is pattern p without item j, as a position in the
    level below, and `families[s]` is the first pattern that extends position s. Item x may be followed by
    `followers[x]` and later items. A join is kept if all its subsets are among `patterns`, and it has
    `least` hits, which are the records in `words`. Its subsets go to `joined`, its hits and misses to
    `counts`. Stops when these may fill up, when `budget` joins were tried, or at the end of the row in
    which `pause` were; returns the next row, the joins kept, and the joins tried.
    """
    start, stop = words
    last = patterns.shape[1] - 1
    cover = np.empty(bits.shape[1], np.uint64)
    kept = tried = 0
    while row < len(patterns) and tried < pause:
        end = families[subsets[row, last] + 1]
        if kept + end - row > len(joined):
            break
        covered = False
        for other in range(row + 1, end):
            item = patterns[other, last]
            if item < followers[patterns[row, last]]:
                continue
            if tried == budget:
                return row, kept, tried
            tried += 1
            whole = True
            for j in range(last):
                low, top = families[subsets[row, j]], families[subsets[row, j] + 1]
                high = top
                while low < high:
                    middle = (low + high) >> 1
                    if patterns[middle, last] < item:
                        low = middle + 1
                    else:
                        high = middle
                if low == top or patterns[low, last] != item:
                    whole = False
                    break
                joined[kept, j] = low
            if not whole:
                continue
            if not covered:
                covered = True
                cover.fill(np.uint64(0xFFFF_FFFF_FFFF_FFFF))
                for j in range(last + 1):
                    member = bits[patterns[row, j]]
                    for w in range(len(cover)):
                        cover[w] &= member[w]
            hits = _common(cover[start:stop], bits[item, start:stop])
            if hits >= least:
                misses = _common(cover[:start], bits[item, :start]) + _common(cover[stop:], bits[item, stop:])
                joined[kept, last], joined[kept, last + 1] = other, row
                counts[kept, 0], counts[kept, 1] = hits, misses
                kept += 1
        row += 1
    return row, kept, tried
