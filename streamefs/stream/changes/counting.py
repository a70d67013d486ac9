"""Keeps an incident's course up to date with the records."""

import numpy as np

from streamefs.data.table import Table, concatenate
from streamefs.rules import Rule
from streamefs.stream.changes.course import Counted, Course
from streamefs.stream.changes.figures import Figures
from streamefs.stream.changes.incidents import Incident
from streamefs.stream.changes.watched import Watched
from streamefs.stream.window.panes import PAST_STEPS


def counted_for(watched: Watched, incident: Incident, table: Table) -> Counted:
    metric, seen = watched.metric, watched.summing.counted(watched.metric, table)
    records = table.row_records * (~seen.target.missing() if metric.has_response else 1)
    own, whole = (
        Rule(each, "").cover(table) for each in (incident.conditions, watched.scope(incident.owner))
    )
    return Counted(metric, seen, records, own, whole)


def count_step(watched: Watched, incident: Incident) -> None:
    """Add the step that has just closed."""
    step = watched.step
    table = step.arrived if step.backfill is None else concatenate([step.backfill, step.arrived])
    counted, every = counted_for(watched, incident, table), np.ones(len(table), np.bool_)
    incident.course.count(counted, every, step.number, incident.expected or 0.0)
    incident.value = incident.course.points[-1][1]


def count_stored(figures: Figures, incident: Incident, earlier: Incident | None) -> None:
    """Give a new incident its course, from the store. It goes on from that of an `earlier` form of it."""
    watched, course, clock = figures.watched, incident.course, figures.watched.step.clock
    steps, number = figures.records.numbers.tolist(), watched.step.number
    if earlier and earlier.conditions == incident.conditions and earlier.signal == incident.signal:
        course = incident.course = earlier.course
    else:
        # No figure may count records that the store no longer has.
        since = (
            min(course.since, max(earlier.course.since, clock.end(steps[0] - 1))) if earlier else course.since
        )
        course = incident.course = Course(since, since, clock.step_of(since) - 1)
        for t in range(len(steps)):
            if steps[t] <= course.counted:
                course.note(steps[t], figures.value_in(t), float(figures.expected[t]))
    table, numbers = watched.step.past(min(length := number - course.counted, PAST_STEPS), whole=length)
    counted = counted_for(watched, incident, table)
    for n in range(max(course.counted + 1, number + 1 - PAST_STEPS), number + 1):
        course.count(counted, numbers == n, n, figures.expected_in(n))
    course.extend(watched.metric, clock.end(number))
    incident.value, incident.expected = course.points[-1][1:]
