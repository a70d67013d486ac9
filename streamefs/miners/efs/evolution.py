"""A search of single items and pairs, which seeds NSGA-II on the score and on simplicity."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Codes, Floats, Ints
from streamefs.kernels.breeding import DRAWS, breed, is_new
from streamefs.kernels.pareto import best_first
from streamefs.miners.efs.items import BitsetScorer, Items
from streamefs.miners.efs.options import Options
from streamefs.search.bins import Term
from streamefs.search.climbing import retune
from streamefs.search.objective import Objective

# Pairs are tried among the most promising items, at least this many and at most that many, and a halving
# of each column, which finds columns that say nothing one at a time.
_PROMISING = 16, 128
_HALVES = 512
# A table has a generation of `population` children for each of this many columns.
_COLUMNS = 16
# Among many columns, a random mutation seldom adds the right one. So in each generation, one rule of each
# length for each of this many columns, up to that many, gets the item that suits it best.
_WIDE, _MOST_EXTENDED = 32, 4
_WORST = -1e9
# Generations without a better rule, after which the search of a narrow table ends.
_PATIENCE = 3


def evolve(
    objective: Objective,
    items: Items,
    options: Options,
    rng: Generator,
    tick: Callable[[], None],
) -> list[list[Term]]:
    """The best rule of each length, best first. `tick` is called in each generation."""
    if not items.terms:
        return []
    scorer, longest, size = BitsetScorer(items, objective.baseline), options.conditions, options.population
    costs = np.append(objective.costs[items.columns, items.cost_indices], 0.0)

    def scores(population: Codes) -> Floats:
        nets: Floats = scorer.gains(population) - costs[population].sum(axis=1)
        return np.maximum(nets, _WORST)

    singles = scores(np.arange(len(items.terms), dtype=np.int32)[:, None])
    ranked = np.argsort(-singles, kind="stable")[: np.count_nonzero(singles > _WORST)]
    if not len(ranked):
        return []
    columns, usual_cost = len(objective.bins.names), np.median(costs[ranked])
    promising = _best_of_each(items.slots, ranked)[: np.clip(columns // 2, *_PROMISING)]
    starts = [[item] for item in ranked[: size // 2].tolist()]
    if longest > 1:
        paired = np.union1d(promising, ranked[np.isin(ranked, items.halves)][:_HALVES]).astype(np.int32)
        pairs = paired[np.column_stack(np.triu_indices(len(paired), 1))]
        starts += pairs[np.argsort(-scores(pairs), kind="stable")[:size]].tolist()

    brood = size * -(-columns // _COLUMNS)
    guided, extended = min(columns // _WIDE, _MOST_EXTENDED), set[bytes]()
    seen = np.zeros(2 * (len(starts) + (brood + guided * longest) * options.generations) + 1, np.int64)
    rows = np.array([rule + [-1] * (longest - len(rule)) for rule in starts if rule], np.int32)
    children = rows[[is_new(row, seen) for row in rows]]
    parents, objectives, best = children[:0], np.empty((0, 2)), []
    for generation in range(options.generations + 1):
        tick()
        if generation:
            children = breed(parents, items.slots, promising, seen, rng.random((brood, DRAWS)))
            longer = (_extended(rule, items, scores) for rule in _next_to_extend(parents, guided, extended))
            children = np.vstack([children, *(rule for rule in longer if is_new(rule, seen))])
        parents = np.concatenate([parents, children])
        objectives = np.concatenate(
            [objectives, np.column_stack([scores(children), (children < 0).sum(axis=1)])]
        )
        # Length is the other objective, so the usual cost of an item is left out of this one. Otherwise
        # single items would crowd out the parts of a deep rule, which don't pay until it is nearly whole.
        kept = _survivors(objectives - np.outer(objectives[:, 1], [usual_cost, 0]), size)
        parents, objectives = parents[kept], objectives[kept]
        best.append(objectives[:, 0].max())
        # In a narrow table, the pairs and a few generations leave little to find.
        if brood == size and len(best) > _PATIENCE and best[-1] <= best[-1 - _PATIENCE]:
            break

    leaders = _best_of_each(objectives[:, 1], np.argsort(-objectives[:, 0], kind="stable"))
    rules = [[items.terms[k] for k in parents[r] if k >= 0] for r in leaders if objectives[r, 0] > _WORST]
    if not guided:
        return rules
    # A long rule loses most by the labels' rough limits, and among many columns it can't afford that.
    return [terms for _, terms in sorted((retune(objective, rule) for rule in rules), reverse=True)]


def _next_to_extend(parents: Codes, each: int, done: set[bytes]) -> Iterator[Codes]:
    """The best few parents of each length from 2 that have room for an item, and are not yet `done`."""
    lengths = (parents >= 0).sum(axis=1)
    for length in range(2, parents.shape[1]) if each else ():
        for rule in [rule for rule in parents[lengths == length] if rule.tobytes() not in done][:each]:
            done.add(rule.tobytes())
            yield rule


def _extended(rule: Codes, items: Items, scores: Callable[[Codes], Floats]) -> Codes:
    """With the best further item, among those that halve a column."""
    length, halves = np.count_nonzero(rule >= 0), np.array(items.halves)
    free = halves[~np.isin(items.slots[halves], items.slots[rule[:length]])]
    if not len(free):
        return rule
    options = np.tile(rule, (len(free), 1))
    options[:, length] = free
    best: Codes = options[scores(options).argmax()]
    best[: length + 1].sort()
    return best


def _best_of_each(groups: Ints | Floats, ranked: Ints) -> Ints:
    """The first of each group, in the order of their ranks."""
    return ranked[np.sort(np.unique(groups[ranked], return_index=True)[1])]


def _survivors(objectives: Floats, size: int) -> Ints:
    """In NSGA-II's order. Only the best of each length can survive, so only those are sorted into fronts."""
    order = np.lexsort((-objectives[:, 0], objectives[:, 1]))
    lengths = objectives[order, 1]
    hopeful: Ints = order[np.arange(len(order)) - lengths.searchsorted(lengths) < size]
    return hopeful[best_first(objectives[hopeful])[:size]]
