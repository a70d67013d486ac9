"""`efs`: a few distinct fuzzy rules, each of which chance can't explain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from numpy.random import Generator

from streamefs.miners.efs import slow_columns
from streamefs.miners.efs.notes import low_remainder, synonyms
from streamefs.miners.efs.options import Options
from streamefs.miners.efs.search import Search
from streamefs.miners.protocol import ModelMiner, Revision, Task
from streamefs.rules import Rule
from streamefs.rules.model import Known
from streamefs.rules.values import Ratio
from streamefs.rules.wording import rates
from streamefs.stats.policy import Policy

# The most unproven rules that one search offers for a class.
_UNPROVEN = 2


@dataclass(frozen=True)
class Efs(Options, ModelMiner):
    """A few distinct fuzzy rules that chance can't explain; the default.

    The rules are the terms of one model: link(E[y]) = level + Σ effect × degree. The best single
    conditions and pairs seed NSGA-II on the score and on simplicity. CHC
    tunes the position and width of the best rule's labels. It is kept if it is significant for the size
    of the search and for records that come in runs, each condition adds something, and its effect
    matters. What it explains is then discounted, and the search repeats. Last, each rule is tuned again
    given all the others, and the effects are fitted together.
    """

    @property
    def least_effect(self) -> float:
        return math.log(self.odds_ratio)

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        search, found = Search(self, task, rng, episodes=True), []
        for outcomes in task.models:
            own = [Known(rule) for rule in search.find(outcomes, task.known, self.rules)]
            own += self._episodes(search, outcomes, own)
            found += _revised(search, own, task.known, 0.0) if len(own) > 1 else own
            if not own and not any(k.rule.outcome in outcomes for k in task.known):
                task.notices.append(_why_none(search, outcomes))
        rules = [_noted(search, each.rule.counted(task.table)) for each in found]
        return sorted(rules, key=lambda rule: -abs(rule.wracc))

    def _episodes(self, search: Search, outcomes: Sequence[str], found: list[Known]) -> list[Known]:
        """The score penalises columns that come in runs, but a rule on one may still pass the gate."""
        known = [*search.task.known, *found]
        for outcome in outcomes if len(found) < self.rules else ():
            for each in slow_columns.episodes(search, outcome, known):
                if not each.verdict.fault and not any(search.model.twins(each.rule, k.rule) for k in known):
                    return [Known(each.rule)]
                if each.verdict.passes_if_independent and not (
                    outcome in search.closest and search.closest[outcome].verdict.passes_if_independent
                ):
                    search.closest[outcome] = each
        return []

    def update(
        self, task: Task, tracked: Sequence[Known], watched: Sequence[Known] | None, rng: Generator
    ) -> Revision:
        search = Search(self, task, rng, episodes=False)
        forms = _revised(search, tracked, task.known, Policy.decisive)
        known, found, unproven = [*task.known, *forms], [], []
        for outcomes in task.models:
            standing = sum(each.in_force and each.rule.outcome in outcomes for each in known)
            own = search.find(outcomes, known, self.rules - standing)
            found += [_noted(search, rule) for rule in own]
            if watched is not None and standing + len(own) < self.rules:
                given = [*known, *map(Known, own)]
                taken = {
                    name
                    for k in (*given, *watched)
                    if k.in_force and k.rule.outcome in outcomes
                    for name in k.rule.columns
                }
                for outcome in outcomes:
                    unproven += slow_columns.worth_watching(search, outcome, given, taken)[:_UNPROVEN]
            if not standing and not own:
                task.notices.append(_why_none(search, outcomes))
        return Revision([each.rule for each in forms], found, unproven)


def _revised(search: Search, rules: Sequence[Known], fixed: Sequence[Known], margin: float) -> list[Known]:
    """Backfitting: each rule in turn takes its best form given all the others."""
    known = [*rules, *fixed]
    if any(k.rule.is_graded and k.rule.effect is None for k in known):
        known = search.model.fitted(known)
    for k in range(len(rules)):
        known[k] = known[k]._replace(rule=search.revise(known[k], known[:k] + known[k + 1 :], margin))
    return known[: len(rules)]


def _noted(search: Search, rule: Rule) -> Rule:
    remainder = low_remainder(rule) if rule.counts.total else ()
    return replace(rule, notes=(*synonyms(search.bins, rule), *remainder)).named(search.task.partitions)


def _why_none(search: Search, outcomes: Sequence[str]) -> str:
    names = " or ".join(f'"{outcome}"' for outcome in outcomes)
    failed = [search.closest[outcome] for outcome in outcomes if outcome in search.closest]
    if not failed:
        return f"No rule for {names}: no column sets any of its records apart."
    closest = max(failed, key=lambda proposal: proposal.score)
    rule = closest.rule.counted(search.task.table)
    # A ratio's rows may be rolled-up counts, and its rates show its sums.
    size = "" if isinstance(rule.values, Ratio) else f" in {round(rule.counts.total):,} records"
    closest_was = f"The closest was {rule.brief} ({rates(rule)}), but {closest.verdict.fault}."
    return f"No rule for {names}{size}. {closest_was}"
