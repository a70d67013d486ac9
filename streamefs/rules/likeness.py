"""When two rules tell one story."""

from streamefs.arrays import Flags
from streamefs.rules.rule import Rule, jaccard

TWINS = 0.5


def shape(rule: Rule) -> set[tuple[str, object]]:
    """A rule without its limits: the columns, with their directions or categories."""
    return {
        (c.column, tuple((low is None, high is None) for low, high in c.ranges) or (c.values, c.negated))
        for c in rule.conditions
    }


def are_twins(rule: Rule, cover: Flags, other: Rule, other_cover: Flags) -> bool:
    """Whether they cover much the same records, or differ only in limits that aren't far apart."""
    if rule.outcome != other.outcome:
        return False
    return jaccard(cover, other_cover) >= (0.2 if shape(rule) == shape(other) else TWINS)
