"""Short rules that look strong, but on records that come in too few runs to prove them yet.

The weather is the type: it takes months of later records to tell its effect from coincidence.
"""

from collections.abc import Sequence

import numpy as np

from streamefs.miners.efs.grid import Term
from streamefs.miners.efs.landscape import Landscape
from streamefs.miners.efs.terrain import Terrain
from streamefs.miners.efs.widening import widened
from streamefs.miners.protocol import Known
from streamefs.rules import Rule

#: A hunch must show by this z-score in a window, as users would check it: against all other records.
SHOWING = 3.0
# Narrowing a standing rule names where an effect bites hardest, which is worth some of its evidence.
_NARROWER = 1.5


def best_hunch(terrain: Terrain, outcome: str, known: Sequence[Known]) -> Rule | None:
    """One term on a column that comes in runs, alone or within a standing rule of one term."""
    grid, weighted = terrain.grid, terrain.landscape(outcome, known)
    in_runs = np.flatnonzero(weighted.weights > 1)
    if not len(in_runs):
        return None
    landscape = Landscape(grid, weighted.outcomes, np.ones(len(grid.names)))
    standing = (grid.terms_of(k.rule.conditions) for k in known if k.rule.outcome == outcome and k.in_force)
    options = [
        (score * (_NARROWER if start else 1), [*start, term])
        for start in ([], *(terms for terms in standing if terms and len(terms) == 1))
        for score, term in landscape.extensions(start, in_runs[in_runs != (start[0].column if start else -1)])
        if score > 0 and (not start or _bites_within(landscape, term, start))
    ]
    for _, terms in sorted(options, key=lambda pair: -pair[0])[:3]:
        if landscape.outcomes.pooled.test(landscape.cover(terms)).z >= SHOWING:
            wider = widened(landscape, terms)
            trial = terrain.trial(landscape, wider, outcome, reach=2 if wider == terms else 1)
            return trial.rule if trial.verdict.unproven else None
    return None


def proven(terrain: Terrain, hunch: Rule, known: Sequence[Known]) -> Rule | None:
    """A hunch with its p-value, if it now passes the gate as it is."""
    terms, landscape = terrain.grid.terms_of(hunch.conditions), terrain.landscape(hunch.outcome, known)
    if not terms:
        return None
    trial = terrain.judged(landscape, terms, hunch)
    return None if trial.verdict.fault or terrain.gate.prune(landscape, terms) != terms else trial.rule


def _bites_within(landscape: Landscape, term: Term, rule: list[Term]) -> bool:
    """Whether a term's effect is clearly stronger among a rule's records than elsewhere."""
    cover, within = landscape.cover([term]), landscape.cover(rule)
    inside, outside = (landscape.outcomes.test(cover, part, plain=True) for part in (within, ~within))
    return inside.exceeds(outside, 3)
