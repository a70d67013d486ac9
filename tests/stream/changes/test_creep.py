"""A change that is slow enough for the forecasts to follow is told all the same."""

import numpy as np
import pandas as pd
import pytest

from tests.stream.changes.test_signs import readings
from tests.streams import paged, segment

DAILY = {"target": "sum(revenue)", "classes": None, "window": "56d", "every": "1d"}


def shops(days, seed):
    """A row for each day and shop, with a weekly cycle. `day` counts from 0."""
    day, size = np.arange(days).repeat(6), np.tile([9000, 6000, 4000, 3000, 2500, 1200], days)
    cycle = np.array([0.8, 0.85, 0.9, 1, 1.2, 1.5, 0.7])[day % 7]
    return pd.DataFrame({
        "time": pd.Timestamp("2023-01-02") + pd.to_timedelta(day, "D"), "day": day,
        "shop": [*"ABCDEF"] * days,
        "revenue": size * cycle * np.random.default_rng(seed).lognormal(0, 0.1, len(day)),
    })  # fmt: skip


def alerts(frame, **settings):
    found = paged(frame.drop(columns="day", errors="ignore"), **settings)
    return [(step, event) for step, event in found if event.level == "alert"]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("kept", "who"), [(0.97, "ABCDEF"), (0.985, "ABCDEF"), (0.97, "C")])
def test_revenue_that_falls_day_by_day_is_told_before_a_third_is_left(kept, who, seed):
    frame = shops(150 + int(np.log(1 / 3) / np.log(kept)), seed)
    frame["revenue"] *= kept ** ((frame.day - 150).clip(0) * frame.shop.isin([*who]))
    (step, alert), *_ = alerts(frame, **DAILY)
    assert step > 150 and alert.after < alert.before
    assert segment(alert) == ("shop is C" if who == "C" else "")


@pytest.mark.parametrize(("who", "hourly"), [("ABCDEF", 0.3), ("ABCDEF", 0.6), ("C", 0.6)])
def test_a_reading_that_climbs_is_told_before_it_has_doubled(who, hourly):
    frame = readings(70, 200 + int(70 / hourly))
    frame["v"] += hourly * (frame.index.to_series() / 36 - 200).clip(0) * frame.unit.isin([*who])
    ((step, alert),) = alerts(frame, target="mean(v)", classes=None, window="7d")
    assert step > 200 and 70 <= alert.before < alert.after / 1.2
    assert segment(alert) == ("unit is C" if who == "C" else "")


@pytest.mark.parametrize(("season", "growth"), [(0.5, 0), (0, 1.5), (0.2, 0.5)])
def test_seasons_and_steady_growth_are_no_alert(season, growth):
    frame = shops(500, 0)
    frame["revenue"] *= np.exp(season * np.sin(2 * np.pi * frame.day / 365) + growth * frame.day / 365)
    assert alerts(frame, **DAILY) == []


@pytest.mark.parametrize("seed", range(6))
def test_the_monday_after_a_closed_sunday_is_no_alert(seed):
    frame = shops(40, seed).query("day % 7 < 6")
    assert [step for step, _ in alerts(frame, **DAILY)] == [7]


@pytest.mark.parametrize("factor", [0.75, 1.2, 1.3, 1.4])
def test_a_small_lasting_step_is_no_alert_weeks_later(factor):
    frame = shops(260, 0)
    frame["revenue"] *= np.where(frame.day >= 120, factor, 1)
    assert [step for step, _ in alerts(frame, **DAILY) if step > 130] == []
