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


def test_an_alerts_explanation_is_its_own_share_of_the_change():
    frame = requests()
    (spike,) = spikes(monitor().update_many(frame))
    found, step = json.loads(json.dumps(spike["explanation"], allow_nan=False)), frame[16_500:18_000]
    inside, failed = (step.region == "eu") & (step.method == "card"), step.status == "failed"
    assert [found["before"], found["after"]] == pytest.approx(
        [failed.astype(float).mask(inside, spike["before"]).mean(), failed.mean()]
    )
    assert [(cause["text"], cause["rate"]) for cause in found["causes"]] == [
        ("method is card and region is eu", pytest.approx(spike["excess"] / 1500))
    ]
    assert found["periods"]["after"] == {"start": "2024-03-01T11:00:00", "end": "2024-03-01T12:00:00"}


def test_a_fall_in_volume_is_explained_for_each_step():
    frame = requests(start=99)
    frame = frame[(frame.index < 16_500) | (frame.region == "asia")]
    found = spikes(monitor().update_many(frame))[0]["explanation"]
    assert (found["target"], found["per_step"], found["before"]) == (
        "count()",
        True,
        pytest.approx(1500, rel=0.03),
    )
    assert [cause["text"] for cause in found["causes"]] == ["region is eu or us"]


def test_an_alert_that_was_held_back_has_the_figures_of_when_it_is_told(tmp_path):
    frame, muted = requests(), monitor(direction="down")
    assert spikes(muted.update_many(frame[:18_100])) == []
    muted.save(tmp_path / "state")
    resumed = Monitor.load(tmp_path / "state")
    resumed.retune(direction="both")
    (late,) = spikes(resumed.update_many(frame[18_100:]))
    assert late["explanation"] == monitor().update_many(frame)[-1].incidents[0]["explanation"]


def test_a_column_that_only_says_when_is_no_cause():
    frame = streams.failing(streams.requests(30, 1000), ("hour >= 28", 0.5))
    hours = (frame.time - frame.time[0]) / pd.Timedelta("1h")
    frame = frame.assign(temperature=(10 * np.sin(hours / 9)).round(1), weekday=frame.time.dt.day_name())
    ((_, alert),) = streams.paged(frame)
    assert alert.explanation["causes"] == []
