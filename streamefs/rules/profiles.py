"""Aggregates of the columns that rules use, from which reports draw them."""

from collections.abc import Iterable, Mapping

import numpy as np

from streamefs.arrays import Json
from streamefs.data.table import Categories, Column, Numbers, Table
from streamefs.fuzzy import Partition
from streamefs.kernels.binning import bin_numbers, count_blocks
from streamefs.kernels.compiled import in_parallel
from streamefs.rules.rule import Rule

_BARS = 24


def profiles(table: Table, rules: Iterable[Rule], partitions: Mapping[str, Partition]) -> dict[str, Json]:
    """A histogram with its labels, or the commonest categories, for each column in a rule."""
    used: dict[str, set[str]] = {}
    for rule in rules:
        for condition in rule.conditions:
            used.setdefault(condition.column, set()).update(condition.values)
    out = {}
    for name in sorted(used):
        column = table.columns.get(name)
        if isinstance(column, Categories):
            out[name] = _categories(column, used[name])
        elif column is not None and name in partitions:
            out[name] = _histogram(column, partitions[name])
    return out


def profile(column: Column) -> Json:
    """The same for any one column, with its default labels."""
    if isinstance(column, Categories):
        return _categories(column, set())
    return _histogram(column, Partition.quantile(column.values))


def _categories(column: Categories, named: set[str]) -> Json:
    counts = column.counts()
    order = np.argsort(-counts, kind="stable")
    # A category of one or two records could be a person.
    shown = [k for k in order[:_BARS].tolist() if counts[k] >= 3 or column.names[k] in named]
    shown += [k for name in sorted(named) if (k := column.positions.get(name, -1)) >= 0 and k not in shown]
    return {
        "categories": [column.names[k] for k in shown],
        "counts": counts[shown].tolist(),
        "other": int(counts.sum() - counts[shown].sum()),
        "missing": len(column.codes) - int(counts.sum()),
    }


def _histogram(column: Numbers, partition: Partition) -> Json:
    """The outer bars take everything beyond the outer labels."""
    low, high = partition.centres[0], partition.centres[-1]
    edges = np.linspace(low / 2, (high if high > low else low + 1) / 2, _BARS + 1) * 2
    if low == int(low) and high == int(high) and high - low < 2 * _BARS:
        sample = column.values[:1000]
        if not (np.floor(sample) < sample).any():
            edges = np.arange(low - 0.5, high + 1)
    cuts, parts = edges[1:-1].copy(), []

    def count(start: int, stop: int) -> None:
        bins = np.empty(stop - start, np.uint8)
        bin_numbers(column.values[start:stop], cuts, bins)
        parts.append(count_blocks(bins, 1, len(edges))[0])

    in_parallel(count, len(column.values), 4 * len(column.values))
    *counts, missing = np.sum(parts, axis=0).tolist()
    return {
        "edges": edges.tolist(),
        "counts": counts,
        "labels": [
            {"name": n, "trapezoid": list(partition.trapezoid(k))} for k, n in enumerate(partition.names)
        ],
        "missing": missing,
    }
