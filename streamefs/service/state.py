"""The state folder: one process at a time, and results that are published only once they are checkpointed."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

from filelock import FileLock, Timeout

from streamefs.errors import InputError
from streamefs.service import checkpoint as checkpoints
from streamefs.service.checkpoint import Checkpoint
from streamefs.service.config import Config
from streamefs.service.connector import log
from streamefs.service.disk import append_once
from streamefs.service.history import History
from streamefs.service.messages import Message, events_of, snapshot_for, wants

DEAD_LETTERS = "dead-letters.jsonl"


@dataclass
class News:
    """What a checkpoint added to the history."""

    snapshots: list[tuple[str, Message]] = field(default_factory=list)
    events: list[Message] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        """A line for each step, followed by its events; then the alerts about the source."""
        for monitor, snapshot in self.snapshots:
            name = monitor if snapshot["key"] is None else f"{monitor} [{snapshot['key']}]"
            window = snapshot["window"]
            confirmed = sum(rule["status"] == "confirmed" for rule in snapshot["rules"])
            yield _printable(
                f"{name}: step {snapshot['step']} to {window['end']}, {window['records']:,} records, "
                f"{confirmed} confirmed rule{'' if confirmed == 1 else 's'}"
            )
            yield from (_printable(f"  {event['text']}") for event in snapshot["events"])
        yield from (event["text"] for event in self.events if event["monitor"] is None)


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
        names = {route.name for route in config.routes}
        for name, count in self.history.waiting().items():
            if name not in names:
                log.warning(
                    '%d messages wait for the sink "%s", which the configuration no longer has. '
                    'Give a sink name = "%s" to deliver them.',
                    *(count, name, name),
                )

    def commit(self, now: float) -> News:
        """Store the checkpoint, then publish its results."""
        self.checkpoint.number = max(self.checkpoint.number, self.history.mark("published", 0)) + 1
        checkpoints.save(self.checkpoint, self._folder)
        return self.publish(now)

    def publish(self, now: float) -> News:
        """Publish the stored checkpoint's results, unless that was done."""
        checkpoint, news = self.checkpoint, News()
        if checkpoint.number > self.history.mark("published", 0):
            self._write_dead_letters()
            with self.history.transaction():
                for monitor, snapshot in checkpoint.snapshots:
                    self._add_snapshot(monitor, snapshot, now, news)
                for alert in checkpoint.alerts:
                    self._add_event(alert, now, news)
                self.history.set_mark("published", checkpoint.number)
        checkpoint.snapshots, checkpoint.alerts, checkpoint.dead_letters = [], [], []
        return news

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

    def _add_snapshot(self, monitor: str, snapshot: Message, now: float, news: News) -> None:
        if not self.history.add_snapshot(monitor, snapshot, now):
            return
        news.snapshots.append((monitor, snapshot))
        for route in self._config.routes:
            if message := snapshot_for(route, monitor, snapshot, named=len(self._config.monitors) > 1):
                self.history.enqueue(route.name, message)
        for event in events_of(monitor, snapshot):
            self._add_event(event, now, news)

    def _add_event(self, event: Message, now: float, news: News) -> None:
        if self.history.add_event(event, now):
            news.events.append(event)
            for route in self._config.routes:
                if wants(route, event):
                    self.history.enqueue(route.name, event)
