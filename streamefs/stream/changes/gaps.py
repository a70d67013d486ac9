"""Which steps without records are watched. Most gaps are long and quiet, and their steps need not all be."""

import math

from streamefs.data.target import VOLUME
from streamefs.stats.calendar_terms import HOUR, WEEK
from streamefs.stats.policy import Policy
from streamefs.stream.changes.state import Changes
from streamefs.stream.window.timing import Timing

# The forecast of a gap is read this often.
_SPACING = HOUR / 4
# The forecasts learn from at most so many of the empty steps in one gap.
_MOST_SKIPPED = 72


def skipped_steps(state: Changes, number: int) -> range:
    """The steps that have not closed between the last that did and this one; of many, an even spread."""
    last = number if state.last is None else state.last
    return range(last + 1, number, max(number - last, 0) // _MOST_SKIPPED + 1)


def next_busy_step(state: Changes, timing: Timing, policy: Policy, empty: range, active: int) -> int:
    """The first of some `empty` steps that expects too many records to have none; or the one after them.

    Only the week after the last `active` step is searched, and not while the gap is an incident already.
    """
    forecasts = state.cube.forecasts
    if VOLUME not in forecasts.signals or state.overall(VOLUME):
        return empty.stop
    s, stride = forecasts.signals.index(VOLUME), timing.steps_in(_SPACING)
    # The evidence of an empty step is the count that it expects.
    least = math.log(policy.alert_evidence(timing.length) / stride)
    for number in range(
        -(-empty.start // stride) * stride, min(active + timing.steps_in(WEEK), empty.stop), stride
    ):
        if forecasts.levels(s, state.cube.layout, timing.moment(number), policy)[0] >= least:
            return number
    return empty.stop
