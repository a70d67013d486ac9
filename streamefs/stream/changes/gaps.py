"""Which steps without records are watched. Most gaps are long and quiet, and their steps need not all be."""

import math

from streamefs.data.target import VOLUME
from streamefs.stats.calendar_terms import HOUR, WEEK
from streamefs.stream.changes.state import Changes
from streamefs.stream.plan import Plan
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.timing import Timing

# The forecast of a gap is read this often.
_SPACING = HOUR / 4
# The forecasts learn from at most so many of the empty steps in one gap.
_MOST_SKIPPED = 72


def skipped_steps(state: Changes, number: int) -> range:
    """The steps that have not closed between the last that did and this one; of many, an even spread."""
    last = number if state.last is None else state.last
    return range(last + 1, number, max(number - last, 0) // _MOST_SKIPPED + 1)


def next_busy_step(
    state: Changes, clock: Clock, plan: Plan, done: int, active: int, coming: int | None
) -> int | None:
    """The first step after `done` that expects too many records to have none; `coming`, if that is sooner.

    Only the week after the last `active` step is searched, and not while the gap is an incident already.
    """
    forecasts, timing = state.cube.forecasts, Timing(clock, plan.periods, state.shift)
    if not clock.timed or VOLUME not in forecasts.signals or state.overall(VOLUME):
        return coming
    s, stride, stop = (
        forecasts.signals.index(VOLUME),
        timing.steps_in(_SPACING),
        active + timing.steps_in(WEEK),
    )
    # The evidence of an empty step is the count that it expects.
    least = math.log(plan.policy.alert_evidence(timing.length) / stride)
    for number in range((done // stride + 1) * stride, stop if coming is None else min(stop, coming), stride):
        if forecasts.levels(s, state.cube.layout, timing.moment(number), plan.policy)[0] >= least:
            return number
    return coming
