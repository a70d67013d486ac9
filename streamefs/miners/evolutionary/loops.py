"""The outer loops that the algorithms share: over the classes, and over a class's uncovered records."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from streamefs.arrays import Ints
from streamefs.miners.evolutionary.objectives import Uncovered
from streamefs.miners.evolutionary.space import RuleSpace
from streamefs.miners.progress import Progress, in_turn, rounds
from streamefs.miners.protocol import Task
from streamefs.rules import Rule


def for_each_class(
    task: Task, columns: int, find: Callable[[str, Progress], Iterable[Rule]], why_none: str
) -> list[Rule]:
    """The rules that `find` gives for each class, the most unusual first; a notice says where none did."""
    if not columns:
        task.notices.append("No column has two different values, so there is no rule.")
        return []
    rules: list[Rule] = []
    for outcome, progress in in_turn(task.classes, task.progress):
        found = list(find(outcome, progress)) if task.table.of_class(outcome).any() else []
        if not found:
            task.notices.append(f'No rule for "{outcome}": {why_none}.')
        rules += [_noted(rule if rule.counts.total else rule.counted(task.table)) for rule in found]
    return sorted(rules, key=lambda rule: (-_unusualness(rule), len(rule.conditions)))


def _noted(rule: Rule) -> Rule:
    if _unusualness(rule) > 0:
        return rule
    return replace(rule, notes=(*rule.notes, "Its class is no more common here than elsewhere."))


def _unusualness(rule: Rule) -> float:
    return rule.counts.hits * rule.counts.total - rule.counts.covered * rule.counts.class_total


def covering(
    space: RuleSpace,
    outcome: str,
    best: Callable[[Uncovered, Progress], Ints],
    flaw: Callable[[Rule], str],
    progress: Progress,
) -> list[Rule]:
    """Iterative rule learning: add the best rule while it has no `flaw` and covers a new record of the class.

    A first rule with a flaw is kept, with the flaw as a note, if it favours the class at all.
    """
    rules: list[Rule] = []
    left = space.table.of_class(outcome)
    searches = rounds(progress)
    while left.any():
        genes = best(Uncovered(space, outcome, ~left), next(searches))
        rule = space.rule(genes, outcome).counted(space.table)
        cover = rule.cover(space.table)
        if not np.any(left & cover) or cover.all():
            break
        if note := flaw(rule):
            return rules or ([replace(rule, notes=(note,))] if _unusualness(rule) > 0 else [])
        rules.append(rule)
        left &= ~cover
    return rules


def confidence_note(confidence: float | None, least: float) -> str:
    if (confidence or 0.0) >= least:
        return ""
    return f"Its confidence is below min_confidence, {least:g}; it is kept as its class's best rule."
