"""Tunes a rule's limits: together with CHC, then each to a round number between observed values."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Codes, Flags, Floats
from streamefs.data.table import Numbers
from streamefs.fuzzy import round_between, round_numbers
from streamefs.kernels.residuals import AT_LEAST, BELOW, gains
from streamefs.miners.efs.grid import Term, pack
from streamefs.miners.efs.landscape import Landscape
from streamefs.tuning.chc import Chc

# Limits whose log likelihoods are this close fit the records equally well.
_AS_GOOD = 1.0


def shift_labels(landscape: Landscape, terms: Sequence[Term], chc: Chc, rng: Generator) -> list[Term]:
    """Move every limit at once, each by up to half a label to either side."""
    grid = landscape.grid
    limits, fixed = [t for t in terms if t.kind <= BELOW], [t for t in terms if t.kind > BELOW]
    if not limits:
        return list(terms)
    # Row 0 is the other terms' cover. Each limit has a row for every bin within its reach.
    choices: list[Term] = [limits[0]]
    steps, firsts = [], []
    for term in limits:
        partition, cuts = grid.partitions[grid.names[term.column]], grid.cuts[term.column]
        positions = np.clip([partition.position(cut) for cut in cuts.tolist()], -1e9, 1e9)
        shifts = positions - positions[term.limit - 1]
        near = np.union1d(np.flatnonzero(np.abs(shifts) <= 0.5), [term.limit - 1])
        steps.append((shifts[near][1:] + shifts[near][:-1]) / 2)
        firsts.append(len(choices))
        choices += [term._replace(limit=k + 1) for k in near.tolist()]
    bits = grid.covers(choices)
    bits[0] = pack(landscape.cover(fixed)[None])[0]

    def decode(genes: Floats) -> Codes:
        population = np.zeros((len(genes), len(limits) + 1), np.int32)
        for g, (step, first) in enumerate(zip(steps, firsts, strict=True)):
            population[:, g + 1] = first + step.searchsorted(genes[:, g])
        return population

    best = chc.maximise(lambda genes: landscape.gains(bits, decode(genes)), len(limits), rng)
    return [*(choices[k] for k in decode(best[None])[0, 1:]), *fixed]


def exact_limits(
    landscape: Landscape, terms: Sequence[Term], preferred: Mapping[tuple[int, int], float], reach: int = 2
) -> dict[tuple[int, int], float]:
    """For each limit's slot, the `preferred` value if it fits as well as any, else the roundest that does.

    It is sought among the records of `reach` bins to each side.
    """
    covers = [landscape.grid.cover(term, landscape.rows) for term in terms]
    limits = {}
    for k, term in enumerate(terms):
        if term.kind <= BELOW:
            column = landscape.grid.table.columns[landscape.grid.names[term.column]]
            assert isinstance(column, Numbers)
            values = column.values[landscape.rows]
            others = np.logical_and.reduce([landscape.outcomes.everyone, *covers[:k], *covers[k + 1 :]])
            limit = limits[term.slot] = _exact(
                landscape, term, values, others, preferred.get(term.slot), reach
            )
            covers[k] = values >= limit if term.kind == AT_LEAST else values < limit
    return limits


def _exact(
    landscape: Landscape, term: Term, values: Floats, others: Flags, preferred: float | None, reach: int
) -> float:
    outcomes, bins = landscape.outcomes, landscape.grid.bins[term.column, landscape.rows]
    first, last = (
        max(term.limit - reach, 0),
        min(term.limit + reach, int(landscape.grid.sizes[term.column])) - 1,
    )
    near = np.flatnonzero((bins >= first) & (bins <= last))
    near = near[values[near].argsort()]
    observed = values[near]
    starts = np.flatnonzero(observed[1:] > observed[:-1]) + 1
    if not len(starts):
        return float(landscape.grid.cuts[term.column][term.limit - 1])

    beyond = others & (~(bins <= last) & (values == values) if term.kind == AT_LEAST else bins < first)
    inside = others[near]
    sums = []
    for each, rest in zip(
        (inside, inside & outcomes.hits[near], inside * outcomes.expected(near)),
        landscape.sums(beyond),
        strict=True,
    ):
        below = np.cumsum(each, dtype=np.float64)
        sums.append(rest + (below[-1] - below[starts - 1] if term.kind == AT_LEAST else below[starts - 1]))
    won = gains(sums[0], sums[1], sums[2], landscape.records, landscape.hits)
    good = np.flatnonzero(won >= won.max() - _AS_GOOD)
    lows, highs = observed[starts - 1], observed[starts]

    def fit(limit: float) -> float:
        gap = min(int(highs.searchsorted(limit)), len(highs) - 1)
        return float(won[gap]) if lows[gap] < limit < highs[gap] else -np.inf

    tries = round_numbers(float(lows[good[0]]), float(highs[good[-1]]))
    for limits in chain([] if preferred is None else [[preferred]], islice(tries, 6)):
        if fit(best := max(limits, key=fit)) >= won.max() - _AS_GOOD:
            gap = int(highs.searchsorted(best))
            return best if best == preferred else round_between(float(lows[gap]), float(highs[gap]))
    return round_between(float(lows[won.argmax()]), float(highs[won.argmax()]))
