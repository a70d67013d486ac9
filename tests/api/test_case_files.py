"""Real files on which "no rule", or a misleading one, is an easy mistake."""

import re

import pandas as pd
import pytest

from streamefs import mine


@pytest.fixture
def cases(shared):
    return shared / "data/cases"


def test_a_bad_release_is_an_episode_of_fifteen_minutes(cases):
    (rule,) = mine(cases / "postmortem.csv.gz", "err", 1, time="ts")
    start, end = map(pd.Timestamp, rule.episode)
    assert (rule.text, (end - start).round("min")) == ("version is v3", pd.Timedelta("15min"))


def test_an_effect_whose_strength_varies_by_week_is_a_rule(cases):
    (rule,) = mine(cases / "many_categories.csv.gz", "poor", "yes", time="time")
    assert (rule.columns, round(rule.counts.inside, 2), rule.counts.outside) == ({"sky"}, 0.41, 0)


def test_one_season_gives_its_rule(cases):
    (rule,) = mine(cases / "seasonal.csv", "north > 5000", "true", time="date")
    assert int(re.fullmatch(r"south ≥ (\d+)", rule.brief)[1]) == pytest.approx(5600, rel=0.05)


def test_a_band_of_one_value_is_that_value_or_starts_at_its_lower_end(cases):
    frame = pd.read_csv(cases / "band.csv")
    assert [rule.text for rule in mine(frame, "y", "yes")] == ["code is 789"]
    (rule,) = mine(frame, "y", "yes", kinds={"code": "numeric"})
    low, high = map(float, re.fullmatch(r"code is (\d+) to under (\d+)", rule.brief).groups())
    assert 765 < low <= 789 < high <= 1001
    assert "Extremely high to" not in rule.text


def test_a_column_that_is_filled_in_afterwards_gives_the_target_away(cases):
    rules = mine(cases / "present.csv", "state", "closed")
    assert [rule.text for rule in rules] == ["rating is present"]
    assert any(notice.startswith('"rating" gives the target away') for notice in rules.notices)
