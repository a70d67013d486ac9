"""What a published miner takes from one window to the next."""

import copy
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from streamefs import miners
from streamefs.miners.evolutionary import fuzzy_car
from streamefs.miners.evolutionary.carried import MOST_CARRIED
from streamefs.miners.evolutionary.space import RuleSpace
from tests.miners.classical.naive import task_of
from tests.miners.test_labels import FUZZY, skewed

CARRYING = {
    "mesdif": {"objectives": "wracc,confidence"},
    "nmeef-sd": {"objectives": "wracc,confidence"},
    "fugepsd": {"generations": 60, "fitness": "wracc"},
}


def after(found, name, frame, settings=None, seed=0, **more):
    """The search that follows another, whose memory has been through a checkpoint."""
    memory = json.loads(json.dumps(found.memory if found else {}, allow_nan=False, sort_keys=True))
    task = replace(task_of(frame, "k"), memory=memory, **more)
    untouched = copy.deepcopy(memory)
    result = miners.search(miners.create(name, settings or FUZZY[name]), task, np.random.default_rng(seed))
    assert memory == untouched
    return result


def wide(first, second, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"c{k}": rng.choice(list("pqr"), 1500) for k in range(12)})
    inside = (frame[first] == "p") & (frame[second] == "q")
    return frame.assign(y=np.where(rng.random(1500) < np.where(inside, 0.95, 0.05), "k", "l"))


def best(found):
    return max(found.rules, key=lambda rule: rule.measures["wracc"]).columns


@pytest.mark.parametrize("name", FUZZY)
def test_labels_stay_while_they_fit_and_follow_a_column_that_moves(name):
    frame = skewed()
    first = after(None, name, frame)
    # A new greatest value, which alone would stretch every label.
    outlier = frame.assign(x=frame.x.mask(frame.x == frame.x.max(), 900))
    assert after(first, name, outlier, seed=1).labels == first.labels != after(None, name, outlier).labels
    for moved in (frame.x + 100, frame.x / 10):
        labels = after(first, name, frame.assign(x=moved), seed=1).labels
        assert labels["z"] == first.labels["z"]
        assert moved.min() < sum(labels["x"][0].trapezoid[2:]) / 2 < moved.max()


@pytest.mark.parametrize("name", FUZZY)
def test_columns_and_classes_may_come_go_and_change_their_kind(name):
    frame, found = skewed(), None
    for window in (
        frame,
        frame.assign(c=frame.z, z=frame.c),
        frame.assign(c=frame.c.replace("p", "s"), z=1.0).rename(columns={"x": "w"}),
        frame.assign(y=frame.y.replace("l", "a"), z=np.nan),
        frame,
    ):
        found = after(found, name, window)
        assert all(rule.columns <= set(window) for rule in found.rules)
    assert "w" not in json.dumps(found.memory.get("centres"))


@pytest.mark.parametrize("dnf", [False, True])
def test_a_rule_is_carried_by_its_labels_names(dnf):
    old, new = (
        RuleSpace(task_of(pd.DataFrame({"c": list(values), "y": list("klk")}), "k"), 3, "uniform", dnf=dnf)
        for values in ("bcd", "abc")
    )
    named = old.named(np.array([[1], [2], [4 if dnf else 3]]))
    assert named == [{"c": ["b"]}, {"c": ["c"]}, {"c": ["d"]}]
    assert new.named(new.genes_of(named)) == [{"c": ["b"]}, {"c": ["c"]}, {}]


@pytest.mark.parametrize("name", CARRYING)
def test_the_last_windows_rule_needs_no_evolution(name):
    first = after(None, name, wide("c1", "c2"), CARRYING[name])
    assert best(first) == {"c1", "c2"}
    assert 0 < len(first.memory["populations"]["k"]) <= MOST_CARRIED
    idle = CARRYING[name] | {"population": 20, "generations" if name == "fugepsd" else "evaluations": 0}
    later = wide("c1", "c2", seed=1)
    assert best(after(first, name, later, idle)) == {"c1", "c2"}
    assert {"c1", "c2"} not in [rule.columns for rule in after(None, name, later, idle).rules]


@pytest.mark.parametrize("name", CARRYING)
def test_a_search_is_short_until_drift_and_then_finds_the_new_rule(name):
    def generations(last, **more):
        calls = []
        found = after(last, name, wide("c7", "c9", 1), CARRYING[name], progress=calls.append, **more)
        return found, sum(0 < done < 1 for done in calls)

    first = after(None, name, wide("c1", "c2"), CARRYING[name])
    (_, full), (_, warm), (found, drifted) = (
        generations(None),
        generations(first),
        generations(first, drifted=True),
    )
    assert (warm, drifted) == pytest.approx((full / 4, full), rel=0.2)
    assert best(found) == {"c7", "c9"}


def test_fuzzy_car_tunes_only_the_columns_whose_labels_have_lost_fitness(monkeypatch):
    tuned, tune = [], fuzzy_car.tune_laterally

    def noting(fitness, chc, *rest):
        tuned.append((fitness.shape[0], chc.evaluations))
        return tune(fitness, chc, *rest)

    monkeypatch.setattr(fuzzy_car, "tune_laterally", noting)
    frame = skewed()
    first = after(None, "fuzzy-car", frame)
    assert after(first, "fuzzy-car", frame, seed=1).labels == first.labels
    # The same range, with its records at the other end.
    mirrored = after(first, "fuzzy-car", frame.assign(x=frame.x.min() + frame.x.max() - frame.x))
    assert mirrored.labels["x"] != first.labels["x"] and mirrored.labels["z"] == first.labels["z"]
    assert tuned == [(2, 1000), (1, 500)]


@pytest.mark.parametrize("name", FUZZY)
def test_extreme_values_leave_strict_json(name):
    frame, found = skewed(), None
    frame = frame.assign(x=frame.x.mask(frame.x > 60, np.inf), z=np.where(frame.z < 0.5, -1.7e308, 1.7e308))
    for _ in range(3):
        found = after(found, name, frame)
    assert json.dumps([label.to_dict() for own in found.labels.values() for label in own], allow_nan=False)
