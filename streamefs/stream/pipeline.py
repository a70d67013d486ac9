"""What happens when a step closes."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.arrays import Json
from streamefs.data.spelling import find_name
from streamefs.data.table import Table, concatenate
from streamefs.data.target import Target
from streamefs.data.weights import weight_notices
from streamefs.errors import InputError, suggestion
from streamefs.metrics import metric_for
from streamefs.miners import ModelMiner
from streamefs.rules import Rule
from streamefs.rules.model import LATEST, Known, RuleModel
from streamefs.rules.parsing import MUTED_ID, bound, parse_rule
from streamefs.stream.alerts import Alerts, Mutes
from streamefs.stream.changes.cube import Segment
from streamefs.stream.changes.detectors import Detectors
from streamefs.stream.changes.drift import Drift
from streamefs.stream.changes.gaps import skipped_steps
from streamefs.stream.changes.incidents import BACK
from streamefs.stream.changes.state import Changes
from streamefs.stream.changes.tracker import IncidentTracker
from streamefs.stream.changes.watch import Watch
from streamefs.stream.events import Event
from streamefs.stream.grouping import grouping_column, with_entities
from streamefs.stream.labels import Labelling
from streamefs.stream.plan import Plan
from streamefs.stream.step import Step, searched
from streamefs.stream.tracking.patterns import RECENT, follow_patterns, relabelled
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.tracking.tracker import Tracker
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import GROUPS
from streamefs.stream.window.panes import Window, times


@dataclass(frozen=True, eq=False)
class Closed:
    """A step as the window hands it over. `unseen` steps hold only warm-up history, and are not shown."""

    number: int
    clock: Clock
    key: str | None
    target: Target | None
    store: Window
    window: Table
    arrived: Table
    warming: bool
    unseen: bool
    partial: bool
    #: Whether the input ended in this step.
    last: bool = False


@dataclass
class Pipeline:
    """Everything that one key's stream has learnt."""

    labels: Labelling = field(default_factory=Labelling)
    changes: Changes = field(default_factory=Changes)
    drift: Drift = field(default_factory=Drift)
    registry: Registry = field(default_factory=Registry)
    alerts: Alerts = field(default_factory=Alerts)

    def close(self, closed: Closed, plan: Plan, detectors: Detectors) -> tuple[Step, list[Event], Mutes]:
        """Watch for changes, look for drift, follow the rules, and choose the events that users get."""
        step = self._prepared(closed, plan)
        pins = dict(zip(plan.settings.pin, _bound(plan.settings.pin, "pinned", step), strict=True))

        known = (*step.window.classes, *self.changes.classes)
        wanted = [find_name(name, known) or name for name in plan.settings.classes]
        segments = {text: rule.conditions for text, rule in pins.items() if rule}
        ids = [text for text in plan.settings.mute if MUTED_ID.fullmatch(text)]
        muted = [
            *filter(None, _bound([text for text in plan.settings.mute if text not in ids], "muted", step))
        ]
        mutes = Mutes(ids, muted, plan.settings.direction, RuleModel(step.window), step)
        events: list[Event] = []
        for number in () if step.cut_short else skipped_steps(self.changes, step.number):
            # Step by step, so that an outage which ends with the gap is told too.
            changed = self._watch(replace(step, number=number, arrived=concatenate([])), wanted, segments)
            events += self.alerts.of_incidents(changed, self.changes.incidents, mutes, unseen=closed.unseen)
        watch = Watch(self.changes, step, wanted, segments)
        incidents = IncidentTracker(watch)
        changed = incidents.update()
        drift = self.drift.update(watch, incidents.drifted, detectors)
        watch.learn()

        happened: list[Event] = []
        if not len(step.arrived.labelled()):
            self.registry.retire(step.start)
        elif step.target is None:
            happened = follow_patterns(self.registry, step, watch, incidents.opened, plan.miners)
        elif watch.summing.target.has_response:
            happened = Tracker(self.registry, step, plan.miners, self._incidents(step), watch.repeats).update(
                pins,
                search=step.number % plan.settings.search_every == 0 or self.registry.searched is None,
                urgent=bool(drift),
                changed=incidents.suspected,
            )

        rules = {tracked.id: tracked.rule for tracked in self.registry.rules}
        events += [
            *self.alerts.of_incidents(changed, self.changes.incidents, mutes, unseen=closed.unseen),
            *self.alerts.of_rules(happened, rules, self.changes.incidents, mutes),
        ]
        return step, [*events, drift] if drift else events, mutes

    def _watch(self, step: Step, wanted: Sequence[str], pins: Mapping[str, Segment]) -> list[Event]:
        watch = Watch(self.changes, step, wanted, pins)
        events = IncidentTracker(watch).update()
        watch.learn()
        return events

    def _prepared(self, closed: Closed, plan: Plan) -> Step:
        notices: list[str] = []
        clock, target = closed.clock, closed.target
        sets = all(isinstance(miner, ModelMiner) for miner in plan.miners.values())
        window = searched(closed.window.expanded(), tuple(plan.settings.kinds), notices, sets=sets)
        if closed.window.weight is None and target is not None and not metric_for(target).has_divisor:
            notices += weight_notices(window)
        partitions = self.labels.fitted_to(window, plan.vocabulary)
        window = relabelled(window, clock.end(closed.number - 1)) if target is None else window.labelled()
        classes = (RECENT,) if target is None else _classes(plan, window, target, notices)
        arrived, grouping = closed.arrived.expanded(), None
        if target is not None and any(name.startswith(GROUPS) for name in closed.window.columns):
            whole = closed.window.expanded().labelled()
            grouping = grouping_column(whole, window, classes, notices)
            window = replace(window, entity=with_entities(whole, grouping).entity)
        seeds = [
            plan.settings.seed,
            abs(closed.number),
            zlib.crc32((closed.key or "").encode(errors="replace")),
        ]
        return Step(
            closed.number,
            clock,
            window,
            with_entities(arrived, grouping),
            closed.store,
            plan.periods,
            partitions,
            target,
            classes,
            plan.policy,
            np.random.default_rng(seeds),
            closed.warming,
            closed.partial,
            closed.partial
            or (closed.last and not np.ptp(times(closed.arrived)[[0, -1]]) if len(closed.arrived) else False),
            tuple(plan.settings.kinds),
            notices,
        )

    def _incidents(self, step: Step) -> list[Known]:
        """The target's incidents, for each class, except those so long that they are rules."""
        clock, outcomes = step.clock, step.classes[: None if metric_for(step.target).has_classes else 1]
        return [
            Known(
                Rule(each.conditions, outcome),
                clock.end(each.start - 1),
                LATEST - 1 if each.stop is None else clock.end(each.stop - 1),
            )
            for each in self.changes.incidents
            if each.metric == str(step.target) and each.reason in ("", BACK)
            if (each.stop or step.number) - each.start < max(step.per_window, 2)
            if each.stop is None or each.stop > step.number - step.per_window
            for outcome in outcomes
        ]

    def open_incidents(self, mutes: Mutes) -> list[Json]:
        """As a snapshot shows them."""
        return [
            replace(
                each.event("spike", each.text, mutes.step.clock), before=each.expected, after=each.value
            ).listed(muted=mutes.hides(each))
            for each in self.changes.open()
            if not each.echo
        ]


def _bound(texts: Sequence[str], what: str, step: Step) -> Iterable[Rule | None]:
    """Rules that the user wrote, as the window spells them; None for one that doesn't fit."""
    for text in texts:
        try:
            yield bound(parse_rule(text), step.window)
        except InputError as error:
            step.notices.append(f'The {what} rule "{text}" doesn\'t fit the records: {error}')
            yield None


def _classes(plan: Plan, table: Table, target: Target, notices: list[str]) -> tuple[str, ...]:
    """The classes to seek rules for, as the window spells them."""
    metric = metric_for(target)
    if not metric.has_response:
        return ()
    present = metric.outcomes(table.classes) if len(table) else table.classes
    if len(present) < 2:
        found = f'only the class "{present[0]}"' if present and metric.has_classes else "no value"
        notices.append(
            f'The target "{target}" has {found} in this window, so there is nothing to tell apart.'
        )
        return ()
    found_as = {name: find_name(name, present) for name in plan.settings.classes}
    notices += [
        f'No record in this window has the class "{name}". {suggestion(name, present)}'
        for name, spelt in found_as.items()
        if spelt is None
    ]
    return (
        tuple(dict.fromkeys(spelt for spelt in found_as.values() if spelt))
        if plan.settings.classes
        else present
    )
