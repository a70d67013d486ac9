"""Searches for new rules and better forms, and takes what they find as candidates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamefs import miners
from streamefs.miners import Miner, ModelMiner, Task
from streamefs.rules import Condition, Rule
from streamefs.rules.likeness import are_nested
from streamefs.rules.model import EARLIEST, LATEST, Known, RuleModel
from streamefs.rules.wording import says_no_rule
from streamefs.stats import contrast
from streamefs.stats.contrast import Evidence
from streamefs.stream.step import Step
from streamefs.stream.tracking.lifecycle import CANDIDATE, CONFIRMED, PINNED, Tracked
from streamefs.stream.tracking.registry import Registry

#: The most rules that are tracked for a published miner.
MOST_TRACKED = 50
_MOST_UNLISTED, _REMEMBERED_SEARCHES = 6, 5
# The whole window is searched when this share of it is new. After each search that changed no rule, one more
# such share is awaited, up to that many.
_RENEWED, _MOST_SHARES = 0.25, 4


@dataclass(frozen=True, eq=False)
class Discovery:
    """One step's searches. `incidents` are the target's, except those that have become the new normal."""

    registry: Registry
    step: Step
    model: RuleModel
    miners: Mapping[str, Miner]
    incidents: Sequence[Known]

    @cached_property
    def passed(self) -> list[Known]:
        """The incidents that can't become a rule: those that are over, and those of the whole stream."""
        return [k for k in self.incidents if k.stop < self.step.end or not k.rule.conditions]

    def disturbing(self, tracked: Tracked, start: int) -> tuple[Known, ...]:
        """The incidents of other segments from a time on, whose records would hide a rule's effect."""
        own, lately = self.model.cover(tracked.rule), (k for k in self.incidents if k.stop > start)
        return tuple(k for k in lately if k.rule.conditions and not are_nested(own, self.model.cover(k.rule)))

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

    def search(self, *, urgent: bool, changed: int) -> None:
        """Search where there is a reason to.

        An `urgent` search is of the whole window, because something has happened to a rule or a column.
        If some segment has been `changed` for a number of steps, those steps are searched.
        """
        registry, step = self.registry, self.step
        recent, before = step.clock.end(step.number - changed), self._forms()
        # A rule that has just begun is diluted in the whole window, unless its steps are most of that.
        diluted = _RENEWED * len(step.window) < step.row(recent) < len(step.window)
        # Unless it is thorough, a search leaves the rules that have held for a window as they are.
        thorough = urgent or changed > 0 or self._is_new_window()
        whole = urgent or self._is_due() or (changed > 0 and not diluted)
        for name, miner in self.miners.items():
            if not isinstance(miner, ModelMiner):
                self._search_published(name, miner)
                continue
            if diluted:
                found = miner.update(self._task(name, recent), (), None, step.rng).found
                whole |= bool(self._admit(found, name, listed=True))
            if whole:
                self._search_whole(name, miner, thorough=thorough)
        if whole:
            registry.searched, registry.why_none = step.number, list(filter(says_no_rule, step.notices))
            registry.idle_searches = registry.idle_searches + 1 if self._forms() == before else 0
            young = [t for t in registry.live if t.listed and self._is_young(t)]
            self.measure(None if thorough or not registry.idle_searches else young)
        elif not registry.listed:
            step.notices.extend(notice for notice in registry.why_none if notice not in step.notices)

    def _is_young(self, tracked: Tracked) -> bool:
        """Whether it has yet to hold for a window as a confirmed rule, counted from when it was found."""
        return tracked.found > self.step.start or tracked.status == CANDIDATE

    def _is_new_window(self) -> bool:
        """True in one search for each window's length of steps."""
        searched, step = self.registry.searched, self.step
        return searched is None or searched // step.per_window != step.number // step.per_window

    def _forms(self) -> list[tuple[Condition, ...]]:
        return [tracked.rule.conditions for tracked in self.registry.listed]

    def _is_due(self) -> bool:
        registry, step = self.registry, self.step
        # A candidate that came from a few records soon has enough for a better form.
        if (
            registry.searched is None
            or step.partial
            or any(t.listed and t.status == CANDIDATE and t.found == step.fresh for t in registry.rules)
        ):
            return True
        size, last = len(step.window), step.clock.end(registry.searched)
        # Half of the next step counts too, so that the step nearest to the share is taken.
        renewed = size - step.row(last) + (size - step.row(step.fresh)) / 2
        # A window that is still filling can show rules that were too faint before.
        settled = step.row(step.clock.start(step.number + 1)) > 0
        settled &= all(
            t.status == CONFIRMED and t.leading.evidence < step.policy.refuted for t in registry.listed
        )
        return renewed >= _RENEWED * size * (min(1 + registry.idle_searches, _MOST_SHARES) if settled else 1)

    def _task(self, algorithm: str, start: int, without: Sequence[Tracked] = ()) -> Task:
        step, returned = self.step, tuple(self.registry.returned.get(algorithm, ()))
        table, known = step.window[step.row(start) :], tuple(self.known(start, without))
        notices = step.notices if start == step.start else []
        return Task(
            table,
            step.classes,
            step.partitions,
            known,
            returned,
            notices,
            is_part=start > step.start,
            family=self.model.family,
        )

    def _search_whole(self, algorithm: str, miner: ModelMiner, *, thorough: bool) -> None:
        own = [t for t in self.registry.live if t.algorithm == algorithm]
        # A rule whose effect may be changing keeps its form until that is decided. If half a window has
        # not decided it, the cause may well be a limit that has moved.
        middle = (self.step.start + self.step.end) // 2
        listed = [t for t in own if t.listed and not middle < t.suspected < LATEST and not self.is_paused(t)]
        listed = [t for t in listed if thorough or self._is_young(t) or not t.is_steady]
        unlisted = [t.known for t in own if not t.listed]
        task, watched = (
            self._task(algorithm, self.step.start, listed),
            unlisted if len(unlisted) < _MOST_UNLISTED else None,
        )
        revision = miner.update(task, [t.known for t in listed], watched, self.step.rng)
        for tracked, form in zip(listed, revision.forms, strict=True):
            if tracked.status == CANDIDATE and not self.model.twins(form, tracked.rule):
                # The new form has seen the records that the old one was tested on.
                tracked.proof = replace(tracked.proof, evidence=0.0, score=0.0, information=0.0)
            tracked.rule = replace(form, notes=tracked.rule.notes if form == tracked.rule else ())
        self._admit(revision.found, algorithm, listed=True)
        self._admit(revision.unproven, algorithm, listed=False)

    def _search_published(self, algorithm: str, miner: Miner) -> None:
        found = miners.run(miner, self._task(algorithm, self.step.start), self.step.rng)
        own = [t.rule for t in self.registry.live if t.algorithm == algorithm]
        standing, same = len(own), self.step.policy.same_cover
        for rule in found[:MOST_TRACKED]:
            if (
                rule.counts.covered
                and len(own) < MOST_TRACKED
                and all(self.model.likeness(rule, old) < same for old in own)
            ):
                own.append(rule)
        self._admit(own[standing:], algorithm, listed=True)
        if len(found) > MOST_TRACKED:
            self.step.notices.append(
                f"{algorithm} found {len(found):,} rules; the first {MOST_TRACKED} are tracked."
            )
        returned = self.registry.returned.setdefault(algorithm, [])
        returned[:] = [*returned, tuple(found[:MOST_TRACKED])][-_REMEMBERED_SEARCHES:]

    def _admit(self, rules: Sequence[Rule], algorithm: str, *, listed: bool) -> list[Tracked]:
        step, registry, admitted = self.step, self.registry, []
        for rule in rules:
            # The rules of one search share a step's budget, but for what a gate has already done.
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
                if twin.needed - twin.proof.evidence < needed:
                    tracked.proof, tracked.needed = twin.proof, twin.needed
            tracked.listed, tracked.expected = listed, step.warming
            tracked.since = self._onset(tracked) if listed else EARLIEST
            if listed:
                registry.name(tracked, self.model, step.start)
            registry.rules.append(tracked)
            admitted.append(tracked)
        if admitted:
            self.measure(admitted)
        return admitted

    def _onset(self, tracked: Tracked) -> int:
        """The start of the step from which a rule holds, if that fits decisively better than all along."""
        step, rule = self.step, tracked.rule
        baseline = self.model.baseline(rule.outcome, self.given(tracked, step.start))
        backs = np.unique(np.geomspace(1, max(step.per_window - 1, 1), 24).astype(int)).tolist()
        starts = [step.start, *(step.clock.end(step.number - back) for back in reversed(backs))]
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

    def measure(self, rules: Sequence[Tracked] | None = None) -> None:
        """Fit the effects together, and note what the window shows of some rules, or of all."""
        step, registry, model = self.step, self.registry, self.model
        groups = [registry.terms(self.modelled, step.start)]
        groups += [
            [t for t in registry.live if t.algorithm == name]
            for name in self.miners
            if name not in self.modelled
        ]
        for group in groups:
            fitted = model.fitted([*(tracked.known for tracked in group), *self.passed])
            for tracked, each in zip(group, fitted, strict=False):
                tracked.rule = each.rule
        for tracked in registry.live if rules is None else rules:
            if tracked.is_steady and not self.is_paused(tracked):
                start = step.after_onset(tracked.since)
                evidence = self.evidence(tracked, model, start, model.row(start))
                effect = evidence.effect if evidence.information else evidence.independent_effect
                # A candidate is held to what it was found with. A listed one may have only just begun, so
                # its claim can grow; an unlisted one waits long, and would be held to its luckiest window.
                if tracked.status == CANDIDATE and tracked.algorithm != PINNED and tracked.effect:
                    effect = max(effect, tracked.effect) if tracked.listed else tracked.effect
                if evidence.information or tracked.status == CANDIDATE:
                    tracked.effect, tracked.spread, tracked.wander = effect, evidence.spread, evidence.wander

    def evidence(
        self, tracked: Tracked, model: RuleModel, start: int, first: int = 0, wander: float | None = None
    ) -> Evidence:
        """The lesser of a rule's effect beside the others, and its effect alone, which is how users check it.

        It is of the model's records from the row `first`, which begin at the time `start`.
        """
        if first >= len(model.table):
            return Evidence()
        rule, given, skipped = tracked.rule, self.given(tracked, start), self.disturbing(tracked, start)
        tests = [
            contrast.test(
                model.baseline(rule.outcome, known, first, skipped),
                model.degrees(rule)[first:],
                wander=wander,
            )
            for known in ([given, ()] if given else [()])
        ]
        least = min(tests, key=lambda evidence: evidence.effect)
        return replace(least, spread=tests[0].spread, wander=tests[0].wander)
