"""Paths, pipes and file objects, as blocks of unpacked bytes."""

import bz2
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
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamefs.errors import InputError, suggestion

BLOCK_BYTES = 2**21
#: How long a block waits for a slow pipe to fill it, in seconds.
_PATIENCE = 0.25
_DAMAGE = (EOFError, OSError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
#: How a packed file starts, and what opens it.
_PACKINGS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]": bz2.open,
    b"\xfd7zX": lzma.open,
    b"[(]\xb5/\xfd": partial(pa.CompressedInputStream, compression="zstd"),
    b'\x04"M\x18': partial(pa.CompressedInputStream, compression="lz4"),
}


class Input:
    """One input. A file can be opened again and again; a pipe only once."""

    def __init__(self, item: Any) -> None:
        self._item = sys.stdin.buffer if item == "-" else item
        is_path = isinstance(item, Path)
        name = str(item) if is_path else "standard input" if item == "-" else getattr(item, "name", None)
        self.name = name if isinstance(name, str) else "the input"
        self.rereadable = item != "-" and (item.is_file() if is_path else item.seekable())
        self._start = item.tell() if self.rereadable and not is_path else 0
        #: In bytes; 0 for a pipe.
        self.size = self.rereadable and (item.stat().st_size if is_path else item.seek(0, os.SEEK_END))

    @contextmanager
    def open(self) -> Iterator[None]:
        """Start at the beginning. Within this, `head` is the first bytes, unpacked."""
        with self.guard("can't be opened"):
            file = self._item.open("rb") if isinstance(self._item, Path) else nullcontext(self._item)
        with file as self._raw:
            with self.guard():
                if self.rereadable:
                    self._raw.seek(self._start)
                self._enter(self._raw, seekable=self.size > 0 and not self._start)
                if content := self._unpack():
                    self._enter(content, seekable=False)
            yield

    def _enter(self, file: Any, seekable: bool) -> None:
        # A pipe gives all that it has, as `_ready` can't see what waits in a buffer.
        self._stream, self._whole = _Peeked(file, 4 if self.size else 2**16), file if seekable else None
        self.head = self._stream.head

    def _unpack(self) -> Any:
        for magic, unpack in _PACKINGS.items():
            if re.match(magic, self.head):
                return unpack(self._stream)
        if self.head != b"PK\x03\x04":
            return None
        archive = zipfile.ZipFile(self.whole())
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            return None  # A workbook.
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", name)]
        if len(names) != 1:
            raise InputError(f"{self.name} holds {len(names)} files. Unpack it and name the ones to read.")
        if archive.getinfo(names[0]).flag_bits & 1:
            raise InputError(f"{self.name} has a password. Unpack it first.")
        return archive.open(names[0])

    @contextmanager
    def guard(self, fault: str = "is damaged or cut short", own: type[Exception] = OSError) -> Iterator[None]:
        """Turn a library's complaint about the content into an `InputError`."""
        try:
            yield
        except InputError:
            raise
        except (*_DAMAGE, own) as error:
            raise InputError(f"{self.name} {fault} ({error}).") from None

    def whole(self) -> Any:
        """The content as a file that can seek, for formats that are not read front to back."""
        with self.guard():
            self._whole = self._whole or io.BytesIO(self._stream.read())
        self._whole.seek(0)
        return self._whole

    def done(self) -> float:
        """The share that has been read; 0 for a pipe."""
        return min(self._raw.tell() / self.size, 1.0) if self.size else 0.0

    def blocks(self) -> Iterator[tuple[bytes, bool, bool]]:
        """Each block, whether it is the last, and whether a slow pipe had no more to give for now."""
        last = False
        while not last:
            with self.guard():
                parts = [self._stream.read(BLOCK_BYTES)]
                size, deadline, paused = len(parts[0]), time.monotonic() + _PATIENCE, False
                while parts[-1] and size < BLOCK_BYTES and not (paused := not self._ready(deadline)):
                    parts.append(self._stream.read(BLOCK_BYTES - size))
                    size += len(parts[-1])
            last = not parts[-1]
            yield b"".join(parts), last, paused

    def _ready(self, deadline: float) -> bool:
        try:
            patience = max(deadline - time.monotonic(), 0)
            return bool(self.size or select.select([self._raw], [], [], patience)[0])
        except (OSError, TypeError, ValueError):
            # Windows can't wait on a pipe. A short read is then the only sign of a pause.
            return False


class _Peeked(io.RawIOBase):
    """A stream whose first four bytes are known as `head`, and are still to be read."""

    def __init__(self, file: Any, size: int) -> None:
        self._read, self._start = getattr(file, "read1", file.read), b""
        while len(self._start) < 4 and (more := self._read(size)):
            self._start += more
        self.head = self._start[:4]

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return self.readall()
        data, self._start = self._start[:size], self._start[size:]
        return data or self._read(size)


def inputs_of(source: Any) -> list[Input]:
    """The inputs that a path, a pattern such as `logs/*.csv`, "-", a file object or a list of them names."""
    items = source if isinstance(source, list | tuple) else [source]
    if not items:
        raise InputError("No file was given.")
    return [Input(found) for item in items for found in _expand(item)]


def unpacked(path: str | os.PathLike[str]) -> Iterator[bytes]:
    """A file's bytes in blocks, unpacked if it has any packing that `read` knows."""
    with (source := Input(Path(path))).open():
        yield from (data for data, _, _ in source.blocks())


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
