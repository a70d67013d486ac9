"""Which events reach users: muting, the wanted direction, and repeats. No rule or incident changes here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from streamefs.alerting import ALERT, RESOLVED
from streamefs.data.spelling import find_name
from streamefs.metrics import metric_for_text
from streamefs.rules import Rule
from streamefs.rules.likeness import are_nested, is_nested
from streamefs.rules.model import RuleModel
from streamefs.rules.rule import jaccard
from streamefs.stream.changes.incidents import Incident
from streamefs.stream.events import Event
from streamefs.stream.step import Step

_ONCE_A_WINDOW = ("strengthened", "weakened", "changed")


@dataclass(frozen=True, eq=False)
class Mutes:
    """The ids and rules that the user has muted, the direction that they want, and records to compare on."""

    ids: Sequence[str]
    rules: Sequence[Rule]
    direction: str
    model: RuleModel
    step: Step

    def covers(self, rule: Rule, name: str) -> bool:
        """Whether a rule is muted by its id, or is a twin, a narrower form or the mirror of a muted one."""
        return name in self.ids or any(self._matches(rule, muted) for muted in self.rules)

    def _matches(self, rule: Rule, muted: Rule) -> bool:
        model, own = self.model, bool(muted.outcome and find_name(muted.outcome, [rule.outcome]))
        if (
            not own
            and rule.columns <= muted.columns
            and jaccard(model.cover(rule), ~model.cover(muted)) >= self.step.policy.same_cover
        ):
            return True
        if muted.outcome and not own:
            return False
        narrower = muted.columns <= rule.columns and is_nested(model.cover(rule), model.cover(muted))
        return narrower or model.twins(rule, replace(muted, outcome=rule.outcome))

    def hides(self, incident: Incident) -> bool:
        """A muted segment never hides a change of the whole stream, and the direction none of volume."""
        if (
            self.direction not in ("both", incident.direction)
            and metric_for_text(incident.metric).has_response
        ):
            return True
        return incident.id in self.ids or (
            bool(incident.conditions) and self.covers(Rule(incident.conditions, incident.outcome), "")
        )


@dataclass
class Alerts:
    #: The incidents whose alert has gone out and whose end has not.
    raised: list[str] = field(default_factory=list)
    #: By incident, an alert that was held back, in case it is wanted while the incident lasts.
    held: dict[str, Event] = field(default_factory=dict)
    #: By rule and kind, the step of an event that is told at most once a window.
    told: dict[str, int] = field(default_factory=dict)

    def of_incidents(
        self, events: Sequence[Event], incidents: Sequence[Incident], mutes: Mutes, *, unseen: bool
    ) -> Iterator[Event]:
        """An end is told if and only if its alert was. Nobody gets the events of an `unseen` warm-up step.

        The alert of a minor incident waits until the large one is over.
        """
        for event in events:
            assert event.incident is not None
            if event.level == ALERT:
                self.held[event.incident] = event
            elif event.level == RESOLVED and event.incident in self.raised:
                self.raised.remove(event.incident)
                yield event
        standing = {each.id: each for each in incidents if each.is_open and not each.echo}
        self.held = {name: event for name, event in self.held.items() if name in standing}
        wanted = {name: each for name, each in standing.items() if not unseen and not mutes.hides(each)}
        for name in [name for name in self.held if name in wanted]:
            if _is_minor(wanted[name], wanted.values(), mutes.step):
                continue
            self.raised += [name] * (name not in self.raised)
            yield self.held.pop(name)

    def of_rules(
        self, events: Sequence[Event], rules: Mapping[str, Rule], incidents: Sequence[Incident], mutes: Mutes
    ) -> Iterator[Event]:
        """Each with the incident that it follows from, if any."""
        step, model = mutes.step, mutes.model
        self.told = {
            key: number for key, number in self.told.items() if step.number - number < step.per_window
        }
        for event in events:
            assert event.rule is not None
            rule, key = rules[event.rule], f"{event.rule} {event.kind}"
            if mutes.covers(rule, event.rule) or key in self.told:
                continue
            if event.kind in _ONCE_A_WINDOW:
                self.told[key] = step.number
            covers = (
                (each, model.cover(Rule(each.conditions, "")))
                for each in reversed(incidents)
                if each.conditions
            )
            own = model.cover(rule)
            within = (
                each.id
                for each, cover in covers
                if (each.stop is None or each.stop > step.number - step.per_window) and are_nested(own, cover)
            )
            yield replace(event, incident=next(within, None))


def _is_minor(incident: Incident, others: Iterable[Incident], step: Step) -> bool:
    """Whether another incident of its metric costs many times as much in a step.

    What is mostly good news, a fall in a rate or a rise in a total, holds back only its like.
    """
    harmful = "down" if metric_for_text(incident.metric).is_total else "up"

    def cost(each: Incident) -> float:
        return abs(each.excess) / (step.number - each.start + 1)

    return any(
        each.metric == incident.metric
        and each.direction in (incident.direction, harmful)
        and step.policy.minor_share * cost(each) > cost(incident)
        for each in others
    )
