import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sa

from streamefs import Database
from streamefs.database.drivers import checked_address
from tests.connectors.databases import DATABASES

TABLE = 'Web "visits"; --'


class Stored:
    """A database of one kind, which keeps its tables between connections."""

    def __init__(self, kind, address):
        self.kind, self.address, self.path = kind, address, address.partition(":///")[2]

    def quoted(self, name):
        mark = "`" if self.kind == "mariadb" else '"'
        return mark + name.replace(mark, 2 * mark) + mark

    def run(self, *statements):
        """The last one's rows."""
        if self.kind in ("sqlite", "duckdb"):
            own = sqlite3.connect(self.path, isolation_level=None) if self.kind == "sqlite" else None
            with closing(own or duckdb.connect(self.path)) as client:
                return [client.execute(each).fetchall() for each in statements][-1]
        engine = sa.create_engine(checked_address(self.address, None), poolclass=sa.NullPool)
        with engine.begin() as client:
            for each in statements:
                result = client.exec_driver_sql(each, execution_options={"no_parameters": True})
            return [tuple(row) for row in result] if result.returns_rows else []

    def load(self, frame, types=None, table=TABLE):
        own = {"f": "FLOAT8", "i": "BIGINT", "b": "BOOLEAN"}
        own["M"] = "DATETIME(6)" if self.kind == "mariadb" else "TIMESTAMP"
        kinds = [
            (types or {}).get(name) or own.get(cells.dtype.kind, "TEXT") for name, cells in frame.items()
        ]
        columns = ", ".join(f"{self.quoted(name)} {kind}" for name, kind in zip(frame, kinds, strict=True))
        name = self.quoted(table)
        self.run(f"DROP TABLE IF EXISTS {name}", f"CREATE TABLE {name} ({columns})")
        if self.kind == "duckdb":
            with duckdb.connect(self.path) as client:
                client.register("given", frame)
                client.execute(f"INSERT INTO {name} SELECT * FROM given")
        elif len(frame):
            rows = (", ".join(map(self._literal, row)) for row in frame.itertuples(index=False))
            self.run(f"INSERT INTO {name} VALUES ({'), ('.join(rows)})")
        return Database(self.address, table)

    def _literal(self, cell):
        if pd.isna(cell):
            return "NULL"
        if isinstance(cell, str | pd.Timestamp):
            text = str(cell).replace("'", "''")
            return "'" + (text.replace("\\", "\\\\") if self.kind == "mariadb" else text) + "'"
        return repr(cell)


def _stored(kind, request, tmp_path):
    is_file = kind in ("sqlite", "duckdb")
    return Stored(kind, f"{kind}:///{tmp_path}/shop.db" if is_file else request.getfixturevalue(kind).url)


@pytest.fixture(params=DATABASES)
def stored(request, tmp_path):
    return _stored(request.param, request, tmp_path)


@pytest.fixture
def duck(request, tmp_path):
    return _stored("duckdb", request, tmp_path)


@pytest.fixture
def sqlite(request, tmp_path):
    return _stored("sqlite", request, tmp_path)
