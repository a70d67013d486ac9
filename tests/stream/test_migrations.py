"""Checkpoints of format 1, as commit 0ad0bcf wrote them, open and go on."""

import json
from pathlib import Path

import pandas as pd
import pytest

from streamefs import Monitor
from tests.streams import as_json, assert_recounts

HERE = Path(__file__).parent / "format1"


class Resumed:
    """A stored monitor that has taken the rest of its records. `told` is what it had said before."""

    def __init__(self, name, folder=HERE):
        self.told = json.loads((folder / f"{name}.json").read_text())
        self.frame = pd.read_parquet(folder / f"{name}.parquet")
        self.path, self.rest = folder / f"{name}.checkpoint", self.frame[self.told["taken"] :]
        watcher = Monitor.load(self.path)
        self.pending, self.settings = watcher.pending, watcher.settings
        self.snapshots = watcher.update_many(self.rest) + watcher.flush()

    def of(self, key):
        return [snapshot for snapshot in self.snapshots if snapshot.key == key]

    def events(self, key, *kinds):
        return [event for snapshot in self.of(key) for event in snapshot.events if event.kind in kinds]


@pytest.fixture(scope="module")
def stored():
    return {name: Resumed(name) for name in ("keys", "hunch", "patterns")}


@pytest.fixture(params=["keys", "hunch", "patterns"])
def resumed(request, stored):
    return stored[request.param]


def test_steps_go_on_from_where_they_were_and_count_every_record(resumed):
    frame = resumed.frame
    for last in resumed.told["last"]:
        own = resumed.of(last["key"])
        assert [s.step for s in own] == list(range(last["step"] + 1, last["step"] + 1 + len(own)))
        for snapshot in own:
            if "time" not in frame:
                assert snapshot.records == len(frame[snapshot.start : snapshot.end])
                continue
            rows = frame[(frame.time >= snapshot.start) & (frame.time < snapshot.end)]
            rows = rows if snapshot.key is None else rows[rows.shop == snapshot.key]
            assert snapshot.records == len(rows)
            for rule in snapshot.rules:
                assert_recounts(rule, rows)
    counted = sum(s.latest_records + sum(s.set_aside.values()) for s in resumed.snapshots)
    assert counted == resumed.pending + len(resumed.rest)


def test_confirmed_rules_keep_their_ids_and_status_and_are_not_announced_again(resumed):
    for last in resumed.told["last"]:
        before = {rule["id"]: rule for rule in last["rules"] if rule["status"] == "confirmed"}
        after = {rule.id: rule for rule in resumed.of(last["key"])[0].rules}
        for name, rule in before.items():
            assert (after[name].status, after[name].outcome) == ("confirmed", rule["class"])
            assert after[name].columns == {condition["column"] for condition in rule["conditions"]}
        assert not before.keys() & {event.rule for event in resumed.events(last["key"], "emerged")}


def test_no_event_id_is_used_twice(resumed):
    ids = [e["id"] for e in resumed.told["events"]] + [e.id for s in resumed.snapshots for e in s.events]
    assert len(ids) == len(set(ids))


def test_what_was_told_before_the_upgrade_is_no_alert_after_it(stored):
    assert {event["kind"] for event in stored["keys"].told["events"] if event["key"] == "b"} >= {"spike"}
    assert stored["keys"].events("b", "spike", "silent") == []
    assert stored["patterns"].events(None, "spike", "silent") == []


def test_the_pin_keeps_its_id_in_every_key(stored):
    assert stored["keys"].settings["pin"] == ["plan is pro"]
    for snapshot in stored["keys"].snapshots:
        assert [(r.id, r.status) for r in snapshot.rules if r.pinned] == [("p1", "confirmed")]


def test_an_archived_rule_returns_under_its_old_id(stored):
    keys = stored["keys"]
    (gone,) = (e["rule"] for e in keys.told["events"] if (e["key"], e["kind"]) == ("a", "vanished"))
    assert gone not in {rule.id for rule in keys.of("a")[0].rules}
    assert [event.rule for event in keys.events("a", "emerged")] == [gone]


def test_a_hunch_is_not_shown_and_a_held_record_is_still_set_aside(stored):
    hunch = stored["hunch"]
    assert [s.set_aside for s in hunch.snapshots if s.set_aside] == [{"far ahead of the other records": 1}]
    listed = Monitor.load(hunch.path).supports().query("kind == 'rule'")
    assert set(listed.column) == {rule["id"] for rule in hunch.told["last"][0]["rules"]}


def test_a_migrated_monitor_that_is_saved_at_once_goes_on_alike(stored):
    watcher = Monitor.from_bytes(Monitor.load(stored["keys"].path).to_bytes())
    snapshots = as_json(watcher.update_many(stored["keys"].rest[:2500]))
    assert snapshots == as_json(stored["keys"].snapshots[: len(snapshots)]) != []


@pytest.mark.parametrize("name", ["stuck", "stuck_closed", "stuck_key"])
def test_a_monitor_that_wrong_dates_had_stopped_recovers(name):
    stuck = Resumed(name)
    last_hour = stuck.frame[stuck.frame.time >= "2024-03-04 15:00"]
    for last in stuck.told["last"]:
        own = stuck.of(last["key"])
        steps = [last["step"], *(snapshot.step for snapshot in own)]
        assert steps == sorted(set(steps))
        rows = last_hour if last["key"] is None else last_hour[last_hour.shop == last["key"]]
        assert (own[-1].end, own[-1].latest_records) == ("2024-03-04T16:00:00", (rows.time < "2025").sum())
        assert sum(snapshot.latest_records for snapshot in own) >= len(stuck.rest) / len(stuck.told["last"])
    assert [(i["metric"], i["direction"]) for i in stuck.of(None)[-1].incidents] == [("status", "up")]
