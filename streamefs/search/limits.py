"""From terms on bins to limits on values: tuned by CHC, then moved to round numbers."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Flags, Floats
from streamefs.data.table import Numbers
from streamefs.fuzzy import Limit, round_between, round_numbers
from streamefs.kernels.binning import cover_sums
from streamefs.kernels.gains import AT_LEAST, BELOW
from streamefs.search.bins import Slot, Term
from streamefs.search.objective import Objective
from streamefs.tuning.labels import Axis, Forms, LabelTuning

# Limits whose log likelihoods are this close fit the records equally well.
_AS_GOOD, _MOST_INFLATION = 1.0, 100.0
# A sharp limit is sought among the records of this many bins to each side.
_NEAR = 2
# A gradual limit and its reach may move by this share of the reach, to be round.
_SLACK = 0.12
# The shares of the records below the two ends of a broad slope.
_BULK = 0.1, 0.9


def forms_of(objective: Objective, terms: Sequence[Term]) -> Forms:
    """For terms of which at least one is a limit."""
    bins, baseline, limits = objective.bins, objective.baseline, [term for term in terms if term.is_limit]
    axes = [Axis(bins.samples[t.column], bins.cuts[t.column], t.limit, t.kind == AT_LEAST) for t in limits]
    rows = np.flatnonzero(objective.cover([term for term in terms if not term.is_limit]))
    codes = bins.codes[[term.column for term in limits], objective.rows].take(rows, axis=1)
    return Forms(axes, codes, baseline.sums.take(rows, axis=0), baseline.totals, baseline.dispersion)


def tuned_limits(
    objective: Objective, terms: Sequence[Term], tuning: LabelTuning, rng: Generator
) -> dict[Slot, Limit]:
    """Each limit's position and width, chosen together for the objective's gain."""
    bins, limits = objective.bins, [term for term in terms if term.is_limit]
    if not limits or not tuning.evaluations:
        return sharp_limits(objective, terms)
    tuned = tuning.tune(forms_of(objective, terms), rng)
    moved = {
        t: t._replace(limit=bins.limit_at(t.column, x.value)) for t, x in zip(limits, tuned, strict=True)
    }
    gradual = {t.slot: _rounded(limit) for t, limit in zip(limits, tuned, strict=True) if limit.reach}
    return _fitted_in_bands(sharp_limits(objective, [moved.get(term, term) for term in terms]) | gradual)


def broad_limit(sample: Floats) -> Limit | None:
    """A slope across the bulk of a sorted sample; None if most values are the same."""
    low, high = (float(sample[int(share * len(sample))]) for share in _BULK)
    return _rounded(Limit((low + high) / 2, (high - low) / 2)) if 0 < high - low < math.inf else None


def _rounded(limit: Limit) -> Limit:
    slack = _SLACK * limit.reach
    value, reach = (round_between(x - slack, x + slack) for x in (limit.value, limit.reach))
    return Limit(value, reach) if math.isfinite(abs(value) + reach) else Limit(limit.value)


def _fitted_in_bands(limits: dict[Slot, Limit]) -> dict[Slot, Limit]:
    """With a band's two slopes made steep enough not to cross."""
    for (column, kind), low in list(limits.items()):
        high = limits.get((column, BELOW))
        if kind == AT_LEAST and high and low.reach + high.reach > (room := max(high.value - low.value, 0)):
            for slot, limit in (((column, AT_LEAST), low), ((column, BELOW), high)):
                most = limit.reach * room / (low.reach + high.reach)
                limits[slot] = Limit(limit.value, round_between((1 - 2 * _SLACK) * most, most))
    return limits


def sharp_limits(objective: Objective, terms: Sequence[Term], as_good: float = _AS_GOOD) -> dict[Slot, Limit]:
    """For each limit, the roundest number between two observed values that fits as well as any."""
    bins, covers, limits = objective.bins, [objective.cover([term]) for term in terms], {}
    for k, term in enumerate(terms):
        if term.is_limit:
            column = bins.table.columns[bins.names[term.column]]
            assert isinstance(column, Numbers)
            values = column.values[objective.rows]
            others = np.logical_and.reduce([objective.cover([]), *covers[:k], *covers[k + 1 :]])
            limit = _sharp(objective, term, values, others, as_good)
            limits[term.slot] = Limit(limit)
            covers[k] = values >= limit if term.kind == AT_LEAST else values < limit
    return limits


def _sharp(objective: Objective, term: Term, values: Floats, others: Flags, as_good: float) -> float:
    bins, sums = objective.bins, objective.baseline.sums
    codes = bins.codes[term.column, objective.rows]
    first, last = max(term.limit - _NEAR, 0), min(term.limit + _NEAR, int(bins.sizes[term.column])) - 1
    near = np.flatnonzero((codes >= first) & (codes <= last))
    near = near[values[near].argsort()]
    observed = values[near]
    starts = np.flatnonzero(observed[1:] > observed[:-1]) + 1
    if not len(starts):
        return float(bins.cuts[term.column][term.limit - 1])

    beyond = others & ((codes > last) & (values == values) if term.kind == AT_LEAST else codes < first)
    # Records with the same value go together, which spares a long running sum.
    below = np.add.reduceat(sums.take(near, axis=0) * others[near, None], np.r_[0, starts]).cumsum(axis=0)
    inside = below[-1] - below[:-1] if term.kind == AT_LEAST else below[:-1]
    won = objective.gains(cover_sums(beyond, sums) + inside) / min(
        objective.inflation[term.column], _MOST_INFLATION
    )
    good = np.flatnonzero(won >= won.max() - as_good)
    lows, highs = observed[starts - 1], observed[starts]

    def gap_of(limit: float) -> int:
        return min(int(highs.searchsorted(limit)), len(highs) - 1)

    def fit(limit: float) -> float:
        return float(won[gap_of(limit)]) if lows[gap_of(limit)] < limit < highs[gap_of(limit)] else -np.inf

    rounds = (
        max(limits, key=fit)
        for limits in islice(round_numbers(float(lows[good[0]]), float(highs[good[-1]])), 6)
    )
    gap = next((gap_of(limit) for limit in rounds if fit(limit) >= won.max() - as_good), int(won.argmax()))
    return round_between(float(lows[gap]), float(highs[gap]))
