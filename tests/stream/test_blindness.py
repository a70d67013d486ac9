"""A monitor that is quiet can see."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.stream.stream import Stream
from streamefs.stream.window.kinds import retyped
from tests.stream.traffic import HOUR, START, YEAR, delayed, fed, hours, monitor, requests, set_aside, told
from tests.streams import as_json


def test_a_renamed_target_is_one_alert_that_is_listed_until_it_is_back():
    frame = requests()
    renamed = hours(frame).between(6, 10)
    records = frame.to_dict("records")
    for row in frame.index[renamed]:
        records[row]["state"] = records[row].pop("status")
    snapshots = fed(records)
    (first, _, silent), (last, _, resumed) = told(snapshots, "silent", "resumed", "spike")
    assert (first, last) == (7, 11)
    assert silent.to_dict() | {"text": ""} == {
        "id": "7/1", "kind": "silent", "level": "alert", "text": "", "incident": "s1",
        "since": "2024-03-04T06:00:00", "reason": "no target", "told": "2024-03-04T07:00:00",
    }  # fmt: skip
    assert 'have a value for "status"' in silent.text
    assert (resumed.level, resumed.incident, resumed.reason) == ("resolved", "s1", "back")
    listed = [s.step for s in snapshots if [(i["id"], i["kind"]) for i in s.incidents] == [("s1", "silent")]]
    assert listed == [7, 8, 9, 10]


def test_a_target_that_never_comes_is_an_alert():
    snapshots = fed(requests(3).drop(columns="status").to_dict("records"))
    assert [(hour, event.reason) for hour, _, event in told(snapshots)] == [(1, "no target")]


def test_a_target_that_few_records_have_by_design_is_no_alert():
    frame = requests()
    frame["amount"] = frame.amount.where(np.random.default_rng(0).random(len(frame)) < 0.03)
    assert told(fed(frame, target="mean(amount)", classes=None), "silent") == []


def test_a_region_that_is_too_late_for_the_window_is_an_alert():
    frame = requests(24)
    frame = delayed(frame, frame.region == "eu", 9 * HOUR)
    snapshots = monitor().update_many(frame[: len(frame) * 3 // 4])
    ((hour, _, event),) = told(snapshots)
    assert (hour, event.reason) == (13, "records set aside")
    assert "too late for the window" in event.text


def test_rows_with_unusable_weights_are_an_alert_even_if_no_row_is_left():
    frame = requests(8).assign(n=lambda f: np.where(hours(f) < 5, 1, -1))
    assert [(hour, e.kind) for hour, _, e in told(fed(frame, weight="n"))] == [(6, "silent")]


@pytest.mark.parametrize("by", [None, "region"])
def test_refused_records_are_an_alert_although_no_step_would_close(by):
    frame, watcher = requests(10), monitor(by=by)
    assert told(watcher.update_many(frame[:1400]) + watcher.note_refused(25)) == []
    assert [(key, e.kind) for _, key, e in told(watcher.note_refused(1400))] == [(None, "silent")]
    assert len(told(watcher.update_many(frame[1500:]), "resumed")) == 1


def test_outcomes_that_are_sent_again_days_later_give_their_rule():
    frame = requests(29, 200, fails="region == 'eu'")
    frame["time"] = START + (frame.time - START) * 24
    both = pd.concat([frame.assign(status=None), frame], ignore_index=True)
    records = delayed(both, both.status.notna(), 72 * HOUR)
    snapshots = fed(records[: len(records) // 2], window="14d", every="1d", search_every=1)
    assert [(rule.brief, rule.status) for rule in snapshots[-1].rules] == [("region is eu", "confirmed")]


def troubled(seed):
    """A stream in which `eu` fails for three hours, in order of arrival, after a random mix of faults."""
    rng = np.random.default_rng(seed)
    start = int(rng.integers(7, 11))
    frame = requests(15, 400, seed, fails=f"region == 'eu' and {start} <= hour < {start + 3}")
    hour, frame = hours(frame), frame.astype({"amount": object, "status": object})
    frame["pod"] = ((hour + frame.index % 2 * 7) // 14).astype(int) * 2 + frame.index % 2
    arrival = frame.time.copy()

    def stretch():
        first = rng.uniform(0, 13)
        return hour.between(first, first + rng.uniform(1, 8))

    if rng.random() < 0.6:
        first, error = rng.integers(0, len(frame)), rng.choice([YEAR, -YEAR, 8 * HOUR, 2 * HOUR, -20 * HOUR])
        frame.loc[first : first + rng.choice([0, 4, 30, 200]), "time"] += error
    if rng.random() < 0.4:
        frame.loc[rng.random(len(frame)) < 0.01, "time"] += rng.choice([YEAR, -YEAR])
    if rng.random() < 0.5:
        arrival += (stretch() & (frame.region == rng.choice(["eu", "us"]))) * rng.choice([0.3, 1.2, 9]) * HOUR
    if rng.random() < 0.5:
        frame.loc[stretch(), rng.choice(["status", "amount"])] = None
    if rng.random() < 0.5:
        frame.loc[stretch(), "amount"] = pd.Series(rng.choice([*"abcde"], len(frame)))
    if rng.random() < 0.3:
        frame.loc[stretch(), "status"] = frame.status.str.upper()
    by = "pod" if rng.random() < 0.4 else None
    frame = frame if by else frame.drop(columns="pod")
    return frame.iloc[np.argsort(arrival.to_numpy(), kind="stable")], by, start


@pytest.mark.parametrize("seed", range(12))
def test_every_record_is_accounted_for_and_the_incident_or_the_blindness_is_told(seed, monkeypatch):
    frame, by, start = troubled(seed)
    frame = frame.assign(serial=np.arange(len(frame)) + 0.5)
    counted, backfills, begin = set(), [], Stream.begin

    def noting(self, closing):
        """Serial numbers show which records a step counted. The search doesn't see them."""
        closed = begin(self, closing)
        counted.update(closed.arrived.columns["serial"].values.tolist() if len(closed.arrived) else ())
        backfills.extend([closed.number] * (closed.backfill is not None))
        tables = ("window", "arrived", "live")
        return replace(
            closed, **{name: retyped(getattr(closed, name), {"serial": "ignored"}) for name in tables}
        )

    monkeypatch.setattr(Stream, "begin", noting)
    watcher, snapshots, rng = monitor(by=by, max_keys=8), [], np.random.default_rng(seed)
    for rows in np.split(np.arange(len(frame)), np.sort(rng.integers(0, len(frame), 5))):
        piece = frame.iloc[rows]
        snapshots += watcher.update_many(piece if rng.random() < 0.5 else piece.to_dict("records"))
        watcher = Monitor.from_bytes(watcher.to_bytes())
    snapshots += watcher.flush()

    assert len(counted) + set_aside(snapshots).total() == len(frame)
    assert watcher.pending == 0
    spikes = [hour for hour, _, e in told(snapshots, "spike") if e.metric == "status" and e.direction == "up"]
    blind = [hour for hour, _, _ in told(snapshots, "silent")]
    # Records that come hours late, all at once, tell of the past.
    assert any(hour > start for hour in spikes) or blind or any(step > start + 3 for step in backfills)
    assert as_json(snapshots) == as_json(fed(frame, by=by, max_keys=8))
