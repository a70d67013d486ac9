"""A rule's counts, and the measures that follow from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from streamefs.data.counts import Count


@dataclass(frozen=True)
class Counts:
    """A rule's records (`covered`), those of its class (`hits`), and the same for the whole table."""

    covered: Count = 0
    hits: Count = 0
    class_total: Count = 0
    total: Count = 0

    @property
    def inside(self) -> float:
        """The class's rate among the covered records."""
        return self.hits / self.covered if self.covered else 0.0

    @property
    def outside(self) -> float:
        """The class's rate among the others."""
        others = self.total - self.covered
        return (self.class_total - self.hits) / others if others else 0.0


def _ratio(top: Any, bottom: Any) -> Any:
    """`top / bottom`, which is 0 for 0 / 0, on numbers or arrays."""
    return top / (bottom + (bottom == 0))


def _tpr(c: Any, h: Any, p: Any, n: Any) -> Any:
    return _ratio(h, p)


def _fpr(c: Any, h: Any, p: Any, n: Any) -> Any:
    return _ratio(c - h, n - p)


def _growth_rate(c: Any, h: Any, p: Any, n: Any) -> Any:
    return np.where((c == h) & (h > 0), np.inf, _ratio(_tpr(c, h, p, n), _fpr(c, h, p, n)))


# Each takes covered (c), hits (h), the class's total (p) and the total (n), as numbers or arrays.
# The counts may be crisp or fuzzy.
MEASURES: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "support": lambda c, h, p, n: _ratio(h, n),
    "coverage": lambda c, h, p, n: _ratio(c, n),
    "confidence": lambda c, h, p, n: _ratio(h, c),
    "lift": lambda c, h, p, n: _ratio(_ratio(h, c), _ratio(p, n)),
    "wracc": lambda c, h, p, n: _ratio(h - c * _ratio(p, n), n),
    "wracc_norm": lambda c, h, p, n: (1 + _tpr(c, h, p, n) - _fpr(c, h, p, n)) / 2,
    "growth_rate": _growth_rate,
    "tpr": _tpr,
    "fpr": _fpr,
    "support_difference": lambda c, h, p, n: _tpr(c, h, p, n) - _fpr(c, h, p, n),
    # Support in the class × GR / (GR + 1), in the form that also holds for a jumping pattern.
    "strength": lambda c, h, p, n: _ratio(_tpr(c, h, p, n) ** 2, _tpr(c, h, p, n) + _fpr(c, h, p, n)),
}


def measures(covered: float, hits: float, class_total: float, total: float) -> dict[str, float | None]:
    """Every measure in `MEASURES`. A jumping pattern's growth rate is None."""
    return {**_measures(covered, hits, class_total, total)}


# A crisp rule's fuzzy measures are its plain ones.
@lru_cache(maxsize=1)
def _measures(*counts: float) -> dict[str, float | None]:
    values = {name: float(measure(*counts)) for name, measure in MEASURES.items()}
    return values if math.isfinite(values["growth_rate"]) else values | {"growth_rate": None}  # type: ignore[return-value]
