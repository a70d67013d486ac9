"""Hashes of texts that are the same in every process and release, as checkpoints store them."""

import numpy as np

from streamefs.arrays import Bytes, Ints
from streamefs.kernels.compiled import kernel

_START = np.uint64(0xCBF29CE484222325)
_ZERO, _MINUS = ord("0"), ord("-")


@kernel
def _with_byte(state: np.uint64, byte: int) -> np.uint64:
    return (state ^ np.uint64(byte)) * np.uint64(0x100000001B3)


@kernel
def _finished(state: np.uint64) -> np.int64:
    state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(state ^ (state >> np.uint64(29))) or np.int64(1)


@kernel
def hash_texts(data: Bytes, offsets: Ints) -> Ints:
    """FNV-1a of each run of bytes, with its high bits folded into the low ones. Never 0."""
    hashes = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(hashes)):
        state = _START
        for at in range(offsets[row], offsets[row + 1]):
            state = _with_byte(state, data[at])
        hashes[row] = _finished(state)
    return hashes


@kernel
def hash_wholes(values: Ints) -> Ints:
    """The same for each number's decimal digits."""
    hashes, digits, ten = np.empty(len(values), np.int64), np.empty(20, np.uint8), np.uint64(10)
    for row, value in enumerate(values):
        rest, count = np.uint64(abs(value)), 0
        while rest or not count:
            rest, digits[count] = rest // ten, rest % ten
            count += 1
        state = _with_byte(_START, _MINUS) if value < 0 else _START
        for at in range(count - 1, -1, -1):
            state = _with_byte(state, _ZERO + digits[at])
        hashes[row] = _finished(state)
    return hashes
