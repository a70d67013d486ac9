"""The bounded sample from which a report explains its period."""

import numpy as np
import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.stream import recent
from tests.explanation.calendars import totals
from tests.service.harness import FILE_SOURCE, append, configure, run_once
from tests.stream.changes.test_explanations import monitor, requests

HOUR = 3_600_000_000


def explained(watching, frame, hours=4):
    watching.keep_periods(hours * HOUR)
    watching.update_many(frame)
    watching.flush()
    (found,) = watching.periods.explain(watching.periods.latest(None, hours * HOUR))
    return found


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
def test_thinning_makes_no_cause_and_moves_no_figure(monkeypatch, target):
    frame = requests(9, 800, start=99)
    frame["amount"] = np.random.default_rng(1).lognormal(3, 1, len(frame))
    whole = explained(monitor(target=target, window="2h"), frame)
    monkeypatch.setattr(recent, "MOST_ROWS", 2000)
    thinned = explained(monitor(target=target, window="2h"), frame)
    assert (thinned["verdict"], thinned["records"]) == ("chance", whole["records"])
    assert [thinned["before"], thinned["after"]] == pytest.approx([whole["before"], whole["after"]])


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
    assert "Before" not in first
    assert f"**failed: {new:.0%}.** Before {old:.1%}. Where method is card and region is eu" in second


def orders(seed, days=380, each=150):
    """Orders at all hours, fewer at weekends. Some have no amount."""
    rng = np.random.default_rng(seed)
    times = pd.Timestamp("2023-01-02") + pd.to_timedelta(np.sort(rng.random(days * each)) * days, "D")
    frame = pd.DataFrame({"time": times.floor("s"), "shop": rng.choice(list("abcd"), len(times))})
    frame["amount"] = np.where(rng.random(len(frame)) < 0.1, np.nan, rng.lognormal(3, 1, len(frame)))
    frame["items"] = rng.integers(1, 6, len(frame))
    return frame[(frame.time.dt.day_of_week < 5) | (rng.random(len(frame)) < 0.5)]


def digested(frame, targets, days, every="1d"):
    """The explanations of the last days, by a monitor that was stopped halfway, and what it keeps."""
    watching = Monitor(target=targets, time="time", window="28d", every=every, search_every=1000)
    for rows in (frame[: len(frame) // 2], frame[len(frame) // 2 :]):
        watching = Monitor.from_bytes(watching.to_bytes())
        watching.keep_periods(days * 24 * HOUR)
        watching.update_many(rows)
    watching.flush()
    periods = watching.periods
    return periods.explain(periods.latest(None, days * 24 * HOUR)), periods.recent


def between(frame, start, end):
    return frame[(frame.time >= start) & (frame.time < end)]


@pytest.mark.slow
def test_every_targets_figures_equal_a_recount_though_last_year_is_a_sample(monkeypatch):
    monkeypatch.setattr(recent, "MOST_ROWS", 1500)
    monkeypatch.setattr(recent, "ROWS_A_DAY", 40)
    recounts = {
        "mean(amount)": lambda rows: rows.amount.mean(),
        "sum(items)": lambda rows: rows["items"].sum(),
        "items > 4": lambda rows: (rows["items"] > 4).mean(),
        "amount / items": lambda rows: rows.amount.sum() / rows.dropna()["items"].sum(),
        "count()": len,
    }
    frame = orders(0, 7 * 60)
    found, kept = digested(frame, list(recounts), 7, "7d")
    assert [(each["target"], each["against"]) for each in found] == [
        (target, against) for target in recounts for against in ("previous", "year")
    ]
    for each in found:
        sides = [recounts[each["target"]](between(frame, **period)) for period in each["periods"].values()]
        assert [each["before"], each["after"]] == pytest.approx(sides) and each["sampled"]
        assert not each["causes"] and each["rest"] == pytest.approx(sides[1] - sides[0])
    assert found[1]["periods"]["before"] == {"start": "2023-02-20T00:00:00", "end": "2023-02-27T00:00:00"}
    assert len(kept.table) <= 1500 + 40 * 366


@pytest.mark.slow
def test_a_cause_against_last_year_is_found_in_its_sample(monkeypatch):
    monkeypatch.setattr(recent, "MOST_ROWS", 3000)
    monkeypatch.setattr(recent, "ROWS_A_DAY", 80)
    frame = orders(1, 7 * 54)
    frame.loc[(frame.shop == "b") & (frame.time >= "2023-09-01"), "items"] += 3
    found = digested(frame, ["mean(amount)", "mean(items)"], 7, "7d")[0]
    assert [[cause["text"] for cause in each["causes"]] for each in found] == [[], [], [], ["shop is b"]]


@pytest.mark.slow
def test_a_daily_report_sets_a_monday_against_the_last_one():
    frame = totals("days", 0, times=pd.date_range("2024-02-05", "2024-03-04"))
    frame = frame[["time", "shop", "revenue"]]
    (found,) = digested(frame, "sum(revenue)", 1)[0]
    assert (found["periods"]["before"]["start"], found["causes"]) == ("2024-02-26T00:00:00", [])
    assert found["before"] == pytest.approx(frame.revenue[frame.time == "2024-02-26"].sum())


@pytest.mark.slow
def test_a_monthly_report_sets_a_month_against_the_last_and_its_namesake():
    frame = totals("month ends", 0, change=17)[["time", "shop", "revenue"]]
    watching = Monitor(target="sum(revenue)", time="time", window="3mo", every="1mo")
    watching.keep_periods(31 * 24 * HOUR)
    watching.update_many(frame)
    watching.flush()
    found = watching.periods.explain(watching.periods.latest(None, 31 * 24 * HOUR))
    assert [each["periods"]["before"]["start"][:10] for each in found] == ["2023-05-01", "2022-06-01"]
    assert [each["after"] for each in found] == pytest.approx([frame.revenue[-5:].sum()] * 2)
    assert [each["causes"][0]["text"] for each in found] == ["shop is west"] * 2
