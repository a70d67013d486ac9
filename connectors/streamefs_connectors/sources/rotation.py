"""Telling files apart while rotation moves, packs and empties them."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from streamefs_connectors.sources.lines import LONGEST_LINE

_SAMPLE = 1024


@dataclass(frozen=True)
class Place:
    """How far a file was read. The file is known by its content, as names move and inodes are used again."""

    offset: int = 0
    inode: int = 0
    head_size: int = 0
    head: str = ""
    tail: str = ""

    @classmethod
    def of(cls, file: BinaryIO, offset: int) -> "Place":
        file.seek(0)
        head_size = min(offset, len(file.readline(LONGEST_LINE)) + _SAMPLE)
        inode = os.fstat(file.fileno()).st_ino
        return cls(
            offset, inode, head_size, _digest(file, 0, head_size), _digest(file, offset - _SAMPLE, offset)
        )

    def starts(self, file: BinaryIO) -> bool:
        return not self.offset or _digest(file, 0, self.head_size) == self.head

    def is_in(self, file: BinaryIO) -> bool:
        return not self.offset or (
            self.starts(file) and _digest(file, self.offset - _SAMPLE, self.offset) == self.tail
        )


def _digest(file: BinaryIO, start: int, end: int) -> str:
    start = file.seek(max(0, start))
    return hashlib.blake2b(file.read(end - start), digest_size=8).hexdigest()


def rotated(live: Path) -> list[Path]:
    """Files named as rotation names them, such as a.csv.1, a.csv.2.gz and a-2024-03-31.csv; oldest first."""
    name, stem, suffix = (re.escape(part) for part in (live.name, live.stem, live.suffix))
    stamp = r"[._-](\d[\d_.:T-]*)"
    pattern = re.compile(rf"(?:{name}{stamp}|{stem}{stamp}{suffix})(?:\.gz)?")
    found = []
    for path in live.parent.glob("*"):
        if match := pattern.fullmatch(path.name):
            number = match[1] or match[2]
            age = int(number) if number.isdigit() and len(number) < 4 else 0
            found.append((path.stat().st_mtime_ns, -age, path))
    return [path for *_, path in sorted(found)]
