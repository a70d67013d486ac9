"""What makes a subgroup good, apart from how it is searched for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamefs.arrays import Array, Floats
from streamefs.errors import InputError
from streamefs.rules import MEASURES

Measure = Callable[[Any, Any, Any, Any], Any]


def _binomial(c: Any, h: Any, p: Any, n: Any) -> Any:
    return MEASURES["wracc"](c, h, p, n) * np.sqrt(n / (c + (c == 0)))


def _chi_square(c: Any, h: Any, p: Any, n: Any) -> Any:
    margins = c * (n - c) * p * (n - p)
    return n * (h * n - c * p) ** 2 / (margins + (margins == 0))


_SHARED = ("wracc", "confidence", "lift", "growth_rate", "support_difference", "strength")

# Each rises with the hits and falls with the misses, so no refinement of a subgroup can beat its hits alone.
QUALITIES: dict[str, Measure] = {name: MEASURES[name] for name in _SHARED} | {
    "binomial": _binomial,
    "chi_square": _chi_square,
}


def qualities(measure: str | Measure, hits: Array, misses: Array, own: float, others: float) -> Floats:
    """Each subgroup's quality, or minus infinity if it is not to be returned.

    A named measure refuses a subgroup in which the class is no more common than elsewhere. A user's
    function is called on plain numbers, once for each pair of counts, and refuses by returning None or NaN.
    """
    if isinstance(measure, str):
        hits, misses = hits.astype(np.float64), misses.astype(np.float64)
        values = QUALITIES[measure](hits + misses, hits, float(own), float(own + others))
        return np.where(hits * others > misses * own * (1 + 1e-12), values, -np.inf)
    pairs, positions = np.unique(hits + 1j * misses, return_inverse=True)
    counts = zip(pairs.real.astype(hits.dtype).tolist(), pairs.imag.astype(hits.dtype).tolist(), strict=True)
    values = np.array(
        [_users_quality(measure, h + m, h, own, own + others) if h else np.nan for h, m in counts]
    )
    return np.where(np.isnan(values), -np.inf, values)[positions]


def _users_quality(measure: Measure, *counts: float) -> float:
    try:
        value = measure(*counts)
        return np.nan if value is None else float(value)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"The quality function must turn (covered, hits, class_total, total) into a number, "
            f"but on {counts} it failed: {error}."
        ) from error
