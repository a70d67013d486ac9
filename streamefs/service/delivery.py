"""Sends one sink's messages from the outbox."""

import math
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from streamefs.service.config import Route
from streamefs.service.connector import IncidentSink, Message, RejectedError, Status
from streamefs.service.deadline import OverdueError, Worker
from streamefs.service.health import LONGEST_PAUSE, Health
from streamefs.service.history import History
from streamefs.service.incidents import incident_of
from streamefs.service.outbox import Outbox

_REJECTED_PAUSE = 3600.0


class Delivery:
    """A thread for each sink, so that one that is down or slow delays neither the intake nor the others."""

    def __init__(
        self,
        route: Route,
        status: Callable[[], Status],
        timeout: timedelta,
        history: History,
        outbox: Outbox,
        health: Health,
    ) -> None:
        self._name, self._sink, self._part = route.name, route.sink, f"sink {route.name}"
        self._history, self._health = history, health
        self._open_pages = partial(outbox.open_pages, route)
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._tries: int | None = None
        # Rejected messages stay in the outbox: the last one's row, their incidents, and when to try again.
        self._passed, self._held, self._retry_at = 0, set[str | None](), math.inf
        self._repeat = route.sink.repeat_interval() if isinstance(route.sink, IncidentSink) else None
        self._repeat_at = 0.0 if self._repeat else math.inf
        self._worker = Worker(self._part, timeout, self._stopping)
        self._worker.open(lambda: route.sink.open(status))
        self._thread = threading.Thread(target=self._work, name=f"outbox of {route.name}", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def finish(self, tries: int) -> None:
        """End when the outbox is empty, or after so many failures in a row."""
        self._tries = tries
        self._woken.set()

    def interrupt(self) -> None:
        """Start no other message, and wait only briefly for the one under way."""
        self._stopping.set()
        self._woken.set()

    def close(self) -> None:
        self.interrupt()
        self._thread.join()
        self._worker.close(self._sink.close)

    @property
    def busy(self) -> bool:
        return self._thread.is_alive()

    def _work(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            finishing = self._tries is not None
            try:
                if self._send_next() or self._repeat_open_incidents():
                    if not self._passed:
                        self._health.recover(self._part)
                elif finishing:
                    return
                else:
                    due = min(self._retry_at, self._repeat_at) - time.monotonic()
                    self._woken.wait(min(due, _REJECTED_PAUSE))
            except Exception as error:  # Whatever a sink raises, its messages must keep waiting.
                if not self._pause(self._health.fail(self._part, error)):
                    return

    def _pause(self, seconds: float) -> bool:
        """Wait before the next try. False if the run is ending, and leaves the messages to the next one."""
        until = time.monotonic() + seconds
        while True:
            self._woken.clear()
            left = until - time.monotonic()
            if self._gives_up() or (self._tries is not None and left > LONGEST_PAUSE):
                return False
            if left <= 0:
                return True
            self._woken.wait(left)

    def _gives_up(self) -> bool:
        failed_enough = self._tries is not None and self._health.failures(self._part) >= self._tries
        return failed_enough or self._stopping.is_set()

    def _send_next(self) -> bool:
        """Deal with the oldest message that may be sent. False if there is none."""
        if time.monotonic() >= self._retry_at:
            self._passed, self._held, self._retry_at = 0, set(), math.inf
        waiting = self._history.next_message(self._name, self._passed)
        if waiting is None:
            return False
        row, message = waiting
        # If a resolution overtook its rejected alert, the alert would later open an incident for good.
        if (incident := incident_of(message)) and incident in self._held:
            self._passed = row
            return True
        try:
            self._send(message)
        except RejectedError as error:
            self._health.fail(self._part, error)
            self._passed, self._retry_at = row, min(self._retry_at, time.monotonic() + _REJECTED_PAUSE)
            if isinstance(self._sink, IncidentSink):
                self._held.add(incident)
        else:
            self._history.delivered(row)
        return True

    def _repeat_open_incidents(self) -> bool:
        """Send the open incidents' alerts again, if the sink needs that and it is time."""
        if not self._repeat or time.monotonic() < self._repeat_at:
            return False
        for alert in self._open_pages():
            if incident_of(alert) not in self._held and not self._stopping.is_set():
                self._send(alert)
        self._repeat_at = time.monotonic() + self._repeat.total_seconds()
        return True

    def _send(self, message: Message) -> None:
        """An overdue call may yet succeed, so it is waited for, not made again."""
        sending = self._worker.submit(lambda: self._sink.send(message))
        while not sending.done():
            try:
                self._worker.wait(sending)
            except OverdueError as error:
                self._health.fail(self._part, error)
                if self._gives_up():
                    raise
        sending.result()
