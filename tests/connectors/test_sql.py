import random
import sqlite3
from contextlib import closing
from datetime import date

import pytest

from streamefs.errors import InputError
from streamefs.service import ConnectorError
from streamefs_connectors.sources import drivers
from streamefs_connectors.sources.sql import SqlSource
from tests.service.harness import drain, opened


@pytest.fixture
def db(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        yield connection


def source_of(folder, position=None, **keys):
    keys = {"url": "sqlite:///shop.db", "cursor": "at", "every": "1ms"} | keys
    return opened(SqlSource, folder, position, **({} if "query" in keys else {"table": "t"}) | keys)


@pytest.mark.parametrize("key", ["INTEGER PRIMARY KEY", "INTEGER"])
def test_equal_cursor_values_lose_and_double_nothing(tmp_path, db, key):
    db.execute(f"CREATE TABLE t (n {key}, at DATETIME)")
    rng = random.Random(1)
    numbers, position, found, second = rng.sample(range(10_000), 600), None, [], 0
    for start in range(0, 600, 20):
        for n in numbers[start : start + 20]:
            second += rng.random() < 0.03
            db.execute("INSERT INTO t VALUES (?, ?)", (n, f"2024-03-20 10:00:{second:02}"))
        source = source_of(tmp_path, position, overlap=3)
        found += source.poll(rng.randint(1, 15)).records
        position = source.position()
    found += drain(source)
    assert sorted(record["n"] for record in found) == sorted(numbers)


def test_identical_rows_all_count(tmp_path, db):
    db.execute("CREATE TABLE t (at, word)")
    source = source_of(tmp_path)
    for count in (3, 2):
        db.executemany("INSERT INTO t VALUES (1, 'same')", [()] * count)
        assert len(drain(source, limit=2)) == count


@pytest.mark.parametrize("keys", [{}, {"query": "SELECT * FROM t WHERE word <> ':x';"}])
def test_an_updated_row_does_not_count_twice(tmp_path, db, keys):
    db.execute("CREATE TABLE t (at INTEGER PRIMARY KEY, word)")
    db.execute("INSERT INTO t VALUES (1, 'new'), (2, 'new')")
    source = source_of(tmp_path, **keys)
    assert len(drain(source)) == 2
    db.executescript(
        "UPDATE t SET word = 'paid'; ALTER TABLE t ADD more DEFAULT 7; INSERT INTO t VALUES (3, 'new', 8)"
    )
    assert drain(source) == [{"at": 3, "word": "new", "more": 8}]


def test_the_position_follows_the_overlap_and_not_the_table(tmp_path, db):
    db.execute("CREATE TABLE t (at)")
    db.executemany("INSERT INTO t VALUES (?)", [(n,) for n in range(500)])
    source = source_of(tmp_path, overlap=10)
    assert len(drain(source)) == 500
    assert len(source.position()["seen"]) == 10


def test_mistakes_are_named(tmp_path, db):
    db.execute("CREATE TABLE t (at)")
    with pytest.raises(InputError, match=r'source\.cursor: .*Did you mean "at"'):
        source_of(tmp_path, cursor="att").poll(1)
    with pytest.raises(ConnectorError, match="unable to open"):
        source_of(tmp_path, url="sqlite:///shpo.db").poll(1)
    assert not (tmp_path / "shpo.db").exists()


@pytest.mark.slow
def test_a_transaction_that_commits_late_is_read(tmp_path, postgres):
    with postgres.connect() as db:
        db.execute("CREATE TABLE late (at bigserial PRIMARY KEY, price numeric, more jsonb)")
    source = source_of(tmp_path, url=postgres.url, table="public.late")
    with postgres.connect() as slow:
        slow.execute("""INSERT INTO late (price, more) VALUES (1.50, '{"plan": "free"}')""")
        with postgres.connect() as quick:
            quick.execute("INSERT INTO late (price) VALUES (2)")
        assert drain(source) == [{"at": 2, "price": 2.0, "more": None}]
    assert drain(source) == [{"at": 1, "price": 1.5, "more.plan": "free"}]
    source.close()


@pytest.mark.slow
def test_a_lost_database_is_an_error_that_passes(tmp_path, postgres):
    with postgres.connect() as db:
        db.execute(
            "CREATE TABLE lost (at timestamptz, n int); INSERT INTO lost VALUES ('2024-03-20 10:00Z', 1)"
        )
    query = "SELECT * FROM lost WHERE n::text LIKE '%'"
    source = source_of(tmp_path, url=postgres.url, query=query)
    assert len(drain(source)) == 1
    postgres.stop()
    try:
        with pytest.raises(ConnectorError, match="can't read from the database"):
            drain(source)
    finally:
        postgres.start()
    with postgres.connect() as db:
        db.execute("INSERT INTO lost VALUES ('2024-03-20 10:00Z', 2)")
    resumed = source_of(tmp_path, source.position(), url=postgres.url, query=query)
    for each in (source, resumed):
        assert [record["n"] for record in drain(each)] == [2]
        each.close()


def test_text_that_is_not_utf8_does_not_stop_the_source(tmp_path, db):
    db.execute("CREATE TABLE t (at INTEGER, word TEXT)")
    db.execute("INSERT INTO t VALUES (1, CAST(x'636166e9' AS TEXT)), (2, 'café')")
    assert [record["word"] for record in drain(source_of(tmp_path))] == ["caf\ufffd", "café"]


@pytest.mark.slow
def test_times_that_python_lacks_do_not_stop_the_source(tmp_path, postgres):
    with postgres.connect() as db:
        db.execute("CREATE TABLE odd (at int, until timestamptz, day date, clock time)")
        db.execute(
            "INSERT INTO odd VALUES (1, 'infinity', '20240-01-01', '24:00'), (2, NULL, '2024-03-20', NULL)"
        )
    source = source_of(tmp_path, url=postgres.url, table="odd")
    assert drain(source) == [
        {"at": 1, "until": "infinity", "day": "20240-01-01", "clock": "24:00:00"},
        {"at": 2, "until": None, "day": date(2024, 3, 20), "clock": None},
    ]
    source.close()


@pytest.mark.slow
def test_a_locked_table_is_an_error_that_passes(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr(drivers, "_LOCK_TIMEOUT", "50ms")
    with postgres.connect() as db:
        db.execute("CREATE TABLE locked AS SELECT 1 AS at")
    source = source_of(tmp_path, url=postgres.url, table="locked")
    with postgres.connect() as migration, pytest.raises(ConnectorError, match="lock timeout"):
        migration.execute("LOCK locked")
        source.poll(10)
    assert drain(source) == [{"at": 1}]
    source.close()
