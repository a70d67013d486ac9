"""Rules that are only the other side of another class's: if late is common here, on time is elsewhere."""

from collections.abc import Sequence
from dataclasses import replace

from streamefs.stream.tracked import Tracked
from streamefs.stream.witness import Witness


def clarity(tracked: Tracked, witness: Witness) -> tuple[float, int]:
    """Which side tells it better: the one that sorts the newest records best, or else the rarer class's."""
    k = witness.counts(tracked.rule, witness.step.fresh)
    excess = k.hits * k.total - k.covered * k.class_total
    # Whole numbers, so that a rule and its exact complement tie.
    return excess * abs(excess) / max(k.covered * (k.total - k.covered), 1), -k.class_total


def mirrors(tracked: Tracked, others: Sequence[Tracked], witness: Witness) -> bool:
    """Whether the rules of other classes leave nothing of a rule's effect."""
    rule = tracked.rule
    given = [
        replace(other.known, rule=replace(other.rule, outcome=rule.outcome))
        for other in others
        if other.rule.outcome != rule.outcome and other.rule.columns & rule.columns
    ]
    # Among many classes, each has its own segments, and only a rule on most records is a mere remainder.
    if not given or (len(witness.step.table.classes) > 2 and tracked.strength.share < 0.5):
        return False
    left, alone = (witness.test(rule, known, tracked.since).plain_z for known in (given, []))
    return left < min(3, alone / 2)
