"""`explain` against the period before, and against last year."""

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, explain
from tests.explanation.calendars import CALENDARS, SHOPS, office_records, totals
from tests.explanation.test_calendar import TARGETS, found_in, texts, within

DAYS = pd.date_range("2023-01-02", "2024-04-07")


def days_of(found):
    return [edge[:10] for period in found["periods"].values() for edge in period.values()]


def assert_recounted(frame, found):
    sums = [within(frame, **period).revenue.sum() for period in found["periods"].values()]
    assert list(found["totals"].values()) == pytest.approx(sums)


@pytest.mark.parametrize(
    ("against", "at", "until", "days"),
    [
        ("previous", None, None, ["2024-03-25", "2024-04-01", "2024-04-01", "2024-04-08"]),
        ("year", None, None, ["2023-04-03", "2023-04-10", "2024-04-01", "2024-04-08"]),
        ("previous", "2024-03-01", "2024-04-01", ["2024-02-01", "2024-03-01", "2024-03-01", "2024-04-01"]),
        ("year", "2024-03-01", "2024-04-01", ["2023-03-01", "2023-04-01", "2024-03-01", "2024-04-01"]),
        ("previous", "2024-04-06", None, ["2024-03-30", "2024-04-01", "2024-04-06", "2024-04-08"]),
    ],
)
def test_days_line_up_by_weekday_and_months_by_name(against, at, until, days):
    frame = totals("days", 0, times=DAYS)
    found = found_in(frame, against=against, at=at, until=until)
    assert days_of(found) == days and found["against"] == against and not found["causes"]
    assert_recounted(frame, found)


@pytest.mark.parametrize("calendar", ["month starts", "month ends", "last working days"])
@pytest.mark.parametrize(("against", "first"), [("previous", "2023-05-01"), ("year", "2022-06-01")])
def test_the_last_month_is_set_against_one_month(calendar, against, first):
    frame = totals(calendar, 0, change=17)
    found = found_in(frame, "revenue / orders", against=against)
    assert days_of(found)[0::2] == [first, "2023-06-01"] and texts(found) == ["shop is west"]
    assert found["records"] == {"before": 5, "after": 5}


@pytest.mark.parametrize("against", ["previous", "year"])
def test_the_largest_shops_total_is_no_outlier_whose_fall_is_capped_away(against):
    frame = totals("month ends", 0)[["time", "shop"]]
    revenue = 10_000 * frame.shop.map(SHOPS) * np.random.default_rng(0).lognormal(0, 0.02, len(frame))
    revenue *= np.where((frame.shop == "west") & (frame.time >= "2023-06-01"), 0.75, 1)
    assert texts(found_in(frame.assign(revenue=revenue), against=against)) == ["shop is west"]


def test_a_season_is_a_change_against_the_period_before_and_none_against_last_year():
    frame = totals("days", 0, times=DAYS)
    frame["revenue"] *= np.where((frame.time.dt.month == 4) & (frame.shop == "west"), 2, 1)
    assert texts(found_in(frame, against="previous")) == ["shop is west"]
    assert found_in(frame, against="year")["text"].endswith(
        "against a year before. That is within chance, given how it varies over time."
    )


def test_the_last_working_week_is_set_against_the_one_before():
    found = found_in(office_records(0), "count()", against="previous")
    assert (found["before"], found["after"], found["verdict"]) == (1000, 1000, "chance")


@pytest.mark.slow
@pytest.mark.parametrize("against", ["previous", "year"])
def test_at_most_one_in_twenty_steady_tables_gets_a_cause(against):
    long = {"days": DAYS, "weekdays": DAYS[DAYS.day_of_week < 5], "weeks": DAYS[::7]}
    kinds = list(CALENDARS) if against == "previous" else [*list(CALENDARS)[:5], *long]
    runs = [
        found_in(totals(kind, 10 * k + seed, times=long.get(kind)), target, against=against)
        for k, kind in enumerate(kinds)
        for seed in range(8)
        for target in TARGETS
    ]
    assert sum(bool(found["causes"]) for found in runs) <= len(runs) / 20


@pytest.mark.parametrize(
    ("times", "at", "message"),
    [
        (DAYS[-200:], None, "don't cover the period a year before"),
        (pd.date_range("2020-01-06", periods=200, freq="7D"), "2022-01-03", "more than a year"),
    ],
)
def test_last_year_must_be_there(times, at, message):
    with pytest.raises(InputError, match=message):
        found_in(totals("days", 0, times=times), against="year", at=at)


def test_two_tables_have_no_other_period_to_be_set_against():
    frame = totals("weeks", 0)
    with pytest.raises(InputError, match="against divides one table"):
        explain(frame, frame, "sum(revenue)", against="year")
