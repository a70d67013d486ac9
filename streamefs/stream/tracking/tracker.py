"""Follows the rules through one step: tests them, searches, and says what has happened."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamefs.data.spelling import find_name
from streamefs.data.target import HIGH, LOW
from streamefs.metrics import metric_for
from streamefs.metrics.families import BINOMIAL, FAMILIES, POISSON, Family
from streamefs.miners import Miner, ModelMiner
from streamefs.rules import Rule
from streamefs.rules.model import Known, RuleModel
from streamefs.stats import contrast
from streamefs.stats.policy import Policy
from streamefs.stream.events import Event
from streamefs.stream.tracking.discovery import Discovery
from streamefs.stream.tracking.lifecycle import (
    CHANGED,
    CONFIRMED,
    DROPPED,
    EMERGED,
    PINNED,
    STRENGTHENED,
    VANISHED,
    WEAKENED,
    Figures,
    Lifecycle,
    Tracked,
)
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.tracking.sentences import rule_event
from streamefs.stream.tracking.step import Step

# Untested records are collected until they can measure the effect, and their degrees have this share of the
# window's variance. A step of one hour says nothing of a rule on the hour.
_CONTRAST = 1 / 3


class Tracker:
    """One step's work on a registry. `incidents` are as in `Discovery`."""

    def __init__(
        self, registry: Registry, step: Step, miners: Mapping[str, Miner], incidents: Sequence[Known]
    ) -> None:
        self.registry, self.step = registry, step
        self.metric = metric_for(step.target)
        if not self.metric.has_classes:
            # A family only ever gives way to a more general one, so that effects keep their scale.
            registry.family = max(
                registry.family, self.metric.family(step.arrived).name, key=["", *FAMILIES].index
            )
        self.discovery = Discovery(registry, step, miners, incidents)
        least = min(
            (m.least_effect for m in miners.values() if isinstance(m, ModelMiner)),
            default=math.log(Policy.rule_factor),
        )
        self.lifecycle = Lifecycle(
            step.end, step.clock.window.size, least, len(registry.confirmed), step.policy
        )

    @property
    def model(self) -> RuleModel:
        return self.discovery.model

    def update(
        self,
        pins: Mapping[str, Rule | None],
        *,
        search: bool,
        drifted: bool,
        changed: int,
    ) -> list[Event]:
        """`search` says whether the user wants one in this step. `changed` is as in `Discovery.search`."""
        registry, step = self.registry, self.step
        for tracked in registry.rules:
            if tracked.algorithm == PINNED and tracked.status == VANISHED:
                replace(self.lifecycle, now=step.fresh).await_return(tracked)
        registry.retire(step.start)
        self._pin(pins)
        happened = {t: (news, t.ended if news == VANISHED else t.since) for t, news in self._tested() if news}
        dropped = [tracked for tracked, (news, _) in happened.items() if news == DROPPED]
        registry.rules = [tracked for tracked in registry.rules if tracked not in dropped]
        registry.archive += [
            replace(tracked, announced=None)
            for tracked in dropped
            if tracked.listed and tracked.since > step.start
        ]
        registry.drifted |= drifted or changed > 0
        if drifted or changed or registry.changed_at is None:
            registry.changed_at = step.number
        if step.classes and (search or drifted):
            self.discovery.search(drifted=drifted, changed=changed)
        if len(happened) > len(dropped) and registry.searched != step.number:
            self.discovery.measure()
        events = [*self._told(happened)]
        if not step.reader.has_read:
            return events
        self._test_pins()
        return [*events, *self._reworded(), *self._merged()]

    def _tested(self) -> Iterator[tuple[Tracked, str]]:
        """Test each rule on the records that it has not seen: the step's, and any too few before."""
        step, by_start = self.step, dict[int, list[Tracked]]()
        leaving = step.clock.start(step.number + 1)
        for tracked in self.registry.live:
            start = min(max(tracked.untested, step.start), step.fresh)
            steps = step.number + 1 - step.clock.step_of(start)
            if self.discovery.is_paused(tracked):
                tracked.untested = step.end
            # After 1, 2, 3, 4, 6, 8, 12, … steps, so that a record is read only a few times.
            elif start < leaving or not steps % 2 ** max(steps.bit_length() - 2, 0):
                by_start.setdefault(start, []).append(tracked)
        found = {}
        for start, rules in by_start.items():
            model = self.discovery.model_of(step.arrived if start == step.fresh else step.since(start))
            for tracked, evidence in zip(
                rules, self.discovery.evidence(rules, model, start, unseen=True), strict=True
            ):
                is_enough = evidence.spread >= _CONTRAST * tracked.spread
                if (is_enough and tracked.is_informed_by(evidence.information)) or start < leaving:
                    found[tracked] = evidence
        for tracked in (each for each in self.registry.live if each in found):
            yield tracked, self.lifecycle.observe(tracked, found[tracked].effect, found[tracked].information)

    def _pin(self, pins: Mapping[str, Rule | None]) -> None:
        """`pins` has each pinned text's rule, or None if it doesn't fit the records."""
        registry, step = self.registry, self.step
        registry.pins = {text: name for text, name in registry.pins.items() if text in pins}
        registry.rules = [
            t for t in registry.rules if t.algorithm != PINNED or t.id in registry.pins.values()
        ]
        for text, rule in pins.items():
            if rule is not None and text not in registry.pins and step.classes:
                registry.pinned += 1
                # The user wrote it without seeing the window, so all of that is evidence.
                tracked = Tracked.candidate(
                    self._with_class(rule),
                    PINNED,
                    step.start,
                    step.policy.rule_evidence + math.log(len(pins)),
                )
                tracked.id = registry.pins[text] = f"p{registry.pinned}"
                tracked.expected = True
                registry.rules.append(tracked)
                step.reader.read()

    def _test_pins(self) -> None:
        for tracked in self.registry.rules:
            if tracked.algorithm == PINNED:
                p_value = math.exp(contrast.log_tail(self._alone(tracked.rule).z))
                tracked.rule = replace(tracked.rule, p_value=p_value)

    def _alone(self, rule: Rule, given: Sequence[Known] = (), start: int = 0) -> contrast.Evidence:
        return contrast.test(
            self.model.baseline(rule.outcome, given, start), self.model.degrees(rule)[start:]
        )

    def _with_class(self, rule: Rule) -> Rule:
        """The class that the rule names, or else the watched one that it raises most."""
        step = self.step
        if rule.outcome:
            return replace(
                rule, outcome=find_name(rule.outcome, (*step.classes, *step.window.classes)) or rule.outcome
            )
        options = (replace(rule, outcome=outcome) for outcome in step.classes or (HIGH,))
        return max(options, key=lambda option: self._alone(option).independent_effect)

    def _told(self, happened: Mapping[Tracked, tuple[str, int]]) -> Iterator[Event]:
        for tracked, (news, since) in happened.items():
            if news == EMERGED:
                self.registry.name(tracked, self.model, self.step.start)
                tracked.echo = tracked.algorithm != PINNED and self._is_echo(tracked)
            if news != DROPPED:
                told, event = tracked.figures, rule_event(news, tracked, self.step, since)
                if (
                    self._shows(event, tracked, told)
                    and not tracked.echo
                    and not (tracked.expected and news == EMERGED)
                ):
                    yield event
            if news == EMERGED:
                tracked.announced, tracked.expected = tracked.rule, False

    def _shows(self, event: Event, tracked: Tracked, told: Figures) -> bool:
        """Whether the rule's plain figures show an event too, as its effect also moves with other rules."""
        if (
            event.kind not in (STRENGTHENED, WEAKENED, VANISHED)
            or event.before is None
            or event.after is None
        ):
            return True
        family = BINOMIAL if self.metric.has_classes else POISSON
        if event.kind == VANISHED:
            return self._has_faded(family, told, tracked.figures)
        sign = (1 if event.kind == STRENGTHENED else -1) * (-1 if tracked.rule.outcome == LOW else 1)
        if min(event.before, event.after) < 0:
            return sign * (event.after - event.before) > 0
        return bool(
            sign * (family.link(event.after) - family.link(event.before))
            >= math.log(self.step.policy.strength_factor)
        )

    def _has_faded(self, family: Family, told: Figures, now: Figures) -> bool:
        """Whether a rule's distance from the other records has lost a part of what users were told."""
        known = [each for each in (*told, *now) if each is not None]
        if len(known) < 4:
            return True
        levels = family.link(np.array(known)) if min(known) >= 0 else known
        return bool((levels[2] - levels[3]) / ((levels[0] - levels[1]) or 1.0) <= 1 - self.step.policy.part)

    def _is_echo(self, tracked: Tracked) -> bool:
        """Whether a rule only repeats news: another miner's twin, or the mirror of another class's rules."""
        rule, model, others = (
            tracked.rule,
            self.model,
            [t for t in self.registry.live if t is not tracked and t.listed and not t.echo],
        )
        if any(t.announced and t.status == CONFIRMED and model.twins(rule, t.rule) for t in others):
            return True
        # Among many classes each has its own segments, and only a rule on most records is a mere remainder.
        if not self.metric.has_classes or (
            len(model.table.classes) > 2 and model.cover(rule).mean() < self.step.policy.most
        ):
            return False
        start = model.row(tracked.since)

        def clarity(each: Rule) -> tuple[float, int]:
            # On the sharp cover, so that a rule and its complement tie, and the rarer class tells it.
            evidence = contrast.test(
                model.baseline(each.outcome, (), start), model.cover(each)[start:], wander=1.0
            )
            return round(evidence.independent_effect**2 * evidence.spread, 6), -int(
                model.table.of_class(each.outcome).sum()
            )

        rivals = [t for t in others if t.rule.outcome != rule.outcome and t.rule.columns & rule.columns]
        given = [
            Known(replace(t.rule, outcome=rule.outcome, effect=-(t.rule.effect or 0.0)), t.since)
            for t in rivals
            if (t.announced and t.status == CONFIRMED) or clarity(t.rule) > clarity(rule)
        ]
        return bool(given) and self._alone(rule, given, start).independent_z < max(
            self.step.policy.evident, self._alone(rule, (), start).independent_z / 2
        )

    def _reworded(self) -> Iterator[Event]:
        """The events of rules whose cover has changed. In a rule's first window, that is no news."""
        step = self.step
        for tracked in self.registry.confirmed:
            if tracked.announced and tracked.announced != tracked.rule:
                if tracked.found > step.start:
                    tracked.announced = tracked.rule
                elif self.model.likeness(tracked.rule, tracked.announced) < step.policy.same_cover:
                    yield from [rule_event(CHANGED, tracked, step, tracked.since)] * (not tracked.echo)
                    tracked.announced = tracked.rule

    def _merged(self) -> Iterator[Event]:
        """Of two rules of one model that have come to say the same, the older confirmed one stays."""
        own = [t for t in self.registry.live if t.listed and t.algorithm in self.discovery.modelled]
        own.sort(key=lambda tracked: (tracked.status != CONFIRMED, tracked.found))
        for k, twin in enumerate(own if self.registry.searched == self.step.number else ()):
            heir = next(
                (
                    t
                    for t in own[:k]
                    if t.status != VANISHED
                    and t.rule.columns == twin.rule.columns
                    and self.model.twins(t.rule, twin.rule)
                ),
                None,
            )
            if heir is not None and twin.status == CONFIRMED:
                self.lifecycle.end(twin, self.step.start)
                yield from [rule_event(CHANGED, heir, self.step, heir.since, absorbed=twin)] * (not twin.echo)
            elif heir is not None:
                self.registry.rules.remove(twin)
