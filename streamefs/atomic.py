"""Replacing a file so that neither a reader nor a crash ever finds half of it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4


def write_atomically(
    path: Path, data: bytes, *, draft: Path | None = None, backup: Path | None = None
) -> None:
    """Replace a file only once all of its successor is on the disk.

    A folder's only writer can name the `draft`, so that crashes leave one at most. The old file is moved to
    `backup`, if that is given.
    """
    draft = draft or path.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if backup and path.exists():
            path.replace(backup)
        draft.replace(path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Make a new or renamed file's name durable. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
