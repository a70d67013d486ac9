"""Amounts that are negative, or become 0 or negative, are watched as positive ones are."""

import numpy as np
import pandas as pd
import pytest

from tests.streams import paged, requests, segment


def readings(level, hours=60, seed=0):
    """Six units, each read six times an hour."""
    times = pd.date_range("2024-04-01", periods=hours * 6, freq="10min")
    frame = pd.MultiIndex.from_product([times, [*"ABCDEF"]], names=["time", "unit"]).to_frame(index=False)
    return frame.assign(v=np.random.default_rng(seed).normal(level, 0.5, len(frame)))


def payments(refunds, hours=60, seed=0):
    frame, rng = requests(hours, seed=seed), np.random.default_rng(100 + seed)
    signs = np.where(rng.random(len(frame)) < refunds, -1, 1)
    return frame.assign(amount=rng.lognormal(3.5, 0.8, len(frame)) * signs)


def told(frame, target):
    return paged(frame.drop(columns="hour", errors="ignore"), target=target, classes=None)


@pytest.mark.parametrize("target", ["mean(v)", "sum(v)"])
@pytest.mark.parametrize(
    ("usual", "faulty"), [(-18, -4), (-18, 4), (-18, -60), (70, 0), (70, -1), (70, -999)]
)
def test_one_units_fault_is_one_alert_with_the_recounted_figures(usual, faulty, target):
    frame = readings(usual)
    frame.loc[(frame.unit == "C") & (frame.index // 36).isin(range(40, 50)), "v"] = faulty
    (step, alert), (_, end) = told(frame, target)
    rows = 6 if target == "sum(v)" else 1
    assert (step, segment(alert), end.kind) == (41, "unit is C", "recovered")
    assert (alert.before, alert.after) == (pytest.approx(usual * rows, rel=0.03), faulty * rows)


@pytest.mark.parametrize("target", ["mean(amount)", "p90(amount)"])
@pytest.mark.parametrize("zeros", [0, 0.03])
def test_a_segment_whose_amounts_become_0_is_named(zeros, target):
    frame = payments(zeros)
    frame["amount"] = frame.amount.clip(0).mask(frame.eval("region == 'africa' and hour >= 50"), 0)
    assert [(step, segment(e), e.after) for step, e in told(frame, target)] == [(51, "region is africa", 0)]


@pytest.mark.parametrize("refunds", [0, 0.001, 0.05])
def test_a_wave_of_refunds_is_told_against_the_usual_net_total(refunds):
    frame = payments(refunds)
    wave = frame.query("region == 'eu' and hour >= 50").eval("amount = -0.9 * abs(amount)")
    ((step, alert),) = told(pd.concat([frame, wave]).sort_values("time"), "sum(amount)")
    inside = frame.query("region == 'eu'") if alert.conditions else frame
    assert step == 51 and alert.before == pytest.approx(inside.amount.sum() / 60, rel=0.1)
    assert not refunds or segment(alert) == "region is eu"


@pytest.mark.parametrize("target", ["mean(amount)", "sum(amount)"])
def test_rare_refunds_are_no_alert(target):
    assert told(payments(0.0005, hours=300), target) == []


@pytest.mark.parametrize("target", ["mean(amount)", "sum(amount)"])
@pytest.mark.parametrize("usual", [0, 1])
def test_the_first_negative_amounts_are_named_and_end_within_two_steps(usual, target):
    frame = payments(0, hours=110)
    frame["amount"] *= np.where(frame.eval("region == 'eu' and 100 <= hour < 102"), -1, usual)
    (step, alert), (later, end) = told(frame, target)
    assert (step, end.kind) == (101, "recovered") and later <= 104
    assert not usual or segment(alert) == "region is eu"


def test_a_first_wave_of_refunds_ends_within_two_steps():
    frame = payments(0, hours=110)
    wave = frame.query("region == 'eu' and 100 <= hour < 102").eval("amount = -amount")
    found = told(pd.concat([frame, wave]).sort_values("time"), "sum(amount)")
    assert [(step, event.kind) for step, event in found] == [(101, "spike"), (104, "recovered")]
