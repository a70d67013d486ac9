"""Writes that survive a crash."""

import os
from pathlib import Path

from streamefs.atomic import sync_folder


def append_once(path: Path, lines: bytes) -> None:
    """Append whole lines. Repeating the call after a crash finishes the job and doubles nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - len(lines) - 1))
        tail = file.read(min(size, len(lines) + 1))
        if size <= len(lines):
            tail = b"\n" + tail
        file.write(_remainder(tail, lines))
        file.flush()
        os.fsync(file.fileno())
    if size == 0:
        sync_folder(path.parent)


def _remainder(tail: bytes, lines: bytes) -> bytes:
    """What is left to write, given that an earlier try would have begun after a line break in `tail`."""
    view = memoryview(tail)
    start = tail.find(b"\n") + 1
    while start:
        if lines.startswith(view[start:]):
            return lines[len(tail) - start :]
        start = tail.find(b"\n", start) + 1
    return b"\n" + lines
