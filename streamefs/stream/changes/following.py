"""Follows an open incident's parts through a step, and ends them."""

import math
from dataclasses import replace

import numpy as np

from streamefs.stats.calendar_terms import WEEK
from streamefs.stream.changes.incidents import BACK, Incident, Limits
from streamefs.stream.changes.records import Records
from streamefs.stream.changes.watched import Watched
from streamefs.stream.step import Keys


def expect(watched: Watched, incident: Incident) -> None:
    """Update what an incident on a total expects in this step, as that follows the calendar."""
    if watched.is_total:
        own = incident.conditions, incident.usual, incident.unit, incident.start
        incident.expected = watched.total(*own, watched.step.number)


def follow(watched: Watched, incident: Incident) -> bool:
    """Take the step into an incident. Returns whether it has got so much worse that this is news."""
    step, policy, timing = watched.step, watched.policy, watched.summing.timing
    seen = watched.observed(incident.conditions, incident.usual, incident.start, watched.others(incident))
    if not seen.w and incident.conditions:
        seen = replace(seen, absent=incident.share * int(np.count_nonzero(watched.signal.w)))
    # An incident is over only when all its parts are.
    waits = not incident.echo and len(watched.state.parts(incident)) > 1
    limits = Limits(
        settling=math.inf if waits else policy.settling_steps(timing.length),
        lasting=math.inf if waits else max(step.clock.per_window, timing.steps_in(WEEK), 2),
        least=policy.least_size(total=watched.is_total),
        needed=watched.watch.needed,
    )
    return incident.follow(seen, step.number, limits, policy)


def end(watched: Watched, incident: Incident) -> None:
    """Take the records of an incident that has stopped back into the sums."""
    inside = watched.cube.inside.pop(incident.key, None)
    if incident.is_newcomer and incident.reason != BACK:
        # It has no level to move, so it is taken in as a new key is.
        watched.start_anew()
        watched.watch.allow_for(Keys(incident.conditions[0].column, incident.conditions[0].values))
        return
    # The forecasts may have followed a slow change before it was found. The segment then seems to overshoot
    # when it returns, and they must learn its level again.
    has_overshot = not incident.is_jump and incident.sign * incident.back.z <= -watched.policy.evident
    if incident.reason != BACK or has_overshot:
        if inside is None:
            records = Records(watched, 1, ())
            inside = records.inside(records.covered(incident.conditions))
        if incident.reason == BACK:
            watched.doubt(inside, min(abs(incident.back.effect), watched.policy.least_size(total=True)))
        else:
            watched.move(inside, incident.size)
    watched.start_anew()
