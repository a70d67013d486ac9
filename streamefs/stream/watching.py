"""What happens to the changes when a step closes: in one stream, or in all keys together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from streamefs.arrays import Json
from streamefs.data.periods import MAINTENANCE, MARK
from streamefs.data.spelling import find_name
from streamefs.data.table import Table, concatenate
from streamefs.rules import Condition, Rule
from streamefs.rules.model import LATEST, Known
from streamefs.stream.alerts import Mutes, bound_rules, incident_entry, incident_events
from streamefs.stream.changes.account import Account
from streamefs.stream.changes.gaps import next_busy_step, skipped_steps
from streamefs.stream.changes.incidents import BACK, Incident
from streamefs.stream.changes.state import Changes
from streamefs.stream.changes.tracker import IncidentTracker
from streamefs.stream.changes.watch import Watch
from streamefs.stream.drift.detectors import Detectors
from streamefs.stream.drift.tracker import Drift
from streamefs.stream.events import Event
from streamefs.stream.keys import Key
from streamefs.stream.plan import Plan
from streamefs.stream.step import NewRecords
from streamefs.stream.tracking.step import Step
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.timing import Timing


@dataclass(frozen=True, eq=False)
class Seen:
    """What a step has shown. `events` and `incidents` are by the key whose own they are, or None."""

    tracker: IncidentTracker
    events: dict[Key, list[Event]]
    incidents: dict[Key, list[Json]]
    has_drifted: bool
    notices: list[str]
    #: The maintenance and marks since the last step that closed.
    periods: tuple[Json, ...]
    #: The drift table, until a result has taken it.
    tables: list[Json]

    def segment_in(self, incident: Incident, key: Key) -> tuple[Condition, ...] | None:
        """An incident's segment among one key's records; None if it has none of them."""
        keys = self.tracker.watch.step.keys
        own = [each for each in incident.conditions if keys and each.column == keys.column]
        if all(each.degree(key) for each in own):
            return tuple(each for each in incident.conditions if each not in own)
        return None

    def segments(self, key: Key) -> dict[str, Rule]:
        """By id, the segments of a key's own open incidents, the newest first."""
        is_pooled, leads = self.tracker.watch.step.keys is not None, self.tracker.state.leads()
        own = (
            (lead, self.segment_in(lead, key)) for lead in leads[::-1] if lead.owner == key or not is_pooled
        )
        return {lead.name: Rule(conditions, "") for lead, conditions in own if conditions}

    def known(self, step: Step, key: Key, outcomes: Sequence[str]) -> Iterator[Known]:
        """A target's incidents in a key, for each class, except those so long that they are rules."""
        for each in self.tracker.state.incidents:
            stop = step.number if each.stop is None else each.stop
            is_brief = stop - each.start < max(step.per_window, 2) and stop > step.number - step.per_window
            is_own = each.metric == str(step.target) and each.reason in ("", BACK)
            if is_own and is_brief and (conditions := self.segment_in(each, key)) is not None:
                end = LATEST - 1 if each.stop is None else step.clock.end(each.stop - 1)
                yield from (
                    Known(Rule(conditions, name), step.clock.end(each.start - 1), end) for name in outcomes
                )


@dataclass
class Watching:
    changes: Changes = field(default_factory=Changes)
    drift: Drift = field(default_factory=Drift)

    def next_busy_step(self, clock: Clock, plan: Plan, empty: range, active: int) -> int:
        return next_busy_step(
            self.changes, Timing(clock, plan.periods, self.changes.shift), plan.policy, empty, active
        )

    def close(
        self,
        step: NewRecords,
        spelling: Table,
        lately: Table,
        plan: Plan,
        detectors: Detectors,
        *,
        unseen: bool,
    ) -> Seen:
        """Follow and open incidents, look for drift, and learn.

        The user's rules are spelt by one table, and compared on the records of `lately`.
        """
        settings, notices, state = plan.settings, list[str](), self.changes
        pinned = zip(settings.pin, bound_rules(settings.pin, "pinned", spelling, []), strict=True)
        pins = {text: rule.conditions for text, rule in pinned if rule}
        mutes = Mutes.of(settings.mute, spelling, lately, step.policy, [])
        [*bound_rules(step.periods.segments if len(spelling) else (), "maintenance", spelling, notices)]
        wanted = [find_name(name, (*lately.classes, *state.classes)) or name for name in settings.classes]
        events: dict[Key, list[Event]] = {}
        shown = step.number - 1 if state.last is None else state.last
        # Step by step through a gap, so that an outage which ends with it is told too.
        for number in (*(() if step.cut_short else skipped_steps(state, step.number)), step.number):
            own = (
                step
                if number == step.number
                else replace(step, number=number, arrived=concatenate([]), backfill=None)
            )
            tracker = IncidentTracker(watch := Watch(state, own, wanted, pins))
            tracker.update()
            for lead, event in incident_events(watch, tracker.ended, mutes, shown, unseen=unseen):
                events.setdefault(lead.owner, []).append(event)
            drift, table = self.drift.update(watch, tracker.drifted, detectors, plan.reference)
            watch.learn()
        if drift:
            events.setdefault(step.keys.only if step.keys else None, []).append(drift)
        incidents: dict[Key, list[Json]] = {}
        for account in (Account(watch, lead, shown) for lead in state.leads()):
            if not account.was_told_on_arrival:
                incidents.setdefault(account.lead.owner, []).append(incident_entry(account, mutes))
        clock = step.clock
        periods = tuple(
            {
                "name": each.name,
                "kind": each.kind,
                "start": clock.show(start),
                "end": clock.show(end) if end > start else None,
            }
            for each, start, end in watch.summing.timing.marked(
                clock.end(shown), clock.end(step.number), MAINTENANCE, MARK
            )
        )
        return Seen(tracker, events, incidents, drift is not None, notices, periods, [table] if table else [])
