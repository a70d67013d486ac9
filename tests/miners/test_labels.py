"""The labels that a search gives are those that its rules stand on."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs import miners
from streamefs.api.tables import schema_of, table_of
from streamefs.data.target import Target
from streamefs.fuzzy import Label, Partition, Vocabulary
from streamefs.miners.efs import tuned_labels
from streamefs.rules import Condition, Rule

FUZZY = {
    "sdiga": {"evaluations": 500},
    "mesdif": {"evaluations": 500},
    "nmeef-sd": {"evaluations": 500, "form": "dnf"},
    "fugepsd": {"generations": 10},
    "evaep": {"evaluations": 500},
    "fepds": {"generations": 10},
    "fuzzy-car": {"evaluations": 1000, "min_support": 0.2, "selection": "none"},
    "fepm": {"growth_rate": 3},
}
UNEVEN = Partition((0.0, 10.0, 12.0, 40.0, 100.0), ("a", "b", "c", "d", "e"))


def skewed():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.gamma(3, 10, 600), "z": rng.random(600), "c": rng.choice(["p", "q"], 600)})
    return frame.assign(y=np.where(rng.random(600) < np.where(frame.x > 35, 0.9, 0.1), "k", "l"))


def searched(name, settings=None):
    frame = skewed()
    table = table_of(frame, Target("y"), schema_of(frame, (), None), None, [])
    task = miners.Task(table, table.classes, Vocabulary().fit(table))
    return miners.search(miners.create(name, settings), task, np.random.default_rng(0))


def limited(*ranges):
    return [Rule((Condition.interval("x", limits),), "k") for limits in ranges]


def crossings(labels):
    return [label.trapezoid[2] / 2 + label.trapezoid[3] / 2 for label in labels[:-1]]


@pytest.mark.parametrize("name", FUZZY)
def test_a_fuzzy_miners_conditions_are_made_of_its_labels(name):
    found = searched(name, FUZZY[name])
    assert set(found.labels) == {"x", "z"}
    conditions = [each for rule in found.rules for each in rule.conditions if each.ranges]
    assert conditions
    for condition in conditions:
        for named, trapezoid in zip(condition.labels, condition.trapezoids, strict=True):
            assert Label(named.label, trapezoid, named.shift) in found.labels[condition.column]
    for label in found.labels["x"]:
        assert Label.from_dict(json.loads(json.dumps(label.to_dict(), allow_nan=False))) == label


def test_lateral_tuning_gives_its_shifts():
    fixed = searched("fuzzy-car", FUZZY["fuzzy-car"] | {"tuning": "fixed"}).labels["x"]
    tuned = searched("fuzzy-car", FUZZY["fuzzy-car"]).labels["x"]
    spacing = fixed[1].trapezoid[1] - fixed[1].trapezoid[0]
    assert any(label.shift for label in tuned) and not any(label.shift for label in fixed)
    for old, new in zip(fixed, tuned, strict=True):
        moves = [b - a for a, b in zip(old.trapezoid, new.trapezoid, strict=True) if a is not None]
        assert moves == pytest.approx([new.shift * spacing] * len(moves), abs=0.002 * spacing)


@pytest.mark.parametrize("name", ["beam", "arac"])
def test_a_crisp_miner_has_no_labels(name):
    assert searched(name, {"conditions": 1}).labels == {}


def test_the_labels_of_efs_cross_at_its_limit_with_its_two_tuple():
    found = searched("efs")
    (condition,) = found.rules[0].conditions
    (limit,), (named,) = [x for x in condition.ranges[0] if x is not None], condition.labels
    assert pytest.approx(limit) in crossings(found.labels["x"])
    assert {label.name: label.shift for label in found.labels["x"]}[named.label] == named.shift != 0
    assert not any(label.shift for label in found.labels["z"])


def test_only_the_labels_beside_a_limit_move_and_the_first_rule_counts():
    tuned = tuned_labels({"x": UNEVEN, "z": UNEVEN}, limited((33.0, None), (None, 15.0)))
    assert tuned["z"] == UNEVEN.labels
    assert [label.shift for label in tuned["x"]] == [0, 0, 0.25, 0.25, 0]
    assert crossings(tuned["x"])[2] == 33
    assert [tuned["x"][k].trapezoid[side] for k, side in [(0, 2), (1, 1), (4, 1)]] == [0, 10, 100]


def test_tuned_labels_stay_ordered_and_cross_at_each_limit():
    rng = np.random.default_rng(0)
    for _ in range(300):
        limits = [UNEVEN.value(position) for position in rng.uniform(-1, 5, 4).round(1).tolist()]
        labels = tuned_labels({"x": UNEVEN}, limited(*((limit, None) for limit in limits)))["x"]
        corners = [corner for label in labels[:-1] for corner in label.trapezoid[2:]]
        assert corners == sorted(corners)
        assert all(a.trapezoid[2:] == b.trapezoid[:2] for a, b in pairwise(labels))
        assert all(-0.5 <= label.shift < 0.5 for label in labels)
        assert pytest.approx(min(max(limits[0], 0), 100), abs=1e-9) in crossings(labels)


@pytest.mark.parametrize("name", ["efs", "fuzzy-car", "nmeef-sd"])
def test_mine_gives_and_saves_its_miners_own_labels(name, tmp_path):
    rules = streamefs.mine(skewed(), "y", algorithm=name, settings=FUZZY.get(name, {}))
    assert rules.labels == searched(name, FUZZY.get(name)).labels
    own = [label.to_dict() for label in rules.labels["x"]]
    assert rules.to_dict()["labels"]["x"] == rules.profiles["x"]["labels"] == own
    assert len(own) == (7 if name == "efs" else 3)
    rules.save(tmp_path / "rules.json")
    assert streamefs.RuleSet.load(tmp_path / "rules.json").labels == rules.labels
