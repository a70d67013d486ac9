import random
import signal
from datetime import UTC, date, datetime, timedelta

import psycopg
import pytest
import sqlalchemy as sa

from streamefs.database import drivers
from streamefs.errors import InputError
from streamefs.service import ConnectorError, Intake
from streamefs_connectors.sources import sql_taken
from streamefs_connectors.sources.sql import SqlSource
from tests.connectors.test_folder import FORMAT_2
from tests.service.harness import drain, opened

SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mariadb")]
on_servers = pytest.mark.parametrize("db", SERVERS, indirect=True)
on_mariadb = pytest.mark.parametrize("db", SERVERS[1:], indirect=True)
on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)
TIMED = Intake(True, "t", time_of=lambda record: record["t"])
# As version 0.1 stored them.
FORMAT_1_MARIADB = {
    "floor": {"type": "datetime", "value": "2024-10-27 01:28:00"},
    "seen": {"68455e94dde8e5f1f00f6cb0": 1, "2bd95befb014cea6d9ba7a0b": 1},
}
FORMAT_1_AFTER_5_ROWS = {
    "floor": {"type": "int", "value": "3"},
    "seen": {"98b62d66aa9598b62d66aa95": 1, "a2751a2f2f35a2751a2f2f35": 1},
}


def source_of(folder, position=None, intake=None, **keys):
    keys = {"url": "sqlite:///shop.db", "cursor": "at", "every": "1ms"} | keys
    return opened(SqlSource, folder, position, intake, **({} if "query" in keys else {"table": "t"}) | keys)


class Database:
    def __init__(self, folder, server):
        self._folder, self.server, self._sources = folder, server, []
        self._url = server.url if server else f"sqlite:///{folder}/shop.db"
        url = self._url.replace("postgresql:", "postgresql+psycopg:")
        self.engine = sa.create_engine(url, pool_pre_ping=True)

    def run(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def insert(self, rows, table="t"):
        values = ", ".join(f"({', '.join(map(repr, row))})" for row in rows)
        self.run(f"INSERT INTO {table} VALUES {values}")

    def source(self, position=None, intake=None, **keys):
        self._sources.append(source_of(self._folder, position, intake, url=self._url, **keys))
        return self._sources[-1]

    def close(self):
        for source in self._sources:
            source.close()
        self.run("DROP TABLE IF EXISTS t", "DROP TABLE IF EXISTS other")
        self.engine.dispose()


@pytest.fixture(params=["sqlite", *SERVERS])
def db(tmp_path, request):
    database = Database(
        tmp_path, None if request.param == "sqlite" else request.getfixturevalue(request.param)
    )
    yield database
    database.close()


def column(name, records):
    return [record[name] for record in records]


@pytest.mark.parametrize("key", ["INTEGER PRIMARY KEY", "INTEGER"])
def test_equal_cursor_values_lose_and_double_nothing(db, key):
    db.run(f"CREATE TABLE t (n {key}, at TIMESTAMP)")
    rng = random.Random(1)
    numbers, position, found, second = rng.sample(range(10_000), 400), None, [], 0
    for start in range(0, 400, 20):
        seconds = [second := second + (rng.random() < 0.04) for _ in range(20)]
        db.insert((n, f"2024-03-20 10:00:{s:02}") for n, s in zip(numbers[start:], seconds, strict=False))
        source = db.source(position, overlap=3)
        found += source.poll(rng.randint(1, 15)).records
        position = source.position()
    assert sorted(column("n", found + drain(source))) == sorted(numbers)


def test_identical_rows_all_count(db):
    db.run("CREATE TABLE t (at INTEGER, word TEXT)")
    source = db.source()
    for count in (3, 2):
        db.insert([(1, "same")] * count)
        assert len(drain(source, limit=2)) == count


@pytest.mark.parametrize("keys", [{}, {"query": "SELECT * FROM t WHERE word NOT LIKE '%:x';"}])
def test_an_updated_row_does_not_count_twice(db, keys):
    db.run("CREATE TABLE t (at INTEGER PRIMARY KEY, word TEXT)")
    db.insert([(1, "new"), (2, "open")])
    source = db.source(**keys)
    assert len(drain(source)) == 2
    db.run("UPDATE t SET word = 'paid'", "ALTER TABLE t ADD more INTEGER DEFAULT 7")
    db.insert([(3, "new", 8)])
    assert drain(source) == [{"at": 3, "word": "new", "more": 8}]


@on_sqlite
def test_the_position_does_not_grow_with_the_table(db, monkeypatch):
    monkeypatch.setattr(sql_taken, "REMEMBERED", 1000)
    monkeypatch.setattr(sql_taken, "_STRETCH_ROWS", 100)
    db.run("CREATE TABLE t (at INTEGER)")
    db.insert((n,) for n in range(4000))
    source = db.source(overlap=10)
    assert len(drain(source)) == 4000
    assert 1000 <= sum(count for *_, count in source.position()["earlier"]) < 1200


def test_rows_that_commit_60000_ids_late_are_read(db):
    db.run("CREATE TABLE t (at INTEGER PRIMARY KEY)")
    late = [*range(100), *range(5000, 5400)]
    db.insert((n,) for n in sorted({*range(66_000)} - {*late}))
    source = db.source()
    assert len(drain(source, limit=16_000)) == 65_500
    db.insert((n,) for n in late)
    source = db.source(source.position())
    assert column("at", drain(source)) == late
    assert drain(db.source(source.position())) == []


def orders_table(db, count, key="PRIMARY KEY"):
    db.run(f"CREATE TABLE t (n INTEGER {key}, t INTEGER, updated_at TIMESTAMP)")
    db.insert((n, n, f"2024-03-20 10:{n // 60:02}:{n % 60:02}") for n in range(count))


@pytest.mark.parametrize("touched", ["n < 152", "n > 295", "n >= 0"])
@pytest.mark.parametrize("intake", [TIMED, None])
def test_a_row_that_is_touched_counts_once(db, touched, intake):
    orders_table(db, 300)
    drain(source := db.source(None, intake, cursor="updated_at", overlap=10))
    for hour in (11, 12):
        db.run(f"UPDATE t SET updated_at = '2024-03-20 {hour}:00:00' WHERE {touched}")
        db.insert([(300 + hour, 300 + hour, f"2024-03-20 {hour}:00:00")])
        source = db.source(source.position(), intake, cursor="updated_at", overlap=10)
        assert column("n", drain(source)) == [300 + hour]


def test_a_cursor_that_moves_asks_for_a_key_which_may_be_given_later(db):
    orders_table(db, 300, key="")
    keys = {"cursor": "updated_at", "overlap": 10}
    with pytest.raises(InputError, match=r'key = \["id"\]'):
        drain(db.source(**keys))
    drain(source := db.source(None, Intake(versions=True), **keys))
    source = db.source(source.position(), key=["n"], **keys)
    assert drain(source) == []
    db.run("UPDATE t SET updated_at = '2024-03-20 11:00:00' WHERE n < 152 OR n = 295")
    assert drain(db.source(source.position(), key=["n"], **keys)) == []


@pytest.mark.parametrize(("intake", "key"), [(Intake(versions=True), []), (None, ["n", "updated_at"])])
def test_each_version_of_a_row_counts_where_that_is_wanted(db, intake, key):
    orders_table(db, 30)
    drain(source := db.source(None, intake, cursor="updated_at", key=key))
    db.run("UPDATE t SET updated_at = '2024-03-20 11:00:00' WHERE n < 2")
    assert column("n", drain(source)) == [0, 1]


def test_a_key_that_only_parts_ties_loses_no_row(db):
    db.run("CREATE TABLE t (at INTEGER, sensor VARCHAR(9))")
    source = db.source(key=["sensor"], overlap=2)
    for start in (0, 100, 200):
        db.insert((start + n, f"s{n}") for n in range(20))
        assert len(drain(source, limit=3)) == 20


@pytest.mark.parametrize("intake", [TIMED, None])
def test_new_rows_under_old_keys_in_an_emptied_table_count(db, intake):
    db.run("CREATE TABLE t (n INTEGER PRIMARY KEY, t INTEGER, at TIMESTAMP)")
    source = db.source(None, intake, overlap=10)
    for hour in (10, 11):
        db.run("DELETE FROM t")
        db.insert((n, hour * 60 + n, f"2024-03-20 {hour}:{n:02}:00") for n in range(30))
        assert len(drain(source)) == 30


def test_a_cursor_of_single_precision_loses_no_tie(db):
    db.run("CREATE TABLE t (n INTEGER PRIMARY KEY, at FLOAT4)")
    db.insert((n, n // 4 / 10) for n in range(40))
    position, found = None, []
    for _ in range(40):
        found += (source := db.source(position, overlap=1)).poll(2).records
        position = source.position()
        source.close()
    assert column("n", found) == list(range(40))


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_rows_that_come_far_behind_the_overlap_are_read_once(db, key):
    db.run(f"CREATE TABLE t (at INTEGER {key}, word TEXT)")
    late = [250, 251, 390]
    db.insert((n, "new") for n in range(500) if n not in late)
    source = db.source(overlap=10)
    assert len(drain(source)) == 497
    db.run("DELETE FROM t WHERE at < 100", "UPDATE t SET word = 'paid' WHERE at < 300")
    source = db.source(source.position(), overlap=10)
    assert drain(source) == []
    db.insert((n, "new") for n in [*late, 500])
    source = db.source(source.position(), overlap=10)
    assert column("at", drain(source)) == [*late, 500]
    assert drain(db.source(source.position(), overlap=10)) == []


def fill(db, count, start, table="t"):
    db.insert(((n + 1, start + n, start * 7 + n % 5) for n in range(count)), table)


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
@pytest.mark.parametrize(("before", "after"), [(100, 5), (100, 95), (100, 300), (8, 3), (8, 30)])
def test_an_emptied_table_whose_ids_begin_again_is_read_or_explained(db, key, before, after):
    db.run(f"CREATE TABLE t (at INTEGER {key}, t INTEGER, amount INTEGER)")
    fill(db, before, 1000)
    timed, untimed = db.source(intake=TIMED, overlap=10), db.source(overlap=10)
    assert len(drain(timed)) == len(drain(untimed)) == before
    db.run("DELETE FROM t")
    assert drain(timed) == drain(untimed) == []
    fill(db, after, 2000)
    assert column("t", drain(db.source(timed.position(), TIMED, overlap=10))) == list(
        range(2000, 2000 + after)
    )
    with pytest.raises(ConnectorError, match=r"ids began again.*--restart-source"):
        drain(untimed)
    source = db.source(untimed.position(), Intake(restart=True), overlap=10)
    assert len(drain(source)) == after
    assert drain(db.source(source.position(), Intake(restart=True), overlap=10)) == []


@on_sqlite
def test_new_times_for_the_last_rows_are_an_update(db):
    db.run("CREATE TABLE t (at INTEGER PRIMARY KEY, t INTEGER, amount INTEGER)")
    fill(db, 100, 1000)
    drain(source := db.source(intake=TIMED, overlap=10))
    db.run("UPDATE t SET t = 5000 WHERE at > 50")
    db.insert([(101, 5001, 0)])
    assert column("at", drain(source)) == [101]


@on_sqlite
def test_a_table_that_is_loaded_again_or_trimmed_gives_only_its_new_rows(db):
    db.run("CREATE TABLE t (at INTEGER PRIMARY KEY, t INTEGER, amount INTEGER)")
    fill(db, 100, 1000)
    source = db.source(intake=TIMED, overlap=10)
    drain(source)
    db.run("DELETE FROM t")
    assert drain(source) == []
    fill(db, 102, 1000)
    assert column("at", drain(source)) == [101, 102]
    db.run("DELETE FROM t WHERE at > 1")
    db.insert([(103, 5000, 0)])
    assert column("at", drain(source)) == [103]


@on_sqlite
@pytest.mark.parametrize("keys", [{"table": "other"}, {"query": "SELECT at, t FROM other"}])
@pytest.mark.parametrize(("start", "new"), [(1000, 20), (500, 120)], ids=["renamed", "another"])
def test_a_table_under_a_new_name_is_told_from_another_table(db, keys, start, new):
    for table in ("t", "other"):
        db.run(f"CREATE TABLE {table} (at INTEGER PRIMARY KEY, t INTEGER, amount INTEGER)")
    fill(db, 100, 1000)
    fill(db, 120, start, "other")
    drain(source := db.source(overlap=10))
    position = db.source(**keys).carry_over(source.position(), {"table": "t", "cursor": "at"})
    assert len(drain(db.source(position, overlap=10, **keys))) == new


def test_mistakes_are_named(db):
    db.run("CREATE TABLE t (at INTEGER)")
    with pytest.raises(InputError, match=r'source\.cursor: .*Did you mean "at"'):
        db.source(cursor="att").poll(1)
    with pytest.raises(ConnectorError, match='no table "tt"'):
        db.source(table="tt").poll(1)


def test_a_database_without_its_driver_names_the_package(tmp_path, monkeypatch):
    monkeypatch.setattr(sa.dialects.registry, "load", sa.util.PluginLoader("no.dialects").load)
    with pytest.raises(InputError, match="needs the package duckdb-engine"):
        source_of(tmp_path, url="duckdb:///shop.db")


@pytest.mark.slow
def test_a_database_in_sql_ascii_is_read(tmp_path, postgres):
    with postgres.connect() as db:
        db.autocommit = True
        db.execute("CREATE DATABASE bytes ENCODING 'SQL_ASCII' TEMPLATE template0")
    url = postgres.url.removesuffix("postgres") + "bytes"
    with psycopg.connect(url) as db:
        db.execute("CREATE TABLE t (at int PRIMARY KEY, word text)")
        db.execute(r"INSERT INTO t VALUES (1, E'caf\xc3\xa9'), (2, E'caf\xe9')")
    source = source_of(tmp_path, url=url)
    assert column("word", drain(source)) == ["café", "caf\ufffd"]
    source.close()


@on_sqlite
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_a_format_2_position_goes_on_and_learns_the_keys(db, key):
    orders_table(db, 300, key)
    keys = {"cursor": "updated_at", "overlap": 2, "key": ["n"]}
    source = db.source(FORMAT_2[f"table {key}"], **keys)
    assert drain(source) == []
    db.run("UPDATE t SET updated_at = '2024-03-20 11:00:00' WHERE n < 152")
    db.insert([(300, 300, "2024-03-20 11:00:00")])
    assert column("n", drain(db.source(source.position(), **keys))) == [300]


@on_sqlite
def test_a_format_2_position_still_finds_late_rows(db):
    db.run("CREATE TABLE t (at INTEGER PRIMARY KEY)")
    db.insert((n,) for n in range(32))
    assert column("at", drain(db.source(FORMAT_2["table with a gap"], overlap=2))) == [7, 30, 31]


def test_a_mistyped_sqlite_file_is_not_made(tmp_path):
    with pytest.raises(ConnectorError, match="unable to open"):
        source_of(tmp_path, url="sqlite:///shpo.db").poll(1)
    assert not (tmp_path / "shpo.db").exists()


@on_sqlite
def test_text_that_is_not_utf8_does_not_stop_the_source(db):
    db.run("CREATE TABLE t (at INTEGER, word TEXT)")
    db.run("INSERT INTO t VALUES (1, CAST(x'636166e9' AS TEXT)), (2, 'café')")
    assert column("word", drain(db.source())) == ["caf\ufffd", "café"]


@on_servers
def test_long_whole_numbers_stay_apart(db):
    db.run("CREATE TABLE t (at BIGINT, id DECIMAL(20), small DECIMAL(20), price DECIMAL(8, 2))")
    db.insert((10**18 + n, 10**19 + n, n, 1.5) for n in (1, 2))
    assert drain(db.source()) == [
        {"at": str(10**18 + n), "id": str(10**19 + n), "small": n, "price": 1.5} for n in (1, 2)
    ]


@on_mariadb
def test_bits_are_numbers(db):
    db.run("CREATE TABLE t (at INTEGER, failed BIT(1))", "INSERT INTO t VALUES (1, 1), (2, 0), (3, NULL)")
    assert column("failed", drain(db.source())) == [1, 0, None]


# Berlin's clocks go back at 01:00 UTC.
NIGHT = [datetime(2024, 10, 26, 23, tzinfo=UTC) + timedelta(minutes=minutes) for minutes in range(240)]


def add_night(db, start, stop):
    values = ", ".join(f"({n}, '{NIGHT[n]:%F %T}')" for n in range(start, stop))
    db.run("SET time_zone = '+00:00'", f"INSERT INTO t VALUES {values}", "SET time_zone = DEFAULT")


@on_mariadb
def test_the_hour_that_comes_twice_loses_no_row(db):
    db.run("CREATE TABLE t (n INTEGER PRIMARY KEY, at TIMESTAMP)")
    position, found = None, []
    for start in range(0, 240, 30):
        add_night(db, start, start + 30)
        found += drain(source := db.source(position, overlap=5), limit=7)
        position = source.position()
    assert column("at", found) == NIGHT


@on_mariadb
def test_a_format_1_position_in_the_servers_zone_goes_on_in_that_zone(db):
    db.run("CREATE TABLE t (n INTEGER PRIMARY KEY, at TIMESTAMP)")
    add_night(db, 0, 30)
    position, found = FORMAT_1_MARIADB, []
    for start in range(30, 240, 30):
        add_night(db, start, start + 30)
        found += drain(source := db.source(position, overlap=2), limit=7)
        position = source.position()
    assert column("n", found) == list(range(30, 240))
    assert [str(found[n]["at"]) for n in (0, -1)] == ["2024-10-27 01:30:00", "2024-10-27 03:59:00"]


def test_a_format_1_position_goes_on(db):
    db.run("CREATE TABLE t (at INTEGER PRIMARY KEY, word TEXT)")
    db.insert((n, "new") for n in range(8))
    assert column("at", drain(db.source(FORMAT_1_AFTER_5_ROWS, overlap=2))) == [5, 6, 7]


@on_servers
def test_a_lost_database_is_an_error_that_passes(db):
    db.run("CREATE TABLE t (at TIMESTAMP, n INTEGER)")
    db.insert([("2024-03-20 10:00", 1)])
    source = db.source()
    assert len(drain(source)) == 1
    db.server.stop()
    try:
        with pytest.raises(ConnectorError, match="can't read from the database"):
            drain(source)
    finally:
        db.server.start()
    db.insert([("2024-03-20 10:00", 2)])
    for each in (db.source(source.position()), source):
        assert column("n", drain(each)) == [2]


@on_servers
def test_a_locked_table_is_an_error_that_passes(db, monkeypatch):
    monkeypatch.setattr(drivers, "_LOCK_SECONDS", 1)
    db.run("CREATE TABLE t AS SELECT 1 AS at")
    source = db.source()
    with db.engine.connect() as migration:
        migration.exec_driver_sql(
            "LOCK t" if migration.dialect.name == "postgresql" else "LOCK TABLES t WRITE"
        )
        with pytest.raises(ConnectorError, match=r"(?i)lock (wait )?timeout"):
            source.poll(10)
        migration.invalidate()
    assert drain(source) == [{"at": 1}]


@on_mariadb
def test_a_frozen_server_is_an_error_that_passes(db):
    db.run("CREATE TABLE t AS SELECT 1 AS at")
    source = db.source(timeout="2s")
    assert drain(source) == [{"at": 1}]
    db.insert([(2,)])
    db.server.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(ConnectorError, match="no answer within the timeout of 2 s"):
            drain(source)
    finally:
        db.server.process.send_signal(signal.SIGCONT)
    assert drain(source) == [{"at": 2}]


@on_sqlite
def test_an_endless_query_is_ended(db):
    db.run("CREATE TABLE t (at INTEGER)")
    endless = "WITH RECURSIVE up(at) AS (SELECT 1 UNION ALL SELECT at + 1 FROM up) SELECT at FROM up"
    source = db.source(query=endless, timeout="50ms")
    with pytest.raises(ConnectorError, match=r"no answer|interrupted"):
        source.poll(10)
    for call in source._query._abandoned:
        call.exception()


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
