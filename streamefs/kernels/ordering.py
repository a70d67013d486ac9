"""Loops over the times and the order of records."""

import numpy as np

from streamefs.arrays import Array, Bits, Ints
from streamefs.kernels.compiled import kernel


@kernel
def first_at_least(times: Ints, start: int, limit: int) -> int:
    """The first position from `start` whose time reaches `limit`, or the length."""
    for i in range(start, len(times)):
        if times[i] >= limit:
            return i
    return len(times)


@kernel
def mix(hashes: Bits, words: Array) -> None:
    """Stir one column into each record's hash."""
    for i in range(len(hashes)):
        h = (hashes[i] ^ np.uint64(words[i])) * np.uint64(0x9E3779B97F4A7C15)
        hashes[i] = (h ^ (h >> np.uint64(32))) + np.uint64(1)
