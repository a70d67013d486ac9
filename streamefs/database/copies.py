"""A database's rows as temporary Parquet files, so that they are read and typed just as a file's are.

The copy also ends the database's transaction early, which a long replay would otherwise hold open.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from streamefs.data.files.raw import distinct_names, ignore, value_array
from streamefs.data.spelling import find_name
from streamefs.database.connection import connected
from streamefs.database.source import Database


@contextmanager
def as_files(sources: Iterable[Any], time: str | None = None) -> Iterator[list[Any]]:
    """The same inputs, with files in the place of each database. Their rows are in the order of `time`."""
    with ExitStack() as stack:
        files = []
        for source in sources:
            if isinstance(source, Database):
                with connected(source) as connection:
                    rows = connection.rows(find_name(time, connection.columns) if time else None)
                    files += stack.enter_context(copied(rows, source.name))
            else:
                files.append(source)
        yield files


@contextmanager
def copied(chunks: Iterable[pa.Table], name: str) -> Iterator[list[Any]]:
    """Files that messages call by a name. Another begins where a column needs a wider type."""
    with ExitStack() as stack:
        files: list[Any] = []
        schema = pa.schema([])
        with ExitStack() as writing:
            for chunk in map(_storable, chunks):
                if (wider := _widened(schema, chunk.schema)) != schema:
                    writing.close()
                    files.append(stack.enter_context(tempfile.TemporaryFile(buffering=0)))
                    files[-1].name, schema = name, wider
                    writer = writing.enter_context(pyarrow.parquet.ParquetWriter(files[-1], schema))
                writer.write_table(pa.table([_column(chunk, field) for field in schema], schema=schema))
        for file in files:
            file.seek(0)
        yield files


def _storable(chunk: pa.Table) -> pa.Table:
    """With distinct names, and without the types that Parquet lacks."""
    columns = []
    for cells in chunk.columns:
        if pa.types.is_interval(cells.type):
            cells = pa.array([each and _seconds(each) for each in cells.to_pylist()], pa.float64())
        elif pa.types.is_union(cells.type):
            cells = value_array(cells.to_pylist()).cast(pa.string())
        columns.append(cells)
    return pa.table(columns, distinct_names(chunk.column_names, "", ignore))


def _seconds(interval: Any) -> float:
    """A month has 30 days, as DuckDB and PostgreSQL count it."""
    return float((30 * interval.months + interval.days) * 86_400 + interval.nanoseconds / 1e9)


def _widened(old: pa.Schema, new: pa.Schema) -> pa.Schema:
    """SQLite's columns, and the fields of JSON, may hold another type in each row."""
    fields = {field.name: field for field in old}
    for field in new:
        pair = [pa.schema([each]) for each in (fields.get(field.name, field), field)]
        try:
            fields[field.name] = pa.unify_schemas(pair, promote_options="permissive").field(0)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            fields[field.name] = field.with_type(pa.string())
    return pa.schema(fields.values())


def _column(chunk: pa.Table, field: pa.Field) -> Any:
    if field.name not in chunk.column_names:
        return pa.nulls(len(chunk), field.type)
    return chunk[field.name].cast(field.type, safe=False)
