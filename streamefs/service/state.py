"""The state folder: one process at a time, and results that are published only once they are checkpointed."""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from streamefs.errors import InputError
from streamefs.service import checkpoint as checkpoints
from streamefs.service.checkpoint import Checkpoint
from streamefs.service.config import Config
from streamefs.service.connector import Message, log
from streamefs.service.disk import append_once
from streamefs.service.heartbeat import ServiceStatus, read_status
from streamefs.service.history import History
from streamefs.service.incidents import OpenIncidents, incident_of
from streamefs.service.messages import events_of
from streamefs.service.outbox import FIRST_RUN, Outbox

DEAD_LETTERS = "dead-letters.jsonl"


@dataclass
class News:
    """What a checkpoint added to the history."""

    snapshots: list[tuple[str, Message]] = field(default_factory=list)
    events: list[Message] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        """A line for each step, followed by its events, alerts first; then the service's own events."""
        for monitor, snapshot in self.snapshots:
            key = "all keys" if snapshot.get("all_keys") else snapshot["key"]
            name = monitor if key is None else f"{monitor} [{key}]"
            yield _printable(f"{name}: {_step_line(snapshot)}")
            events = sorted(snapshot["events"], key=lambda event: event["level"] == "info")
            yield from (_printable(f"  {_with_id(event)}") for event in events)
        shown = {
            event["id"] for monitor, snapshot in self.snapshots for event in events_of(monitor, snapshot)
        }
        yield from (_printable(event["text"]) for event in self.events if event["id"] not in shown)


def _step_line(snapshot: Message) -> str:
    window = snapshot["window"]
    if snapshot.get("arrivals"):
        return f"{round(snapshot['latest']['records']):,} records arrived in the step to {window['end']}"
    confirmed = sum(rule["status"] == "confirmed" for rule in snapshot["rules"])
    rules = "" if snapshot.get("all_keys") else f", {confirmed} confirmed rule{'s' * (confirmed != 1)}"
    return f"step {snapshot['step']} to {window['end']}, {round(window['records']):,} records{rules}"


def _with_id(event: Message) -> str:
    """`streamefs accept` takes an alert's id."""
    return f"{event['text']} [{event['incident']}]" if event["level"] == "alert" else str(event["text"])


def _printable(text: str) -> str:
    """A record's text must not forge a line of the log, or steer a terminal."""
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)


class State:
    """Renaming the checkpoint into place is the one moment of commitment.

    The checkpoint carries the results since the one before. They are then copied to the history, the outbox
    and the dead-letter file, in a way that can be repeated if the process dies on the way.
    """

    def __init__(self, config: Config, resources: ExitStack) -> None:
        self._config = config
        self._folder = folder = config.state
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            resources.enter_context(FileLock(folder / "lock", timeout=0))
        except Timeout:
            raise InputError(
                f"Another process is using the state folder {folder}. Stop it, or give this one its own."
            ) from None
        except OSError as error:
            raise InputError(f"state: can't use {folder} as a folder: {error.strerror}.") from None
        self.history = History(folder)
        resources.callback(self.history.close)
        found = checkpoints.load(folder)
        if found is None and self.history.mark("published"):
            raise InputError(
                f"{folder} has a history but no {checkpoints.CURRENT}. Restore it, or use a new state folder."
            )
        self.checkpoint = found or Checkpoint()
        if found is None:
            self.history.set_mark(FIRST_RUN, time.time())
        self.outbox = Outbox(config, self.history, _folder_id(folder))

    @property
    def first_run(self) -> datetime | None:
        """When the first run began, as long as the source's old records are being read."""
        began = self.history.mark(FIRST_RUN)
        return None if began is None else datetime.fromtimestamp(began, UTC)

    def end_backlog(self, now: float) -> None:
        """Tell people of what is still open, and from now on of everything."""
        with self.history.transaction():
            self.history.set_mark(FIRST_RUN, None)
            self.outbox.add_overdue(OpenIncidents(self.history), [], now)

    def resume(self, now: float) -> News:
        """Publish what a crash left unpublished, and follow the changes to the configuration."""
        published, last = self.history.mark("published", 0), read_status(self._folder)
        # The history is new, or an older copy. A crash leaves it only one checkpoint behind.
        is_lost = published < self.checkpoint.number and not 0 < published == self.checkpoint.number - 1
        with self.history.transaction():
            if is_lost:
                self.outbox.restore(self.checkpoint.paging)
            self.outbox.fit_sinks()
        # Only the last heartbeat then knows how far each sink had got.
        knows = is_lost and last.checkpoint >= self.checkpoint.number
        news = self.publish(now, last if knows else None)
        with self.history.transaction():
            watched = [None, *self._config.monitors]
            ended = OpenIncidents(self.history).resolutions(
                lambda alert: alert["monitor"] not in watched, "its monitor was removed"
            )
            news.events += self._record([], ended, now).events
        return news

    def commit(self, now: float) -> News:
        """Store the checkpoint, then publish its results."""
        self.checkpoint.number = max(self.checkpoint.number, self.history.mark("published", 0)) + 1
        self.checkpoint.paging = self.outbox.backup()
        checkpoints.save(self.checkpoint, self._folder)
        return self.publish(now)

    def publish(self, now: float, last: ServiceStatus | None = None) -> News:
        """Publish the stored checkpoint's results, unless that was done. `last` tells what sinks have got."""
        checkpoint, news = self.checkpoint, News()
        if checkpoint.number > self.history.mark("published", 0):
            self._write_dead_letters()
            with self.history.transaction():
                news = self._record(checkpoint.snapshots, checkpoint.alerts, now)
                if last:
                    self._drop_delivered(last)
                self.history.set_mark("published", checkpoint.number)
        checkpoint.snapshots, checkpoint.alerts, checkpoint.dead_letters = [], [], []
        return news

    def _drop_delivered(self, last: ServiceStatus) -> None:
        for sink, waiting in last.outbox.items():
            if waiting:
                self.history.drop_before(sink, last.oldest.get(sink))
            else:
                self.history.empty_outbox(sink)

    def _write_dead_letters(self) -> None:
        if letters := self.checkpoint.dead_letters:
            path = self._folder / DEAD_LETTERS
            try:
                append_once(path, "".join(f"{letter}\n" for letter in letters).encode())
            except OSError as error:
                raise InputError(
                    f"Can't write {path}: {error.strerror}. Make room on the disk and start again; "
                    "the checkpoint holds these records."
                ) from error
            log.warning("Set aside %d bad record(s); %s gives the reasons.", len(letters), path)

    def _record(self, snapshots: list[tuple[str, Message]], own_events: list[Message], now: float) -> News:
        """Add results to the history, and those that it lacked to the outbox."""
        news, incidents, unknown = News(), OpenIncidents(self.history), set[str]()

        def add(events: Iterable[Message]) -> None:
            for event in events:
                if self.history.add_event(event, now):
                    news.events.append(event)
                    if event["level"] == "resolved" and incident_of(event) not in incidents.alerts:
                        unknown.add(event["id"])
                    incidents.note(event)

        for monitor, snapshot in snapshots:
            if self.history.add_snapshot(monitor, snapshot, now):
                news.snapshots.append((monitor, snapshot))
                add(events_of(monitor, snapshot))
                add(incidents.missing_from(monitor, snapshot))
        add(own_events)
        for monitor, snapshot in news.snapshots:
            self.outbox.add_snapshot(monitor, snapshot)
        if news.events:
            incidents.save()
            self.outbox.add_events(news.events, now, unknown)
        if incidents.alerts:
            self.outbox.add_overdue(incidents, news.snapshots, now)
        return news


def _folder_id(folder: Path) -> str:
    """A random name for the state folder. It is a file of its own, so that it outlives a lost history."""
    path = folder / "id"
    if not (path.exists() and path.stat().st_size):
        append_once(path, f"{uuid.uuid4().hex}\n".encode())
    return path.read_bytes().decode(errors="replace").strip()
