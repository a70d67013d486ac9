"""Carries one sink's messages out of the outbox."""

import threading
import time

from streamefs.service.config import Route
from streamefs.service.connector import RejectedError
from streamefs.service.health import Health
from streamefs.service.history import History

_REJECTED_PAUSE = 3600.0


class Courier:
    """A thread for each sink, so that one that is down or slow delays neither the intake nor the others."""

    def __init__(self, route: Route, history: History, health: Health) -> None:
        self._route = route
        self._part = f"sink {route.name}"
        self._history = history
        self._health = health
        self._mail = threading.Event()
        self._stopping = threading.Event()
        self._tries_left: int | None = None
        self._thread = threading.Thread(target=self._work, name=self._part, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._mail.set()

    def finish(self, tries: int) -> None:
        """End when the outbox is empty, or after so many more failures in a row."""
        self._tries_left = tries
        self._mail.set()

    def stop(self, patience: float = 0.0) -> None:
        """Wait so many seconds for the end, and then for the message under way only."""
        self._thread.join(patience)
        self._stopping.set()
        self._mail.set()
        self._thread.join()

    @property
    def busy(self) -> bool:
        return self._thread.is_alive()

    def _work(self) -> None:
        passed, retry_at = 0, 0.0
        while not self._stopping.is_set():
            self._mail.clear()
            tries = self._tries_left
            if passed and time.monotonic() >= retry_at:
                passed = 0
            try:
                waiting = self._history.next_message(self._route.name, passed)
                if waiting is None:
                    if tries is not None:
                        return
                    self._mail.wait(_REJECTED_PAUSE)
                    continue
                row, message = waiting
                self._route.sink.send(message)
                self._history.delivered(row)
            except RejectedError as error:
                self._health.fail(self._part, error)
                passed, retry_at = row, time.monotonic() + _REJECTED_PAUSE
            except Exception as error:  # Whatever a sink raises, its messages must keep waiting.
                pause = self._health.fail(self._part, error)
                if tries is not None and (self._health.failures(self._part) >= tries or pause > 30):
                    return
                self._stopping.wait(pause)
            else:
                if not passed:
                    self._health.recover(self._part)
