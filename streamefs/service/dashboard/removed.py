"""The monitors that a service no longer runs. Its history goes on listing what they last had open."""

import json
import zipfile
from functools import lru_cache
from pathlib import Path

from streamefs.alerting import resolution
from streamefs.arrays import Json
from streamefs.service.dashboard.series import Steps

_MANIFEST = "checkpoint.json"
_CHECKPOINTS_CACHED = 64


def is_removed(checkpoint: Path, monitor: str) -> bool:
    """By a service's last checkpoint. One that can't be read closes nothing."""
    try:
        written = checkpoint.stat()
        return monitor not in _configured(checkpoint, (written.st_mtime_ns, written.st_ino, written.st_size))
    except (OSError, zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError):
        return False


@lru_cache(_CHECKPOINTS_CACHED)
def _configured(checkpoint: Path, version: object) -> frozenset[str]:
    """Only the manifest is read, as the whole checkpoint holds every window's records."""
    with zipfile.ZipFile(checkpoint) as archive:
        return frozenset(json.loads(archive.read(_MANIFEST))["active"])


def closings(steps: Steps) -> list[Json]:
    """An end for each incident of a removed monitor's key. The service ends only those that alerted."""
    entries = (entry for own in steps.kinds for entry in (own.latest[-1].notable or {}).get("incidents", ()))
    return [resolution(entry | {"incident": entry["id"]}, "its monitor was removed") for entry in entries]
