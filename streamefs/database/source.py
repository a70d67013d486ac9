"""A table or query in a database, as users name it. Importing this loads no heavy library."""

import re
from dataclasses import dataclass

from streamefs.errors import ErrorCause, InputError, without_password

_ADDRESS = re.compile(r"[a-z][a-z0-9_]+(\+\w+)?://")


def is_address(item: object) -> bool:
    return isinstance(item, str) and bool(_ADDRESS.match(item))


@dataclass(frozen=True, repr=False)
class Database:
    """A table or query, which `mine`, `explain` and `Monitor.replay` take in place of a file.

    Parameters
    ----------
    address
        Such as "duckdb:///shop.duckdb", "sqlite:///shop.db" or "postgresql://user:password@host/shop".
    table
        A table or view, perhaps as "schema.table".
    query
        A SELECT, in place of a table.
    """

    address: str
    table: str | None = None
    query: str | None = None

    def __post_init__(self) -> None:
        if not is_address(self.address):
            raise InputError(
                "A database's address looks like sqlite:///shop.db, duckdb:///shop.duckdb or "
                "postgresql://user@host/shop."
            )
        if self.table and self.query:
            raise InputError("Give a table or a query, not both.", "query", ErrorCause.CONFLICT)

    @property
    def name(self) -> str:
        """What messages and titles call it."""
        return self.table or "the query"

    def __repr__(self) -> str:
        own = f"table={self.table!r}" if self.table else f"query={self.query!r}"
        return f"Database({without_password(self.address)!r}, {own})"
