"""Whether maintenance accounts for an incident's newest step."""

from dataclasses import replace

import numpy as np

from streamefs.data.periods import MAINTENANCE
from streamefs.errors import InputError
from streamefs.rules import Rule
from streamefs.rules.parsing import bound, parse_rule
from streamefs.stream.changes.incidents import Incident
from streamefs.stream.changes.records import Records
from streamefs.stream.changes.watched import Watched
from streamefs.stream.window.panes import times


def is_excused(watched: Watched, incident: Incident) -> bool:
    """True if maintenance touches the step, and the segment's records outside it don't show the change."""
    step, policy = watched.step, watched.policy
    start, end = step.clock.end(step.number - 1), step.clock.end(step.number)
    if not (planned := watched.summing.timing.marked(start, end, MAINTENANCE)):
        return False
    records, at = Records(watched, 1, ()), times(step.arrived)
    stored, outside, share = (
        records.covered(incident.conditions),
        Rule(incident.conditions, "").cover(step.arrived),
        0.0,
    )
    for period, first, stop in planned:
        try:
            segment = bound(parse_rule(period.segment), records.table).conditions if period.segment else ()
        except InputError:
            # It doesn't fit the records, which a notice says.
            continue
        outside &= ~(Rule(segment, "").cover(step.arrived) & (first <= at) & (at < stop))
        usual = records.usual_share(stored)
        inside = (
            records.usual_share(stored & records.covered(segment)) / usual if usual else float(not segment)
        )
        share += inside * (min(stop, end) - max(first, start)) / (end - start)
    if not 0 < share < 1:
        return share >= 1
    seen = watched.observed(incident.conditions, incident.usual, incident.start)
    phi = incident.usual.dispersion if incident.conditions else watched.noise()[1]
    w = seen.w * (1 - share) if watched.is_total else np.dot(watched.signal.w, outside) / phi
    rest = replace(seen, w=float(w), y=float(np.dot(watched.signal.y, outside) / phi))
    return not (
        rest.w and rest.beyond(0.0) / incident.size >= policy.part and rest.against(0.0) >= policy.refuted
    )
