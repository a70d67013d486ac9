"""Whether two rules are twins: so alike that only one of them is worth showing."""

import numpy as np

from streamefs.arrays import Flags
from streamefs.rules.rule import Rule, jaccard

# The Jaccard index that makes twins: of any two rules, and of two that differ only in limits or categories.
_TWINS, _VARIANTS = 0.5, 0.15
# A cover with this share of its records inside another is nested in it.
_NESTED = 0.8


def _shape(rule: Rule) -> dict[str, object]:
    """A rule without its limits and categories: the columns, with their directions."""
    return {
        c.column: [(low is None, high is None) for low, high in c.ranges] or bool(c.values)
        for c in rule.conditions
    }


def is_nested(cover: Flags, other: Flags) -> bool:
    """Whether nearly all of a cover's records are in another."""
    return bool(np.count_nonzero(cover & other) >= _NESTED * np.count_nonzero(cover) > 0)


def are_nested(cover: Flags, other: Flags) -> bool:
    """Whether either cover is nested in the other."""
    return is_nested(cover, other) or is_nested(other, cover)


def are_twins(rule: Rule, cover: Flags, other: Rule, other_cover: Flags) -> bool:
    """Whether they cover much the same records, or are slices of the same columns that overlap."""
    if rule.outcome != other.outcome:
        return False
    if rule.columns == other.columns and are_nested(cover, other_cover):
        return True
    likeness = jaccard(cover, other_cover)
    if _shape(rule) == _shape(other):
        return likeness >= _VARIANTS
    # Two wide rules overlap by half even if they are independent. So the index must also lie a third of
    # the way from that of independent covers, ab / (a + b − ab), to 1.
    a, b = (int(np.count_nonzero(each)) / max(len(each), 1) for each in (cover, other_cover))
    return likeness >= _TWINS and likeness >= (1 + 2 * a * b / (a + b - a * b)) / 3
