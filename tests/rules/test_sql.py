"""`mask`, `query` and SQL select the same records, however the user's table stores them."""

import datetime
import json
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

import streamefs
from streamefs import InputError, Rule
from streamefs.features.routes import route
from streamefs.rules import Condition
from streamefs.rules.parsing import parse_rule
from streamefs.rules.storage import Storage


def check(rule, frame, expected, stored=None):
    """`stored` is the table as a database holds it."""
    rows = np.flatnonzero(expected).tolist()
    assert 0 < len(rows) < len(frame)
    assert np.flatnonzero(rule.mask(frame)).tolist() == rows
    assert frame.query(rule.query).index.tolist() == rows
    t = (frame if stored is None else stored).assign(k=range(len(frame)))
    with closing(sqlite3.connect(":memory:")) as lite, duckdb.connect(config={"threads": 1}) as duck:
        t.to_sql("t", lite, index=False)
        duck.register("t", t)
        for database, name in ((lite, "sqlite"), (duck, "duckdb")):
            for sql in (rule.sql, rule.to_sql(name)):
                assert [
                    k for (k,) in database.execute(f"SELECT k FROM t WHERE {sql} ORDER BY k").fetchall()
                ] == rows


@pytest.mark.parametrize("tag", ["new", "New", "it's", 'a"b', "é", "50%", "a b", "7"])
def test_a_tag_is_matched_whole(tag):
    lists = [
        ["new"],
        ["new-2", "New"],
        [],
        None,
        ["it's", 'a"b', "é"],
        ["50%", "a b"],
        ["500", "a"],
        [17, 7],
        [77],
    ]
    text = pd.DataFrame({"flags": [None if cell is None else json.dumps(cell) for cell in lists]})
    for frame in (pd.DataFrame({"flags": lists}), text):
        for negated in (False, True):
            expected = [cell is not None and (tag in map(str, cell)) != negated for cell in lists]
            check(Rule((Condition.has("flags", tag, negated=negated),), ""), frame, expected, text)


def test_any_route_selects_its_paths():
    rng = random.Random(0)
    parts = ["users", "Users", "7", "42", "1234", "v2", "a1b2c3", "a12", "", "{id}", "a.b", "[x]*", "it's"]
    ends = ["", "", "?", "?a=1", "?next=/users/7"]
    paths = ["/" + "/".join(rng.choices(parts, k=rng.randint(1, 3))) + rng.choice(ends) for _ in range(1500)]
    frame = pd.DataFrame({"path": [*paths, None]})
    for trial in range(8):
        routes, negated = {route(path) for path in rng.sample(paths, 3)}, trial % 2 == 1
        rule = Rule((Condition.among("route(path)", routes, negated=negated),), "")
        check(rule, frame, [*((route(path) in routes) != negated for path in paths), False])


@pytest.mark.parametrize("form", ["%H:%M", "%H:%M:%S", "%I:%M %p", "short", "time"])
def test_times_of_day_are_compared_as_times(form):
    times = [datetime.time(minute // 60, minute % 60, 30) for minute in range(0, 1440, 5)]
    write = {"short": lambda t: f"{t.hour}:{t.minute:02}", "time": lambda t: t}.get(
        form, lambda t: t.strftime(form)
    )
    frame = pd.DataFrame({"departs": [*map(write, times), None]})
    for text, low, high in (
        ("departs >= 17:00", 1020, 1440),
        ("departs > 0:30 and departs <= 12:05", 31, 726),
    ):
        check(parse_rule(text), frame, [*(low <= t.hour * 60 + t.minute < high for t in times), False])
    frame["late"] = [*(t.hour >= 9 for t in times), False]
    check(streamefs.mine(frame, "late", True)[0], frame, frame.late)


RNG = np.random.default_rng(0)
X, GAP = RNG.integers(0, 4000, 600) / 2, RNG.random(600) < 0.2
WORDS = np.where(X >= 900, "yes", "no")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (X.astype(str), X >= 900),
        (np.where(GAP, "", X.astype(str)), (X >= 900) & ~GAP),
        (np.where(GAP, "n/a", X.astype(str)), GAP),
        ([f"${x:,.2f}" for x in X], X >= 900),
        ([str(x).replace(".", ",") for x in X], X >= 900),
        (np.where(GAP, "", WORDS), GAP),
        (np.where(GAP, "", WORDS), ~GAP),
        (np.where(GAP, np.strings.add(np.strings.upper(WORDS), " "), WORDS), X >= 900),
        (pd.cut(np.where(GAP, np.nan, X), [-1, 900, 1500, 2000]), (X > 900) & (X <= 1500) & ~GAP),
        (10**18 + (X // 400).astype(int), X // 400 == 2),
        (X >= 900, X >= 900),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_a_mined_rule_selects_its_records_from_the_frame_as_it_is(cells, expected):
    frame = pd.DataFrame({"x": cells, "y": expected})
    rule = streamefs.mine(frame, "y", True)[0]
    assert rule.counts.covered == expected.sum()
    stored = (
        frame.assign(x=frame.x.map(str, na_action="ignore")) if isinstance(cells, pd.Categorical) else frame
    )
    check(Rule.from_dict(json.loads(json.dumps(rule.to_dict()))), frame, expected, stored)


def test_the_default_sql_has_quotes_only_where_needed_and_then_fails_where_they_mean_text():
    assert parse_rule("hour < 15").sql == "hour < 15"
    assert "abs" not in parse_rule(r"folder is a\"b").sql
    for text in ("Hour >= 15", "order >= 15", "user is ann"):
        assert parse_rule(text).sql.startswith('"abs"(1) = 1')


@pytest.mark.parametrize("dialect", ["mysql", "bigquery", "spark", "postgres", "snowflake", "tsql", "trino"])
def test_a_named_database_reads_names_as_names_and_text_as_text(dialect):
    name, value = 'a `b` "c" [d]', "it's \\' OR 1=1 --\\"
    rule = Rule((Condition.interval(name, (None, 15)), Condition.among("order", [value])), "")
    tree = sqlglot.parse_one(rule.to_sql(dialect), read=dialect)
    compared = [tree.this.this, *tree.find_all(sqlglot.exp.Cast)]
    assert [each.find(sqlglot.exp.Column).name for each in compared] == [name, "order"]
    assert [each.name for each in tree.find(sqlglot.exp.In).expressions] == [value]


@pytest.mark.parametrize("dialect", [each.value for each in sqlglot.Dialects if each.value])
def test_every_dialect_writes_every_kind_of_condition(dialect):
    for text in ("cache >= 0.7", "cache is not a", "cache has a", "route(cache) is /{id}", "cache >= 9:00"):
        assert "cache" in parse_rule(text).to_sql(dialect)


def test_spark_and_sql_server_get_their_own_spelling_of_text():
    rule = Rule((Condition.among("city", ["O'Hare", "東京"]),), "")
    assert rule.to_sql("spark").endswith(r"IN ('O\'Hare', '東京')")
    assert rule.to_sql("mssql").endswith("COLLATE Latin1_General_100_BIN2) IN (N'O''Hare', N'東京')")


def test_equal_conditions_on_tables_that_store_them_differently_get_their_own_sql():
    plain = Condition.interval("x", (None, 5))
    assert Rule((plain,), "").sql != Rule((replace(plain, storage=Storage("text")),), "").sql


def test_starting_does_not_import_sqlglot():
    code = (
        "import sys, streamefs.cli; from streamefs import Monitor, mine; sys.exit('sqlglot' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_unknown_database_is_refused():
    with pytest.raises(InputError, match='Did you mean "postgres"'):
        parse_rule("x >= 1").to_sql("postgress")
