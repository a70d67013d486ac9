"""Tables and arrays as parts: plain bytes, named by their content, so that each needs storing only once.

A table's part is a line of JSON and then its arrays: the times, the classes, the columns in the order of
the line, and whichever it has of the amounts, their bases, the weights and the entities. The line's
`weight` is true for whole numbers, and "real" for floats.
"""

import hashlib
import io
import json
from collections.abc import Iterable, Mapping, MutableMapping

import numpy as np

from streamefs.arrays import Array, Json
from streamefs.data.counts import are_whole
from streamefs.data.table import Amounts, Categories, Column, Numbers, Table, concatenate
from streamefs.stream.checkpoint import schema

_WHOLE, _CODE, _REAL = "<i8", "<i4", "<f8"


def name_of(part: bytes) -> str:
    return hashlib.sha256(part).hexdigest()[:32]


def part_named(name: str, parts: Mapping[str, bytes]) -> bytes:
    if name not in parts:
        raise ValueError(f"its part {name} is missing")
    if name_of(parts[name]) != name:
        raise ValueError(f"its part {name} has changed")
    return parts[name]


def joined_table(names: Iterable[str], parts: Mapping[str, bytes]) -> Table:
    return concatenate([read_table(part_named(name, parts)) for name in names], consume=True)


def array_part(array: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


def read_array(part: bytes) -> Array:
    array: Array = np.load(io.BytesIO(part), allow_pickle=False)
    return array


def joined_part(header: Json, arrays: Iterable[Array]) -> bytes:
    line = json.dumps(header, separators=(",", ":")).encode() + b"\n"
    return b"".join([line, *(np.ascontiguousarray(a, a.dtype.newbyteorder("<")).data for a in arrays)])


def table_part(table: Table) -> bytes:
    table = table.compact()
    amounts, columns = table.amounts, table.columns.values()
    assert table.time is not None
    weight = table.weight is not None and (are_whole(table.weight) or "real")
    header = {
        "rows": len(table),
        "classes": table.classes,
        "columns": {n: c.names if isinstance(c, Categories) else None for n, c in table.columns.items()},
        "amounts": amounts
        and {"function": amounts.function, "share": amounts.share, "bases": amounts.bases is not None},
        "weight": weight,
        "entity": table.entity is not None,
    }
    arrays = [
        (table.time, _WHOLE),
        (table.y, _CODE),
        *((c.codes, _CODE) if isinstance(c, Categories) else (c.values, _REAL) for c in columns),
        *([(amounts.values, _REAL), (amounts.bases, _REAL)] if amounts else []),
        (table.weight, _REAL if weight == "real" else _WHOLE),
        (table.entity, _WHOLE),
    ]
    return joined_part(header, (np.asarray(array, kind) for array, kind in arrays if array is not None))


def read_table(part: bytes) -> Table:
    """The table of a part. Its codes and sizes are checked here, as the kernels don't check bounds."""
    at = part.index(b"\n") + 1
    header = schema.restored(schema.TableHeader, json.loads(part[:at]))

    def array(kind: str) -> Array:
        nonlocal at
        values = np.frombuffer(part, kind, max(header.rows, 0), at)
        at += values.nbytes
        return values.astype(values.dtype.newbyteorder("="))

    def categories(names: list[str]) -> Categories:
        codes = array(_CODE)
        if ((codes < -1) | (codes >= len(names))).any():
            raise ValueError("a column doesn't fit its categories")
        return Categories(codes, tuple(names))

    time, target = array(_WHOLE), categories(header.classes)
    columns: dict[str, Column] = {
        name: Numbers(array(_REAL)) if names is None else categories(names)
        for name, names in header.columns.items()
    }
    own = header.amounts
    amounts = (
        Amounts(own.function, array(_REAL), array(_REAL) if own.bases else None, own.share) if own else None
    )
    weight = array(_REAL if header.weight == "real" else _WHOLE) if header.weight else None
    entity = array(_WHOLE) if header.entity else None
    if at != len(part):
        raise ValueError("a table doesn't fit its columns")
    return Table(columns, target, time, amounts, weight, entity)


def keep(part: bytes, parts: MutableMapping[str, bytes]) -> str:
    """Add a part under its name, and return that."""
    parts[name := name_of(part)] = part
    return name
