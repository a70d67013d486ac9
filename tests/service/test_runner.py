import json
import logging
import time
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from streamefs import Monitor
from streamefs.errors import InputError
from streamefs.service import Batch, config, health, history
from streamefs.service.checkpoint import Checkpoint
from streamefs.service.monitors import Monitors
from tests.service.harness import (
    FILE_SOURCE,
    JSONL,
    MONITOR,
    SETTINGS,
    Receiver,
    append,
    configure,
    expected,
    free_port,
    get,
    lines,
    orders,
    run_once,
    running,
    stored,
    wait_for,
)
from tests.service.made import undelivered

EVENTS = '[[sinks]]\ntype = "jsonl"\nname = "events"\npath = "events.jsonl"\ncontent = "events"\n'


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(health, "FIRST_PAUSE", 0.01)


def test_runs_on_a_growing_file_give_the_snapshots_of_replay(tmp_path):
    frame, path = orders(), configure(tmp_path)
    for start, stop in [(0, 700), (700, 701), (701, 701), (701, 3000)]:
        append(tmp_path / "orders.csv", frame[start:stop])
        run_once(path)
    replayed = [snapshot.to_dict() for snapshot in Monitor(**SETTINGS).replay(tmp_path / "orders.csv")]
    assert len(replayed) == 10
    assert lines(tmp_path / "snapshots.jsonl") == json.loads(json.dumps(replayed[:-1]))
    assert history.monitor_names(tmp_path / "state") == ["orders"]
    assert [(row, s["step"]) for row, s in history.read_snapshots(tmp_path / "state", "orders", 7)] == [
        (8, 8),
        (9, 9),
    ]


def test_a_bad_record_goes_to_the_dead_letters_and_the_stream_goes_on(tmp_path):
    frame, path = orders(4), configure(tmp_path)
    append(tmp_path / "orders.csv", frame[:500])
    with (tmp_path / "orders.csv").open("a") as file:
        file.write("2024-03-20 01:40:00,card\nyesterday,card,north,1.5,paid\n")
    append(tmp_path / "orders.csv", frame[500:])
    run_once(path)
    run_once(path)
    short, untimed = lines(tmp_path / "state/dead-letters.jsonl")
    assert short["text"] == "2024-03-20 01:40:00,card" and "cells" in short["reason"]
    assert "yesterday" in untimed["text"] and "time" in untimed["reason"]
    clean = expected(frame)
    clean[1]["set_aside"] = {"refused": 2}
    assert lines(tmp_path / "snapshots.jsonl") == clean


def test_keys_past_the_limit_are_dead_letters_for_that_monitor_only(tmp_path):
    frame = orders(3)
    frame.loc[[400, 500], "region"] = "west"
    keyed = MONITOR.replace('"orders"', '"regions"') + 'by = "region"\nmax_keys = 2'
    append(tmp_path / "orders.csv", frame)
    run_once(configure(tmp_path, FILE_SOURCE, MONITOR, keyed, JSONL))
    letters = lines(tmp_path / "state/dead-letters.jsonl")
    assert [(letter["monitor"], letter["record"]["region"]) for letter in letters] == [
        ("regions", "west")
    ] * 2
    last = {(s["monitor"], s["key"]): s["window"]["records"] for s in lines(tmp_path / "snapshots.jsonl")}
    counts = frame[:600]["region"].value_counts()
    assert last == {
        ("orders", None): 600,
        ("regions", "north"): counts["north"],
        ("regions", "south"): counts["south"],
    }


def test_refusing_most_of_a_batch_takes_few_tries(tmp_path, monkeypatch):
    tries, update_many = [], Monitor.update_many
    monkeypatch.setattr(Monitor, "update_many", lambda *given: tries.append(1) or update_many(*given))
    append(tmp_path / "orders.csv", orders(5).assign(region=range(1500)))
    run_once(configure(tmp_path, FILE_SOURCE, MONITOR + 'by = "region"\nmax_keys = 3'))
    letters = lines(tmp_path / "state/dead-letters.jsonl")
    assert sorted(letter["record"]["region"] for letter in letters) == list(range(3, 1500))
    assert len(tries) < 40


def test_a_key_past_one_monitors_limit_keeps_its_place_in_time_for_the_others(tmp_path):
    keyed = MONITOR.replace('"orders"', '"regions"') + 'by = "region"\nmax_keys = 1'
    monitors = Monitors(config.load(configure(tmp_path, FILE_SOURCE, keyed, MONITOR)), Checkpoint())
    monitors.take(Batch([{"time": "1970-01-01 00:00:01", "region": "north", "status": "paid"}]))
    assert monitors.intake(True).time_of({"time": "1970-01-01 00:00:02", "region": "west"}) == 2_000_000


@pytest.mark.parametrize("key", ["time", "target"])
def test_a_mistyped_column_consumes_nothing_and_can_be_corrected(tmp_path, key):
    append(tmp_path / "orders.csv", frame := orders(3))
    mistyped = MONITOR.replace(f'{key} = "', f'{key} = "x')
    with pytest.raises(InputError, match="Did you mean"):
        run_once(configure(tmp_path, FILE_SOURCE, mistyped, JSONL))
    run_once(configure(tmp_path))
    assert lines(tmp_path / "snapshots.jsonl") == expected(frame)


def test_each_sink_gets_the_kinds_it_asks_for(tmp_path):
    append(tmp_path / "orders.csv", orders(15))
    events = run_once(
        configure(
            tmp_path, FILE_SOURCE, MONITOR, JSONL + 'events = ["vanished"]', EVENTS + 'events = ["emerged"]'
        )
    )
    assert {"emerged", "vanished"} <= {event["kind"] for event in events}
    assert lines(tmp_path / "events.jsonl") == [event for event in events if event["kind"] == "emerged"]
    assert [[e["kind"] for e in s["events"]] for s in lines(tmp_path / "snapshots.jsonl")] == [["vanished"]]


def test_a_webhook_that_was_down_gets_every_event_in_order(tmp_path):
    frame, port = orders(15), free_port()
    path = configure(
        tmp_path, FILE_SOURCE, MONITOR, f'[[sinks]]\ntype = "webhook"\nurl = "http://127.0.0.1:{port}"'
    )
    append(tmp_path / "orders.csv", frame[:1800])
    with undelivered():
        run_once(path)
    append(tmp_path / "orders.csv", frame[1800:])
    with running(path):
        wait_for(lambda: len(stored(tmp_path, "snapshots")) == 14)
        receiver = Receiver(port)
        receiver.answer = lambda body: 503 if len(receiver.requests) < 2 else 200
        with receiver:
            wait_for(lambda: not stored(tmp_path, "outbox"))
    assert [body["id"] for body in receiver.bodies] == [event["id"] for event in stored(tmp_path, "events")]
    assert len(receiver.bodies) >= 2


def test_a_rejected_event_waits_without_holding_up_the_others(tmp_path):
    append(tmp_path / "orders.csv", orders(15))
    with Receiver() as receiver:
        path = configure(tmp_path, FILE_SOURCE, MONITOR, receiver.sink)
        receiver.answer = lambda body: 200 if receiver.requests else 400
        with undelivered():
            run_once(path)
        first, *rest = [event["id"] for event in stored(tmp_path, "events")]
        run_once(path)
    assert rest and [body["id"] for body in receiver.bodies] == [*rest, first]


def test_secrets_reach_neither_logs_nor_state_nor_reports(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("FILE", "hunter2.csv")
    monkeypatch.setenv("HOOK", f"http://127.0.0.1:{free_port()}/hunter2")
    sink, report = (
        '[[sinks]]\ntype = "webhook"\nurl = "${HOOK}"',
        '[[reports]]\nevery = "1d"\npath = "reports"',
    )
    path = configure(tmp_path, FILE_SOURCE.replace("orders.csv", "${FILE}"), MONITOR, sink, report)
    with pytest.raises(InputError, match=r"no file .*\$\{FILE\}"):
        run_once(path)
    append(tmp_path / "hunter2.csv", orders(6))
    with (tmp_path / "hunter2.csv").open("a") as file:
        file.write("short,row\n")
    with undelivered():
        run_once(path)
    written = [*(tmp_path / "state").iterdir(), *(tmp_path / "reports").iterdir()]
    assert [file.name for file in written if b"hunter2" in file.read_bytes()] == []
    assert "can't reach the receiver" in caplog.text and "hunter2" not in caplog.text


def test_silence_is_announced_once_and_fails_the_health_check(tmp_path):
    frame, port = orders(6), free_port()
    append(tmp_path / "orders.csv", frame[:-1])
    metrics = f'[[sinks]]\ntype = "prometheus"\nport = {port}'

    def alerts():
        return [event["kind"] for event in lines(tmp_path / "events.jsonl") if not event["monitor"]]

    with running(configure(tmp_path, FILE_SOURCE + 'silence = "1s"', MONITOR, EVENTS, metrics)):
        wait_for(alerts)
        code, body = get(f"http://127.0.0.1:{port}/health")
        assert (code, json.loads(body)["problems"]) == (503, {"source": "silent"})
        append(tmp_path / "orders.csv", frame[-1:])
        wait_for(lambda: get(f"http://127.0.0.1:{port}/health")[0] == 200)
        wait_for(lambda: len(alerts()) > 1)
        page = get(f"http://127.0.0.1:{port}/metrics")[1]
    assert alerts()[:2] == ["silent", "resumed"]
    silent, resumed = [event for event in lines(tmp_path / "events.jsonl") if not event["monitor"]][:2]
    assert (silent["level"], resumed["level"]) == ("alert", "resolved")
    assert (silent["incident"], silent["since"]) == (resumed["incident"], resumed["since"])
    assert "streamefs_records_total 1800.0" in page
    assert 'streamefs_step{key="",monitor="orders"} 5.0' in page
    assert 'streamefs_events_total{kind="emerged",monitor="orders"} 1.0' in page


def test_silence_is_noticed_across_single_runs(tmp_path):
    append(tmp_path / "orders.csv", orders(1))
    path = configure(tmp_path, FILE_SOURCE + 'silence = "1s"', MONITOR)
    assert run_once(path) == []
    time.sleep(1)
    assert [event["kind"] for event in run_once(path)] == ["silent"]
    assert run_once(path) == []


def test_a_source_that_gives_only_bad_records_counts_as_silent(tmp_path):
    append(tmp_path / "orders.csv", orders(1))
    path = configure(tmp_path, FILE_SOURCE + 'silence = "1s"', MONITOR)
    run_once(path)
    time.sleep(1)
    append(tmp_path / "orders.csv", orders(1).assign(time=None))
    assert [event["kind"] for event in run_once(path)] == ["silent"]


def test_the_clock_closes_a_step_only_where_configured(tmp_path):
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    append(tmp_path / "orders.csv", orders(1).assign(time=hour - timedelta(minutes=90)))
    run_once(configure(tmp_path))
    assert lines(tmp_path / "snapshots.jsonl") == []
    with running(configure(tmp_path, FILE_SOURCE, MONITOR, JSONL, '[close]\nevery = "10ms"\nafter = "1s"')):
        snapshots = wait_for(lambda: lines(tmp_path / "snapshots.jsonl"))
    assert pd.Timestamp(snapshots[0]["window"]["end"]) == hour - timedelta(hours=1)
    assert snapshots[0]["window"]["records"] == 300


@pytest.mark.parametrize(
    ("zone", "monitor"),
    [
        (None, MONITOR.replace('"time"', '"Time"') + 'timezone = "Pacific/Honolulu"'),
        ("Pacific/Honolulu", MONITOR),
        ("UTC", MONITOR + 'id = "amount"\nwait = "6h"'),
    ],
)
def test_the_clock_knows_records_of_the_present_however_they_are_timed(tmp_path, zone, monitor):
    frame = orders(10)
    start = pd.Timestamp.now(zone or "Pacific/Honolulu").floor("h") - pd.Timedelta(hours=11)
    times = (start if zone else start.tz_localize(None)) + (frame["time"] - frame["time"][0])
    append(tmp_path / "orders.csv", frame.assign(time=times, amount=frame.index))
    run_once(configure(tmp_path, FILE_SOURCE, monitor, JSONL, '[close]\nafter = "1ms"'))
    assert lines(tmp_path / "snapshots.jsonl")[-1]["step"] >= (5 if "wait" in monitor else 11)


def test_the_clock_closes_no_step_of_old_records_and_later_old_ones_still_count(tmp_path):
    frame, path = orders(10), configure(tmp_path, FILE_SOURCE, MONITOR, JSONL, "[close]")
    for lot in (frame[:1700], frame[1700:]):
        append(tmp_path / "orders.csv", lot)
        run_once(path)
    assert lines(tmp_path / "snapshots.jsonl") == expected(frame)


def test_the_clock_closes_no_step_while_the_source_is_out_of_reach(tmp_path):
    append(tmp_path / "orders.csv", orders(1))
    run_once(configure(tmp_path))
    (tmp_path / "orders.csv").unlink()
    with pytest.raises(InputError, match="Gave up on the source"):
        run_once(configure(tmp_path, FILE_SOURCE, MONITOR, JSONL, "[close]"))
    assert stored(tmp_path, "snapshots") == []


def test_daily_steps_across_a_clock_change_skip_and_double_no_day(tmp_path):
    times = pd.date_range("2022-03-11", "2022-03-16", freq="h", tz="US/Pacific")
    append(tmp_path / "orders.csv", orders(1)[: len(times)].assign(time=times))
    daily = MONITOR.replace('"4h"', '"1d"').replace('"1h"', '"1d"') + 'timezone = "US/Pacific"'
    run_once(configure(tmp_path, FILE_SOURCE, daily, JSONL))
    windows = [snapshot["window"] for snapshot in lines(tmp_path / "snapshots.jsonl")]
    assert [(w["start"][8:13], w["records"]) for w in windows] == [
        ("11T00", 24),
        ("12T00", 24),
        ("13T00", 23),
        ("14T00", 24),
        ("15T00", 24),
    ]


@pytest.mark.parametrize("broken", ["not,a,record,of,this,file,at,all", "soon,card,north,1.5,paid"])
def test_lines_that_the_reader_refuses_count_in_the_step_in_which_they_stand(tmp_path, broken):
    lines = orders(10).to_csv(index=False).splitlines()
    for place, count in ((2500, 7), (1700, 200), (1600, 160), (400, 3)):
        lines[place:place] = [broken] * count
    (tmp_path / "orders.csv").write_text("\n".join(lines) + "\n")
    run_once(configure(tmp_path, FILE_SOURCE, MONITOR))
    snapshots = stored(tmp_path, "snapshots")
    assert [each["set_aside"].get("refused", 0) for each in snapshots] == [0, 3, 0, 0, 0, 360, 0, 0, 7]
    assert [each["step"] for each in snapshots for e in each["events"] if e["kind"] == "silent"] == [6]
