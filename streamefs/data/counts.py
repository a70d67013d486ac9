"""Counts of records, which are fractions where weights are, and still add up exactly.

Every weight is a multiple of `RESOLUTION`. Floats add such numbers without any rounding, and so in any
order, for as long as the sum is below 2**33, or 8.6 billion records.
"""

import numpy as np
from numpy.typing import NDArray

RESOLUTION = 2.0**-20

Count = int | float
#: Integers, unless some of the weights behind them are fractions.
CountArray = NDArray[np.int64] | NDArray[np.float64]


def as_count(number: float | np.int64 | np.float64) -> Count:
    """An int if it is whole, so that a count's type doesn't depend on the records that came with it."""
    return int(number) if number % 1 == 0 else float(number)


def are_whole(counts: CountArray) -> bool:
    return counts.dtype.kind == "i" or not (counts % 1).any()
