"""Adds a step's records to a long window's arrays without copying the window."""

from collections.abc import Sequence

import numpy as np

from streamefs.arrays import Array

# A new array gets the share _SPARE of extra room, if that would hold _FEWEST_STEPS more steps and the array
# has at least _SHORTEST values.
_SPARE, _FEWEST_STEPS, _SHORTEST = 0.25, 2, 16_384


class Appender:
    """Joins arrays as `np.concatenate` does, but leaves room behind the result for the next step.

    It only ever writes to unused room, so the arrays that it gave out earlier never change.
    """

    def __init__(self) -> None:
        #: Each result's buffer and where in it the result ends, by that end's address. For this step and
        #: for the one before.
        self._ends: dict[int, tuple[Array, int]] = {}
        self._earlier: dict[int, tuple[Array, int]] = {}

    def join(self, parts: Sequence[Array]) -> Array:
        kept, size = parts[0], sum(map(len, parts))
        if size < _SHORTEST or _FEWEST_STEPS * (added := size - len(kept)) > _SPARE * size:
            return np.concatenate(parts)
        kind = np.result_type(*parts)
        buffer, end = self._earlier.pop(_end_address(kept), (kept, len(kept)))
        if buffer is not kept.base or buffer.dtype != kind or end + added > len(buffer):
            buffer, end = np.empty(int(size * (1 + _SPARE)), kind), len(kept)
            buffer[:end] = kept
        np.concatenate(parts[1:], out=buffer[end : end + added])
        joined = buffer[end - len(kept) : end + added]
        self._ends[_end_address(joined)] = buffer, end + added
        return joined

    def end_step(self) -> None:
        """Let go of the buffers that this step didn't use."""
        self._earlier, self._ends = self._ends, {}


def _end_address(array: Array) -> int:
    return int(array.ctypes.data + array.nbytes)
