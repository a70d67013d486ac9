"""A database's rows give what the same rows in a file give, and it is only read."""

import json
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import streamefs
from streamefs import Database, InputError
from streamefs.api.inputs import read_alike
from streamefs.cli import app, main
from streamefs.database import with_sqlalchemy

PASSWORD = "s3cret-word"


def visits(size=3000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "when": pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(0, 14 * 24, size), unit="h"),
            'the "shop" 100%': rng.choice(["a", "A", "O'Hare", "é\\", None], size),
            "select": np.where(rng.random(size) < 0.05, np.nan, rng.integers(0, 4000, size) / 4),
            "items": rng.integers(1, 9, size),
        }
    )
    broken = (frame.when >= "2024-03-08") & (frame.iloc[:, 1] == "A")
    return frame.assign(status=np.where(rng.random(size) < np.where(broken, 0.7, 0.1), "late", "ok"))


def printed(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def rows_of(database):
    return read_alike([database])[0]


@pytest.mark.parametrize(
    "command",
    [
        "inspect --target status --json",
        "mine --target status --json",
        "replay --target status --time when --window 4d --jsonl",
        "replay --target status --time when --window 1000 --jsonl",
    ],
)
def test_a_command_gives_the_files_answer(stored, tmp_path, command):
    frame, (name, *options) = visits(), command.split()
    frame.to_csv(tmp_path / "visits.csv", index=False)
    database = stored.load(frame)
    expected = printed(name, tmp_path / "visits.csv", *options).stdout
    found = printed(name, database.address, "--table", database.table, *options)
    assert [*map(json.loads, found.stdout.splitlines())] == [*map(json.loads, expected.splitlines())]
    assert "late" in expected
    assert "loaded whole" not in found.stderr


def test_python_takes_a_database_for_a_table(duck):
    frame = visits()
    database = duck.load(frame)
    assert streamefs.mine(database, "status")[0].counts == streamefs.mine(frame, "status")[0].counts
    monitor = streamefs.Monitor(target="status", time="when", window="14d", every="14d")
    assert [snapshot.records for snapshot in monitor.replay(database)] == [len(frame)]
    with pytest.raises(InputError, match=r"streamefs\.Database"):
        streamefs.mine(database.address, "status")


def test_a_query_keeps_its_order_and_its_signs(stored):
    stored.load(pd.DataFrame({"n": [1, 2, 3], "word": ["5%", ":a", "?x"]}), table="t")
    query = "SELECT n, word FROM t WHERE word LIKE '%' AND word <> ':b' ORDER BY n DESC -- the last first"
    assert rows_of(Database(stored.address, query=query)).word.tolist() == ["?x", ":a", "5%"]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM t",
        "DELETE FROM t RETURNING n",
        "DROP TABLE t",
        "SELECT n FROM t; DELETE FROM t",
        "SELECT n FROM t) AS a; COMMIT; DELETE FROM t; SELECT * FROM (SELECT n FROM t",
        "WITH gone AS (DELETE FROM t RETURNING n) SELECT * FROM gone",
    ],
)
def test_a_query_that_writes_is_refused(stored, query):
    stored.load(pd.DataFrame({"n": [1, 2, 3]}), table="t")
    with pytest.raises(InputError, match="one SELECT"):
        rows_of(Database(stored.address, query=query))
    assert stored.run("SELECT COUNT(*) FROM t") == [(3,)]


def test_a_select_cannot_write_either(stored):
    if stored.kind == "sqlite":
        pytest.skip("none of its functions writes")
    stored.run("DROP SEQUENCE IF EXISTS s", "CREATE SEQUENCE s")
    query = "SELECT NEXTVAL(s) AS n" if stored.kind == "mariadb" else "SELECT NEXTVAL('s') AS n"
    with pytest.raises(InputError, match=r"(?i)read.only"):
        rows_of(Database(stored.address, query=query))


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
@pytest.mark.parametrize("settings", ["", "?threads=1"])
def test_a_missing_file_is_not_created(kind, settings, tmp_path):
    with pytest.raises(InputError, match="No file"):
        rows_of(Database(f"{kind}:///{tmp_path}/none.db{settings}", "t"))
    assert not [*tmp_path.iterdir()]


def test_mistakes_are_named(stored):
    stored.load(pd.DataFrame({"n": [1]})[:0], table="orders")
    with pytest.raises(InputError, match=r'no table "ordres"\. Did you mean "orders"'):
        rows_of(Database(stored.address, "ordres"))
    with pytest.raises(InputError, match=r'--table NAME.*"orders"'):
        rows_of(Database(stored.address))
    with pytest.raises(InputError, match="orders has no records"):
        rows_of(Database(stored.address, "orders"))
    with pytest.raises(InputError, match="need a database's address"):
        printed("inspect", "shop.db", "--table", "orders")


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    monkeypatch.delitem(sys.modules, "streamefs.database.with_duckdb", raising=False)
    with pytest.raises(InputError, match="needs the package duckdb"):
        rows_of(Database("duckdb:///shop.db", "t"))


@pytest.mark.parametrize(
    "address",
    [
        f"nosuch://me:{PASSWORD}@db/x",
        f"postgresql://me:a@{PASSWORD}@db/x",
        f"nosuch://db?password={PASSWORD}",
    ],
)
def test_no_error_shows_a_password(address):
    assert PASSWORD not in repr(Database(address, "t"))
    for call in (
        lambda: streamefs.read(address),
        lambda: streamefs.mine(address, "y"),
        lambda: streamefs.mine(Database(address, "t"), "y"),
        lambda: printed("compare", address, address),
    ):
        with pytest.raises(InputError) as error:
            call()
        assert PASSWORD not in str(error.value)


@pytest.mark.parametrize("command", ["run {}", "explain a.csv b.csv {}", "{}"])
def test_an_address_in_the_wrong_place_shows_no_password(command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["streamefs", *command.format(f"nosuch://me:{PASSWORD}@db/x").split()])
    with pytest.raises(SystemExit):
        main()
    assert "me:***@db" in (shown := capsys.readouterr().err) and PASSWORD not in shown


@pytest.mark.parametrize("command", ["mine", "replay --time when --window 4d"])
def test_no_report_shows_a_password(stored, tmp_path, command):
    if stored.path:
        pytest.skip("a file has no password")
    database, (name, *options) = stored.load(visits()), command.split()
    address = database.address.replace("tester@", f"tester:{PASSWORD}@") + "?connect_timeout=9"
    result = printed(name, address, "--table", database.table, "--target=status", "--out", tmp_path, *options)
    written = [path.read_text() for path in tmp_path.iterdir()]
    assert written and not any(PASSWORD in text for text in (result.output, *written))


def test_a_column_may_change_its_type_after_the_first_chunk(sqlite, monkeypatch):
    monkeypatch.setattr(with_sqlalchemy, "CHUNK_ROWS", 2)
    sqlite.run(
        "CREATE TABLE t (x)", "INSERT INTO t VALUES (NULL), (NULL), (1), (2), (2.5), (3), ('n/a'), (4), (5)"
    )
    assert rows_of(Database(sqlite.address, "t")).x.dropna().tolist() == [1, 2, 2.5, 3, 4, 5]


def test_each_databases_own_types_are_read(stored):
    own = {
        "sqlite": ("TEXT", "'2024-03-01 12:00:00+01:00'"),
        "mariadb": ("TIMESTAMP", "'2024-03-01 12:00:00'"),
    }
    zoned, noon = own.get(stored.kind, ("TIMESTAMPTZ", "'2024-03-01 12:00:00+01:00'"))
    stored.run(
        "DROP TABLE IF EXISTS t",
        f"CREATE TABLE t (zoned {zoned}, day DATE, price DECIMAL(9, 2), n DECIMAL(9, 0), id BIGINT)",
        f"INSERT INTO t VALUES ({noon}, '2024-03-01', 1.25, 7, 9007199254740993)",
    )
    assert rows_of(Database(stored.address, "t")).iloc[0].tolist() == [
        pd.Timestamp("2024-03-01 11:00Z"), pd.Timestamp("2024-03-01"), 1.25, 7, "9007199254740993",
    ]  # fmt: skip


def test_nested_values_and_durations_are_read(stored):
    if stored.kind in ("sqlite", "mariadb"):
        pytest.skip("it has no such types")
    stored.run("SELECT 1")
    nested = "{'os': 'mac'}" if stored.kind == "duckdb" else """'{"os": "mac"}'::jsonb"""
    query = f"SELECT {nested} AS device, ARRAY['a', 'b'] AS tags, INTERVAL '90 seconds' AS took"
    row = rows_of(Database(stored.address, query=query)).iloc[0]
    assert row.to_dict() == {"device.os": "mac", "tags": '["a", "b"]', "took": 90}


def test_a_file_that_the_program_has_open_is_read_and_not_written(duck):
    database = duck.load(visits(10))
    with duckdb.connect(duck.path) as own:
        own.execute("CREATE SEQUENCE s")
        assert len(rows_of(database)) == 10
        with pytest.raises(InputError, match=r"read.only"):
            rows_of(Database(duck.address, query="SELECT NEXTVAL('s')"))
