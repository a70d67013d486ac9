"""The checkpoint: monitors, the source's position and unpublished results, in one file, replaced whole.

The file is a zip archive of `checkpoint.json` and one member a monitor. Its checksums show any damage.
"""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamefs.atomic import write_atomically
from streamefs.errors import InputError
from streamefs.service.connector import log

FORMAT = 1
CURRENT = "checkpoint.zip"
PREVIOUS = "checkpoint.previous.zip"
DAMAGED = "checkpoint.damaged"
_UNFINISHED = "checkpoint.unfinished"
_MANIFEST = "checkpoint.json"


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


class _DamagedError(Exception):
    pass


def save(checkpoint: Checkpoint, folder: Path) -> None:
    """Replace the checkpoint, and keep the one before it. A failure leaves the last one as it was."""
    manifest = vars(checkpoint) | {"format": FORMAT, "monitors": list(checkpoint.monitors)}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for number, state in enumerate(checkpoint.monitors.values()):
            archive.writestr(f"monitor-{number}", state)
    try:
        write_atomically(
            folder / CURRENT, packed.getvalue(), draft=folder / _UNFINISHED, backup=folder / PREVIOUS
        )
    except OSError as error:
        raise InputError(
            f"Can't write a checkpoint in {folder}: {error.strerror}. The last checkpoint is intact. "
            "Make room on the disk and start again, and the service goes on from there."
        ) from error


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


def _read(path: Path) -> Checkpoint:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(archive.read(_MANIFEST))
                found = manifest.pop("format")
                if found == FORMAT:
                    names = enumerate(manifest["monitors"])
                    manifest["monitors"] = {name: archive.read(f"monitor-{n}") for n, name in names}
                    return Checkpoint(**manifest)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            ValueError,
            OSError,
            RuntimeError,
        ) as error:
            raise _DamagedError(error) from error
    raise InputError(f"{path} has format {found}, and this release reads up to {FORMAT}. Upgrade StreamEFS.")
