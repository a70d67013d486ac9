"""Aggregates of the columns that rules use, from which reports draw them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Array, Json
from streamefs.data.counts import CountArray, as_count
from streamefs.data.table import Categories, Column, Numbers, Table
from streamefs.fuzzy import Label, Partition
from streamefs.kernels.binning import bin_numbers, count_blocks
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
    bars = Bars.of_categories(column, named)
    return bars.described(bars.count(column), ())


def _histogram(column: Numbers, partition: Partition) -> Json:
    bars = Bars.of_numbers(column, partition)
    return bars.described(bars.count(column), partition.labels)


@dataclass(frozen=True)
class Bars:
    """A histogram's `edges`, whose outer bars take everything beyond; or else some `categories`."""

    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()

    @classmethod
    def of_categories(cls, column: Categories, named: set[str]) -> "Bars":
        """The commonest, and those that are `named`."""
        counts = column.counts()
        order = np.argsort(-counts, kind="stable")[:_BARS].tolist()
        # A category of one or two records could be a person.
        shown = [column.names[k] for k in order if counts[k] >= 3 or column.names[k] in named]
        return cls(categories=(*shown, *sorted((named & column.positions.keys()) - set(shown))))

    @classmethod
    def of_numbers(cls, column: Numbers, partition: Partition) -> "Bars":
        """Between the outer labels."""
        low, high = partition.centres[0], partition.centres[-1]
        edges = np.linspace(low / 2, (high if high > low else low + 1) / 2, _BARS + 1) * 2
        if low == int(low) and high == int(high) and high - low < 2 * _BARS:
            sample = column.values[:1000]
            if not (np.floor(sample) < sample).any():
                edges = np.arange(low - 0.5, high + 1)
        return cls(tuple(edges.tolist()))

    def count(self, column: Column | None, weight: CountArray | None = None) -> Array:
        """The records in each bar, then those of other categories, then those without a value."""
        size = len(self.edges) - 1 if self.edges else len(self.categories)
        if isinstance(column, Numbers) and self.edges:
            bins = np.empty(len(column.values), np.uint8)
            bin_numbers(column.values, np.array(self.edges[1:-1]), bins)
            if weight is None:
                return np.asarray(count_blocks(bins, 1, size + 2)[0])
            return np.bincount(np.minimum(bins, size + 1), weight, size + 2)
        if isinstance(column, Categories) and not self.edges:
            bars, positions = np.full(len(column.names) + 1, size), column.positions
            bars[-1] = size + 1
            for bar, name in enumerate(self.categories):
                if name in positions:
                    bars[positions[name]] = bar
            return np.bincount(bars.take(column.codes), weight, size + 2)
        return np.zeros(size + 2, np.int64)

    def described(self, counts: Array, labels: Sequence[Label]) -> Json:
        *own, other, missing = counts.tolist() if counts.dtype.kind == "i" else map(as_count, counts)
        if not self.edges:
            return {"categories": list(self.categories), "counts": own, "other": other, "missing": missing}
        named = [{"name": each.name, "trapezoid": list(each.trapezoid)} for each in labels]
        return {"edges": list(self.edges), "counts": own, "labels": named, "missing": missing}
