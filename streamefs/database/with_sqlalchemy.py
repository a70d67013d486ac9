"""SQLite, PostgreSQL and MariaDB, through the drivers of the SQL source."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError
from sqlglot import exp

from streamefs.data.files import flatten
from streamefs.data.files.raw import list_text, value_array
from streamefs.database import drivers
from streamefs.database.connection import CHUNK_ROWS, Connection, refusal
from streamefs.database.source import Database
from streamefs.errors import InputError
from streamefs.rules.sql_syntax import Node, call, compare, dialect_named, number

#: By SQLAlchemy's name of a database, what makes it refuse to write, and keeps its rows as they are.
_READ_ONLY = {
    "sqlite": ["PRAGMA query_only = ON", "BEGIN"],
    "postgresql": ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"],
    **{
        name: ["SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", "START TRANSACTION"]
        for name in drivers.MYSQL
    },
}
#: The drivers' numbers for a 32-bit float and for a duration.
_OWN_TYPES = {"postgres": (drivers.REAL, 1186), "mysql": (drivers.FLOAT, 11)}


class SqlAlchemyConnection(Connection):
    def __init__(self, database: Database, client: sa.Connection) -> None:
        super().__init__(database, dialect_named(client.dialect.name))
        self._client = client

    def describe(self) -> None:
        with _refusals(), self._run(self.text(self.select(exp.Star()).limit(0))) as result:
            self.columns, has_zone = list(result.keys()), drivers.TIMESTAMP in self._mysql_types(result)
            types = {column[0]: column[1] for column in result.cursor.description}
        single, duration = _OWN_TYPES.get(self.sql.dialect, (-1, -1))
        self.singles = {name for name, kind in types.items() if kind == single}
        self.durations = {name for name, kind in types.items() if kind == duration}
        if has_zone:
            # In the server's own zone, an hour comes twice each autumn.
            self._client.exec_driver_sql("SET time_zone = '+00:00'")

    def sampled(self, where: Node | None, rows: int, size: int) -> exp.Select:
        if self.sql.dialect != "mysql":
            return super().sampled(where, rows, size)
        # It would copy all rows to number them.
        drawn = compare(call("RAND", number(0)), "<", number(size / rows))
        return self.select(exp.Star()).where(where).where(drawn)

    def chunks(self, statement: str) -> Iterator[pa.Table]:
        with _refusals(), self._run(statement) as result:
            names, types = list(result.keys()), self._mysql_types(result)
            yield _table(names, types, result.fetchmany(CHUNK_ROWS))
            while rows := result.fetchmany(CHUNK_ROWS):
                yield _table(names, types, rows)

    def _run(self, statement: str) -> sa.CursorResult[Any]:
        """With a cursor on the server, which also makes PostgreSQL refuse a second statement."""
        options = {"stream_results": True, "no_parameters": True, "max_row_buffer": CHUNK_ROWS}
        return self._client.exec_driver_sql(statement, execution_options=options)

    def _mysql_types(self, result: sa.CursorResult[Any]) -> list[Any]:
        if self._client.dialect.name not in drivers.MYSQL:
            return [None] * len(result.keys())
        return [column[1] for column in result.cursor.description]

    def table_names(self) -> list[str]:
        with _refusals():
            self._client.rollback()
            inspector = sa.inspect(self._client)
            return sorted([*inspector.get_table_names(), *inspector.get_view_names()])


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, UnicodeError) as error:
        raise refusal(getattr(error, "orig", error)) from None


@contextmanager
def opened(database: Database) -> Iterator[Connection]:
    try:
        url = sa.make_url(drivers.checked_address(database.address, Path.cwd()))
    except ValueError as error:
        raise InputError(f"The database's address can't be used: {error}.") from None
    if (backend := url.get_backend_name()) not in _READ_ONLY:
        raise InputError(f"Only SQLite, DuckDB, PostgreSQL and MariaDB can stand for a file, not {backend}.")
    if backend == "sqlite":
        path = sa.make_url(database.address).database or ""
        if not path.startswith("file:") and not os.path.isfile(path):
            raise InputError(f"No file {path}.")
        url = url.update_query_dict({"mode": "ro"}) if "uri" in url.query else url
    engine = drivers.engine_for(url.render_as_string(hide_password=False), None)
    try:
        with _refusals(), engine.connect() as client:
            for statement in _READ_ONLY[backend]:
                client.exec_driver_sql(statement)
            yield SqlAlchemyConnection(database, client)
    finally:
        engine.dispose()


def _table(names: list[str], mysql_types: list[Any], rows: Sequence[Sequence[Any]]) -> pa.Table:
    """With a column for each field of a nested record, as in a file."""
    columns: list[tuple[str, pa.Array]] = []
    by_column = zip(*rows, strict=True) if rows else [()] * len(names)
    for name, kind, cells in zip(names, mysql_types, by_column, strict=True):
        if kind in (drivers.BIT, drivers.TIMESTAMP):
            cells = tuple(drivers.from_mysql(cell, kind) for cell in cells)
        if dict in map(type, cells):
            records = [{} if cell is None else flatten({name: cell}) for cell in cells]
            fields = dict.fromkeys(field for record in records for field in record)
            columns += [(field, _array([record.get(field) for record in records])) for field in fields]
        else:
            columns.append((name, _array(cells)))
    return pa.Table.from_arrays([array for _, array in columns], [name for name, _ in columns])


def _array(cells: Sequence[Any]) -> pa.Array:
    types = set(map(type, cells)) - {type(None)}
    if types == {datetime}:
        is_aware = next(filter(None, cells)).tzinfo is not None
        return pa.array(cells, pa.timestamp("us", UTC if is_aware else None))
    if types in (set(), {bool}, {date}):
        return pa.array(cells)
    if not types <= {int, float, str}:
        cells = [list_text(each) if isinstance(each, list) else drivers.plain(each, True) for each in cells]
    return value_array(cells)
