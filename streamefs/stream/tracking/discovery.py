"""Searches for new rules and better forms, and takes what they find as candidates."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streamefs import miners
from streamefs.data.table import Table
from streamefs.metrics.families import FAMILIES
from streamefs.miners import Miner, ModelMiner, Task
from streamefs.miners.efs import tuned_labels
from streamefs.rules import Counts, Rule
from streamefs.rules.likeness import are_nested, is_nested
from streamefs.rules.model import EARLIEST, LATEST, Known, RuleModel, Test
from streamefs.rules.wording import says_no_rule
from streamefs.stats import contrast
from streamefs.stats.contrast import Evidence
from streamefs.stream.tracking import schedule
from streamefs.stream.tracking.lifecycle import CANDIDATE, CONFIRMED, PINNED, Tracked
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.tracking.step import Step

#: The most rules that are tracked for a published miner.
MOST_TRACKED = 50
# Rules are measured and tested on an even sample of so many rows of a window or a step.
_MOST_ROWS = 100_000
# Up to so many steps are tried as a rule's onset, the recent ones more densely.
_ONSETS = 24


@dataclass(frozen=True, eq=False)
class Discovery:
    """One step's searches. `incidents` are the target's, except those that have become the new normal."""

    registry: Registry
    step: Step
    miners: Mapping[str, Miner]
    incidents: Sequence[Known]
    _fitted: set[tuple[Known, ...]] = field(default_factory=set)

    @cached_property
    def model(self) -> RuleModel:
        """Of the window."""
        return self.model_of(self.step.window)

    def model_of(self, table: Table) -> RuleModel:
        return RuleModel(table.thinned(_MOST_ROWS), FAMILIES.get(self.registry.family))

    @cached_property
    def passed(self) -> list[Known]:
        """The incidents that can't become a rule: those that are over, and those of the whole stream."""
        return [k for k in self.incidents if k.stop < self.step.end or not k.rule.conditions]

    @cached_property
    def modelled(self) -> list[str]:
        return [name for name, miner in self.miners.items() if isinstance(miner, ModelMiner)]

    def is_paused(self, tracked: Tracked) -> bool:
        """While the whole stream has an incident, its records say nothing of confirmed rules."""
        return tracked.status == CONFIRMED and any(
            k.stop >= self.step.end and not k.rule.conditions for k in self.passed
        )

    def known(self, start: int, without: Sequence[Tracked] = ()) -> list[Known]:
        """What is already explained in the records from a time on."""
        return [
            *self.registry.known(self.modelled, start, without),
            *(k for k in self.passed if k.stop > start),
        ]

    def given(self, tracked: Tracked, start: int) -> list[Known]:
        """What a rule is judged beside: the rest of its model, or nothing."""
        return self.known(start, [tracked]) if tracked.algorithm in self.modelled else []

    def search(self, *, drifted: bool, changed: int) -> None:
        """Search where there is a reason to.

        If a column has `drifted`, the whole window is searched.
        If some segment has been `changed` for a number of steps, those steps are searched.
        """
        registry, step = self.registry, self.step
        recent = step.clock.end(step.number - changed)
        diluted = changed > 0 and schedule.is_diluted(step, recent)
        whole = drifted or schedule.is_due(registry, step) or (changed > 0 and not diluted)
        for name, miner in self.miners.items():
            if not isinstance(miner, ModelMiner):
                self._search_published(name, miner)
                continue
            if diluted:
                whole |= self._search_since(name, miner, recent)
            if whole:
                self._search_whole(name, miner, thorough=changed > 0)
        registry.drifted = False
        if whole:
            registry.searched, registry.why_none = step.number, list(filter(says_no_rule, step.notices))
            self.measure()
            for name in self.modelled:
                rules = [t.rule for t in registry.live if t.listed and t.algorithm == name]
                step.found[name] = [replace(rule, counts=Counts()) for rule in rules]
                registry.labels[name] = tuned_labels(step.reader.partitions, rules)
        elif not registry.listed:
            step.notices.extend(notice for notice in registry.why_none if notice not in step.notices)

    def _task(self, algorithm: str, start: int, without: Sequence[Tracked] = ()) -> Task:
        step = self.step
        table, known = step.window[step.row(start) :], tuple(self.known(start, without))
        notices = step.notices if start == step.start else []
        return Task(
            table,
            step.classes,
            step.reader.partitions,
            known,
            notices,
            is_part=start > step.start,
            family=FAMILIES.get(self.registry.family),
            memory=self.registry.memory.get(algorithm, {}),
            drifted=self.registry.drifted,
        )

    def _search_since(self, algorithm: str, miner: ModelMiner, start: int) -> bool:
        """Search the steps of a change. True if that has found a rule, or a better form of one.

        The candidates that were found in them are revised on them, as the window would dilute their effect.
        """
        own = (t for t in self.registry.live if t.algorithm == algorithm and t.listed)
        young = [t for t in own if t.status == CANDIDATE and t.found > start]
        rules = [Known(t.rule) for t in young]
        revision = miner.update(self._task(algorithm, start, young), rules, None, self.step.rng)
        self._take_forms(young, revision.forms)
        is_revised = revision.forms != [each.rule for each in rules]
        return bool(self._admit(revision.found, algorithm, listed=True)) or is_revised

    def _search_whole(self, algorithm: str, miner: ModelMiner, *, thorough: bool) -> None:
        self._fit()
        own = [t for t in self.registry.live if t.algorithm == algorithm]
        # A rule whose effect may be changing keeps its form until that is decided. If half a window has
        # not decided it, the cause may well be a limit that has moved.
        middle = (self.step.start + self.step.end) // 2
        listed = [t for t in own if t.listed and not middle < t.suspected < LATEST and not self.is_paused(t)]
        listed = [t for k, t in enumerate(listed) if thorough or schedule.is_revised(t, k, self.step)]
        task = self._task(algorithm, self.step.start, listed)
        unlisted = [t.known for t in own if not t.listed]
        revision = miner.update(task, [t.known for t in listed], unlisted, self.step.rng)
        self._take_forms(listed, revision.forms)
        self._admit(revision.found, algorithm, listed=True)
        self._admit(revision.unproven, algorithm, listed=False)

    def _take_forms(self, rules: Sequence[Tracked], forms: Sequence[Rule]) -> None:
        for tracked, form in zip(rules, forms, strict=True):
            if tracked.status == CANDIDATE and not self.model.twins(form, tracked.rule):
                # The new form has seen the records that the old one was tested on.
                tracked.proof = replace(tracked.proof, evidence=0.0, score=0.0, information=0.0)
            tracked.is_tuned = form == tracked.rule and tracked.found <= self.step.start
            # A condition that stays keeps its label's name.
            old = {each: each for each in tracked.rule.conditions}
            conditions = tuple(old.get(each, each) for each in form.conditions)
            notes = tracked.rule.notes if form == tracked.rule else ()
            tracked.rule = replace(form, conditions=conditions, notes=notes)

    def _search_published(self, algorithm: str, miner: Miner) -> None:
        registry, step, same = self.registry, self.step, self.step.policy.same_cover
        result = miners.search(miner, self._task(algorithm, step.start), step.rng)
        found = step.found[algorithm] = result.rules
        registry.labels[algorithm], registry.memory[algorithm] = result.labels, result.memory
        worded = {_wording(rule): rule for rule in found}
        for tracked in (t for t in registry.live if t.algorithm == algorithm):
            # A rule that is found again in the same words follows its labels, as tuning moves them.
            if (new := worded.get(_wording(tracked.rule))) and self.model.likeness(new, tracked.rule) >= same:
                tracked.rule = replace(tracked.rule, conditions=new.conditions)
        own = [t.rule for t in registry.live if t.algorithm == algorithm]
        standing = len(own)
        for rule in found[:MOST_TRACKED]:
            if (
                rule.counts.covered
                and len(own) < MOST_TRACKED
                and all(self.model.likeness(rule, old) < same for old in own)
            ):
                own.append(rule)
        if admitted := self._admit(own[standing:], algorithm, listed=True):
            self.measure(admitted)
        if len(found) > MOST_TRACKED:
            self.step.notices.append(
                f"{algorithm} found {len(found):,} rules; the first {MOST_TRACKED} are tracked."
            )

    def _admit(self, rules: Sequence[Rule], algorithm: str, *, listed: bool) -> list[Tracked]:
        step, registry, admitted = self.step, self.registry, []
        for rule in rules:
            # The rules of one search share a step's error budget. Those that passed the miner's own test at
            # the level `alpha` have that much less to prove.
            gate = (
                getattr(self.miners[algorithm], "alpha", 1.0)
                if listed and algorithm in self.modelled
                else 1.0
            )
            needed = max(step.policy.rule_evidence + math.log(len(rules) * gate), step.policy.refuted)
            tracked = Tracked.candidate(rule, algorithm, step.end, needed)
            twin = next((t for t in registry.live if not t.listed and self.model.twins(rule, t.rule)), None)
            if twin is not None and not listed:
                continue
            if twin is not None:
                registry.rules.remove(twin)
            tracked.listed, tracked.expected = listed, step.warming
            tracked.since = self._onset(tracked) if listed else EARLIEST
            if listed:
                registry.name(tracked, self.model, step.start)
            registry.rules.append(tracked)
            admitted.append(tracked)
        return admitted

    def _onset(self, tracked: Tracked) -> int:
        """The start of the step from which a rule holds, if that fits decisively better than all along."""
        step, rule = self.step, tracked.rule
        baseline = self.model.baseline(rule.outcome, self.given(tracked, step.start))
        backs = {int(max(step.per_window - 1, 1) ** (k / (_ONSETS - 1))) for k in range(_ONSETS)}
        starts = [step.start, *(step.clock.end(step.number - back) for back in sorted(backs, reverse=True))]
        sums = contrast.later_scores(
            baseline, self.model.degrees(rule), np.array([self.model.row(s) for s in starts])
        )
        fits = np.maximum(sums[0], 0) ** 2 / (2 * sums[1] + 1e-9)
        inflation = contrast.test(baseline, self.model.degrees(rule)).inflation
        return (
            starts[int(fits.argmax())]
            if fits.max() - fits[0] > step.policy.decisive * inflation
            else EARLIEST
        )

    def _fit(self) -> None:
        """Fit each miner's effects together, unless this step has done so for the same rules."""
        step, registry = self.step, self.registry
        groups = [registry.terms(self.modelled, step.start)]
        groups += [
            [t for t in registry.live if t.algorithm == name]
            for name in self.miners
            if name not in self.modelled
        ]
        for group in groups:
            if (terms := tuple(tracked.known for tracked in group)) not in self._fitted:
                self._fitted.add(terms)
                for tracked, each in zip(group, self.model.fitted([*terms, *self.passed]), strict=False):
                    tracked.rule = each.rule

    def measure(self, rules: Sequence[Tracked] | None = None) -> None:
        """Fit the effects together, and note what the window shows of some rules, or of all."""
        step, registry, model = self.step, self.registry, self.model
        self._fit()
        steady = [
            t for t in (registry.live if rules is None else rules) if t.is_steady and not self.is_paused(t)
        ]
        starts = {tracked: max(step.after_onset(tracked.since), step.start) for tracked in steady}
        for start in dict.fromkeys(starts.values()):
            own = [tracked for tracked in steady if starts[tracked] == start]
            for tracked, evidence in zip(
                own, self.evidence(own, model, start, model.row(start)), strict=True
            ):
                effect = evidence.effect if evidence.information else evidence.independent_effect
                # A candidate is tested for the effect that it was found with. A listed one may have only just
                # begun, so that effect may grow. An unlisted one is measured many times, and would end up
                # with the effect of its luckiest window.
                if tracked.status == CANDIDATE and tracked.algorithm != PINNED and tracked.effect:
                    effect = max(effect, tracked.effect) if tracked.listed else tracked.effect
                if evidence.information or tracked.status == CANDIDATE:
                    tracked.effect, tracked.spread, tracked.wander = effect, evidence.spread, evidence.wander

    def _outer(self, tracked: Tracked, model: RuleModel) -> list[Known]:
        """The shorter rules of a published miner that one of its rules lies inside, and so has to add to."""
        rule, columns = tracked.rule, tracked.rule.columns
        own = (t for t in self.registry.live if t.algorithm == tracked.algorithm != PINNED)
        shorter = (t for t in own if t.rule.outcome == rule.outcome and t.rule.columns < columns)
        return [t.known for t in shorter if is_nested(model.cover(rule), model.cover(t.rule))]

    def evidence(
        self, rules: Sequence[Tracked], model: RuleModel, start: int, first: int = 0, *, unseen: bool = False
    ) -> list[Evidence]:
        """Each rule's test beside the other rules or alone, whichever shows the lesser effect.

        It is of the model's records from the row `first`, which begin at the time `start`. `unseen` records
        are too few to estimate the dispersion between moments, so the window's estimate is used if there is
        one.
        """
        terms, tests = {t: t.known for t in self.registry.terms(self.modelled, start)}, []
        passed = [k for k in self.passed if k.stop > start]
        incidents = [k for k in self.incidents if k.stop > start and k.rule.conditions]
        for tracked in rules:
            rule, wander = tracked.rule, tracked.wander if unseen and tracked.spread else None
            # The records of another segment's incident would hide its effect.
            skipped = [k for k in incidents if not are_nested(model.cover(rule), model.cover(k.rule))]
            if tracked.algorithm in self.modelled:
                given = [*(k for t, k in terms.items() if t is not tracked), *passed]
            else:
                given = self._outer(tracked, model)
            views = [given, []] if given else [[]]
            tests.append([Test(rule, each, skipped, wander) for each in views])
        results = iter(model.test([each for own in tests for each in own], first))
        found = [[next(results) for _ in own] for own in tests]
        return [
            min(own, key=lambda each: each.effect)._replace(spread=own[0].spread, wander=own[0].wander)
            for own in found
        ]


def _wording(rule: Rule) -> Hashable:
    """What a rule says, whatever its labels mean."""
    return rule.outcome, tuple((c.column, c.wording, c.hedge) if c.wording else c for c in rule.conditions)
