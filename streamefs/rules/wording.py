"""Rates and rules as people read them."""

from collections.abc import Iterable, Mapping

from streamefs.metrics.wording import amount as amount
from streamefs.metrics.wording import percent
from streamefs.rules.rule import Rule
from streamefs.rules.values import Ratio


def records(count: float) -> str:
    return f"{round(count):,} record{'s' * (round(count) != 1)}"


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


def figure(rule: Rule, value: float | None) -> str:
    """A value of a counted rule's rate or metric: a percentage if that is a share, and else an amount."""
    is_share = rule.values is None or (isinstance(rule.values, Ratio) and rule.values.is_share)
    return percent(value) if is_share and value is not None else amount(value)


def sides(rule: Rule) -> tuple[str, str]:
    """A counted rule's rate or metric, inside it and elsewhere."""
    if rule.values is None:
        return figure(rule, rule.counts.inside), figure(rule, rule.counts.outside)
    return figure(rule, rule.values.inside), figure(rule, rule.values.elsewhere)


def rates(rule: Rule) -> str:
    """A counted rule's figures in words. A ratio has its two sums, as its rows may be rolled-up counts."""
    (inside, elsewhere), values = sides(rule), rule.values
    if isinstance(values, Ratio) and values.inside is not None:
        word = "of" if values.is_share else "over"
        size = f", or {amount(values.inside * values.base)} {word} {amount(values.base)}"
    else:
        size = f" {'of' if values is None else 'in'} {records(rule.counts.covered)}"
    return f"{inside}{size}, against {elsewhere} elsewhere"


def says_no_rule(notice: str) -> bool:
    """Whether a notice says why a search found nothing, which holds for that search alone."""
    return notice.startswith("No rule for")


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
