import json
import random

import pytest

from streamefs.service import health, history, reporting
from tests.service.harness import JSONL, Receiver, free_port, lines, run_once, stored, wait_for
from tests.service.made import PagerDuty, deliver, service, snapshot, store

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
    assert pager.pages == 1
    run_once(path)
    assert [event["payload"]["source"] for event in pager.open.values()] == ["orders b"]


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


def test_a_single_run_does_not_sit_out_a_long_rate_limit(tmp_path, pager, monkeypatch):
    pager.answer, pager.headers = lambda event: 429, {"Retry-After": "3600"}
    # The run ends only after the refusal, as it does when the source has a backlog.
    monkeypatch.setattr(reporting, "prune", lambda *_: wait_for(lambda: pager.requests))
    deliver(service(tmp_path, pager.sink), snapshot(1, "spike"))
    assert (len(pager.requests), len(stored(tmp_path, "outbox"))) == (1, 1)
