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
