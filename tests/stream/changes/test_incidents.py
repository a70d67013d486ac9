"""One alert for each change in a class's rate, one word when it is over, and none for anything else."""

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Monitor
from tests.streams import as_json, events, failing, monitor, paged, replayed, requests, segment

HOURLY = {"window": "8h", "every": "1h"}


def told(frame, **settings):
    return [(step, event.kind, segment(event)) for step, event in paged(frame, **settings)]


@pytest.mark.parametrize(
    ("hours", "start"), [(14, 10), (5, 2), (125, 122)], ids=["usual", "first day", "Saturday"]
)
def test_a_total_outage_is_told_in_its_first_step_and_names_no_segment(hours, start):
    assert told(failing(requests(hours, 200), (f"hour >= {start}", 1.0))) == [(start + 1, "spike", "")]


def test_an_alert_says_what_how_much_since_when_and_what_it_costs():
    frame = failing(requests(18), ("14 <= hour < 16 and region == 'us' and device == 'web'", 0.6))
    (_, alert), (step, end) = paged(frame)
    inside = frame[(frame.time.dt.hour == 14) & (frame.region == "us") & (frame.device == "web")]
    rate = (inside.outcome == "bad").mean()
    assert alert.after == pytest.approx(rate)
    assert alert.before == pytest.approx(0.05, abs=0.02)
    assert alert.excess == pytest.approx((rate - alert.before) * len(inside))
    assert alert.text == (
        f"Up since 2024-01-01 14:00: device is web and region is us → bad {rate:.0%}, usually "
        f"{alert.before:.1%} ({alert.excess:.0f} more cases so far). Elsewhere is as usual."
    )
    keys = ("level", "incident", "since", "direction", "metric", "class")
    assert [alert.to_dict()[key] for key in keys] == [
        "alert",
        "i1",
        "2024-01-01T14:00:00",
        "up",
        "outcome",
        "bad",
    ]
    assert (step, end.kind, end.level, end.incident, end.reason) == (
        17,
        "recovered",
        "resolved",
        "i1",
        "back",
    )


def test_a_change_within_a_long_step_is_dated_within_it():
    frame = failing(requests(24 * 8, 40), ("24 * 7 + 15 <= hour and region == 'eu'", 0.9))
    ((_, alert),) = paged(frame, window="4d", every="1d")
    assert abs(pd.Timestamp(alert.since) - pd.Timestamp("2024-01-08 15:00")) < pd.Timedelta("30min")


def test_an_outage_during_a_smaller_incident_is_a_second_word_on_it():
    frame = failing(requests(26), ("hour >= 12", 0.15), ("hour >= 22", 1.0))
    (_, first), (step, worse) = paged(frame, window="24h")
    assert (step, worse.kind, worse.incident) == (23, "spike", first.incident)
    assert worse.text.startswith("Further up")


def test_an_outage_says_nothing_of_a_standing_rule():
    frame = failing(requests(18), ("region == 'eu'", 0.25), ("12 <= hour < 15", 0.6))
    kinds = [(event.kind, segment(event)) for _, event in events(replayed(frame, **HOURLY))]
    assert kinds == [("emerged", ""), ("spike", ""), ("recovered", "")]


@pytest.mark.parametrize(("before", "after", "size"), [(0.009, 0.017, 3000), (0.056, 0.045, 20_000)])
def test_a_small_lasting_change_is_told_within_a_few_steps(before, after, size):
    frame = failing(requests(29, size)[["time", "hour", "region"]], ("hour >= 24", after), base=before)
    ((_, alert),) = paged(frame, window="24h")
    assert (segment(alert), alert.direction) == ("", "up" if after > before else "down")


def test_a_bad_release_is_told_in_its_first_step_and_resolved_when_it_is_rolled_back():
    frame = requests(22)
    frame.loc[frame.hour.between(12, 16, "left") & (frame.index % 5 == 0), "version"] = "v2"
    (step, *alert), (later, *end) = told(failing(frame, ("version == 'v2'", 1.0)), window="24h")
    assert (step, alert, end) == (13, ["spike", "version is v2"], ["recovered", "version is v2"])
    assert later <= 18


def test_a_segment_that_was_always_a_little_worse_is_told_when_it_gets_much_worse():
    frame = failing(requests(14), ("region == 'asia'", 0.08), ("region == 'asia' and hour >= 12", 0.51))
    assert told(frame) == [(13, "spike", "region is asia")]


def test_a_limit_on_a_number_is_found_at_a_round_value():
    assert told(failing(requests(14), ("hour >= 12 and size >= 20", 0.7))) == [(13, "spike", "size ≥ 20")]


@pytest.mark.parametrize("base", [0, 0.0005])
def test_an_outage_on_a_stream_without_errors_is_told(base):
    frame = failing(requests(14), ("hour >= 12 and region == 'asia'", 0.5), base=base)
    assert told(frame) == [(13, "spike", "region is asia")]


def test_a_difference_that_was_there_all_along_is_info():
    snapshots = replayed(failing(requests(30), ("region == 'asia'", 0.11)), window="24h", every="1h")
    assert [(event.kind, event.level) for _, event in events(snapshots)] == [("emerged", "info")]


def test_two_changes_at_once_are_two_incidents():
    frame = failing(
        requests(22),
        ("12 <= hour < 15 and region == 'asia'", 0.6),
        ("12 <= hour < 19 and device == 'ios'", 0.6),
    )
    ends = {
        segment(event): (step, event.incident) for step, event in paged(frame) if event.kind == "recovered"
    }
    assert len(paged(frame)) == 4
    assert (ends["region is asia"][0], ends["device is ios"][0]) == (16, 20)
    assert ends["region is asia"][1] != ends["device is ios"][1]


def test_a_moderate_change_is_the_new_normal_after_a_week_and_its_rule_is_info_within_it():
    frame = failing(requests(190, 1000), ("hour >= 12 and region == 'eu'", 0.23), base=0.1)
    snapshots = replayed(frame, **HOURLY)
    said = [(event.kind, event.incident, event.reason) for _, event in events(snapshots)]
    assert said == [("spike", "i1", None), ("emerged", "i1", None), ("recovered", "i1", "new normal")]
    assert events(snapshots)[1][1].level == "info"
    assert events(snapshots)[2][0] == 13 + 7 * 24


def test_a_large_change_never_becomes_the_new_normal():
    snapshots = replayed(failing(requests(200), ("hour >= 12 and region == 'eu'", 0.5)), **HOURLY)
    assert [event.kind for _, event in events(snapshots)] == ["spike", "emerged"]
    assert [s.step for s in snapshots if s.incidents] == list(range(13, 201))


def test_an_open_incident_of_one_class_hides_no_rise_of_another():
    frame, chance = requests(40, 1000), np.random.default_rng(1).random(40_000)
    slow, failed = np.where(frame.hour >= 12, 0.3, 0.03), np.where(frame.hour >= 36, 0.2, 0.02)
    frame["outcome"] = np.select([chance < slow, chance > 1 - failed], ["slow", "failed"], "good")
    found = paged(frame.drop(columns="hour"), classes=None)
    assert [(step, event.outcome) for step, event in found] == [(13, "slow"), (37, "failed")]


def test_a_new_normal_is_not_told_again_as_a_wider_segment():
    frame = failing(
        requests(200, 2000), ("hour >= 24 and region == 'eu' and device == 'web'", 0.23), base=0.1
    )
    assert [kind for _, kind, _ in told(frame, window="4h")] == ["spike", "recovered"]


def test_a_new_normal_of_one_segment_leaves_the_others_their_past():
    lasting = "hour >= 8 and region == 'asia'", 0.23
    frame = failing(requests(190, 1500), lasting, base=0.1)
    watcher = monitor(window="4h", every="1h", search_every=10_000)
    assert [event.reason for _, event in events(watcher.replay(frame))] == [None, "new normal"]
    frame = failing(requests(190, 1500), lasting, ("hour >= 179 and region == 'us'", 0.23), base=0.1)
    assert (180, "spike", "region is us") in told(frame, window="4h")


def test_an_incident_is_narrowed_when_more_steps_show_where_it_lies():
    frame = failing(
        requests(20, 800),
        ("12 <= hour < 13 and region == 'eu'", 0.3),
        ("13 <= hour < 18 and region == 'eu' and device == 'web'", 0.5),
    )
    assert [each[1:] for each in told(frame, window="24h")] == [
        ("spike", "region is eu"),
        ("recovered", "device is web and region is eu"),
    ]


def test_a_minor_incident_pages_only_when_the_large_one_is_over():
    frame = requests(22, 2000)
    frame["shop"] = np.where((frame.index % 50 == 0) & (frame.region != "eu"), "small", "other")
    frame = failing(
        frame, ("12 <= hour < 16 and region == 'eu'", 0.9), ("hour >= 13 and shop == 'small'", 0.9)
    )
    snapshots = replayed(frame, window="24h", every="1h", search_every=10_000)
    assert len(snapshots[14].incidents) == 2
    assert [(step, event.kind, segment(event)) for step, event in events(snapshots)] == [
        (13, "spike", "region is eu"),
        (17, "recovered", "region is eu"),
        (17, "spike", "shop is small"),
    ]


def test_a_large_fall_holds_back_no_small_outage():
    frame = requests(16, 2000)
    frame["shop"] = np.where((frame.index % 50 == 0) & (frame.region != "eu"), "small", "other")
    frame = failing(frame, ("hour < 12 and region == 'eu'", 0.9), ("hour >= 13 and shop == 'small'", 0.9))
    assert told(frame, window="24h") == [(13, "spike", "region is eu"), (14, "spike", "shop is small")]


def test_a_change_in_nearly_every_record_names_no_segment():
    frame = failing(requests(14, 2000), ("hour >= 12 and region != 'africa'", 0.3))
    assert told(frame) == [(13, "spike", "")]


def test_a_flapping_segment_is_one_incident():
    frame = failing(
        requests(1, 24_000), ("hour >= 0.34 and hour < 0.6 and hour * 60 % 2 >= 1 and region == 'eu'", 0.5)
    )
    assert [kind for _, kind, _ in told(frame, window="30min", every="1min")] == ["spike", "recovered"]


def test_the_same_outage_a_day_or_a_week_later_is_told_again():
    frame = failing(
        requests(24 * 9, 60), ("hour % 24 >= 14 and hour % 24 < 15 and hour // 24 in [1, 2, 8]", 1.0)
    )
    assert [step % 24 for step, kind, _ in told(frame) if kind == "spike"] == [15] * 3


def test_classes_that_mirror_each_other_share_an_incident():
    frame = failing(requests(14), ("hour >= 12 and region == 'eu'", 0.5))
    frame.loc[(frame.outcome == "good") & (frame.index % 4 == 0), "outcome"] = "slow"
    assert [(event.outcome, segment(event)) for _, event in paged(frame, classes=None)] == [
        ("bad", "region is eu")
    ]


def test_a_tumbling_window_has_a_past_too():
    assert told(failing(requests(8), ("hour >= 7", 0.5)), window="1h") == [(8, "spike", "")]


@pytest.mark.parametrize(("direction", "kinds"), [("up", ["up", "volume"]), ("down", ["down", "volume"])])
def test_the_direction_governs_the_target_and_never_the_volume(direction, kinds):
    frame = failing(requests(30), ("10 <= hour < 12", 0.8), ("18 <= hour < 20", 0.02), base=0.3)
    frame = frame[(frame.time.dt.day == 1) | (frame.time.dt.hour != 2) | (frame.index % 20 == 0)]
    alerts = [event for _, event in paged(frame, direction=direction) if event.level == "alert"]
    assert ["volume" if event.metric == "count()" else event.direction for event in alerts] == kinds
    with pytest.raises(InputError, match="direction"):
        monitor(direction="sideways")


@pytest.mark.parametrize("mute", ["i1", "region is eu"])
def test_a_muted_incident_is_listed_and_raises_nothing(mute):
    frame = failing(requests(20), ("12 <= hour < 15 and region == 'eu' and device == 'ios'", 0.7))
    snapshots = replayed(frame, **HOURLY, mute=[mute], search_every=10_000)
    assert events(snapshots) == []
    assert [each["muted"] for each in snapshots[13].incidents] == [True]


def test_a_muted_segment_hides_no_outage_of_the_whole_stream():
    assert told(failing(requests(14), ("hour >= 12", 0.9)), mute=["region is not africa"]) == [
        (13, "spike", "")
    ]


def test_an_incident_that_is_muted_after_its_alert_is_still_resolved():
    frame, watcher = failing(requests(20), ("12 <= hour < 15", 0.7)), monitor(**HOURLY)
    snapshots = watcher.update_many(frame[:5600])
    watcher.retune(mute=["i1"])
    snapshots += watcher.replay(frame[5600:])
    assert [event.kind for _, event in events(snapshots)] == ["spike", "recovered"]


def test_a_pinned_segment_is_told_of_a_smaller_change():
    frame = failing(requests(15), ("hour >= 12 and region == 'africa' and device == 'ios'", 0.24))
    pinned = told(frame, pin=["region is africa and device is ios"])
    assert [each[1:] for each in pinned] == [("spike", "region is africa and device is ios")]
    assert all(step > pinned[0][0] for step, _, _ in told(frame))


def test_an_incident_that_began_in_the_warm_up_is_told_afterwards():
    frame, watcher = failing(requests(18), ("hour >= 12", 0.7)), monitor(**HOURLY)
    watcher.warm_up(frame[:6000])
    assert [(step, event.kind) for step, event in events(watcher.replay(frame[6000:]))] == [(16, "spike")]


def test_a_stop_during_an_incident_changes_nothing():
    frame = failing(requests(20), ("12 <= hour < 16 and region == 'eu'", 0.5))
    watcher, snapshots = monitor(**HOURLY), []
    for start in range(0, len(frame), 900):
        snapshots += watcher.update_many(frame[start : start + 900])
        watcher = Monitor.from_bytes(watcher.to_bytes())
    assert as_json(snapshots + watcher.flush()) == as_json(replayed(frame, **HOURLY))


@pytest.mark.parametrize("repeats", [1, 4])
def test_noise_raises_no_alert_even_if_records_repeat(repeats):
    frame, rng = failing(requests(60, 200)), np.random.default_rng(1)
    frame = frame.loc[frame.index.repeat(rng.geometric(1 / repeats, len(frame)))]
    assert told(frame) == []


def test_an_incident_of_one_segment_says_nothing_of_another_one_s_rule():
    frame = failing(
        requests(22, 1500), ("region == 'eu'", 0.15), ("12 <= hour < 17 and device == 'web'", 0.7)
    )
    snapshots = replayed(frame, **HOURLY)
    assert [event.kind for _, event in events(snapshots) if event.rule == "r1"] == ["emerged"]
    assert snapshots[-1].rules[0].brief == "region is eu"
