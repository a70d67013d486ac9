"""One stop of the source is one page, and a first run's old records are none."""

import json
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from streamefs.alerting import own_event
from streamefs.service import backlog, runner
from streamefs.service.history import History
from streamefs_connectors.sources.file import FileSource
from tests.connectors.test_outage import END, START, WATCHED, outage
from tests.service.harness import (
    FILE_SOURCE,
    Receiver,
    append,
    configure,
    run_once,
    running,
    stored,
    wait_for,
)
from tests.service.made import PagerDuty, deliver, service, snapshot, store

LATENCY = (
    WATCHED.replace('"orders"', '"amounts"')
    .replace('"status"', '"p90(amount)"')
    .replace('classes = ["failed"]', "")
)
TRAFFIC = (
    LATENCY.replace('"amounts"', '"traffic"').replace("p90(amount)", "count()").replace('"1h"', '"10min"')
)
NORTH = [{"column": "region", "in": ["north"]}]


@pytest.fixture
def pager():
    with PagerDuty() as receiver:
        yield receiver


@pytest.fixture
def chat():
    with Receiver() as receiver:
        receiver.sink += 'name = "chat"\nfor_people = true\nlevels = ["alert", "resolved"]\n'
        yield receiver


def actions(pager):
    return [body["event_action"] for body in pager.bodies]


def levels(chat):
    return [body["level"] for body in chat.bodies]


def alerts(folder):
    return [event for event in stored(folder, "events") if event["level"] == "alert"]


def with_a_stop(start, minutes):
    frame, first = outage(0, START), pd.Timestamp(f"2024-03-20 {start}")
    return frame[~frame["time"].between(first, first + pd.Timedelta(minutes=minutes), inclusive="left")]


@pytest.mark.parametrize("lot", [50, 3000])
@pytest.mark.parametrize(("start", "minutes"), [("05:00", 70), ("05:00", 50)])
def test_a_stop_that_three_monitors_see_is_one_page(tmp_path, pager, chat, start, minutes, lot):
    frame = with_a_stop(start, minutes)
    with Receiver() as machine:
        path = configure(
            tmp_path, FILE_SOURCE, WATCHED, LATENCY, TRAFFIC, pager.sink, chat.sink, machine.sink
        )
        for rows in (
            slice(1450),
            slice(1450, 1450 + 3 * lot),
            slice(1450 + 3 * lot, 1450 + 4 * lot),
            slice(1450 + 4 * lot, None),
        ):
            append(tmp_path / "orders.csv", frame[rows])
            run_once(path)
    assert {alert["monitor"] for alert in alerts(tmp_path)} == {"orders", "amounts", "traffic"}
    assert (pager.pages, pager.open, levels(chat).count("resolved")) == (1, {}, 1)
    assert len({(body["monitor"], body["incident"]) for body in chat.bodies}) == 1
    assert len(machine.bodies) == len(stored(tmp_path, "events"))


def test_a_source_that_falls_silent_and_comes_back_is_one_page(tmp_path, pager, chat):
    frame = with_a_stop("05:00", 130)
    path = configure(tmp_path, FILE_SOURCE + 'silence = "1ms"', WATCHED, TRAFFIC, pager.sink, chat.sink)
    # The first records after the stop are too few to move the monitors' time.
    for rows in (slice(1500), slice(0), slice(1500, 1501), slice(1501, None)):
        append(tmp_path / "orders.csv", frame[rows])
        run_once(path)
    assert {alert["monitor"] for alert in alerts(tmp_path)} == {None, "orders", "traffic"}
    assert (actions(pager), levels(chat)) == (["trigger", "resolve"], ["alert", "resolved"])


def test_with_the_clock_closing_steps_a_source_that_stops_is_one_page(tmp_path, pager):
    frame = outage(0, 6)
    start = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=7)
    append(tmp_path / "orders.csv", frame.assign(time=start + (frame["time"] - frame["time"][0])))
    path = configure(tmp_path, FILE_SOURCE + 'silence = "1ms"', WATCHED, pager.sink, '[close]\nafter = "1ms"')
    run_once(path)
    run_once(path)
    assert [alert["kind"] for alert in alerts(tmp_path)] == ["spike", "silent"]
    assert actions(pager) == ["trigger"]


def fall(monitor, hour, *kinds, since=1, until=None, key=None, still_open=None, **record):
    """A step of a monitor whose incident is a fall in volume."""
    made = snapshot(hour, *kinds, key=key, still_open=still_open)
    times = {"since": f"2024-03-20T{since:02}:00:00", "until": f"2024-03-20T{until or hour:02}:00:00"}
    for each in (*made["events"], *made["incidents"]):
        each |= {"metric": "count()", "direction": "down", "conditions": []} | times | record
    return made | {"monitor": monitor}


def two_monitors(folder, *sinks):
    return service(folder, LATENCY + 'by = "region"', *sinks)


@pytest.mark.parametrize(
    ("first", "second", "pages"),
    [
        ({}, {}, 1),
        ({"conditions": NORTH}, {"key": "north"}, 1),
        ({"conditions": NORTH}, {"key": "south"}, 2),
        ({}, {"conditions": NORTH}, 2),
        ({}, {"direction": "up"}, 2),
        ({"metric": "status"}, {"metric": "status"}, 2),
        ({}, {"direction": "up", "parts": [{"metric": "x"}, {"metric": "count()", "direction": "down"}]}, 1),
    ],
)
def test_only_the_same_change_in_volume_is_one_page(tmp_path, pager, first, second, pages):
    deliver(
        two_monitors(tmp_path, pager.sink),
        fall("orders", 2, "spike", **first),
        fall("amounts", 2, "spike", **second),
    )
    assert len(pager.bodies) == pages


def test_a_page_ends_with_its_last_incident_and_under_its_first_name(tmp_path, chat):
    path = two_monitors(tmp_path, chat.sink)
    deliver(path, fall("orders", 2, "spike"), fall("amounts", 2, "spike"), fall("orders", 3, "recovered"))
    assert levels(chat) == ["alert"]
    deliver(path, fall("amounts", 4, "recovered"))
    assert [(body["level"], body["monitor"]) for body in chat.bodies] == [
        ("alert", "orders"),
        ("resolved", "orders"),
    ]


def test_a_sink_of_one_monitor_gets_that_monitors_part(tmp_path, pager):
    path = two_monitors(tmp_path, pager.sink + 'monitors = ["amounts"]')
    deliver(path, fall("orders", 2, "spike"), fall("amounts", 2, "spike"))
    assert [body["payload"]["source"] for body in pager.bodies] == ["amounts"]


def test_an_old_fall_hides_neither_a_later_one_nor_a_later_silence(tmp_path, pager):
    path = two_monitors(tmp_path, pager.sink)
    deliver(path, fall("orders", 2, "spike"))
    deliver(path, fall("amounts", 9, "spike", since=8, text="later"))
    heard = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
    deliver(path, alerts=[own_event("s", "silent", "silent", "source-1", heard)])
    summaries = [body["payload"]["summary"] for body in pager.bodies]
    assert (pager.pages, summaries) == (1, ["[orders] errors are up", "[orders] later", "[orders] silent"])


def test_a_late_alert_on_a_page_that_is_over_is_told_if_it_goes_on(tmp_path, pager):
    path = two_monitors(tmp_path, pager.sink)
    deliver(path, fall("orders", 2, "spike"), fall("orders", 3, "recovered", until=2))
    deliver(path, fall("amounts", 2, "spike"))
    assert pager.pages == 1
    deliver(path, fall("amounts", 3, still_open="spike"))
    assert (pager.pages, len(pager.open)) == (2, 1)


def test_a_new_sink_hears_of_what_is_open(tmp_path, pager):
    deliver(service(tmp_path), snapshot(1, "spike"))
    run_once(service(tmp_path, pager.sink))
    assert actions(pager) == ["trigger"]


def test_a_storm_that_version_0_2_left_open_is_resolved_when_its_last_key_is(tmp_path, pager, chat):
    store(service(tmp_path), *(snapshot(1, "spike", key=key) for key in "abc"))
    alert = {
        "id": "x-storm",
        "kind": "spike",
        "level": "alert",
        "monitor": "orders",
        "key": None,
        "text": "Alerts",
    }
    with closing(History(tmp_path / "state")) as history:
        members = list(history.mark("open incidents"))
        history.set_mark("open storms", {"storm-x": {"since": "", "keys": list("abc"), "open": members}})
        told = {json.dumps(["orders", None, "storm-x"]): alert | {"incident": "storm-x"}}
        history.set_mark("open incidents of sink pagerduty", told)
    (tmp_path / "state/id").write_text("folder")
    path = service(tmp_path, pager.sink, chat.sink)
    deliver(path, *(snapshot(2, "recovered", key=key) for key in "ab"))
    assert (pager.bodies, chat.bodies) == ([], [])
    deliver(path, snapshot(3, "recovered", key="c"))
    assert (actions(pager), levels(chat)) == (["resolve"], ["resolved"])
    assert pager.bodies[0]["dedup_key"] == "streamefs-80b6535cb89e9574fbc674487184bf8f"


@pytest.mark.parametrize(("hours", "pages"), [(18, []), (END, ["trigger"])])
def test_of_a_first_runs_records_people_hear_only_what_is_still_open(tmp_path, pager, chat, hours, pages):
    append(tmp_path / "orders.csv", outage(0, hours))
    run_once(configure(tmp_path, FILE_SOURCE, WATCHED, pager.sink, chat.sink))
    assert (len(alerts(tmp_path)), actions(pager), len(chat.bodies)) == (1, pages, len(pages))


def test_old_records_stay_history_across_a_restart_midway(tmp_path, pager, monkeypatch):
    append(tmp_path / "orders.csv", outage())
    path, poll = configure(tmp_path, FILE_SOURCE, WATCHED, pager.sink), FileSource.poll
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(runner, "_LARGEST_BATCH", 250)
        broken.setattr(FileSource, "poll", lambda *given: 1 / 0 if alerts(tmp_path) else poll(*given))
        run_once(path)
    assert [event["kind"] for event in run_once(path) if event["level"] != "info"] == ["recovered"]
    assert pager.bodies == []


@pytest.mark.parametrize("end", ["caught up", "present", "slow"])
def test_a_running_service_tells_what_is_open_even_if_its_source_never_catches_up(
    tmp_path, pager, monkeypatch, end
):
    frame, poll = outage(0, END), FileSource.poll
    if end != "caught up":
        monkeypatch.setattr(FileSource, "poll", lambda *given: replace(poll(*given), caught_up=False))
    if end == "present":
        frame = frame.assign(
            time=datetime.now(UTC) - timedelta(hours=START - 2) + (frame["time"] - frame["time"][0])
        )
    append(tmp_path / "orders.csv", frame[:-1])
    with running(configure(tmp_path, FILE_SOURCE, WATCHED, pager.sink)):
        if end == "slow":
            wait_for(lambda: (tmp_path / "state/checkpoint.zip").exists() and alerts(tmp_path))
            assert pager.bodies == []
            monkeypatch.setattr(backlog, "_STRETCH", timedelta(microseconds=1))
            wait_for(lambda: append(tmp_path / "orders.csv", frame[-1:]) or pager.open)
        wait_for(lambda: pager.open)
