"""Database drivers, set up so that neither a lost host nor one odd value stops a poll for good."""

import math
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

# A query that waits for a lock makes later ones wait too, so it gives up early.
_LOCK_SECONDS = 5
_SQLITE_STEPS_PER_CHECK = 100_000
MYSQL = ("mysql", "mariadb")
# From here on a float can't tell all whole numbers apart, so they are identifiers.
_LONG_NUMBER = 10**15
# Column types in MySQL's protocol.
FLOAT, TIMESTAMP, BIT = 4, 7, 16
# PostgreSQL's number for `real`.
REAL = 700
# The packages that teach SQLAlchemy a database.
_DIALECTS = {
    "bigquery": "sqlalchemy-bigquery",
    "clickhouse": "clickhouse-sqlalchemy",
    "cockroachdb": "sqlalchemy-cockroachdb",
    "databricks": "databricks-sqlalchemy",
    "duckdb": "duckdb-engine",
    "redshift": "sqlalchemy-redshift",
    "snowflake": "snowflake-sqlalchemy",
    "trino": "trino",
}


def checked_address(text: str, folder: Path | None) -> str:
    """An address whose driver is there, or a ValueError. A SQLite file's path counts from `folder`."""
    try:
        url = sa.make_url(text)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        url.get_dialect().import_dbapi()
    except NoSuchModuleError:
        name = url.get_backend_name()
        if name in _DIALECTS:
            raise ValueError(f"this database needs the package {_DIALECTS[name]}. Install it") from None
        raise ValueError(
            f'SQLAlchemy knows no database "{url.drivername}". Check its spelling, or install its dialect'
        ) from None
    except (ArgumentError, ValueError):
        raise ValueError("this is no address of a known database, such as postgresql://host/name") from None
    except ImportError as error:
        raise ValueError(f"this database needs the package {error.name}. Install it") from None
    if url.password is not None and "@" in f"{url.host}{url.database}":
        # The rest of the password would be taken for a host, and be shown as one in the log.
        raise ValueError('write an "@" in the password as %40, or give the password a variable of its own')
    if url.get_backend_name() == "sqlite" and url.database and folder and not url.query:
        # Read-only, so that a mistyped name is an error and not a new, empty database.
        path = (folder / url.database).as_uri()
        url = url.set(database=path, query={"mode": "ro", "uri": "true"})
    return url.render_as_string(hide_password=False)


def plain(value: Any, keep_long: bool) -> Any:
    """A driver's value as a record holds it. Unless `keep_long`, a long whole number becomes text."""
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and int(value.as_tuple().exponent) >= 0 else float(value)
    if isinstance(value, int):
        return value if keep_long or abs(value) < _LONG_NUMBER else str(value)
    if value is None or isinstance(value, str | float | date | dict | list):
        return value
    return value.total_seconds() if isinstance(value, timedelta) else str(value)


def from_mysql(value: Any, kind: int) -> Any:
    """A BIT as a number, and a TIMESTAMP that was read in UTC with that zone."""
    if kind == BIT and isinstance(value, bytes):
        return int.from_bytes(value)
    return value.replace(tzinfo=UTC) if kind == TIMESTAMP and isinstance(value, datetime) else value


def engine_for(url: str, timeout: float | None) -> sa.Engine:
    """The server is asked to end a query after `timeout` seconds, so that abandoned ones don't pile up."""
    address = sa.make_url(url)
    driver = address.get_driver_name()
    arguments = {key: value for key, value in _timeouts(driver, timeout).items() if key not in address.query}
    engine = sa.create_engine(url, connect_args=arguments, hide_parameters=True)
    if driver == "psycopg":
        sa.event.listen(engine, "connect", _read_odd_times_as_text)
        # Before SQLAlchemy's own first queries.
        sa.event.listen(engine, "connect", _read_sql_ascii_as_text, insert=True)
    if driver == "pysqlite":
        sa.event.listen(engine, "connect", _read_any_text)
    if timeout is None:
        return engine
    if driver == "pysqlite":
        sa.event.listen(engine, "begin", partial(_limit_sqlite, timeout))
    elif address.get_backend_name() == "postgresql":
        sa.event.listen(engine, "begin", partial(_limit_postgresql, timeout))
    elif address.get_backend_name() in MYSQL:
        sa.event.listen(engine, "begin", partial(_limit_mysql, timeout))
    return engine


def _timeouts(driver: str, timeout: float | None) -> dict[str, int]:
    """Without these, a connection to a host that has vanished would stay open for hours."""
    if driver in ("psycopg", "psycopg2"):
        return {
            "connect_timeout": 10,
            "keepalives_idle": 30,
            "keepalives_interval": 10,
            "keepalives_count": 3,
        }
    if driver in ("pymysql", "mysqldb", "mariadbconnector"):
        limits = () if timeout is None else ("read_timeout", "write_timeout")
        return {"connect_timeout": 10} | dict.fromkeys(limits, math.ceil(timeout or 0) + 1)
    return {}


def _limit_sqlite(timeout: float, connection: sa.Connection) -> None:
    end = time.monotonic() + timeout
    driver: Any = connection.connection.driver_connection
    driver.set_progress_handler(lambda: time.monotonic() > end, _SQLITE_STEPS_PER_CHECK)


def _limit_postgresql(timeout: float, connection: sa.Connection) -> None:
    """For this transaction only, as a pooler may pass the session on to another program."""
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = {_LOCK_SECONDS * 1000}")
    connection.exec_driver_sql(f"SET LOCAL statement_timeout = {math.ceil(timeout * 1000)}")


def _limit_mysql(timeout: float, connection: sa.Connection) -> None:
    mariadb = getattr(connection.dialect, "is_mariadb", False)
    limit = (
        f"max_statement_time = {timeout}" if mariadb else f"max_execution_time = {math.ceil(timeout * 1000)}"
    )
    connection.exec_driver_sql(f"SET SESSION lock_wait_timeout = {_LOCK_SECONDS}, {limit}")


def _read_any_text(connection: Any, _record: Any) -> None:
    """SQLite stores text in any encoding, and the driver fails the whole query on one that isn't UTF-8."""
    connection.text_factory = lambda text: text.decode(errors="replace")


def _read_sql_ascii_as_text(connection: Any, _record: Any) -> None:
    """A database in SQL_ASCII stores any bytes as text, and the driver hands them on undecoded."""
    from psycopg.adapt import Loader

    class AnyText(Loader):
        def load(self, data: Any) -> str:
            return bytes(data).decode(errors="replace")

    if connection.info.parameter_status("client_encoding") == "SQL_ASCII":
        # The number 0 stands for every type without a loader of its own, such as an enum.
        for kind in (0, "text", "varchar", "bpchar", "name", '"char"'):
            connection.adapters.register_loader(kind, AnyText)


def _read_odd_times_as_text(connection: Any, _record: Any) -> None:
    """PostgreSQL has times that Python lacks, such as 'infinity' and '24:00', and one fails the query."""
    for name in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
        adapters = connection.adapters
        adapters.register_loader(name, _lenient(adapters.get_loader(adapters.types[name].oid, 0)))


def _lenient(strict: Any) -> Any:
    from psycopg import DataError
    from psycopg.adapt import Loader

    class Lenient(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            self._strict = strict(oid, context)

        def load(self, data: Any) -> Any:
            try:
                return self._strict.load(data)
            except DataError:
                return bytes(data).decode()

    return Lenient
