"""The explanation in each alert."""

import json

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from tests import streams


def requests(steps=14, size=1500, start=11):
    """From the step `start`, half of eu's card payments fail."""
    rng, count = np.random.default_rng(0), steps * size
    frame = pd.DataFrame(
        {
            "time": pd.Timestamp("2024-03-01") + pd.Timedelta("1h") * np.arange(count) / size,
            "region": rng.choice(["eu", "us", "asia"], count),
            "method": rng.choice(["card", "wallet"], count),
        }
    )
    bad = (frame.index >= start * size) & (frame.region == "eu") & (frame.method == "card")
    return frame.assign(status=np.where(rng.random(count) < np.where(bad, 0.5, 0.05), "failed", "ok"))


def monitor(**options):
    return Monitor(**{"target": "status", "time": "time", "window": "8h", "every": "1h"} | options)


def spikes(snapshots):
    return [e for each in snapshots for e in each.to_dict()["events"] if e["kind"] == "spike"]


def test_an_alert_explains_its_steps_against_those_before():
    frame = requests()
    (spike,) = spikes(monitor().update_many(frame))
    found = json.loads(json.dumps(spike["explanation"], allow_nan=False))
    failed = (frame.status == "failed").to_numpy()
    assert [found["before"], found["after"]] == pytest.approx(
        [failed[:16_500].mean(), failed[16_500:18_000].mean()]
    )
    assert [cause["text"] for cause in found["causes"]] == ["method is card and region is eu"]
    assert found["periods"]["after"] == {"start": "2024-03-01T11:00:00", "end": "2024-03-01T12:00:00"}


def test_a_fall_in_volume_is_explained_for_each_step():
    frame = requests(start=99)
    frame = frame[(frame.index < 16_500) | (frame.region == "asia")]
    found = spikes(monitor().update_many(frame))[0]["explanation"]
    assert (found["target"], found["per_step"], found["before"]) == ("count()", True, pytest.approx(1500))
    assert [cause["text"] for cause in found["causes"]] == ["region is eu or us"]


def test_an_alert_that_was_held_back_keeps_its_explanation_through_a_checkpoint(tmp_path):
    frame, muted = requests(), monitor(direction="down")
    assert spikes(muted.update_many(frame[:18_100])) == []
    muted.save(tmp_path / "state")
    resumed = Monitor.load(tmp_path / "state")
    resumed.retune(direction="both")
    (late,), (prompt,) = spikes(resumed.update_many(frame[18_100:])), spikes(monitor().update_many(frame))
    assert late["explanation"] == prompt["explanation"]


@pytest.mark.parametrize(("rows", "sampled"), [(6000, False), (12_000, True)])
def test_an_explanation_says_when_the_steps_before_are_samples(rows, sampled):
    frame = streams.failing(streams.requests(6, rows), ("hour >= 5 and region == 'eu'", 0.5))
    ((_, alert),) = streams.paged(frame)
    assert alert.explanation["sampled"] is sampled


def test_a_column_that_only_says_when_is_no_cause():
    frame = streams.failing(streams.requests(30, 1000), ("hour >= 28", 0.5))
    hours = (frame.time - frame.time[0]) / pd.Timedelta("1h")
    frame = frame.assign(temperature=(10 * np.sin(hours / 9)).round(1), weekday=frame.time.dt.day_name())
    ((_, alert),) = streams.paged(frame)
    assert alert.explanation["causes"] == []
