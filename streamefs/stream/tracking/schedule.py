"""When the window is searched. A search reads it all, so searches are as rare as the window is long."""

from streamefs.rules.model import EARLIEST
from streamefs.stream.tracking.lifecycle import CANDIDATE
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.tracking.step import Step

# The window is searched when it is all new; while it still fills, when this share of it is.
_WHILE_FILLING = 0.5
# A change is diluted in the window if this share of it came before.
_DILUTED = 0.25


def is_diluted(step: Step, since: int) -> bool:
    return 0 < step.share_since(since) < 1 - _DILUTED


def is_due(registry: Registry, step: Step) -> bool:
    # A candidate that has only just begun came from a few records, and now has enough for a better form.
    candidates = (each for each in registry.listed if each.status == CANDIDATE)
    has_begun = any(each.found == step.fresh and each.since > EARLIEST for each in candidates)
    if registry.searched is None or step.partial or has_begun:
        return True
    is_full = step.share_since(step.clock.start(step.number + 1)) < 1
    # Half of the next step counts too, so that the step nearest to the share is taken.
    renewed = step.share_since(step.clock.end(registry.searched)) + step.share_since(step.fresh) / 2
    return renewed >= (1.0 if is_full else _WHILE_FILLING)
