"""Telling files apart while rotation moves, packs and empties them."""

import hashlib
import io
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

from streamefs.data.files import unpacked
from streamefs.errors import InputError
from streamefs.service import ConnectorError
from streamefs_connectors.sources.lines import LONGEST_LINE

_SAMPLE = 1024
_PACKED = re.compile(r"\.(?:gz|gzip|bz2|xz|zst|zstd|lz4|zip)$")


@dataclass(frozen=True)
class Place:
    """How far a file was read. The file is known by its content, as names move and inodes are used again."""

    offset: int = 0
    inode: int = 0
    head_size: int = 0
    head: str = ""
    tail: str = ""
    changed: int = 0
    """When the file had last changed, in nanoseconds."""

    @classmethod
    def of(cls, file: BinaryIO, offset: int) -> "Place":
        file.seek(0)
        head_size = min(offset, len(file.readline(LONGEST_LINE)) + _SAMPLE)
        stat = os.fstat(file.fileno())
        head, tail = _digest(file, 0, head_size), _digest(file, offset - _SAMPLE, offset)
        return cls(offset, stat.st_ino, head_size, head, tail, stat.st_mtime_ns)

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
    """Files named as rotation names them, such as a.csv.1, a.csv.2.xz and a-2024-03-31.csv; oldest first."""
    name, stem, suffix = (re.escape(part) for part in (live.name, live.stem, live.suffix))
    stamp = r"[._-](\d[\d_.:T-]*)"
    pattern = re.compile(rf"{name}{stamp}|{stem}{stamp}{suffix}")
    found: dict[str, tuple[int, int, Path]] = {}
    # While a file is being packed both forms exist, and the plain one is whole.
    for path in sorted(live.parent.glob("*"), reverse=True):
        if match := pattern.fullmatch(plain := _PACKED.sub("", path.name)):
            number = match[1] or match[2]
            age = int(number) if number.isdigit() and len(number) < 4 else 0
            found[plain] = (path.stat().st_mtime_ns, -age, path)
    return [path for *_, path in sorted(found.values())]


def namesakes(live: Path) -> list[Path]:
    """Other files that may once have been this one, such as a.csv.old and archive/a.csv.1; newest first."""
    nearby = [*live.parent.glob("*"), *live.parent.glob("*/*")]
    found = [path for path in nearby if path.name.startswith(live.stem) and path != live and path.is_file()]
    return sorted(found, key=lambda path: -path.stat().st_mtime_ns)


def is_packed(path: Path) -> bool:
    return bool(_PACKED.search(path.name))


def opened(path: Path) -> BinaryIO:
    """A file's content, unpacked."""
    return (
        cast(BinaryIO, io.BufferedReader(_Unpacked(path.open("rb"), unpacked(path))))
        if is_packed(path)
        else path.open("rb")
    )


class _Unpacked(io.RawIOBase):
    """Packed files can't go back, so what has been unpacked is kept in a temporary file."""

    def __init__(self, packed: BinaryIO, blocks: Iterator[bytes]) -> None:
        self._packed, self._blocks = packed, blocks
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        self._at = self._size = 0
        self._fault: ConnectorError | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._packed.fileno()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = {os.SEEK_SET: 0, os.SEEK_CUR: self._at}[whence] + offset
        return self._at

    def readinto(self, buffer: Any) -> int:
        self._copy.seek(self._size)
        while self._size <= self._at and (block := self._next_block()) is not None:
            self._size += self._copy.write(block)
        self._copy.seek(self._at)
        count = self._copy.readinto(buffer)
        self._at += count
        return count

    def _next_block(self) -> bytes | None:
        if self._fault is None:
            try:
                return next(self._blocks, None)
            except InputError as error:
                self._fault = ConnectorError(str(error))
        raise self._fault

    def close(self) -> None:
        self._copy.close()
        self._packed.close()
        super().close()
