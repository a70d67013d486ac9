"""Targets as users write them."""

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Target

COLUMNS = ["status", "Latency", "errors", "requests", "km/h", "actual", "predicted", "mean(x)"]


@pytest.mark.parametrize(
    ("text", "shown", "columns"),
    [
        ("STATUS", "status", ("status",)),
        ("km/h", "km/h", ("km/h",)),
        ("mean(x)", "mean(x)", ("mean(x)",)),
        ("P99.9( latency )", "p99.9(Latency)", ("Latency",)),
        ("avg(km/h)", "mean(km/h)", ("km/h",)),
        ("errors/requests", "errors / requests", ("errors", "requests")),
        ("km/h / requests", "km/h / requests", ("km/h", "requests")),
        ("count(*)", "count()", ()),
        ("actual != predicted", "actual != predicted", ("actual", "predicted")),
        ("status == 'errors'", 'status == "errors"', ("status",)),
        ("status != ok", "status != ok", ("status",)),
    ],
)
def test_a_target_reads_back_from_its_text(text, shown, columns):
    target = Target.parse(text, COLUMNS)
    assert (str(target), target.columns) == (shown, columns)
    assert Target.parse(shown, COLUMNS) == target


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max(Latency)", "The metrics are mean"),
        ("p100(Latency)", "The metrics are mean"),
        ("mean(latncy)", 'Did you mean "Latency"'),
        ("errors / request", 'Did you mean "requests"'),
        ("errors > many", "not a number or a column"),
    ],
)
def test_a_mistyped_target_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        Target.parse(text, COLUMNS)


def test_two_columns_are_compared_as_values():
    frame = pd.DataFrame(
        {"a": [True, False, True, None], "b": [1, 1, 0, 1], "c": list("xYzx"), "d": list("XyyX")}
    )
    assert Target.parse("a != b", frame).encode(frame).codes.tolist() == [0, 1, 1, -1]
    assert Target.parse("c == d", frame).encode(frame).codes.tolist() == [1, 1, 0, 1]


def test_a_record_has_a_metric_only_if_its_numbers_are_finite():
    frame = pd.DataFrame({"a": [1, np.inf, 0, 2], "b": [2, 2, 0, None]})
    assert Target.parse("a / b", frame).encode(frame).codes.tolist() == [0, -1, 0, -1]
