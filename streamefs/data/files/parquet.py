"""Parquet, whose columns keep their types."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from streamefs.data.files import limits
from streamefs.data.files.batches import CELLS, Batch, Notify, distinct_names, text_array
from streamefs.data.files.sources import Stream
from streamefs.errors import InputError


def parquet_batches(stream: Stream, notify: Notify) -> Iterator[Batch]:
    try:
        file = pyarrow.parquet.ParquetFile(
            stream.whole(), coerce_int96_timestamp_unit="us", buffer_size=2**16
        )
        limits.check_columns(file.metadata.num_columns, stream.name)
        size, start, names = min(max(CELLS // max(file.metadata.num_columns, 1), 2000), 2**16), 0, None
        # One row group at a time: Arrow would otherwise read ahead without a bound.
        for group in range(file.num_row_groups):
            for part in file.iter_batches(size, row_groups=[group], use_threads=False):
                table = pa.Table.from_batches([part])
                while any(pa.types.is_struct(kind) for kind in table.schema.types):
                    table = table.flatten()
                names = names or distinct_names(table.column_names, stream.name, notify)
                columns = {name: cells.combine_chunks() for name, cells in zip(names, table, strict=True)}
                yield Batch(
                    stream.name,
                    {name: _plain(cells) for name, cells in columns.items()},
                    np.arange(start, start + len(table)) + 1,
                    "row",
                    declared={name: "category" for name, cells in columns.items() if _is_factor(cells.type)},
                    unnamed=[name for name in names if name.startswith("__index_level_")],
                    done=(start + len(table)) / file.metadata.num_rows,
                )
                start += len(table)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{stream.name} is not a readable Parquet file: {error}") from None


def _is_factor(kind: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(kind))


def _plain(cells: pa.Array) -> pa.Array:
    """A column as numbers, times or text."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _plain(cells.dictionary_decode())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind):
        return cells
    if pa.types.is_decimal(kind):
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pa.array(cells.cast(pa.int64()).to_numpy(zero_copy_only=False) / per_second)
    try:
        return cells.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return text_array([_text(value) for value in cells.to_pylist()])


def _text(value: object) -> str | None:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.hex() if isinstance(value, bytes) else None if value is None else str(value)
