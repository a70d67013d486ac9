"""The ways in which a decision tree may split each column, on records sorted into a few bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from streamefs.arrays import Bytes, Floats
from streamefs.data.table import Categories, Numbers, Table
from streamefs.fuzzy import Partition, round_between
from streamefs.kernels.degrees import ONE
from streamefs.miners.categories import common_categories
from streamefs.miners.even_labels import even_partitions
from streamefs.miners.protocol import Task
from streamefs.rules import Condition
from streamefs.tuning.discretisation import cuts_near

THRESHOLDS = 31
_BINS_A_LABEL = 8
_CATEGORIES = 250
# The usual names have hedges of their own, which would make "very Very high".
_NAMES = {
    4: ("Low", "Medium-low", "Medium-high", "High"),
    5: ("Low", "Medium-low", "Medium", "Medium-high", "High"),
}


@dataclass(frozen=True, eq=False)
class Splits:
    """One column's splits, each as its branches' conditions.

    `needs` has a bin for each split, or -1. In a node without a record in that bin, the split is skipped.
    """

    bins: Bytes
    branches: list[list[Condition]]
    needs: list[int]


def splits_of(task: Task, labels: int = 0, hedges: Sequence[str] = ()) -> dict[str, Splits]:
    """Thresholds for numbers or, given a number of `labels`, a branch a label; "is" or "is not" for words."""
    found, partitions = {}, partitions_for_hedges(task, labels) if labels else {}
    for name, column in task.table.columns.items():
        missing = column.missing()
        if isinstance(column, Categories):
            splits, present = _by_category(name, column, task.notices), Condition.among(name, column.names)
        else:
            present = Condition.interval(name, (None, None))
            splits = (
                _by_label(name, column, partitions[name], hedges)
                if labels
                else _by_threshold(name, column, np.sort(column.values[~missing]))
            )
        if missing.any() and not missing.all():
            # Missing values get a bin of their own, and a branch of every split.
            branches = [[*split, Condition.is_missing(name)] for split in splits.branches or [[present]]]
            splits = Splits(
                np.where(missing, splits.bins.max() + 1, splits.bins), branches, splits.needs or [-1]
            )
        if splits.branches:
            found[name] = splits
    return found


def _by_category(name: str, column: Categories, notices: list[str]) -> Splits:
    values = common_categories(name, column, _CATEGORIES, notices)
    bins = np.full(len(column.names) + 1, len(values), np.uint8)
    bins[[column.positions[value] for value in values]] = np.arange(len(values))
    if len(values) <= 2:
        branches = [[Condition.among(name, [value]) for value in values]] * (len(values) == 2)
        return Splits(bins[column.codes], branches, [-1] * len(branches))
    branches = [[Condition.among(name, [value], negated=no) for no in (False, True)] for value in values]
    return Splits(bins[column.codes], branches, list(range(len(values))))


def _by_threshold(name: str, column: Numbers, ordered: Floats) -> Splits:
    cuts = _quantile_cuts(ordered, THRESHOLDS)
    branches = [[Condition.interval(name, limits) for limits in ((None, cut), (cut, None))] for cut in cuts]
    return Splits(_binned(column, cuts), branches, list(range(len(cuts))))


def partitions_for_hedges(task: Task, labels: int) -> dict[str, Partition]:
    even = even_partitions(task, labels)
    return {name: replace(each, names=_NAMES.get(len(each), each.names)) for name, each in even.items()}


def _by_label(name: str, column: Numbers, partition: Partition, hedges: Sequence[str]) -> Splits:
    branches = [
        [_hedged(name, partition, label, hedge) for label in range(len(partition))]
        for hedge in dict.fromkeys(("", *hedges))
        if len(partition) > 1
    ]
    # Degrees change little within such a bin, and they only choose splits: patterns are counted exactly.
    cuts = Partition.uniform(np.array(partition.centres), _BINS_A_LABEL * (len(partition) - 1) + 1).cuts
    return Splits(_binned(column, cuts), branches, [-1] * len(branches))


def _hedged(name: str, partition: Partition, label: int, hedge: str) -> Condition:
    """A label under a hedge. It covers where the hedged degree is 0.5 or more, to a round number."""
    plain = Condition.of_labels(name, partition, [label], _halfway(hedge))
    leeway = (partition.centres[1] - partition.centres[0]) / 200
    low, high = (None if x is None else round_between(x - leeway, x + leeway) for x in plain.ranges[0])
    return replace(plain, ranges=((low, high),), hedge=hedge)


@cache
def _halfway(hedge: str) -> float:
    """The degree that a hedge turns into 0.5."""
    ramp = np.linspace(0, 1, 1001)
    table = Table({"x": Numbers(ramp)}, Categories(np.zeros(len(ramp), np.int32), ("",)))
    hedged = Condition("x", ((0, None),), ((0, 1, None, None),), hedge=hedge).degrees(table)
    return float(ramp[hedged.searchsorted(ONE // 2)])


def _quantile_cuts(ordered: Floats, most: int) -> list[float]:
    values = np.unique(ordered)
    if len(values) > most + 1:
        picks = ordered[np.arange(1, most + 1) * len(ordered) // (most + 1)]
        # Above each pick, so that a value which most records have is parted from the rest.
        values = np.append(np.nextafter(picks, np.inf), picks[-1])
    return cuts_near(ordered, values.tolist())


def _binned(column: Numbers, cuts: list[float]) -> Bytes:
    return np.searchsorted(cuts, column.values, side="right").astype(np.uint8)
