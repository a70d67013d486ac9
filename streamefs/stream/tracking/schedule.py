"""When the window is searched. A search reads it all, so searches are as rare as the window is long."""

from streamefs.stream.tracking.lifecycle import CONFIRMED, Tracked
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.tracking.step import Step

# The window is searched when it is all new; while it still fills, when this share of it is.
_WHILE_FILLING = 0.5
# Once so many windows have passed without drift or a change, it is searched in every other one.
_QUIET_WINDOWS = 4
# A rule that holds steadily is tuned again once in so many windows.
_REVISED_WINDOWS = 3
# A change is diluted in the window if this share of it came before.
_DILUTED = 0.25


def is_diluted(step: Step, since: int) -> bool:
    return 0 < step.share_since(since) < 1 - _DILUTED


def is_revised(tracked: Tracked, place: int, step: Step) -> bool:
    """Whether a routine search tunes a rule again. Steady rules take turns, by their `place` in the list."""
    is_turn = not (step.number // step.per_window + place) % _REVISED_WINDOWS
    return is_turn or not (tracked.is_tuned and tracked.is_steady)


def is_due(registry: Registry, step: Step) -> bool:
    if registry.searched is None or registry.changed_at is None or step.ends_early:
        return True
    last = step.clock.end(registry.searched)
    if any(_has_grown(each, last, step) for each in registry.live if each.listed):
        return True
    if step.number - registry.changed_at >= _QUIET_WINDOWS * step.per_window:
        return step.number - registry.searched >= 2 * step.per_window
    is_full = step.share_since(step.clock.start(step.number + 1)) < 1
    # Half of the next step counts too, so that the step nearest to the share is taken.
    renewed = step.share_since(last) + step.share_since(step.fresh) / 2
    return renewed >= (1.0 if is_full else _WHILE_FILLING)


def _has_grown(tracked: Tracked, last: int, step: Step) -> bool:
    """Whether a new rule is due for tuning: its age has doubled, or its first window is ending."""
    has_doubled = min(tracked.since, tracked.found) > step.start and step.end - tracked.since >= 2 * (
        last - tracked.since
    )
    is_last = step.start < tracked.found <= step.clock.start(step.number + 1)
    return has_doubled or (is_last and tracked.status == CONFIRMED)
