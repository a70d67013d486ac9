"""Limits with no more digits than matter."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class Limit:
    """A limit at `value`. The degree goes from 0 to 1 within `reach` to each side of it; 0 is sharp."""

    value: float
    reach: float = 0.0

    @property
    def ends(self) -> tuple[float, float]:
        # In decimals, so that 4.9 - 0.02 is 4.88.
        value, reach = Decimal(repr(self.value)), Decimal(repr(self.reach))
        return float(value - reach), float(value + reach)


def round_numbers(low: float, high: float) -> Iterator[list[float]]:
    """The numbers strictly between two, the roundest first: multiples of 100, of 50, of 10, and so on."""
    if not math.isfinite(high - low) or high <= low:
        return
    if low < 0 < high:
        yield [0.0]
    top = math.floor(math.log10(high - low)) + 1
    for power in range(top, max(top - 4, -300), -1):
        for digit in (10, 5):
            step = digit * 10.0 ** (power - 1)
            multiples = range(math.floor(low / step), math.ceil(high / step) + 1)
            found = [x for k in multiples if low < (x := float(f"{k * digit}e{power - 1}")) < high]
            if found:
                yield found


def round_between(low: float, high: float) -> float:
    """The roundest limit that has `low` below it and `high` at or above it."""
    if math.isinf(low) or math.isinf(high):
        return high if math.isfinite(high) else low + abs(low) + 1 if math.isfinite(low) else 0.0
    roundest = next(round_numbers(low, high), [high])
    return min(roundest, key=lambda x: abs(x - (low / 2 + high / 2)))


def show(value: float) -> str:
    """A limit as text that reads back as exactly the same number."""
    return str(int(value)) if value == int(value) and abs(value) < 1e15 else repr(float(value))
