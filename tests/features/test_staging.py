"""The stages in a monitor."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import streamefs
from streamefs import Monitor
from streamefs.errors import InputError, RecordError
from streamefs.reports import markdown
from streamefs.stream.ledger import TOO_FAR_AHEAD
from tests.features.fleets import START, apart, customers, fleet, payments, together

PLAIN = {"time": "time", "window": "4d", "every": "1d"}
LATE = PLAIN | {"id": "id", "wait": "2d"}
PLANT = {
    "time": "time",
    "window": "60d",
    "every": "10d",
    "entity": "machine",
    "history": "12h",
    "ahead": "24h",
}
DAY = pd.Timedelta("24h")


def dicts(snapshots):
    return json.loads(json.dumps([each.to_dict() for each in snapshots], allow_nan=False))


def comparable(snapshots):
    """Without what only a join has, or lacks."""
    found = dicts(each for each in snapshots if not each.arrivals)
    for snapshot in found:
        for part in (snapshot, *snapshot["rules"], *snapshot["events"]):
            for name in ("outcomes", "where", "told", "drift"):
                part.pop(name, None)
    return found


def joined(table, target="result", classes="fraud", **more):
    return comparable(Monitor(target, classes, **PLAIN, **more).replay(table.drop(columns=["id", "known"])))


def totals(snapshots):
    return sum((Counter(each.outcomes) for each in snapshots), Counter())


def with_restarts(monitor, frame, parts):
    found = []
    for rows in np.array_split(np.arange(len(frame)), parts):
        found += monitor.update_many(frame.iloc[rows])
        monitor = Monitor.from_bytes(monitor.to_bytes())
    return found + monitor.flush()


def one_by_one(monitor, frame):
    records = ({k: v for k, v in row.items() if v == v} for row in frame.to_dict("records"))
    return [snapshot for record in records for snapshot in monitor.update(record)] + monitor.flush()


@pytest.fixture(scope="module")
def table():
    return payments(0, days=8, each_day=300)


@pytest.fixture(scope="module")
def expected(table):
    found = joined(table)
    assert found[-1]["rules"][0]["status"] == "confirmed"
    return found


def test_outcomes_in_the_stream_give_the_snapshots_of_the_joined_table(table, expected):
    stream = together(*apart(table))
    whole = list(Monitor("result", "fraud", **LATE).replay(stream))
    assert comparable(whole) == expected
    assert dicts(with_restarts(Monitor("result", "fraud", **LATE), stream, 7)) == dicts(whole)
    assert dicts(one_by_one(Monitor("result", "fraud", **LATE), stream)) == dicts(whole)


def test_records_that_are_sent_again_with_their_outcome_count_once(table, expected):
    again = table.drop(columns="time").rename(columns={"known": "time"})
    strays = again[:50].assign(id=[f"x{k}" for k in range(50)])
    found = list(Monitor("result", "fraud", **LATE).replay(together(apart(table)[0], again, strays)))
    assert comparable(found) == expected
    assert totals(found)["unmatched"] == 50


def test_outcomes_in_a_file_give_them_too_across_restarts(table, expected, tmp_path):
    records, outcomes = apart(table)
    outcomes.to_csv(tmp_path / "outcomes.csv", index=False)
    monitor = Monitor("result", "fraud", **LATE, outcomes=tmp_path / "outcomes.csv")
    found = with_restarts(monitor, records, 5)
    assert comparable(found) == expected
    assert totals(found).keys() == {"judged", "with_outcome", "waiting"}


def test_a_record_is_not_judged_before_its_wait_is_over(table, expected):
    records, outcomes = apart(table)
    stream = together(records, outcomes[outcomes.result == "fraud"])
    monitor = Monitor("result", "fraud", **LATE, otherwise="ok")
    found = list(monitor.replay(stream[stream.time <= START + 7 * DAY]))
    assert comparable(found)[:5] == expected[:5]
    assert monitor.waiting == 2 * 300


@pytest.mark.parametrize(
    ("target", "classes", "late"),
    [("loss > 0", "true", "loss"), ("said != result", "true", "result"), ("loss / amount", "high", "loss")],
)
def test_any_target_can_come_late(table, target, classes, late):
    whole = table.assign(loss=table.amount * (table.result == "fraud"), said="ok")
    whole = whole.drop(columns={"loss", "result"} - {late})
    outcomes = whole[["known", "id", late]].rename(columns={"known": "time"})
    found = Monitor(target, classes, **LATE).replay(together(whole.drop(columns=["known", late]), outcomes))
    assert comparable(found) == joined(whole, target, classes)


def test_keys_have_their_own_counts_of_outcomes(table):
    found = list(Monitor("result", "fraud", **LATE, by="channel").replay(together(*apart(table))))
    assert comparable(found) == joined(table, by="channel")
    assert all(each.outcomes["judged"] == each.latest_records for each in found)


def test_each_odd_outcome_is_counted(table):
    records, outcomes = apart(table)
    outcomes = outcomes.sort_index()
    outcomes.loc[400:406, "time"] = records.time[400:407] - pd.Timedelta("1h")
    outcomes.loc[500:510, "time"] = records.time[500:511] + 2.1 * DAY
    outcomes.loc[600:601, "time"] = records.time[600:602] + 5 * DAY
    stream = together(records, outcomes, outcomes[100:103], outcomes[200:205].assign(id=list("abcde")))
    counts = totals(Monitor("result", "fraud", **LATE).replay(stream))
    del counts["waiting"]
    odd = {"repeated": 3, "unmatched": 5, "early": 7, "late": 13}
    assert counts == odd | {"judged": len(table), "with_outcome": len(table) - 13}
    notice = streamefs.mine(stream, "result", "fraud", time="time", id="id", wait="2d").notices[0]
    assert notice.endswith("3 came again, 7 came before their record, 13 came too late, 5 had no record.")


def test_a_few_records_from_the_future_judge_nothing_early(table, expected):
    stream = together(*apart(table))
    wild = stream[stream.result.isna()][:5].assign(time=START + 365 * DAY, id=list("abcde"))
    monitor = Monitor("result", "fraud", **LATE)
    found = monitor.update_many(pd.concat([stream[:2000], wild, stream[2000:]]))
    found = comparable(found + monitor.flush())
    assert [each["set_aside"] for each in found if each["set_aside"]] == [{TOO_FAR_AHEAD: 5}]
    assert [each | {"set_aside": {}} for each in found] == expected


@pytest.mark.parametrize("otherwise", [None, "ok"])
def test_a_fall_in_the_share_with_an_outcome_is_one_alert(otherwise):
    whole = payments(1, days=14, each_day=300)
    lost = whole.time.between(START + 6 * DAY, START + 8 * DAY, "left")
    lost &= bool(otherwise) | (whole.index % 2 == 0)
    records, outcomes = apart(whole)
    outcomes = outcomes.drop(whole.index[lost | ((whole.result == "ok") & bool(otherwise))])
    found = Monitor("result", "fraud", **LATE, otherwise=otherwise).replay(together(records, outcomes))
    told = [(s.step, e.kind) for s in found for e in s.events if e.kind in ("silent", "resumed")]
    assert told == [(7, "silent"), (9, "resumed")]


def test_a_refused_record_changes_nothing(table):
    monitor = Monitor("result", "fraud", **LATE)
    with pytest.raises(RecordError, match='No column "id"'):
        monitor.update({"time": "2024-01-01", "x": 1})
    monitor.update_many(apart(table)[0][:100])
    before = monitor.to_bytes()
    with pytest.raises(RecordError, match="as a time"):
        monitor.update_many([{"time": "2024-01-02", "id": "a"}, {"time": "soon", "id": "b"}])
    assert monitor.to_bytes() == before


def test_history_is_the_same_in_tables_in_lone_records_and_across_restarts():
    frame = customers(0, size=3000, count=30)
    options = {"time": "time", "window": "12h", "every": "6h", "entity": "customer", "history": "1h"}
    pin = ["count(1h) >= 8"]
    whole = dicts(Monitor("error", "yes", **options, pin=pin).replay(frame))
    assert dicts(with_restarts(Monitor("error", "yes", **options, pin=pin), frame, 6)) == whole
    assert dicts(one_by_one(Monitor("error", "yes", **options, pin=pin), frame)) == whole
    (rule,) = (rule for rule in whole[2]["rules"] if rule["pinned"])
    inside = frame.time.between(whole[2]["window"]["start"], whole[2]["window"]["end"], "left")
    assert rule["counts"]["covered"] == (streamefs.Rule.from_dict(rule).mask(frame) & inside).sum() > 0
    assert rule["sql"] is rule["query"] is rule["where"] is None


def test_a_monitor_names_one_bad_customer_and_no_rule_on_its_plan():
    monitor = Monitor("error", "yes", time="time", window="4d", every="1d", entity="customer")
    found = list(monitor.replay(customers(1, spread=0.3, bad=3)))
    assert not any(rule.status == "confirmed" for each in found for rule in each.rules)
    assert any(notice.startswith("customer is c0 → yes") for notice in found[-1].notices)


@pytest.fixture(scope="module")
def plant():
    frame = fleet(0, ramp=14, machines=8, faults=8, days=100)
    return frame, list(Monitor("fault", "yes", **PLANT, warn=True).replay(frame))


def test_a_monitor_confirms_a_precursor_and_scores_it_in_failures(plant):
    frame, found = plant
    last = found[-2]
    rule = last.rules[0]
    assert (rule.status, rule.text[:17]) == ("confirmed", "vibration rose by")
    faults = frame.time[frame.fault == "yes"]
    assert (
        rule.precursor.failures == faults.between(last.start, pd.Timestamp(last.end) + DAY, "neither").sum()
    )
    assert rule.precursor.warned >= 0.9 * rule.precursor.failures


def test_precursors_are_the_same_across_restarts(plant):
    frame, found = plant
    assert dicts(with_restarts(Monitor("fault", "yes", **PLANT, warn=True), frame, 5)) == dicts(found)


def test_a_machine_is_listed_and_alerted_on_before_its_fault(plant):
    frame = plant[0]
    fault = frame[frame.fault == "yes"].iloc[-1]
    # A step ends six hours and a day before the fault, so it is judged six hours before it.
    origin = fault.time - pd.Timedelta("30h") - 150 * DAY
    monitor = Monitor("fault", "yes", **PLANT, warn=True, origin=origin)
    last = monitor.update_many(frame[frame.time <= fault.time - pd.Timedelta("4h")])[-1]
    assert fault.machine in [each["entity"] for each in last.at_risk]
    met = np.any([rule.mask(frame) for rule in last.rules if rule.status == "confirmed"], axis=0)
    now = frame.machine[met & (frame.time == fault.time - pd.Timedelta("4h"))]
    assert sorted(monitor.at_risk().entity) == sorted(now) != []
    (alert,) = (e for e in last.events if e.level == "alert" and e.conditions[0].values == (fault.machine,))
    assert alert.incident in [each["id"] for each in last.incidents]

    later = monitor.update_many(frame[frame.time > fault.time - pd.Timedelta("4h")]) + monitor.flush()
    assert [e.level for each in later for e in each.events if e.incident == alert.incident] == ["resolved"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ahead": "1d"}, "name the class"),
        ({"warn": True}, "needs ahead"),
        ({"outcomes": "a.csv"}, "needs id"),
    ],
)
def test_a_monitor_refuses_options_that_cannot_work(options, message):
    with pytest.raises(InputError, match=message):
        Monitor("fault", **PLAIN, **options)


def test_a_few_failures_more_or_less_are_no_alert_and_a_failing_fleet_is():
    frame = fleet(0, ramp=0, faults=6).drop(columns=["pressure", "current"])
    frame.loc[frame.time.between("2024-03-20", "2024-03-23") & (frame.time.dt.hour == 5), "fault"] = "yes"
    options = {"window": "30d", "every": "3d", "entity": "machine", "ahead": "24h", "search_every": 50}
    found = Monitor("fault", "yes", time="time", **options).replay(frame)
    (alert,) = (event for each in found for event in each.events if event.level == "alert")
    assert (alert.direction, alert.since[:9]) == ("up", "2024-03-1")


@pytest.mark.parametrize("seed", range(3))
def test_an_ignored_column_that_groups_the_outcomes_confirms_no_rule_on_a_plan(seed, tmp_path):
    customers(seed).to_csv(tmp_path / "requests.csv", index=False)
    monitor = Monitor("error", "yes", time="time", window="4d", every="1d", ignore=["customer"])
    found = list(monitor.replay(tmp_path / "requests.csv"))
    assert [rule for each in found for rule in each.rules if rule.status == "confirmed"] == []
    assert any('the same "customer"' in notice for notice in found[-1].notices)


def test_an_ignored_column_that_groups_nothing_changes_nothing():
    frame, options = customers(0, spread=0, size=6000), {"time": "time", "window": "1d"}
    found = Monitor("error", "yes", **options, ignore=["customer"]).replay(frame)
    assert dicts(found) == dicts(Monitor("error", "yes", **options).replay(frame.drop(columns="customer")))


def test_otherwise_is_the_class_that_the_records_spell_another_way(table):
    records, outcomes = apart(table)
    rules = streamefs.mine(
        records, "result", time="time", id="id", wait="2d", otherwise="OK", outcomes=outcomes[::2]
    )
    assert list(rules.classes) == ["fraud", "ok"]


def test_a_sparse_stream_loses_no_record_after_a_long_gap():
    days = np.r_[np.arange(80), np.arange(400, 480)]
    frame = pd.DataFrame({"time": START + days * DAY, "fault": np.where(days % 7, "no", "yes")})
    found = list(Monitor("fault", "yes", time="time", window="4d", every="4d", ahead="1d").replay(frame))
    assert sum(each.latest_records for each in found if not each.arrivals) == len(frame) - 1


def test_what_a_monitor_holds_for_late_outcomes_does_not_grow_with_the_stream():
    records, outcomes = apart(payments(0, days=24, each_day=100))
    stream = together(records, outcomes, outcomes.assign(id="x" + outcomes.id))
    monitor, sizes = Monitor("result", "fraud", **LATE | {"window": "2d"}, search_every=50), []
    for day in range(24):
        monitor.update_many(stream[(stream.time - START) // DAY == day])
        held = monitor._staging.stages.outcomes.state()
        parts = (part for name in ("records", "outcomes", "judged") for part in held[name])
        sizes.append(sum(len(part["columns"][0]["array"]) for part in parts))
    assert max(sizes[12:]) < 1.1 * max(sizes[:12])


def test_a_report_tells_a_warning_from_a_change(plant):
    text = markdown(dicts(plant[1]), title="Plant")
    assert "at risk, as it meets a rule" in text
    assert "Back to normal" not in text
