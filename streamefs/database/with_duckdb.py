"""DuckDB through its own client, which hands over whole columns."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl

import duckdb
import pyarrow as pa
from sqlglot import exp

from streamefs.database.connection import CHUNK_ROWS, Connection, refusal
from streamefs.database.source import Database
from streamefs.errors import InputError
from streamefs.rules.sql_syntax import Node, number

#: DuckDB runs in this process, and would keep all that it reads or sorts in memory. With this limit it
#: drops the one and moves the other to disk. Its manual asks for at least 125 MB a thread.
_MEGABYTES_A_THREAD, _LEAST_MEGABYTES = 128, 512
#: A sample is taken from blocks of about so many rows in all.
_DRAWN_ROWS = 2_000_000


class DuckDbConnection(Connection):
    def __init__(self, database: Database, client: duckdb.DuckDBPyConnection) -> None:
        super().__init__(database, "duckdb")
        self._client = client

    def chunks(self, statement: str) -> Iterator[pa.Table]:
        try:
            # Even a read-only connection would run a second statement that writes a file.
            if len(self._client.extract_statements(statement)) > 1:
                raise refusal("there are several statements")
            reader = pa.RecordBatchReader.from_stream(self._client.sql(statement))
            held: list[pa.RecordBatch] = []
            rows = 0
            for batch in reader:
                if rows >= CHUNK_ROWS:
                    yield _in_utc(pa.Table.from_batches(held))
                    held, rows = [], 0
                held.append(batch)
                rows += len(batch)
            yield _in_utc(pa.Table.from_batches(held, reader.schema))
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise refusal(error) from None

    def sampled(self, where: Node | None, rows: int, size: int) -> exp.Select:
        """Only one thread can number rows, so blocks of them are drawn first."""
        drawn, kept = min(rows, _DRAWN_ROWS), self.select(exp.Star()).where(where).subquery("kept")
        percent = number(round(100 * drawn / rows, 6))
        kept.set("sample", exp.TableSample(method=exp.var("SYSTEM"), percent=percent, seed=number(0)))
        return self._evenly(kept, drawn // size)

    def table_names(self) -> list[str]:
        with self._client.cursor() as own:
            return [name for (name,) in own.execute("SHOW TABLES").fetchall()]


def _in_utc(table: pa.Table) -> pa.Table:
    for index, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type) and field.type.tz:
            table = table.set_column(index, field.name, table[index].cast(pa.timestamp("us", "UTC")))
    return table


@contextmanager
def opened(database: Database) -> Iterator[Connection]:
    """As in SQLAlchemy's addresses, the path follows three slashes, and DuckDB's settings a question mark."""
    place, _, settings = database.address.removeprefix("duckdb://").partition("?")
    if place[:1] not in ("", "/"):
        raise InputError("Three slashes come before a DuckDB file's path, as in duckdb:///shop.duckdb.")
    path = os.path.expanduser(place[1:]) or ":memory:"
    if path != ":memory:" and not os.path.isfile(path):
        raise InputError(f"No file {path}.")
    with tempfile.TemporaryDirectory() as folder:
        megabytes = max(_MEGABYTES_A_THREAD * (os.cpu_count() or 1), _LEAST_MEGABYTES)
        config: dict[str, Any] = {"memory_limit": f"{megabytes}MB", "temp_directory": folder}
        try:
            client = duckdb.connect(path, path != ":memory:", config | dict(parse_qsl(settings)))
        except duckdb.ConnectionException:
            client = _beside_own_connection(path)
        except duckdb.Error as error:
            raise refusal(error) from None
        with client:
            client.execute("SET enable_progress_bar = false")
            client.execute("BEGIN TRANSACTION READ ONLY")
            yield DuckDbConnection(database, client)


def _beside_own_connection(path: str) -> duckdb.DuckDBPyConnection:
    """A program that has the file open, as a notebook may, can only open it again in the same way."""
    try:
        try:
            return duckdb.connect(path, read_only=True)
        except duckdb.ConnectionException:
            return duckdb.connect(path)
    except duckdb.Error as error:
        raise refusal(error) from None
