"""Tables on which "no rule", or a misleading one, is an easy mistake."""

import re

import numpy as np
import pandas as pd

from streamefs import compare, mine
from tests.streams import START, labelled, orders, replayed, story


def coins(chances, seed=0):
    return (np.random.default_rng([seed, 3]).random(len(chances)) < chances).astype(int)


def test_a_few_records_that_are_low_are_named():
    channel = np.random.default_rng(0).choice(["social", "a", "b", "c"], 30_000, p=[0.1, 0.3, 0.3, 0.3])
    frame = pd.DataFrame({"channel": channel, "bought": coins(np.where(channel == "social", 0.013, 0.06))})
    (rule,) = mine(frame, "bought", 1)
    assert rule.text == "channel is not social"
    assert rule.notes[0].startswith("Low: channel is social (10")


def test_a_share_that_falls_from_half_to_nearly_nothing_is_a_difference():
    before, after = (
        pd.DataFrame({"channel": np.where(coins(np.full(5000, share)), "social", "other")})
        for share in (0.51, 0.01)
    )
    found = {(rule.text, rule.outcome) for rule in compare(before, after)}
    assert ("channel is social", "before") in found


def test_a_short_overwhelming_effect_is_an_episode():
    frame = orders(10, 2000)
    released = frame.day.between(6, 6.25) & (frame.index % 2 == 0)
    frame = labelled(
        frame.assign(version=np.where(released, "v3", "v2")), ("version == 'v3'", 0.7), base=0.02
    )
    (rule,) = mine(frame, "outcome", "bad", time="time").to_dict()["rules"]
    start, end = (pd.Timestamp(rule["episode"][side]) - START for side in ("start", "end"))
    assert rule["text"] == "version is v3"
    assert (start.round("h"), end.round("h")) == (pd.Timedelta("6D"), pd.Timedelta("6D 6h"))


def test_an_effect_that_varies_in_strength_is_still_a_rule():
    frame, rng = orders(245, 16), np.random.default_rng(0)
    weekly = rng.uniform(0.05, 0.8, 35)[(frame.day // 7).astype(int)]
    frame = labelled(frame, ("region == 'east'", weekly), base=0.0)
    assert [rule.text for rule in mine(frame, "outcome", "bad", time="time")] == ["region is east"]


def test_one_season_gives_its_rule_or_the_true_reason_against_it():
    north = 50 + 9000 * np.exp(-(((np.arange(310) - 200) / 40) ** 2))
    frame = pd.DataFrame({"date": pd.date_range(START, periods=310), "north": north, "south": 1.1 * north})
    rules = mine(frame, "north > 5000", "true", time="date")
    said = rules[0].text if len(rules) else rules.notices[-1]
    assert "south ≥" in said
    assert len(rules) or "too few separate runs" in said


def test_a_band_is_worded_from_its_lower_end():
    frame = labelled(orders(3, 1000), ("88 <= load < 96", 0.9))
    (rule,) = mine(frame, "outcome", "bad")
    low, high = map(float, re.findall(r"\d+(?:\.\d+)?", rule.text)[:2])
    assert (round(low), round(high)) == (88, 96)


def test_a_column_that_is_only_filled_in_afterwards_is_said_to_give_the_target_away():
    frame = labelled(orders(1), base=0.4)
    frame["rating"] = np.where(frame.outcome == "bad", frame.index % 5 + 1, np.nan)
    rules = mine(frame, "outcome", "bad")
    assert [rule.text for rule in rules] == ["rating is present"]
    assert any('"rating"' in notice and "gives the target away" in notice for notice in rules.notices)


def test_limits_are_short_numbers_and_a_flag_is_a_value():
    frame = orders(8, 1000).assign(load=lambda f: f.load * 0.07 + 0.01, flag=lambda f: f.index % 2)
    rule = mine(labelled(frame, ("load >= 4.88 and flag == 1", 0.7)), "outcome", "bad")[0]
    assert re.fullmatch(r"load ≥ 4\.\d{1,3}( \(.*\))? and flag is 1", rule.text)


def test_a_monitor_confirms_a_small_effect_if_told_that_it_matters():
    frame = labelled(orders(8, 20_000), ("plan == 'free'", 0.535), base=0.5)[["time", "plan", "outcome"]]
    assert story(replayed(frame, settings={"odds_ratio": 1.05}), "emerged") == [("emerged", "r1")]
    assert story(replayed(frame), "emerged") == []


def test_label_names_follow_a_column_whose_values_double():
    frame = orders(24).assign(load=lambda f: np.where(f.day < 8, f.load, 80 + 2 * f.load))
    last = replayed(labelled(frame, ("load >= 85", 0.0), base=0.1), pin=["load >= 100"])[-1]
    (pinned,) = (rule for rule in last.rules if rule.pinned)
    assert pinned.measures["coverage"] > 0.8
    assert "high" not in pinned.text.lower()
