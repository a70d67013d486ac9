"""What it costs to describe a rule: the log of the ways in which a search could have chosen it.

These costs are taken off a rule's score, and their exponential is Bonferroni's factor for its p-value.
"""

import math

# Neighbouring limits test nearly the same records, so a column offers about this many different ones.
LIMITS = 64
#: The cost of "is missing" or "is present".
LOG_PRESENCE = math.log(2)


def log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) if 0 <= k <= n else 0.0


def log_sets(categories: int, chosen: int) -> float:
    """The cost of choosing or leaving out a set of categories. Each one named must be worth its own."""
    return max(min(chosen, categories - chosen), 1) * math.log(
        categories if categories < 3 else 2 * categories
    )


def log_limits(distinct: int) -> float:
    """The cost of choosing a limit and its direction."""
    return math.log(2 * min(max(distinct - 1, 1), LIMITS))


def log_shapes(columns: int, length: int) -> float:
    """The cost of choosing a rule's columns. Each further condition halves the error budget."""
    return log_choose(columns + length - 1, length) + length * math.log(2)
