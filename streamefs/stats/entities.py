"""Whether outcomes go together within entities, and which entities stand apart from all the others."""

import math

import numpy as np
import pandas as pd

from streamefs.arrays import Floats, Ints
from streamefs.data.table import Categories, Table
from streamefs.stats.baseline import Baseline
from streamefs.stats.contrast import log_tail
from streamefs.stats.policy import Policy

#: Fewer groups than this are the values of a column, such as regions, and not a population.
FEWEST_GROUPS = 20
TAKEN_TOGETHER = (
    'Records with the same "{}" tend to have the same outcome, so the tests take them together, '
    "as one entity's."
)
# Groups plainly matter if their totals vary this many times more than chance, by this many standard errors.
_OVERDISPERSED, _PLAIN = 1.3, 4.0
#: If more entities than this stand apart, they are a part of the population and no exceptions.
MOST_APART = 5
#: The chance of naming an entity that differs from the others no more than they do among themselves.
ALPHA = 0.01
# So many entities are needed to show how much they usually differ.
_FEWEST_PEERS = 5
# A column describes groups if it changes within them under this share as often as between them.
_STEADY = 0.02
_TINY = 1e-9


def groups_outcomes(baseline: Baseline, entities: Ints) -> bool:
    """Whether the residuals of a group's records are plainly correlated."""
    codes = pd.factorize(entities)[0][entities != 0]
    residuals = baseline.residuals[entities != 0]
    totals, squares = np.bincount(codes, residuals), np.bincount(codes, residuals**2)
    # The products of all pairs within each group, which independent records would leave about 0.
    pairs = totals**2 - squares
    variance = 2 * (np.bincount(codes, baseline.variances[entities != 0] * baseline.dispersion) ** 2).sum()
    if np.count_nonzero(np.bincount(codes) > 1) < FEWEST_GROUPS:
        return False
    return bool(pairs.sum() > max((_OVERDISPERSED - 1) * squares.sum(), _PLAIN * math.sqrt(variance)))


def describing(table: Table, entities: Ints) -> set[str]:
    """The columns in which a record nearly always has its entity's first value, but not another's."""
    _, firsts, codes = np.unique(entities, return_index=True, return_inverse=True)
    rows = np.flatnonzero((firsts[codes] != np.arange(len(codes))) & (entities != 0))
    same, other = firsts[codes[rows]], firsts[codes[rows] - 1]
    found = set()
    for name, column in table.columns.items():
        values = column.codes if isinstance(column, Categories) else np.nan_to_num(column.values, nan=np.inf)
        within, between = (np.count_nonzero(values[rows] != values[each]) for each in (same, other))
        if within < _STEADY * between:
            found.add(name)
    return found


def standing_apart(baseline: Baseline, entities: Ints, alpha: float) -> tuple[Ints, float]:
    """The few entities whose level is far above the others', given how those differ; and a p-value.

    The others' levels are taken as normal, with DerSimonian and Laird's variance. As real ones have longer
    tails, those that stand apart must also exceed the highest of the others by a large factor.
    """
    codes, names = pd.factorize(entities)
    w, y, e = (np.bincount(codes, each)[names != 0] for each in baseline.sums.T)
    dispersion = baseline.dispersion * _run_length(baseline.residuals, codes)
    names, family, sign = names[names != 0], baseline.response.family, baseline.response.sign
    variances = np.maximum(family.variance(w, e), _TINY) * dispersion
    order = (-sign * (y - e) / np.sqrt(variances)).argsort(kind="stable")
    for count in range(min(MOST_APART, len(names) - _FEWEST_PEERS, len(names) // _FEWEST_PEERS), 0, -1):
        top, rest = order[:count], order[count:]
        # Against the others alone, whose level the few have raised.
        level = family.shift(w[rest].sum(), y[rest].sum(), e[rest].sum())
        expected = w * family.mean(family.level(w, e) + level)
        information = np.maximum(family.variance(w, expected), _TINY) / dispersion
        spread = _spread((y - expected)[rest] / dispersion, information[rest])
        shifts = sign * (family.shift(w, y, e) - level)
        noise = family.level_variance(w, y) * dispersion
        rest_variance = family.level_variance(w[rest].sum(), y[rest].sum()) * dispersion
        z = float((shifts / np.sqrt(spread + noise + rest_variance))[top].min())
        p_value = math.exp(min(log_tail(z) + math.log(len(names) * MOST_APART), 0.0))
        highest = (shifts * spread / (spread + noise))[rest].max()
        lowest = (shifts - np.sqrt(noise))[top].min()
        if p_value <= alpha and lowest - highest >= math.log(Policy.large_factor):
            return names[top], p_value
    return names[:0], 1.0


def _run_length(residuals: Floats, codes: Ints) -> float:
    """How many of an entity's records in a row count as one, from their first autocorrelation."""
    left = (residuals - (np.bincount(codes, residuals) / np.bincount(codes)).take(codes))[
        codes.argsort(kind="stable")
    ]
    correlation = max(float(left[1:] @ left[:-1]) / max(float(left @ left), _TINY), 0.0)
    return (1 + correlation) / max(1 - correlation, _TINY)


def _spread(scores: Floats, information: Floats) -> float:
    """The variance between the levels of some groups, beyond chance."""
    return max(float(((scores**2).sum() - information.sum()) / (information**2).sum()), 0.0)
