"""The filters of García-Vico et al. (2018), which thin out any list of rules and keep its order.

A rule is more general than another of its class if the other's conditions imply its own. So `a is x` is
more general than `a is x and b is y`, and `hour ≥ 15` than `hour ≥ 18`. No records are needed to tell.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_, or_

import numpy as np

from streamefs.arrays import Array
from streamefs.rules.condition import Condition
from streamefs.rules.rule import Rule


def minimal(rules: Sequence[Rule]) -> list[Rule]:
    """The most general rules: those whose conditions imply no other rule's."""
    narrower = reduce(or_, _narrower(rules), 0)
    return [rule for k, rule in enumerate(rules) if not narrower >> k & 1]


def maximal(rules: Sequence[Rule]) -> list[Rule]:
    """The most specific rules: those whose conditions no other rule's imply."""
    return [rule for rule, narrower in zip(rules, _narrower(rules), strict=True) if not narrower]


def _narrower(rules: Sequence[Rule]) -> Iterator[int]:
    """For each rule, those that are strictly more specific, as a set of bits."""
    users: dict[Condition, list[int]] = defaultdict(list)
    classes: dict[str, list[int]] = defaultdict(list)
    for k, rule in enumerate(rules):
        classes[rule.outcome].append(k)
        for condition in rule.conditions:
            users[condition].append(k)
    peers = {outcome: _bits(members, len(rules)) for outcome, members in classes.items()}
    implying = _implying(users, len(rules))

    def within(rule: Rule) -> int:
        return reduce(and_, (implying[condition] for condition in rule.conditions), peers[rule.outcome])

    # Two rules that imply each other are implied by the same rules, and neither is the narrower.
    sizes = [within(rule).bit_count() for rule in rules]
    as_wide: dict[int, int] = defaultdict(int)
    for k, size in enumerate(sizes):
        as_wide[size] |= 1 << k
    return (within(rule) & ~as_wide[size] for rule, size in zip(rules, sizes, strict=True))


def _implying(users: dict[Condition, list[int]], count: int) -> dict[Condition, int]:
    """For each condition, the rules whose conditions imply it."""
    columns: dict[tuple[str, bool], list[Condition]] = defaultdict(list)
    for condition in users:
        columns[condition.column, bool(condition.ranges)].append(condition)
    implying: dict[Condition, int] = {}
    for (_, numeric), conditions in columns.items():
        find = _implying_ranges if numeric else _implying_values
        implying |= find({condition: users[condition] for condition in conditions}, count)
    return implying


def _implying_ranges(users: dict[Condition, list[int]], count: int) -> dict[Condition, int]:
    """A rule implies some ranges if it rules out each of the gaps between them."""
    gaps = {condition: _gaps(condition) for condition in users}
    starts, stops, owners = np.array([(*gap, k) for c in users for gap in gaps[c] for k in users[c]]).T
    ruled_out = {
        (start, stop): _bits(owners[(starts <= start) & (stops >= stop)].astype(np.int64), count)
        for start, stop in set().union(*gaps.values())
    }
    return {condition: reduce(and_, map(ruled_out.__getitem__, gaps[condition])) for condition in users}


def _gaps(condition: Condition) -> list[tuple[float, float]]:
    ranges = sorted(
        (-math.inf if a is None else a, math.inf if b is None else b) for a, b in condition.ranges
    )
    ends = [-math.inf, *(end for limits in ranges for end in limits), math.inf]
    return list(zip(ends[::2], ends[1::2], strict=True))


def _implying_values(users: dict[Condition, list[int]], count: int) -> dict[Condition, int]:
    bits = {condition: _bits(members, count) for condition, members in users.items()}
    sets = {condition: frozenset(condition.values) for condition in users}

    def implied(values: frozenset[str], negated: bool) -> int:
        if negated:
            found = (c for c, own in sets.items() if own and (values <= own) == c.negated)
        else:
            found = (
                c for c, own in sets.items() if not c.negated and own <= values and bool(own) == bool(values)
            )
        return reduce(or_, map(bits.__getitem__, found), 0)

    without = {v: implied(frozenset([v]), True) for v in {v for c in users if c.negated for v in c.values}}
    return {
        c: reduce(and_, map(without.__getitem__, c.values)) if c.negated else implied(sets[c], False)
        for c in users
    }


def _bits(members: Sequence[int] | Array, count: int) -> int:
    flags = np.zeros(count, np.bool_)
    flags[members] = True
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
