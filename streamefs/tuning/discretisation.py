"""Cuts for a numeric column: by class entropy (Fayyad and Irani, 1993), or near given positions.

A cut `c` parts `x < c` from `x ≥ c`, and is the roundest number between two observed values.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import xlogy

from streamefs.arrays import Array, Codes, Floats, Ints
from streamefs.fuzzy import round_between


def entropy_cuts(values: Floats, classes: Codes, *, tight: bool = False) -> list[float]:
    """Split where the classes' entropy falls most, again and again, while it shortens their description.

    Missing values are left out. A column that alone says nothing about the class gets no cut. With `tight`,
    a split pays for the places where the values differ, and not for every record: Weka's "better encoding".
    """
    present = ~np.isnan(values)
    distinct, positions = np.unique(values[present], return_inverse=True)
    if len(distinct) < 2:
        return []
    width = int(classes.max()) + 1
    counts = np.bincount(positions * width + classes[present], minlength=len(distinct) * width)
    below = np.vstack([np.zeros(width, np.int64), counts.reshape(-1, width).cumsum(axis=0)])
    cuts, spans = [], [(0, len(distinct))]
    while spans:
        start, stop = spans.pop()
        split = _split(below[start + 1 : stop] - below[start], below[stop] - below[start], tight)
        if split is not None:
            middle = start + 1 + split
            cuts.append(round_between(float(distinct[middle - 1]), float(distinct[middle])))
            spans += [(start, middle), (middle, stop)]
    return sorted(cuts)


def _split(lefts: Ints, whole: Ints, tight: bool) -> int | None:
    """The best of the splits whose left sides have these class counts, if it passes the MDL test."""
    if not len(lefts):
        return None
    best = int((_information(lefts) + _information(whole - lefts)).argmin())
    left, right, size = lefts[best], whole - lefts[best], int(whole.sum())
    gain = _information(whole) - _information(left) - _information(right)
    own, first, second = (np.count_nonzero(n) * _information(n) / n.sum() for n in (whole, left, right))
    places = len(lefts) if tight else size - 1
    price = math.log2(places) + math.log2(3 ** int(np.count_nonzero(whole)) - 2) - (own - first - second)
    return best if gain > price else None


def _information(counts: Ints) -> Array:
    """Records times entropy, in bits, for class counts along the last axis."""
    sizes = counts.sum(axis=-1)
    return (xlogy(sizes, sizes) - xlogy(counts, counts).sum(axis=-1)) / math.log(2)  # type: ignore[no-any-return]


def cuts_near(ordered: Floats, positions: Iterable[float]) -> list[float]:
    """Round cuts that part sorted values as `positions` do, without repeats or cuts that part nothing."""
    gaps = sorted(set(ordered.searchsorted(list(positions)).tolist()) - {0, len(ordered)})
    return [round_between(float(ordered[gap - 1]), float(ordered[gap])) for gap in gaps]
