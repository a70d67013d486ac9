"""The cycle of the calendar that some records evidently follow, so that like can be set against like."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from streamefs.arrays import Flags, Floats, Ints
from streamefs.data.calendar import DAY, HOUR
from streamefs.data.durations import MONTH
from streamefs.data.table import Table
from streamefs.explanation.calendar import Slots
from streamefs.metrics import Metric

# For slots of at least a size, each cycle's name and its kinds of term, the simplest first. A slot has the
# first of the kinds that applies to it.
_CYCLES: dict[int, dict[str, tuple[str, ...]]] = {
    MONTH: {"months": ("month",)},
    DAY + 1: {},
    DAY: {"weekdays": ("weekday",), "days": ("edge of the month", "weekday")},
    HOUR: {"hours": ("hour",), "hours of the week": ("hour of the week",)},
    0: {},
}
# Within one side, a cycle can be told from a change only if this share of the slots are at a place in the
# cycle that comes more than once.
_RECURRING = 0.9
# The p-value at which a cycle replaces a simpler one, or none.
_EVIDENT = 0.005
# Less than this part of a sum of squares is a rounding error.
_ROUNDING = 1e-18


class Cycle(NamedTuple):
    """Slots with the same number among `places` are alike. Without a `name`, all are."""

    name: str | None
    places: Ints


def slot_sums(table: Table, metric: Metric, edges: Ints) -> Floats:
    """The metric's denominator and its numerator, for each run of rows between two edges."""
    slots = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    own = table.targets(slice(edges[0], edges[-1]))
    return np.array(
        [np.bincount(slots, f(own), len(edges) - 1) for f in (metric.denominators, metric.numerators)]
    )


def cycle_of(sides: Sequence[Slots], sums: Floats) -> Cycle:
    """By analysis of variance, of the slots' records and of their value. Each side has a level of its own.

    Of two sides, the first must have every place of the cycle that the second has.
    """
    terms, lengths = [t for side in sides for t in side.terms], np.concatenate([s.lengths for s in sides])
    later, best = np.arange(len(terms)) >= len(sides[0]), Cycle(None, np.zeros(len(terms), np.int64))
    series = [(sums[0], lengths), (sums[1], sums[0])]
    cycles = next(each for size, each in _CYCLES.items() if sides[0].size >= size) if terms[0] else {}
    for name, kinds in cycles.items():
        own = [next(f"{kind} {each[kind]}" for kind in kinds if kind in each) for each in terms]
        places = pd.factorize(np.array(own, object))[0]
        recur = np.bincount(places)[places] > 1
        has_likes = (
            np.isin(places[later], places[~later]).all() if later.any() else recur.mean() >= _RECURRING
        )
        if has_likes and any(
            _p_value(y[w > 0], w[w > 0], later[w > 0], best.places[w > 0], places[w > 0]) <= _EVIDENT
            for y, w in series
        ):
            best = Cycle(name, places)
    return best


def _p_value(y: Floats, w: Floats, later: Flags, simple: Ints, full: Ints) -> float:
    """The F test of whether the `full` places say more of y / w than the `simple` ones."""
    added, left = len(np.unique(full)) - len(np.unique(simple)), len(y) - len(np.unique(full)) - later.any()
    if added < 1 or left < 1 or not y.any() or not np.isfinite(y).all():
        return 1.0
    values = y / abs(y).max() / w
    floor = _ROUNDING * float(w @ values**2)
    wide, narrow = (_residual_squares(values, w, later, each) + floor for each in (simple, full))
    return float(special.fdtrc(added, left, max(wide - narrow, 0.0) / added / (narrow / left)))


def _residual_squares(values: Floats, w: Floats, later: Flags, places: Ints) -> float:
    """What is left by a mean for each place and a difference between the sides."""
    totals = np.bincount(places, w)[places]
    y, x = (each - np.bincount(places, w * each)[places] / totals for each in (values, later * 1.0))
    return float(w @ (y - x * (w @ (x * y)) / (w @ x**2 or 1.0)) ** 2)
