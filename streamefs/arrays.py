"""Names for the array types used throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Codes = NDArray[np.int32]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Bits = NDArray[np.uint64]
Degrees = NDArray[np.uint16]
Array = NDArray[Any]
Json = dict[str, Any]


def dot(a: Array, b: Array) -> float:
    """The sum of products, on this thread: `@` wakes the threads of BLAS, which is slow on a busy machine."""
    return float(np.einsum("i,i", a, b, dtype=np.float64))
