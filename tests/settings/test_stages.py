"""Late outcomes and entities in `explain` and `evaluate`."""

import numpy as np
import pandas as pd
import pytest

from streamefs import evaluate, explain

LATE = {"time": "time", "id": "order", "wait": "1d", "otherwise": "kept"}
CHANGE = pd.Timestamp("2024-03-11")


@pytest.fixture(scope="module")
def shop():
    """Orders, their returns up to a day later, and the two joined. Shoes are returned more from the 11th."""
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.sort(rng.random(8000)) * 20, "D").round("s")
    orders = pd.DataFrame({"time": times, "order": [f"o{k}" for k in range(8000)]})
    orders["item"], orders["shop"] = rng.choice(["shoes", "hats", "bags"], 8000), rng.choice(["a", "b"], 8000)
    is_returned = rng.random(8000) < np.where((orders.item == "shoes") & (times >= CHANGE), 0.5, 0.1)
    returns = orders.loc[is_returned, ["time", "order"]].assign(fate="returned")
    returns["time"] += pd.Timedelta(hours=20)
    joined = orders.assign(fate=np.where(is_returned, "returned", "kept")).drop(columns="order")
    return orders, returns, joined[joined.time <= returns.time.max() - pd.Timedelta(days=1)]


def test_explain_joins_late_outcomes_in_one_table_or_across_two(shop):
    orders, returns, joined = shop
    right = explain(joined, target="fate", classes="returned", time="time", at=CHANGE)
    both = pd.concat([orders, returns]).sort_values("time")
    for found in (
        explain(orders, target="fate", classes="returned", at=CHANGE, outcomes=returns, **LATE),
        explain(both[both.time < CHANGE], both[both.time >= CHANGE], "fate", "returned", **LATE),
    ):
        assert (found.before, found.after) == pytest.approx((right.before, right.after))
        assert [cause.text for cause in found.causes] == ["item is shoes"]


def test_evaluate_joins_late_outcomes_before_it_draws_folds(shop):
    orders, returns, joined = shop
    right = evaluate(joined, "fate", "returned", time="time", folds=2).to_dict()
    found = evaluate(orders, "fate", "returned", folds=2, outcomes=returns, **LATE).to_dict()
    assert found["wracc"] == pytest.approx(right["wracc"]) != 0


@pytest.fixture(scope="module")
def machines():
    """A machine fails often while its level is well above what it was, whatever that level is."""
    rng, hours = np.random.default_rng(1), pd.date_range("2024-03-01", periods=400, freq="h")
    parts = []
    for machine in range(12):
        jumps = (rng.random(400) < 0.1) * 5.0
        level = rng.uniform(0, 500) + np.cumsum(jumps) + rng.normal(0, 0.1, 400)
        fails = rng.random(400) < np.where(jumps > 0, np.where(hours < "2024-03-09", 0.3, 0.9), 0.02)
        parts.append(pd.DataFrame({"time": hours, "machine": f"m{machine}", "load": level, "fails": fails}))
    return pd.concat(parts, ignore_index=True)


def test_explain_and_evaluate_read_an_entitys_history(machines):
    stages = {"time": "time", "entity": "machine", "history": "1h"}
    (cause,) = explain(machines, target="fails", at="2024-03-09", **stages).causes
    assert [condition.column for condition in cause.conditions] == ["change(load, 1h)"]
    rises = machines.groupby("machine").load.diff() > 2.5
    assert cause.mask(machines)[rises].mean() > 0.95
    assert evaluate(machines, "fails", True, folds=2, **stages).to_dict()["tpr"] > 0.6


def test_without_a_time_each_entity_lies_in_one_fold(machines):
    tested = []
    evaluate(
        machines.drop(columns="time"), "fails", True, entity="machine", folds=3, jobs=1,
        score=lambda _, test: tested.append(set(test.machine)) or {},
    )  # fmt: skip
    assert sorted(map(len, tested)) == [4, 4, 4]
    assert len(set().union(*tested)) == 12
