"""Made-up snapshots with incidents, put into a state folder as if its monitor had closed those steps."""

import time
from contextlib import ExitStack

import pytest

from streamefs.errors import InputError
from streamefs.service import config
from streamefs.service.state import State
from tests.service.harness import FILE_SOURCE, MONITOR, Receiver, configure, run_once

LEVELS = {"spike": "alert", "silent": "alert", "recovered": "resolved", "resumed": "resolved"}
ROUTING_KEY = "0123456789abcdef" * 2


def snapshot(step, *kinds, key=None, text="errors are up", still_open=None):
    """A step with an event of each kind, all of the incident i1. An alert leaves it open."""
    shared = {"text": text, "since": "2024-03-20T00:00:00"}
    events = [
        {"id": f"{key}-{step}-{kind}", "kind": kind, "level": LEVELS.get(kind, "info"), "incident": "i1"}
        | shared
        for kind in kinds
    ]
    opened = still_open or next((kind for kind in kinds if LEVELS.get(kind) == "alert"), None)
    return {
        "step": step,
        "key": key,
        "window": {"start": "2024-03-20T00:00:00", "end": f"2024-03-20T{step:02}:00:00", "records": 300},
        "rules": [],
        "notices": [],
        "events": events,
        "incidents": [{"id": "i1", "kind": opened, "muted": False} | shared] if opened else [],
    }


def service(folder, *sinks, top=""):
    """The configuration of a service whose source has nothing to give."""
    path = configure(folder, top, FILE_SOURCE, MONITOR, *sinks)
    (folder / "orders.csv").touch()
    return path


def store(path, *snapshots, alerts=()):
    """Checkpoint the snapshots and the source's own events, and deliver nothing yet."""
    with ExitStack() as resources:
        state = State(config.load(path), resources)
        state.resume(time.time())
        state.end_backlog(time.time())
        state.checkpoint.snapshots = [(each.get("monitor", "orders"), each) for each in snapshots]
        state.checkpoint.alerts = list(alerts)
        state.commit(time.time())


def deliver(path, *snapshots, alerts=()):
    store(path, *snapshots, alerts=alerts)
    run_once(path)


def undelivered(reason=""):
    """Around a single run that must fail for want of a delivery."""
    return pytest.raises(InputError, match=f"Not everything was delivered.*{reason}")


class PagerDuty(Receiver):
    """Holds events to the documented form and limits of the Events API v2, and keeps the open alerts."""

    def __init__(self):
        super().__init__()
        self.open, self.pages, self.answer = {}, 0, self.enqueue
        self.sink = f'[[sinks]]\ntype = "pagerduty"\nrouting_key = "{ROUTING_KEY}"\nurl = "{self.url}"\n'

    def enqueue(self, event):
        key, payload = event["dedup_key"], event.get("payload", {})
        if event["routing_key"] != ROUTING_KEY or len(key) > 255 or len(ascii(event)) > 512_000:
            return 400
        if event["event_action"] == "resolve":
            self.open.pop(key, None)
            return 202
        if not (
            event["event_action"] == "trigger"
            and 0 < len(payload["summary"]) <= 1024
            and payload["source"]
            and payload["severity"] in ("critical", "error", "warning", "info")
            and all(link["href"] for link in event.get("links", ()))
        ):
            return 400
        self.pages += key not in self.open
        self.open[key] = event
        return 202
