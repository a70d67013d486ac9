"""A sample of a Spark table that holds enough of every class."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from streamefs import InputError, Target, Where
from streamefs_connectors.spark import columns, parcels

_MAX_CLASSES = 100


def timed(table: pa.Table, time: str | None) -> pa.Table:
    """The records that have a time, if there is a time column."""
    return table if time is None else table.filter(~table[time].is_null(nan_is_null=True).to_numpy())


def classes_of(table: pa.Table, target: Any) -> Any:
    """Each row's class. For a metric there is one, which the rows with a number are of."""
    return target.encode(table.select(list(dict.fromkeys(target.columns))).to_pandas())


def class_sizes(records: DataFrame, target: Target, time: str | None, where: Where) -> Counter[str]:
    def count(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        sizes: Counter[str] = Counter()
        for table in tables:
            sizes.update(classes_of(timed(parcels.meeting(table, where), time), target).totals())
            if len(sizes) > _MAX_CLASSES:
                break
        found = sizes.most_common(_MAX_CLASSES + 1)
        if found:
            yield pa.table(list(zip(*found, strict=True)), names=["name", "size"])

    sizes: Counter[str] = Counter()
    needed = columns.only(records, {*target.columns, *where.columns, time})
    for name, size in columns.map_tables(needed, count, "name string, size long").collect():
        sizes[name] += size
    if not sizes:
        which = f' that meets "{where}"' if where.tests else ""
        raise InputError(f'No record{which} has {"both a time and " if time else ""}a value for "{target}".')
    if len(sizes) > _MAX_CLASSES:
        raise InputError(
            f'The target "{target}" has over {_MAX_CLASSES} different values, which is the limit. '
            f'For a number, use "mean({target})", "p90({target})", or a comparison such as "{target} > 15".'
        )
    return sizes


def rates(sizes: Counter[str], sample: int) -> dict[str, float]:
    """The share of each class to draw: the same for all, unless that leaves too few of a rare one."""
    even, least = sample / sizes.total(), sample / (10 * len(sizes))
    return {name: min(max(even, max(least, 50) / size), 1.0) for name, size in sizes.items()}


def draw(
    records: DataFrame, target: Target, time: str | None, where: Where, rates: dict[str, float], seed: int
) -> pa.Table:
    """Each record with the chance of its class, in the table's order."""
    highest = max(rates.values())

    def thin(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        task = TaskContext.get()
        assert task is not None
        rng = np.random.default_rng([seed, task.partitionId()])
        for table in tables:
            table = timed(parcels.meeting(table, where), time)
            classes = classes_of(table, target)
            # A record without a class has the code -1.
            chances = np.array([*(rates.get(name, highest) / highest for name in classes.names), 0.0])
            kept = table.filter(rng.random(len(table)) < chances[classes.codes])
            yield pa.table({"parcel": [parcels.pack(kept)]})

    # Spark drops what it can itself, before the records are copied to Python.
    likely = records.where(sql.rand(int(seed) % 2**63) < highest)
    return parcels.unpack(row.parcel for row in columns.map_tables(likely, thin, "parcel binary").collect())


def notices(rates: dict[str, float], drawn: int, total: int, unit: str) -> list[str]:
    lowest = min(rates.values())
    if lowest == 1:
        return []
    rare = ", ".join(f'"{name}"' for name, rate in sorted(rates.items()) if rate > lowest)
    share = f", with a larger share of {rare}" if rare else ""
    return [
        f"Searched a sample of {drawn:,} of {total:,} {unit}{share}. The rules are counted on all; "
        "p-values, histograms and remarks on the search are of the sample."
    ]
