"""A rule's SQL in real databases."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from streamefs import Rule
from streamefs.rules import Condition
from streamefs.rules.parsing import parse_rule

pytestmark = pytest.mark.slow

FRAME = pd.DataFrame(
    {
        "hour": [3, 15, 20, 9],
        "Dep Delay": [20, 0, 30, 1],
        "user": ["ann", "a\\b", "it's", None],
        "paid": [True, False, True, False],
        "flags": [json.dumps(tags) for tags in (["new"], ["new-2"], [], ["a", "new"])],
        "path": ["/u/7/a.b?x=/1", "/u/me/a.b", "/u/a1b2c3/a.b", "/u/7/axb"],
        "departs": ["5:00 PM", "8:30", "12:10 AM", "23:59:59"],
        "lands": [datetime.time(hour) for hour in (1, 9, 17, 22)],
    }
)
RULES = [
    *map(parse_rule, ["hour >= 15", "Dep Delay >= 15", r"user is a\b", "user is not ann", "paid is true"]),
    *map(parse_rule, ["flags has new", "flags lacks new", "route(path) is /u/{id}/a.b", "departs >= 9:00"]),
    parse_rule("lands < 17:00"),
    Rule((Condition.among("hour [as a set]", ["3", "20"]),), ""),
]


@pytest.mark.parametrize("name", ["postgres", "mariadb"])
def test_named_sql_selects_the_covered_records_and_the_default_does_too_or_fails(name, request):
    engine = sa.create_engine(request.getfixturevalue(name).url.replace("postgresql:", "postgresql+psycopg:"))
    FRAME.to_sql("rule_sql", engine, index_label="k")

    def selected(sql):
        with engine.connect() as connection:
            query = f"SELECT k FROM rule_sql WHERE {sql} ORDER BY k".replace("%", "%%")
            return connection.exec_driver_sql(query).scalars().all()

    refused = []
    for rule in RULES:
        rows = np.flatnonzero(rule.mask(FRAME)).tolist()
        assert selected(rule.to_sql(name)) == rows and 0 < len(rows) < 4
        try:
            assert selected(rule.sql) == rows
        except sa.exc.DBAPIError:
            refused.append(rule.conditions[0].source)
    engine.dispose()
    assert refused == (["path"] if name == "postgres" else ["Dep Delay", "user", "user", "path"])
