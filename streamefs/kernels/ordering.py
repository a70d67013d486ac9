"""Loops over the times and the order of records."""

import numpy as np

from streamefs.arrays import Array, Bits, Ints
from streamefs.kernels.compiled import kernel


@kernel
def split_in_time(times: Ints, parts: int) -> Ints:
    """The edges of about equal runs of records in time order, which never separate tied times."""
    edges, count = np.zeros(max(parts, 1) + 1, np.int64), 1
    for part in range(1, parts if len(times) else 0):
        low, high = edges[count - 1], part * len(times) // parts
        # The first of the records that tie with the one at `high`.
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if times[middle] < times[high] else (low, middle)
        if high > edges[count - 1]:
            edges[count] = high
            count += 1
    edges[count] = len(times)
    return edges[: count + 1]


@kernel
def mix(hashes: Bits, words: Array) -> None:
    """Stir one column into each record's hash."""
    for i in range(len(hashes)):
        h = (hashes[i] ^ np.uint64(words[i])) * np.uint64(0x9E3779B97F4A7C15)
        hashes[i] = (h ^ (h >> np.uint64(32))) + np.uint64(1)
