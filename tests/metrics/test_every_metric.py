"""One set of checks for every metric, against a recount in pandas."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from streamefs.data.table import Table, concatenate
from streamefs.data.target import Target
from streamefs.data.weights import weights_of
from streamefs.metrics import METRICS, metric_for, metric_for_table, metric_for_text
from streamefs.metrics.families import BINOMIAL
from streamefs.rules.values import Values


def made(size=600):
    rng = np.random.default_rng(0)
    region, requests = rng.choice(["eu", "us"], size), rng.integers(1, 50, size)
    factor = np.where(region == "eu", 3, 1)
    frame = pd.DataFrame(
        {
            "region": region,
            "status": np.where(rng.random(size) < 0.1 * factor, "late", "fine"),
            "ms": (rng.lognormal(3, 0.5, size) * factor).round(1),
            "profit": rng.normal(factor, 4).round(2),
            "errors": rng.binomial(requests, 0.05 * factor),
            "requests": requests,
            "orders": rng.poisson(1, size),
            "one": 1,
            "whole": rng.integers(1, 5, size),
            "fraction": rng.integers(1, 30, size) / 8,
        }
    )
    gaps = ["status", "ms", "profit", "errors"]
    frame[gaps] = frame[gaps].mask(rng.random((size, len(gaps))) < 0.05)
    return frame


FRAME = made()


class Case(NamedTuple):
    """`value` and `excess` take the rows that have a target, with their weights as `w`."""

    text: str
    value: Callable
    excess: Callable
    #: What it says of the values 0.25 and 1234.5, each at its usual level, and of the excess -1234.5.
    wording: tuple[str, str, str]
    classes: tuple[str, ...] = ()


def fraction(text, top, bottom, *wording, classes=()):
    def sums(rows):
        return ((rows.w * rows.eval(each, engine="python")).sum() for each in (top, bottom))

    def excess(rows, expected):
        above, below = sums(rows)
        return above - expected * below

    return Case(text, lambda rows: np.divide(*sums(rows)), excess, wording, classes)


def total(text, column, *wording):
    def value(rows):
        return (rows.w * rows[column]).sum()

    return Case(text, value, lambda rows, expected: value(rows) - expected, wording)


def quantile(text, share, name):
    def value(rows):
        rows = rows.sort_values("ms")
        return rows.ms[rows.w.cumsum() / rows.w.sum() >= share].iloc[0]

    def excess(rows, expected):
        return rows.w[rows.ms > expected].sum() - (1 - share) * rows.w.sum()

    return Case(text, value, excess, (f"{name} 0.25", f"{name} 1,234", "1,234 fewer records above that"))


FEWER, LESS = "1,234 fewer cases", "1,234 less in all"
CASES = [
    fraction("status", "status == 'late'", "one", "late 25%", "late 123,450%", FEWER, classes=("late",)),
    fraction("ms > 40", "ms > 40", "one", "ms > 40 25%", "ms > 40 123,450%", FEWER, classes=("true",)),
    fraction("mean(ms)", "ms", "one", "mean ms 0.25", "mean ms 1,234", LESS),
    fraction("mean(profit)", "profit", "one", "mean profit 0.25", "mean profit 1,234", LESS),
    fraction(
        "errors / requests", "errors", "requests", "errors / requests 25%", "errors / requests 1,234", FEWER
    ),
    fraction("ms / requests", "ms", "requests", "ms / requests 25%", "ms / requests 1,234", LESS),
    fraction("ms / orders", "ms", "orders", "ms / orders 25%", "ms / orders 1,234", LESS),
    fraction("profit / orders", "profit", "orders", "profit / orders 25%", "profit / orders 1,234", LESS),
    quantile("median(ms)", 0.5, "median ms"),
    quantile("p90(ms)", 0.9, "p90 ms"),
    total("sum(ms)", "ms", "total ms 0.25", "total ms 1,234", LESS),
    total("count()", "one", "0.25 records in a step", "1,234 records in a step", "1,234 fewer records"),
]


@pytest.fixture(params=CASES, ids=lambda case: case.text)
def case(request):
    return request.param


@pytest.fixture(params=[None, "whole", "fraction"])
def weight(request):
    return request.param


@pytest.fixture
def metric(case):
    return metric_for(Target.parse(case.text, FRAME.columns), case.classes)


@pytest.fixture
def table(metric, weight):
    weights = weight and weights_of(FRAME, weight)[0]
    return Table({}, metric.target.encode(FRAME), amounts=metric.target.amounts(FRAME), weight=weights)


@pytest.fixture
def frame(metric, weight):
    return FRAME.assign(w=FRAME[weight or "one"]).dropna(subset=list(metric.target.columns))


EU = (FRAME.region == "eu").to_numpy()
ROWS = [slice(None), slice(100, 300), EU, np.arange(0, 600, 7)]


def among(frame, rows):
    return frame[frame.index.isin(FRAME.index[rows])]


def test_every_metric_has_a_case():
    assert {type(metric_for_text(case.text)) for case in CASES} == set(METRICS.values())


def test_a_target_its_text_and_its_table_give_the_same_metric(case, metric, table):
    assert metric_for_text(str(metric.target), case.classes) == metric
    unnamed = metric_for_table(table, case.classes)
    assert (type(unnamed), unnamed.value(table)) == (type(metric), metric.value(table))


def test_the_value_equals_a_recount(case, metric, table, frame):
    for rows in ROWS:
        assert metric.value(table, rows) == pytest.approx(case.value(among(frame, rows)))


def test_the_excess_equals_a_recount(case, metric, table, frame):
    expected = case.value(frame[frame.region == "us"])
    for rows in ROWS:
        assert metric.excess(table, rows, expected) == pytest.approx(
            case.excess(among(frame, rows), expected)
        )


def test_without_records_only_a_total_has_a_value(metric, table):
    for empty in (table[:0], concatenate([])):
        assert metric.value(empty) == (0 if metric.is_total else None)
        assert metric.excess(empty, slice(None), 3.0) == (-3 if metric.is_total else 0)


def test_an_additive_value_follows_from_the_rows_sums(case, metric, table, frame):
    top, bottom = metric.numerators(table).sum(), metric.denominators(table).sum()
    from_sums = top if metric.is_total else top / bottom
    assert math.isclose(from_sums, case.value(frame)) == metric.is_additive
    assert math.isclose(bottom, frame.w.sum()) != metric.has_divisor


def test_responses_are_higher_where_the_metric_is(case, metric, table, frame):
    table, inside = table.labelled(), (frame.region == "eu").to_numpy()
    outcome = (case.classes or metric.outcomes(table.classes))[0]
    for response in (metric.response(table, outcome), metric.compared(table, len(table) // 2, 2.0)):
        assert response.family is (BINOMIAL if response.is_odds else metric.family(table))
        sizes = response.sizes(np.column_stack([response.w, response.y]))
        own, other = (response.y[rows].sum() / sizes[rows].sum() for rows in (inside, ~inside))
        assert own > 1.5 * other if metric.has_response else own == other


def test_a_rules_excess_is_what_the_other_records_lack(metric, table, frame):
    table, inside, metric = table.labelled(), (frame.region == "eu").to_numpy(), metric.per_record
    if metric.has_classes or not metric.has_response:
        own, other = (metric.excess(table, rows, metric.value(table)) for rows in (inside, ~inside))
    else:
        own, other = (Values.of(table, rows).excess for rows in (inside, ~inside))
    assert (own > 0 and own == pytest.approx(-other)) == metric.has_response


def test_values_and_costs_are_worded(case, metric, table):
    cost = metric.cost(-1234.5, metric.family(table.labelled()))
    assert (metric.claim(0.25, 0.25), metric.claim(1234.5, 1234.5), cost) == case.wording
    assert metric.show(None, 0.25) == "none"


def test_no_target_is_a_count_of_all_records_even_those_without_a_class():
    table = Table({}, Target("status").encode(FRAME))
    assert metric_for(None).value(table) == len(FRAME) > len(table.labelled())


@pytest.mark.parametrize(
    "text", ["price (usd)", "a/b", "mean(a / b)", "p99.9(a > b)", "cost(usd) / n(x)", "a != b"]
)
def test_a_targets_text_is_read_back_without_its_columns(text):
    metric = metric_for_text(text)
    assert str(metric.target) == text
    assert metric.has_classes == (text in ("price (usd)", "a/b", "a != b"))
