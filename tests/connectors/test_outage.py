"""A real outage, from the records to the person on call."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from streamefs.service import read_status
from tests.connectors.alerting import Alertmanager
from tests.service.harness import (
    FILE_SOURCE,
    MONITOR,
    Receiver,
    append,
    configure,
    orders,
    run_once,
    stored,
    wait_for,
)
from tests.service.made import PagerDuty

WATCHED = MONITOR.replace('"4h"', '"8h"')
START, END, HOURS = 10, 12, 18


def outage(first=0, last=HOURS):
    """Those hours of a stream in which 5% of the orders fail, but all from hour START to hour END."""
    frame = orders(HOURS)
    hour = frame.index // 300
    failed = (np.random.default_rng(1).random(len(frame)) < 0.05) | ((hour >= START) & (hour < END))
    return frame.assign(status=np.where(failed, "failed", "paid"))[first * 300 : last * 300]


def test_a_webhook_that_lists_the_four_paging_kinds_hears_of_an_outage_in_its_first_step(tmp_path):
    append(tmp_path / "orders.csv", outage())
    with Receiver() as hook:
        kinds = 'events = ["emerged", "vanished", "spike", "silent"]'
        run_once(configure(tmp_path, FILE_SOURCE, WATCHED, hook.sink + kinds))
    assert [(body["kind"], body["level"], body["step"]) for body in hook.bodies] == [
        ("spike", "alert", START + 1)
    ]


def test_an_outage_in_every_key_is_one_page_and_one_resolution(tmp_path):
    with PagerDuty() as pager:
        path = configure(tmp_path, FILE_SOURCE, WATCHED + 'by = "method"', pager.sink)
        for hours in ((0, START), (START, HOURS)):
            append(tmp_path / "orders.csv", outage(*hours))
            run_once(path)
    assert [body["event_action"] for body in pager.bodies] == ["trigger", "resolve"]
    assert pager.bodies[0]["payload"]["source"] == "orders" and pager.open == {}


@contextmanager
def killed_afterwards(path):
    command = [sys.executable, "-c", "from streamefs.cli import main; main()", "run", path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL


@pytest.mark.slow
def test_kills_between_an_alert_and_its_resolution_leave_no_incident_open(tmp_path):
    with PagerDuty() as pager, Receiver() as hook, Alertmanager(tmp_path, hook.url) as manager:
        path = configure(tmp_path, FILE_SOURCE, WATCHED, pager.sink, manager.sink)
        append(tmp_path / "orders.csv", outage(0, END))
        with killed_afterwards(path):
            wait_for(lambda: pager.open and manager.firing(), 300)
        # This time the resolution is found, and PagerDuty is down until after the kill.
        pager.answer = lambda event: 503
        append(tmp_path / "orders.csv", outage(END))
        with killed_afterwards(path):
            wait_for(lambda: any(event["kind"] == "recovered" for event in stored(tmp_path, "events")), 300)
        assert pager.open
        pager.answer = pager.enqueue
        run_once(path)
        assert (pager.pages, pager.open) == (1, {})
        wait_for(lambda: not manager.firing())


def test_a_lost_target_pages_and_shows_in_the_state_folder_until_it_is_back(tmp_path):
    frame = outage(0, 9)
    frame["status"] = frame.status.mask((frame.index >= 1200) & (frame.index < 2100))
    with PagerDuty() as pager:
        path = configure(tmp_path, FILE_SOURCE, WATCHED, pager.sink)
        append(tmp_path / "orders.csv", frame[:2000])
        run_once(path)
        assert [(each["monitor"], each["id"]) for each in read_status(tmp_path / "state").silent] == [
            ("orders", "s1")
        ]
        assert "Can't see since" in pager.bodies[0]["payload"]["summary"]
        append(tmp_path / "orders.csv", frame[2000:])
        run_once(path)
        assert (pager.pages, pager.open, list(read_status(tmp_path / "state").silent)) == (1, {}, [])


def test_a_monitor_whose_records_have_all_become_dead_letters_pages(tmp_path):
    frame = outage(0, 9).astype({"time": object})
    frame.loc[1000:, "time"] = None
    append(tmp_path / "orders.csv", frame)
    events = run_once(configure(tmp_path, FILE_SOURCE, WATCHED))
    assert [(e["kind"], e["monitor"]) for e in events if e["level"] == "alert"] == [("silent", "orders")]
