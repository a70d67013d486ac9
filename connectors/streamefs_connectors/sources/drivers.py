"""Database drivers, set up so that neither a lost host nor one odd value stops a poll for good."""

import math
import time
from functools import partial
from typing import Any

import sqlalchemy as sa

# A query that waits for a lock makes later ones wait too, so it gives up early.
_LOCK_SECONDS = 5
_SQLITE_STEPS_PER_CHECK = 100_000
MYSQL = ("mysql", "mariadb")


def engine_for(url: str, timeout: float) -> sa.Engine:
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
        sa.event.listen(engine, "begin", partial(_limit_sqlite, timeout))
    elif address.get_backend_name() == "postgresql":
        sa.event.listen(engine, "begin", partial(_limit_postgresql, timeout))
    elif address.get_backend_name() in MYSQL:
        sa.event.listen(engine, "begin", partial(_limit_mysql, timeout))
    return engine


def _timeouts(driver: str, timeout: float) -> dict[str, int]:
    """Without these, a connection to a host that has vanished would stay open for hours."""
    if driver in ("psycopg", "psycopg2"):
        return {
            "connect_timeout": 10,
            "keepalives_idle": 30,
            "keepalives_interval": 10,
            "keepalives_count": 3,
        }
    if driver in ("pymysql", "mysqldb", "mariadbconnector"):
        seconds = math.ceil(timeout) + 1
        return {"connect_timeout": 10, "read_timeout": seconds, "write_timeout": seconds}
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
