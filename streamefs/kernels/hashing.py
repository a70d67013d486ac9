"""Hashes of texts that are the same in every process and release, as checkpoints store them."""

import numpy as np

from streamefs.arrays import Bytes, Ints
from streamefs.kernels.compiled import kernel


@kernel
def hash_texts(data: Bytes, offsets: Ints) -> Ints:
    """FNV-1a of each run of bytes, with its high bits folded into the low ones. Never 0."""
    hashes = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[row], offsets[row + 1]):
            state = (state ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes[row] = np.int64(state ^ (state >> np.uint64(29))) or 1
    return hashes
