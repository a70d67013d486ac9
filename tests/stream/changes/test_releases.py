"""Values that are new or replace each other hide no fault, and their volume is no news."""

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from tests.streams import segment

START = pd.Timestamp("2024-05-06")


def requests(minutes, each, new_share, rng, failing=0.2):
    """`new_share` gives v2's share from the minute. It fails more often than v1."""
    minute = np.arange(minutes).repeat(each)
    is_new = rng.random(len(minute)) < new_share(minute)
    return pd.DataFrame(
        {
            "time": START + pd.to_timedelta(minute, "min"),
            "version": np.where(is_new, "v2", "v1"),
            "status": np.where(rng.random(len(minute)) < np.where(is_new, failing, 0.01), 500, 200),
        }
    )


def told(frame, target="status >= 500"):
    """The alerts and their ends, each with the minute at which its step ended."""
    monitor = Monitor(target, time="time", window="1h", every="1min", search_every=10_000)
    ended = (((pd.Timestamp(s.end) - START) // pd.Timedelta("1min"), s) for s in monitor.replay(frame))
    return [(minute, event) for minute, each in ended for event in each.events if event.level != "info"]


@pytest.mark.parametrize("seed", [*range(8), 22])
def test_a_bad_canary_that_begins_with_an_hour_never_seen_before_is_told(seed):
    frame = requests(140, 150, lambda minute: 0.3 * (minute >= 120), np.random.default_rng(seed))
    ((minute, alert),) = told(frame)
    assert minute <= 126 and alert.direction == "up"
    assert not alert.conditions or pd.Timestamp(alert.since) >= START + pd.Timedelta(minutes=120)


def test_a_stop_is_told_after_a_bad_release_that_had_all_records_was_rolled_back():
    def share(minute):
        return np.clip((minute - 110) // 10 / 6, 0, 1) * (minute < 240)

    frame = requests(420, 300, share, np.random.default_rng(0))
    (_, bad), (back, _), (stopped, stop), _ = told(frame[frame.time.dt.hour != 5])
    assert (segment(bad), bad.metrics, back) == ("version is v2", ("status >= 500",), 243)
    assert (stopped, stop.after, stop.before) == (301, 0, pytest.approx(300, rel=0.05))


@pytest.mark.parametrize("seed", range(3))
def test_the_first_record_of_a_column_that_has_just_come_is_not_of_a_rare_value(seed):
    rng = np.random.default_rng(seed)
    frame = requests(700, 24, lambda minute: 0 * minute, rng).drop(columns=["status", "version"])
    frame["shop"] = pd.Series(rng.choice([*"abcdefgh"], len(frame))).where(frame.index >= 24 * 600)
    assert [e.text for _, e in told(frame, "count()") if e.direction == "up" and e.conditions] == []
