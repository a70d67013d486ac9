"""Database drivers, set up so that neither a lost host nor one odd value stops a poll for good."""

from typing import Any

import sqlalchemy as sa

# Without these, a host that vanishes would hang a query for hours.
_PATIENCE = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_LOCK_TIMEOUT = "5s"


def engine_for(url: str) -> sa.Engine:
    driver = sa.make_url(url).get_driver_name()
    arguments = _PATIENCE if driver == "psycopg" else {}
    engine = sa.create_engine(url, connect_args=arguments, hide_parameters=True)
    if driver == "psycopg":
        sa.event.listen(engine, "connect", _read_odd_times_as_text)
        sa.event.listen(engine, "begin", _limit_the_wait_for_locks)
    elif driver == "pysqlite":
        sa.event.listen(engine, "connect", _read_any_text)
    return engine


def _read_any_text(connection: Any, _record: Any) -> None:
    """SQLite stores text in any encoding, and the driver fails the whole query on one that isn't UTF-8."""
    connection.text_factory = lambda text: text.decode(errors="replace")


def _limit_the_wait_for_locks(connection: sa.Connection) -> None:
    """For this transaction only, as a pooler may pass the session on to another program."""
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT}'")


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
