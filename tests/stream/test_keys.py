"""Keys share the clock, and count towards their limit only while they are in the window."""

import numpy as np
import pytest

from streamefs import Monitor, RecordError
from tests.stream.traffic import HOUR, delayed, fed, hours, monitor, requests, set_aside, told
from tests.streams import as_json


def pods(frame, live, life):
    """Each of the `live` pods is replaced after `life` hours, one after another."""
    slot = np.arange(len(frame)) % live
    generation = ((hours(frame) + slot * life / live) // life).astype(int)
    return frame.drop(columns="region").assign(
        pod=[f"{s}-{g}" for s, g in zip(slot, generation, strict=True)]
    )


def test_a_key_that_fails_and_then_stops_is_one_incident_and_its_rules_end():
    frame = requests(20, 600, fails="region == 'eu' and (amount > 85 or hour >= 8)")
    snapshots = fed(frame[(frame.region != "eu") | (hours(frame) < 9)], by="region", search_every=4)
    assert [(hour, key, e.metric) for hour, key, e in told(snapshots)] == [(9, "eu", "status")]
    before, last = (snapshot for snapshot in snapshots if snapshot.key == "eu" and snapshot.step in (16, 17))
    assert "confirmed" in {rule.status for rule in before.rules}
    assert (last.records, [each["metrics"] for each in last.incidents]) == (0, [["status", "count()"]])
    assert {rule.status for rule in last.rules} == {"vanished"}


def test_pods_that_turn_over_raise_no_alert_and_never_reach_the_limit():
    frame, settings = pods(requests(30, 300), 3, 7), {"by": "pod", "max_keys": 8, "window": "2h"}
    snapshots = fed(frame, **settings)
    assert frame.pod.nunique() > 14
    assert sum(snapshot.latest_records for snapshot in snapshots) == len(frame)
    assert told(snapshots) == []

    watcher, pieces = monitor(**settings), []
    for start in range(0, len(frame), 1700):
        pieces += watcher.update_many(frame[start : start + 1700].to_dict("records"))
        watcher = Monitor.from_bytes(watcher.to_bytes())
    assert as_json(pieces + watcher.flush()) == as_json(snapshots)
    assert len(watcher._router.streams) <= 8


def test_when_all_pods_stop_that_is_an_alert():
    watcher = monitor(by="pod")
    frame = pods(requests(19, 300), 3, 6)
    assert told(watcher.update_many(frame)) == []
    alerts = told(watcher.advance(frame.time.max() + 3 * HOUR))
    assert [(key, event.metric) for _, key, event in alerts] == [(None, "count()")]


def test_a_lasting_key_that_stops_is_an_alert_although_small_ones_come_and_go():
    frame = requests(14, 600)
    frame["region"] = frame.region.mask(
        frame.index % 50 == 0, "trial-" + hours(frame).astype(int).astype(str)
    )
    snapshots = fed(frame[(frame.region != "eu") | (hours(frame) < 11)], by="region")
    assert [(hour, key) for hour, key, _ in told(snapshots)] == [(12, "eu")]


def test_too_many_keys_at_one_time_are_refused_whole():
    watcher = monitor(by="pod", max_keys=4)
    with pytest.raises(RecordError, match="more than 4 different values in the window"):
        watcher.update_many(pods(requests(8), 3, 4))
    assert (watcher.pending, watcher.flush()) == (0, [])


def test_a_key_that_was_forgotten_returns_with_new_ids():
    frame = requests(30, 200, fails="6 <= hour < 8 or hour >= 27")
    stage = np.select([hours(frame) < 8, hours(frame) < 14, hours(frame) < 20], ["a", "b", "c"], "a")
    snapshots = fed(frame.assign(stage=stage), by="stage", max_keys=2, window="2h")
    first, second = (e for _, key, e in told(snapshots) if key == "a" and e.metric == "status")
    assert first.incident != second.incident


def test_a_key_whose_records_are_all_too_late_is_silent():
    frame = requests(22)
    frame = delayed(frame, frame.region == "eu", 9 * HOUR)
    snapshots = monitor(by="region").update_many(frame[: len(frame) * 3 // 4])
    assert [(key, event.kind) for _, key, event in told(snapshots)] == [("eu", "silent")]
    assert set(set_aside(snapshots)) == {"too late for the window"}
