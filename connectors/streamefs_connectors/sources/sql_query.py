"""The questions that the SQL source asks of a database, each with a deadline."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import NoSuchTableError, SQLAlchemyError

from streamefs.data.files import flatten
from streamefs.database.drivers import BIT, FLOAT, MYSQL, REAL, TIMESTAMP, engine_for, from_mysql, plain
from streamefs.errors import InputError, suggestion
from streamefs.service import ConnectorError, OverdueError, Record, log, within

T = TypeVar("T")

DIGEST_LENGTH = 12
# A variable of the session, which keeps the zone that it began with.
_SERVER_ZONE: sa.ColumnClause[Any] = sa.literal_column("@streamefs_zone")
_MOST_ABANDONED = 4
_CLOSE_SECONDS = 2.0


@dataclass(frozen=True)
class Rows:
    """Rows in the order of the cursor."""

    columns: list[str]
    values: Sequence[Sequence[Any]]
    cursor: str
    cursors: list[Any]
    """Each row's cursor value, as the database takes it back."""
    key: list[str]
    complete: bool
    """No row lies beyond these."""
    bits: list[str]
    utc: list[str]
    """The columns whose times are in UTC, though the driver gives them without an offset."""

    @cached_property
    def marks(self) -> list[str]:
        """For each row a digest of its cursor value, and then one of its key or else of all its values."""
        at = self.columns.index(self.cursor)
        places = [*map(self.columns.index, self.key or self.columns)]
        return [digest([row[at]]) + digest(row[place] for place in places) for row in self.values]

    def record(self, row: Sequence[Any], time: str | None) -> Record:
        values = dict(zip(self.columns, row, strict=True))
        for column in self.bits:
            values[column] = from_mysql(values[column], BIT)
        for column in self.utc:
            values[column] = from_mysql(values[column], TIMESTAMP)
        record: Record = flatten({column: plain(value, column == time) for column, value in values.items()})
        return record


def digest(values: Iterable[Any]) -> str:
    # The session's time zone must not make a row look new.
    fixed = [value.timestamp() if isinstance(value, datetime) and value.tzinfo else value for value in values]
    return hashlib.blake2b(repr(fixed).encode(), digest_size=DIGEST_LENGTH // 2).hexdigest()


def _untyped(value: Any) -> Any:
    """PostgreSQL compares no enum with a parameter that is declared as text."""
    return value if value is None else sa.bindparam(None, value, type_=sa.types.NullType())


@dataclass(frozen=True)
class _Layout:
    origin: Any
    key: list[str]
    bits: list[str]
    timestamps: list[str]
    """MySQL shows and compares these in the session's zone, where an hour comes twice each autumn."""
    is_single: bool
    """The cursor has single precision. The driver rounds it, so it would not equal itself in a comparison."""


class Query:
    """The columns carry no types, so that a cursor value goes back to the database just as it came."""

    def __init__(
        self,
        url: str,
        *,
        table: str | None,
        query: str | None,
        cursor: str,
        key: list[str],
        timeout: float,
        local_times: bool,
    ) -> None:
        self._engine = engine_for(url, timeout)
        self._table, self._text, self._key = table, query, key
        self._timeout, self._local_times = timeout, local_times
        self._cursor: sa.ColumnClause[Any] = sa.column(cursor)
        self._layout: _Layout | None = None
        self._abandoned: list[Future[Any]] = []
        self._warns_of_nulls = True

    def close(self) -> None:
        with suppress(OverdueError):
            within(_CLOSE_SECONDS, self._engine.dispose)

    def rows(self, limit: int, start: Any = None, end: Any = None) -> Rows:
        """The first rows whose cursor is from `start` up to, but not including, `end`."""

        def ask(connection: sa.Connection, layout: _Layout) -> Rows:
            local = layout.timestamps if self._local_times else []
            converted = (sa.func.convert_tz(sa.column(name), "+00:00", _SERVER_ZONE) for name in local)
            select = sa.select(sa.text("*"), *converted, self._exact(layout)).select_from(layout.origin)
            ties: list[Any] = [sa.column(name) for name in layout.key if name != self._cursor.name]
            select = select.where(*self._between(start, end)).order_by(self._cursor, *ties).limit(limit)
            result = connection.execute(select)
            columns, found = list(result.keys()), result.all()
            del columns[len(columns) - len(local) - 1 :]
            self._check_columns(columns, layout.key)
            places = [len(columns) + local.index(c) if c in local else n for n, c in enumerate(columns)]
            return Rows(
                columns,
                values=[[row[place] for place in places] for row in found]
                if local
                else [row[:-1] for row in found],
                cursor=self._cursor.name,
                cursors=[row[-1] for row in found],
                key=layout.key,
                complete=len(found) < limit,
                bits=[name for name in layout.bits if name in columns],
                utc=[name for name in layout.timestamps if name in columns and not local],
            )

        return self._ask(ask)

    def count(self, start: Any, end: Any) -> int:
        def ask(connection: sa.Connection, layout: _Layout) -> int:
            select = sa.select(sa.func.count()).select_from(layout.origin).where(*self._between(start, end))
            return connection.execute(select).scalar_one()

        return self._ask(ask)

    def count_alike(self, rows: Rows, number: int) -> int:
        """How many rows have the key of one of these."""
        values = dict(zip(rows.columns, rows.values[number], strict=True))

        def ask(connection: sa.Connection, layout: _Layout) -> int:
            alike: list[Any] = [sa.column(name) == _untyped(values[name]) for name in rows.key]
            select = sa.select(sa.func.count()).select_from(layout.origin).where(*alike)
            return connection.execute(select).scalar_one()

        return self._ask(ask)

    def cursor_before(self, end: Any, count: int) -> Any:
        """The cursor value so many rows before another, or None if there are fewer."""

        def ask(connection: sa.Connection, layout: _Layout) -> Any:
            select = sa.select(self._exact(layout)).select_from(layout.origin).where(self._cursor < end)
            return connection.scalar(select.order_by(self._cursor.desc()).offset(count).limit(1))

        return self._ask(ask)

    def _exact(self, layout: _Layout) -> sa.Label[Any]:
        """The cursor as the database takes it back."""
        exact = self._cursor + sa.literal_column("0e0") if layout.is_single else self._cursor
        return exact.label("streamefs_cursor")

    def in_utc(self, value: Any) -> Any:
        """A cursor value that was read in the server's zone, as `rows` takes it."""

        def ask(connection: sa.Connection, layout: _Layout) -> Any:
            if value is None or self._cursor.name not in layout.timestamps:
                return value
            converted = connection.scalar(sa.select(sa.func.convert_tz(value, _SERVER_ZONE, "+00:00")))
            return datetime.fromisoformat(str(converted))

        return self._ask(ask)

    def _between(self, start: Any, end: Any) -> list[Any]:
        first = self._cursor.is_not(None) if start is None else self._cursor >= start
        return [first] if end is None else [first, self._cursor < end]

    def _ask(self, question: Callable[[sa.Connection, _Layout], T]) -> T:
        def work() -> T:
            with self._engine.connect() as connection:
                layout = self._layout = self._layout or self._inspect(connection)
                if layout.timestamps and not connection.info.get("utc"):
                    connection.exec_driver_sql(f"SET {_SERVER_ZONE} = @@time_zone, time_zone = '+00:00'")
                    connection.info["utc"] = True
                return question(connection, layout)

        self._abandoned = [call for call in self._abandoned if not call.done()]
        if len(self._abandoned) < _MOST_ABANDONED:
            try:
                return within(self._timeout, work)
            except OverdueError as error:
                self._abandoned.append(error.call)
            except UnicodeError:
                raise InputError(
                    "source.url: the connection's encoding can't spell a name in the table or query. "
                    'In PostgreSQL, add "?client_encoding=utf8" to the address.'
                ) from None
            except SQLAlchemyError as error:
                self._layout = None  # The table may have been altered.
                cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
                raise ConnectorError(f"can't read from the database: {cause}") from None
        raise ConnectorError(
            f"can't read from the database: no answer within the timeout of {self._timeout:g} s. "
            "If the query is just slow, index the cursor or raise source.timeout."
        )

    def _inspect(self, connection: sa.Connection) -> _Layout:
        key = self._key
        origin: Any
        if self._table:
            schema, _, name = self._table.rpartition(".")
            origin = sa.table(name, schema=schema or None)
            try:
                primary = sa.inspect(connection).get_pk_constraint(name, schema or None)
            except NoSuchTableError:
                raise ConnectorError(f'the database has no table "{self._table}"') from None
            key = key or primary["constrained_columns"]
        else:
            text = str(self._text).strip().rstrip(";").replace(":", r"\:") + "\n"
            origin = sa.text(text).columns().subquery("q")
        everything: sa.Select[Any] = sa.select(sa.text("*")).select_from(origin)
        with connection.execute(everything.where(sa.false())) as result:
            columns = list(result.keys())
            codes = {column[0]: column[1] for column in result.cursor.description}
        types = codes if connection.dialect.name in MYSQL else {}
        self._check_columns(columns, key)
        if (
            self._warns_of_nulls
            and connection.execute(everything.where(self._cursor.is_(None)).limit(1)).first()
        ):
            log.warning('Rows where "%s" is NULL are not read, until it has a value.', self._cursor.name)
        self._warns_of_nulls = False
        bits, timestamps = ([name for name in types if types[name] == kind] for kind in (BIT, TIMESTAMP))
        is_real = connection.dialect.name == "postgresql" and codes[self._cursor.name] == REAL
        return _Layout(origin, key, bits, timestamps, is_real or types.get(self._cursor.name) == FLOAT)

    def _check_columns(self, columns: list[str], key: list[str]) -> None:
        for setting, column in [("cursor", self._cursor.name), *(("key", column) for column in key)]:
            if column not in columns:
                raise InputError(
                    f'source.{setting}: there is no column "{column}". {suggestion(column, columns)}'
                )
