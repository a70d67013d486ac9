"""Rates and rules as people read them."""

from collections.abc import Iterable, Mapping

from streamefs.rules.rule import Rule


def percent(share: float) -> str:
    """With a decimal only where the rate is small or nearly whole."""
    if 0 < share < 0.001:
        return f"{share * 100:.1g}%" if share >= 1e-6 else "0%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def records(count: int) -> str:
    return f"{count:,} record{'s' * (count != 1)}"


def outcome_counts(counts: Mapping[str, int]) -> str:
    """What became of late outcomes, from the counts that a snapshot has."""
    names = {
        "repeated": "came again",
        "early": "came before their record",
        "late": "came too late",
        "unmatched": "had no record",
    }
    cases = ", ".join(f"{counts[case]:,} {text}" for case, text in names.items() if counts.get(case))
    text = f"{counts['with_outcome']:,} of {records(counts['judged'])} got an outcome in time."
    return f"{text} Of the outcomes, {cases}." if cases else text


def amount(value: float | None) -> str:
    """A metric's value, to three digits, and in full from 1,000."""
    if value is None:
        return "none"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{value:.3g}"


def sides(rule: Rule) -> tuple[str, str]:
    """A counted rule's rate or metric, inside it and elsewhere."""
    if rule.values is None:
        return percent(rule.counts.inside), percent(rule.counts.outside)
    return amount(rule.values.inside), amount(rule.values.elsewhere)


def rates(rule: Rule) -> str:
    (inside, elsewhere), word = sides(rule), "of" if rule.values is None else "in"
    return f"{inside} {word} {records(rule.counts.covered)}, against {elsewhere} elsewhere"


def giveaways(rules: Iterable[Rule]) -> list[str]:
    """A notice for each column that alone all but decides a class."""
    columns = {
        rule.conditions[0].source
        for rule in rules
        if len(rule.conditions) == 1
        and rule.counts.hits >= max(0.99 * rule.counts.covered, 0.99 * rule.counts.class_total, 10)
        and rule.counts.outside <= 0.5
    }
    return [
        f'"{name}" gives the target away. If it is only known afterwards, ignore it to see what else matters.'
        for name in sorted(columns)
    ]
