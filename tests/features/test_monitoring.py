"""A monitor's alerts and rules on derived columns."""

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs import Rule
from streamefs.rules import Condition
from tests.features.test_derivation import SIZE, planted

STEPS, CHANGE = 8, 6


def records(kind, since):
    """A step an hour. From step `since` on, the planted records fail far more often."""
    cells, faulty = planted(kind)
    rng = np.random.default_rng(1)
    rows = rng.integers(SIZE, size=STEPS * 1000)
    frame = pd.DataFrame({kind: cells}).iloc[rows].reset_index(drop=True)
    frame["time"] = pd.date_range("2024-01-01", periods=len(rows), freq="3600ms")
    rate = np.where(np.asarray(faulty)[rows] & (frame.index >= since * 1000), 0.8, 0.05)
    return frame.assign(fails=rng.random(len(rows)) < rate)


def monitor():
    return streamefs.Monitor(target="fails", classes=[True], time="time", window="6h", every="1h")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("shop", "shop is 1007, 1023 or 1041"),
        ("flags", 'flags has "new-checkout"'),
        ("path", "route(path) is /users/{id}/orders"),
    ],
)
def test_one_alert_names_the_segment_in_its_first_step(kind, text):
    alerts = [
        (snapshot["step"], [Condition.from_dict(each).brief for each in event["conditions"]])
        for snapshot in (each.to_dict() for each in monitor().replay(records(kind, CHANGE)))
        for event in snapshot["events"]
        if event["level"] == "alert"
    ]
    assert alerts == [(CHANGE + 1, [text])]


@pytest.mark.parametrize("kind", ["shop", "flags", "path", "departs"])
def test_rules_are_counted_exactly_whatever_the_chunks_and_across_a_restart(kind, tmp_path):
    frame = records(kind, 0)
    whole, first = monitor().update_many(frame), monitor()
    parts = [snapshot for record in frame[:3500].to_dict("records") for snapshot in first.update(record)]
    first.save(tmp_path / "state")
    parts += streamefs.Monitor.load(tmp_path / "state").update_many(frame[3500:])
    assert [each.to_dict() for each in parts] == [each.to_dict() for each in whole]
    window, rule = frame[1000:7000], Rule.from_dict(whole[-1].to_dict()["rules"][0])
    assert rule.conditions[0].derived and rule.sources == {kind}
    assert rule.counts.covered == rule.mask(window).sum() == len(window.query(rule.query))
