"""Late, tied and mistyped times, gaps, zones and keys."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Monitor, RecordError
from tests.streams import as_json, labelled, monitor, orders, replayed


def hourly(first, last, **more):
    times = pd.date_range(first, last, freq="h", inclusive="left", **more)
    return [{"time": t, "x": k % 5, "outcome": "good" if k % 3 else "bad"} for k, t in enumerate(times)]


def fed(records, **settings):
    watcher = monitor(**{"window": "2d"} | settings)
    return [snapshot for record in records for snapshot in watcher.update(record)] + watcher.flush()


def sizes(snapshots):
    return [(snapshot.step, snapshot.records) for snapshot in snapshots]


def test_records_with_one_time_all_count():
    assert sizes(fed(hourly("2024-01-01", "2024-01-01 01:00") * 2)) == [(1, 2)]


def test_steps_start_at_midnight_and_every_defaults_to_a_quarter():
    snapshots = fed(hourly("2024-01-01 15:00", "2024-01-03"), window="4d", every=None)
    assert [(s.start, s.end, s.records) for s in snapshots] == [
        ("2023-12-29T00:00:00", "2024-01-02T00:00:00", 9),
        ("2023-12-30T00:00:00", "2024-01-03T00:00:00", 33),
    ]


def test_an_origin_places_the_steps():
    snapshots = fed(hourly("2024-01-03", "2024-01-04"), origin="2024-01-01 06:00")
    assert [(s.step, s.end) for s in snapshots] == [(2, "2024-01-03T06:00:00"), (3, "2024-01-04T06:00:00")]


def test_a_late_record_joins_its_window_or_is_counted_as_set_aside():
    records = hourly("2024-01-01", "2024-01-05")
    late, too_late = records[50], records[2]
    snapshots = fed([*records[:80], late, too_late, *records[80:]])
    assert sizes(snapshots) == [(1, 24), (2, 48), (3, 48), (4, 49)]
    assert [s.set_aside for s in snapshots] == [{}, {}, {}, {"too late for the window": 1}]
    assert (
        "Earlier snapshots lack 1 record that came late, from 2024-01-03 02:00 on" in snapshots[3].notices[-1]
    )


def test_a_step_waits_for_the_lateness():
    records = hourly("2024-01-01", "2024-01-03")
    records.insert(26, records.pop(23))
    assert sizes(fed(records))[0] == (1, 23)
    assert sizes(fed(records, lateness="4h"))[0] == (1, 24)


@pytest.mark.parametrize("position", [0, 1, 40, 95])
def test_one_mistyped_year_does_not_flush_the_window(position):
    records = hourly("2024-01-01", "2024-01-05")
    wrong = records[position] | {"time": pd.Timestamp("2042-01-02")}
    snapshots = fed([*records[:position], wrong, *records[position:]])
    assert sizes(snapshots) == sizes(fed(records))
    assert [s.set_aside for s in snapshots if s.set_aside] == [{"far ahead of the other records": 1}]


def test_a_mistyped_year_in_a_table_is_set_aside_and_reported():
    frame = pd.DataFrame(hourly("2024-01-01", "2024-01-05"))
    frame.loc[30, "time"] = pd.Timestamp("2042-01-02")
    snapshots = replayed(frame, window="2d")
    assert sizes(snapshots) == [(1, 24), (2, 47), (3, 47), (4, 48)]
    assert snapshots[-1].set_aside == {"far ahead of the other records": 1}


def test_a_long_gap_loses_nothing_and_skips_its_steps():
    snapshots = fed(hourly("2024-01-01", "2024-01-03") + hourly("2034-01-01", "2034-01-02"))
    assert [size for size in sizes(snapshots) if size[1]] == [(1, 24), (2, 48), (3, 24), (3654, 24)]
    assert len(snapshots) < 10
    assert [event.metric for event in snapshots[2].events] == ["count()"]
    assert not any(snapshot.set_aside for snapshot in snapshots)


def test_a_stream_with_a_record_now_and_then_loses_none():
    records = hourly("2024-01-01", "2024-06-01")[:: 24 * 9]
    assert [snapshot.records for snapshot in fed(records)] == [1] * len(records)


def test_advance_closes_a_quiet_step_once():
    watcher = monitor()
    assert watcher.update_many(hourly("2024-01-01", "2024-01-02")) == []
    assert sizes(watcher.advance("2024-01-02 00:05")) == [(1, 24)]
    assert watcher.advance("2024-01-04") == watcher.flush() == []


@pytest.mark.parametrize(("first", "hours"), [("2022-03-11", 23), ("2022-11-04", 25)])
def test_daily_steps_follow_the_calendar_across_a_clock_change(first, hours):
    days = pd.date_range(first, periods=6, tz="US/Pacific")
    records = [r | {"time": r["time"].tz_convert("UTC")} for r in hourly(days[0], days[-1])]
    snapshots = fed(records, window="1d", timezone="US/Pacific")
    assert [snapshot.end for snapshot in snapshots] == [day.isoformat() for day in days[1:]]
    assert [snapshot.records for snapshot in snapshots] == [24, 24, hours, 24, 24]


def test_times_keep_their_offset_and_epoch_numbers_are_utc():
    records = hourly("2024-01-01T00:00+02:00", "2024-01-02T00:00+02:00")
    assert [s.end for s in fed(records)] == ["2024-01-02T00:00:00+02:00"]
    for written in (float, str):
        epochs = [record | {"time": written(record["time"].timestamp())} for record in records]
        assert [s.end for s in fed(epochs, timezone="Europe/Athens")] == ["2024-01-02T00:00:00+02:00"]


def test_odd_values_in_lone_records_lose_none():
    odd = ["a\ud83d", 10**400, [1, 2], {"a": 1}, b"raw", float("inf"), pd.NA, True]
    records = hourly("2024-01-01", "2024-01-04")
    records[40:48] = [
        record | {"x": value, 7: value} for record, value in zip(records[40:], odd, strict=False)
    ]
    assert sizes(fed(records)) == [(1, 24), (2, 48), (3, 48)]


def test_the_calendar_gives_the_hour_as_a_feature():
    frame = labelled(orders(40, 300), ("day % 1 >= 0.75", 0.6))
    last = replayed(frame, window="20d", every="5d", calendar=True)[-1]
    assert [(rule.query, rule.status) for rule in last.rules] == [("hour >= 17.5", "confirmed")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": None}, "time is missing"),
        ({"time": "yesterday"}, 'Can\'t read "yesterday"'),
        ({"time": "03/04/2024"}, "day or its month first"),
        ({"time": "2024-01-02T10:00:00+01:00"}, "offset"),
        ({"shop": "third"}, "more than 2 different values"),
    ],
)
def test_a_refused_record_leaves_the_monitor_as_it_was(change, message):
    records = [record | {"shop": record["x"] % 2} for record in hourly("2024-01-01", "2024-01-03")]
    watcher = monitor(by="shop", max_keys=2)
    watcher.update_many(records[:30])
    before, bad = watcher.to_bytes(), records[31] | {"new": 1, "outcome": "other"} | change
    for take, given in (
        (watcher.update, bad),
        (watcher.check, bad),
        (watcher.update_many, [records[30], bad]),
    ):
        with pytest.raises(RecordError, match=message):
            take(given)
        assert watcher.to_bytes() == before


def test_each_key_has_its_own_rules_on_shared_steps():
    frame = labelled(orders(12, 1500), ("plan == 'team' and load >= 60", 0.6))
    frame = frame[(frame.plan != "pro") | (frame.time >= "2024-01-04 13:00")]
    snapshots = replayed(frame, by="plan", every="2d")
    assert {s.key for s in snapshots for rule in s.rules if rule.status == "confirmed"} == {"team"}
    assert len({(s.step, s.end) for s in snapshots}) == 6
    alone = replayed(frame[frame.plan == "pro"], by="plan", every="2d", origin="2024-01-01")
    # The drift table is of all keys together.
    own = (s for s in snapshots if s.key == "pro")
    assert as_json(replace(s, drift=None) for s in alone) == as_json(replace(s, drift=None) for s in own)


def test_the_limit_on_keys_can_be_raised_without_losing_state():
    watcher = monitor(by="x", max_keys=2)
    first, second, third = hourly("2024-01-01", "2024-01-01 03:00")
    watcher.update_many([first, second])
    with pytest.raises(InputError, match="at least 2"):
        watcher.retune(max_keys=1)
    watcher.retune(max_keys=3)
    watcher = Monitor.from_bytes(watcher.to_bytes())
    watcher.update(third)
    assert [snapshot.key for snapshot in watcher.flush()] == ["0", "1", "2"]


def test_windows_without_a_target_or_with_one_class_say_so():
    frame = labelled(orders(9, 100))
    frame["outcome"] = np.select([frame.index < 300, frame.index < 600], [None, "good"], frame.outcome)
    empty, single, mixed = replayed(frame, window="3d", every="3d")
    assert (empty.records, empty.rules, single.rules) == (300, (), ())
    assert "has no value" in empty.notices[0]
    assert 'only the class "good"' in single.notices[0]
    assert set(mixed.classes) == {"bad", "good"}
