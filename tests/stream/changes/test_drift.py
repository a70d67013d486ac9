"""One drift event for each shift, and none for cycles or noise."""

import numpy as np
import pandas as pd
import pytest
from river import drift

from streamefs import InputError, Monitor
from tests.streams import as_json, events, labelled, monitor, orders, replayed, story


def drifts(frame, **settings):
    return [(step, event.to_dict()) for step, event in events(replayed(frame, **settings), "drift")]


def test_a_rate_that_moves_by_one_point_is_no_alert():
    frame = labelled(orders(24, 25_000)[["day", "load"]], ("day >= 12", 0.51), base=0.5)
    assert story(replayed(frame, time=None, window=100_000, every=None)) == []


@pytest.mark.parametrize(
    ("column", "change", "text"),
    [
        ("size", lambda old: old * 2, "the median of size rose from"),
        ("age", lambda old: 40 + (old - 40) * 2, "the spread of age rose from"),
        ("age", lambda old: old.where(old.index % 4 > 0), "the share missing in age rose from 0% to 25%"),
        ("region", lambda old: old.where(old.index % 3 > 0, "west"), "the share of west in region rose"),
        ("plan", lambda old: old.where(old.index % 5 > 0, "trial"), "plan has the new value trial, in 20%"),
    ],
)
def test_a_shift_in_a_column_is_one_event_that_names_it(column, change, text):
    frame = orders()
    frame[column] = frame[column].where(frame.day < 15, change(frame[column]))
    ((step, event),) = drifts(labelled(frame))
    assert (step, event["columns"], event["direction"]) == (16, [column], "up")
    assert text in event["text"]
    assert event["size"] > 0.2


def test_columns_that_go_missing_together_share_a_clause():
    frame = orders(12)
    frame.loc[frame.day >= 8, ["age", "size"]] = np.nan
    ((_, event),) = drifts(labelled(frame))
    assert event["text"].startswith("Drift: the share missing in age and size rose from 0% to 100%. The")


def test_drift_refits_the_labels_and_triggers_a_search():
    frame = orders()
    frame.loc[frame.day >= 15, "load"] += 1000
    frame = labelled(frame, ("day >= 15 and plan == 'pro'", 0.6))
    watcher = monitor(search_every=1000)
    assert [step for step, _ in events(watcher.replay(frame), "emerged")] == [17]
    labels = watcher.supports().query("column == 'load' and label == 'Medium'")
    assert labels.trapezoid.iloc[0][1] == pytest.approx(1050, abs=5)


def test_a_slow_creep_is_told():
    frame = orders(60)
    frame["age"] += frame.day / 6
    found = drifts(labelled(frame))
    assert 1 <= len(found) <= 4
    assert {(*event["columns"], event["direction"]) for _, event in found} == {("age", "up")}


@pytest.mark.parametrize(("window", "every"), [("2d", "3h"), ("7d", "1d")])
def test_daily_and_weekly_cycles_are_no_drift(window, every):
    frame = orders(24)
    frame["age"] += 8 * np.sin(2 * np.pi * frame.day)
    frame["size"] *= np.where(frame.day % 7 >= 5, 1.6, 1)
    frame = frame.assign(hour=frame.time.dt.hour, weekday=frame.time.dt.day_name())
    assert drifts(labelled(frame), window=window, every=every, search_every=1000) == []


def test_a_segment_that_exists_only_at_weekends_is_no_drift():
    frame = orders(50)
    frame["channel"] = np.where((frame.day % 7 >= 5) & (frame.load < 40), "market", "online")
    snapshots = replayed(labelled(frame.drop(columns="load"), ("channel == 'market'", 0.5)), window="28d")
    # A new value that fails is an alert on its first weekend, and is known from then on.
    said = [(step, event.kind) for step, event in events(snapshots)]
    assert said == [(6, "spike"), (7, "emerged"), (9, "recovered")]


def test_a_hundred_unchanging_columns_raise_no_trickle():
    values = np.random.default_rng(0).normal(size=(20_000, 101))
    frame = pd.DataFrame(values[:, 1:]).assign(outcome=np.where(values[:, 0] > 1, "bad", "good"))
    assert len(drifts(frame, time=None, window=800, every=200, search_every=1000)) <= 1


@pytest.mark.parametrize("detector", [drift.PageHinkley(threshold=20), drift.binary.DDM(), "KSWIN"])
def test_any_river_detector_works_and_survives_a_stop(detector):
    frame = orders(30, 300)[["time", "day", "age"]]
    frame["age"] += np.maximum(frame.day - 12, 0) / 2
    frame, settings = labelled(frame), {"detector": detector, "search_every": 1000}
    whole, first = replayed(frame, **settings), monitor(**settings)
    assert any(event.columns == ["age"] for _, event in events(whole))
    snapshots = first.update_many(frame[:4000])
    assert as_json([*snapshots, *Monitor.from_bytes(first.to_bytes()).replay(frame[4000:])]) == as_json(whole)


def test_an_unknown_detector_is_refused():
    with pytest.raises(InputError, match='Did you mean "ADWIN"'):
        monitor(detector="adwinn")


def test_a_column_that_has_drifted_is_told_at_once_when_it_goes_missing():
    frame = orders(30)
    frame["age"] = (frame.age + 15 * (frame.day >= 15)).where(frame.day < 20)
    found = drifts(labelled(frame), window="28d")
    assert [(step, event["shifts"][0]["what"]) for step, event in found] == [
        (16, "median"),
        (21, "share missing"),
    ]


@pytest.mark.parametrize("move", [4, -4])
def test_the_word_and_the_figures_of_a_drift_agree(move):
    frame = orders(20).assign(pressure=lambda f: (1008 + f.age / 4 - 10 + move * (f.day >= 15)).round())
    ((_, event),) = drifts(labelled(frame))
    assert (
        event["text"].partition(" The target")[0]
        == f"Drift: the median of pressure {'rose' if move > 0 else 'fell'} from 1,008 to {1008 + move:,}."
    )


def test_a_column_whose_unit_has_changed_is_watched_in_the_new_one():
    frame = orders(40)
    frame["age"] = (frame.age + 10 * (frame.day >= 30)) * np.where(frame.day >= 10, 100, 1)
    assert [step for step, _ in drifts(labelled(frame))] == [11, 31]
