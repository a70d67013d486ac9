"""An incident's events, in words."""

from dataclasses import replace

from streamefs.rules import Rule
from streamefs.stream.changes.incidents import BACK, Incident
from streamefs.stream.changes.watched import Watched
from streamefs.stream.events import Event


def _claim(watched: Watched, incident: Incident, value: float | None) -> str:
    """`region is eu → error 26%`, or `error 26% overall`."""
    said = watched.metric.claim(value, incident.expected)
    return f"{Rule(incident.conditions, '').brief} → {said}" if incident.conditions else f"{said} overall"


def alert(
    watched: Watched,
    incident: Incident,
    value: float | None,
    usual: float | None,
    *,
    further: bool,
    alone: bool = True,
) -> Event:
    """`alone` says that the records outside its segment are as usual, as far as the search could see."""
    metric, clock = watched.metric, watched.step.clock
    head = f"Further {incident.direction}" if further else incident.direction.title()
    claim, usually = _claim(watched, incident, value), metric.show(usual or 0.0, incident.expected)
    cost = metric.cost(incident.excess, watched.family)
    text = f"{head} since {clock.say(incident.since)}: {claim}, usually {usually} ({cost} so far)."
    if (
        alone
        and incident.conditions
        and all(each.id == incident.id for each in watched.state.open(watched.name))
    ):
        text += " Elsewhere is as usual."
    return replace(incident.event("spike", text, clock), before=usual, after=value)


def recovery(watched: Watched, incident: Incident) -> Event:
    metric, clock = watched.metric, watched.step.clock
    since, claim = clock.say(incident.since), _claim(watched, incident, incident.value)
    if incident.value is None:
        claim = f"no record meets {Rule(incident.conditions, '').brief} any more"
    if incident.reason == BACK:
        cost = metric.cost(incident.excess, watched.family)
        text = f"Recovered: {claim}. It was {incident.direction} from {since} ({cost})."
    else:
        before = metric.show(incident.expected, incident.expected)
        text = f"New normal: {claim}, and was {before} before {since}. It is no longer held against that."
    event = incident.event("recovered", text, clock)
    return replace(event, before=incident.expected, after=incident.value, reason=incident.reason)
