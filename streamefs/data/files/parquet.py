"""Parquet, whose columns keep their types."""

import math
from collections.abc import Iterator
from itertools import takewhile
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow.parquet import FileMetaData, ParquetFile

from streamefs.data.files import limits
from streamefs.data.files.arrow import flat_table
from streamefs.data.files.inputs import Input
from streamefs.data.files.numbers import widened
from streamefs.data.files.raw import KnowsEnough, Notify, RawTable, distinct_names, value_array
from streamefs.data.spelling import MAX_DIGITS

#: Each column of each raw table has a fixed cost, which only long raw tables hide.
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 4_000_000, 2000, 2**17
#: Text that is written out takes this much a value for its length alone.
_PLAIN_BYTES = 4
_TRUTH = pa.array(["false", "true"])


def parquet_tables(opened: Input, notify: Notify, knows_enough: KnowsEnough | None) -> Iterator[RawTable]:
    """The file's records. After the first table, the columns of which it `knows_enough` are left unread."""
    plain = ParquetFile(opened.whole())
    metadata = plain.metadata
    limits.check_columns(metadata.num_columns, opened.name)
    file = ParquetFile(
        opened.whole(),
        metadata=metadata,
        read_dictionary=_repetitive_texts(metadata),
        coerce_int96_timestamp_unit="us",
        buffer_size=2**16,
    )
    schema = flat_table(plain.schema_arrow.empty_table()).schema
    names = distinct_names(schema.names, opened.name, notify)
    factors = [name for name, kind in zip(names, schema.types, strict=True) if pa.types.is_dictionary(kind)]
    unnamed = [name for name in names if name.startswith("__index_level_")]
    folders = {name: value for name, value in _partition(opened.name).items() if name not in names}
    tables, start = _tables(file, None), 0
    unread: list[str] = []
    while (table := next(tables, None)) is not None:
        read = [name for name in names if name not in unread]
        yield RawTable(
            opened.name,
            {name: _plain(cells) for name, cells in zip(read, flat_table(table), strict=True)}
            | {name: pa.repeat(pa.scalar(value, pa.string()), len(table)) for name, value in folders.items()},
            np.arange(start + 1, start + len(table) + 1),
            "row",
            declared=dict.fromkeys(factors, "category"),
            unnamed=unnamed,
            unread=unread,
            done=(start + len(table)) / metadata.num_rows,
        )
        if knows_enough and not start and names == schema.names:
            numbers = _numbers(plain)
            unread = [name for name in plain.schema_arrow.names if knows_enough(name, name in numbers)]
            tables = _tables(file, [name for name in plain.schema_arrow.names if name not in unread])
            next(tables)
        start += len(table)


def _tables(file: ParquetFile, columns: list[str] | None) -> Iterator[pa.Table]:
    """Tables of about one size, however the file groups its rows."""
    size = min(max(_CELLS // max(file.metadata.num_columns, 1), _FEWEST_ROWS), _MOST_ROWS)
    held, rows = [], 0
    # One row group at a time: Arrow would otherwise read ahead without a bound.
    for group in range(file.num_row_groups):
        # Equal parts, so that no short rest has to be copied onto the next group.
        length = max(file.metadata.row_group(group).num_rows, 1)
        even = math.ceil(length / math.ceil(length / size))
        for part in file.iter_batches(even, [group], columns, use_threads=False):
            held.append(part)
            rows += len(part)
            if rows * 2 > size:
                yield pa.Table.from_batches(held)
                held, rows = [], 0
    if rows:
        yield pa.Table.from_batches(held)


def _chunks(metadata: FileMetaData, column: int) -> Iterator[Any]:
    return (metadata.row_group(group).column(column) for group in range(metadata.num_row_groups))


def _repetitive_texts(metadata: FileMetaData) -> list[str]:
    """The text columns that are stored as codes into a dictionary, and are fastest left so."""
    return [
        column.name
        for index, column in enumerate(metadata.schema)
        if column.logical_type.type == "STRING" and column.path == column.name
        if sum(
            chunk.num_values * _PLAIN_BYTES * chunk.has_dictionary_page for chunk in _chunks(metadata, index)
        )
        > sum(chunk.total_uncompressed_size for chunk in _chunks(metadata, index))
    ]


def _numbers(file: ParquetFile) -> list[str]:
    """The columns that surely hold numbers only, and no integer as long as an identifier."""
    types, found = {field.name: field.type for field in file.schema_arrow}, []
    for index, column in enumerate(file.schema):
        kind = types.get(column.path, pa.null())
        ranges = (chunk.statistics for chunk in _chunks(file.metadata, index))
        if pa.types.is_floating(kind) or (
            pa.types.is_integer(kind)
            and all(each is not None and each.has_min_max and each.max < 10**MAX_DIGITS for each in ranges)
        ):
            found.append(column.path)
    return found


def _partition(name: str) -> dict[str, str | None]:
    """The columns that a data set keeps in the names of a file's folders, as in country=ES/."""
    folders = takewhile(lambda folder: "=" in folder[1:], reversed(PurePath(name).parts[:-1]))
    pairs = [map(unquote, folder.split("=", 1)) for folder in folders][::-1]
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as numbers, times or text."""
    if isinstance(cells, pa.ChunkedArray):
        if pa.types.is_dictionary(cells.type):
            # The dictionaries together may have more entries than narrow codes can tell apart.
            cells = cells.cast(pa.dictionary(pa.int32(), cells.type.value_type))
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    kind = cells.type
    if pa.types.is_dictionary(kind):
        texts = _plain(cells.dictionary)
        if pa.types.is_string(texts.type) and len(texts) <= len(cells):
            return pa.DictionaryArray.from_arrays(cells.indices, texts, safe=False)
        return texts.take(cells.indices)
    if pa.types.is_boolean(kind):
        return pa.DictionaryArray.from_arrays(cells.cast(pa.int32()), _TRUTH, safe=False)
    if kind == pa.float16():
        # Arrow can compute next to nothing with these.
        return pa.array(widened(cells.to_numpy(zero_copy_only=False)), from_pandas=True)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind):
        return cells
    if pa.types.is_duration(kind):
        return pa.array(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    try:
        return cells.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return value_array(cells.to_pylist())
