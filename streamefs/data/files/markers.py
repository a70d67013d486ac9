"""Numbers such as -200 or 9999 that probably stand for missing."""

import re

import numpy as np
from numpy.typing import NDArray

_ROUND = re.compile(r"-(?:1|9+(?:\.9+)?|[1-9]0{2,}|32768)|9{2,}(?:\.9+)?|32767|65535")
_SAMPLE = 100_000


def likely_marker(values: NDArray[np.float64]) -> str | None:
    """A round, repeated extreme that stands apart from a column's other values."""
    values = values[:_SAMPLE]
    values = values[np.isfinite(values)]
    if len(values) < 20:
        return None
    for extreme in (values.min(), values.max()):
        text = f"{extreme:.10g}"
        if not _ROUND.fullmatch(text):
            continue
        rest = values[values != extreme]
        if len(values) - len(rest) < 2 or len(np.unique(rest)) < 10:
            continue
        low, high = float(rest.min()), float(rest.max())
        # A lone negative among counts or measures, or a value further off than the others are wide.
        lone = extreme < 0 <= low and (extreme < -1 or (values == extreme).sum() > 3 * (values == low).sum())
        if lone or max(low - extreme, extreme - high) > high - low:
            return text
    return None
