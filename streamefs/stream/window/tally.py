"""Counts by class for labels, categories and rules, which add and subtract exactly."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from streamefs.arrays import Array
from streamefs.data.counts import Count, as_count
from streamefs.data.table import Categories, Table
from streamefs.fuzzy import Partition
from streamefs.kernels.degrees import degree_step, tally_categories, tally_labels, tally_weighted_labels
from streamefs.rules import Rule
from streamefs.stream.window.kinds import HIDDEN

K = TypeVar("K")


@dataclass(frozen=True)
class Counted:
    """What a tally counts besides records, classes and categories: labels by column, and rules."""

    partitions: Mapping[str, Partition] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()


@dataclass
class Tally:
    """What some records add up to. Records without a class are only in `records`."""

    records: Count = 0
    classes: dict[str, Count] = field(default_factory=dict)
    #: By column, category and class.
    categories: dict[tuple[str, str, str], Count] = field(default_factory=dict)
    #: By class and then a numeric column, for its labels' degrees; or a rule, for its records and degrees.
    sums: dict[tuple[str, str | Rule], Array] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, counted: Counted) -> "Tally":
        return cls(
            table.records,
            table.class_totals(),
            category_counts(table),
            sums_of(table, counted.partitions, counted.rules),
        )

    def add(self, other: "Tally", sign: int = 1) -> None:
        """Add or subtract. Entries that reach zero go, so that memory follows the window."""
        self.records = as_count(self.records + sign * other.records)
        _add_counts(self.classes, other.classes, sign)
        _add_counts(self.categories, other.categories, sign)
        self.add_sums(other.sums, sign)

    def add_sums(self, sums: Mapping[tuple[str, str | Rule], Array], sign: int = 1) -> None:
        for key, amounts in sums.items():
            own = self.sums.get(key)
            if sign > 0:
                self.sums[key] = amounts if own is None else own + amounts
            elif (rest := -amounts if own is None else own - amounts).any():
                self.sums[key] = rest
            else:
                del self.sums[key]

    def forget(self, gone: set[str | Rule]) -> None:
        self.sums = {key: amounts for key, amounts in self.sums.items() if key[1] not in gone}


def category_counts(table: Table) -> dict[tuple[str, str, str], Count]:
    found = {}
    for name, column in table.columns.items():
        if isinstance(column, Categories) and not name.startswith(HIDDEN):
            counts = np.zeros((len(table.classes) + 1, len(column.names) + 1), _count_type(table))
            if table.weight is None:
                tally_categories(column.codes, table.y, counts)
            else:
                np.add.at(counts, (table.y + 1, column.codes + 1), table.weight)
            outcomes, codes = np.nonzero(counts[1:, 1:])
            sizes = counts[1:, 1:][outcomes, codes].tolist()
            for outcome, code, size in zip(outcomes.tolist(), codes.tolist(), sizes, strict=True):
                found[name, column.names[code], table.classes[outcome]] = as_count(size)
    return found


def sums_of(
    table: Table, partitions: Mapping[str, Partition], rules: Iterable[Rule]
) -> dict[tuple[str, str | Rule], Array]:
    by_class: dict[str | Rule, Array] = {rule: rule.tally(table) for rule in rules}
    for name, partition in partitions.items():
        column = table.columns.get(name)
        if column is not None and not isinstance(column, Categories):
            degrees = np.zeros((len(table.classes), len(partition)), _count_type(table))
            centres = np.array(partition.centres)
            if table.weight is None:
                tally_labels(column.values, centres, table.y, degrees)
            else:
                tally_weighted_labels(
                    column.values, centres, table.y, table.weight, degrees, degree_step(table.weight)
                )
            by_class[name] = degrees
    return {
        (outcome, what): amounts
        for what, rows in by_class.items()
        for outcome, amounts in zip(table.classes, rows, strict=True)
        if amounts.any()
    }


def _count_type(table: Table) -> Any:
    return np.int64 if table.weight is None else table.weight.dtype


def _add_counts(own: dict[K, Count], other: Mapping[K, Count], sign: int) -> None:
    for key, count in other.items():
        if total := own.get(key, 0) + sign * count:
            own[key] = as_count(total)
        else:
            del own[key]
