import pickle
import sqlite3

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Rule, mine
from streamefs.kernels.degrees import significance
from streamefs.rules.measures import measures
from streamefs.rules.parsing import parse_rule
from tests.streams import labelled, orders

FRAME = pd.DataFrame(
    {"x": [1.0, 2.0, np.nan, 4.0, 2.5], "c": ["a", None, "b", "a b", "a"], "y": ["p", "q", "p", "q", "p"]}
)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("x >= 2", [1, 3, 4]),
        ("x > 2 and x <= 4", [3, 4]),
        ("x < 2.5", [0, 1]),
        ("x = 2", [1]),
        ("x is missing", [2]),
        ("c is missing", [1]),
        ("c in (a, 'a b') and x ≥ 2 -> q", [3, 4]),
        ("c is a or b", [0, 2, 4]),
        ("c not in (a)", [2, 3]),
    ],
)
def test_mask_query_and_sql_agree_where_values_are_missing(text, rows):
    rule = parse_rule(text)
    assert np.flatnonzero(rule.mask(FRAME)).tolist() == FRAME.query(rule.query).index.tolist() == rows
    database = sqlite3.connect(":memory:")
    FRAME.to_sql("t", database, index_label="k")
    assert [k for (k,) in database.execute(f"SELECT k FROM t WHERE {rule.sql} ORDER BY k")] == rows
    database.close()


@pytest.mark.parametrize("text", ["", "x >", "x >= high", "and", "x in (", "__import__('os')"])
def test_an_unreadable_rule_is_refused_with_an_example(text):
    with pytest.raises(InputError, match="Write it like"):
        parse_rule(text)


def test_measures_follow_their_definitions():
    expected = {"support": 0.03, "coverage": 0.05, "confidence": 0.6, "lift": 3, "wracc": 0.02, "tpr": 0.15}
    expected |= {"fpr": 0.025, "growth_rate": 6, "wracc_norm": 0.5625}
    assert {name: measures(50, 30, 200, 1000)[name] for name in expected} == pytest.approx(expected)
    assert significance(np.array([[30.0, 20]]), np.array([200.0, 800]))[0] == pytest.approx(
        60 * np.log(3) + 40 * np.log(0.5)
    )


def test_a_jumping_pattern_has_no_growth_rate_and_an_empty_cover_no_nan():
    assert measures(5, 5, 20, 100)["growth_rate"] is None
    assert set(measures(0, 0, 20, 100).values()) == {0, 0.5}


def test_a_rule_survives_json_and_its_own_brief_text():
    frame = labelled(orders(10), ("30 <= load < 60 and region in ['east', 'west']", 0.6))
    (rule,) = mine(frame, "outcome", "bad")
    assert Rule.from_dict(rule.to_dict()).to_dict() == rule.to_dict()
    assert (parse_rule(rule.brief).mask(frame) == rule.mask(frame)).all()
    assert hash(rule) and b"_hash" not in pickle.dumps(rule)
