"""A search of single items and pairs, which seeds NSGA-II on the score and on simplicity."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from statistics import median

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Array, Codes, Floats, Ints
from streamefs.kernels.breeding import DRAWS, breed, is_new, survivors, unseen
from streamefs.miners.efs.items import BitsetScorer, Items
from streamefs.miners.efs.options import Options
from streamefs.search.bins import Term
from streamefs.search.climbing import retune
from streamefs.search.objective import Objective

# Pairs are tried among the most promising items: half as many as there are columns, within these limits. Up
# to _HALVES items that halve a column join them, to find columns that matter only together.
_FEWEST_PROMISING, _MOST_PROMISING = 16, 128
_HALVES = 512
# A generation has `population` children for every _COLUMNS columns.
_COLUMNS = 16
# Among many columns, a random mutation seldom adds the right one. So in each generation the best rules of
# each length get their best further item: one rule for every _WIDE columns, up to _MOST_EXTENDED.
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
) -> list[Term]:
    """The best rule's terms; none if no rule can be scored. `tick` is called in each generation."""
    if not items.terms:
        return []
    scorer, longest, size = BitsetScorer(items, objective.baseline), options.conditions, options.population
    costs = np.append(objective.costs[items.columns, items.cost_indices], 0.0)

    def scores(population: Codes) -> Floats:
        return np.maximum(scorer.gains(population) - costs.take(population.T).sum(axis=0), _WORST)  # type: ignore[no-any-return]

    singles = scores(np.arange(len(items.terms), dtype=np.int32)[:, None])
    ranked = np.argsort(-singles, kind="stable")[: np.count_nonzero(singles > _WORST)]
    if not len(ranked):
        return []
    columns, usual_cost = len(objective.bins.names), median(costs[ranked].tolist())
    promising = _best_of_each(items.slots, ranked)[
        : min(max(columns // 2, _FEWEST_PROMISING), _MOST_PROMISING)
    ]
    starts: list[Array] = [ranked[: size // 2, None]]
    if longest > 1:
        halves = {*items.halves}
        paired = {*promising.tolist(), *[item for item in ranked.tolist() if item in halves][:_HALVES]}
        pairs = np.array(sorted(paired), np.int32)[_pairs_among(len(paired))]
        starts.append(pairs[np.argsort(-scores(pairs), kind="stable")[:size]])

    brood, rows = size * -(-columns // _COLUMNS), np.full((sum(map(len, starts)), longest), -1, np.int32)
    rows[: len(starts[0]), :1], rows[len(starts[0]) :, :2] = (
        starts[0],
        starts[-1][: len(rows) - len(starts[0])],
    )
    guided, extended = min(columns // _WIDE, _MOST_EXTENDED), set[bytes]()
    seen = np.zeros(2 * (len(rows) + (brood + guided * longest) * options.generations) + 1, np.int64)
    children = unseen(rows, seen)
    parents, nets, best = children[:0], singles[:0], []
    for generation in range(options.generations + 1):
        tick()
        if generation:
            children = breed(parents, items.slots, promising, seen, rng.random((brood, DRAWS)))
        if generation and guided:
            longer = (_extended(rule, items, scores) for rule in _next_to_extend(parents, guided, extended))
            children = np.vstack([children, *(rule for rule in longer if is_new(rule, seen))])
        parents, nets = np.concatenate([parents, children]), np.concatenate([nets, scores(children)])
        kept = survivors(parents, nets, usual_cost, size)
        parents, nets = parents.take(kept, axis=0), nets.take(kept)
        best.append(nets.max())
        # In a narrow table, the pairs and a few generations leave little to find.
        if brood == size and len(best) > _PATIENCE and best[-1] <= best[-1 - _PATIENCE]:
            break

    leaders = _best_of_each((parents < 0).sum(axis=1), np.argsort(-nets, kind="stable"))
    rules = [[items.terms[k] for k in parents[r].tolist() if k >= 0] for r in leaders if nets[r] > _WORST]
    if not guided or not rules:
        return next(iter(rules), [])
    # Items have only the labels' rough limits, which cost a long rule most. Among many columns it would then
    # lose to chance, so the best of each length is retuned before one is chosen.
    return max(retune(objective, rule) for rule in rules)[1]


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


def _best_of_each(groups: Ints, ranked: Ints) -> Ints:
    """The first of each group, in the order of their ranks."""
    firsts: dict[int, int] = {}
    for group, each in zip(groups[ranked].tolist(), ranked.tolist(), strict=True):
        firsts.setdefault(group, each)
    return np.array([*firsts.values()], np.int64)


@lru_cache(maxsize=32)
def _pairs_among(count: int) -> Ints:
    return np.column_stack(np.triu_indices(count, 1))
