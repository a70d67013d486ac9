"""`mine` and `evaluate` allow for time order without being told the column."""

import numpy as np
import pandas as pd
import pytest

import streamefs


def wandering():
    """Two columns and a failure rate that wander, each on its own."""
    rng = np.random.default_rng(2)
    a, b, odds = (pd.Series(rng.normal(size=5000)).ewm(span=200).mean() * 14 for _ in range(3))
    time = pd.date_range("2024-01-01", periods=5000, freq="h")
    return pd.DataFrame({"time": time, "a": a, "b": b, "y": rng.random(5000) < 1 / (1 + np.exp(1 - odds))})


@pytest.mark.parametrize("form", ["datetime64[us]", "str"])
def test_columns_that_only_wander_give_no_rule(form):
    frame = wandering().astype({"time": form})
    assert len(streamefs.mine(frame, "y", True, ignore=["time"])) > 0
    rules = streamefs.mine(frame, "y", True)
    assert len(rules) == 0 and rules.notices[-1].startswith('Took "time" as the time')


@pytest.mark.parametrize("spoil", [lambda t: t.mask(t.index == 200), lambda t: t.dt.floor("90D")])
def test_times_with_a_gap_or_of_few_days_are_not_taken(spoil):
    frame = wandering()
    rules = streamefs.mine(frame.assign(time=spoil(frame.time)), "y", True)
    assert sum(rules.classes.values()) == len(frame) and not any("Took" in each for each in rules.notices)


def test_folds_are_stretches_of_time():
    def days(rules, test):
        return {"days": (test.time.max() - test.time.min()).days}

    result = streamefs.evaluate(wandering()[:2400], "y", True, folds=2, score=days, jobs=1)
    assert result.to_frame()["days"].tolist() == [49, 49]
