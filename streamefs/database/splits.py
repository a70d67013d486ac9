"""Which values and limits keep a group of their own, where all together would make too many groups.

Each column is split as a regression tree's node is, and the splits that say most of the change go first.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamefs.arrays import Floats

#: A column keeps at most so many values or limits.
_MOST_SPLITS = 64


def contrasts(records: Floats, bases: Floats, numerators: Floats, variance: float) -> Floats:
    """By value: a weight and a sum, for its change in share and for its change in rate.

    The arguments are by side and value, and `variance` is a numerator's for one unit of the base. Sums are
    scaled so that a sum of squares between groups is a chi-square.
    """
    both = records.sum(axis=0)
    later = records[1].sum() / (both.sum() or 1.0)
    means = np.divide(numerators, bases, out=np.zeros_like(numerators), where=bases > 0)
    shared = bases.prod(axis=0) / np.maximum(bases.sum(axis=0), np.finfo(float).tiny)
    of_share = records[1] / (math.sqrt(later * (1 - later)) or 1.0)
    of_rate = shared * (means[1] - means[0]) / (math.sqrt(variance) or math.inf)
    return np.array([[both, of_share], [shared, of_rate]]).transpose(2, 0, 1)


@dataclass(eq=False)
class ColumnSplits:
    """One column's. `sums` are the `contrasts` of its values, and `rest` those of any that are too rare.

    The first value is the missing one. A split of `ordered` values is a limit below the value at its
    position, and any other sets that value apart.
    """

    sums: Floats
    ordered: bool
    rest: Floats
    taken: list[int] = field(default_factory=list)

    @cached_property
    def _has_missing(self) -> bool:
        return bool(self.sums[0, 0, 0])

    def groups(self, taken: Sequence[int]) -> int:
        """Missing values are never merged with some of the others."""
        return len(taken) + 1 + bool(taken and self._has_missing and int(self.ordered) not in taken)

    @property
    def is_whole(self) -> bool:
        """Whether no two values share a group."""
        return self.groups(self.taken) >= len(self.sums) - (not self._has_missing)

    def best(self) -> tuple[float, int] | None:
        """The next split and its merit: the evidence beyond the cost of the search, or else its evenness."""
        free = np.setdiff1d(np.arange(self.ordered + (not self._has_missing), len(self.sums)), self.taken)
        if not len(free) or len(self.taken) >= _MOST_SPLITS or (self.is_whole and not self.rest.any()):
            return None
        if self.ordered:
            running = np.concatenate([np.zeros_like(self.sums[:1]), self.sums.cumsum(axis=0)])
            edges = np.array([0, *sorted(self.taken), len(self.sums)])
            above = edges.searchsorted(free)
            one, other = running[free] - running[edges[above - 1]], running[edges[above]] - running[free]
        else:
            one = self.sums[free]
            other = one.sum(axis=0) + self.rest - one
        gain = _squares(one) + _squares(other) - _squares(one + other) - 2 * math.log(2 * len(self.sums))
        evenness = np.minimum(one, other)[:, 0, 0] / (self.sums[:, 0, 0].sum() + self.rest[0, 0])
        merit = gain.clip(0) + evenness
        return float(merit.max()), int(free[merit.argmax()])


def _squares(sums: Floats) -> Floats:
    weights, totals = sums[..., 0], sums[..., 1]
    # A difference of sums leaves a rounding error where it should leave nothing.
    is_there = weights > np.finfo(np.float32).eps * weights.max(initial=0.0) / len(sums)
    squares: Floats = np.divide(totals**2, weights, out=np.zeros_like(totals), where=is_there).sum(axis=-1)
    return squares


def split_within(columns: Mapping[str, ColumnSplits], most: float) -> None:
    """Take the best splits for as long as the columns' groups make at `most` so many combinations."""
    offers = {name: offer for name, each in columns.items() if (offer := each.best())}
    combinations = 1.0
    while offers:
        name = max(offers, key=offers.__getitem__)
        own, (_, split) = columns[name], offers.pop(name)
        if (more := combinations * own.groups([*own.taken, split]) / own.groups(own.taken)) <= most:
            combinations = more
            own.taken.append(split)
            if offer := own.best():
                offers[name] = offer
