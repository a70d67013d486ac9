"""Turns each closed window into rules and events."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.data.screening import without_identifiers
from streamefs.data.spelling import find_name
from streamefs.data.table import Numbers, Table
from streamefs.data.target import Target
from streamefs.errors import InputError, suggestion
from streamefs.fuzzy import Partition
from streamefs.miners.protocol import EARLIEST, LATEST
from streamefs.rules import Rule
from streamefs.rules.parsing import RULE_ID, bound, parse_rule
from streamefs.rules.rule import jaccard
from streamefs.rules.significance import Outcomes
from streamefs.stream.detectors import Detectors
from streamefs.stream.drift import Cycles, Drift
from streamefs.stream.events import Event
from streamefs.stream.novelty import RECENT, Novelty, Pattern, relabelled
from streamefs.stream.plan import Plan
from streamefs.stream.signals import ERRORS, RATE, Reading, class_readings, readings_of
from streamefs.stream.step import Step
from streamefs.stream.tracked import CONFIRMED, HUNCH, Tracked
from streamefs.stream.tracker import Tracker
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import searchable
from streamefs.stream.witness import Witness


@dataclass
class Analyst:
    """Everything that a stream has learnt: its labels, its rules, and what is usual."""

    tracker: Tracker = field(default_factory=Tracker)
    novelty: Novelty = field(default_factory=Novelty)
    drift: Drift = field(default_factory=Drift)
    cycles: Cycles = field(default_factory=Cycles)
    partitions: dict[str, Partition] = field(default_factory=dict)
    #: The records that the partitions were fitted on, and when they are due again after a drift.
    fitted: int = 0
    refit: int = LATEST
    searched: int = EARLIEST
    #: The confirmed rules whose errors are being watched.
    watched: tuple[Rule, ...] = ()

    @property
    def followed(self) -> list[Tracked | Pattern]:
        """The rules that a snapshot shows."""
        hidden = [
            pattern for pattern in self.novelty.patterns if pattern.cyclic and pattern.status != CONFIRMED
        ]
        shown: list[Tracked | Pattern] = [*self.tracker.roster.rules, *self.novelty.patterns]
        return [each for each in shown if each.status != HUNCH and each not in hidden]

    def prepare(
        self,
        plan: Plan,
        clock: Clock,
        number: int,
        window: Table,
        target: Target | None,
        key: str | None,
        warming: bool,
    ) -> Step:
        """The window as the searches see it."""
        notices: list[str] = []
        table = without_identifiers(searchable(window), notices)
        numeric = {name for name, column in table.columns.items() if isinstance(column, Numbers)}
        if len(table) >= 1.5 * self.fitted or clock.end(number) >= self.refit:
            self.partitions, self.fitted, self.refit = {}, len(table), LATEST
        new = {name: table.columns[name] for name in numeric if len(self.partitions.get(name, ())) < 2}
        kept = {name: partition for name, partition in self.partitions.items() if name in numeric}
        self.partitions = dict(sorted((kept | plan.vocabulary.fit(replace(table, columns=new))).items()))
        classes: tuple[str, ...]
        if target is None:
            table, classes, spoken = relabelled(table, clock.end(number - 1)), (RECENT,), {}
        else:
            table = table.labelled()
            classes, spoken = _classes(plan, table, target, notices), target.spoken(table.classes)
        rng = np.random.default_rng(
            [plan.seed, abs(number), zlib.crc32((key or "").encode(errors="replace"))]
        )
        return Step(number, clock, table, self.partitions, classes, spoken, plan.keys, rng, warming, notices)

    def study(
        self, plan: Plan, witness: Witness, window: Table, target: Target | None, detectors: Detectors
    ) -> list[Event]:
        """Follow the rules and watch for drift, which calls for a search and new labels."""
        step, unfamiliar = witness.step, self.cycles.unfamiliar(witness.step)
        due = step.number - self.searched >= plan.search_every
        watched = without_identifiers(searchable(window), [])
        readings = list(self.drift.read(step, watched))
        events: list[Event] = []
        explained: set[str] = set()
        if target is None:
            explained = self.novelty.columns
            events = self.novelty.update(witness, plan.miners if due else {}, unfamiliar)
            explained |= self.novelty.columns
        elif len(step.newest):
            readings += self._target_readings(plan, witness, target)
            events = self.tracker.update(witness, plan.miners if due else {}, plan.pin)
            explained = self._explained(witness, events)
        else:
            self.tracker.roster.retire()
        drift = self.drift.update(step, readings, detectors, explained, unfamiliar)
        if target is not None and any(event.kind != "spike" for event in events):
            self.drift.forget(target.column)
        if drift and not due:
            if target is None:
                self.novelty.search(witness, plan.miners, unfamiliar)
            else:
                events += self.tracker.search(witness, plan.miners)
        if due or drift:
            self.searched = step.number
        if drift:
            self.partitions, self.refit = plan.vocabulary.fit(watched), step.end + plan.window.size
        return [*events, drift] if drift else events

    def _target_readings(self, plan: Plan, witness: Witness, target: Target) -> Iterator[Reading]:
        """The base rates, and the share of each class that no confirmed rule covers."""
        step, newest = witness.step, witness.step.newest
        # A class that has stopped occurring is still watched.
        before = [name for name in self.tracker.classes if name not in step.table.classes]
        self.tracker.classes = sorted({*before, *(step.classes or step.table.classes)})
        yield from class_readings(target.column, newest.target, self.tracker.classes, step.say)
        rules = tuple(tracked.rule for tracked in self.tracker.roster.live if tracked.status == CONFIRMED)
        if rules != self.watched:
            self.drift.forget(target.column, "share")
        self.watched = rules
        for outcome in sorted({rule.outcome for rule in rules}):
            covers = [
                witness.cover(rule)[step.row(step.fresh) :] for rule in rules if rule.outcome == outcome
            ]
            missed = ~np.logical_or.reduce(covers)[newest.of_class(outcome)]
            # A rule whose segment is away for now, as on a weekday, can't be blamed.
            if len(missed) and all(cover.any() for cover in covers):
                signal = (f"share of {step.say(outcome)} that no rule covers", ERRORS, np.arange(2.0), None)
                yield from readings_of(target.column, missed.view(np.uint8), [signal])

    def _explained(self, witness: Witness, events: list[Event]) -> set[str]:
        """A rule that starts or ends moves the base rate too. That is one change, and the rule's to tell."""
        step = witness.step
        if not (events or self.tracker.unsettled):
            return set()
        rules = [tracked.rule for tracked in self.tracker.roster.rules if tracked.status != HUNCH]
        rules += [spike.rule for spike in self.tracker.spikes]
        outside = ~np.logical_or.reduce([np.zeros(len(step.table), np.bool_), *map(witness.cover, rules)])
        newest = np.arange(len(step.table)) >= step.row(step.fresh)
        for outcome in step.classes:
            plain = Outcomes.of(step.table.of_class(outcome), None)
            tests = [plain.test(side, outside) for side in (newest, ~newest)]
            if any(test.z > 3 and test.log_odds > math.log(1.25) for test in tests):
                return {ERRORS}
        return {ERRORS, RATE}


def _classes(plan: Plan, table: Table, target: Target, notices: list[str]) -> tuple[str, ...]:
    """The classes to search for, as the window spells them."""
    if len(table.classes) < 2:
        found = f'only the class "{table.classes[0]}"' if table.classes else "no value"
        notices.append(
            f'The target "{target}" has {found} in this window, so there is nothing to tell apart.'
        )
        return ()
    found_as = {name: find_name(name, table.classes) for name in plan.classes}
    notices += [
        f'No record in this window has the class "{name}". {suggestion(name, table.classes)}'
        for name, spelt in found_as.items()
        if spelt is None
    ]
    return (
        tuple(dict.fromkeys(spelt for spelt in found_as.values() if spelt)) if plan.classes else table.classes
    )


def is_muted(rule: Rule, name: str | None, mute: tuple[str, ...], witness: Witness) -> bool:
    """Whether a rule is muted by its id, or is a twin, a narrower form or the mirror of a muted text."""
    for text in mute:
        if RULE_ID.fullmatch(text):
            if text == name:
                return True
            continue
        try:
            muted = bound(parse_rule(text), witness.step.table)
        except InputError as error:
            witness.step.notices.append(f'The muted rule "{text}" doesn\'t fit the records: {error}')
            continue
        own = bool(muted.outcome and find_name(muted.outcome, [rule.outcome]))
        if (
            not own
            and rule.columns <= muted.columns
            and jaccard(witness.cover(rule), ~witness.cover(muted)) >= 0.8
        ):
            return True
        if own or not muted.outcome:
            muted = replace(muted, outcome=rule.outcome)
            if witness.twins(rule, muted) or (
                muted.columns <= rule.columns and witness.contained(rule, muted) >= 0.8
            ):
                return True
    return False
