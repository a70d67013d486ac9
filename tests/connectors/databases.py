"""SQLite, DuckDB, PostgreSQL and MariaDB behind one interface, to run the SQL that users copy."""

import math
import sqlite3
from contextlib import closing, contextmanager

import pandas as pd
import pytest
import sqlalchemy as sa

DATABASES = [
    "sqlite",
    "duckdb",
    *(pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mariadb")),
]
# Text whose own comparisons ignore letter case and, where the database can, accents.
_LAX_TEXT = {
    "sqlite": "TEXT COLLATE NOCASE",
    "duckdb": "TEXT COLLATE NOCASE.NOACCENT",
    "postgres": "TEXT COLLATE lax",
    "mariadb": "TEXT COLLATE utf8mb4_general_ci",
}
_KEYWORDS = {
    "duckdb": "SELECT keyword_name FROM duckdb_keywords()",
    "postgres": "SELECT word FROM pg_get_keywords()",
    "mariadb": "SELECT word FROM information_schema.keywords UNION SELECT `function` FROM "
    "information_schema.sql_functions",
}


class Database:
    """Holds one table, `t`, whose column `k` numbers the rows."""

    def __init__(self, name, connection):
        self.name, self._cursor = name, connection if name == "duckdb" else connection.cursor()

    def run(self, statement):
        self._cursor.execute(statement)
        return [row[0] for row in self._cursor.fetchall()] if self._cursor.description else []

    def quoted(self, name):
        mark = "`" if self.name == "mariadb" else '"'
        return mark + name.replace(mark, 2 * mark) + mark

    def keywords(self):
        return self.run(_KEYWORDS[self.name]) if self.name in _KEYWORDS else []

    def load(self, frame, types={}):  # noqa: B006
        """`types` has SQL's name of a column's type, or "lax" for text that ignores letter case."""
        own = {"f": "FLOAT8", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP"}
        own |= {"M": "DATETIME"} if self.name == "mariadb" else {}
        kinds = [types.get(name) or own.get(cells.dtype.kind, "TEXT") for name, cells in frame.items()]
        columns = (
            f"{self.quoted(name)} {_LAX_TEXT[self.name] if kind == 'lax' else kind}"
            for name, kind in zip(frame, kinds, strict=True)
        )
        self.run("DROP TABLE IF EXISTS t")
        self.run(f"CREATE TEMPORARY TABLE t (k INT, {', '.join(columns)})")
        rows = [[self._cell(cell) for cell in row] for row in frame.reset_index(drop=True).itertuples()]
        marks = f"({', '.join(['?' if self.name in ('sqlite', 'duckdb') else '%s'] * len(rows[0]))})"
        for start in range(0, len(rows), 100):
            part = rows[start : start + 100]
            cells = [cell for row in part for cell in row]
            if self.name == "duckdb":  # Its client would take NaN for null.
                cells = [repr(cell) if isinstance(cell, float) else cell for cell in cells]
            self._cursor.execute(f"INSERT INTO t VALUES {', '.join([marks] * len(part))}", cells)

    def _cell(self, cell):
        if cell is pd.NaT or (self.name == "mariadb" and isinstance(cell, float) and math.isnan(cell)):
            return None
        return str(cell) if isinstance(cell, pd.Timestamp) else cell

    def selected(self, where, table="t"):
        return self.run(f"SELECT k FROM {table} WHERE {where} ORDER BY k")

    def selected_by_standard(self, where, table="t"):
        """MariaDB is put in the mode that the clause asks for."""
        if self.name != "mariadb" or "ANSI_QUOTES" not in where:
            return self.selected(where, table)
        self.run("SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')")
        try:
            return self.selected(where, table)
        finally:
            self.run("SET sql_mode = DEFAULT")


@contextmanager
def opened(name, request):
    import duckdb
    import psycopg
    import pymysql

    if name == "sqlite":
        connection = sqlite3.connect(":memory:")
    elif name == "duckdb":
        connection = duckdb.connect(config={"threads": 1})
    elif name == "postgres":
        connection = psycopg.connect(request.getfixturevalue(name).url, autocommit=True)
        connection.execute(
            "CREATE COLLATION IF NOT EXISTS lax "
            "(provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
        )
    else:
        url = sa.make_url(request.getfixturevalue(name).url)
        connection = pymysql.connect(host=url.host, port=url.port, user=url.username, database=url.database)
    with closing(connection):
        yield Database(name, connection)
