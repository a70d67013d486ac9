"""Rates and rules as people read them."""

from collections.abc import Iterable

from streamefs.rules.measures import Counts
from streamefs.rules.rule import Rule


def percent(share: float) -> str:
    """With a decimal only where the rate is small or nearly whole."""
    if 0 < share < 0.001:
        return f"{share * 100:.1g}%" if share >= 1e-6 else "0%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def records(count: int) -> str:
    return f"{count:,} record{'s' * (count != 1)}"


def rates(counts: Counts) -> str:
    return (
        f"{percent(counts.inside)} of {records(counts.covered)}, against {percent(counts.outside)} elsewhere"
    )


def giveaways(rules: Iterable[Rule]) -> list[str]:
    """A notice for each column that alone all but decides a class."""
    columns = {
        rule.conditions[0].column
        for rule in rules
        if len(rule.conditions) == 1
        and rule.counts.hits >= max(0.99 * rule.counts.covered, 0.99 * rule.counts.class_total, 10)
        and rule.counts.outside <= 0.5
    }
    return [
        f'"{name}" gives the target away. If it is only known afterwards, ignore it to see what else matters.'
        for name in sorted(columns)
    ]
