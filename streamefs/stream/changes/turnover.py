"""Categories that take each other's place, as versions and pods do, so that their shares are no news."""

import numpy as np

from streamefs.arrays import Floats
from streamefs.kernels.gains import AMONG
from streamefs.stream.changes.segments import Segments

# A new category has this many records in the newest step, and that share of them.
_RECORDS, _SHARE = 8, 0.01
# As many old ones must have lost this part of what the new ones gained, each by two standard errors.
_REPLACED, _ERRORS = 0.7, 2


def replacements(segments: Segments, counts: Floats) -> list[str]:
    """The keys of the new categories that have replaced others, and of those. `counts` are by step and item.

    A new category that takes a little from all the others replaces none.
    """
    old, now = counts[: max(len(counts) // 4, 1)].sum(axis=0), counts[-1]
    new = (segments.kinds == AMONG) & (old == 0) & (now >= _RECORDS)
    keys = []
    for column in np.unique(segments.columns[new]).tolist():
        own = np.flatnonzero(segments.columns == column)
        before, after = old[own] / max(old[own].sum(), 1), now[own] / now[own].sum()
        arrivals = own[new[own] & (after >= _SHARE)]
        noise = np.sqrt(before * (1 - before) * (1 / now[own].sum() + 1 / max(old[own].sum(), 1)))
        losses = np.where(before - after > _ERRORS * noise, before - after, 0.0)
        losers = np.argsort(-losses, kind="stable")[: min(len(arrivals), np.count_nonzero(losses))]
        if len(arrivals) and losses[losers].sum() >= _REPLACED * now[arrivals].sum() / now[own].sum():
            keys += [segments.keys[k] for k in (*arrivals.tolist(), *own[losers].tolist())]
    return keys
