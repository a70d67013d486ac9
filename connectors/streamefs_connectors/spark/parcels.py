"""Records cross the cluster in parcels: those of one key, as the bytes of an Arrow table.

Spark then shuffles a few values instead of every row, and no type changes on the way.
"""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamefs import Target, Where
from streamefs_connectors.spark.roster import Roster

#: A row's group is `KEY` and then its key, which is empty if it has none; or else `ROSTER`.
#: `bulk` is the median time of the table that the parcel came from, in microseconds; 0 if that was too small.
SCHEMA = "group string, parcel binary, bulk long"
KEY, ROSTER = "key:", "roster"
#: The times that a monitor can take.
FIRST, LAST = (int(np.datetime64(day, "us").astype(np.int64)) for day in ("0001-01-01", "10000-01-01"))
#: Later than any `bulk`, and still within the times that Spark can hand to pandas.
NEVER = int(np.datetime64("2262-01-01", "us").astype(np.int64))
# Fewer records say nothing of the time that all keys have reached, as Spark's watermark can never go back.
_BULK = 20


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def unpack(parcels: Iterable[bytes]) -> pa.Table:
    return joined(pa.ipc.open_stream(parcel).read_all() for parcel in parcels)


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    """One table after another. A restart may have added or widened a column."""
    return pa.concat_tables(tables, promote_options="permissive")


def micros(table: pa.Table, time: str) -> NDArray[np.int64]:
    """A missing time is the least number."""
    return np.asarray(table[time].to_numpy()).astype("datetime64[us]").view(np.int64)


def meeting(table: pa.Table, where: Where) -> pa.Table:
    return table.filter(where.mask(table.select([*where.columns]).to_pandas())) if where.tests else table


def by_key(tables: Iterator[pa.Table], time: str, roster: Roster | None, where: Where) -> Iterator[pa.Table]:
    """A parcel for each key, and one that tells the roster when each had records.

    The records that `where` leaves out make no keys, but they move the clock that the keys share.
    """
    for table in tables:
        if roster is None:
            yield _rows({KEY: pack(table)}, 0)
            continue
        every = micros(table, time)
        every = every[(every >= FIRST) & (every < LAST)]
        middle = int(np.quantile(every, 0.5, method="lower")) if len(every) else 0
        table = meeting(table, where)
        # Keys are spelt as classes are, so a null, "" and "N/A" reach the same monitor.
        keys, times = Target(roster.by).encode(table.select([roster.by]).to_pandas()), micros(table, time)
        times = np.where((times >= FIRST) & (times < LAST), times, middle)
        sizes = np.bincount(keys.codes + 1, minlength=len(keys.names) + 1)
        rows = np.split(keys.codes.argsort(kind="stable"), np.cumsum(sizes)[:-1])
        found = {name: own for name, own in zip(("", *keys.names), rows, strict=True) if len(own)}
        spans = {name: [int(times[own].min()), int(times[own].max())] for name, own in found.items()}
        roster.check(spans)
        table, bulk = table.combine_chunks(), middle if len(every) >= _BULK and middle < NEVER else 0
        parcels = {KEY + name: pack(table.take(own)) for name, own in found.items()}
        yield _rows(parcels | {ROSTER: json.dumps(spans).encode()}, bulk)


def _rows(parcels: dict[str, bytes], bulk: int) -> pa.Table:
    return pa.table(
        {
            "group": list(parcels),
            "parcel": pa.array(parcels.values(), pa.binary()),
            "bulk": pa.array([bulk] * len(parcels), pa.int64()),
        }
    )
