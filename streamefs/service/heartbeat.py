"""The heartbeat file, from which another process can tell how the service is doing."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from streamefs.errors import InputError
from streamefs.service.health import Health

FILE = "heartbeat.json"
BEAT_SECONDS = 2.0
# Ten beats in a row are not missed by a machine that is merely busy.
_DEAD_AFTER_SECONDS = 10 * BEAT_SECONDS

ServiceState = Literal["running", "stalled", "dead", "stopped", "unknown"]


@dataclass(frozen=True)
class ServiceStatus:
    """How the service is doing. Times are seconds since 1970, by the clock of the service's machine."""

    state: ServiceState = "unknown"
    """`stalled`: the process lives, but its main loop is stuck. `dead`: the process was killed or is frozen.
    `stopped`: it ended in order, or with an error that `problems` gives. `unknown`: it left no heartbeat."""
    written: float | None = None
    """When this was noted."""
    heartbeat: float | None = None
    """When the main loop last came round."""
    once: bool = False
    """It was started with `--once`, so `stopped` is its usual state."""
    last_record: float | None = None
    """When the last usable record arrived."""
    source_silent: bool = False
    silent: list[dict[str, Any]] = field(default_factory=list)
    """The monitors and keys that can't see: `monitor`, `key`, and their incident's `id`, `text`, `since`."""
    problems: dict[str, str] = field(default_factory=dict)
    """Everything that is wrong, by part, the silences included."""
    records: int = 0
    dead_letters: int = 0
    outbox: dict[str, int] = field(default_factory=dict)
    """The messages that wait, by sink."""
    checkpoint: int = 0
    """The number of the last checkpoint whose messages had been put in the outbox."""
    oldest: dict[str, str | None] = field(default_factory=dict)
    """By sink, the id of the oldest message that waits."""

    @property
    def healthy(self) -> bool:
        return self.state == "running" and not self.problems


_JSON = TypeAdapter(ServiceStatus)


def read_status(state_dir: str | Path, now: float | None = None) -> ServiceStatus:
    """How the service of a state folder is doing. Safe while it runs, and needs no write access."""
    path = Path(state_dir) / FILE
    try:
        status = _JSON.validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):  # A power cut may leave it empty.
        return ServiceStatus()
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    age = (time.time() if now is None else now) - (status.written or 0)
    if status.state != "stopped" and age > _DEAD_AFTER_SECONDS:
        return replace(status, state="dead")
    return status


class Heartbeat:
    """Writes the status from a thread of its own, so that a stuck main loop is told from a dead process."""

    def __init__(self, folder: Path, status: Callable[[], ServiceStatus], health: Health) -> None:
        self._path, self._status, self._health = folder / FILE, status, health
        self._stopping = threading.Event()
        self._write()
        self._thread = threading.Thread(target=self._work, name="heartbeat", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._write(state="stopped")

    def _work(self) -> None:
        while not self._stopping.wait(BEAT_SECONDS):
            self._write()

    def _write(self, **changes: Any) -> None:
        unfinished = self._path.with_suffix(".unfinished")
        try:
            unfinished.write_bytes(_JSON.dump_json(replace(self._status(), **changes)))
            unfinished.replace(self._path)
        except (InputError, OSError) as error:
            self._health.fail("heartbeat", error)
        else:
            self._health.recover("heartbeat")
