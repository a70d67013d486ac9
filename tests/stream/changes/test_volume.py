"""Volume and shares: falls and floods are told; cycles, versions, sensors and counters are not."""

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor, read
from tests.streams import START, events, failing, paged, replayed, requests, segment

SHARES = {"target": None, "classes": None}


def told(frame, **settings):
    frame = frame.drop(columns="hour", errors="ignore")
    return [(step, event.kind, segment(event)) for step, event in paged(frame, **settings)]


def thinned(frame, kept):
    """With each record kept at a chance that may depend on its `hour`."""
    return frame[np.random.default_rng(2).random(len(frame)) < frame.eval(kept)]


def test_every_monitor_with_a_time_tells_a_fall_in_its_volume():
    frame = failing(thinned(requests(18), "1 - 0.95 * (12 <= hour < 15)"))
    (step, alert), (later, _) = paged(frame)
    assert (step, later, alert.metric, alert.direction, alert.conditions) == (13, 16, "count()", "down", ())
    assert alert.after == (frame.time.dt.hour == 12).sum()
    assert alert.before == pytest.approx(400, rel=0.02)


def test_a_stream_that_stops_for_some_steps_is_told_when_they_close():
    assert told(failing(thinned(requests(24), "hour < 12 or hour >= 18"))) == [
        (13, "spike", ""),
        (19, "recovered", ""),
    ]


@pytest.mark.parametrize("target", [None, "count()", "sum(size)"])
def test_a_segment_that_stops_altogether_is_named(target):
    frame = thinned(requests(18), "not (region == 'asia' and 12 <= hour < 15)")
    expected = [(13, "spike", "region is asia"), (16, "recovered", "region is asia")]
    assert told(frame, target=target, classes=None) == expected


def test_the_segment_that_gains_what_another_loses_is_the_same_incident():
    frame = requests(16)
    frame.loc[(frame.hour >= 12) & (frame.region == "eu"), "region"] = "africa"
    assert len(told(frame, **SHARES)) == 1


def test_days_and_weekends_are_no_alert_once_seen_and_hide_no_fall():
    frame = requests(24 * 16, 300)[["time", "hour", "region"]]
    cycle = "(0.55 + 0.45 * sin((hour + 8 * (region == 'eu')) * 0.2618)) * (1 - 0.6 * (hour % 168 >= 120))"
    alerts = told(thinned(frame, f"{cycle} * (1 - 0.8 * (350 <= hour < 353))"), **SHARES)
    assert [each for each in alerts if each[0] > 24 * 8] == [(351, "spike", ""), (354, "recovered", "")]
    assert sum(kind == "spike" for _, kind, _ in alerts) <= 3


@pytest.mark.parametrize("column", ["version", "pod"])
def test_values_that_replace_each_other_are_no_alert(column):
    frame, rng = requests(60), np.random.default_rng(1)
    turns = {
        "version": (frame.hour + rng.uniform(0, 6, len(frame))) // 24,
        "pod": frame.hour // 5 + rng.integers(0, 10, len(frame)),
    }
    frame[column] = [f"n{k:.0f}" for k in turns[column]]
    assert events(replayed(frame.drop(columns="hour"), **SHARES, window="8h", every="1h")) == []


def test_a_new_value_that_replaces_none_is_told():
    frame = requests(14)
    frame.loc[(frame.hour >= 12) & (frame.index % 5 == 0), "device"] = "bot"
    assert told(frame, **SHARES) == [(13, "spike", "device is bot")]


def test_sensors_that_wander_and_counters_that_grow_are_no_alert():
    rng, size = np.random.default_rng(0), 84 * 120
    walks = pd.DataFrame(rng.normal(size=(size, 8))).ewm(alpha=0.002).mean() + rng.normal(0, 0.01, (size, 8))
    frame = walks.add_prefix("s").assign(
        total=rng.poisson(0.02, size).cumsum(), time=START + pd.to_timedelta(range(size), "s")
    )
    snapshots = list(Monitor(time="time", window="20min", every="2min").replay(frame))
    assert [
        event for _, event in events(snapshots) if event.kind != "drift" or "total" in event.columns
    ] == []


def test_a_partial_last_step_is_marked_and_raises_no_fall_and_no_drift():
    frame = requests(24 * 30, 30).assign(shift=lambda f: np.where(f.hour % 24 < 8, "night", "day"))
    *whole, last = replayed(failing(frame[frame.hour < 24 * 28 + 6]), window="28d", every="7d")
    assert (last.partial, last.events, last.last_record) == (True, (), "2024-01-29T05:58:00")
    assert not any("partial" in snapshot.to_dict() for snapshot in whole)


def test_records_that_move_to_another_segment_leave_the_usual_figure_as_it_was():
    frame = requests(14)
    frame.loc[(frame.hour >= 12) & (frame.region != "eu"), "region"] = "unknown"
    alerts = [event for _, event in paged(frame.drop(columns="hour"), **SHARES)]
    assert alerts
    assert all(event.conditions and event.before < 400 for event in alerts)


def test_a_stream_that_resumes_after_more_than_a_window_has_recovered():
    frame = requests(40, 60)
    assert [kind for _, kind, _ in told(frame[~frame.hour.between(14, 27.8)], **SHARES)] == [
        "spike",
        "recovered",
    ]


def test_a_sensor_with_a_daily_swing_raises_no_alert_when_the_weather_turns():
    rng, hours = np.random.default_rng(0), np.arange(24 * 40)
    swing = 10 * np.sin(hours * np.pi / 12) + rng.normal(0, 1, len(hours))
    frame = pd.DataFrame(
        {"time": START + pd.to_timedelta(hours, unit="h"), "heat": swing + 25 * (hours > 700)}
    )
    assert told(frame, **SHARES, window="7d", every="1d") == []


def test_sensors_that_drop_out_are_told_and_are_no_fall_in_volume(shared):
    frame = read(shared / "data/files/air_quality/AirQualityUCI.csv")[: 24 * 70]
    alerts = paged(frame.mask(frame.eq(-200)), **SHARES, time="Date", window="7d", every="1d")
    assert alerts
    assert all(segment(event).endswith("is missing") for _, event in alerts)
