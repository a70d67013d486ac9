"""`explain` on a table's own periods."""

import numpy as np
import pandas as pd
import pytest

from streamefs import explain
from streamefs.metrics.wording import amount
from streamefs.reports.explanation import ExplanationText
from streamefs.reports.plots.waterfall import bars
from tests.explanation.calendars import CALENDARS, office_records, totals

TARGETS = ("sum(revenue)", "revenue / orders", "orders / sessions")


def found_in(frame, target="sum(revenue)", **options):
    return explain(frame, target=target, time="time", **options).to_dict()


def texts(found):
    return [cause["text"] for cause in found["causes"]]


def within(frame, start, end):
    return frame[(frame.time >= start) & (frame.time < end)]


def usual_totals(frame, found):
    """Each side's revenue for one period, or one day. If days are unlike, that of the weekdays after."""
    old, new = (within(frame, **found["periods"][side]) for side in ("before", "after"))
    old, new = (each.groupby(each.time.dt.normalize()).revenue.sum() for each in (old, new))
    if "per" not in found:
        return old.sum(), new.sum()
    if like := {"weekdays": "day_of_week", "months": "month"}.get(found.get("like")):
        old = old.groupby(getattr(old.index, like)).mean()[getattr(new.index, like)]
    return old.mean(), new.mean()


@pytest.mark.slow
@pytest.mark.parametrize("calendar", CALENDARS)
def test_at_most_one_in_twenty_steady_tables_gets_a_cause(calendar):
    starts, first = CALENDARS[calendar][1], 20 * list(CALENDARS).index(calendar)
    runs = [
        found_in(totals(calendar, seed), target, at=at)
        for seed in range(first, first + 10)
        for target in TARGETS
        for at in (None, starts[len(starts) * (2 + seed % 4) // 7])
    ]
    assert sum(bool(found["causes"]) for found in runs) <= len(runs) / 20
    assert sum(found["verdict"] == "chance" for found in runs) >= 0.85 * len(runs)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["count()", "sum(revenue)", "mean(revenue)"])
def test_steady_records_in_office_hours_seldom_get_a_cause(target):
    moments = (None, "2024-01-29", "2024-01-17 13:00", "2024-01-24 09:00")
    runs = [found_in(office_records(seed, 60), target, at=at) for seed in range(10) for at in moments]
    assert sum(bool(found["causes"]) for found in runs) <= len(runs) / 20
    assert sum(found["verdict"] == "chance" for found in runs) >= 0.85 * len(runs)


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("seed", range(3))
def test_a_change_is_found_at_a_periods_start_and_every_figure_is_in_a_recount(calendar, seed):
    times, starts = CALENDARS[calendar]
    change = len(times) * (seed + 2) // 6
    frame = totals(calendar, seed, change)
    found = found_in(frame)
    start, (old, new) = pd.Timestamp(found["periods"]["after"]["start"]), found["periods"].values()
    assert start in (starts[change], starts[change].normalize()) and texts(found) == ["shop is west"]
    earlier, later = frame[frame.time < times[change]], frame[frame.time >= times[change]]
    assert found["records"] == {"before": len(earlier), "after": len(later)}
    assert list(found["totals"].values()) == pytest.approx([earlier.revenue.sum(), later.revenue.sum()])
    assert pd.Timestamp(old["start"]) == starts[0].normalize()
    assert pd.Timestamp(new["end"]) <= starts[-1] + pd.Series(starts).diff().max()
    history, west = found["history"], frame[frame.shop == "west"]
    for rows, values in ((frame, history["values"]), (west, found["causes"][0]["history"]["values"])):
        steps = [within(rows, *step) for step in zip(history["starts"], history["ends"], strict=True)]
        assert all(map(len, steps)) and values == pytest.approx([step.revenue.sum() for step in steps])
    shown = ExplanationText(found)
    assert all(f"{amount(each.revenue.sum())} in all" in shown.sides for each in (earlier, later))
    if start == start.normalize():
        for rows, text in ((frame, shown.headline), (west, shown.reason)):
            assert "from {} to {}".format(*map(amount, usual_totals(rows, found))) in text


@pytest.mark.parametrize("at", ["2023-07-01", "2023-07-15", "2023-07-31"])
def test_months_that_are_dated_at_their_end_are_six_against_six(at):
    frame = totals("month ends", 0, times=pd.date_range("2023-01-31", periods=12, freq="ME"))
    found = found_in(frame, at=at)
    assert [found["before"], found["after"]] == pytest.approx(
        [frame.revenue[:30].sum(), frame.revenue[30:].sum()]
    )
    assert found["periods"]["after"] == {"start": "2023-07-01T00:00:00", "end": "2024-01-01T00:00:00"}
    assert "Before: Jan 2023 to Jun 2023, 30 records" in ExplanationText(found).sides


def test_monthly_rows_have_a_point_a_month():
    found = found_in(totals("month starts", 0, 6))
    assert "a month, starting 1 Jul 2022." in found["text"] and len(found["history"]["values"]) == 18


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("at", ["2024-01-27", "2024-01-29", "2024-01-29 00:00"])
def test_a_working_week_against_four_is_no_change(dated, at):
    frame = office_records(0)
    found = found_in(frame.assign(time=frame.time.dt.normalize()) if dated else frame, "count()", at=at)
    assert found["text"].startswith("The number of records stayed at 200 a day.")
    assert (found["before"], found["after"]) == pytest.approx((1000, 1000))
    assert found["totals"] == {"before": 4000, "after": 1000} and max(found["history"]["values"]) == 200


@pytest.mark.parametrize("target", TARGETS)
def test_a_weekend_is_held_against_weekends(target):
    frame = totals("days", 0, times=pd.date_range("2024-02-05", periods=28))
    found = found_in(frame, target, at="2024-03-02")
    assert (found["verdict"], found["like"]) == ("chance", "weekdays")


def test_a_rate_is_that_of_its_whole_period_also_where_days_are_unlike():
    frame = totals("days", 0, times=pd.date_range("2024-02-05", periods=28))
    old = frame[frame.time < "2024-03-02"]
    found = found_in(frame, "orders / sessions", at="2024-03-02")
    assert found["before"] == pytest.approx(old.orders.sum() / old.sessions.sum())
    assert "within chance, when like weekdays are compared" in found["text"]


def test_a_season_is_held_against_the_same_months():
    frame = totals("month starts", 0, times=pd.date_range("2021-01-01", periods=36, freq="MS"))
    frame["revenue"] *= np.where(frame.time.dt.month >= 11, 2, 1)
    found = found_in(frame, at="2023-11-01")
    assert (found["verdict"], found["like"]) == ("chance", "months")
    assert "from {} to {} a month".format(*map(amount, usual_totals(frame, found))) in found["text"]


def test_a_working_day_without_records_is_a_fall_and_no_closed_day():
    frame = office_records(0)
    found = found_in(frame[~frame.time.between("2024-01-23", "2024-01-25")], "count()")
    assert found["periods"]["after"] == {"start": "2024-01-23T00:00:00", "end": "2024-01-25T00:00:00"}
    assert (found["after"], found["verdict"]) == (0, "alike")


def test_a_last_day_that_is_cut_short_is_no_fall():
    frame = office_records(0)
    frame = frame[frame.time < "2024-02-02 11:00"]
    assert [found_in(frame, "count()", at=at)["verdict"] for at in (None, "2024-02-01")] == ["chance"] * 2


@pytest.mark.parametrize("first", ["2024-03-06", "2024-10-02"])
def test_days_whose_offset_changes_are_days(first):
    frame = totals("days in Berlin", 0, 30, pd.date_range(first, periods=45, tz="Europe/Berlin"))
    zoned, written = found_in(frame), found_in(frame.assign(time=frame.time.map(pd.Timestamp.isoformat)))
    assert written["text"] == zoned["text"] and "a day" in zoned["text"]


def test_days_as_text_give_the_answer_that_naming_them_does():
    rng, rates = np.random.default_rng(0), {"DE": 0.0297, "FR": 0.02, "US": 0.05, "UK": 0.04}
    days = pd.date_range("2024-03-04", periods=14).strftime("%Y-%m-%d")
    frame = pd.DataFrame(
        [(day, country, 50_000) for day in days for country in rates], columns=["day", "country", "sessions"]
    )
    fell = (frame.country == "DE") & (frame.day >= days[7])
    frame["orders"] = rng.binomial(frame.sessions, frame.country.map(rates) - 0.005 * fell)
    unasked, named = (
        explain(frame[:28], frame[28:], "orders / sessions", **o).to_dict() for o in ({}, {"time": "day"})
    )
    assert unasked == named and texts(named) == ["country is DE"]


@pytest.mark.parametrize("columns", [["road", "rail", "air"], ["road"]])
@pytest.mark.parametrize("target", ["sum(total)", "mean(total)"])
def test_the_parts_of_a_total_are_no_causes(columns, target):
    rng, months = np.random.default_rng(0), pd.date_range("2015-01-01", periods=96, freq="MS")
    frame = pd.DataFrame(
        rng.normal([1e6, 3e5, 2e4], [5e4, 1e4, 2e3], (96, 3)).round(), columns=["road", "rail", "air"]
    )
    frame.loc[60:, "road"] += 2e5
    frame = frame[columns].assign(time=months, total=frame.sum(axis=1))
    found = found_in(frame, target, at="2020-01-01")
    assert (found["verdict"], found["circular"]) == ("alike", sorted(columns))


def test_a_figure_that_brought_the_change_about_is_still_a_cause():
    frame = totals("weekdays", 0)
    frame["load"] = np.random.default_rng(0).uniform(0, 100, len(frame))
    frame["orders"] //= np.where((frame.load >= 70) & (frame.time >= "2024-01-22"), 4, 1)
    found = found_in(frame, "orders / sessions", at="2024-01-22")
    assert texts(found)[0].startswith("load ≥ ")


def test_a_bar_has_the_tables_figure_under_the_tables_name():
    before = pd.DataFrame({"shop": ["a", "b"], "bad": [2000, 1000], "n": [10_000, 10_000]})
    found = explain(before, before.assign(bad=[6600, 900], n=[11_000, 9000]), "bad / n").to_dict()
    shown = ExplanationText(found)
    bar, row = bars(found)[0], shown.rows[0]
    assert row.rate != row.together and shown.part(bar.size) == getattr(row, bar.kind)
