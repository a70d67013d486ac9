"""What `efs` finds, and what it refuses."""

import json

import numpy as np
import pandas as pd
import pytest

from streamefs import mine, read
from streamefs.rules.parsing import parse_rule
from tests.streams import assert_recounts, labelled, likeness, orders


def found(*rules, days=20, seed=0, base=0.1, **options):
    frame = labelled(orders(days, 1000, seed), *rules, base=base, seed=seed)
    return frame, mine(frame, "outcome", "bad", **options)


@pytest.mark.parametrize(
    "query",
    [
        "load >= 60",
        "30 <= load < 50",
        "size >= 200",
        "region in ['east', 'west'] and age < 35",
        "load < 40 and age >= 38 and plan == 'free'",
    ],
)
def test_a_planted_rule_is_found_whole_and_alone(query):
    frame, (rule,) = found((query, 0.5))
    assert likeness(rule, frame, query) > 0.9
    assert rule.p_value < 1e-6
    assert_recounts(rule, frame)


def test_columns_that_say_nothing_alone_are_found_together():
    queries = ["load >= 50 and age >= 40", "load < 50 and age < 40"]
    frame, rules = found(*((query, 0.25) for query in queries))
    assert (
        sorted(max(likeness(rule, frame, query) for rule in rules) > 0.9 for query in queries) == [True] * 2
    )
    assert len(rules) == 2


def test_a_limit_is_a_round_number_with_a_label():
    _, (rule,) = found(("age >= 50", 0.6))
    assert rule.query == "age >= 49.5"
    assert rule.text.startswith("age ≥ 49.5 (")
    ((a, b, *shoulder),) = rule.conditions[0].trapezoids
    assert ((a + b) / 2, shoulder) == (49.5, [None, None])


def test_a_missing_value_can_be_the_story():
    frame = labelled(orders(5), ("load >= 90", 0.7))
    frame.loc[frame.load >= 90, "size"] = np.nan
    assert [rule.text for rule in mine(frame, "outcome", "bad", ignore="load")] == ["size is missing"]


def test_coin_flips_seldom_give_a_rule():
    runs = 0
    for seed in range(100):
        frame = pd.DataFrame(np.random.default_rng(seed).choice(["heads", "tails"], (200, 21)))
        runs += bool(len(mine(frame, "20")))
    assert runs <= 5


def test_no_rule_says_why_and_what_came_closest():
    _, rules = found()
    assert len(rules) == 0
    assert "The closest was" in rules.notices[0]


def test_a_tiny_effect_is_no_rule_however_many_records():
    _, rules = found(("load >= 50", 0.52), base=0.5, days=200)
    assert len(rules) == 0
    assert "too small a difference" in rules.notices[0]


def test_a_copied_column_is_one_rule_that_names_the_copy():
    a = np.random.default_rng(0).choice(["on", "off"], 400)
    (rule,) = mine(pd.DataFrame({"a": a, "b": a, "y": a == "on"}), "y", True)
    assert rule.text == "a is on"
    assert rule.notes == ("b is on says the same as a is on.",)


def test_giveaways_and_identifiers_are_named():
    frame = labelled(orders(2))
    frame = frame.assign(refund=frame.outcome == "bad", ticket=[f"t{k}" for k in range(len(frame))])
    notices = " ".join(mine(frame, "outcome", "bad").notices)
    assert '"refund" gives the target away' in notices
    assert '"ticket" differs in nearly every record' in notices


def test_known_rules_are_looked_past():
    _, (rule,) = found(("load >= 60", 0.4), ("plan == 'pro'", 0.4), known=["load >= 60"])
    assert "plan" in rule.columns


@pytest.mark.parametrize("seed", range(2))
def test_four_conditions_among_two_hundred_columns_are_found_whole(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((50_000, 200)).round(4)).add_prefix("x")
    a, b, c, d = rng.choice(frame.columns, 4, replace=False)
    query = f"{a} >= 0.584 and {b} < 0.416 and {c} >= 0.584 and {d} < 0.416"
    frame["bad"] = rng.random(len(frame)) < np.where(frame.eval(query), 0.2, 0.05)
    (rule,) = mine(frame, "bad", True)
    assert rule.columns == {a, b, c, d}
    assert likeness(rule, frame, query) > 0.85


def test_each_of_twelve_classes_gets_its_own_rule():
    frame, rng = orders(20, 1000).drop(columns="day"), np.random.default_rng(1)
    band = (frame.load * 0.1199).astype(int)
    frame["grade"] = np.where(rng.random(len(frame)) < 0.5, band, rng.integers(0, 12, len(frame)))
    rules = mine(frame, "grade")
    assert sorted(int(rule.outcome) for rule in rules) == list(range(12))
    assert all(likeness(rule, frame.assign(band=band), f"band == {rule.outcome}") > 0.9 for rule in rules)


def test_bad_categories_are_found_among_ten_thousand():
    frame = orders(100, 1000)
    frame["shop"] = [f"s{k}" for k in np.random.default_rng(0).integers(0, 10_000, len(frame))]
    assert len(mine(labelled(frame), "outcome", "bad")) == 0
    frame.loc[frame.index % 400 < 2, "shop"] = np.tile(["s17", "s4242"], 250)
    (rule,) = mine(labelled(frame, ("shop in ['s17', 's4242']", 0.6)), "outcome", "bad")
    assert rule.text == "shop is s17 or s4242"


def test_a_large_table_is_searched_on_a_sample_and_counted_whole():
    frame, (rule,) = found(
        ("load >= 90 and plan == 'pro'", 0.1), base=0.005, days=60, settings={"sample": 5000}
    )
    assert likeness(rule, frame, "load >= 90 and plan == 'pro'") > 0.85
    assert_recounts(rule, frame)


def test_outliers_and_infinities_bend_no_label():
    frame, (clean,) = found(("load >= 60", 0.5))
    frame.loc[:3, "load"] = [np.inf, -np.inf, 1e300, -1e300]
    (rule,) = mine(frame, "outcome", "bad")
    assert (rule.text, rule.conditions[0].trapezoids) == (clean.text, clean.conditions[0].trapezoids)
    assert_recounts(rule, frame)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("extreme", [np.inf, 1.7e308])
def test_many_extreme_values_give_strict_json(extreme):
    frame = labelled(orders(3), ("load >= 90", 0.9))
    frame["load"] = np.select([frame.load >= 90, frame.load < 10], [extreme, -extreme], frame.load)
    rules = mine(frame, "outcome", "bad")
    assert json.loads(json.dumps(rules.to_dict(), allow_nan=False))["rules"]
    assert_recounts(rules[0], frame)


def test_the_surveys_mushroom_pattern_has_its_printed_rates(shared):
    names = [f"c{k}" for k in range(23)]
    names[0], names[5], names[8], names[18] = "class", "odor", "gill-size", "ring-number"
    frame = read(shared / "data/files/mushroom/agaricus-lepiota.data", names=names)
    covered = parse_rule("odor is n and gill-size is b and ring-number is o").mask(frame)
    assert round(covered[frame["class"] == "e"].mean(), 3) == 0.639
    assert not covered[frame["class"] == "p"].any()


@pytest.mark.parametrize("seed", range(4))
def test_two_effects_that_add_up_are_two_rules(seed):
    frame = (
        orders(30, 1000, seed).assign(east=lambda f: f.region.isin(["east", "west"])).drop(columns="region")
    )
    odds = np.exp(-3 + 1.2 * (frame.plan == "free") + 1.2 * frame.east)
    rules = mine(labelled(frame, base=odds / (1 + odds), seed=seed), "outcome", "bad")
    assert sorted(rule.brief for rule in rules) == ["east is True", "plan is free"]


def test_the_two_slopes_of_a_narrow_band_never_cross():
    bands = []
    for rng in map(np.random.default_rng, range(10)):
        x = rng.uniform(0, 100, 6000).round(1)
        frame = pd.DataFrame(
            {"x": x, "bad": rng.random(len(x)) < 0.05 + 0.6 * np.exp(-(((x - 50) / 8) ** 2))}
        )
        bands += mine(frame, "bad", True)[0].conditions[0].trapezoids
    assert len(bands) == 10 and all(a <= b <= c <= d for a, b, c, d in bands)


@pytest.mark.parametrize("small", [1, 3, 8])
def test_effects_that_are_too_small_to_matter_hide_no_strong_rule(small):
    rng = np.random.default_rng(small)
    frame = pd.DataFrame(rng.random((100_000, small + 2))).add_prefix("x")
    rate = 0.3 + 0.03 * ((frame.iloc[:, 2:] > 0.5) - 0.5).sum(axis=1)
    query = "x0 > 0.93 and x1 > 0.93"
    frame["bad"] = rng.random(len(frame)) < rate + 0.33 * frame.eval(query)
    (rule,) = mine(frame, "bad", True)
    assert likeness(rule, frame, query) > 0.8
