"""Arithmetic in targets: how it is read, and what it gives."""

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Target, metric_for
from streamefs.metrics import metric_for_text

COLUMNS = ["a", "B", "class", "Dep Delay", "a-b", "price ($)", "order.total", "log", "2", "x`y", "log(a)"]
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("text", "shown", "columns"),
    [
        ("mean(ABS( A -b ))", "mean(abs(a - B))", ("a", "B")),
        ("p90((a - B)^2)", "p90((a - B) ** 2)", ("a", "B")),
        ("sum(class*1e3 + order.total)", "sum(class * 1000 + order.total)", ("class", "order.total")),
        ("mean(dep delay / price ($))", "mean(`Dep Delay` / `price ($)`)", ("Dep Delay", "price ($)")),
        ('mean("Dep Delay" - `x``y`)', "mean(`Dep Delay` - `x``y`)", ("Dep Delay", "x`y")),
        ("mean(a-b)", "mean(a-b)", ("a-b",)),
        ("mean(sqrt(a-b))", "mean(sqrt(`a-b`))", ("a-b",)),
        ("mean(log(a) + log(log))", "mean(`log(a)` + log(log))", ("log(a)", "log")),
        ("(a - B) / abs(B)", "(a - B) / abs(B)", ("a", "B")),
        ("sum(a * B) / sum(a + 1)", "(a * B) / (a + 1)", ("a", "B")),
        ("100 * a / B", "(100 * a) / B", ("a", "B")),
        ("a / B >= .5", "a / B >= .5", ("a", "B")),
        ("abs(a - B) > 0.1*B", "abs(a - B) > 0.1 * B", ("a", "B")),
        ("a == B + 1", "a == B + 1", ("a", "B")),
        ("class == us-east-1", "class == us-east-1", ("class",)),
        ("class == 'a + 1'", 'class == "a + 1"', ("class",)),
    ],
)
def test_arithmetic_reads_back_from_its_text(text, shown, columns):
    target = Target.parse(text, COLUMNS)
    assert (str(target), target.columns) == (shown, columns)
    assert Target.parse(shown, columns) == target
    assert Target.from_str(shown).kind == target.kind


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("abs(a - B)", r'a number for each record. Use a metric such as "mean\(abs\(a - B\)\)"'),
        ("a / B * 100", "a number for each record"),
        ("mean(abs(a - clas))", 'Did you mean "class"'),
        ("mean(exp(a))", '"exp" is none of abs, log, sqrt'),
        ("mean(a +)", "a sign or a bracket is missing"),
        ("mean(abs(a) % 2)", '"%" is no part of arithmetic'),
        ("mean(a * 1e999)", "too large"),
        ("mean(a + __import__('os'))", "is none of"),
        ("a > 2024-10-10", "not a number or a column"),
        pytest.param(f"mean({'(' * 4000}a{')' * 4000})", "nested more than 40", id="brackets"),
        pytest.param(f"mean({'-' * 100}a)", "nested more than 40", id="signs"),
        pytest.param(f"mean({'a + ' * 2000}a)", "over 200 names", id="terms"),
        pytest.param("a / " * 10**6, "the limit is 10,000", id="long"),
    ],
)
def test_bad_arithmetic_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        Target.parse(text, COLUMNS)


def test_operators_bind_as_in_python():
    a, b = np.random.default_rng(0).uniform(1, 9, (2, 50))
    frame = pd.DataFrame({"a": a, "b": b})
    target = Target.parse("mean(-a^2 + b / a / 2 - (b - a) * sqrt(b) + 2 ** -log(a))", frame)
    expected = -(a**2) + b / a / 2 - (b - a) * np.sqrt(b) + 2 ** -np.log(a)
    assert target.amounts(frame).values == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "values", "reasons"),
    [
        ("1 / (1 / x)", [-4, None, 4], {"a division by 0": 1}),
        ("x ** -1", [-0.25, None, 0.25], {"a division by 0": 1}),
        ("0 * log(x)", [None, 0, 0], {"the log of a negative number": 1}),
        ("log(x / 4)", [None, None, 0], {"the log of a negative number": 1, "the log of 0": 1}),
        ("sqrt(x) + x ^ 0.5", [None, 0, 4], {"a root of a negative number": 1}),
        ("x ^ 9999", [None, 0, None], {"a result that is too large": 2}),
        ("x ^ 0", [1, 1, 1], {}),
    ],
)
def test_a_record_without_a_result_has_a_reason_unless_it_lacks_a_number(text, values, reasons):
    frame = pd.DataFrame({"x": [-4, 0, 4, np.nan, np.inf]})
    target = Target.parse(f"mean({text})", frame)
    np.testing.assert_array_equal(target.amounts(frame).values, np.array([*values, None, None], float))
    assert {reason: rows.sum() for reason, rows in target.undefined(frame).items()} == reasons


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("mean(abs(a - B))", "mean abs(a - B)"),
        ("mean((a - B)^2)", "mean (a - B)²"),
        ("p90(a / B)", "p90 (a / B)"),
        ("sum(a * 2)", "total (a * 2)"),
        ("mean(a-b)", "mean a-b"),
    ],
)
def test_a_metric_of_arithmetic_has_a_name_that_a_number_can_follow(text, name):
    target = Target.parse(text, COLUMNS)
    assert metric_for(target).name == metric_for_text(str(target)).name == name
