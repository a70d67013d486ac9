"""Records cross the cluster in parcels: those of one key, as the bytes of an Arrow table.

Spark then shuffles a few values instead of every row, and no type changes on the way.
"""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from streamefs import InputError, Target

#: A row's group is `KEY` and then its key, which is empty if it has none; or else `ROSTER`.
SCHEMA = "group string, parcel binary"
KEY, ROSTER = "key:", "roster"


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


def by_key(tables: Iterator[pa.Table], by: str | None, max_keys: int) -> Iterator[pa.Table]:
    """A parcel for each key, and one that tells the roster which keys there were."""
    for table in tables:
        if by is None:
            yield _rows({KEY: pack(table)})
            continue
        # Keys are spelt as classes are, so a null, "" and "N/A" reach the same monitor.
        keys = Target(by).encode(table.select([by]).to_pandas())
        sizes = np.bincount(keys.codes + 1, minlength=len(keys.names) + 1)
        rows = np.split(keys.codes.argsort(kind="stable"), np.cumsum(sizes)[:-1])
        found = {name: own for name, own in zip(("", *keys.names), rows, strict=True) if len(own)}
        enrol([], found, by, max_keys)
        table = table.combine_chunks()
        parcels = {KEY + name: pack(table.take(own)) for name, own in found.items()}
        yield _rows(parcels | {ROSTER: json.dumps(list(found)).encode()})


def _rows(parcels: dict[str, bytes]) -> pa.Table:
    return pa.table({"group": list(parcels), "parcel": pa.array(parcels.values(), pa.binary())})


def listed(parcels: Iterable[bytes]) -> set[str]:
    """The keys in the roster's parcels."""
    return {key for parcel in parcels for key in json.loads(parcel)}


def enrol(known: list[str], keys: Iterable[str], by: str, max_keys: int) -> list[str]:
    """All keys so far. No monitor sees another's key, yet they share one budget of false alerts."""
    new = sorted(set(keys).difference(known))
    if new and len(known) + len(new) > max_keys:
        raise InputError(
            f'"{by}" has more than {max_keys:,} different values, such as "{new[-1]}", and each needs a '
            "monitor. Raise max_keys, or filter the records, and start the query again."
        )
    return known + new
