"""A rule's SQL selects the counted records in real databases, for any name and any value."""

import datetime
import json
import math
import random

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs import Rule
from streamefs.data.spelling import BLANKS
from streamefs.rules import Condition
from streamefs.rules.columns import table_for
from streamefs.rules.parsing import parse_rule
from tests.connectors.databases import DATABASES, opened

PIECES = [
    "a", "A", "á", "e", "é", "e\u0301", "ß", "ss", "N", "東京", "😀", "'", "''", '"', "`", "\\", "\\\\",
    "\\n", "%", "_", "?", ":x", "$1", "${x}", "--", "/*", "*/", "#", ";", "[", "]", ",", " ", "\n", "7", "07",
    "select",
]  # fmt: skip
WORDS = ["yes", "YES", "No", "true", "TRUE", "False", "NA", "None", "x" * 300, "x" * 301, *sorted(BLANKS)]
NUMBERS = [0, 80, -80, 0.7, 0.1 + 0.2, 1 / 3, -1e-7, 123456789.12345679, 5e-324, 1e15, -1e300, 1e308]
# Keywords that start a statement, and those of SQLite alone.
NAMES = ["cache", "begin", "copy", "comment", "reset", "autoincrement", "isnull", "raise", "glob", "indexed"]
# Standard SQL can't set aside a collation that a column of these was given.
KEEP_COLLATION = ("duckdb", "postgres")


@pytest.fixture(params=DATABASES)
def database(request):
    with opened(request.param, request) as connected:
        yield connected


def check(database, rule, rows, table="t"):
    assert database.selected(rule.to_sql(database.name), table) == rows, rule.to_sql(database.name)
    assert database.selected_by_standard(rule.sql, table) == rows, rule.sql


def covered(rule, frame):
    return np.flatnonzero(rule.mask(frame)).tolist()


def odd_text(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(1, 3)))


def odd_condition(rng, text, values, amount):
    limits = sorted(rng.sample(NUMBERS, 3))
    return rng.choice(
        [
            Condition.among(text, rng.sample(values, rng.randint(1, 4))),
            Condition.among(text, rng.sample(values, rng.randint(1, 4)), negated=True),
            Condition.interval(amount, (limits[0], None)),
            Condition.interval(amount, (None, limits[0]), (limits[2], None)),
            Condition.interval(amount, (limits[0], limits[1])),
            rng.choice([Condition.is_missing, Condition.is_present])(rng.choice([text, amount])),
        ]
    )


@pytest.mark.parametrize("seed", range(6))
def test_random_rules_on_odd_names_and_values_select_the_covered_records(database, seed):
    rng = random.Random(seed)
    # MariaDB allows no emoji in a name, and no space at its end.
    text, amount = (odd_text(rng).replace("😀", "") + end for end in ("t", rng.choice("\\'\"`")))
    cells = [*(odd_text(rng) for _ in range(60)), *PIECES, *WORDS]
    cells = [" " * rng.choice([0, 0, 1]) + cell.strip() + " " * rng.choice([0, 2]) for cell in 2 * cells]
    numbers = [math.nan, *NUMBERS, *(math.nextafter(x, -math.inf) for x in NUMBERS)]
    numbers += [] if database.name == "mariadb" else [math.inf, -math.inf]
    frame = pd.DataFrame({text: pd.Series([*cells, None], dtype=object)})
    frame[amount] = rng.choices(numbers, k=len(frame))
    values = sorted(table_for([Condition.is_present(text)], frame).columns[text].names)
    database.load(frame, {text: "TEXT" if database.name in KEEP_COLLATION else "lax"})
    for _ in range(60):
        rule = Rule(tuple(odd_condition(rng, text, values, amount) for _ in range(rng.randint(1, 2))), "")
        check(database, rule, covered(rule, frame))


def test_any_keyword_can_be_a_columns_name(database):
    database.load(pd.DataFrame({"x": [1, 20, 3]}))
    wrong = []
    for name in sorted({*NAMES, *map(str.lower, database.keywords())}):
        rule = Rule((Condition.interval(name, (15, None)),), "")
        try:
            check(database, rule, [1], f"(SELECT k, x AS {database.quoted(name)} FROM t) s")
        except Exception:
            wrong.append(name)
    assert not wrong, " ".join(wrong)


def test_a_collation_that_ignores_case_and_accents_changes_nothing(database):
    database.load(pd.DataFrame({"code": ["EV", "ev", "ÉV", "EV "]}), {"code": "lax"})
    for rule, rows in ((parse_rule("code is EV"), [0, 3]), (parse_rule("code is not EV"), [1, 2])):
        assert database.selected(rule.to_sql(database.name)) == rows
        assert database.name in KEEP_COLLATION or database.selected(rule.sql) == rows


def test_nan_in_a_parquet_file_is_above_no_limit(database, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    x = np.where(rng.random(900) < 0.3, np.nan, rng.integers(0, 100, 900))
    pq.write_table(pa.table({"x": x, "y": np.where(x >= 80, "bad", "good")}), tmp_path / "t.parquet")
    rule = streamefs.mine(tmp_path / "t.parquet", "y", "bad")[0]
    database.load(pd.DataFrame({"x": x}))
    check(database, rule, np.flatnonzero(x >= 80).tolist())


def test_a_files_padding_and_blanks_count_as_the_reader_counts_them(database, tmp_path):
    rng = np.random.default_rng(0)
    plan = rng.choice(["paid", "paid ", " paid", "free ", "N/A"], 900)
    fate = np.where(np.strings.strip(plan) == "paid", "lost ", "fine")
    frame = pd.DataFrame({"plan": plan, "fate": np.where(rng.random(900) < 0.2, "", fate)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    rules = streamefs.mine(tmp_path / "t.csv", "fate")
    database.load(frame)
    assert len(rules) >= 2
    for dialect in (None, database.name):
        for rule in rules.to_dict(dialect)["rules"]:
            assert len(database.selected(rule["where"])) == rule["counts"]["covered"]


def test_each_kind_of_column_selects_the_covered_records(database):
    frame = pd.DataFrame(
        {
            "hour": [3, 15, 20, 9],
            "code": [7.0, 2.5, math.nan, 70.0],
            "paid": [True, False, True, False],
            "flags": [json.dumps(tags) for tags in (["new"], ["New"], [], ["a", "new"])],
            "departs": ["5:00 PM", "8:30 ", "12:10 AM", "23:59:59"],
            "lands": [str(datetime.time(hour)) for hour in (1, 9, 17, 22)],
            "price": ["$1,200.50", "$3", "", "$900"],
        }
    )
    unsigned = {"duckdb": "UBIGINT", "mariadb": "BIGINT UNSIGNED"}.get(database.name, "INT")
    database.load(frame, {"hour": unsigned, "lands": "TIME"})
    texts = [
        "hour >= 15",
        "paid is true",
        "flags has new",
        "flags lacks new",
        "departs >= 9:00",
        "lands < 17:00",
    ]
    price = {"column": "price", "ranges": [[900, None]]}
    price["storage"] = {"form": "text", "blanks": [""], "replacements": [["$", ""], [",", ""]]}
    conditions = [
        *(parse_rule(text).conditions[0] for text in texts),
        *(Condition.among("code", ["7", "2.5"], negated=negated) for negated in (False, True)),
        Condition.among("hour [as a set]", ["3", "20"]),
        Condition.among("code [as a set]", ["7"], negated=True),
        Condition.from_dict(price),
    ]
    for rule in (Rule((each,), "") for each in conditions):
        rows = covered(rule, frame)
        assert 0 < len(rows) < len(frame)
        check(database, rule, rows)


def test_a_32_bit_float_is_the_decimal_that_it_stands_for(database):
    database.load(pd.DataFrame({"score": [0.6, 0.7, 0.8]}), {"score": "FLOAT4"})
    check(database, parse_rule("score >= 0.7"), [1, 2])
    check(database, parse_rule("score < 0.7"), [0])


def test_a_route_is_selected_or_else_refused_in_standard_sql(database):
    database.load(pd.DataFrame({"path": ["/u/7/a.b?x=/1", "/U/7/a.b", "/u/a1b2c3/a.b ", "/u/7/axb", ""]}))
    for text, rows in (("is", [0, 2]), ("is not", [1, 3])):
        rule = parse_rule(f"route(path) {text} /u/{{id}}/a.b")
        assert database.selected(rule.to_sql(database.name)) == rows
        if database.name in ("sqlite", "duckdb"):
            assert database.selected(rule.sql) == rows
        else:
            with pytest.raises(Exception, match="GLOB"):
                database.selected(rule.sql)


@pytest.mark.slow
def test_mariadb_refuses_a_quoted_name_and_says_what_it_needs(request):
    with opened("mariadb", request) as database:
        database.load(pd.DataFrame({"Dep Delay": [20, 0]}))
        with pytest.raises(Exception, match="needs the sql_mode ANSI_QUOTES"):
            database.selected(parse_rule("Dep Delay < 15").sql)


def shop(rng, rows=600):
    """With cells that leave a row without a target, or that have it set aside."""
    return pd.DataFrame(
        {
            "Order Time": pd.date_range("2024-03-28", periods=rows, freq="7min"),
            "site": pd.Series(rng.choice(["O'Hare", "o'hare ", "a\\b", "", None], rows), dtype=object),
            "size": rng.choice([1, 50, 99, math.nan], rows),
            "n": rng.choice([1, 1, 2, 2.5, 0, -1, math.nan, 1e13], rows),
            "spend": rng.choice([0, 3, 8, 9, math.nan], rows),
            "orders": rng.choice([0, 1, 2, 2, -1, math.nan], rows),
            "took": pd.Series(
                rng.choice([*"123456789", "12.5", "", "NA", "timeout", "-"], rows), dtype=object
            ),
            "fate": pd.Series(rng.choice(["lost", "fine", "fine ", "N/A", None], rows), dtype=object),
        }
    )


@pytest.mark.parametrize(
    ("target", "weight"),
    [("fate", "n"), ("spend / orders", None), ("mean(took)", None), (["spend > 5", "spend / orders"], "n")],
    ids=str,
)
def test_where_leaves_out_the_rows_that_a_monitor_set_aside(database, target, weight):
    frame = shop(np.random.default_rng(0))
    pins = [f"{rule} → {'lost' if target == 'fate' else 'high'}" for rule in ("size >= 50", "hour >= 12")]
    monitor = streamefs.Monitor(
        target,
        time="Order Time",
        window="30h",
        every="15h",
        by="site",
        weight=weight,
        calendar=True,
        pin=pins if isinstance(target, str) else ["size >= 50"],
        search_every=99,
    )
    snapshots = list(monitor.replay(frame))
    database.load(frame)
    records = frame[weight].to_numpy() if weight else np.ones(len(frame))
    for dialect, selected in ((None, database.selected_by_standard), (database.name, database.selected)):
        rules = [rule for snapshot in snapshots for rule in snapshot.to_dict(dialect)["rules"]]
        counts = [rule["counts"]["covered"] for rule in rules]
        assert [records[selected(rule["where"])].sum() for rule in rules] == counts and sum(counts) > 100


def test_where_leaves_out_the_rows_that_mine_did_for_want_of_a_time(database, tmp_path):
    frame = shop(np.random.default_rng(0))[["Order Time", "size"]]
    frame["big"] = frame["size"] >= 50
    frame.loc[::9, "Order Time"] = pd.NaT
    streamefs.mine(frame, "big", True, time="Order Time").save(tmp_path / "rules.json")
    rule = streamefs.RuleSet.load(tmp_path / "rules.json").to_dict(database.name)["rules"][0]
    database.load(frame)
    assert len(database.selected(rule["where"])) == rule["counts"]["covered"] < frame.big.sum()


def guesses(rng, rows=400):
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-03-28", periods=rows, freq="7min"),
            "size": rng.choice([1, 50, 99], rows),
            "actual": rng.random(rows) < 0.5,
            "guess": rng.choice([0, 1, math.nan], rows),
            "p": rng.choice([0, 0.25, 0.7, 1, 1.5, math.nan], rows),
            "n": rng.integers(-2, 4, rows),
            "took": pd.Series(rng.choice(["1", "0", "12.5", "", "NA", "timeout", "-"], rows), dtype=object),
            "Ship To": pd.Series(
                rng.choice(["Écija", "écija ", "O'Hare", "7", "", None], rows), dtype=object
            ),
        }
    )


@pytest.mark.parametrize(
    ("target", "where"),
    [
        ("mean(-(actual * log(p) + (1 - actual) * log(1 - p)))", None),
        ("p90(sqrt(n) / took + p ^ -1)", "actual == 1"),
        ("abs(n - p) / (n - 1 / p)", "actual != guess"),
        ("n / 2 > p", "Ship To in (ÉCIJA, o'hare)"),
        ("mean(abs(p - took))", "Ship To != 7 and n is not 2"),
        ("guess == 1", "n / size > -0.5 and p >= 0.7"),
        ("guess", "sqrt(n) * log(p) - -took ^ 2 <= n ^ p"),
        ("guess", "took is present and guess in (0, true) and n is 0 to under 3"),
    ],
)
def test_sql_selects_the_records_that_meet_where_and_have_a_result(database, target, where):
    frame = guesses(np.random.default_rng(0))
    database.load(frame)
    pin = "size >= 50 → " + {"guess": "1"}.get(target, "true" if target[-4:] in (" > p", "== 1") else "high")
    monitor = streamefs.Monitor(target, where=where, time="time", window="2d", every="2d", pin=pin)
    (snapshot,) = monitor.replay(frame)
    rule = snapshot.rules[0]
    check(database, rule, covered(rule, frame))
    for dialect, selected in ((None, database.selected_by_standard), (database.name, database.selected)):
        shown = snapshot.to_dict(dialect)["rules"][0]
        assert 0 < len(selected(shown["where"])) == shown["counts"]["covered"] < (frame["size"] >= 50).sum()


def test_the_sql_of_saved_rules_keeps_where(database, tmp_path):
    frame = guesses(np.random.default_rng(0)).assign(cost=lambda f: f["size"] * 2.0)
    streamefs.mine(frame, "mean(cost + 1 / n)", where="actual == 1").save(tmp_path / "rules.json")
    rule = streamefs.RuleSet.load(tmp_path / "rules.json").to_dict(database.name)["rules"][0]
    database.load(frame)
    rows = frame.iloc[database.selected(rule["where"])]
    assert len(rows) == rule["counts"]["covered"] and rows.actual.all() and rows.n.all()
