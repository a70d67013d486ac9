"""Which steps without records are watched.

Most gaps are long and quiet, and their steps need not all close.
"""

import math

from streamefs.data.target import VOLUME
from streamefs.stats.calendar_terms import HOUR, WEEK
from streamefs.stream.changes.timing import Timing
from streamefs.stream.changes.watch import Changes
from streamefs.stream.plan import Plan
from streamefs.stream.window.clock import Clock

# The forecast of a gap is read this often.
_SPACING = HOUR / 4


def next_busy_step(
    state: Changes, clock: Clock, plan: Plan, done: int, active: int, coming: int | None
) -> int | None:
    """The first step after `done` that expects too many records to have none; `coming`, if that is sooner.

    Only the week after the last `active` step is searched, and not while the gap is an incident already.
    """
    forecasts, timing = state.cube.forecasts, Timing(clock, plan.periods, state.shift)
    is_told = any(not each.conditions for each in state.open(VOLUME))
    if not clock.timed or VOLUME not in forecasts.signals or is_told:
        return coming
    s, stride = forecasts.signals.index(VOLUME), timing.steps_in(_SPACING)
    # The evidence of an empty step is the count that it expects.
    least, stop = (
        math.log(plan.policy.alert_evidence(clock.every.size) / stride),
        active + timing.steps_in(WEEK),
    )
    for number in range((done // stride + 1) * stride, stop if coming is None else min(stop, coming), stride):
        if forecasts.levels(s, state.cube.layout, timing.moment(number))[0] >= least:
            return number
    return coming
