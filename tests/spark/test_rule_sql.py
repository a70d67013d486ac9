"""A rule's SQL in Spark."""

import math
import random

import pandas as pd
import pytest

from streamefs import Rule
from streamefs.rules import Condition
from streamefs.rules.parsing import parse_rule
from tests.connectors.test_rule_sql import NUMBERS, PIECES, covered, odd_condition

pytestmark = pytest.mark.slow


def selected(spark, where):
    return sorted(row.k for row in spark.sql(f"SELECT k FROM t WHERE {where}").collect())


def test_sparks_own_sql_selects_the_covered_records(spark):
    rng, text, amount = random.Random(0), "it's `a` \\", "cache"
    values = [
        *(each for each in PIECES if each.isascii() and each.strip(" \n?")),
        "O'Hare",
        "${env:HOME}",
        "東京",
    ]
    cells = [*values, *(f"{each} " for each in values), ""]
    frame = pd.DataFrame({text: cells, amount: rng.choices([*NUMBERS, math.nan, math.inf], k=len(cells))})
    frame["path"] = rng.choices(["/u/7/a.b?x", "/u/7/axb", "/u/me/a.b"], k=len(cells))
    spark.createDataFrame([*frame.itertuples(name=None)], ["k", *frame]).coalesce(1).createOrReplaceTempView(
        "t"
    )
    conditions = [odd_condition(rng, text, values, amount) for _ in range(15)]
    conditions += [Condition.among(text, values), Condition.interval(amount, (80, None))]
    for rule in (*(Rule((each,), "") for each in conditions), parse_rule("route(path) is /u/{id}/a.b")):
        assert selected(spark, rule.to_sql("spark")) == covered(rule, frame), rule.to_sql("spark")


def test_spark_refuses_standard_sql_with_a_doubled_quote(spark):
    spark.createDataFrame([(0, "O'Hare")], ["k", "city"]).createOrReplaceTempView("t")
    with pytest.raises(Exception, match="NCHAR"):
        selected(spark, Rule((Condition.among("city", ["O'Hare"]),), "").sql)
