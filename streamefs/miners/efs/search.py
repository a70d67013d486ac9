"""One table's search: find a rule, tune it, test it, discount it, and look again."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Flags, Floats
from streamefs.data.table import Categories
from streamefs.miners.efs.evolution import evolve
from streamefs.miners.efs.gate import Gate, Verdict
from streamefs.miners.efs.items import Items
from streamefs.miners.efs.options import Options
from streamefs.miners.efs.sampling import enough_rows, stratified_sample
from streamefs.miners.protocol import Task
from streamefs.rules import Rule
from streamefs.rules.likeness import are_nested, is_nested
from streamefs.rules.model import Known, RuleModel
from streamefs.rules.rule import jaccard
from streamefs.search.bins import Bins, Term
from streamefs.search.climbing import Scored, best_peak, hill_climb
from streamefs.search.limits import forms_of, sharp_limits, tuned_limits
from streamefs.search.objective import Objective
from streamefs.stats import contrast
from streamefs.stats.policy import Policy
from streamefs.tuning.labels import WIDTH_COST, LabelTuning


@dataclass(frozen=True, eq=False)
class Proposal:
    """A tuned rule, its score, and what the gate says of it."""

    rule: Rule
    score: float
    verdict: Verdict


class Search:
    """The sample, bins and covers that all the searches of one task share."""

    def __init__(self, options: Options, task: Task, rng: Generator, *, episodes: bool) -> None:
        self.options, self.task, self.rng = options, task, rng
        size = options.sample if episodes else min(options.sample, enough_rows(task.table))
        self.model = RuleModel(stratified_sample(task.table, size), task.family)
        self.gate = Gate(options.alpha, options.odds_ratio, len(task.classes), episodes)
        #: By class, the best rule that failed.
        self.closest: dict[str, Proposal] = {}
        self._done = 0.0
        self._inflation: dict[str, Floats] = {}
        self.bins = Bins(self.model.table, interest=self._category_z)

    @cached_property
    def items(self) -> Items:
        return Items(self.bins, self.task.partitions)

    def _tick(self) -> None:
        """A caller cancels the search by raising from here."""
        self.task.progress(self._done)

    def _category_z(self, column: Categories) -> Floats:
        """Each category's largest excess for any class, in standard errors."""
        scores = []
        for outcome in self.task.classes:
            baseline = self.model.baseline(outcome)
            excess, variance = (
                np.bincount(column.codes + 1, each, len(column.names) + 1)[1:]
                for each in (baseline.residuals, baseline.variances)
            )
            scores.append(excess / np.sqrt(variance + 1))
        return np.max(scores, axis=0)  # type: ignore[no-any-return]

    @cached_property
    def halves(self) -> list[Flags]:
        """For each column, a cover of about half the records, which shows how the column behaves in time."""
        return [self.bins.cover([self.bins.halving(c)]) for c in range(len(self.bins.names))]

    @cached_property
    def in_runs(self) -> Flags:
        """By column, whether it comes in runs, as the weather does."""
        baseline = self.model.baseline(self.task.classes[0])
        return np.array([contrast.comes_in_runs(baseline, half) for half in self.halves], np.bool_)

    def objective(self, outcome: str, known: Sequence[Known], start: int = 0) -> Objective:
        """For the records from row `start`, given some rules."""
        if outcome not in self._inflation:
            # A few steps are too short to tell a column that comes in runs from a coincidence.
            self._inflation[outcome] = (
                np.where(self.in_runs, np.inf, 1.0)
                if self.task.is_part
                else np.array(
                    [contrast.inflation(self.model.baseline(outcome), half) for half in self.halves]
                )
            )
        baseline = self.model.baseline(outcome, known, start)
        return Objective(self.bins, baseline, self._inflation[outcome], start)

    def find(self, outcomes: Sequence[str], known: Sequence[Known], most: int) -> list[Rule]:
        """Up to `most` rules for what the known ones don't explain. The classes share one model.

        A significant rule that is refused is discounted too. In a large table, each column may have an effect
        that is too small to matter, and yet outscores a strong rule on few records.
        """
        found: list[Known] = []
        refused: list[Known] = []
        while len(found) < most and len(refused) < len(self.bins.names):
            self._done = (self.task.classes.index(outcomes[0]) + len(found) / most) / len(self.task.classes)
            given = [*known, *found, *refused]
            objectives = {outcome: self.objective(outcome, given) for outcome in outcomes}
            best = self._best(
                objectives, explain=not any(self.model.shares_model(k.rule, outcomes[0]) for k in given)
            )
            if best is None or not best.verdict.passes_if_independent:
                break
            if best.verdict.fault or any(k.in_force and self.model.twins(best.rule, k.rule) for k in given):
                refused.append(Known(best.rule))
            else:
                found.append(Known(best.rule))
            if any(each.rule.is_graded for each in (*found, *refused)):
                fitted = self.model.fitted([*found, *refused, *known])
                found, refused, known = (
                    fitted[: len(found)],
                    fitted[len(found) :][: len(refused)],
                    fitted[len(fitted) - len(known) :],
                )
        return [each.rule for each in found]

    def _best(self, objectives: dict[str, Objective], explain: bool) -> Proposal | None:
        """The best rule that passes the gate, or else the best; even a hopeless one, to `explain` why."""
        peaks = [
            (*peak, outcome) for outcome, each in objectives.items() for peak in self._local_optima(each)
        ]
        # A cover and its complement score alike, and the smaller is the one that stands out.
        peaks.sort(
            key=lambda peak: (-round(peak[0], 6), np.count_nonzero(objectives[peak[2]].cover(peak[1])))
        )
        failed: list[Proposal] = []
        for score, terms, outcome in peaks:
            # A gradual form can gain a little more than the sharp one that was scored.
            if score < -Policy.refuted and (failed or not explain):
                break
            proposal = self.propose(
                objectives[outcome], self._pruned(objectives[outcome], outcome, terms), outcome
            )
            if not proposal.verdict.fault:
                return proposal
            self.closest.setdefault(outcome, proposal)
            failed.append(proposal)
        return failed[0] if failed else None

    def _local_optima(self, objective: Objective) -> list[Scored]:
        """The rule that hill climbing reaches from evolution's best or the best term, and that term."""
        singles = [(score, [term]) for score, term in objective.extensions([], objective.usable)]
        evolved = evolve(objective, self.items, self.options, self.rng, self._tick)
        if not (starts := [*filter(None, [evolved]), *(terms for _, terms in singles)]):
            return []
        best = best_peak(objective, starts, self.options.conditions)
        return [best, *(single for single in singles if single[1] != best[1])]

    def _pruned(self, objective: Objective, outcome: str, terms: Sequence[Term]) -> list[Term]:
        return self.gate.prune(objective, terms, self.model.baseline(outcome, (), objective.rows.start))

    def propose(self, objective: Objective, terms: Sequence[Term], outcome: str) -> Proposal:
        return self._judged(objective, terms, self._tuned(objective, terms, outcome))

    def _tuned(self, objective: Objective, terms: Sequence[Term], outcome: str) -> Rule:
        """Some terms as a rule with tuned labels."""
        tuning = LabelTuning(self.options.tuning, self.options.widths, self._tick)
        forms = [tuned_limits(objective, terms, tuning, self.rng)]
        if any(limit.reach for limit in forms[0].values()):
            forms.append(sharp_limits(objective, terms))
        rules = [Rule(self.bins.conditions_of(terms, limits), outcome) for limits in forms]
        return max(rules, key=lambda rule: operator.sub(*self._gain_and_cost(objective, terms, rule)))

    def _judged(self, objective: Objective, terms: Sequence[Term], rule: Rule) -> Proposal:
        score = operator.sub(*self._gain_and_cost(objective, terms, rule))
        degrees, pooled = (
            self.model.degrees(rule)[objective.rows],
            self.model.baseline(rule.outcome, (), objective.rows.start),
        )
        verdict = self.gate.judge(objective, terms, degrees, rule.gradual_limits, pooled)
        return Proposal(replace(rule, p_value=verdict.p_value), score, verdict)

    def _gain_and_cost(self, objective: Objective, terms: Sequence[Term], rule: Rule) -> tuple[float, float]:
        """By the rule's degrees, as if no column came in runs. `terms` are nearest to its conditions."""
        cost = objective.plain_cost(terms)
        return objective.gain(
            self.model.degrees(rule)[objective.rows]
        ), cost + WIDTH_COST * rule.gradual_limits

    def revise(self, own: Known, others: Sequence[Known], margin: float) -> Rule:
        """The best form of a rule given the others, if its score is higher by a margin; else the rule."""
        rule, terms, start = own.rule, self.bins.terms_of(own.rule.conditions), self.model.row(own.start)
        if terms is None or start == len(self.model.table):
            return rule
        objective = self.objective(rule.outcome, others, start)
        if not math.isfinite(objective.cost(terms)):
            return rule
        climbed = self._pruned(
            objective, rule.outcome, hill_climb(objective, terms, self.options.conditions)[1]
        )
        # A few runs say too little to refute a term that has held on unseen records, so dropping one saves
        # no cost.
        on_runs = margin and self.in_runs[[term.column for term in terms]].any()
        if on_runs and len(climbed) < len(terms):
            gained = objective.gain(objective.cover(climbed)) - objective.gain(objective.cover(terms))
            is_hopeful = gained > Policy.part * margin * max(objective.inflation[t.column] for t in terms)
        else:
            is_hopeful = self._may_improve(objective, rule, terms, climbed, margin)
        if not is_hopeful:
            return rule
        rival = self._tuned(objective, climbed, rule.outcome)
        (new, new_cost), (old, old_cost) = (
            self._gain_and_cost(objective, *each) for each in ((climbed, rival), (terms, rule))
        )
        # A slope that only fits better changes nothing for a reader, and so needs no margin.
        covers = self.model.cover(rival), self.model.cover(rule)
        is_same = rival.columns == rule.columns and jaccard(*covers) >= Policy.same_cover
        needed = 0.0 if is_same and rival.gradual_limits > rule.gradual_limits else margin
        if new - old - (new_cost - old_cost) <= needed:
            return rule
        # The gain comes from the records in which the two forms differ. If those come in runs, it is worth
        # less.
        difference = (self.model.degrees(rival) * 1.0 - self.model.degrees(rule))[objective.rows]
        inflation, saved = contrast.inflation(objective.baseline, difference), old_cost - new_cost
        won = (new - old) / inflation + (min(saved, 0.0) if on_runs else saved)
        # A rule that would turn into a quite different one stands or falls as it is.
        related = self.model.twins(rival, rule) or are_nested(*covers)
        # The new form may repeat another rule only if it merges the two, and both are on the same columns.
        taken = any(
            k.rule.columns != rule.columns or not is_nested(covers[0], covers[1] | self.model.cover(k.rule))
            for k in others
            if k.in_force and self.model.twins(rival, k.rule)
        )
        if won <= needed or not related or taken:
            return rule
        verdict = self._judged(objective, climbed, rival).verdict
        if verdict.fault and not (margin and verdict.unproven):
            return rule
        return replace(rival, effect=rule.effect, p_value=rule.p_value if margin else verdict.p_value)

    def _may_improve(
        self, objective: Objective, rule: Rule, terms: list[Term], climbed: list[Term], margin: float
    ) -> bool:
        """Whether other terms, or limits near the rule's, show a good part of the margin."""
        if {term._replace(limit=0) for term in climbed} != {term._replace(limit=0) for term in terms}:
            return True
        ends = [
            pair
            for c in rule.conditions
            for a, b, d, e in c.trapezoids
            for pair in ((a, b), (d, e))
            if pair[0] is not None
        ]
        if not ends:
            return False
        sharper = objective.gain(objective.cover(climbed)) - objective.gain(
            self.model.degrees(rule)[objective.rows]
        )
        # A rule with a slope must gain the margin on records that may come in runs.
        runs = (
            min(objective.inflation[term.column] for term in terms if term.is_limit)
            if rule.is_graded
            else 1.0
        )
        nearby = forms_of(objective, terms).best_nearby_gain(np.array(ends, np.float64))
        return bool(max(sharper, nearby) > Policy.part * margin * (max(runs, 1.0) if margin else 1.0))
