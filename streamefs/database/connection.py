"""What is asked of every database: a read-only connection to one table or query."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from math import isqrt

import pyarrow as pa
from sqlglot import exp

from streamefs.database.source import Database
from streamefs.errors import ErrorCause, InputError, suggestion
from streamefs.rules.sql_syntax import Node, Syntax, compare, number

#: The rows that are fetched at a time.
CHUNK_ROWS = 2**16
_NUMBER = "streamefs_row"


class Connection(ABC):
    """All its queries see the database as it was at one moment."""

    def __init__(self, database: Database, dialect: str) -> None:
        self.database, self.sql = database, Syntax(dialect)
        self.columns: list[str] = []
        #: The columns that come as numbers, which the database itself has as 32-bit floats, or as durations.
        self.singles: set[str] = set()
        self.durations: set[str] = set()

    @abstractmethod
    def chunks(self, statement: str) -> Iterator[pa.Table]:
        """A result, in at least one chunk. Times with a zone are in UTC."""

    @abstractmethod
    def table_names(self) -> list[str]: ...

    def describe(self) -> None:
        """Learn the columns. A query is tried inside another, where only a SELECT is allowed."""
        self.columns = self.fetch(self.select(exp.Star()).limit(0)).column_names

    @property
    def _query(self) -> str:
        return (self.database.query or "").strip().rstrip(";")

    def select(self, *cells: exp.Expression) -> exp.Select:
        """From the table or query."""
        if self.database.table:
            names = [exp.to_identifier(name, quoted=True) for name in self.database.table.split(".", 2)]
            origin = exp.Table(**dict(zip(("this", "db", "catalog"), reversed(names), strict=False)))
        else:
            # The text is the user's own, and may end in a comment.
            origin = exp.Table(this=exp.Var(this=f"({self._query}\n)"), alias=exp.to_identifier("q"))
        return exp.Select(expressions=[*cells]).from_(origin, copy=False)

    def sampled(self, where: Node | None, rows: int, size: int) -> exp.Select:
        """About `size` of the `rows` that meet a condition, and the same ones each time."""
        return self._evenly(self.select(exp.Star()).where(where).subquery("kept"), rows // size)

    def _evenly(self, rows: exp.Subquery, stride: int) -> exp.Select:
        # A prime keeps out of step with the rows' own cycles.
        stride = next(n for n in count(max(stride, 1)) if all(n % k for k in range(2, isqrt(n) + 1)))
        numbered = exp.Alias(this=exp.Window(this=exp.RowNumber()), alias=exp.to_identifier(_NUMBER))
        inner = exp.Select(expressions=[exp.Star(), numbered]).from_(rows)
        place = exp.Mod(this=exp.column(_NUMBER), expression=number(stride))
        select = exp.Select(expressions=[*map(self.sql.column, self.columns)]).from_(inner.subquery("n"))
        return select.where(compare(place, "=", number(0)))

    def text(self, select: exp.Query) -> str:
        return select.sql(self.sql.dialect)

    def fetch(self, select: exp.Query) -> pa.Table:
        return pa.concat_tables(self.chunks(self.text(select)), promote_options="permissive")

    def rows(self, order: str | None = None) -> Iterator[pa.Table]:
        """All rows, perhaps in the order of a column. Those that tie stay as they were."""
        if order is not None:
            keys = self.sql.column(order), exp.Window(this=exp.RowNumber())
            return self.chunks(self.text(self.select(exp.Star()).order_by(*keys)))
        # MariaDB would drop the ORDER BY of a query inside another.
        return self.chunks(self._query or self.text(self.select(exp.Star())))


@contextmanager
def connected(database: Database) -> Iterator[Connection]:
    try:
        if database.address.startswith("duckdb://"):
            from streamefs.database.with_duckdb import opened
        else:
            from streamefs.database.with_sqlalchemy import opened
    except ModuleNotFoundError as error:
        raise InputError(f"This database needs the package {error.name}. Install it.") from None
    with opened(database) as connection:
        if not database.table and not database.query:
            hint = suggestion("", connection.table_names())
            message = f"Name a table (--table NAME) or give a query (--query SQL). {hint}"
            raise InputError(message, "table", ErrorCause.MISSING_SETTING)
        try:
            connection.describe()
        except InputError as error:
            if not database.table:
                raise InputError(f"{error} The query must be one SELECT.", "query") from None
            if "." not in database.table and database.table not in (names := connection.table_names()):
                hint = suggestion(database.table, names)
                raise InputError(f'The database has no table "{database.table}". {hint}', "table") from None
            raise
        yield connection


def refusal(cause: object) -> InputError:
    """A driver's error, without the statement that follows its first line."""
    first = str(cause).strip().partition("\n")[0].rstrip(".")
    return InputError(f"Can't read from the database: {first}.")
