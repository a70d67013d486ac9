"""One set of checks, run on every entry of `MINERS`."""

import dataclasses
import json
import math
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs import miners
from streamefs.api.tables import schema_of, table_of
from streamefs.data.target import Target
from streamefs.errors import InputError
from streamefs.fuzzy import Vocabulary

pytestmark = pytest.mark.parametrize("name", miners.MINERS)


def planted(records=400, seed=0, noise=0.04):
    """`bad` where heat is high on line A, in a pure pocket of the night shift, and now and then by chance."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "heat": rng.uniform(0, 100, records).round(),
            "load": rng.integers(1, 9, records),
            "line": rng.choice(["A", "B", "C"], records, p=[0.5, 0.25, 0.25]),
            "shift": rng.choice(["day", "night"], records),
        }
    )
    pocket = (frame["line"] == "B") & (frame["shift"] == "night")
    bad = (frame["heat"] >= 70) & (frame["line"] == "A") | pocket | (rng.random(records) < noise)
    return frame.assign(y=np.where(bad, "bad", "good"))


def tangled(records, seed):
    """Many weak effects in many columns, so that no short search finds the best rules."""
    rng = np.random.default_rng(seed)
    numbers = {f"x{k}": rng.normal(size=records).round(2) for k in range(7)}
    words = {f"c{k}": rng.choice(list("abcde")[: k + 2], records) for k in range(4)}
    x = list(numbers.values())
    lean = 1.5 * x[0] + x[1] - x[2] * (words["c0"] == "a") + 2 * (x[3] > 0.5) * (words["c1"] != "b")
    lean += 0.7 * x[4] + 1.5 * np.isin(words["c3"], ["a", "d"]) + rng.logistic(size=records) * 0.8
    classes = np.array(["low", "mid", "high"])[np.digitize(lean, [0.3, 2.0])]
    return pd.DataFrame({**numbers, **words, "y": classes})


def hidden():
    """Three switches that matter only together, and a slanted edge, whose limits only fit as a set."""
    rng = np.random.default_rng(0)
    switches, x = rng.integers(0, 2, (6, 4000)), rng.random((3, 4000))
    classes = np.where(x.sum(axis=0) > 1.9, "edge", np.where(switches[:3].sum(axis=0) % 2, "odd", "even"))
    words = {f"s{k}": np.where(switch, "on", "off") for k, switch in enumerate(switches)}
    return pd.DataFrame({**words, **{f"x{k}": values for k, values in enumerate(x)}, "y": classes})


def covered_by(rule, frame):
    """A rule's records, from its JSON alone."""
    covered = np.ones(len(frame), bool)
    for condition in rule["conditions"]:
        values = frame[condition["column"]]
        if "ranges" in condition:
            limits = [(-math.inf if a is None else a, b) for a, b in condition["ranges"]]
            met = [any(a <= x and (b is None or x < b) for a, b in limits) for x in values]
        elif "in" in condition:
            met = values.isin(condition["in"])
        elif "not_in" in condition:
            met = values.notna() & ~values.isin(condition["not_in"])
        else:
            met = values.isna()
        covered &= np.asarray(met)
    return covered


def assert_counts_are_right(rules, frame):
    labelled = frame[frame["y"].notna()]
    # The first and the last, as a miner may return thousands.
    for rule in rules[:25] + rules[25:][-25:]:
        covered, own = covered_by(rule, labelled), (labelled["y"] == rule["class"]).to_numpy()
        assert rule["counts"] == {
            "covered": covered.sum(),
            "hits": (covered & own).sum(),
            "class_total": own.sum(),
            "total": len(labelled),
        }
        assert len(labelled.query(rule["query"])) == covered.sum()


def mined(name, frame, **options):
    result = streamefs.mine(frame, "y", algorithm=name, **options).to_dict()
    return json.loads(json.dumps(result, allow_nan=False))


@cache
def on_planted(name):
    return mined(name, planted())


def test_the_same_seed_gives_the_same_rules(name):
    assert mined(name, planted()) == on_planted(name)


def test_counts_equal_a_recount(name):
    assert_counts_are_right(on_planted(name)["rules"], planted())


def test_its_rules_load_as_they_were_saved(name, tmp_path):
    (tmp_path / "rules.json").write_text(json.dumps(on_planted(name)))
    assert streamefs.RuleSet.load(tmp_path / "rules.json").to_dict() == on_planted(name)


def test_a_planted_effect_is_found(name):
    rules = on_planted(name)["rules"]
    assert any(rule["measures"]["lift"] > 1 and rule["p_value"] < 0.05 for rule in rules)


def test_rules_are_distinct_and_have_conditions_and_a_p_value(name):
    rules = on_planted(name)["rules"]
    assert len({json.dumps([rule["class"], rule["conditions"]]) for rule in rules}) == len(rules)
    assert all(rule["conditions"] and 0 <= rule["p_value"] <= 1 for rule in rules)


def test_only_the_classes_asked_for_get_rules(name):
    assert {rule["class"] for rule in mined(name, planted(), classes="bad")["rules"]} == {"bad"}


def test_missing_and_infinite_values_are_counted_rightly(name):
    frame = planted().astype({"load": float})
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.06)
    frame.loc[[3, 4], "heat"] = [math.inf, -math.inf]
    frame = frame.assign(empty=np.nan, constant=1.0, word="same")
    rules = mined(name, frame)["rules"]
    assert rules
    assert_counts_are_right(rules, frame)


def test_many_classes_get_rules(name):
    rng = np.random.default_rng(2)
    row, seat = rng.choice(list("abcd"), 480), rng.choice(list("xyz"), 480)
    frame = pd.DataFrame({"row": row, "seat": seat, "age": rng.integers(0, 5, 480), "y": row + seat})
    rules = mined(name, frame)["rules"]
    assert len({rule["class"] for rule in rules}) >= 6
    assert_counts_are_right(rules, frame)


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1.0, 2.0], "y": ["a", "b"]},
        {"x": [5.0] * 6, "word": ["same"] * 6, "y": ["a", "b"] * 3},
        {"word": list("ppqq") * 2, "y": list("abab") * 2},
    ],
    ids=["two records", "constant columns", "no effect"],
)
def test_a_table_with_nothing_to_find_gives_right_rules_or_a_reason(name, columns):
    frame = pd.DataFrame(columns)
    result = mined(name, frame)
    assert result["rules"] or result["notices"]
    assert_counts_are_right(result["rules"], frame)


def test_it_runs_in_a_monitor_and_resumes_from_a_checkpoint(name):
    frame = planted(900, seed=3)
    monitor = streamefs.Monitor(target="y", classes=["bad"], window=400, every=300, algorithm=name)
    snapshots = monitor.update_many(frame[:650])
    resumed = streamefs.Monitor.from_bytes(monitor.to_bytes())
    last = [*monitor.update_many(frame[650:]), *monitor.flush()]
    again = [*resumed.update_many(frame[650:]), *resumed.flush()]
    assert [snapshot.to_dict() for snapshot in again] == [snapshot.to_dict() for snapshot in last]
    for snapshot in (each.to_dict() for each in snapshots + last):
        window = snapshot["window"]
        assert_counts_are_right(snapshot["rules"], frame[window["start"] : window["end"]])
    assert any(rule["status"] == "confirmed" for rule in last[-1].to_dict()["rules"])


def test_it_describes_itself_and_its_settings_make_it_again(name):
    kind = miners.MINERS[name]
    assert kind.__doc__.splitlines()[0].endswith(".")
    assert all(field.metadata["help"].endswith(".") for field in dataclasses.fields(kind))
    assert miners.create(name, json.loads(json.dumps(miners.settings_of(kind())))) == kind()


def trial_values(field):
    """Other values that a parameter allows, the ones that are likely to cost least first."""
    default, about = field.default, field.metadata
    if isinstance(default, bool):
        return [not default]
    if isinstance(default, tuple):
        others = [choice for choice in about["choices"] if choice not in default]
        return [(*default[:-1], other) for other in others[:3]] or [default[:1]]
    if isinstance(default, str):
        return [choice for choice in about["choices"] if choice != default]
    least = 0 if about["least"] is None else about["least"]
    most = math.inf if about["most"] is None else about["most"]
    if not math.isfinite(default):
        values = [least + 2, least + 10]
    elif isinstance(default, int):
        values = [least, least + 1, default // 20, default // 2, default + 1, 2 * default + 2, 20]
    else:
        values = [(default + min(most, 3 * default + 1)) / 2, default / 2, least, most, 5 * default, 0.1]
    allowed = [type(default)(value) for value in values if least <= value <= most and math.isfinite(value)]
    return [value for value in dict.fromkeys(allowed) if value != default]


# What some parameters need in order to matter, and smaller searches where the default would take long.
CONTEXTS = {
    "sdiga": {"objectives": ("support", "confidence", "lift"), "evaluations": 150},
    "mesdif": {"evaluations": 1000},
    "nmeef-sd": {"evaluations": 2000},
    "fugepsd": {"generations": 30, "accuracy_weight": 0.2},
    "evaep": {"evaluations": 500},
    "nuggets": {"generations": 5},
    "arac": {"conditions": 2},
    "fuzzy-car": {"conditions": 2, "min_support": 0.25, "evaluations": 1000},
    "sampling": {"error": 0.2},
    ("sdiga", "local_search"): {"objectives": ("confidence",), "evaluations": 0},
    ("fugepsd", "columns_weight"): {"generations": 30, "population": 4, "accuracy_weight": 0},
    ("emerging", "noise"): {"kind": "noise-tolerant"},
    ("emerging", "chi"): {"kind": "chi"},
}


@cache
def tasks():
    frames = [planted(noise=0.1), tangled(300, 0), tangled(1500, 1), hidden()]
    tables = [table_of(frame, Target("y"), schema_of(frame, (), None), None, []) for frame in frames]
    return [miners.Task(table, table.classes, Vocabulary().fit(table)) for table in tables]


@cache
def outcome(name, settings, case):
    """The rules of one of `tasks`. The last case follows another block of a stream."""
    try:
        miner = miners.create(name, dict(settings))
    except InputError:
        return None
    task = tasks()[case % len(tasks())]
    if case == len(tasks()):
        earlier = dataclasses.replace(tasks()[2], notices=[])
        memory = miners.search(miners.create(name), earlier, np.random.default_rng(0)).memory
        task = dataclasses.replace(tasks()[1], memory=memory)
    return tuple(miner.mine(dataclasses.replace(task, notices=[]), np.random.default_rng(0)))


def has_an_effect(name, field):
    context = tuple(CONTEXTS.get((name, field.name), CONTEXTS.get(name, {})).items())
    return any(
        outcome(name, (*context, (field.name, value)), case) not in (outcome(name, context, case), None)
        for case, value in product(range(len(tasks()) + 1), trial_values(field))
    )


@pytest.mark.slow
def test_each_parameter_has_an_effect(name):
    idle = [field.name for field in dataclasses.fields(miners.MINERS[name]) if not has_an_effect(name, field)]
    assert not idle
