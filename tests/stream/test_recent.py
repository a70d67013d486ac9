"""The bounded sample from which a report explains its period."""

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.stream import recent
from tests.service.harness import FILE_SOURCE, append, configure, run_once
from tests.stream.changes.test_explanations import monitor, requests

HOUR = 3_600_000_000


def explained(watching, frame, hours=4):
    watching.keep_periods(hours * HOUR)
    watching.update_many(frame)
    watching.flush()
    return watching.periods.explain(watching.periods.latest(None, hours * HOUR))


@pytest.mark.parametrize("by", [None, "region"])
def test_periods_longer_than_the_window_are_explained_for_all_keys_together(by):
    frame = requests(10, 600, start=6)
    found, failed = explained(monitor(window="2h", by=by), frame), (frame.status == "failed").to_numpy()
    assert [found["before"], found["after"]] == pytest.approx(
        [failed[1200:3600].mean(), failed[3600:].mean()]
    )
    assert [cause["text"] for cause in found["causes"]] == ["method is card and region is eu"]
    assert not found["sampled"]


def test_past_the_limit_rows_are_thinned_and_the_rates_stay_exact(monkeypatch):
    monkeypatch.setattr(recent, "MOST_ROWS", 3000)
    frame, watching = requests(10, 2000, start=6), monitor(window="2h")
    found, failed = explained(watching, frame), (frame.status == "failed").to_numpy()
    assert len(watching.periods.recent.table) <= 3000 and found["sampled"]
    assert [found["before"], found["after"]] == pytest.approx(
        [failed[4000:12_000].mean(), failed[12_000:].mean()]
    )
    (cause,) = found["causes"]
    assert cause["text"] == "method is card and region is eu"
    assert (cause["after"]["share"], cause["after"]["value"]) == pytest.approx((1 / 6, 0.5), rel=0.15)


@pytest.mark.parametrize("target", ["status", "mean(amount)", "sum(amount)", None])
def test_thinning_makes_no_cause_and_hardly_moves_a_figure(monkeypatch, target):
    frame = requests(9, 800, start=99)
    frame["amount"] = np.random.default_rng(1).lognormal(3, 1, len(frame))
    whole = explained(monitor(target=target, window="2h"), frame)
    monkeypatch.setattr(recent, "MOST_ROWS", 2000)
    thinned = explained(monitor(target=target, window="2h"), frame)
    assert (thinned["verdict"], thinned["records"]) == ("chance", whole["records"])
    assert [thinned["before"], thinned["after"]] == pytest.approx([whole["before"], whole["after"]], rel=0.02)


def test_a_stop_and_resume_changes_nothing(monkeypatch):
    monkeypatch.setattr(recent, "MOST_ROWS", 1500)
    frame, first = requests(9, 500, start=5), monitor(window="2h")
    first.keep_periods(4 * HOUR)
    first.update_many(frame[:3100])
    assert explained(Monitor.from_bytes(first.to_bytes()), frame[3100:]) == explained(
        monitor(window="2h"), frame
    )


def test_nothing_is_kept_unless_it_is_asked_for():
    watching = monitor()
    assert all(snapshot.arrival is None for snapshot in watching.update_many(requests(3, 100)))
    assert watching.periods.recent is None


@pytest.mark.parametrize(
    "steps", ['time = "time"\nwindow = "2h"\nevery = "1h"', "window = 1200\nevery = 600"]
)
def test_a_report_opens_with_its_period_against_the_one_before(tmp_path, steps):
    frame = requests(9, 600, start=4)
    watched = f'[[monitors]]\nname = "orders"\ntarget = "status"\n{steps}\n'
    report = '[[reports]]\nevery = "1d"\npath = "reports"\nformat = "markdown"\n'
    path = configure(tmp_path, FILE_SOURCE, watched, report)
    for rows in (slice(2401), slice(2401, 4801)):
        append(tmp_path / "orders.csv", frame[rows])
        run_once(path)
    first, second = (each.read_text(encoding="utf-8") for each in sorted((tmp_path / "reports").iterdir()))
    old, new = (pd.Series(frame.status[rows] == "failed").mean() for rows in (slice(2400), slice(2400, 4800)))
    assert " rose from " not in first
    assert f"rose from {old:.1%} to {new:.0%}. Where method is card and region is eu" in second
