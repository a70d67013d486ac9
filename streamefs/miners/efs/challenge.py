"""A standing rule against its rivals: with a condition more or less, or with other limits."""

from collections.abc import Sequence

import numpy as np

from streamefs.arrays import Flags
from streamefs.kernels.residuals import BELOW
from streamefs.miners.efs.grid import Term
from streamefs.miners.efs.landscape import Landscape
from streamefs.miners.efs.terrain import Terrain
from streamefs.miners.efs.widening import excess, is_slope, widened
from streamefs.miners.protocol import Known
from streamefs.rules import Rule
from streamefs.rules.rule import jaccard
from streamefs.rules.significance import Outcomes

# The log likelihood by which a rival must beat a standing rule, so that wording doesn't flicker.
_MARGIN = 5.0


def challenge(
    terrain: Terrain, standing: Known, others: Sequence[Known], *, reword: bool = True, lead: bool = False
) -> Rule | None:
    """A clearly better form of a rule, on the records since it started and given the others; or None.

    Without `reword`, only its limits may move. A class's `lead` rule is read first and alone, so its
    excess cases are counted against all other records.
    """
    rule, time = standing.rule, terrain.table.time
    start = 0 if time is None else int(time.searchsorted(standing.start))
    terms = terrain.grid.terms_of(rule.conditions)
    if terms is None or start >= len(terrain.table):
        return None
    # Its own narrowings would push it out of the records that they explain better.
    outside = ~terrain.cover(rule)
    others = [k for k in others if k.rule.outcome == rule.outcome and _strays(terrain.levels(k) > 0, outside)]
    landscape, cover = terrain.landscape(rule.outcome, others, start=start), terrain.cover(rule)[start:]
    if not np.isfinite(landscape.cost(terms)):
        return None
    margin = _MARGIN * max(landscape.weights[term.column] for term in terms)
    to_beat = landscape.gain(cover) - landscape.cost(terms) + margin

    # Exact limits gain little on the bins', so a rival that is well short here is none.
    score, fitted = landscape.polish(terms, terrain.miner.conditions) if reword else landscape.retune(terms)
    if score > to_beat - margin / 2:
        fitted = terrain.gate.prune(landscape, fitted)
    as_read = terrain.landscape(rule.outcome, [], start=start) if lead else landscape
    rival = widened(as_read, fitted)
    slots, rival_slots = {term.slot for term in terms}, {term.slot for term in rival}
    fuller = reword and slots == rival_slots and _is_fuller(as_read, landscape.cover(rival), cover)
    if not (fuller or landscape.score(rival) > to_beat - margin / 2) or not slots & rival_slots:
        return None

    tuned = terrain.tuned(landscape, rival, rule.outcome, rule, 2 if rival == fitted else 1)
    new = terrain.cover(tuned)[start:]
    if not (fuller or landscape.gain(new) - landscape.cost(rival) > to_beat) or not _is_akin(new, cover):
        return None
    if _wording(rival) != _wording(terms) and not (
        reword and _refutes(landscape.outcomes, new, cover, len(rival) < len(terms))
    ):
        return None
    trial = terrain.judged(landscape, rival, tuned)
    return None if trial.verdict.fault or tuned == rule else terrain.noted(trial)


def _strays(cover: Flags, outside: Flags) -> bool:
    return bool(np.count_nonzero(cover & outside) > 0.1 * np.count_nonzero(cover))


def _wording(terms: list[Term]) -> set[object]:
    """The terms without their limits."""
    return {term if term.kind > BELOW else term.slot for term in terms}


def _is_akin(new: Flags, old: Flags) -> bool:
    """A rule first seen on few records is often far too broad, but seldom far too narrow."""
    within = np.count_nonzero(new & old) >= 0.7 * np.count_nonzero(new)
    return jaccard(old, new) >= (0.1 if within else 0.3)


def _is_fuller(landscape: Landscape, new: Flags, old: Flags) -> bool:
    """Whether other limits have clearly more excess cases, and any records that they add are unusual."""
    if np.array_equal(new, old) or excess(landscape, new) < 1.02 * excess(landscape, old):
        return False
    return not (new & ~old).any() or is_slope(landscape, new, old)


def _refutes(outcomes: Outcomes, new: Flags, old: Flags, shorter: bool) -> bool:
    """Whether the records that a new wording adds or drops speak against the old, steadily through time."""
    neither = ~(new | old)
    if any(view.test(old & ~new, neither | (old & ~new)).z >= 3 for view in {outcomes, outcomes.pooled}):
        return False
    added, dropped = outcomes.test(new, ~old), outcomes.test(new, old)
    return max(added.z, dropped.z) >= 4 or (shorter and jaccard(new, old) >= 0.8)
