"""A trial message to each sink, apart from the state folder."""

import threading
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime

from streamefs.alerting import own_event, resolution
from streamefs.service.config import Config, Route
from streamefs.service.connector import Message, Status
from streamefs.service.deadline import Worker
from streamefs.service.health import describe
from streamefs.service.messages import with_link


def try_sinks(config: Config, stop: threading.Event) -> Iterator[tuple[str, bool, str]]:
    """For each sink: its name, whether the trial worked, and what happened."""
    name = f"trial-{uuid.uuid4().hex}"
    text = "This is a trial from streamefs run --test-sinks. Nothing is wrong."
    since = datetime.now(UTC).isoformat(timespec="seconds")
    alert = own_event(name, "silent", text, name, since, dedup_key=f"streamefs-{name}", trial=True)
    for route in config.routes:
        try:
            outcome = _try(route, with_link(alert, config.watch_url), config, stop)
        except Exception as error:  # One sink's fault must not keep the others from being tried.
            yield route.name, False, config.secrets.hide(describe(error))
        else:
            yield route.name, True, config.secrets.hide(outcome)


def _try(route: Route, alert: Message, config: Config, stop: threading.Event) -> str:
    worker = Worker(f"sink {route.name}", config.call_timeout, stop)
    worker.open(lambda: route.sink.open(lambda: Status(0, 0, None, None, {}, {}, {})))
    try:
        return worker.call(lambda: route.sink.trial(alert, resolution(alert, "trial")))
    finally:
        worker.close(route.sink.close)
