"""What comes round with the calendar is learnt, and hides no outage."""

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Monitor
from streamefs.data.durations import MONTH, MONTH_UNIT, Span
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.timing import Timing
from tests.streams import as_json, segment

DAILY = {"time": "time", "window": "28d", "every": "1d", "search_every": 10_000}
HOURLY = {"time": "time", "window": "24h", "every": "1h", "search_every": 10_000}


def counted(times, counts, seed=0, length="1D"):
    """Records of three shops, about so many in each step."""
    rng = np.random.default_rng(seed)
    at = pd.DatetimeIndex(times).repeat(rng.poisson(counts))
    at += pd.to_timedelta(rng.integers(0, pd.Timedelta(length).total_seconds(), len(at)), "s")
    return pd.DataFrame({"time": at.sort_values(), "shop": rng.choice(["a", "b", "c"], len(at))})


def alerts(frame, target="count()", **settings):
    """Each alert with the start of its step."""
    snapshots = Monitor(target, **settings).replay(frame)
    length = pd.Timedelta(settings["every"].replace("1d", "1D").replace("1mo", "0D"))
    return [(pd.Timestamp(s.end) - length, e) for s in snapshots for e in s.events if e.level == "alert"]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("edge", ["is_month_start", "is_month_end"])
def test_a_months_edge_is_no_alert_after_its_second_time(edge, seed):
    days = pd.date_range("2023-01-10", periods=365)
    found = alerts(counted(days, 100 * np.where(getattr(days, edge), 4, 1), seed), **DAILY)
    near = [day for day, _ in found if day.day <= 3 or day.days_in_month - day.day < 3]
    assert [day for day in near if day > days[getattr(days, edge)][1]] == []
    # Of so many days, one or two lie this far out by chance.
    assert all(abs(each.after - each.before) > 4.4 * each.before**0.5 for _, each in found)


@pytest.mark.parametrize("first", ["2023-01-02", "2023-01-05"])
def test_closed_weekends_are_at_most_one_alert_and_a_missing_day_is_another(first):
    days = pd.date_range(first, "2023-04-30")
    frame = counted(days, 200 * (days.day_of_week < 5) * (days != "2023-04-12"))
    *weekend, (day, alert) = alerts(frame, **DAILY)
    assert [str(each.date()) for each, _ in weekend] in ([], ["2023-01-07"])
    assert (str(day.date()), alert.after, alert.before) == ("2023-04-12", 0, pytest.approx(200, rel=0.1))


def test_a_day_without_any_record_is_of_the_whole_stream():
    days, rng = pd.date_range("2023-01-02", periods=70), np.random.default_rng(0)
    frame = counted(days, 300 * (days != days[60]))
    frame = frame.assign(
        price=rng.lognormal(5, 1, len(frame)).round(), quantity=rng.integers(1, 5, len(frame))
    )
    assert {(day, segment(alert)) for day, alert in alerts(frame, "sum(quantity)", **DAILY)} == {
        (days[60], "")
    }


def office(hours, seed=0, weekends=0):
    is_open = (hours.hour >= 9) & (hours.hour < 17) & ((hours.day_of_week < 5) | bool(weekends))
    return is_open * 200


@pytest.mark.parametrize("weekends", [0, 1])
@pytest.mark.parametrize("seed", range(2))
def test_office_hours_page_at_most_once_and_a_late_opening_pages(seed, weekends):
    hours = pd.date_range("2024-01-08", periods=24 * 24, freq="h")
    late = (hours >= "2024-01-30 09:00") & (hours < "2024-01-30 11:00")
    *first, (hour, _) = alerts(counted(hours, office(hours, weekends=weekends) * ~late, seed, "1h"), **HOURLY)
    assert len(first) <= 1
    assert hour == pd.Timestamp("2024-01-30 09:00")


@pytest.mark.parametrize("change", ["2024-03-10", "2024-11-03"])
def test_a_change_of_the_clocks_without_a_time_zone_pages_at_most_once(change):
    hours = pd.date_range(pd.Timestamp(change) - pd.Timedelta(days=20), periods=24 * 34, freq="h", tz="UTC")
    frame = counted(
        hours.tz_localize(None), 20 + office(hours.tz_convert("America/New_York"), weekends=1), 0, "1h"
    )
    assert sum(hour >= pd.Timestamp(change) for hour, _ in alerts(frame, **HOURLY)) <= 1


@pytest.mark.parametrize("every", ["1h", "15min"])
@pytest.mark.parametrize("change", ["2024-03-10", "2024-11-03"])
def test_the_hour_that_wall_times_repeat_or_skip_is_no_alert(change, every):
    hours = pd.date_range(pd.Timestamp(change) - pd.Timedelta(days=4), periods=24 * 6, freq="h", tz="UTC")
    frame = counted(hours, np.full(len(hours), 800), 0, "1h")
    frame["time"] = frame.time.dt.tz_convert("America/New_York").dt.tz_localize(None)
    assert alerts(frame, **HOURLY | {"every": every, "timezone": "America/New_York"}) == []


def test_a_nightly_job_in_one_segment_is_learnt():
    hours = pd.date_range("2024-01-08", periods=24 * 12, freq="h")
    job = counted(hours, 300 * (hours.hour == 3), 1, "1h").assign(shop="a")
    frame = pd.concat([counted(hours, np.full(len(hours), 150), 0, "1h"), job])
    assert [hour for hour, _ in alerts(frame, **HOURLY) if hour >= hours[48]] == []


def test_the_same_stop_on_two_days_of_a_long_calm_stream_pages_twice():
    hours = pd.date_range("2024-01-08", periods=24 * 14, freq="h")
    stops = (hours.hour == 14) & (hours.day >= 18) & (hours.day <= 19)
    assert [hour for hour, _ in alerts(counted(hours, 200 * ~stops, 0, "1h"), **HOURLY)] == [*hours[stops]]


def sales(days, factors):
    return pd.DataFrame(
        {"time": days, "revenue": np.random.default_rng(0).normal(1000, 30, len(days)) * factors}
    )


SALES = pd.DataFrame({"Name": "sale", "Start": ["2023-03-06", "2023-06-05", "2023-09-04"]}).assign(
    End=lambda f: pd.to_datetime(f.Start) + pd.Timedelta(days=3)
)


def test_periods_of_one_name_share_an_effect_and_are_still_watched(tmp_path):
    days = pd.date_range("2023-01-02", "2023-10-01")
    inside = np.any(
        [(days >= start) & (days < end) for start, end in zip(SALES.Start, SALES.End, strict=True)], 0
    )
    frame = sales(days, np.where(inside & (days < "2023-09-01"), 3, 1))
    SALES.to_csv(tmp_path / "periods.csv", index=False, sep=";")
    ((day, alert),) = alerts(frame, "sum(revenue)", periods=tmp_path / "periods.csv", **DAILY)
    assert (str(day.date()), alert.before) == ("2023-09-04", pytest.approx(3000, rel=0.1))
    assert len(alerts(frame, "sum(revenue)", **DAILY)) == 2


def test_public_holidays_are_periods():
    days = pd.date_range("2023-01-09", "2023-12-31")
    off = days.isin(pd.to_datetime(["2023-04-07", "2023-04-10", "2023-05-01", "2023-10-03", "2023-12-25"]))
    frame = sales(days, np.where(off, 0.3, 1))
    assert alerts(frame, "sum(revenue)", holidays="de-by", **DAILY) == []
    assert len(alerts(frame, "sum(revenue)", **DAILY)) == 5


def test_periods_survive_a_checkpoint_without_their_file(tmp_path):
    frame = sales(pd.date_range("2023-01-02", "2023-04-01"), 1)
    SALES.to_csv(tmp_path / "periods.csv", index=False)
    first, whole = (
        Monitor("sum(revenue)", periods=tmp_path / "periods.csv", holidays="US", **DAILY) for _ in "ab"
    )
    snapshots = first.update_many(frame[:50])
    (tmp_path / "periods.csv").unlink()
    assert as_json([*snapshots, *Monitor.from_bytes(first.to_bytes()).replay(frame[50:])]) == as_json(
        whole.replay(frame)
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"holidays": "Atlantis"}, "No public holidays"),
        ({"holidays": "DE-XX"}, "No public holidays"),
        ({"periods": SALES.drop(columns="End")}, "lacks a name, a start or an end"),
        ({"periods": SALES.assign(End=SALES.Start)}, "must end after its start"),
        ({"periods": SALES.assign(End=None)}, "lacks a name, a start or an end"),
        ({"periods": SALES.assign(kind="holiday")}, 'No kind "holiday"'),
        ({"holidays": "US", "window": 100, "every": 10}, "a window of time"),
    ],
)
def test_periods_that_cant_be_used_are_refused_with_the_cause(settings, message):
    with pytest.raises(InputError, match=message):
        Monitor("count()", **DAILY | settings)


@pytest.mark.parametrize("anchor", ["MS", "ME"])
def test_steps_may_be_calendar_months(anchor):
    months = pd.date_range("2019-01-01", periods=50, freq=anchor)
    frame = sales(months, np.where(months.month == 12, 2, 1) * np.where(np.arange(50) == 44, 0.4, 1))
    snapshots = list(Monitor("sum(revenue)", time="time", window="12mo", every="1mo").replay(frame))
    assert [(s.start[:10], s.end[:10], s.records) for s in snapshots[12:14]] == [
        ("2019-02-01", "2020-02-01", 12),
        ("2019-03-01", "2020-03-01", 12),
    ]
    assert [s.step for s in snapshots for e in s.events if e.level == "alert" and s.step > 12] == [45]


def test_a_month_is_as_long_as_its_days():
    days = pd.date_range("2020-01-01", "2023-12-31")
    snapshots = list(Monitor("count()", time="time", window="3mo").replay(pd.DataFrame({"time": days})))
    assert [s.latest_records for s in snapshots[:4]] == [31, 29, 31, 30]
    assert not any(s.events for s in snapshots)


@pytest.mark.parametrize("minute", [1, 6, 13])
def test_steps_that_run_across_the_opening_hour_are_learnt(minute):
    quarters = pd.date_range("2024-05-06", periods=96 * 12, freq="15min")
    frame = counted(quarters, np.where((quarters.hour >= 7) & (quarters.hour < 21), 150, 0.4), 1, "15min")
    found = alerts(frame, **HOURLY | {"every": "15min", "origin": f"2024-05-05 23:{45 + minute}"})
    assert [at for at, _ in found if at >= quarters[96 * 2]] == []


@pytest.mark.parametrize("seed", range(2))
def test_a_weekend_is_not_taken_for_a_change_of_the_clocks(seed):
    hours = pd.date_range("2024-05-06", periods=24 * 24, freq="h")
    found = alerts(counted(hours, 20 + 2 * office(hours), seed, "1h"), **HOURLY)
    assert [hour for hour, _ in found if hour >= hours[168]] == []


@pytest.mark.parametrize("seed", range(2))
def test_a_nightly_job_that_fails_twice_is_told_twice_with_its_usual_total(seed):
    rng, hours = np.random.default_rng(seed), pd.date_range("2024-03-01", periods=24 * 25, freq="h")
    nights = hours[hours.hour == 2]
    jobs = [(hours, "stream", 5000), (nights.delete([21, 22]), "export", 80_000)]
    frame = pd.concat(
        pd.DataFrame({"time": at, "job": job, "rows": size * rng.lognormal(0, 0.05, len(at))})
        for at, job, size in jobs
    )
    found = alerts(frame.sort_values("time"), "sum(rows)", **HOURLY | {"window": "7d"})[1:]
    assert [hour for hour, _ in found] == [*nights[21:23]]
    assert [alert.before for _, alert in found] == pytest.approx([85_000] * 2, rel=0.06)


@pytest.mark.parametrize(("calm", "told"), [(4, 4), (20, 7)])
def test_a_daily_stop_is_told_until_it_is_as_common_as_not_or_has_lasted_a_week(calm, told):
    hours = pd.date_range("2024-01-08", periods=24 * (calm + 10), freq="h")
    stops = (hours.hour == 14) & (hours >= hours[24 * calm])
    found = alerts(counted(hours, 200 * ~stops, 0, "1h"), **HOURLY)
    assert [hour for hour, _ in found] == [*hours[stops][:told]]


def test_a_stream_that_fails_to_open_was_not_never_seen_before():
    quarters = pd.date_range("2024-05-06", periods=96 * 6, freq="15min")
    is_stopped = (quarters >= "2024-05-10") & (quarters < "2024-05-10 13:00")
    frame = counted(quarters, office(quarters, weekends=1) * ~is_stopped, 0, "15min")
    _, alert = alerts(frame, **HOURLY | {"every": "15min"})[-1]
    assert alert.text.startswith("Down since 2024-05-10 09:00") and "usually" in alert.text


@pytest.mark.parametrize(("start", "factor"), [(96, 0.45), (99, 0.4), (168, 2)])
def test_the_first_days_surprises_do_not_hide_a_change_at_night(start, factor):
    hours = pd.date_range("2024-05-06", periods=start + 12, freq="h")
    usual = 1500 * (1 + 0.7 * np.sin((hours.hour - 9) / 24 * 2 * np.pi))
    frame = counted(hours, usual * np.where(hours >= hours[start], factor, 1), 0, "1h")
    assert hours[start] <= alerts(frame, **HOURLY)[-1][0] <= hours[start + 2]


@pytest.mark.parametrize(
    ("every", "start", "hours"),
    [("1d", "2024-03-10", 23), ("1d", "2024-11-03", 25), ("2h", "2024-11-03", 3),
     ("1h", "2024-11-03 01:00", 2), ("1h", "2024-03-10 02:00", 0), ("1h", "2024-11-03 02:00", 1),
     ("15min", "2024-11-03 01:15", 0.5)],
)  # fmt: skip
def test_a_step_of_wall_times_is_as_long_as_the_hours_that_passed(every, start, hours):
    span = Span.of_time(pd.Timedelta(every.replace("1d", "1D")).value // 1000)
    clock = Clock(span, span, pd.Timestamp(start).value // 1000, zone="America/New_York")
    assert Timing(clock, None).exposure(1) * span.size / 3.6e9 == pytest.approx(hours)


def test_a_window_of_months_from_a_31st_starts_where_a_step_ended():
    month = Span(MONTH, MONTH_UNIT)
    clock = Clock(month, month, pd.Timestamp("2024-01-31").value // 1000)
    assert [clock.start(step) for step in range(1, 14)] == [clock.end(step) for step in range(13)]
