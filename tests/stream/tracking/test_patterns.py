"""Without a target: `compare`, and the monitor of what becomes more common."""

import pytest

from streamefs import compare
from tests.streams import RULE_KINDS, events, orders, replayed, story


def shifted(when, days=30):
    frame = orders(days, 1500)
    frame.loc[frame.eval(f"{when} and region == 'east'"), "age"] += 12
    return frame.drop(columns="day")


def watched(frame, **settings):
    return replayed(frame, **{"target": None, "classes": None} | settings)


def test_compare_names_the_column_and_the_category():
    frame = shifted("day >= 5", 10)
    rules = compare(frame[:7500], frame[7500:])
    assert {rule.outcome for rule in rules} == {"before", "after"}
    for outcome in ("before", "after"):
        rule = rules.filter(classes=outcome).sort("p_value")[0]
        assert rule.columns == {"age", "region"}
        assert rule.conditions[1].values == ("east",)


@pytest.mark.parametrize("seed", range(3))
def test_random_halves_of_one_table_have_no_pattern(flights, seed):
    mixed = flights[:40_000].sample(frac=1, random_state=seed)
    assert len(compare(mixed[:20_000], mixed[20_000:])) == 0


def test_the_type_of_a_column_is_no_difference():
    frame = (
        orders(5)
        .drop(columns=["time", "day"])
        .assign(share=lambda f: f.load // 10 / 10, big=lambda f: f.age > 40)
    )
    other = frame.astype({"share": "float32", "size": "float32"}).assign(
        big=frame.big.map({True: "true", False: "false"})
    )
    assert len(compare(frame, other)) == len(compare(other, frame)) == 0


def test_ids_that_keep_turning_over_are_no_news():
    frame = orders(20, 1000).drop(columns="day")
    frame["visit"] = [f"v{(k + k * 7919 % 200) // 25}" for k in range(len(frame))]
    assert [rule for snapshot in watched(frame) for rule in snapshot.rules if "visit" in rule.columns] == []


def test_a_large_lasting_change_is_announced_once_and_stays_open():
    snapshots = watched(shifted("day >= 12"))
    assert [event.kind for _, event in events(snapshots)] == ["spike", "emerged"]
    ((step, event),) = events(snapshots, "emerged")
    assert (event.kind, step) == ("emerged", 14)
    (rule,) = (rule for rule in snapshots[step - 1].rules if rule.id == event.rule)
    assert rule.columns == {"age", "region"}
    assert "region is east" in event.text
    assert [each["id"] for each in snapshots[-1].incidents] == [event.incident]


def test_a_change_that_goes_back_vanishes():
    assert story(watched(shifted("12 <= day < 15")), *RULE_KINDS) == [("emerged", "r1"), ("vanished", "r1")]


@pytest.mark.parametrize(("window", "every"), [("6d", "1d"), ("1d", "6h"), (4000, 1000)])
def test_columns_that_follow_the_calendar_are_no_news(window, every):
    frame = orders(16, 1000).drop(columns="day")
    frame = frame.assign(hour=frame.time.dt.hour, weekday=frame.time.dt.day_name())
    frame["shift"] = (frame.hour // 8).map({0: "night", 1: "early", 2: "late"})
    snapshots = watched(frame if every != 1000 else frame.drop(columns="shift"), window=window, every=every)
    assert story(snapshots) == []
