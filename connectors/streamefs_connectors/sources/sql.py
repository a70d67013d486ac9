"""A table or query, polled by a cursor column."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator

from streamefs.database.drivers import checked_address
from streamefs.errors import InputError, RecordError
from streamefs.service import Batch, ConnectorError, Duration, Intake, Refused, Source, log
from streamefs_connectors import migrations
from streamefs_connectors.sources.sql_query import Query, Rows
from streamefs_connectors.sources.sql_taken import REMEMBERED, Stretch, Taken

_PAUSES_PER_RECOUNT = 5
# Counting the earlier rows is followed by a rest of so many times its length.
_REST_PER_RECOUNT = 20
_LEARNT_AT_ONCE = 20_000
# The names of cursors that move when a row is changed.
_MOVING = re.compile("updat|modif|chang|edited|touch|version", re.IGNORECASE)


@dataclass(kw_only=True)
class SqlSource(Source):
    """Reads the last `overlap` rows again with each new lot, and knows them by their marks.

    That finds rows that tie with the last cursor value, and rows that were committed late. Rows that were
    committed later still are found by counting the rows before the overlap. A row whose cursor value has
    moved is known by its key.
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
        return checked_address(text, info.context["folder"] if info.context else None)

    def carry_over(self, position: Any, before: dict[str, Any]) -> Any:
        comparable = before.get("cursor") == self.cursor and position.get("sample")
        return position | {"renamed": True} if comparable else None

    def for_replay(self) -> Source:
        return self

    def open(self, position: Any, intake: Intake) -> None:
        self._intake, self._position = intake, position
        stored = migrations.of_table(position or {})
        self._taken = Taken(self.overlap, stored)
        self._learning: Taken | None = None
        """The earlier rows, while their marks are made anew."""
        self._has_learnt = not position
        self._may_restart = intake.restart
        self._key_repeats: bool = stored.get("key_repeats", False)
        self._gained: dict[int, int] = {}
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
        if self._learning:
            self._learn(self._learning)
            return Batch()
        rows = self._next_rows(self._taken, limit)
        self._check_key(rows)
        if not self._has_learnt and self._starts_learning(rows):
            return Batch()
        if self._is_another_table(rows) or self._has_other_rows_under_its_keys(rows):
            log.warning("The table no longer holds the rows that were read. Reading it from its start.")
            rows = self._next_rows(fresh := Taken(self.overlap, None), limit)
            self._taken, self._gained = fresh, {}
        self._may_restart = False
        if late := self._late_rows():
            rows, stretch = late
            new = self._taken.new(rows, stretch)
            wanted = self._untouched(rows, new)
            self._taken.add_late(rows, new, stretch)
            return self._batch(rows, wanted)
        batch = Batch()
        if rows.values:
            wanted = self._untouched(rows, self._taken.new(rows))
            self._taken.add(rows)
            self._renamed = False
            self._newest = self._time_of(rows, wanted[-1]) if wanted else self._newest
            batch = self._batch(rows, wanted)
        if rows.complete:
            batch.caught_up, self._next_poll = True, time.monotonic() + self.every.total_seconds()
        return batch

    def _batch(self, rows: Rows, numbers: list[int]) -> Batch:
        """Some rows that have just been taken, as records."""
        records, refused = [], []
        for row in (rows.values[number] for number in numbers):
            try:
                records.append(rows.record(row, self._intake.time))
            except InputError as error:
                refused.append(Refused(str(tuple(row)), str(error), len(records)))
        self._position = self._taken.position() | {
            "newest": self._newest,
            "local_times": self._local_times,
            "key_repeats": self._key_repeats,
        }
        return Batch(records, refused)

    def _next_rows(self, taken: Taken, limit: int, end: Any = None) -> Rows:
        known = taken.seen.total()
        # Doubling keeps the work linear when very many rows share one cursor value.
        return self._query.rows(known + max(limit, known), start=taken.floor, end=end)

    def _check_key(self, rows: Rows) -> None:
        if not rows.key and _MOVING.search(self.cursor) and not self._intake.versions:
            raise InputError(
                f'source.key: by the cursor "{self.cursor}", a row that is changed comes again, and would '
                'count twice. Name the columns that tell rows apart, as in key = ["id"]. To count each '
                f'version of a row, add "{self.cursor}" to them.'
            )

    def _starts_learning(self, rows: Rows) -> bool:
        """The earlier rows' marks are of no use once the key has changed. Nor did 0.2 keep enough of them."""
        taken = self._taken
        is_stale = taken.key != rows.key and (taken.key is not None or _MOVING.search(self.cursor))
        if is_stale and taken.floor is not None and not self._renamed:
            floor = self._query.cursor_before(taken.floor, REMEMBERED)
            self._learning = Taken(self.overlap, None)
            self._learning.floor = floor
        if taken.key is None and rows.key and taken.seen and not taken.seen.keys() & set(rows.marks):
            taken.key = []  # The key was set along with the upgrade.
        self._has_learnt = True
        return self._learning is not None

    def _learn(self, learning: Taken) -> None:
        rows = self._next_rows(learning, _LEARNT_AT_ONCE, end=self._taken.floor)
        if rows.complete:
            learning.retire(rows, len(rows.values))
            self._taken.earlier, self._learning = learning.earlier, None
        else:
            learning.add(rows)

    def _late_rows(self) -> tuple[Rows, Stretch] | None:
        """Now and then, count the rows before the overlap. A stretch that has more is read again."""
        taken, started = self._taken, time.monotonic()
        if taken.earlier and not self._gained and started >= self._next_recount:
            self._gained = taken.recount(self._query.count, 0, len(taken.earlier) - 1)
            rest = _REST_PER_RECOUNT * (time.monotonic() - started)
            self._next_recount = started + max(_PAUSES_PER_RECOUNT * self.every.total_seconds(), rest)
        if not self._gained:
            return None
        number = min(self._gained)
        rows = self._query.rows(2 * self._gained[number], *taken.bounds(number, number))
        del self._gained[number]
        return rows, taken.earlier[number]

    def _knows_rows_by_key(self, rows: Rows) -> bool:
        return bool(rows.key) and not (self.cursor in rows.key or self._key_repeats or self._intake.versions)

    def _untouched(self, rows: Rows, new: list[int]) -> list[int]:
        """Those of some rows that weren't taken under an earlier cursor value."""
        if not new or not self._knows_rows_by_key(rows):
            return new
        touched = self._taken.touched(rows, new)
        # A key such as a sensor's name tells rows apart only together with the cursor.
        if touched and self._query.count_alike(rows, next(iter(touched))) > 1:
            self._key_repeats = True
            return new
        for stretch in touched.values():
            if stretch is not None:
                stretch.count -= 1
        return [number for number in new if number not in touched]

    def _has_other_rows_under_its_keys(self, rows: Rows) -> bool:
        """Whether the table was emptied and its keys began again, while its cursor went on."""
        taken = self._taken
        if not (taken.seen and rows.values and self._knows_rows_by_key(rows)) or taken.has_any_of(rows):
            return False
        if taken.floor is not None and self._query.rows(1, end=taken.floor).values:
            return False
        start = None if self.cursor == self._intake.time else self._time_of(rows, 0)
        if start is None or self._newest is None:
            return not _MOVING.search(self.cursor)
        return start > self._newest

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
            if self._may_restart:
                return True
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
