"""Correlation-based feature selection (CFS; Hall, 1999), by best-first search."""

import heapq
import math
from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import xlogy

from streamefs.arrays import Array, Ints
from streamefs.data.table import Categories, Column, Table
from streamefs.tuning.discretisation import entropy_cuts

# Expansions in a row that may fail to improve on the best set.
_PATIENCE = 5


def select_columns(table: Table) -> list[str]:
    """The columns that together say most about the class and least about each other.

    As in Weka, numbers are cut by class entropy, and after the search a further column joins if it is
    closer to the class than to any that is chosen. Here a missing value is one more category.
    """
    names = list(table.columns)
    codes = [_discrete(table.columns[name], table) for name in names]
    relevance = [symmetric_uncertainty(column, table.y) for column in codes]
    useful = [k for k in range(len(names)) if relevance[k] > 0]

    @cache
    def likeness(i: int, j: int) -> float:
        return symmetric_uncertainty(codes[i], codes[j])

    def merit(chosen: tuple[int, ...]) -> float:
        shared = sum(likeness(i, j) for i, j in combinations(chosen, 2))
        return sum(relevance[k] for k in chosen) / math.sqrt(len(chosen) + 2 * shared)

    waiting: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    best, seen, stale = waiting[0], set(), 0
    while waiting and stale < _PATIENCE:
        parent, stale = heapq.heappop(waiting)[1], stale + 1
        for child in (tuple(sorted({*parent, k})) for k in useful if k not in parent):
            if child not in seen:
                seen.add(child)
                heapq.heappush(waiting, entry := (-merit(child), child))
                if entry[0] < best[0] - 1e-5:
                    best, stale = entry, 0
    chosen = set(best[1])
    for k in sorted(set(useful) - chosen, key=lambda k: -relevance[k]):
        if all(likeness(min(k, other), max(k, other)) < relevance[k] for other in chosen):
            chosen.add(k)
    return [names[k] for k in sorted(chosen)]


def _discrete(column: Column, table: Table) -> Ints:
    if isinstance(column, Categories):
        return column.codes.astype(np.int64) + 1
    steps = np.searchsorted(entropy_cuts(column.values, table.y, tight=True), column.values, side="right")
    return np.where(column.missing(), 0, steps + 1)


def symmetric_uncertainty(a: Array, b: Array) -> float:
    """The information that two columns of codes share, from 0 for none to 1 for all."""
    apart = _entropy(a) + _entropy(b)
    shared = apart - _entropy(a.astype(np.int64) * (int(b.max()) + 1) + b)
    return 2 * shared / apart if shared > 1e-12 else 0.0


def _entropy(codes: Array) -> float:
    counts = np.bincount(codes) if codes.max() < 8 * len(codes) else np.unique(codes, return_counts=True)[1]
    return -float(xlogy(counts, counts / len(codes)).sum()) / len(codes)
