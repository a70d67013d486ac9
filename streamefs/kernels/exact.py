"""Fisher's exact test."""

import math

from streamefs.kernels.compiled import kernel

# The sum of chances ends when a further one is this small a part of it.
_NEGLIGIBLE = 1e-17


@kernel
def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@kernel
def log_fisher(covered: int, hits: int, records: int, cases: int) -> float:
    """The log chance that a cover has so many hits or more, which must be more than it is expected to."""
    others, term, total = records - cases, 1.0, 1.0
    for k in range(hits, min(covered, cases)):
        term *= (cases - k) / (k + 1) * (covered - k) / (others - covered + k + 1)
        total += term
        if term < _NEGLIGIBLE * total:
            break
    first = _log_choose(cases, hits) + _log_choose(others, covered - hits) - _log_choose(records, covered)
    return first + math.log(total)
