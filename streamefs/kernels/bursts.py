"""A scan of every item over every run of moments."""

import math

import numpy as np

from streamefs.arrays import Bits, Flags, Floats, Ints
from streamefs.kernels.compiled import kernel, popcount


@kernel
def _sums_by_moment(row: Bits, hits: Flags, expected: Floats, edges: Ints, sums: Floats) -> None:
    """Running totals, at each edge, of an item's records, hits and expected hits."""
    covered = found = foreseen = 0.0
    edge = 1
    for w in range(len(row)):
        word = row[w]
        while word:
            rest = word & (word - np.uint64(1))
            i = w * 64 + popcount((word ^ rest) - np.uint64(1))
            while i >= edges[edge]:
                sums[edge, 0], sums[edge, 1], sums[edge, 2] = covered, found, foreseen
                edge += 1
            covered, found, foreseen, word = covered + 1, found + hits[i], foreseen + expected[i], rest
    for later in range(edge, len(edges)):
        sums[later, 0], sums[later, 1], sums[later, 2] = covered, found, foreseen


@kernel
def _deviance(hits: float, expected: float, records: float) -> float:
    total = hits * math.log(hits / max(expected, 1e-9)) if hits > 0 else 0.0
    if records > hits:
        total += (records - hits) * math.log((records - hits) / max(records - expected, 1e-9))
    return total


@kernel
def best_burst(bits: Bits, hits: Flags, expected: Floats, edges: Ints) -> tuple[float, int, int, int]:
    """The largest log likelihood won by an item between two edges, with the item and the edges.

    Only runs in which the item's odds are at least one and a half times the expected ones count.
    """
    whole, sums = np.zeros((len(edges), 3)), np.zeros((len(edges), 3))
    for m in range(1, len(edges)):
        whole[m, 0], whole[m, 1], whole[m, 2] = edges[m], whole[m - 1, 1], whole[m - 1, 2]
        for i in range(edges[m - 1], edges[m]):
            whole[m, 1] += hits[i]
            whole[m, 2] += expected[i]
    best = (0.0, 0, 0, 0)
    for item in range(len(bits)):
        _sums_by_moment(bits[item], hits, expected, edges, sums)
        for a in range(len(edges) - 1):
            for b in range(a + 1, len(edges)):
                n, o, e = sums[b, 0] - sums[a, 0], sums[b, 1] - sums[a, 1], sums[b, 2] - sums[a, 2]
                if o * (n - e) <= 1.5 * e * (n - o) or (o - e) ** 2 * n < 0.5 * best[0] * e * (n - e):
                    continue
                others = whole[b, 0] - whole[a, 0] - n
                won = _deviance(o, e, n) + _deviance(
                    whole[b, 1] - whole[a, 1] - o, whole[b, 2] - whole[a, 2] - e, others
                )
                if won > best[0]:
                    best = (won, item, a, b)
    return best
