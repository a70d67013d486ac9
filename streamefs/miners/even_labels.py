"""The evenly spaced labels of the published miners, kept from window to window while they fit the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamefs.arrays import Floats, Json
from streamefs.data.table import Numbers
from streamefs.fuzzy import Partition
from streamefs.miners.protocol import Found, Task
from streamefs.rules import Rule

# Labels no longer fit once more than this share of the values lies beyond their outer peaks.
_MOST_BEYOND = 0.05
# Nor do they once no value lies in this share of their span, at either end.
_MOST_UNREACHED = 0.25


def even_partitions(task: Task, labels: int) -> dict[str, Partition]:
    """For each numeric column, the last search's labels if they still fit, or else labels over its range."""
    partitions = {}
    for name, column in task.table.columns.items():
        if isinstance(column, Numbers):
            last = task.memory.get("centres", {}).get(name, ())
            fits = len(last) == labels and _fits(last[0], last[-1], column.values)
            partitions[name] = Partition.at(last) if fits else Partition.uniform(column.values, labels)
    return partitions


def memory_of(partitions: Mapping[str, Partition]) -> Json:
    """What `even_partitions` needs in the next search."""
    return {"centres": {name: list(partition.centres) for name, partition in partitions.items()}}


def found_on(partitions: Mapping[str, Partition], rules: list[Rule], **memory: Any) -> Found:
    """Some rules with the labels that they use, which join whatever else the miner remembers."""
    labels = {name: partition.labels for name, partition in partitions.items()}
    return Found(rules, labels, memory_of(partitions) | memory)


def _fits(low: float, high: float, values: Floats) -> bool:
    finite = values[np.isfinite(values)]
    if not len(finite):
        return True
    margin = _MOST_UNREACHED * high - _MOST_UNREACHED * low
    beyond = np.count_nonzero((finite < low) | (finite > high)) / len(finite)
    return bool(beyond <= _MOST_BEYOND and finite.min() < low + margin and finite.max() > high - margin)
