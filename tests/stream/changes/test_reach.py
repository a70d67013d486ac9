"""Changes that are slow, small, rare or in a table of totals are told once, and noise is not."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from streamefs import Monitor, read
from streamefs.demo import FLIGHTS
from tests.streams import events, failing, labelled, orders, paged, replayed, requests, segment

DAY = {"window": "24h"}
DAILY = {"classes": None, "window": "28d", "every": "1d"}


def alerts(frame, **settings):
    return [(step, event) for step, event in paged(frame, **settings) if event.level == "alert"]


def with_rates(frame, rates, seed=0):
    bad = np.random.default_rng(100 + seed).random(len(frame)) < rates
    return frame.drop(columns="hour").assign(outcome=np.where(bad, "bad", "good"))


def revenue(regions, seed=0):
    days = pd.date_range("2023-01-02", periods=95)
    frame = pd.MultiIndex.from_product([days, [f"r{k}" for k in range(regions)]], names=["time", "region"])
    frame = frame.to_frame(index=False).assign(day=lambda f: (f.time - days[0]).dt.days)
    return frame.assign(revenue=np.random.default_rng(seed).normal(1000, 30, len(frame)))


@pytest.mark.parametrize("seed", range(2))
def test_daily_revenue_that_falls_is_told_in_its_first_step(seed):
    frame = revenue(1, seed).eval("revenue = revenue * (1 - 0.9 * (day >= 90))")[["time", "revenue"]]
    ((step, alert),) = alerts(frame, target="sum(revenue)", **DAILY)
    assert (step, alert.before, alert.after) == (91, pytest.approx(1000, rel=0.03), frame.revenue[90])


@pytest.mark.parametrize("regions", [5, 20, 100])
@pytest.mark.parametrize("absent", [False, True], ids=["zero", "no row"])
def test_one_region_of_a_table_of_totals_that_stops_is_named(regions, absent):
    frame = (
        revenue(regions).eval("revenue = revenue * (1 - (day >= 90 and region == 'r3'))").drop(columns="day")
    )
    ((step, alert),) = alerts(frame[frame.revenue > 0] if absent else frame, target="sum(revenue)", **DAILY)
    assert (step, segment(alert), alert.after) == (91, "region is r3", 0)


def test_an_airports_daily_flights_that_fall_to_a_tenth_are_told():
    flights = read(FLIGHTS)
    frame = (
        flights.groupby([flights.time.dt.floor("D"), "origin"], observed=True).size().reset_index(name="n")
    )
    frame.loc[(frame.origin == "JFK") & (frame.time >= "2013-04-10"), "n"] //= 10
    found = alerts(frame[frame.time < "2013-04-20"], target="sum(n)", **DAILY)
    assert [(step, segment(alert)) for step, alert in found] == [(100, "origin is JFK")]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("top", "steps"), [(0.3, 168), (0.1, 48)])
@pytest.mark.parametrize("course", [np.linspace, np.geomspace])
def test_a_steady_rise_is_one_alert_before_it_has_tripled(course, top, steps, seed):
    frame, rates = requests(48 + steps, 2000, seed), np.r_[np.full(48, 0.02), course(0.02, top, steps)]
    found = alerts(with_rates(frame, rates[frame.hour.astype(int)], seed), **DAY)
    # One of these streams has a step that lies 4.2 standard deviations low by chance.
    ((step, alert),) = (each for each in found if each[1].direction == "up")
    assert segment(alert) == "" and len(found) <= 2
    assert 0.02 < rates[step - 1] < 0.06


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("past", [24, 60])
def test_a_rise_from_2_to_3_point_3_percent_is_told_once_within_six_steps(past, seed):
    frame = requests(past + 24, 4000, seed)
    ((step, alert),) = paged(with_rates(frame, np.where(frame.hour < past, 0.02, 0.033), seed), **DAY)
    assert past < step <= past + 6
    assert segment(alert) == ""


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rows", [200, 2000])
def test_a_sample_whose_rows_all_weigh_100_raises_no_alert(rows, seed):
    frame = with_rates(requests(40, rows, seed), 0.02, seed)
    assert paged(frame.assign(n=100), weight="n", **DAY) == []


@pytest.mark.parametrize("weights", [[1, 10], [2.5]])
def test_a_segment_that_rises_is_up_whatever_the_weights(weights):
    frame = failing(requests(30, 2000), ("hour >= 26 and region == 'asia'", 0.12), base=0.02)
    frame["n"] = np.random.default_rng(1).choice(weights, len(frame))
    ((_, alert),) = paged(frame, weight="n", **DAY)
    assert (segment(alert), alert.direction) == ("region is asia", "up")
    assert alert.after > alert.before and alert.excess > 0


def test_five_faults_at_once_are_five_segments():
    frame = requests(28, 6000)
    frame["page"] = np.random.default_rng(1).choice([f"/p{k}" for k in range(10)], len(frame))
    faults = {
        "page is /p1 and region is eu": "page == '/p1' and region == 'eu'",
        "device is ios and page is /p4": "page == '/p4' and device == 'ios'",
        "page is /p7 and region is us": "page == '/p7' and region == 'us'",
        "device is web and region is africa": "region == 'africa' and device == 'web'",
        "device is android and region is asia": "region == 'asia' and device == 'android'",
    }
    frame = failing(frame, *((f"hour >= 26 and {query}", 0.4) for query in faults.values()), base=0.02)
    assert sorted(segment(alert) for _, alert in paged(frame, **DAY)) == sorted(faults)


def test_one_of_5000_customers_that_starts_to_fail_is_told_within_a_few_steps():
    frame = requests(36, 2000)
    customers = np.random.default_rng(1).integers(1, 5000, len(frame)) * (frame.index % 500 > 0)
    frame = failing(
        frame.assign(customer=[f"c{k}" for k in customers]), ("hour >= 30 and customer == 'c0'", 1), base=0.02
    )
    ((step, alert),) = paged(frame, **DAY)
    assert (segment(alert), step <= 33) == ("customer is c0", True)


def test_traffic_that_moves_to_a_segment_which_always_failed_more_is_info_on_mix():
    frame = requests(44, 2000)
    frame.loc[(frame.hour >= 30) & (frame.index % 5 < 2), "region"] = "africa"
    snapshots = replayed(failing(frame, ("region == 'africa'", 0.11), base=0.01), every="1h", **DAY)
    ((step, event),) = (each for each in events(snapshots) if each[1].kind != "emerged")
    assert (step, event.kind, event.level) == (31, "drift", "info")
    assert "the share of africa in region rose from 9.9% to 47%" in event.text
    figure = re.search(r"alone makes bad ([0-9.]+)% overall, usually 2.0%. It is mix", event.text)[1]
    assert float(figure) == pytest.approx(0.47 * 11 + 0.53 * 1, rel=0.1)


@pytest.mark.parametrize("start", [3, 30])
def test_what_was_usual_is_a_recount_of_the_past(start):
    frame = failing(requests(start + 2, 2000), (f"hour >= {start} and region == 'asia'", 0.61), base=0.024)
    ((_, alert),) = paged(frame, **DAY)
    # Of steps as large as these, 17 are read beside the new one.
    past = frame[max(start - 17, 0) * 2000 : start * 2000].query("region == 'asia'")
    assert alert.before == pytest.approx((past.outcome == "bad").mean())


def test_a_ratio_with_rows_that_have_no_divisor_is_sum_over_sum():
    frame, rng = requests(32, 2000), np.random.default_rng(1)
    frame["spend"] = rng.gamma(5, 1, len(frame))
    frame["conversions"] = rng.poisson(0.5 - 0.4 * ((frame.hour >= 30) & (frame.region == "asia")))
    ((step, alert),) = paged(frame.drop(columns="hour"), target="spend / conversions", classes=None, **DAY)
    rows = frame[(frame.hour // 1 == 30) & (frame.region == "asia")]
    assert (step, segment(alert)) == (31, "region is asia")
    assert (alert.before, alert.after) == pytest.approx(
        (10, rows.spend.sum() / rows.conversions.sum()), rel=0.03
    )


def test_a_ratio_whose_divisor_stops_altogether_is_told():
    frame, rng = requests(14, 400), np.random.default_rng(1)
    frame = frame.assign(spend=rng.gamma(5, 1, len(frame)), conversions=rng.poisson(0.5 * (frame.hour < 12)))
    ((step, alert),) = paged(frame.drop(columns="hour"), target="spend / conversions", classes=None)
    assert (step, segment(alert), alert.direction) == (13, "", "up")


def test_the_demos_storms_are_incidents_of_the_whole_stream():
    flights = read(FLIGHTS)
    watcher = Monitor("status", "late", time="time", window="7d", every="6h", search_every=10_000)
    found = events(watcher.replay(flights[flights.time < "2013-02-19"]))
    days = {
        event.since[:10]: segment(event)
        for _, event in found
        if event.kind == "spike" and event.metric == "status"
    }
    assert (days["2013-01-30"], days["2013-02-11"]) == ("", "")
    ends = [event for _, event in found if event.kind == "recovered" and event.since[:10] == "2013-01-30"]
    assert [segment(event) for event in ends] == [""]
    # The weather always wanders, so it has drifted only where it goes further than usual.
    assert sum(event.kind == "drift" for step, event in found if step > 28) <= 6


def hourly(values):
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(values), freq="h"), "value": values})


@pytest.mark.parametrize("seed", range(3))
def test_peaks_that_a_series_often_has_are_seldom_alerts_and_hide_no_outage(seed):
    rng = np.random.default_rng(seed)
    peaks = rng.random(500) < 0.06
    values = rng.normal(1000, 30, 500) * np.where(peaks, 1.8, 1) * (np.arange(500) < 480)
    found = alerts(hourly(values), target="sum(value)", classes=None, **DAY)
    assert (found[-1][0], found[-1][1].direction) == (481, "down")
    assert len(found) < peaks.sum() / 3


@pytest.mark.parametrize("seed", range(3))
def test_the_end_of_a_creep_is_no_alert_in_the_other_direction(seed):
    frame = requests(190, 400, seed)
    creep = np.exp(-0.01 * (frame.hour - 60) * frame.hour.between(60, 170))
    frame["amount"] = np.random.default_rng(seed).lognormal(4, 0.5, len(frame)) * creep
    found = paged(frame.drop(columns="hour"), target="mean(amount)", classes=None, **DAY)
    assert [(event.kind, event.direction) for _, event in found] == [("spike", "down"), ("recovered", "down")]


def test_a_change_that_began_in_a_segment_and_then_reaches_all_is_told_again():
    frame = failing(
        requests(30, 2000), ("hour >= 26 and region == 'africa'", 0.3), ("hour >= 27", 0.3), base=0.02
    )
    found = alerts(frame, **DAY)
    assert [(step, segment(alert)) for step, alert in found] == [(27, "region is africa"), (28, "")]
    assert len({alert.incident for _, alert in found}) == 1


def test_a_first_step_that_the_records_only_partly_fill_is_no_standard_for_the_next():
    frame = requests(8, 3000).query("hour >= 0.6").drop(columns="hour")
    assert paged(frame, target="count()", classes=None, **DAY) == []
    found = alerts(
        frame.query("time < '2024-01-01 03:00' or index % 5 == 0"), target="count()", classes=None, **DAY
    )
    assert [(step, alert.before) for step, alert in found] == [(4, pytest.approx(3000, rel=0.1))]


@pytest.mark.parametrize("seed", range(2))
def test_a_wandering_rate_of_few_cases_seldom_pages_and_does_when_they_stop(seed):
    frame, shocks = requests(610, 200, seed), np.random.default_rng(seed).normal(0, 0.08, 610)
    rates = 0.075 * np.exp(signal.lfilter([1], [1, -0.92], shocks)) * (np.arange(610) < 600)
    *others, (step, alert) = alerts(
        with_rates(frame, rates[frame.hour.astype(int)], seed), search_every=10_000, **DAY
    )
    # The second stream happens to have halved just before.
    assert (590 < step <= 604, alert.direction, len(others) <= 1) == (True, "down", True)


def test_a_long_incident_that_has_ended_sets_no_standard_for_a_quantile():
    frame = requests(130, 400)
    slower = np.where(frame.hour.between(40, 90), 8, 1)
    frame["latency"] = np.random.default_rng(0).lognormal(4, 0.5, len(frame)) * slower
    found = paged(frame.drop(columns="hour"), target="p90(latency)", classes=None, search_every=10_000, **DAY)
    assert [(step, event.kind) for step, event in found] == [(41, "spike"), (91, "recovered")]


@pytest.mark.parametrize("seed", range(4))
def test_a_new_value_that_only_sorts_out_the_old_failures_is_no_change_of_the_whole(seed):
    frame = orders(16, 1500, seed)
    old = np.random.default_rng(5).random(len(frame)) < np.where(frame.plan == "free", 0.6, 0.1)
    frame = frame.assign(old=old, client=np.where(old & (frame.day >= 12), "old", "new"))
    snapshots = replayed(labelled(frame, ("old", 0.5), seed=seed).drop(columns="old"), search_every=100)
    assert [event.text for _, event in events(snapshots, "spike") if not event.conditions] == []


@pytest.mark.parametrize("seed", range(2))
def test_a_gross_outage_does_not_delay_a_smaller_one_on_the_next_day(seed):
    frame = failing(requests(48, 4000, seed), ("22 <= hour < 24", 0.95), ("44 <= hour < 46", 0.15))
    assert [step for step, event in paged(frame) if event.level == "alert"] == [23, 45]
