"""The checkpoint: monitors, the source's position and unpublished results, in one file, replaced whole.

The file is a zip archive of `checkpoint.json` and one member a monitor. Its checksums show any damage.
The monitors' records, and any bytes in a position, are parts in a database beside it, each written once.
A checkpoint's parts are there before it is, and stay until neither it nor the one after it is kept, so a
kill at any moment loses nothing.
"""

import io
import json
import sqlite3
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamefs.atomic import write_atomically
from streamefs.errors import InputError
from streamefs.service.connector import log
from streamefs.stream.checkpoint import name_of, parts_named
from streamefs.stream.checkpoint.migrations.snapshots import upgraded_manifest

FORMAT = 2
CURRENT = "checkpoint.zip"
PREVIOUS = "checkpoint.previous.zip"
PARTS = "checkpoint.parts.sqlite"
DAMAGED = "checkpoint.damaged"
_UNFINISHED = "checkpoint.unfinished"
_MANIFEST = "checkpoint.json"
# In the manifest, an object with this key stands for the bytes of the part that it names.
_PART = "\0part"


@dataclass
class Checkpoint:
    number: int = 0
    stream: dict[str, Any] = field(default_factory=dict)
    position: Any = None
    monitors: dict[str, bytes] = field(default_factory=dict)
    active: list[str] = field(default_factory=list)
    """The monitors of the last configuration. The others rest, in case they come back."""
    taken: dict[str, int] = field(default_factory=dict)
    """How many records each monitor has accepted."""
    records: int = 0
    dead_letter_count: int = 0
    heard: float | None = None
    """When the source last gave a usable record, or was first opened."""
    silent: bool = False
    snapshots: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    alerts: list[dict[str, Any]] = field(default_factory=list)
    dead_letters: list[str] = field(default_factory=list)
    outcomes: dict[str, Any] = field(default_factory=dict)
    """By monitor, its source of late outcomes and the position in that."""
    paging: dict[str, Any] = field(default_factory=dict)
    """The open incidents and waiting pages before this checkpoint's results, in case the history is lost."""
    parts: dict[str, bytes] = field(default_factory=dict)
    """The monitors' parts by name. Those on the disk are emptied, once the monitors have been restored."""
    stored: set[str] = field(default_factory=set)
    """The parts of the checkpoint that is on the disk."""
    names: dict[bytes, str] = field(default_factory=dict)
    """Those of them that the manifest holds, so that none is hashed twice."""

    def forget_stored_parts(self) -> None:
        self.parts = dict.fromkeys(self.stored, b"")


_FIELDS = [name for name in vars(Checkpoint()) if name not in ("parts", "stored", "names")]


class _DamagedError(Exception):
    pass


def save(checkpoint: Checkpoint, folder: Path) -> None:
    """Replace the checkpoint, and keep the one before it. A failure leaves the last one as it was."""
    manifest = {name: getattr(checkpoint, name) for name in _FIELDS}
    manifest |= {"format": FORMAT, "monitors": list(checkpoint.monitors)}
    names: dict[bytes, str] = {}

    def as_part(value: Any) -> dict[str, str]:
        if not isinstance(value, bytes):
            raise TypeError(f"A position can't hold a {type(value).__name__}.")
        names[value] = name = checkpoint.names.get(value) or name_of(value)
        checkpoint.parts[name] = value
        return {_PART: name}

    text = json.dumps(manifest, default=as_part)
    named = _parts_of(checkpoint.monitors.values()) | set(names.values())
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(_MANIFEST, text)
        for number, state in enumerate(checkpoint.monitors.values()):
            archive.writestr(f"monitor-{number}", state)
    try:
        if new := named - checkpoint.stored:
            _add_parts(folder, {name: checkpoint.parts[name] for name in sorted(new)})
        write_atomically(
            folder / CURRENT, packed.getvalue(), draft=folder / _UNFINISHED, backup=folder / PREVIOUS
        )
        if (folder / PARTS).exists():
            _keep_parts(folder, named | checkpoint.stored)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(
            f"Can't write a checkpoint in {folder}: {cause}. The last checkpoint is intact. "
            "Make room on the disk and start again, and the service goes on from there."
        ) from error
    checkpoint.stored, checkpoint.names = named, names
    checkpoint.forget_stored_parts()


def _parts_of(monitors: Iterable[bytes]) -> set[str]:
    return {name for state in monitors for name in parts_named(state)}


def _database(folder: Path) -> sqlite3.Connection:
    database = sqlite3.connect(folder / PARTS)
    # A part has megabytes, which large pages take twice as fast. An older file keeps its size of page.
    database.execute("PRAGMA page_size = 65536")
    # Some builds overwrite what they delete, which would write every record twice more.
    database.execute("PRAGMA secure_delete = OFF")
    database.execute("CREATE TABLE IF NOT EXISTS parts (name TEXT PRIMARY KEY, content BLOB NOT NULL)")
    return database


def _add_parts(folder: Path, parts: dict[str, bytes]) -> None:
    with closing(_database(folder)) as database, database:
        database.executemany("INSERT OR REPLACE INTO parts VALUES (?, ?)", parts.items())


def _keep_parts(folder: Path, names: set[str]) -> None:
    with closing(_database(folder)) as database, database:
        unused = [row for row in database.execute("SELECT name FROM parts").fetchall() if row[0] not in names]
        database.executemany("DELETE FROM parts WHERE name = ?", unused)


def _read_parts(folder: Path, names: set[str]) -> dict[str, bytes]:
    if not names:
        return {}
    if not (folder / PARTS).exists():
        raise ValueError(f"{PARTS} is missing")
    with closing(_database(folder)) as database:
        query = "SELECT content FROM parts WHERE name = ?"
        parts = {name: row[0] for name in names for row in database.execute(query, [name])}
    if any(name not in parts or name_of(parts[name]) != name for name in names):
        raise ValueError(f"some of its records in {PARTS} are missing or changed")
    return parts


def load(folder: Path) -> Checkpoint | None:
    """The newest checkpoint that is whole, or None if none was ever written."""
    damage = []
    for path in (folder / CURRENT, folder / PREVIOUS):
        try:
            checkpoint = _read(path)
        except FileNotFoundError:
            continue
        except _DamagedError as error:
            damage.append(f"The checkpoint {path} is truncated or damaged ({error}).")
            continue
        if damage:
            (folder / CURRENT).replace(folder / DAMAGED)
            log.error(
                "%s Going on from the one before it. What the source still holds is read again, "
                "and no snapshot is sent twice. The damaged file is kept as %s.",
                *(damage[0], DAMAGED),
            )
        return checkpoint
    if damage:
        raise InputError(f"{' '.join(damage)} Restore the state folder, or use a new one to start afresh.")
    return None


def peek(folder: Path) -> Checkpoint | None:
    """The newest checkpoint, if it can be read just now. This changes nothing."""
    try:
        return _read(folder / CURRENT)
    except (FileNotFoundError, _DamagedError):
        return None


def _read(path: Path) -> Checkpoint:
    held: set[str] = set()

    def with_bytes(value: dict[str, Any]) -> Any:
        if _PART not in value:
            return value
        held.add(name := value[_PART])
        return _read_parts(path.parent, {name})[name]

    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(archive.read(_MANIFEST), object_hook=with_bytes)
                found = manifest.pop("format")
                if found <= FORMAT:
                    manifest = upgraded_manifest(manifest, found)
                    if odd := manifest.keys() ^ set(_FIELDS):
                        raise ValueError(f"unknown or missing fields: {', '.join(sorted(odd))}")
                    names = enumerate(manifest["monitors"])
                    manifest["monitors"] = {name: archive.read(f"monitor-{n}") for n, name in names}
                    stored = _parts_of(manifest["monitors"].values())
                    parts = _read_parts(path.parent, stored)
                    return Checkpoint(**manifest, parts=parts, stored=stored | held)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            ValueError,
            OSError,
            RuntimeError,
            TypeError,
            InputError,
            sqlite3.Error,
        ) as error:
            raise _DamagedError(error) from error
    raise InputError(f"{path} has format {found}, and this release reads up to {FORMAT}. Upgrade StreamEFS.")
