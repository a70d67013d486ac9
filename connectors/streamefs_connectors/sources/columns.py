"""Many JSON messages at once, parsed by Arrow. That is several times as fast as one by one."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamefs.data.files import flatten
from streamefs_connectors.sources.payloads import unframed

_SAMPLED = 32
# From here on a float would round a whole number.
_LONG_NUMBER = 1e15
_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def frame_of(payloads: Sequence[bytes | None]) -> pd.DataFrame | None:
    """A record for each message. None unless they are alike enough to give what `payloads.decode` would."""
    table = _parsed(payloads)
    return None if table is None else table.to_pandas(use_threads=False)


def _parsed(payloads: Sequence[Any]) -> pa.Table | None:
    if not all(payloads):
        return None
    if payloads[0].startswith(b"\0"):
        payloads = list(map(unframed, payloads))
    data = b"\n".join(payloads)
    # No message may pass for two records while another gives none.
    if not data.startswith(b"{") or _objects_after_line_breaks(data) != len(payloads) - 1:
        return None
    try:
        sample = [json.loads(payload) for payload in payloads[:: len(payloads) // _SAMPLED + 1]]
        for record in sample:
            flatten(record)  # Checks the limits.
        schema = pa.schema(_type_of(sample))
        # Each field has a cell in every record, so fields that few records have would take much memory.
        if not 0 < len(schema) * len(payloads) <= len(data):
            return None
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    distinct = len(set(table.column_names)) == table.num_columns
    return table if distinct and len(table) == len(payloads) and all(map(_is_exact, table.columns)) else None


def _objects_after_line_breaks(data: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    text = np.frombuffer(data, np.uint8)
    return int(np.count_nonzero(text[1:][np.flatnonzero(text[:-1] == ord("\n"))] == ord("{")))


def _type_of(values: list[Any]) -> pa.DataType:
    """The type that holds all the values. Raises TypeError for lists and for a mix."""
    values = [value for value in values if value is not None]
    types = set(map(type, values))
    if types == {dict}:
        names = dict.fromkeys(name for value in values for name in value)
        return pa.struct({name: _type_of([value.get(name) for value in values]) for name in names})
    if types == {int, float}:
        return pa.float64()
    if len(types) > 1 or list in types:
        raise TypeError
    return _TYPES[types.pop()] if types else pa.null()


def _is_exact(column: pa.ChunkedArray) -> bool:
    """Whole numbers become floats beside a fraction or a missing value."""
    if pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and column.null_count):
        return all(abs(limit or 0) < _LONG_NUMBER for limit in pc.min_max(column).as_py().values())
    return True
