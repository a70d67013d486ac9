"""The sources of late outcomes, which are read ahead of the records so that none is judged too soon."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from streamefs.service.checkpoint import Checkpoint
from streamefs.service.config import Config
from streamefs.service.connector import Batch, ConnectorError, Intake, log
from streamefs.service.deadline import TimedSource
from streamefs.service.health import Health


class OutcomeSources:
    """Each monitor's own, if it has one. Their positions are stored with the monitors, in one checkpoint."""

    def __init__(self, config: Config, checkpoint: Checkpoint, health: Health, stop: threading.Event) -> None:
        self._config, self._checkpoint, self._health = config, checkpoint, health
        self._sources = {
            name: TimedSource(source, config.call_timeout, stop)
            for name, (source, _) in config.outcomes.items()
        }
        self._retry_at = dict.fromkeys(self._sources, 0.0)
        #: Whether every source had nothing more at the last poll.
        self.caught_up = not self._sources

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
        self.caught_up = True
        for name, source in self._sources.items():
            batch = Batch()
            try:
                if time.monotonic() >= self._retry_at[name]:
                    batch = source.poll(limit)
            except (ConnectorError, OSError) as error:
                self._retry_at[name] = time.monotonic() + self._health.fail(_part(name), error)
            if batch.caught_up or batch.ended or len(batch.records) or batch.refused:
                self._health.recover(_part(name))
            self.caught_up &= batch.caught_up or batch.ended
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
        return self._checkpoint.outcomes | {
            name: {"stream": self._config.outcomes[name][1], "position": source.position()}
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
