"""A model's inputs: against their own past and a reference, and as they arrive while the target waits."""

import json

import numpy as np
import pandas as pd
import pytest

import streamefs

START, BUG = pd.Timestamp("2024-04-26"), pd.Timestamp("2024-05-10")
FIRST_STEP = "2024-05-11T00:00:00"
MODEL = {"target": "actual != predicted", "classes": "true", "time": "time", "window": "14d", "every": "1d"}
WAITING = MODEL | {"id": "id", "wait": "7d"}


def predictions(days=24, daily=800, seed=0):
    random, n = np.random.default_rng(seed), days * daily
    seconds = np.sort(random.integers(0, days * 86400, n))
    frame = pd.DataFrame({"time": START + pd.to_timedelta(seconds, "s"), "id": np.arange(n).astype(str)})
    frame["country"] = random.choice(["US", "DE", "FR", "GB"], n, p=[0.4, 0.2, 0.2, 0.2])
    frame["plan"] = random.choice(["free", "pro", "team"], n)
    frame["age"], frame["score"] = random.integers(18, 80, n) * 1.0, random.normal(size=n)
    frame["amount"] = random.lognormal(3, 0.6, n).round(2)
    frame["predicted"] = random.choice(["yes", "no"], n)
    return frame.assign(actual=frame.predicted.mask(random.random(n) < 0.05, "other"))


def broken(how, frame=None):
    frame = predictions() if frame is None else frame
    late, every_tenth = frame.time >= BUG, frame.index % 10 == 0
    if "unit" in how:
        frame.loc[late & (frame.country == "DE" if "DE" in how else True), "amount"] *= 100
    if "missing" in how:
        frame.loc[late, "age"] = None
    if "new" in how:
        frame.loc[late & every_tenth, "plan"] = "trial"
    if "prediction" in how:
        frame.loc[late, ["predicted", "actual"]] = "yes"
    if "errors" in how:
        frame.loc[late & (frame.country == "DE") & (frame.index % 3 == 0), "actual"] = "other"
    if "creep" in how:
        frame["score"] += np.linspace(0, 6, len(frame))
    return frame[~(late & (frame.time < "2024-05-12") & ~every_tenth)] if "outage" in how else frame


def apart(frame):
    """The records without their labels, and the labels three days later."""
    labels = frame[["id", "time", "actual"]].assign(time=frame.time + pd.Timedelta("3D"))
    return frame.drop(columns="actual"), labels


def replayed(frame, **settings):
    records, labels = apart(frame)
    return list(streamefs.Monitor(**WAITING | settings, outcomes=labels).replay(records))


def events(snapshots, *kinds):
    return [event for snapshot in snapshots for event in snapshot.events if event.kind in kinds]


@pytest.mark.parametrize(
    ("how", "column"),
    [("unit", "amount"), ("missing", "age"), ("new", "plan"), ("prediction", "predicted")],
)
@pytest.mark.parametrize("others", ["", "creep"])
def test_a_broken_column_is_told_in_its_first_step_while_the_target_waits(how, column, others):
    records, labels = apart(broken(f"{how} {others}"))
    monitor = streamefs.Monitor(**WAITING, outcomes=labels)
    snapshots = monitor.update_many(records[records.time < "2024-05-11 06:00"])
    (event,) = [each for each in events(snapshots, "drift") if column in each.columns]
    assert event.told == FIRST_STEP and event.to_dict()["told"] == FIRST_STEP
    (own,) = [each for each in snapshots if event in each.events]
    assert own.arrivals and own.end == FIRST_STEP and not own.rules
    assert column in [row["column"] for row in own.drift["columns"] if row["shifted"]]


def test_a_steady_stream_has_only_the_judged_snapshots_and_they_carry_the_newest_table():
    snapshots = replayed(predictions())
    assert not events(snapshots, "drift", "judged", "spike")
    assert [each.step for each in snapshots if not each.arrivals] == [*range(1, len(snapshots) + 1)]
    assert (snapshots[9].end, snapshots[9].told) == ("2024-05-06T00:00:00", "2024-05-13T00:00:00")
    table = [each.drift for each in snapshots if each.drift][-1]
    assert table["end"] == "2024-05-20T00:00:00"
    assert {row["column"] for row in table["columns"]} == {
        "country",
        "plan",
        "age",
        "score",
        "amount",
        "predicted",
    }


@pytest.mark.parametrize("errors", ["", "errors"])
def test_a_shift_has_its_segment_and_later_whether_the_target_moved(errors):
    drift, judged = events(replayed(broken(f"unit DE {errors}")), "drift", "judged")
    assert (drift.kind, drift.told, judged.told) == ("drift", FIRST_STEP, "2024-05-18T00:00:00")
    for shift in (drift.shifts[0], judged.shifts[0]):
        assert (shift.column, streamefs.rules.Rule(shift.conditions, "").brief) == ("amount", "country is DE")
    assert drift.shifts[0].target is None and judged.shifts[0].target["moved"] == bool(errors)


@pytest.mark.parametrize(
    "more", [{}, {"by": "plan"}, {"where": "actual == yes", "target": "predicted == yes"}]
)
def test_an_outage_is_one_page_when_it_happens_and_none_when_it_is_judged(more):
    frame = broken("outage")
    frame["predicted"] = frame.predicted.mask(frame.index % 7 == 0, "no")
    snapshots = replayed(frame, **more)
    alert, end = events(snapshots, "spike", "recovered", "silent")
    assert (alert.metric, alert.told, alert.since) == ("count()", FIRST_STEP, BUG.isoformat())
    assert (end.incident, end.until) == (alert.incident, "2024-05-12T00:00:00")
    assert not any(each.incidents for each in snapshots if not each.arrivals)
    assert len({event.id for each in snapshots for event in each.events}) == sum(
        len(s.events) for s in snapshots
    )


def test_errors_that_rise_in_an_outage_are_still_told():
    frame = broken("outage")
    frame.loc[frame.time.between(BUG, "2024-05-12") & (frame.index % 20 == 0), "actual"] = "other"
    first, second = events(replayed(frame), "spike")
    assert first.metrics == ("count()",) and MODEL["target"] in second.metrics


def test_a_change_in_the_volume_that_arrives_can_be_accepted_or_fall_in_maintenance():
    records, labels = apart(broken("outage"))
    before, during = records[records.time < BUG], records[records.time.between(BUG, "2024-05-11 18:00")]
    monitor = streamefs.Monitor(**WAITING, outcomes=labels)
    monitor.update_many(before)
    twin = streamefs.Monitor.from_bytes(monitor.to_bytes())
    twin.maintenance("2d", start=BUG)
    assert not events(twin.update_many(during), "spike")
    (alert,) = events(monitor.update_many(during), "spike")
    monitor.accept(alert.incident)
    assert [each.reason for each in events(monitor.advance("2024-05-12"), "recovered")] == ["accepted"]


@pytest.mark.parametrize("window", [{}, {"window": 2000, "every": 250}, {"wait": "84h"}])
def test_chunks_lone_records_and_restarts_give_the_same_snapshots(window):
    records, labels = apart(broken("unit outage", predictions(days=19, daily=150)))
    stream = pd.concat([records, labels[labels.time < records.time.max()]]).sort_values("time", kind="stable")
    settings = WAITING | {"reference": predictions(days=3, seed=1)} | window
    whole = [each.to_dict() for each in streamefs.Monitor(**settings).update_many(stream)]
    assert any(each.get("arrivals") and each["events"] for each in whole)
    monitor, found = streamefs.Monitor(**settings), []
    for k, start in enumerate(range(0, len(stream), 900)):
        part = stream[start : start + 900]
        if k % 2:
            found += [each for record in part.to_dict("records") for each in monitor.update(record)]
        else:
            found += monitor.update_many(part)
        monitor = streamefs.Monitor.from_bytes(monitor.to_bytes())
    assert json.loads(json.dumps([each.to_dict() for each in found])) == json.loads(json.dumps(whole))


def test_the_table_of_each_step_equals_a_recount_against_the_reference():
    frame, training = broken("unit missing new"), predictions(days=5, seed=1)
    tables = [each.drift for each in replayed(frame, reference=training) if each.drift]
    assert len(tables) == 24 and all(table["against"] == "reference" for table in tables)
    rows = {row["column"]: row for row in tables[14]["columns"]}
    day = frame[frame.time.between(BUG, FIRST_STEP, inclusive="left")]
    assert tables[14]["records"] == len(day)
    assert {name for name, row in rows.items() if row["shifted"]} == {"amount", "age", "plan"}
    assert (rows["age"]["missing"], rows["age"]["missing_before"]) == (1, 0)
    assert rows["plan"]["unseen_values"] == ["trial"]
    assert rows["plan"]["unseen"] == pytest.approx((day.plan == "trial").mean(), abs=1e-3)
    now, before = (each.country.value_counts(normalize=True) for each in (day, training))
    assert rows["country"]["psi"] == pytest.approx(((now - before) * np.log(now / before)).sum(), abs=1e-3)


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_column_that_differs_from_the_reference_from_the_start_is_told_once(has_labels):
    frame, training = predictions(days=6), predictions(days=5, seed=1)
    frame.loc[frame.country == "FR", "amount"] *= 100
    reference = training if has_labels else training.drop(columns="actual")
    (event,) = events(streamefs.Monitor(**MODEL, ignore="id", reference=reference).replay(frame), "drift")
    (shift,) = event.shifts
    assert (shift.against, streamefs.rules.Rule(shift.conditions, "").brief) == ("reference", "country is FR")
    errors = (training.actual != training.predicted)[training.country == "FR"].mean()
    assert (shift.target and shift.target["before"]) == (pytest.approx(errors) if has_labels else None)


def test_an_event_is_told_after_its_step_and_the_lateness():
    monitor = streamefs.Monitor(**MODEL, ignore="id", lateness="2h")
    (event,) = events(monitor.replay(broken("missing")), "drift")
    assert event.told == "2024-05-11T02:00:00"


def drift_of(frame, **settings):
    return events(streamefs.Monitor(**MODEL, ignore="id", **settings).replay(frame), "drift")


@pytest.mark.parametrize(("early", "told"), [(1, FIRST_STEP), (20, BUG.isoformat())])
def test_a_new_value_that_comes_at_the_end_of_a_step_is_told_once(early, told):
    frame = predictions(days=18)
    start = frame.time.searchsorted(BUG)
    frame.loc[[*range(start - early, start), *range(start, len(frame), 50)], "plan"] = "trial"
    (event,) = drift_of(frame)
    assert (event.told, event.shifts[0].values) == (told, ("trial",))


def test_a_column_that_was_never_missing_is_told_when_a_few_in_a_hundred_are():
    frame = predictions(days=18)
    frame.loc[(frame.time >= BUG) & (frame.index % 30 == 0), "age"] = None
    (event,) = drift_of(frame)
    assert (event.told, event.columns, event.shifts[0].what) == (FIRST_STEP, ["age"], "share missing")


def test_a_column_that_wanders_is_told_once_against_the_reference_and_still_when_it_breaks():
    frame = predictions(days=46, daily=200)
    days = (frame.time - START) / pd.Timedelta("1D")
    frame["score"] = (20 + 5 * np.sin(2 * np.pi * days / 25)) * np.where(days >= 44, 100, 1)
    found = drift_of(frame, reference=frame[(days < 25) & (frame.score < 23)])
    assert [(each.columns, each.shifts[0].against) for each in found] == [
        (["score"], "reference"),
        (["score"], "past"),
    ]
    assert found[1].told == (START + pd.Timedelta("45D")).isoformat()


def test_a_monitor_whose_reference_and_outcomes_are_tables_can_be_retuned():
    records, labels = apart(predictions(days=4, daily=100))
    monitor = streamefs.Monitor(**WAITING | {"wait": "1d"}, outcomes=labels, reference=records)
    monitor.update_many(records[:150])
    monitor.retune(sensitivity="low")
    later = monitor.update_many(records[150:])
    assert {each.drift["against"] for each in later if each.drift} == {"reference"}


def test_a_column_that_comes_in_runs_has_not_shifted_from_its_past_unless_it_goes_missing():
    frame = predictions(days=20, daily=300)
    daily = np.r_[-3, 3, np.random.default_rng(0).normal(size=18)]
    frame["score"] = daily[(frame.time - START).dt.days] + frame.score / 10
    frame.loc[frame.time >= "2024-05-15", "score"] = None
    snapshots = [*streamefs.Monitor(**MODEL, ignore="id").replay(frame)]
    told = [(each.told, each.shifts[0].what) for each in events(snapshots, "drift")]
    assert told[-1] == ("2024-05-16T00:00:00", "share missing")
    *calm, last = streamefs.drift_frame(snapshots, history=True).query("column == 'score'")[-8:].itertuples()
    assert last.shifted and all(each.psi > 1 and not each.shifted for each in calm)


def test_a_metric_that_shows_a_fault_in_another_segment_names_that_segment():
    frame = broken("errors outage")
    frame = frame[frame.time < "2024-05-12 15:00"]
    alert = events(replayed(frame), "spike")[-1]
    part, own = alert.to_dict()["parts"][1], frame[(frame.time >= BUG) & (frame.country == "DE")]
    assert (alert.conditions, part["segment"]) == ((), "where country is DE")
    assert part["after"] == pytest.approx((own.actual != own.predicted).mean())
    assert "37% where country is DE, usually" in alert.text


def test_a_step_is_due_before_any_record_has_waited_long_enough():
    monitor = streamefs.Monitor(**WAITING)
    monitor.update_many(apart(predictions(days=2, daily=50))[0])
    assert pd.Timestamp(monitor.due, unit="us") == START + pd.Timedelta("2D") - pd.Timedelta("7D")
