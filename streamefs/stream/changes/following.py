"""Follows an open incident through a step, and ends it."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamefs.rules import Rule
from streamefs.stats.calendar_terms import WEEK
from streamefs.stream.changes.explanations import explanation_of
from streamefs.stream.changes.incidents import NEW_NORMAL, Incident, Limits
from streamefs.stream.changes.records import Records
from streamefs.stream.changes.sentences import alert, recovery
from streamefs.stream.changes.watched import Watched
from streamefs.stream.events import Event


def follow(watched: Watched, incident: Incident) -> Iterator[Event]:
    """Gives a further alert if it has got much worse."""
    step, policy, metric, timing = watched.step, watched.policy, watched.metric, watched.summing.timing
    conditions, others = incident.conditions, watched.others(incident)
    seen = watched.observed(conditions, incident.usual, incident.start, others)
    if not seen.w and conditions:
        seen = replace(seen, absent=incident.share * int(np.count_nonzero(watched.signal.w)))
    # It waits for its other parts that are on their way back, so that its end is told of its own segment.
    waits = not incident.echo and any(each.id == incident.id and each.back.evidence for each in others)
    limits = Limits(
        settling=math.inf if waits else policy.settling_steps(timing.length),
        lasting=max(step.per_window, timing.steps_in(WEEK), 2),
        least=policy.least_size(total=watched.is_total),
        needed=watched.watch.needed,
    )
    is_worse = incident.follow(seen, step.number, limits, policy)
    table, cover = watched.summing.counted(metric, step.arrived), Rule(conditions, "").cover(step.arrived)
    incident.value = metric.value(table, cover)
    if watched.is_total:
        level = watched.level(conditions, incident.usual, step.number)
        incident.expected = incident.unit * math.exp(level) * timing.exposure(step.number)
    if not incident.back.evidence and incident.expected is not None:
        incident.excess += metric.excess(table, cover, incident.expected)
    if is_worse and not incident.echo:
        event, records = (
            alert(watched, incident, incident.value, incident.expected, further=True),
            Records(watched, 1, others),
        )
        incident.text, finding = event.text, records.finding(conditions, incident.sign, records.kept)
        yield replace(event, explanation=explanation_of(records, finding))


def end(watched: Watched, incident: Incident) -> Iterator[Event]:
    """Take the records of an incident that has stopped back into the sums."""
    inside = watched.cube.inside.pop(incident.key, None)
    # The forecasts may have followed a slow change for a while before it was found. They then miss its end.
    has_overshot = incident.sign * incident.back.z <= -watched.policy.evident
    if incident.reason == NEW_NORMAL or has_overshot:
        if inside is None:
            records = Records(watched, 1, ())
            inside = records.inside(records.covered(incident.conditions))
        if has_overshot:
            watched.doubt(inside, min(abs(incident.back.effect), watched.policy.least_size(total=True)))
        else:
            watched.move(inside, incident.size)
    watched.start_anew()
    if heir := next((each for each in watched.state.open() if each.id == incident.id), None):
        # It is over only when all its parts are.
        heir.echo = heir.echo and incident.echo
    elif not incident.echo:
        yield recovery(watched, incident)
