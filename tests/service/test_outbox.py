import json
import random
import sqlite3
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from streamefs.errors import InputError
from streamefs.service import delivery, health, history, read_status, reporting
from streamefs_connectors.sinks import posting
from tests.service.harness import JSONL, Receiver, free_port, lines, run_once, stored, wait_for
from tests.service.made import ROUTING_KEY, PagerDuty, deliver, service, snapshot, store, undelivered

EVENTS = '[[sinks]]\ntype = "jsonl"\nname = "events"\npath = "events.jsonl"\ncontent = "events"\n'


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(health, "FIRST_PAUSE", 0.001)


@pytest.fixture
def pager():
    with PagerDuty() as receiver:
        yield receiver


def test_sinks_get_the_levels_that_they_ask_for(tmp_path):
    path = service(tmp_path, EVENTS + 'levels = ["alert", "resolved"]', JSONL + 'levels = ["alert"]')
    deliver(path, snapshot(1, "emerged"), snapshot(2, "spike", "drift"), snapshot(3, "recovered"))
    assert [event["kind"] for event in lines(tmp_path / "events.jsonl")] == ["spike", "recovered"]
    assert [[e["kind"] for e in s["events"]] for s in lines(tmp_path / "snapshots.jsonl")] == [["spike"]]


@pytest.mark.parametrize(
    ("key", "query"), [(None, "monitor=orders&id=i1"), ("a&b é", "monitor=orders&key=a%26b%20%C3%A9&id=i1")]
)
def test_an_alert_links_to_its_incident(tmp_path, pager, key, query):
    deliver(
        service(tmp_path, pager.sink, top='watch_url = "http://127.0.0.1:1/efs/"'),
        snapshot(1, "spike", key=key),
    )
    assert pager.bodies[0]["links"][0]["href"] == f"http://127.0.0.1:1/efs/watch/incident?{query}"


@pytest.mark.parametrize(
    "only", ["", 'levels = ["alert"]', 'events = ["emerged", "vanished", "spike", "silent"]']
)
def test_an_incident_pages_once_and_is_resolved_whatever_the_filter(tmp_path, pager, only):
    path = service(tmp_path, pager.sink + only)
    deliver(path, snapshot(1, "spike", "emerged"), snapshot(2, "spike"))
    assert (len(pager.bodies), len(pager.open)) == (2, 1)
    deliver(path, snapshot(3, "recovered"))
    assert (pager.pages, pager.open) == (1, {})


def test_long_texts_from_the_records_fit_pagerdutys_limits(tmp_path, pager):
    deliver(service(tmp_path, pager.sink), snapshot(1, "spike", key="é" * 5000, text="😀" * 200_000))
    assert pager.pages == 1


def test_two_state_folders_do_not_share_an_incident(tmp_path, pager):
    for name in "ab":
        deliver(service(tmp_path / name, pager.sink), snapshot(1, "spike"))
    assert len(pager.open) == 2


def test_a_resolution_does_not_overtake_its_rejected_alert(tmp_path, pager):
    path = service(tmp_path, pager.sink)
    pager.answer = lambda event: pager.enqueue(event) if pager.requests else 400
    deliver(
        path, snapshot(1, "spike", key="a"), snapshot(2, "recovered", key="a"), snapshot(2, "spike", key="b")
    )
    assert pager.pages == 2
    assert [event["payload"]["source"] for event in pager.open.values()] == ["orders b"]


def test_an_update_that_is_always_rejected_does_not_keep_its_incident_open(tmp_path, pager):
    path = service(tmp_path, pager.sink)
    pager.answer = lambda event: 400 if "worse" in str(event) else pager.enqueue(event)
    with undelivered("gave up on 1 message"):
        deliver(path, snapshot(1, "spike"), snapshot(2, "spike", text="worse"), snapshot(3, "recovered"))
    pager.answer = pager.enqueue
    run_once(path)
    assert (pager.pages, pager.open) == (1, {})


def test_a_message_that_is_rejected_for_a_week_is_given_up_with_a_word(tmp_path, pager, monkeypatch, caplog):
    path, pager.answer = service(tmp_path, pager.sink), lambda event: 400
    with undelivered("status 400.*1 message.s. wait"):
        deliver(path, snapshot(1, "spike"))
    later = time.time() + 8 * 86_400
    with monkeypatch.context() as patch, undelivered("gave up on 1 message"):
        patch.setattr(delivery, "time", SimpleNamespace(time=lambda: later, monotonic=time.monotonic))
        run_once(path)
    assert "it was refused for 7 days" in caplog.text
    run_once(path)


def test_a_resolution_under_a_changed_routing_key_is_told_as_undeliverable(tmp_path, pager, caplog):
    old_key = "fedcba9876543210" * 2
    pager.answer = lambda event: 202
    deliver(service(tmp_path, pager.sink.replace(ROUTING_KEY, old_key)), snapshot(1, "spike", key="a"))
    path, pager.answer = service(tmp_path, pager.sink), pager.enqueue
    with undelivered("gave up on 1 message"):
        deliver(path, snapshot(2, "spike", key="b"), snapshot(2, "recovered", key="a"))
    assert (
        f"Resolve the alert with the key {pager.bodies[0]['dedup_key']} in PagerDuty by hand" in caplog.text
    )
    assert "routing_key has changed" in str(read_status(tmp_path / "state").problems)
    deliver(path, snapshot(3, "recovered", key="b"))
    assert (pager.pages, pager.open) == (1, {})
    state = b"".join(file.read_bytes() for file in (tmp_path / "state").iterdir())
    assert old_key.encode() not in state and ROUTING_KEY.encode() not in state


@pytest.mark.parametrize("end", ["unlisted", "muted", "monitor removed", "filter changed", "sink was off"])
def test_no_incident_stays_open_for_want_of_a_resolution(tmp_path, pager, end):
    path = service(tmp_path, pager.sink)
    deliver(path, snapshot(1, "spike"), snapshot(2, still_open="spike"))
    assert pager.open
    if end == "unlisted":
        store(path, snapshot(3))
    elif end == "muted":
        store(path, snapshot(3) | {"incidents": [{"id": "i1", "kind": "spike", "muted": True}]})
    elif end == "monitor removed":
        path.write_text(path.read_text().replace('name = "orders"', 'name = "other"'))
    elif end == "filter changed":
        store(service(tmp_path, pager.sink + 'events = ["silent"]'), snapshot(3, "recovered"))
    else:
        store(service(tmp_path), snapshot(3, "recovered"))
        service(tmp_path, pager.sink)
    run_once(path)
    assert pager.open == {}


@pytest.mark.parametrize("seed", range(8))
def test_the_pager_has_something_open_exactly_while_a_key_has(tmp_path, pager, seed):
    rng, path, open_keys, batch = random.Random(seed), service(tmp_path, pager.sink), {}, []
    for step in range(1, 13):
        for key in "abcde":
            ends = key in open_keys and (step % 4 == 0 or rng.random() < 0.3)
            alerts = not ends and step % 4 != 0 and rng.random() < 0.6
            if alerts:
                open_keys.setdefault(key, f"i{step}")
            made = snapshot(
                step,
                *["recovered"] * ends,
                *["spike"] * alerts,
                key=key,
                still_open=key in open_keys and not ends and "spike",
            )
            batch.append(json.loads(json.dumps(made).replace('"i1"', json.dumps(open_keys.get(key)))))
            if ends:
                del open_keys[key]
        if step == 12 or rng.random() < 0.4:
            # Monitors may return their snapshots key by key.
            deliver(path, *sorted(batch, key=lambda made: made["key"]))
            batch = []
            assert bool(pager.open) == bool(open_keys)
    assert pager.pages


def test_waiting_messages_follow_an_unnamed_sink_whose_keys_or_siblings_change(tmp_path):
    def hook(port):
        return f'[[sinks]]\ntype = "webhook"\nurl = "http://127.0.0.1:{port}/hook"\n'

    down = free_port()
    store(service(tmp_path, hook(down)), snapshot(1, "spike"))
    with Receiver() as added, Receiver() as corrected:
        with undelivered():
            run_once(service(tmp_path, hook(down), added.sink))
        run_once(service(tmp_path, corrected.sink, added.sink))
    assert (len(corrected.bodies), added.bodies, stored(tmp_path, "outbox")) == (1, [], [])


@pytest.mark.parametrize("delivered", [True, False])
def test_a_history_that_is_moved_away_neither_repeats_nor_loses_the_last_messages(tmp_path, delivered):
    with Receiver() as receiver:
        path = service(tmp_path, receiver.sink)
        (deliver if delivered else store)(path, snapshot(1, "spike"))
        (tmp_path / "state" / history.FILE).unlink()
        run_once(path)
    assert len(receiver.bodies) == 1


def lose_history(folder, how):
    file = folder / "state" / history.FILE
    if how == "removed":
        file.unlink()
    elif how == "overwritten":
        file.write_bytes(b"not a database" * 100)
    else:
        with closing(sqlite3.connect(file)) as db:
            ((page, size),) = db.execute(
                "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?", [how]
            )
        with file.open("r+b") as opened:
            opened.seek((page - 1) * size)
            opened.write(b"\xff" * size)


@pytest.mark.parametrize("how", ["removed", "overwritten", "outbox", "marks"])
def test_pages_that_wait_when_the_history_is_lost_reach_each_receiver_once(tmp_path, pager, how):
    with Receiver() as hook, Receiver() as served:
        chat = served.sink + 'name = "chat"\nfor_people = true'
        path = service(tmp_path, pager.sink, hook.sink, chat)
        deliver(path, snapshot(1, "spike", key="a"))
        pager.answer = hook.answer = lambda event: 503
        store(path, snapshot(2, "recovered", key="a"), snapshot(2, "spike", key="b"))
        with undelivered():
            deliver(path, snapshot(3, key="b", still_open="spike"))
        lose_history(tmp_path, how)
        pager.answer, hook.answer = pager.enqueue, lambda event: 200
        run_once(path)
        assert [event["payload"]["source"] for event in pager.open.values()] == ["orders b"]
        deliver(path, snapshot(4, "recovered", key="b"))
    told = [("a", "spike"), ("a", "recovered"), ("b", "spike"), ("b", "recovered")]
    for receiver in (hook, served):
        assert [(body["key"], body["kind"]) for body in receiver.bodies] == told
    assert (len(pager.bodies), pager.open) == (4, {})
    assert (tmp_path / "state" / history.DAMAGED).exists() == (how != "removed")


@pytest.mark.parametrize("seed", range(4))
def test_outages_and_lost_histories_neither_lose_nor_repeat_a_page(tmp_path, pager, seed):
    rng, path, told = random.Random(seed), service(tmp_path, pager.sink), []
    for step in range(1, 9):
        # The pager takes a few messages, and is then down for the rest of the run.
        limit = len(pager.bodies) + rng.randrange(5)
        pager.answer = lambda event, limit=limit: pager.enqueue(event) if len(pager.bodies) < limit else 503
        kind, action = ("spike", "trigger") if step % 2 else ("recovered", "resolve")
        told += [action] * 2
        with suppress(InputError):
            deliver(path, *(snapshot(step, kind, key=key) for key in "ab"))
        if rng.random() < 0.6:
            lose_history(tmp_path, rng.choice(["removed", "overwritten", "outbox"]))
            with suppress(InputError):
                run_once(path)
    pager.answer = pager.enqueue
    run_once(path)
    assert [body["event_action"] for body in pager.bodies] == told
    assert (pager.pages, pager.open) == (8, {})


def test_removing_a_pager_that_has_an_incident_open_is_told(tmp_path, pager, caplog):
    deliver(service(tmp_path, pager.sink), snapshot(1, "spike"))
    run_once(service(tmp_path))
    assert '"pagerduty" is gone from the configuration, and has 1 incident(s) open' in caplog.text


def test_damage_that_shows_only_later_stops_one_run_and_loses_no_page(tmp_path, pager):
    store(path := service(tmp_path, pager.sink), snapshot(1, "spike"))
    lose_history(tmp_path, "snapshots")
    with pytest.raises(InputError, match="is damaged"):
        run_once(path)
    run_once(path)
    assert len(pager.bodies) == 1


def test_a_single_run_tries_three_more_times_after_a_rate_limit(tmp_path, pager, monkeypatch):
    monkeypatch.setattr(posting, "RATE_LIMIT_PAUSE", 0.001)
    pager.answer = lambda event: 429 if len(pager.requests) < 3 else pager.enqueue(event)
    deliver(service(tmp_path, pager.sink), snapshot(1, "spike"))
    assert len(pager.bodies) == 1


def test_a_single_run_does_not_sit_out_a_long_rate_limit(tmp_path, pager, monkeypatch):
    pager.answer, pager.headers = lambda event: 429, {"Retry-After": "3600"}
    # The run ends only after the refusal, as it does when the source has a backlog.
    monkeypatch.setattr(reporting, "prune", lambda *_: wait_for(lambda: pager.requests))
    with undelivered():
        deliver(service(tmp_path, pager.sink), snapshot(1, "spike"))
    assert (len(pager.requests), len(stored(tmp_path, "outbox"))) == (1, 1)
