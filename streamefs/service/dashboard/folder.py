"""The snapshots in a folder, read as they grow: a service's history, or a replay's output."""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json
from streamefs.service import checkpoint, history
from streamefs.service.dashboard import removed
from streamefs.service.dashboard.series import GrowingSteps, Steps
from streamefs.stream.checkpoint.migrations.snapshots import upgraded

_LINES = "snapshots.jsonl"
_NEWEST_FORMAT = 2
_ROWS_AT_ONCE = 500


class _Lines:
    """A file of one snapshot a line, which another process may append to or write anew."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = self._count = 0
        self._last = b""

    def was_replaced(self) -> bool:
        with self._path.open("rb") as file:
            file.seek(self._offset - len(self._last))
            return file.read(len(self._last)) != self._last

    def new(self) -> Iterator[Json]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if line.strip():
                    try:
                        snapshot = json.loads(line)
                    except ValueError:
                        if not line.endswith(b"\n"):
                            return  # Its writer is not done with it.
                        snapshot = None
                    yield _checked(snapshot, f"Line {self._count + 1:,} of {self._path.name}")
                self._offset, self._last = self._offset + len(line), line
                self._count += line.endswith(b"\n")


class _Rows:
    """One monitor in a service's history."""

    def __init__(self, folder: Path, monitor: str) -> None:
        self.folder, self.monitor = folder, monitor
        self._after = 0
        self._last: Json | None = None

    def was_replaced(self) -> bool:
        rows = history.read_snapshots(self.folder, self.monitor, self._after - 1, limit=1)
        return self._last is not None and rows != [(self._after, self._last)]

    def new(self) -> Iterator[Json]:
        while rows := history.read_snapshots(self.folder, self.monitor, self._after, limit=_ROWS_AT_ONCE):
            for row, snapshot in rows:
                yield _checked(snapshot, f"Row {row} of the history")
                self._after, self._last = row, snapshot


class _Window(BaseModel):
    start: int | datetime
    end: int | datetime
    records: float


class _Rule(BaseModel):
    outcome: str = Field(alias="class")
    status: str


class _Event(BaseModel):
    kind: str
    text: str


class _Snapshot(BaseModel):
    """What the overview reads of every monitor. It is checked, so that a damaged one fails alone."""

    step: int
    key: str | None = None
    window: _Window
    rules: list[_Rule]
    events: list[_Event]


def _checked(snapshot: Any, where: str) -> Json:
    try:
        if snapshot["format"] > _NEWEST_FORMAT:
            raise InputError(
                f"{where} has format {snapshot['format']}, which needs a newer StreamEFS. Upgrade."
            )
        _Snapshot.model_validate(snapshot)
    except (ValidationError, KeyError, TypeError):
        advice = "Remove it, or write the file again with replay --out."
        raise InputError(f"{where} is not a snapshot. {advice}") from None
    return upgraded(snapshot)


@dataclass
class Listing:
    """What a folder holds now."""

    monitors: dict[str, _Lines | _Rows] = field(default_factory=dict)
    #: The state folders, by name; the served folder's own is "".
    services: dict[str, Path] = field(default_factory=dict)
    #: What is wrong with each that can't be listed.
    faults: dict[str, str] = field(default_factory=dict)

    @property
    def origins(self) -> dict[str, tuple[Path, str]]:
        """For each monitor of a service, its state folder and its name there."""
        rows = {name: reader for name, reader in self.monitors.items() if isinstance(reader, _Rows)}
        return {name: (reader.folder, reader.monitor) for name, reader in rows.items()}

    def full_name(self, monitor: str) -> str:
        """A monitor's name with its subfolder, which the links in a service's messages leave out."""
        names = [name for name, (_, own) in self.origins.items() if own == monitor]
        if monitor not in self.monitors and len(names) > 1:
            raise InputError(f'Several services have a monitor "{monitor}": {", ".join(names)}.')
        return monitor if monitor in self.monitors or not names else names[0]


class SnapshotFolder:
    """What a folder and its direct subfolders hold. Requests pick by name from this list, never by path."""

    def __init__(self, folder: Path) -> None:
        self.path = folder.resolve()
        #: How often a file or history was written anew, after which the same step may hold other rules.
        self.rewrites = 0
        self._lock = threading.Lock()
        self._open: dict[str, tuple[_Lines | _Rows, dict[str, GrowingSteps]]] = {}

    def listing(self) -> Listing:
        try:
            inner = sorted(
                path for path in self.path.iterdir() if os.path.isdir(path) and path.name[0] != "."
            )
        except OSError as error:
            raise InputError(f"Can't read the folder {self.path}: {error.strerror}. Was it moved?") from None
        found, folders = Listing(), {"": self.path} | {path.name: path for path in inner}
        for name, folder in folders.items():
            if self.holds(folder / history.FILE):
                found.services[name] = folder
                try:
                    for monitor in history.monitor_names(folder):
                        found.monitors[f"{name}: {monitor}" if name else monitor] = _Rows(folder, monitor)
                except InputError as error:
                    found.faults[folder.name] = str(error)
        for path in (folder / _LINES for folder in folders.values()):
            if self.holds(path):
                found.monitors[path.relative_to(self.path).as_posix()] = _Lines(path)
        return found

    def holds(self, path: Path) -> bool:
        """Whether this is a file of the folder's own, and no link to one outside it."""
        return os.path.isfile(path) and path.resolve().is_relative_to(self.path)

    def keys(self, name: str, listing: Listing) -> dict[str, Steps]:
        """Each key's steps, in which an incident that the service has closed or dropped is over."""
        keys, closings = self._read(name, listing), defaultdict(list)
        if name not in listing.origins:
            return keys
        folder, monitor = listing.origins[name]
        for closing in history.read_closings(folder, monitor):
            closings[closing.get("key") or ""].append(closing)
        if self.holds(stored := folder / checkpoint.CURRENT) and removed.is_removed(stored, monitor):
            for key, steps in keys.items():
                closings[key] += removed.closings(steps)
        return keys | {key: keys[key].closed_by(own) for key, own in closings.items() if own and key in keys}

    def _read(self, name: str, listing: Listing) -> dict[str, Steps]:
        if name not in listing.monitors:
            advice = " ".join(listing.faults.values()) or suggestion(name, listing.monitors)
            raise InputError(f'Nothing to watch is named "{name}". {advice}')
        with self._lock:
            try:
                keys = self._updated(name, listing.monitors[name])
            except OSError as error:
                raise InputError(f"Can't read {name}: {error.strerror}.") from None
            except json.JSONDecodeError:
                raise InputError(f"The history of {name} holds a damaged snapshot.") from None
            return {key: keys[key].frozen() for key in sorted(keys)}

    def _updated(self, name: str, unread: _Lines | _Rows) -> dict[str, GrowingSteps]:
        """Only what is new since the last call is parsed."""
        if name not in self._open or self._open[name][0].was_replaced():
            self.rewrites += name in self._open
            self._open[name] = unread, {}
        reader, keys = self._open[name]
        for snapshot in reader.new():
            # A service's sink writes all its monitors to one file.
            monitor = snapshot.get("monitor", "") if isinstance(reader, _Lines) else ""
            key = " · ".join(filter(None, [monitor, snapshot.get("key")]))
            if key not in keys:
                keys[key] = GrowingSteps(monitor, is_timed=isinstance(snapshot["window"]["end"], str))
            keys[key].add(snapshot, len(keys))
        return keys
