"""The sources of late outcomes, which are read ahead of the records so that none is judged too soon."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from streamefs.alerting import Kind, own_event
from streamefs.errors import InputError
from streamefs.service.checkpoint import Checkpoint
from streamefs.service.config import Config
from streamefs.service.connector import Batch, ConnectorError, Intake, log
from streamefs.service.deadline import TimedSource
from streamefs.service.health import Health
from streamefs.service.outcomes_backlog import packed, unpacked

# Past this, the other monitors wait too, and the records stay in the source.
_MOST_HELD_BYTES = 1 << 30


class OutcomeSources:
    """Each monitor's own, if it has one. Their positions are stored with the monitors, in one checkpoint.

    While one fails, its monitor's records are held in that checkpoint, and the other monitors go on.
    """

    def __init__(self, config: Config, checkpoint: Checkpoint, health: Health, stop: threading.Event) -> None:
        self._config, self._checkpoint, self._health = config, checkpoint, health
        self._sources = {
            name: TimedSource(source, config.call_timeout, stop)
            for name, (source, _) in config.outcomes.items()
        }
        self._retry_at = dict.fromkeys(self._sources, 0.0)
        self._behind = set(self._sources)
        stored = {name: checkpoint.outcomes.get(name, {}) for name in self._sources}
        self._held: dict[str, list[bytes]] = {
            name: list(each.get("held", ())) for name, each in stored.items()
        }
        self._unpacked: dict[str, list[Batch]] = {name: [] for name in self._sources}
        #: When each began to fail, and whether that was told.
        self._outages: dict[str, list[Any] | None] = {
            name: each.get("outage") for name, each in stored.items()
        }

    @property
    def caught_up(self) -> bool:
        """Whether every source had nothing more at the last poll."""
        return not self._behind

    @property
    def ready(self) -> bool:
        """Whether records may be read. They would move a clock past outcomes that are still to be read."""
        return not self.is_full and all(self._health.failures(_part(name)) for name in self.waiting)

    @property
    def is_full(self) -> bool:
        return sum(len(part) for parts in self._held.values() for part in parts) >= _MOST_HELD_BYTES

    @property
    def waiting(self) -> set[str]:
        """The monitors that can take no new record now."""
        return self._behind | {name for name in self._sources if self._held[name] or self._unpacked[name]}

    def hold(self, batch: Batch) -> bool:
        """Keep a batch for the monitors that are waiting. True if there are any, and it has records."""
        waiting = self.waiting if len(batch.records) or batch.refused else ()
        for name in waiting:
            self._unpacked[name].append(batch)
        return bool(waiting and len(batch.records))

    def release(self) -> Iterator[tuple[str, Batch]]:
        """The oldest held batches of the monitors whose outcomes are all in."""
        for name in sorted(self.waiting - self._behind):
            if self._held[name]:
                batches = unpacked(self._held[name].pop(0))
            else:
                batches, self._unpacked[name] = self._unpacked[name], []
            yield from ((name, batch) for batch in batches)

    def watch(self, patience: timedelta, now: float) -> None:
        """Add an alert to the checkpoint when a source has failed for too long, and when it is back."""
        for name in self._sources:
            problem = self._health.problems().get(_part(name))
            since, was_told = self._outages[name] or (now, False)
            if problem:
                is_due = now - since > patience.total_seconds()
                self._outages[name] = [since, was_told or is_due]
                if is_due and not was_told:
                    self._tell(name, "silent", f"can't be read, so that monitor waits: {problem}", since)
            elif name not in self._behind:
                self._outages[name] = None
                if was_told:
                    self._tell(name, "resumed", "can be read again.", since)

    def _tell(self, name: str, kind: Kind, news: str, since: float) -> None:
        stream = self._config.outcomes[name][1]
        source = " ".join(str(stream[key]) for key in ("type", "path", "table", "topic") if stream.get(key))
        event = own_event(
            f"{name}/outcomes-{kind}-{since:.3f}",
            kind,
            f'The source of outcomes of "{name}" ({source}) {news}',
            f"outcomes-{since:.3f}",
            datetime.fromtimestamp(since, UTC).isoformat(timespec="seconds"),
            reason="back" if kind == "resumed" else "source of outcomes",
        )
        self._checkpoint.alerts.append(event | {"monitor": name, "key": None})

    def open(self, intake: Callable[[str], Intake], resources: ExitStack) -> None:
        for name, source in self._sources.items():
            stream, stored = self._config.outcomes[name][1], self._checkpoint.outcomes.get(name)
            # A monitor that has taken no record starts afresh, and so needs its outcomes again.
            stored = stored if self._checkpoint.taken.get(name) else None
            if stored and stored["stream"] != stream:
                log.warning(
                    'The monitor "%s" has another source of outcomes. It is read from its start.', name
                )
            position = stored["position"] if stored and stored["stream"] == stream else None
            source.open(position, replace(intake(name), own=self._config.own, versions=True))
            resources.callback(source.close)

    def poll(self, limit: int) -> Iterator[tuple[str, Batch]]:
        """A batch for each monitor."""
        for name, source in self._sources.items():
            batch = Batch()
            try:
                if time.monotonic() >= self._retry_at[name]:
                    batch = source.poll(limit)
            except (ConnectorError, InputError, OSError) as error:
                self._retry_at[name] = time.monotonic() + self._health.fail(_part(name), error)
            if batch.caught_up or batch.ended or len(batch.records) or batch.refused:
                self._health.recover(_part(name))
            (self._behind.discard if batch.caught_up or batch.ended else self._behind.add)(name)
            yield name, batch

    @property
    def failures(self) -> int:
        """The most polls in a row that have failed for one source."""
        return max((self._health.failures(_part(name)) for name in self._sources), default=0)

    @property
    def problem(self) -> str | None:
        problems = self._health.problems()
        return next(
            (f"{part}: {problems[part]}" for part in map(_part, self._sources) if part in problems), None
        )

    def positions(self) -> dict[str, Any]:
        """For the checkpoint. Those of resting monitors are kept."""
        for name, batches in self._unpacked.items():
            if batches:
                self._held[name].append(packed(batches))
                batches.clear()
        return self._checkpoint.outcomes | {
            name: {
                "stream": self._config.outcomes[name][1],
                "position": source.position(),
                "held": list(self._held[name]),
                "outage": self._outages[name],
            }
            for name, source in self._sources.items()
        }

    def commit(self) -> None:
        for name, source in self._sources.items():
            try:
                source.commit()
            except (ConnectorError, OSError) as error:
                self._health.fail(_part(name), error)


def _part(name: str) -> str:
    return f"outcomes of {name}"
