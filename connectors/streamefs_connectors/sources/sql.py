"""A table or query, polled by a cursor column."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID

import sqlalchemy as sa
from pydantic import Field, ValidationInfo, field_validator
from sqlalchemy.exc import ArgumentError, NoSuchTableError, SQLAlchemyError

from streamefs.data.files import flatten
from streamefs.errors import InputError, suggestion
from streamefs.service import Batch, ConnectorError, Duration, Intake, Record, Refused, Source, log
from streamefs_connectors.sources.drivers import engine_for

_DIGITS = 12
_CURSOR_TYPES: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "str": str,
    "Decimal": Decimal,
    "UUID": UUID,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


@dataclass(kw_only=True)
class SqlSource(Source):
    """Reads the last `overlap` rows again with each new lot, and knows them by their marks.

    That finds rows that tie with the last cursor value, and rows that were committed late.
    """

    identity = ("table", "query", "cursor")

    url: str = field(repr=False)
    cursor: str
    table: str | None = None
    query: str | None = None
    key: list[str] = field(default_factory=list)
    overlap: Annotated[int, Field(ge=1, le=1_000_000)] = 1000
    every: Duration = timedelta(seconds=2)

    def __post_init__(self) -> None:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either table or query")

    @field_validator("url")
    @classmethod
    def _has_a_driver(cls, text: str, info: ValidationInfo) -> str:
        try:
            url = sa.make_url(text)
            if url.drivername in ("postgres", "postgresql"):
                url = url.set(drivername="postgresql+psycopg")
            url.get_dialect().import_dbapi()
        except (ArgumentError, ValueError):
            raise ValueError(
                "this is no address of a known database, such as postgresql://host/name"
            ) from None
        except ImportError as error:
            raise ValueError(f"this database needs the package {error.name}. Install it") from None
        if url.password is not None and "@" in f"{url.host}{url.database}":
            # The rest of the password would be taken for a host, and be shown as one in the log.
            raise ValueError(
                'write an "@" in the password as %40, or give the password a variable of its own'
            )
        if url.get_backend_name() == "sqlite" and url.database and info.context and not url.query:
            # Read-only, so that a mistyped name is an error and not a new, empty database.
            path = (info.context["folder"] / url.database).as_uri()
            url = url.set(database=path, query={"mode": "ro", "uri": "true"})
        return url.render_as_string(hide_password=False)

    def open(self, position: Any, intake: Intake) -> None:
        floor = position and position["floor"]
        self._floor = _CURSOR_TYPES[floor["type"]](floor["value"]) if floor else None
        self._seen: Counter[str] = Counter(position["seen"] if position else {})
        self._engine = engine_for(self.url)
        self._select: sa.Select[Any] | None = None
        self._next_poll = 0.0

    def position(self) -> Any:
        floor = (
            None if self._floor is None else {"type": type(self._floor).__name__, "value": str(self._floor)}
        )
        return {"floor": floor, "seen": dict(self._seen)} if self._seen else None

    def close(self) -> None:
        self._engine.dispose()

    def poll(self, limit: int) -> Batch:
        if time.monotonic() < self._next_poll:
            return Batch()
        known = self._seen.total()
        # Doubling keeps the work linear when very many rows share one cursor value.
        wanted = known + max(limit, known)
        try:
            with self._engine.connect() as connection:
                select = self._select = self._prepare(connection) if self._select is None else self._select
                if self._floor is not None:
                    select = select.where(sa.column(self.cursor) >= self._floor)
                result = connection.execute(select.limit(wanted))
                columns, rows = list(result.keys()), result.all()
        except SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise ConnectorError(f"can't read from the database: {cause}") from None
        batch = Batch(caught_up=len(rows) < wanted)
        if batch.caught_up:
            self._next_poll = time.monotonic() + self.every.total_seconds()
        new = self._new_rows(columns, rows, complete=batch.caught_up)
        batch.records = [record for row in new if (record := _record(columns, row, batch.refused))]
        return batch

    def _new_rows(self, columns: list[str], rows: Sequence[Any], complete: bool) -> list[Any]:
        if not rows:
            return []
        at = columns.index(self.cursor)
        if type(rows[0][at]).__name__ not in _CURSOR_TYPES:
            raise InputError(f'source.cursor: "{self.cursor}" must hold numbers, times or text.')
        places = [*map(columns.index, self._key)] if self._key else range(len(columns))
        marks = [_digest([row[at]]) + _digest([row[place] for place in places]) for row in rows]
        unmatched = self._seen.copy()
        new = [(row, mark) for row, mark in zip(rows, marks, strict=True) if not _use(unmatched, mark)]
        if not self._key:
            # Without a key, a new row in place of a known one, at the same cursor value, is an update.
            gone = Counter(mark[:_DIGITS] for mark in unmatched.elements())
            if not complete:
                del gone[marks[-1][:_DIGITS]]
            new = [(row, mark) for row, mark in new if not _use(gone, mark[:_DIGITS])]
        first = max(0, len(rows) - self.overlap)
        if first:
            self._floor = rows[first][at]
        while first and rows[first - 1][at] == self._floor:
            first -= 1
        # A known row that didn't come lies beyond the limit or, if there was none, has been deleted.
        self._seen = Counter(marks[first:]) + (Counter() if complete else unmatched)
        return [row for row, _ in new]

    def _prepare(self, connection: sa.Connection) -> sa.Select[Any]:
        """The columns carry no types, so that a cursor value goes back to the database just as it came."""
        self._key = self.key
        origin: Any
        if self.table:
            schema, _, name = self.table.rpartition(".")
            origin = sa.table(name, schema=schema or None)
            try:
                primary = sa.inspect(connection).get_pk_constraint(name, schema or None)
            except NoSuchTableError:
                raise ConnectorError(f'the database has no table "{self.table}"') from None
            self._key = self.key or primary["constrained_columns"]
        else:
            origin = (
                sa.text(str(self.query).strip().rstrip(";").replace(":", r"\:") + "\n")
                .columns()
                .subquery("q")
            )
        everything: sa.Select[Any] = sa.select(sa.text("*")).select_from(origin)
        columns = list(connection.execute(everything.where(sa.false())).keys())
        for key, column in [("cursor", self.cursor), *(("key", column) for column in self._key)]:
            if column not in columns:
                raise InputError(
                    f'source.{key}: there is no column "{column}". {suggestion(column, columns)}'
                )
        cursor: sa.ColumnClause[Any] = sa.column(self.cursor)
        if connection.execute(everything.where(cursor.is_(None)).limit(1)).first():
            log.warning('Rows where "%s" is NULL are not read, until it has a value.', self.cursor)
        order: list[sa.ColumnClause[Any]] = [
            sa.column(column) for column in self._key if column != self.cursor
        ]
        return everything.where(cursor.is_not(None)).order_by(cursor, *order)


def _use(counts: Counter[str], mark: str) -> bool:
    found = counts[mark] > 0
    counts[mark] -= found
    return found


def _digest(values: list[Any]) -> str:
    # The session's time zone must not make a row look new.
    plain = [value.timestamp() if isinstance(value, datetime) and value.tzinfo else value for value in values]
    return hashlib.blake2b(repr(plain).encode(), digest_size=_DIGITS // 2).hexdigest()


def _record(columns: list[str], row: Any, refused: list[Refused]) -> Record | None:
    try:
        record: Record = flatten({column: _plain(value) for column, value in zip(columns, row, strict=True)})
    except InputError as error:
        refused.append(Refused(str(tuple(row)), str(error)))
        return None
    return record


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | date | dict | list):
        return value
    if isinstance(value, timedelta):
        return value.total_seconds()
    return float(value) if isinstance(value, Decimal) else str(value)
