"""Trims a set of categories to those that have evidence of their own."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from streamefs.arrays import Ints
from streamefs.kernels.binning import bin_tables
from streamefs.miners.efs.grid import MOST_NAMED, Term
from streamefs.miners.efs.landscape import Landscape
from streamefs.rules.significance import Evidence


def trimmed(landscape: Landscape, term: Term, others: Sequence[Term], log_odds: float) -> Term:
    """The term with fewer categories named. `log_odds` is the least difference that matters."""
    if len(term.members) < 2:
        return term
    outcomes, size = landscape.outcomes, int(landscape.grid.sizes[term.column])
    bins, cover, rest = (
        landscape.grid.bins[term.column, landscape.rows],
        landscape.cover([term]),
        landscape.cover(others),
    )
    tables = bin_tables(bins, size, rest, outcomes.cells, outcomes.size)
    pooled, everything = tables.sum(axis=1, keepdims=True), set(range(size))
    least = math.sqrt(2 * math.log(2 * size))

    # Bins are numbered from the commonest category.
    common, left_out = term.members[: 2 * MOST_NAMED], everything - set(term.members)
    inside, everyone = tables[list(term.members)].sum(axis=0), tables.sum(axis=0)
    views = [(tables, inside), (pooled, inside.sum(axis=0, keepdims=True))][: 1 + (outcomes.size > 1)]
    peers = (_against(view[b], within - view[b]) for b in common for view, within in views)
    negated = False
    if any(each.z >= 4 and each.log_odds >= log_odds for each in peers):
        # Where the rates form a ladder, any split is significant: keep those above the rest.
        bounds = {b: _against(tables[b], everyone - tables[b]).z for b in common}
        rivals = outcomes.everyone
    elif negated := 0 < len(left_out) < len(term.members) - 1:
        bounds = {b: _against(inside, tables[b]).z for b in left_out}
        rivals = cover
    else:
        bounds = {b: _against(tables[b], everyone - inside).z for b in term.members}
        rivals = ~cover
    if not negated and outcomes.size > 1:
        # Given other rules on the column, an average category can look high.
        total = pooled.sum(axis=0)
        plainly = {b: _against(pooled[b], total - pooled[b]).z for b in bounds}
        bounds = {b: z if plainly[b] >= 2 else min(z, plainly[b]) for b, z in bounds.items()}

    def in_time(b: int) -> float:
        own = bins == b
        return outcomes.test(cover if negated else own, rest & (rivals | own)).z

    kept = _strongest(bounds, in_time, least)
    return term._replace(members=tuple(sorted(everything - kept if negated else kept)))


def _against(inside: Ints, outside: Ints) -> Evidence:
    tables = np.empty((len(inside), 2, 2), np.int64)
    tables[:, 0], tables[:, 1] = outside, inside
    return Evidence.of(tables)


def _strongest(bounds: Mapping[int, float], in_time: Callable[[int], float], least: float) -> set[int]:
    """The bins whose z-score reaches `least`, or else the best.

    Allowing for time order can only lower a score, so that is worked out only where it could matter.
    """
    scores: dict[int, float] = {}
    for b in sorted(bounds, key=lambda b: -bounds[b]):
        if bounds[b] >= min(least, max(scores.values(), default=-math.inf)):
            scores[b] = min(bounds[b], in_time(b))
    return {b for b, z in scores.items() if z >= min(least, max(scores.values()))}
