"""When the window is searched. A search reads it all, so searches are as rare as the window is long."""

from streamefs.rules.model import EARLIEST
from streamefs.stream.tracking.lifecycle import CANDIDATE, Tracked
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.tracking.step import Step

# The window is searched when it is all new; while it still fills, when this share of it is.
_WHILE_FILLING = 0.5
# While nothing has happened to any rule for so many windows, it is searched once in as many.
_QUIET_WINDOWS = 2
# A rule that holds steadily is tuned again once in so many windows.
_REVISED_WINDOWS = 3
# A change is diluted in the window if this share of it came before.
_DILUTED = 0.25


def is_diluted(step: Step, since: int) -> bool:
    return 0 < step.share_since(since) < 1 - _DILUTED


def is_revised(tracked: Tracked, place: int, step: Step) -> bool:
    """Whether a search that nothing has caused looks for a better form of the rule at a place among all."""
    return (
        not (tracked.is_tuned and tracked.is_steady)
        or not (step.number // step.per_window + place) % _REVISED_WINDOWS
    )


def is_due(registry: Registry, step: Step) -> bool:
    # A candidate that has only just begun came from a few records, and now has enough for a better form.
    candidates = (each for each in registry.listed if each.status == CANDIDATE)
    has_begun = any(each.found == step.fresh and each.since > EARLIEST for each in candidates)
    if registry.searched is None or step.partial or has_begun:
        return True
    if step.number - registry.searched < _QUIET_WINDOWS * step.per_window and _is_quiet(registry, step):
        return False
    is_full = step.share_since(step.clock.start(step.number + 1)) < 1
    # Half of the next step counts too, so that the step nearest to the share is taken.
    renewed = step.share_since(step.clock.end(registry.searched)) + step.share_since(step.fresh) / 2
    return renewed >= (1.0 if is_full else _WHILE_FILLING)


def _is_quiet(registry: Registry, step: Step) -> bool:
    is_tuned = all(each.is_tuned for each in registry.confirmed)
    return (
        is_tuned
        and registry.news_at is not None
        and step.number - registry.news_at >= _QUIET_WINDOWS * step.per_window
    )
