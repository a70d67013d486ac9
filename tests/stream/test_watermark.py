"""Time follows the bulk of the records."""

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from tests.stream.traffic import (
    HOUR,
    START,
    YEAR,
    delayed,
    fed,
    hours,
    misdated,
    monitor,
    requests,
    set_aside,
    sizes,
    told,
)
from tests.streams import as_json

FRAME = requests(fails="hour >= 11 and region == 'eu'")
AHEAD = "far ahead of the other records"


@pytest.fixture(scope="module")
def clean():
    return fed(FRAME)


def test_a_record_that_follows_on_closes_its_step_at_once():
    watcher = monitor()
    closing = [k for k, record in enumerate(FRAME[:1000].to_dict("records")) if watcher.update(record)]
    assert closing == hours(FRAME).searchsorted([1, 2, 3]).tolist()


@pytest.mark.parametrize(("position", "count"), [(0, 5), (1, 5), (1510, 5), (1510, 15), (4195, 5)])
def test_records_a_year_ahead_are_set_aside_and_the_stream_goes_on(clean, position, count):
    snapshots = fed(misdated(FRAME, position, count, YEAR))
    assert set_aside(snapshots) == {AHEAD: count}
    assert [s | {"set_aside": {}} for s in as_json(snapshots)] == as_json(clean)


@pytest.mark.parametrize("error", [1, 3, 8])
def test_a_record_some_hours_ahead_waits_for_its_step_and_changes_nothing_else(clean, error):
    frame = misdated(FRAME, 640, 1, error * HOUR)
    snapshots = fed(frame)
    assert as_json(snapshots) == as_json(fed(frame.sort_values("time")))
    assert [(hour, e.conditions) for hour, _, e in told(snapshots)] == [(12, told(clean)[0][2].conditions)]


def test_a_host_whose_clock_is_an_hour_fast_closes_no_step_early():
    frame = FRAME.assign(time=FRAME.time + ((FRAME.region == "asia") & (hours(FRAME) > 5)).astype(int) * HOUR)
    assert sizes(fed(frame)) == sizes(fed(frame.sort_values("time")))


@pytest.mark.parametrize(("count", "error"), [(100, 720 * HOUR), (900, 720 * HOUR), (1200, YEAR)])
def test_the_bulk_brings_back_a_clock_that_many_wrong_dates_have_moved(clean, count, error):
    snapshots = fed(misdated(FRAME, 1510, count, error))
    steps = [snapshot.step for snapshot in snapshots]
    assert steps == sorted(set(steps))
    assert [(s.end, s.latest_records) for s in snapshots[-9:]] == [
        (s.end, s.latest_records) for s in clean[-9:]
    ]
    assert "too late for the window" not in set_aside(snapshots)
    assert sum("went back to 2024-03-04 05:00" in n for s in snapshots for n in s.notices) == 1
    assert (12, "region is eu") in [(hour, c.brief) for hour, _, e in told(snapshots) for c in e.conditions]
    assert [incident["metric"] for incident in snapshots[-1].incidents] == ["status"]


def test_a_first_record_from_1970_does_not_set_the_origin(clean):
    snapshots = fed(misdated(FRAME, 0, 1, pd.Timestamp(0) - START))
    assert [(s.step, s.records) for s in snapshots] == [(s.step, s.records) for s in clean]
    assert snapshots[0].set_aside == {"too late for the window": 1}


def test_a_trickle_after_an_outage_still_closes_steps():
    frame = FRAME[(hours(FRAME) < 8.5) | ((hours(FRAME) > 9.3) & (FRAME.index % 70 == 0))]
    snapshots = monitor().update_many(frame)
    assert len(snapshots) >= 12
    assert told(snapshots)[0][2].metric == "count()"


def test_rolled_up_rows_close_a_step_with_the_first_row_of_the_next():
    frame = FRAME.assign(time=FRAME.time.dt.floor("h"))
    assert len(monitor().update_many(frame[: hours(frame).searchsorted(3) + 1])) == 3


@pytest.mark.parametrize("frozen", [START + 6.5 * HOUR, pd.Timestamp(0)], ids=["now", "1970"])
def test_times_that_stand_still_are_an_alert(frozen):
    frame = requests(20)
    frame["time"] = frame.time.mask(hours(frame).between(6.5, 12), frozen)
    snapshots = fed(frame)
    (_, _, silent), (_, _, resumed) = told(snapshots, "silent", "resumed")
    assert (silent.kind, resumed.kind, silent.incident) == ("silent", "resumed", resumed.incident)


def test_late_records_are_tested_when_they_come():
    snapshots = fed(delayed(FRAME, FRAME.region == "eu", pd.Timedelta(minutes=70)))
    assert [(hour, e.conditions[0].brief) for hour, _, e in told(snapshots)] == [(13, "region is eu")]


def test_lone_records_move_the_clock_as_a_table_does():
    frame = misdated(misdated(requests(10, 100), 500, 150, YEAR), 200, 5, 3 * HOUR)
    frame["time"] = frame.time.mask(np.arange(len(frame)) > 700, frame.time.iloc[700])
    frame = pd.concat([frame, *[frame[-100:]] * 3])
    watcher, snapshots = monitor(), []
    for k, record in enumerate(frame.to_dict("records")):
        snapshots += watcher.update(record)
        watcher = watcher if k % 211 else Monitor.from_bytes(watcher.to_bytes())
    assert as_json(snapshots + watcher.flush()) == as_json(fed(frame))


def went_back(snapshots):
    return any("went back" in notice for snapshot in snapshots for notice in snapshot.notices)


@pytest.mark.parametrize("is_advanced", [False, True])
def test_a_few_wrong_dates_in_a_quiet_night_are_held_against_the_days_steps(is_advanced):
    watcher, day, wrong = monitor(), FRAME[hours(FRAME) < 4], FRAME[:20]
    snapshots = watcher.update_many(day)
    for quarter in range(17, 140 if is_advanced else 40):
        now = START + quarter * HOUR / 4
        snapshots += watcher.advance(now) if is_advanced else watcher.update_many(day[:1].assign(time=now))
    snapshots += watcher.update_many(wrong.assign(time=wrong.time + 720 * HOUR))
    assert pd.Timestamp(snapshots[-1].end) <= now


def test_a_batch_with_one_time_in_a_thin_stream_is_no_stall():
    frame = requests(14, 20)
    assert told(fed(pd.concat([frame[:150], *[frame[150:151]] * 70, frame[150:]])), "silent") == []


def test_a_backfill_after_an_early_gap_does_not_take_the_clock_back():
    frame = FRAME[~hours(FRAME).between(1.5, 4)]
    assert not went_back(fed(misdated(frame, 550, 400, -720 * HOUR)))


def test_late_records_after_a_jump_of_one_step_are_a_backfill():
    frame = FRAME[~hours(FRAME).between(6.6, 7.7)]
    late = (frame.region != "eu") & hours(frame).between(5, 6.6)
    assert not went_back(fed(frame.iloc[np.argsort(hours(frame).mask(late, 7.98).to_numpy(), kind="stable")]))


def test_at_the_end_of_a_short_input_its_majority_decides():
    frame = requests(1, 7)
    (snapshot,) = fed(misdated(frame, 0, 2, 720 * HOUR))[:1]
    assert (pd.Timestamp(snapshot.end), snapshot.records) == (START + HOUR, 7)


def test_a_record_a_month_ahead_that_the_others_outnumbered_gets_no_step(clean):
    snapshots = fed(misdated(FRAME, 4100, 1, 720 * HOUR))
    assert (sizes(snapshots), set_aside(snapshots)) == (sizes(clean), {AHEAD: 1})


def test_yearly_records_are_not_taken_for_mistyped_years():
    frame = requests(1, 5).assign(time=pd.date_range("2019", periods=5, freq="2YS"))
    snapshots = fed(frame, window="12mo", every="12mo")
    assert (sum(snapshot.latest_records for snapshot in snapshots), set_aside(snapshots)) == (5, {})


def test_one_wrong_date_among_the_first_records_after_a_gap_does_not_set_the_clock():
    frame = FRAME[~hours(FRAME).between(4, 7)]
    gap = int(hours(frame).searchsorted(7))
    assert not went_back(snapshots := fed(misdated(frame, gap + 70, 1, 720 * HOUR)))
    assert set_aside(snapshots) == {AHEAD: 1}


def test_records_that_wait_beyond_a_gap_are_kept_when_the_clock_is_advanced_into_it():
    watcher, later = monitor(), FRAME[:3].assign(time=FRAME.time[:3] + 30 * HOUR)
    snapshots = watcher.update_many(pd.concat([FRAME[hours(FRAME) < 4], later]))
    snapshots += watcher.advance(START + 5 * HOUR) + watcher.advance(START + 31 * HOUR)
    assert (set_aside(snapshots), snapshots[-1].latest_records) == ({}, 3)
