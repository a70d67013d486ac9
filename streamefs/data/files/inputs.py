"""Paths, pipes and file objects, as blocks of unpacked bytes."""

import bz2
import contextlib
import glob
import gzip
import io
import itertools
import lzma
import os
import re
import select
import sys
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamefs.errors import InputError, suggestion

BLOCK_BYTES = 2**21
#: How long a block waits for a slow pipe to fill it, in seconds.
_PATIENCE = 0.25
DAMAGE = (EOFError, OSError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
#: How a packed file starts, and what opens it.
_PACKINGS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]": bz2.open,
    b"\xfd7zX": lzma.open,
    b"[(]\xb5/\xfd": partial(pa.CompressedInputStream, compression="zstd"),
    b'\x04"M\x18': partial(pa.CompressedInputStream, compression="lz4"),
}


@dataclass(frozen=True)
class Block:
    data: bytes
    last: bool = False
    #: A pipe had no more to give for now.
    paused: bool = False


class Input:
    """One input. A file can be opened again and again; a pipe only once."""

    def __init__(self, item: Any) -> None:
        self._item = sys.stdin.buffer if item == "-" else item
        self._start = self.size = 0
        if isinstance(self._item, Path):
            self.name = str(item)
            self.rereadable = self._item.is_file()
            self.size = self._item.stat().st_size if self.rereadable else 0
        else:
            name = "standard input" if item == "-" else getattr(item, "name", None)
            self.name = name if isinstance(name, str) else "the input"
            self.rereadable = item != "-" and item.seekable()
            self._start = item.tell() if self.rereadable else 0

    @contextlib.contextmanager
    def open(self) -> Iterator["OpenInput"]:
        with contextlib.ExitStack() as stack:
            file = self._item
            if isinstance(file, Path):
                try:
                    file = stack.enter_context(file.open("rb"))
                except OSError as error:
                    raise InputError(f"Can't open {self.name}: {error.strerror}.") from None
            size = 0
            if self.rereadable:
                size = file.seek(0, os.SEEK_END)
                file.seek(self._start)
            yield OpenInput(self.name, file, size)


def inputs_of(source: Any) -> list[Input]:
    """The inputs that a path, a pattern such as `logs/*.csv`, "-", a file object or a list of them names."""
    items = source if isinstance(source, list | tuple) else [source]
    if not items:
        raise InputError("No file was given.")
    return [Input(found) for item in items for found in _expand(item)]


def unpacked(path: str | os.PathLike[str]) -> Iterator[bytes]:
    """A file's bytes in blocks, unpacked if it has any packing that `read` knows."""
    with Input(Path(path)).open() as opened:
        yield from (block.data for block in opened.blocks())


def _expand(item: Any) -> list[Any]:
    if isinstance(item, io.StringIO):
        return [io.BytesIO(item.read().encode())]
    if hasattr(item, "read"):
        return [getattr(item, "buffer", item)]
    if not isinstance(item, str | os.PathLike):
        raise InputError(f'Can\'t read from {type(item).__name__}. Pass a path, a binary file or "-".')
    if str(item) == "-":
        return ["-"]
    path = Path(os.path.expanduser(item))
    if os.path.isdir(path):
        # A Parquet data set. Its writers mark what is no data with a leading dot or underscore.
        found = glob.glob("**/*.parquet", root_dir=path, recursive=True)
        parts = [path / name for name in sorted(found, key=_natural) if not re.search(r"(^|[/\\])_", name)]
        if files := [part for part in parts if part.is_file()]:
            return files
        raise InputError(f'{path} is a folder. Name its files, as in "{path / "*.csv"}".')
    if os.path.exists(path):
        return [path]
    if matches := glob.glob(str(path), recursive=True):
        return [Path(match) for match in sorted(matches, key=_natural)]
    nearby = itertools.islice(glob.iglob("*", root_dir=path.parent), 1000)
    hint = suggestion(path.name, nearby)
    raise InputError(f"No file {str(item)[:200]}." + (f" {hint}" if hint.startswith("Did") else ""))


def _natural(path: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path))]


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back."""

    def __init__(self, head: bytes, file: Any) -> None:
        self._head = head
        self._read = getattr(file, "read1", file.read)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return self.readall()
        data, self._head = self._head[:size], self._head[size:]
        return data or self._read(size)


class OpenInput:
    """An open source, unpacked. `head` is its first bytes."""

    def __init__(self, name: str, file: Any, size: int) -> None:
        self.name = name
        self._raw, self._size = file, size
        self._file = file
        self._seekable = size > 0 and file.tell() == 0
        with self._guard():
            self._peek()
            if content := self._unpack():
                self._file, self._seekable = content, False
                self._peek()

    def _peek(self) -> None:
        read, start = getattr(self._file, "read1", self._file.read), b""
        while len(start) < 4 and (more := read(2**16)):
            start += more
        self.head = start[:4]
        if self._seekable:
            self._file.seek(0)
        else:
            self._file = _Rewound(start, self._file)

    def _unpack(self) -> Any:
        for magic, unpack in _PACKINGS.items():
            if re.match(magic, self.head):
                return unpack(_Rewound(b"", self._file))
        return self._member() if self.head == b"PK\x03\x04" else None

    def _member(self) -> Any:
        archive = zipfile.ZipFile(self.whole())
        names = archive.namelist()
        if "[Content_Types].xml" in names or "mimetype" in names:
            return None
        names = [name for name in names if not re.search(r"/$|^__MACOSX/|(^|/)\.", name)]
        if len(names) != 1:
            raise InputError(f"{self.name} holds {len(names)} files. Unpack it and name the ones to read.")
        if archive.getinfo(names[0]).flag_bits & 1:
            raise InputError(f"{self.name} has a password. Unpack it first.")
        return archive.open(names[0])

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except DAMAGE as error:
            raise InputError(f"{self.name} is damaged or cut short: {error}.") from None

    def whole(self) -> Any:
        """The content as a file that can seek, for formats that are not read front to back."""
        if not self._seekable:
            with self._guard():
                self._file, self._seekable = io.BytesIO(self._file.read()), True
        self._file.seek(0)
        return self._file

    def done(self) -> float:
        """The share that has been read; 0 for a pipe."""
        return min(self._raw.tell() / self._size, 1.0) if self._size else 0.0

    def blocks(self) -> Iterator[Block]:
        """Full blocks, or what a slow pipe has given so far."""
        read = getattr(self._file, "read1", self._file.read)
        last = False
        while not last:
            with self._guard():
                parts = [read(BLOCK_BYTES)]
                size, deadline, paused = len(parts[0]), time.monotonic() + _PATIENCE, False
                while parts[-1] and size < BLOCK_BYTES and not (paused := not self._ready(deadline)):
                    parts.append(read(BLOCK_BYTES - size))
                    size += len(parts[-1])
            last = not parts[-1]
            yield Block(b"".join(parts), last, paused)

    def _ready(self, deadline: float) -> bool:
        if self._size or self._seekable:
            return True
        try:
            return bool(select.select([self._raw], [], [], max(deadline - time.monotonic(), 0))[0])
        except (OSError, TypeError, ValueError):
            # Windows can't wait on a pipe. A short read is then the only sign of a pause.
            return False
