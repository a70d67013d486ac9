"""Whatever a file calls its columns and categories, `query` and `sql` select the counted records."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs.rules import Condition
from streamefs.rules.queries import to_query
from streamefs.rules.sql import to_sql

TEXTS = [
    "it's", 'say "hi"', "back`tick", "`both`", "crème brûlée", "東京", "x'); DROP TABLE t; --",
    'a" OR "1"="1', "a\\b", "@local", "#1", "5% off", "a & b | c", "and", "index", "CO(GT)", "a.b", "1st",
    "{x}", "?x", ":x", "a,b", "m²", "😀", "None", "NA", "[x]", "a  b", "€/kg", "a=b", "“x”", "'", '"', "`",
]  # fmt: skip
# pandas has no way to name such a column in a query.
ONLY_CATEGORIES = ["ends\\", "a\tb", "µg", "e\u0301", "two\nlines"]


def selected(frame, query, sql):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.assign(row=frame.index).to_sql("t", database, index=False)
        rows = [row for (row,) in database.execute(f"SELECT row FROM t WHERE {sql} ORDER BY row")]
    assert frame.query(query).index.tolist() == rows
    return rows


@pytest.mark.parametrize("text", TEXTS + ONLY_CATEGORIES)
def test_each_form_of_condition_selects_its_records(text, tmp_path):
    name = text if text in TEXTS else "plain"
    path, number = tmp_path / "t.csv", f"{name} n"
    pd.DataFrame({name: [text, "other", None, text], number: [1, 2, 3, None]}).to_csv(path, index=False)
    forms = [
        ([Condition.among(name, [text])], [0, 3]),
        ([Condition.among(name, [text], negated=True)], [1]),
        ([Condition.is_missing(name)], [2]),
        ([Condition.interval(number, (None, 1.5), (2.5, None))], [0, 2]),
        ([Condition.among(name, [text, "other"]), Condition.interval(number, (1.5, None))], [1]),
    ]
    for frame in (streamefs.read(path), pd.read_csv(path, keep_default_na=False, na_values=[""])):
        for conditions, rows in forms:
            assert selected(frame, to_query(conditions), to_sql(conditions)) == rows


def test_mined_rules_select_what_they_counted(tmp_path):
    rng = np.random.default_rng(0)
    kind, size = 'l\'été `"kind"`', "size); DROP TABLE t; --"
    table = pd.DataFrame({kind: rng.choice(TEXTS[:8], 3000), size: rng.normal(size=3000).round(3)})
    bad = table[kind].isin([TEXTS[2], TEXTS[6]]) & (table[size] > 0)
    table["class"] = np.where(bad ^ (rng.random(3000) < 0.05), "bad", "good")
    table[[kind, size]] = table[[kind, size]].mask(rng.random((3000, 2)) < 0.05)
    table.to_csv(tmp_path / "t.csv", index=False)
    frame = streamefs.read(tmp_path / "t.csv")
    rules = streamefs.mine(tmp_path / "t.csv", target="class")
    assert {condition.column for rule in rules for condition in rule.conditions} == {kind, size}
    for rule, saved in zip(rules, rules.to_dict()["rules"], strict=True):
        rows = selected(frame, rule.query, rule.sql)
        assert rows == np.flatnonzero(rule.mask(frame)).tolist()
        assert len(rows) == saved["counts"]["covered"]
