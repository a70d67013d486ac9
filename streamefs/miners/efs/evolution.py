"""An exact search of one and two items, which seeds NSGA-II on unusualness and simplicity."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Codes, Floats, Ints
from streamefs.kernels.breeding import DRAWS, breed, is_new
from streamefs.kernels.compiled import in_parallel
from streamefs.kernels.pareto import best_first
from streamefs.kernels.residuals import best_partners
from streamefs.miners.efs.grid import Grid, Term
from streamefs.miners.efs.landscape import Landscape

# Every pair is tried among this many items. A wider table pairs its most promising, and a halving of
# each column, which finds columns that say nothing one at a time.
_PAIRED = 256
_PAIRED_HALVES = 512


def evolve(
    landscape: Landscape,
    seeds: Sequence[Sequence[Term]],
    size: int,
    generations: int,
    longest: int,
    rng: Generator,
) -> list[list[Term]]:
    """The best rule of each length, best first."""
    grid = landscape.grid
    if not grid.items:
        return []
    columns, kinds, ways = grid.item_table
    costs, slots = np.append(landscape.costs[columns, ways], 0.0), 4 * columns + kinds
    singles = landscape.gains(grid.bits, np.arange(len(slots), dtype=np.int32)[:, None]) - costs[:-1]
    ranked = np.argsort(-singles, kind="stable")[: np.count_nonzero(np.isfinite(singles))]
    if not len(ranked):
        return []
    starts = [[item] for item in ranked[: size // 2].tolist()]
    starts += _best_pairs(landscape, costs, ranked)[:size] if longest > 1 else []
    starts += [sorted({_nearest(grid, term) for term in terms} - {-1})[:longest] for terms in seeds]
    seen = np.zeros(2 * (len(starts) + size * generations) + 1, np.int64)
    rows = np.array([items + [-1] * (longest - len(items)) for items in starts if items], np.int32)
    children = rows[[is_new(row, seen) for row in rows]]
    promising = ranked[np.sort(np.unique(slots[ranked], return_index=True)[1])[:16]]

    parents: Codes = children[:0]
    objectives = np.empty((0, 2))
    for generation in range(generations + 1):
        if generation:
            children = breed(parents, slots, promising, seen, rng.random((size, DRAWS)))
        scored = np.empty((len(children), 2))
        scored[:, 0] = np.maximum(landscape.gains(grid.bits, children) - costs[children].sum(axis=1), -1e9)
        scored[:, 1] = (children < 0).sum(axis=1)
        parents, objectives = np.concatenate([parents, children]), np.concatenate([objectives, scored])
        kept = best_first(objectives)[:size]
        parents, objectives = parents[kept], objectives[kept]

    order = np.argsort(-objectives[:, 0], kind="stable")
    leaders = order[np.sort(np.unique(objectives[order, 1], return_index=True)[1])]
    return [[grid.items[k] for k in parents[r] if k >= 0] for r in leaders if objectives[r, 0] > -1e9]


def _best_pairs(landscape: Landscape, costs: Floats, ranked: Ints) -> list[list[int]]:
    """Each item with its best partner, best first."""
    grid, (planes, scale) = landscape.grid, landscape.planes
    items = ranked
    if len(ranked) > _PAIRED:
        halves = ranked[np.isin(ranked, list(grid.central.values()))][:_PAIRED_HALVES]
        items = np.union1d(ranked[: _PAIRED // 2], halves)
    items, bits = np.sort(items), grid.bits
    # Long and short rows in turn, so that threads get equal shares.
    firsts = np.concatenate([np.arange(0, len(items), 2), np.arange(1, len(items), 2)])
    partners, nets = np.empty(len(items), np.int64), np.empty(len(items))
    in_parallel(
        lambda a, b: best_partners(bits, planes, scale, costs, items, firsts[a:b], partners[a:b], nets[a:b]),
        len(items),
        len(items) ** 2 * bits.shape[1],
    )
    order = np.argsort(-nets, kind="stable")
    return np.column_stack([items[firsts], partners])[order[partners[order] >= 0]].tolist()  # type: ignore[no-any-return]


def _nearest(grid: Grid, term: Term) -> int:
    """The item most like a term, or -1."""
    alike = [k for k in grid.slots.get(term.slot, ()) if set(grid.items[k].members) <= set(term.members)]
    return min(alike, key=lambda k: abs(grid.items[k].limit - term.limit), default=-1)
