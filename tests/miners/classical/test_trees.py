import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy

from streamefs.kernels.degrees import ONE
from streamefs.miners.classical.forest import Forest, Limits, Nodes
from streamefs.miners.classical.splits import splits_of
from streamefs.rules import filters
from streamefs.rules.condition import HEDGES
from tests.miners.classical import naive
from tests.miners.classical.naive import mined

every_tree_miner = pytest.mark.parametrize("name", ["lcmine", "cepmine", "ep-rf", "fepm"])


def plain_gain(masses, held):
    """The information in a table of branches by classes."""
    sums = (masses.sum(axis=0), masses.sum(axis=1))
    gain = (
        xlogy(masses, masses).sum() - sum(xlogy(s, s).sum() for s in sums) + xlogy(masses.sum(), masses.sum())
    )
    return gain / max(masses.sum(), held)


@pytest.mark.parametrize("labels", [0, 4], ids=["crisp", "fuzzy"])
def test_the_split_kernel_equals_a_plain_count(labels):
    rng = np.random.default_rng(labels)
    # Few values, so that each has a bin of its own and the kernel's degrees are exact.
    frame = pd.DataFrame({name: rng.integers(0, 11, 300).astype(float) for name in "uv"})
    frame = frame.assign(w=rng.choice(list("abc"), 300), y=rng.choice(list("klm"), 300))
    frame.loc[::7, "u"] = frame.loc[::11, "w"] = np.nan
    task, weights = naive.task_of(frame), rng.integers(0, 3, 300) * 1.5
    splits = splits_of(task, labels, ["very", "somewhat"])
    forest = Forest(task, splits, Limits(10, 0, 5, 10, 1000))
    degrees = {c: c.degrees(task.table) / ONE for c in forest.items.conditions}
    paths = np.arange(len(degrees), dtype=np.int32)[:, None]
    nodes = Nodes(paths, np.zeros(len(paths), np.int64), forest.evaluator.crisp(paths))
    gains, _ = forest._best(nodes, forest.evaluator.arrange(weights)[None], None)
    for found, (parent, degree) in zip(gains, degrees.items(), strict=True):
        masses = np.eye(3)[task.table.y] * (weights * degree * (degree > 0.1))[:, None]
        expected = [
            max(
                plain_gain(np.array([degrees[c] for c in split]) @ masses, masses.sum())
                for split in one.branches
            )
            * (not parent.labels or parent.column != name)
            for name, one in splits.items()
        ]
        assert found == pytest.approx(expected, abs=1e-8)


@every_tree_miner
def test_patterns_keep_to_their_limits_and_none_is_a_special_case(name):
    rules = mined(naive.two_causes(800), name, ["k", "l"], growth_rate=4, conditions=2, min_support=0.05)
    assert rules
    for rule in rules:
        assert (rule.measures["growth_rate"] or np.inf) >= 4 - 1e-9
        assert rule.measures["tpr"] >= 0.05
        assert len(rule.conditions) == len(rule.columns) <= 2
    assert filters.minimal(rules) == list(rules)


@pytest.mark.parametrize("name", ["lcmine", "cepmine", "ep-rf"])
def test_two_splits_of_one_column_make_a_band(name):
    x = np.arange(300) % 30
    frame = pd.DataFrame({"x": x, "y": np.where((x >= 10) & (x < 13), "k", "l")})
    assert mined(frame, name, growth_rate=100)[0].brief == "x is 9.5 to under 12.5"


@every_tree_miner
@pytest.mark.parametrize("value", [5.0, "five"])
def test_being_missing_can_be_the_pattern(name, value):
    frame = pd.DataFrame({"x": [None] * 10 + [value] * 30, "y": ["k"] * 10 + ["l"] * 30})
    assert [rule.text for rule in mined(frame, name)] == ["x is missing"]


def test_fepm_uses_a_hedge_where_the_plain_label_is_too_wide():
    x = np.arange(2000) % 100 / 99
    frame = pd.DataFrame({"x": x, "y": np.where(x > 0.93, "k", "l")})
    [rule] = mined(frame, "fepm", growth_rate=10, hedges="very, somewhat")
    assert rule.text == "x is very High (≥ 0.903)"
    assert rule.fuzzy_measures["growth_rate"] >= 10
    assert (rule.mask(frame) == (rule.membership(frame) >= 0.5)).all()
    assert not mined(frame, "fepm", growth_rate=10, hedges=())


def test_each_hedged_label_covers_where_its_degree_is_a_half():
    x = np.linspace(0, 1, 500)
    task = naive.task_of(pd.DataFrame({"x": x, "y": np.where(x > 0.5, "k", "l")}))
    conditions = [c for split in splits_of(task, 4, list(HEDGES))["x"].branches for c in split]
    assert len({c.degrees(task.table).tobytes() for c in conditions}) == 4 * 8
    for condition in conditions:
        degrees, cover = condition.degrees(task.table) / ONE, condition.cover(task.table)
        assert degrees[cover].min() > 0.47 and degrees[~cover].max() < 0.53
        assert [condition.degree(value) for value in x[::25]] == pytest.approx(degrees[::25], abs=1e-3)
