"""Steady tables of five shops on every kind of calendar."""

import numpy as np
import pandas as pd

SHOPS = {"north": 1.0, "south": 2.0, "east": 0.5, "west": 4.0, "web": 1.5}
_WORKDAYS = pd.bdate_range("2024-01-01", periods=30)
_OFFICE = pd.DatetimeIndex(
    [day + pd.Timedelta(hours=hour) for day in _WORKDAYS[:18] for hour in range(9, 17)]
)
#: Each calendar's times, and the start of the period that each stands for.
CALENDARS = {
    "month starts": (months := pd.date_range("2022-01-01", periods=18, freq="MS"), months),
    "month ends": (months + pd.offsets.MonthEnd(0), months),
    "last working days": (months + pd.offsets.BMonthEnd(0), months),
    "quarter starts": (quarters := pd.date_range("2021-01-01", periods=12, freq="QS"), quarters),
    "quarter ends": (quarters + pd.offsets.QuarterEnd(0), quarters),
    "weeks": (weeks := pd.date_range("2024-01-01", periods=26, freq="7D"), weeks),
    "half months": (halves := pd.date_range("2024-01-01", periods=20, freq="SMS"), halves),
    "weekdays": (_WORKDAYS, _WORKDAYS),
    "office hours": (_OFFICE, _OFFICE),
    "days": (days := pd.date_range("2024-02-07", periods=45), days),
    "days in Berlin": (local := pd.date_range("2024-03-06", periods=45, tz="Europe/Berlin"), local),
}


def totals(calendar, seed, change=None, times=None):
    """A row for each shop and time. From the position `change` on, each order in the west is worth 40% less.

    Where there are weekends, they are quiet, except on the web.
    """
    rng, times = np.random.default_rng(seed), CALENDARS[calendar][0] if times is None else times
    frame = pd.DataFrame([(time, shop) for time in times for shop in SHOPS], columns=["time", "shop"])
    level = frame.shop.map(SHOPS) * rng.lognormal(0, 0.04, len(frame))
    if calendar.startswith("days"):
        level *= np.where(frame.time.dt.day_of_week < 5, 1, np.where(frame.shop == "web", 1.3, 0.3))
    sessions = rng.poisson(4000 * level)
    orders = rng.binomial(sessions, np.where(frame.shop == "web", 0.03, 0.06))
    value = (
        50.0 if change is None else np.where((frame.shop == "west") & (frame.time >= times[change]), 30, 50)
    )
    return frame.assign(sessions=sessions, orders=orders, revenue=rng.gamma(orders * 2, value / 2).round(2))


def office_records(seed, each=200, days=25):
    """So many orders on each weekday, between nine and five."""
    rng = np.random.default_rng(seed)
    seconds = rng.integers(9 * 3600, 17 * 3600, each * days)
    times = pd.bdate_range("2024-01-01", periods=days).repeat(each) + pd.to_timedelta(seconds, "s")
    frame = pd.DataFrame({"time": times, "shop": rng.choice(list(SHOPS), len(times))})
    return frame.assign(revenue=rng.lognormal(3, 0.5, len(times)).round(2)).sort_values("time")
