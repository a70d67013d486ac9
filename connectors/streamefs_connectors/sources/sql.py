"""A table or query, polled by a cursor column."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field, ValidationInfo, field_validator
from sqlalchemy.exc import ArgumentError

from streamefs.errors import InputError, RecordError
from streamefs.service import Batch, ConnectorError, Duration, Intake, Refused, Source, log
from streamefs_connectors import migrations
from streamefs_connectors.sources.sql_query import Query, Rows
from streamefs_connectors.sources.sql_taken import Taken

_PAUSES_PER_RECOUNT = 5


@dataclass(kw_only=True)
class SqlSource(Source):
    """Reads the last `overlap` rows again with each new lot, and knows them by their marks.

    That finds rows that tie with the last cursor value, and rows that were committed late. Rows that were
    committed later still are found by counting the rows before the overlap.
    """

    identity = ("table", "query", "cursor")

    url: str = field(repr=False)
    cursor: str
    table: str | None = None
    query: str | None = None
    key: list[str] = field(default_factory=list)
    overlap: Annotated[int, Field(ge=1, le=1_000_000)] = 1000
    every: Duration = timedelta(seconds=2)
    timeout: Duration = timedelta(seconds=30)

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

    def carry_over(self, position: Any, before: dict[str, Any]) -> Any:
        comparable = before.get("cursor") == self.cursor and position.get("sample")
        return position | {"renamed": True} if comparable else None

    def for_replay(self) -> Source:
        return self

    def open(self, position: Any, intake: Intake) -> None:
        self._intake, self._position = intake, position
        self._taken = Taken(self.overlap, position)
        stored = migrations.of_table(position or {})
        self._renamed: bool = stored.get("renamed", False)
        self._newest: int | None = stored.get("newest")
        self._local_floor: bool = stored.get("local_floor", False)
        self._local_times: bool = stored.get("local_times", False)
        self._query = Query(
            self.url,
            table=self.table,
            query=self.query,
            cursor=self.cursor,
            key=self.key,
            timeout=self.timeout.total_seconds(),
            local_times=self._local_times,
        )
        self._next_poll = self._next_recount = 0.0

    def position(self) -> Any:
        return self._position

    def close(self) -> None:
        self._query.close()

    def poll(self, limit: int) -> Batch:
        if time.monotonic() < self._next_poll:
            return Batch()
        if self._local_floor:
            self._taken.floor, self._local_floor = self._query.in_utc(self._taken.floor), False
        rows = self._next_rows(limit)
        if self._is_another_table(rows):
            log.warning("The table no longer holds the rows that were read. Reading it from its start.")
            self._taken = Taken(self.overlap, None)
            rows = self._next_rows(limit)
        elif self._has_late_rows():
            rows = self._next_rows(limit)
        batch = Batch(caught_up=rows.complete)
        if rows.complete:
            self._next_poll = time.monotonic() + self.every.total_seconds()
        if not rows.values:
            return batch
        records = []
        for row in self._taken.add(rows):
            try:
                records.append(rows.record(row, self._intake.time))
            except InputError as error:
                batch.refused.append(Refused(str(tuple(row)), str(error), len(records)))
        batch.records = records
        self._renamed, self._newest = False, self._time_of(rows, -1)
        self._position = self._taken.position() | {"newest": self._newest, "local_times": self._local_times}
        return batch

    def _next_rows(self, limit: int) -> Rows:
        known = self._taken.seen.total()
        # Doubling keeps the work linear when very many rows share one cursor value.
        return self._query.rows(known + max(limit, known), start=self._taken.floor)

    def _has_late_rows(self) -> bool:
        """Now and then, count the rows before the overlap. If there are more, the floor goes back."""
        taken = self._taken
        if not taken.earlier or time.monotonic() < self._next_recount:
            return False
        count = self._query.count(taken.earlier[0].start, taken.floor)
        self._next_recount = time.monotonic() + _PAUSES_PER_RECOUNT * self.every.total_seconds()
        return taken.recount(count)

    def _is_another_table(self, rows: Rows) -> bool:
        """Whether the cursor has started again, as ids do when a table is emptied. Raises if in doubt."""
        taken = self._taken
        if self._renamed:
            return not taken.sample.is_in(rows)
        # Times don't start again.
        if not taken.seen or isinstance(taken.floor, date) or self.cursor == self._intake.time:
            return False
        replaced = taken.sample.is_replaced_in(rows, self._intake.time)
        if not replaced and (taken.floor is None or taken.has_any_of(rows)):
            return False
        first = self._query.rows(1, end=None if replaced else taken.floor)
        if not first.values:
            return False
        start = self._time_of(first, 0)
        if start is not None and self._newest is not None and start > self._newest:
            return True
        if replaced and start is not None and taken.sample.keeps_a_column_in(rows):
            return False  # The table still starts in the past, so an update has changed the rows' times.
        if replaced or not rows.values:
            raise ConnectorError(
                f'the last rows that were read are gone, and other rows have their "{self.cursor}" or a '
                "lower one, so it is unclear which are new. If the table was emptied and its ids began "
                "again, pass --restart-source once to read it from its start."
            )
        return False

    def _time_of(self, rows: Rows, number: int) -> int | None:
        if self._intake.time_of:
            with suppress(InputError, RecordError):
                return self._intake.time_of(rows.record(rows.values[number], self._intake.time))
        return None
