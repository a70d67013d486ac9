"""When two rules tell one story."""

from dataclasses import replace

import numpy as np

from streamefs.arrays import Flags
from streamefs.rules.condition import Condition
from streamefs.rules.rule import Rule, jaccard

_TWINS, _VARIANTS = 0.5, 0.15


def _shape(rule: Rule) -> dict[str, object]:
    """A rule without its limits and categories: the columns, with their directions."""
    return {
        c.column: [(low is None, high is None) for low, high in c.ranges] or bool(c.values)
        for c in rule.conditions
    }


def united(rule: Rule, other: Rule) -> Rule | None:
    """One rule for two that differ only in the categories that they list for one column."""
    if rule.outcome != other.outcome or rule.columns != other.columns:
        return None
    theirs = {condition.column: condition for condition in other.conditions}
    differing = [(own, theirs[own.column]) for own in rule.conditions if own != theirs[own.column]]
    if len(differing) != 1 or not all(c.values and not c.negated for c in differing[0]):
        return None
    own, second = differing[0]
    both = Condition.among(own.column, own.values + second.values)
    return replace(rule, conditions=tuple(both if c is own else c for c in rule.conditions), notes=())


def are_twins(rule: Rule, cover: Flags, other: Rule, other_cover: Flags) -> bool:
    """Whether they cover much the same records, or overlap and differ only in limits or categories."""
    if rule.outcome != other.outcome:
        return False
    likeness = jaccard(cover, other_cover)
    if _shape(rule) == _shape(other):
        return likeness >= _VARIANTS
    # Two wide rules overlap by half without having anything to do with each other.
    a, b = (int(np.count_nonzero(each)) / max(len(each), 1) for each in (cover, other_cover))
    return likeness >= _TWINS and likeness >= (1 + 2 * a * b / (a + b - a * b)) / 3
