"""Some of a table's rows, which show what its columns hold, and so how SQL has to read them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd
import pyarrow as pa
from sqlglot import exp

from streamefs.data import files
from streamefs.data.files import ReadOptions
from streamefs.data.files.raw import Loss
from streamefs.database.connection import Connection
from streamefs.database.copies import copied
from streamefs.rules.sql_syntax import Node, Syntax, all_of, call, case, compare

#: About so many rows.
SAMPLE_ROWS = 20_000


class NeedsRows(Exception):
    """Sums can't give the right answer. The message ends the sentence "All rows were read, since …"."""


@dataclass(frozen=True)
class _TypedSyntax(Syntax):
    numbers: Mapping[str, Node] = field(default_factory=dict, compare=False)

    def known_number(self, column: str) -> Node | None:
        return self.double(self.numbers[column]) if column in self.numbers else None


@dataclass(frozen=True, eq=False)
class TableSample:
    """`stored` are the rows as the database has them, and `frame` the same as a file would be read."""

    connection: Connection
    stored: pa.Table
    frame: pd.DataFrame
    notices: list[str]

    @classmethod
    def of(
        cls, connection: Connection, rows: int, reading: ReadOptions, where: Node | None = None
    ) -> "TableSample":
        """From the `rows` that meet a condition."""
        stored = connection.fetch(connection.sampled(where, rows, SAMPLE_ROWS))
        if not len(stored):
            stored = connection.fetch(connection.select(exp.Star()).where(where).limit(SAMPLE_ROWS))
        notices: list[str] = []
        with copied([stored], connection.database.name) as copies:
            frame, _ = files.describe(copies, reading, notices.append)
        # The losses that the reader counts are only the sample's.
        return cls(connection, stored, frame, [each for each in notices if not isinstance(each, Loss)])

    @cached_property
    def sql(self) -> Syntax:
        """It reads numbers directly, but 32-bit ones as text, or a limit such as 0.7 would be missed."""
        names = (name for name in self.frame if self._is_plain(name) and self._holds_numbers(name))
        exact = {name: self.numbers(name) for name in names if self.type_of(name) != pa.float32()}
        return _TypedSyntax(self.connection.sql.dialect, exact)

    def _is_plain(self, name: str) -> bool:
        return self.connection.columns.count(name) == 1 == self.stored.column_names.count(name)

    def type_of(self, name: str) -> pa.DataType:
        if not self._is_plain(name):
            raise NeedsRows(f'"{name}" is no column of the table itself')
        kind = self.stored[name].type
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    def is_number(self, name: str) -> bool:
        kind = self.type_of(name)
        is_numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        return is_numeric and name not in self.connection.durations

    def is_numeric(self, name: str) -> bool:
        """Whether a file's reader takes it for numbers, however it is stored."""
        return self.frame[name].dtype.kind in "fiu"

    def _holds_numbers(self, name: str) -> bool:
        if self.connection.sql.dialect == "sqlite":
            return self.is_numeric(name)
        return self.is_number(name) or pa.types.is_boolean(self.type_of(name))

    def numbers(self, name: str) -> Node:
        """A column's numbers, with null for NaN and for SQLite's words, such as NA."""
        sql, cells = self.connection.sql, self.bare_numbers(name)
        if sql.dialect == "sqlite":
            return case((sql.among(call("TYPEOF", cells), ["integer", "real"]), cells))
        # PostgreSQL's decimals have NaN too, and a sample of them may look like whole numbers.
        if sql.dialect == "postgres" or (
            sql.dialect == "duckdb" and pa.types.is_floating(self.type_of(name))
        ):
            return call("NULLIF", cells, sql.string("NaN"))
        return cells

    def bare_numbers(self, name: str) -> Node:
        """The same where those are not null, and quicker to read."""
        sql = self.connection.sql
        cells = sql.column(name)
        if not self._holds_numbers(name):
            raise NeedsRows(f'"{name}" is not stored as numbers')
        if pa.types.is_boolean(self.type_of(name)):
            cells = exp.Cast(this=cells, to=exp.DataType.build("int"))
        if name in self.connection.singles:
            return sql.double(sql.text(cells))
        return sql.double(cells) if sql.dialect == "postgres" else cells

    def words(self, name: str) -> Node:
        """A column's values as categories, whatever its collation takes for equal."""
        sql, kind = self.connection.sql, self.type_of(name)
        if pa.types.is_nested(kind) or pa.types.is_binary(kind) or name in self.connection.durations:
            raise NeedsRows(f'"{name}" holds neither numbers nor text')
        is_text = not self.is_number(name) and not pa.types.is_boolean(kind)
        return sql.text(sql.column(name)) if is_text else sql.column(name)

    def strays(self, names: Iterable[str]) -> Iterator[tuple[str, Node]]:
        """SQLite may hold text among numbers. By column, a test for text that a file's reader keeps."""
        sql = self.connection.sql
        for name in names if sql.dialect == "sqlite" else ():
            is_text = compare(call("TYPEOF", sql.column(name)), "=", sql.string("text"))
            if self.is_numeric(name):
                yield name, all_of(is_text, exp.Glob(this=sql.column(name), expression=sql.string("*[0-9]*")))
            elif self.is_number(name):
                yield name, is_text
