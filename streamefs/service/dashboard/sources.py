"""The snapshots in a folder, read as they grow: a service's history, or a replay's output."""

import json
import os
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json
from streamefs.service import history

STEPS_KEPT = 2000
_LINES = "snapshots.jsonl"
_FORMAT = 1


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
        self._folder, self._monitor = folder, monitor
        self._after = 0
        self._last: Json | None = None

    def was_replaced(self) -> bool:
        rows = history.read_snapshots(self._folder, self._monitor, self._after - 1)
        return self._last is not None and rows[:1] != [(self._after, self._last)]

    def new(self) -> Iterator[Json]:
        for row, snapshot in history.read_snapshots(self._folder, self._monitor, self._after):
            yield _checked(snapshot, f"Row {row} of the history")
            self._after, self._last = row, snapshot


def _checked(snapshot: object, where: str) -> Json:
    if (
        not isinstance(snapshot, dict)
        or not {"format", "step", "window", "rules", "events"} <= snapshot.keys()
    ):
        raise InputError(f"{where} is not a snapshot. Remove it, or write the file again with replay --out.")
    if snapshot["format"] != _FORMAT:
        raise InputError(f"{where} has format {snapshot['format']}, not {_FORMAT}. Upgrade StreamEFS.")
    return snapshot


class Sources:
    """What a folder and its direct subfolders hold. Requests pick by name from this list, never by path."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        #: How often a source was written anew, after which the same step may hold other rules.
        self.rewrites = 0
        self._lock = threading.Lock()
        self._open: dict[str, tuple[_Lines | _Rows, dict[str | None, deque[Json]]]] = {}

    def names(self) -> list[str]:
        return list(self._find())

    def read(self, name: str) -> dict[str | None, list[Json]]:
        """Each key's latest snapshots. Only what is new since the last call is parsed."""
        found = self._find()
        if name not in found:
            raise InputError(f'Nothing to watch is named "{name}". {suggestion(name, found)}')
        with self._lock:
            if name not in self._open or self._open[name][0].was_replaced():
                self.rewrites += name in self._open
                self._open[name] = found[name], {}
            reader, keys = self._open[name]
            for snapshot in reader.new():
                key = snapshot.get("key")
                if isinstance(reader, _Lines) and snapshot.get("monitor"):
                    # A service's sink writes all its monitors to one file.
                    key = " · ".join(filter(None, [snapshot["monitor"], key]))
                steps = keys.setdefault(key, deque(maxlen=STEPS_KEPT))
                while steps and steps[-1]["step"] >= snapshot["step"]:
                    steps.pop()
                steps.append(snapshot)
            return {key: list(keys[key]) for key in sorted(keys, key=lambda key: key or "")}

    def _find(self) -> dict[str, _Lines | _Rows]:
        inner = (path for path in self.folder.iterdir() if os.path.isdir(path) and path.name[0] != ".")
        folders = [self.folder, *sorted(inner)]
        found: dict[str, _Lines | _Rows] = {}
        for folder in folders:
            if self._holds(folder / history.FILE):
                for monitor in history.monitor_names(folder):
                    name = monitor if folder == self.folder else f"{folder.name}: {monitor}"
                    found[name] = _Rows(folder, monitor)
        for path in (folder / _LINES for folder in folders):
            if self._holds(path):
                found[path.relative_to(self.folder).as_posix()] = _Lines(path)
        return found

    def _holds(self, path: Path) -> bool:
        """Whether this is a file of the folder's own, and no link to one outside it."""
        return os.path.isfile(path) and path.resolve().is_relative_to(self.folder)
