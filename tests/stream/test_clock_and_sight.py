"""Backfills, wrong dates, renamed classes and refusals: the monitor goes on, or says that it can't see."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from tests.service.harness import FILE_SOURCE, MONITOR, append, configure, orders, run_once, stored
from tests.stream.traffic import HOUR, START, YEAR, fed, hours, monitor, requests, set_aside, sizes, told
from tests.streams import as_json


def with_backfill(frame, old, hour):
    at = int((hours(frame) < hour).sum())
    return pd.concat([frame[:at], old, frame[at:]], ignore_index=True)


@pytest.mark.parametrize("by", [None, "region"])
@pytest.mark.parametrize("hour", [12, 12.4])
def test_month_old_steps_between_live_ones_are_set_aside_and_page_nobody(hour, by):
    frame, old = requests(20), requests(6, seed=1)
    snapshots = fed(with_backfill(frame, old.assign(time=old.time - 720 * HOUR), hour), by=by)
    assert sizes(snapshots) == sizes(fed(frame, by=by))
    assert (set_aside(snapshots), told(snapshots)) == ({"too late for the window": len(old)}, [])


def test_a_backfill_that_takes_three_steps_pages_nobody():
    frame = spoilt = requests(20)
    old = requests(3, seed=1).assign(time=lambda f: f.time - 720 * HOUR)
    for hour in (14.5, 13.5, 12.5):
        spoilt = pd.concat([spoilt[: (at := int((hours(frame) < hour).sum()))], old, spoilt[at:]])
    snapshots = fed(spoilt)
    assert (sizes(snapshots), told(snapshots)) == (sizes(fed(frame)), [])


@pytest.mark.parametrize("reason", ["refused", "too late for the window"])
def test_floods_of_unusable_records_leave_the_clock_with_the_live_ones(reason):
    frame, watcher, snapshots = requests(20), monitor(), []
    for first, stop in pairwise([0, *np.arange(10.2, 13, 0.4)]):
        snapshots += watcher.update_many(frame[hours(frame).between(first, stop, "left")])
        flood = frame[: len(frame) // 5].assign(time=START - YEAR)
        snapshots += watcher.note_refused(len(flood)) if reason == "refused" else watcher.update_many(flood)
    snapshots += watcher.update_many(frame[hours(frame) >= stop]) + watcher.flush()
    clean = fed(frame)[-1]
    assert (snapshots[-1].end, snapshots[-1].records) == (clean.end, clean.records)
    assert set(set_aside(snapshots)) == {reason}
    assert [event.kind for _, _, event in told(snapshots)] == ["silent"]


@pytest.mark.parametrize("by", [None, "region"])
def test_a_backfill_inside_the_window_is_counted_and_pages_nobody(by):
    frame, old = requests(30, fails="hour >= 26"), requests(6, seed=1, fails="1 <= hour < 3")
    snapshots = fed(with_backfill(frame, old.assign(time=old.time + 14 * HOUR), 20.4), by=by, window="12h")
    assert sum(each.records for each in snapshots if each.step == 21 and not each.all_keys) == len(
        frame[hours(frame).between(9, 21)]
    ) + len(old)
    assert [hour for hour, _, _ in told(snapshots)] == [27]


@pytest.mark.parametrize("count", [32, 500])
def test_records_from_the_future_change_nothing_else_while_outcomes_wait(count):
    frame = requests(30).assign(id=lambda f: f.index.astype(str))
    outcomes = frame[["id", "status"]].assign(time=frame.time + 3 * HOUR)
    stream = pd.concat([frame.drop(columns="status"), outcomes]).sort_values("time", kind="stable")
    wrong = frame[4000 : 4000 + count].drop(columns="status").assign(id=lambda f: f.id + "x")
    at = int((stream.time < wrong.time.iloc[0]).sum())
    spoilt = pd.concat([stream[:at], wrong.assign(time=wrong.time + 10 * YEAR), stream[at:]])
    clean, found = (fed(each, id="id", wait="6h") for each in (stream, spoilt))
    assert [(s.end, s.classes, s.outcomes["unmatched"]) for s in found] == [
        (s.end, s.classes, 0) for s in clean
    ]
    assert told(found) == []
    assert set_aside(found) == {"far ahead of the other records": count}


@pytest.mark.parametrize("hour", [10, 10.3])
def test_a_renamed_class_is_one_alert_until_the_monitor_is_told(hour):
    frame = requests(24, 1000, fails="hour >= 20")
    frame["status"] = frame.status.mask((frame.status == "fail") & (hours(frame) >= hour), "failed")
    watcher = monitor()
    snapshots = watcher.update_many(frame[hours(frame) < 16.1])
    alerts = [event for _, _, event in told(snapshots) if event.kind == "silent"]
    assert [(event.reason, '"fail" is gone, and "failed" has come' in event.text) for event in alerts] == [
        ("class gone", True)
    ]
    assert (len(told(snapshots)), told(snapshots, "recovered", "resumed")) == (1, [])
    watcher = Monitor.from_bytes(watcher.to_bytes())
    watcher.retune(classes="failed")
    later = told(watcher.update_many(frame[hours(frame) >= 16.1]), "resumed", "spike")
    assert [(at, event.kind) for at, _, event in later] == [(17, "resumed"), (21, "spike")]


def test_a_class_that_only_stops_is_a_change():
    frame = requests(14, 1000)
    frame["status"] = frame.status.mask(hours(frame) >= 10, "ok")
    assert [event.kind for _, _, event in told(fed(frame))] == ["spike"]


@pytest.mark.parametrize("settings", [{}, {"by": "region"}, {"window": 600, "every": 300}])
def test_a_monitor_that_refuses_its_first_records_says_so_until_it_can_see(settings):
    watcher = monitor(**settings)
    assert watcher.note_refused(15, START) == []
    watcher = Monitor.from_bytes(watcher.to_bytes())
    (first,) = as_json(watcher.note_refused(15, START))
    assert [(event["kind"], event["level"]) for event in first["events"]] == [("silent", "alert")]
    assert (first["set_aside"], watcher.note_refused(40, START)) == ({"refused": 30}, [])
    later = Monitor.from_bytes(watcher.to_bytes()).update_many(requests(6))
    assert [e.incident for s in later for e in s.events if e.kind == "resumed"] == [
        first["incidents"][0]["id"]
    ]
    assert set_aside(later) == {"refused": 40}


def test_one_monitor_that_can_take_no_record_is_an_alert_and_stops_no_other(tmp_path):
    append(tmp_path / "orders.csv", orders(4))
    blind = MONITOR.replace('"orders"', '"blind"').replace('time = "time"', 'time = "when"')
    for _ in range(2):
        run_once(configure(tmp_path, FILE_SOURCE, blind, MONITOR))
    snapshots = stored(tmp_path, "snapshots")
    assert [each["window"]["records"] for each in snapshots] == [0, 300, 600, 900]
    assert [
        (each["monitor"], each["kind"]) for each in stored(tmp_path, "events") if each["level"] == "alert"
    ] == [("blind", "silent")]


def test_times_that_become_unreadable_are_an_alert_within_four_steps(tmp_path):
    frame = orders(9).astype({"time": str})
    append(tmp_path / "orders.csv", frame[:1800])
    run_once(path := configure(tmp_path, FILE_SOURCE, MONITOR))
    append(tmp_path / "orders.csv", frame[1800:].assign(time="soon"))
    run_once(path)
    assert [each["kind"] for each in stored(tmp_path, "events") if each["level"] == "alert"] == ["silent"]
