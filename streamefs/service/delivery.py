"""Sends one sink's messages from the outbox."""

import math
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from streamefs.service.config import Route
from streamefs.service.connector import IncidentSink, Message, RejectedError, Status, UndeliverableError
from streamefs.service.deadline import OverdueError, Worker
from streamefs.service.health import Health, describe, pause_after
from streamefs.service.history import History
from streamefs.service.incidents import incident_of
from streamefs.service.outbox import Outbox
from streamefs.service.receipts import Receipts

_HOUR = 3600.0
# A run that is to end sits out no longer pause, in seconds. Rate limits are mostly by the minute.
_LONGEST_LAST_PAUSE = 90.0
# A rejected message waits at least this share of the time for which it has been rejected, up to an hour.
_SHARE_OF_AGE = 0.1
_REJECTED_KEPT = timedelta(days=7)


class _Rejection(NamedTuple):
    """`incident` is given if people must get its messages in order. `due` is by the monotonic clock."""

    incident: str | None
    tries: int
    due: float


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
        self._failures = 0
        # Each row of the outbox up to `_passed` has been delivered or is among the rejected.
        self._passed, self._rejected = 0, dict[int, _Rejection]()
        self._lost = 0
        self._receipts = (
            Receipts(route.name, route.sink, history) if isinstance(route.sink, IncidentSink) else None
        )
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

    @property
    def shortfall(self) -> str | None:
        """What this run has failed to deliver, in words."""
        problem, waiting = self._health.problems().get(self._part), self._history.waiting().get(self._name)
        said = [problem] if problem else []
        said += [f"{waiting} message(s) wait for the next run"] if waiting else []
        said += [f"gave up on {self._lost} message(s), as the log says"] if self._lost else []
        return f"{self._part}: {'; '.join(said)}" if said else None

    def _work(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            finishing = self._tries is not None
            try:
                if self._send_next() or self._repeat_incidents():
                    self._failures = 0
                    continue
                due = min((each.due for each in self._worth_trying().values()), default=math.inf)
                if finishing and due - time.monotonic() > _LONGEST_LAST_PAUSE:
                    return
                self._woken.wait(min(min(due, self._repeat_at) - time.monotonic(), _HOUR))
            except Exception as error:  # Whatever a sink raises, its messages must keep waiting.
                if not self._pause(self._fail(error)):
                    return

    def _fail(self, error: Exception) -> float:
        self._failures += 1
        self._health.fail(self._part, error)
        return pause_after(self._failures, error)

    def _pause(self, seconds: float) -> bool:
        """Wait before the next try. False if the run is ending, and leaves the messages to the next one."""
        until = time.monotonic() + seconds
        while True:
            self._woken.clear()
            left = until - time.monotonic()
            if self._gives_up() or (self._tries is not None and left > _LONGEST_LAST_PAUSE):
                return False
            if left <= 0:
                return True
            self._woken.wait(left)

    def _gives_up(self) -> bool:
        return (self._tries is not None and self._failures >= self._tries) or self._stopping.is_set()

    def _worth_trying(self) -> dict[int, _Rejection]:
        return {row: each for row, each in self._rejected.items() if each.tries < (self._tries or math.inf)}

    def _send_next(self) -> bool:
        """Deal with a new message, or else with a rejected one that is due. False if there is neither."""
        if waiting := self._history.next_message(self._name, self._passed):
            self._offer_in_order(waiting[0], incident_of(waiting[1]) if self._sink.for_people else None)
            self._passed = waiting[0]
            return True
        for row, rejection in self._worth_trying().items():
            if rejection.due <= time.monotonic():
                self._offer_in_order(row, rejection.incident)
                return True
        return False

    def _offer_in_order(self, row: int, incident: str | None) -> None:
        """An incident's rejected messages get another try first, and none after a later one was taken.

        If a resolution overtook its rejected alert, the alert would later open an incident for good.
        """
        earlier = [
            r for r, each in self._rejected.items() if incident and each.incident == incident and r < row
        ]
        refused = [each for each in earlier if not self._offer(each, incident)]
        if self._offer(row, incident):
            for each in refused:
                self._give_up(each, "it was refused, and a later one of its incident was taken")

    def _offer(self, row: int, incident: str | None) -> bool:
        """True if the message has left the outbox."""
        message = self._history.message(row)
        try:
            self._send(message)
        except UndeliverableError as error:
            self._give_up(row, describe(error))
        except Exception as error:
            if progress := getattr(error, "progress", None):
                self._history.amend(row, message | progress)
            if not isinstance(error, RejectedError):
                raise
            return self._note_rejection(row, incident, error)
        else:
            self._remove(row)
            self._health.recover(f"{self._part}, a message")
        return True

    def _note_rejection(self, row: int, incident: str | None, error: RejectedError) -> bool:
        age = time.time() - self._history.first_rejected(row, time.time())
        if age > _REJECTED_KEPT.total_seconds():
            self._give_up(row, f"it was refused for {_REJECTED_KEPT.days} days: {error}")
            return True
        self._health.fail(self._part, error)
        tries = self._rejected[row].tries + 1 if row in self._rejected else 1
        pause = max(pause_after(tries, error), min(_SHARE_OF_AGE * age, _HOUR))
        self._rejected[row] = _Rejection(incident, tries, time.monotonic() + pause)
        return False

    def _give_up(self, row: int, reason: str) -> None:
        """It stays among the problems until the sink has delivered another."""
        name = self._history.message(row).get("id", "a snapshot")
        self._health.fail(f"{self._part}, a message", UndeliverableError(f"gave up on {name}: {reason}"))
        self._lost += 1
        self._remove(row)

    def _remove(self, row: int) -> None:
        self._history.delivered(row)
        self._rejected.pop(row, None)
        if not self._rejected:
            self._health.recover(self._part)

    def _repeat_incidents(self) -> bool:
        """Send open incidents and recent resolutions again, if the sink needs that and it is time."""
        if not (self._repeat and self._receipts) or time.monotonic() < self._repeat_at:
            return False
        rejected = {each.incident for each in self._rejected.values()}
        messages = {each["dedup_key"]: each for each in (*self._receipts.resolutions(), *self._open_pages())}
        for message in messages.values():
            if incident_of(message) not in rejected and not self._stopping.is_set():
                self._send(message)
        self._receipts.note_repeated(time.time())
        self._repeat_at = time.monotonic() + self._repeat.total_seconds()
        if not self._rejected:
            self._health.recover(self._part)
        return True

    def _send(self, message: Message) -> None:
        if self._receipts is None or "resolved_at" in message:
            return self._call(message)
        try:
            self._call(self._receipts.completed(message))
        except UndeliverableError:
            self._receipts.note(message, time.time())
            raise
        self._receipts.note(message, time.time())

    def _call(self, message: Message) -> None:
        """An overdue call may yet succeed, so it is waited for, not made again."""
        sending = self._worker.submit(lambda: self._sink.send(message))
        while not sending.done():
            try:
                self._worker.wait(sending)
            except OverdueError as error:
                self._fail(error)
                if self._gives_up():
                    raise
        sending.result()
