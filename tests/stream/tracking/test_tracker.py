"""One event for each real change in a rule, and none from noise."""

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Monitor
from streamefs.miners.efs import Efs
from tests.streams import RULE_KINDS, START, events, labelled, likeness, monitor, orders, replayed, story

BUSY, OLD = "load >= 60 and plan == 'free'", "age >= 45 and region == 'east'"


def confirmed(snapshot):
    return [rule for rule in snapshot.rules if rule.status == "confirmed"]


def test_a_steady_rule_is_a_candidate_then_announced_once():
    frame = labelled(orders(), (BUSY, 0.5))
    snapshots = replayed(frame)
    assert story(snapshots) == [("emerged", "r1")]
    assert [(rule.id, rule.status) for rule in snapshots[0].rules] == [("r1", "candidate")]
    (rule,) = confirmed(snapshots[-1])
    assert likeness(rule, frame, BUSY) > 0.95
    (_, event), *_ = events(snapshots)
    assert f"→ bad {event.after:.0%} of the time, against" in event.text


@pytest.mark.parametrize("seed", range(3))
def test_noise_raises_nothing(seed):
    assert story(replayed(labelled(orders(seed=seed), seed=seed))) == []


def test_one_change_of_rule_is_one_vanished_and_one_emerged():
    snapshots = replayed(labelled(orders(), (f"day < 15 and {BUSY}", 0.5), (f"day >= 15 and {OLD}", 0.6)))
    later = events(snapshots[15:], *RULE_KINDS)
    assert sorted((event.kind, event.rule) for _, event in later) == [("emerged", "r2"), ("vanished", "r1")]
    assert all(step <= 18 for step, _ in later)
    assert sum(rule.status == "vanished" for s in snapshots for rule in s.rules) == 1


@pytest.mark.parametrize("base", [0, 0.0005])
def test_a_rule_vanishes_when_its_class_stops_altogether(base):
    snapshots = replayed(labelled(orders(30), (f"day < 10 and {BUSY}", 0.5), base=base))
    # The whole stream's incident pauses it for a window, and another window shows nothing of it.
    assert story(snapshots, *RULE_KINDS) == [("emerged", "r1"), ("vanished", "r1")]
    assert [step for step, _ in events(snapshots, "spike")] == [11]


@pytest.mark.parametrize(
    ("query", "base", "rate", "outcome"),
    [(BUSY, 0.2, 0.6, "bad"), (BUSY, 0.45, 0.05, "good"), ("load >= 60", 0.1, 0.4, "bad")],
)
def test_one_change_is_one_alert_when_both_classes_are_watched(query, base, rate, outcome):
    snapshots = replayed(
        labelled(orders(per_day=1000), (f"8 <= day < 20 and {query}", rate), base=base), classes=None
    )
    assert [(event.kind, event.outcome) for _, event in events(snapshots, *RULE_KINDS)] == [
        ("emerged", outcome),
        ("vanished", outcome),
    ]
    assert {rule.outcome for rule in confirmed(snapshots[18])} == {"bad", "good"}


def test_unrelated_rules_of_two_classes_are_both_announced():
    frame = labelled(orders(8, 1500), ("load >= 85", 0.8), ("age < 30", 0.02), base=0.3)
    told = events(replayed(frame, classes=None), "emerged")
    assert sorted("load" in event.text for _, event in told) == [False, True]


def test_each_of_three_classes_has_its_range_of_one_column_announced():
    frame, rng = orders(8, 1000).drop(columns="day"), np.random.default_rng(0)
    usual = np.select([frame.load < 40, frame.load < 70], ["a", "b"], "c")
    frame["outcome"] = np.where(rng.random(len(frame)) < 0.8, usual, rng.choice(list("abc"), len(frame)))
    assert {event.outcome for _, event in events(replayed(frame, classes=None), "emerged")} == {*"abc"}


@pytest.mark.parametrize("values", [np.nan, [f"order-{k}" for k in range(1800)]])
def test_a_window_without_a_usable_column_says_so(values):
    last = replayed(labelled(orders(3))[["time", "outcome"]].assign(only=values))[-1]
    assert (last.rules, last.notices[-1]) == (
        (),
        'No rule for "bad": no column sets any of its records apart.',
    )


def test_a_rule_that_returns_has_its_old_id():
    snapshots = replayed(labelled(orders(36), (f"(day < 10 or day >= 24) and {BUSY}", 0.5)))
    assert story(snapshots, *RULE_KINDS) == [("emerged", "r1"), ("vanished", "r1"), ("emerged", "r1")]
    assert events(snapshots, "emerged")[-1][1].text.startswith("Back:")


@pytest.mark.parametrize(("rate", "kind"), [(0.8, "strengthened"), (0.27, "weakened"), (0.2, "weakened")])
def test_a_change_of_strength_is_told_once_with_both_rates(rate, kind):
    snapshots = replayed(labelled(orders(per_day=1200), (BUSY, 0.5), (f"day >= 15 and {BUSY}", rate)))
    assert story(snapshots, *RULE_KINDS) == [("emerged", "r1"), (kind, "r1")]
    event = events(snapshots, kind)[0][1]
    assert event.before == pytest.approx(0.5, abs=0.05)
    assert abs(event.after - rate) < abs(event.after - 0.5) + 0.05


@pytest.mark.parametrize("onset", [10.5, 10.75])
def test_a_rule_that_begins_within_a_step_is_not_then_told_as_stronger(onset):
    snapshots = replayed(labelled(orders(16, 1500), (f"day >= {onset} and plan == 'pro'", 0.7)))
    assert story(snapshots, *RULE_KINDS) == [("emerged", "r1")]
    assert events(snapshots, "emerged")[0][1].after == pytest.approx(0.7, abs=0.07)


def test_a_limit_that_moves_too_little_to_weaken_the_rule_is_followed_too():
    moved = "load >= 72 and plan == 'free'"
    frame = labelled(orders(26, 1200), (f"day < 12 and {BUSY}", 0.45), (moved, 0.45))
    snapshots = replayed(frame)
    assert story(snapshots, "emerged", "vanished") == [("emerged", "r1")]
    assert likeness(confirmed(snapshots[-1])[0], frame, moved) > 0.9


def test_a_moved_limit_is_a_change_under_the_same_id():
    frame = labelled(orders(per_day=1200), ("day < 15 and load >= 55", 0.45), ("load >= 75", 0.45))
    snapshots = replayed(frame)
    assert story(snapshots, "emerged", "vanished", "changed") == [("emerged", "r1"), ("changed", "r1")]
    assert likeness(confirmed(snapshots[-1])[0], frame, "load >= 75") > 0.95


@pytest.mark.parametrize("repeats", [2, 5])
def test_records_that_are_logged_several_times_give_no_spikes(repeats):
    frame, rng = labelled(orders(40)), np.random.default_rng(1)
    frame = frame.loc[frame.index.repeat(rng.geometric(1 / repeats, len(frame)))].reset_index(drop=True)
    frame["time"] += pd.to_timedelta(rng.integers(0, 60, len(frame)), unit="s")
    assert story(replayed(frame), "spike", "emerged") == []


def test_a_rule_that_comes_every_weekend_stops_paging_until_it_stays_away():
    frame = labelled(orders(84), (f"day < 49 and day % 7 >= 4 and {BUSY}", 0.6))
    told = events(replayed(frame, window="28d"), "emerged", "vanished")
    assert [event.kind for _, event in told] == ["emerged", "vanished"] * 2
    assert "comes and goes" in told[2][1].text
    assert told[3][0] > 53


def test_a_long_window_does_not_slow_an_alert():
    frame = labelled(orders(104, 400), ("day >= 100 and plan == 'pro'", 0.5))
    assert [step for step, _ in events(replayed(frame, window="200d"), "emerged")] == [102]


def test_slowly_wandering_columns_confirm_no_rule():
    frame, rng = orders(40, 1000), np.random.default_rng(0)

    def wander():
        walk = pd.Series(rng.normal(size=len(frame))).ewm(alpha=0.005).mean()
        return (walk / walk.std()).to_numpy()

    frame = frame.assign(load=wander(), size=wander(), age=wander())
    assert story(replayed(labelled(frame, base=1 / (1 + np.exp(2 - 0.6 * wander())))), "emerged") == []


def test_a_pinned_rule_is_tracked_and_the_search_looks_past_it():
    frame = labelled(orders(16, 1000), ("load >= 60", 0.4), (OLD, 0.6))
    snapshots = replayed(frame, pin=["LOAD >= 60"])
    pinned, mined = sorted(confirmed(snapshots[-1]), key=lambda rule: rule.id)
    assert (pinned.id, pinned.query, pinned.outcome) == ("p1", "load >= 60", "bad")
    assert likeness(mined, frame, OLD) > 0.9
    assert story(snapshots) == [("emerged", "r1")]


def test_a_pinned_rule_raises_events_when_it_starts_and_stops():
    snapshots = replayed(labelled(orders(), (f"10 <= day < 20 and {BUSY}", 0.5)), pin=[BUSY])
    assert story(snapshots, *RULE_KINDS) == [("emerged", "p1"), ("vanished", "p1")]
    assert [(rule.id, rule.status) for rule in snapshots[-1].rules if rule.pinned] == [("p1", "candidate")]


@pytest.mark.parametrize("mute", ["r1", "load >= 60", BUSY])
def test_a_muted_rule_is_shown_but_raises_nothing(mute):
    snapshots = replayed(labelled(orders(8), (BUSY, 0.5)), mute=[mute])
    assert story(snapshots) == []
    assert [rule.muted for rule in confirmed(snapshots[-1])] == [True]


@pytest.mark.parametrize("mute", ["plan is free", "plan is free -> bad", "plan is not free -> good"])
def test_a_muted_rule_does_not_page_from_the_other_side(mute):
    assert story(replayed(labelled(orders(8), ("plan == 'free'", 0.5)), classes=None, mute=[mute])) == []


def test_a_warm_up_learns_the_standing_rules_in_silence():
    frame = labelled(orders(), (BUSY, 0.5), (f"day >= 20 and {OLD}", 0.6))
    watcher = monitor()
    watcher.warm_up(frame[:6000])
    snapshots = list(watcher.replay(frame[6000:]))
    assert snapshots[0].step == 11
    assert [rule.id for rule in confirmed(snapshots[0])] == ["r1"]
    assert story(snapshots, *RULE_KINDS) == [("emerged", "r2")]


def test_several_miners_tell_one_change_once():
    frame = labelled(orders(8), (BUSY, 0.5))
    snapshots = replayed(frame, algorithm=["efs", "exhaustive"], settings={"exhaustive": {"rules": 1}})
    assert {rule.algorithm for rule in confirmed(snapshots[-1])} == {"efs", "exhaustive"}
    assert len(story(snapshots, "emerged")) == 1


def test_a_small_window_finds_a_strong_rule_or_says_why_not():
    frame = labelled(orders(5).drop(columns="time"), ("load >= 70", 0.6))
    last = replayed(frame, time=None, window=500, every=None)[-1]
    assert [likeness(rule, frame, "load >= 70") > 0.9 for rule in confirmed(last)] == [True]
    noise = replayed(labelled(orders(1)), window=500, every=None)[-1]
    assert noise.notices[0].startswith('No rule for "bad" in 475 records. The closest was')


def test_an_unreadable_or_misplaced_pin_is_refused():
    with pytest.raises(InputError, match="Can't read the rule"):
        Monitor("outcome", window=100, pin=["load >>= 3"])
    with pytest.raises(InputError, match='Did you mean "load"'):
        replayed(labelled(orders(2)), pin=["lod >= 3"])


def test_a_steady_stream_is_searched_once_a_window_and_a_new_rule_at_once(monkeypatch):
    searched, update = [], Efs.update

    def noted(self, task, *rest):
        searched.append(int(task.table.time[-1] - START.value // 1000) // 86_400_000_000)
        return update(self, task, *rest)

    monkeypatch.setattr(Efs, "update", noted)
    frame = labelled(orders(48), ("load >= 70", 0.4), ("day >= 45 and region == 'east'", 0.6))
    snapshots = replayed(frame, window="8d")
    assert sum(20 <= day < 44 for day in searched) <= 5
    assert "region is east" in [rule.brief for rule in snapshots[45].rules]


def test_a_step_without_a_search_still_says_why_there_is_no_rule():
    snapshots = replayed(labelled(orders(20)), window="8d")
    assert all(s.rules or any(n.startswith("No rule for") for n in s.notices) for s in snapshots)
