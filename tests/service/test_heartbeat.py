import json
import threading

import pytest

from streamefs.service import heartbeat, read_status
from streamefs.service.monitors import Monitors
from tests.service.harness import (
    FILE_SOURCE,
    MONITOR,
    append,
    configure,
    free_port,
    get,
    listens,
    orders,
    running,
    wait_for,
)
from tests.service.made import deliver, service, snapshot


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.02)


def test_the_state_folder_shows_whether_the_service_runs(tmp_path):
    state = tmp_path / "state"
    append(tmp_path / "orders.csv", orders(1))
    assert read_status(state).state == "unknown"
    with running(configure(tmp_path)):
        wait_for(lambda: read_status(state).records == 300)
        status = read_status(state)
        assert status.healthy and status.last_record <= status.written
        assert read_status(state, now=status.written + 3600).state == "dead"
    assert read_status(state, now=status.written + 3600).state == "stopped"


def health(port):
    code, body = get(f"http://127.0.0.1:{port}/health")
    return code, json.loads(body)


def test_a_stuck_main_loop_fails_the_health_check(tmp_path, monkeypatch):
    append(tmp_path / "orders.csv", orders(1))
    port, thaw = free_port(), threading.Event()
    monkeypatch.setattr(Monitors, "take", lambda *_: thaw.wait() and [])
    metrics = f'[[sinks]]\ntype = "prometheus"\nport = {port}'
    with running(configure(tmp_path, 'stall = "300ms"', FILE_SOURCE, MONITOR, metrics)):
        try:
            wait_for(
                lambda: (status := read_status(tmp_path / "state")).records and status.state == "stalled"
            )
            code, body = health(port)
        finally:
            thaw.set()
        assert code == 503 and "stalled" in body["problems"]["main loop"]
        wait_for(lambda: health(port)[0] == 200)


def test_a_key_that_cannot_see_shows_until_it_resumes(tmp_path):
    port, state = free_port(), tmp_path / "state"
    path = service(tmp_path, f'[[sinks]]\ntype = "prometheus"\nport = {port}')
    deliver(path, snapshot(1, "silent", key="north", text="No target."), snapshot(1, "spike", key="south"))
    assert [(each["monitor"], each["key"], each["id"]) for each in read_status(state).silent] == [
        ("orders", "north", "i1")
    ]
    with running(path):
        wait_for(lambda: listens(port))
        code, body = health(port)
    assert (code, body["problems"]) == (503, {"monitor orders [north]": "No target."})
    deliver(path, snapshot(2, "resumed", key="north"))
    assert read_status(state).problems == {}
