"""Calls to connectors, with a deadline that holds whatever the connector does."""

import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from streamefs.errors import InputError
from streamefs.service.connector import Batch, ConnectorError, Intake, Source, log

T = TypeVar("T")

# How much longer a call is waited for once the service is stopping.
GRACE_SECONDS = 2.0
_SLICE_SECONDS = 0.1
# A poll that keeps a core this busy is reading something large, and not waiting for an answer.
_WORKING_SHARE = 0.25


class OverdueError(ConnectorError):
    """A call has not returned in time. It is still under way, and can be waited for again."""

    def __init__(self, message: str, call: Future[Any]) -> None:
        super().__init__(message)
        self.call = call


class Worker:
    """Makes one connector's calls, in order, on a thread that can't keep the process from ending.

    Python can't interrupt a blocked call, so the caller stops waiting for it instead.
    """

    def __init__(
        self, name: str, timeout: timedelta, stop: threading.Event, setting: str = " (call_timeout)"
    ) -> None:
        self._name, self._timeout, self._stop, self._setting = name, timeout.total_seconds(), stop, setting
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._last: Future[Any] | None = None
        threading.Thread(target=self._work, name=name, daemon=True).start()

    @property
    def busy(self) -> bool:
        return self._last is not None and not self._last.done()

    def submit(self, function: Callable[[], T]) -> Future[T]:
        self._last = future = Future[T]()
        self._calls.put((function, future))
        return future

    def wait(self, future: Future[Any]) -> None:
        """Return once a call has ended, or raise OverdueError."""
        deadline, last_chance = time.monotonic() + self._timeout, math.inf
        while not wait([future], min(_SLICE_SECONDS, self._timeout)).done:
            now = time.monotonic()
            if self._stop.is_set():
                last_chance = min(last_chance, now + GRACE_SECONDS)
            if now >= deadline:
                raise OverdueError(f"no answer within {self._timeout:g} s{self._setting}", future)
            if now >= last_chance:
                raise OverdueError("no answer before the service stopped", future)

    def call(self, function: Callable[[], T]) -> T:
        self.wait(future := self.submit(function))
        return future.result()

    def open(self, function: Callable[[], None]) -> None:
        """Make the first call. Without it the service can't start."""
        try:
            self.call(function)
        except BaseException as error:
            self.end()
            if isinstance(error, OverdueError):
                raise InputError(f"Can't open the {self._name}: {error}.") from None
            raise

    def close(self, function: Callable[[], None]) -> None:
        """Make the last call, and end the thread. Behind a call that is stuck, it isn't waited for."""
        stuck, future = self.busy, self.submit(function)
        self.end()
        if not stuck:
            try:
                self.wait(future)
                future.result()
            except (ConnectorError, OSError) as error:
                log.warning("%s: could not close: %s", self._name, error)

    def end(self) -> None:
        """Let the thread end after the calls so far."""
        self._calls.put(None)

    def _work(self) -> None:
        while call := self._calls.get():
            function, future = call
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)


def within(seconds: float, call: Callable[[], T]) -> T:
    """One call with a deadline. After `OverdueError` it goes on, so don't use what it was given again."""
    worker = Worker("deadline", timedelta(seconds=seconds), threading.Event(), setting="")
    try:
        return worker.call(call)
    finally:
        worker.end()


class TimedSource(Source):
    """A source whose calls all return in time. While one is stuck, checkpoints and alerts go on."""

    def __init__(self, source: Source, timeout: timedelta, stop: threading.Event) -> None:
        self._source, self._worker = source, Worker("source", timeout, stop)
        self._polling: Future[tuple[Batch, Any]] | None = None
        self._position: Any = None
        self._may_commit = False

    def open(self, position: Any, intake: Intake) -> None:
        self._position = position
        self._worker.open(lambda: self._source.open(position, intake))

    def poll(self, limit: int) -> Batch:
        """An overdue poll is waited for again at the next call, so its records are not lost."""
        self._polling = polling = self._polling or self._worker.submit(lambda: self._poll(limit))
        started, computed = time.monotonic(), time.process_time()
        try:
            self._worker.wait(polling)
        except OverdueError:
            if time.process_time() - computed > _WORKING_SHARE * (time.monotonic() - started):
                return Batch()
            raise
        self._polling = None
        batch, self._position = polling.result()
        return batch

    def _poll(self, limit: int) -> tuple[Batch, Any]:
        # The position is noted with the records, as the source can't be asked once a later call is stuck.
        batch = self._source.poll(limit)
        return batch, self._source.position() if len(batch.records) or batch.refused else self._position

    def position(self) -> Any:
        self._may_commit = False
        if self._polling is None and not self._worker.busy:
            with suppress(OverdueError):
                self._position = self._worker.call(self._source.position)
                self._may_commit = True
        return self._position

    def commit(self) -> None:
        # During an overdue poll the source may be ahead of the checkpoint, and would acknowledge too much.
        if self._may_commit:
            self._worker.call(self._source.commit)

    def close(self) -> None:
        self._worker.close(self._source.close)
