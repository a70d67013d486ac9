"""Follows a text file as it grows, and through its rotations."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from streamefs.data.files import ReadOptions
from streamefs.service import Batch, ConnectorError, log
from streamefs_connectors import migrations
from streamefs_connectors.sources.lines import FIRST_PIECE, LONGEST_LINE, Lines
from streamefs_connectors.sources.marks import Marks, marks_of, times_of
from streamefs_connectors.sources.memory import Id, Memory
from streamefs_connectors.sources.rotation import Place, is_packed, namesakes, opened, rotated

# The reader's state holds this name, and the real one may come from the environment.
_NAME = "the file"
#: What the memory calls the file.
KNOWN_AS = "file"
# A file is no log if so many records, over more than a minute, have less than this rank correlation between
# time and line number.
_ORDER_RECORDS, _ORDER_MICROSECONDS, _ORDER_CORRELATION = 100, 60_000_000, 0.8


class UnorderedError(Exception):
    """The file is no log: its records are newest first, or in no order of time."""


class Tail:
    def __init__(self, path: Path, options: ReadOptions, key: Id, position: Any) -> None:
        """A position that holds only a `memory` starts at the file's beginning."""
        self._path, self._options = path, options
        self._lines = Lines(_NAME, options, position.get("lines"))
        position = migrations.of_tail(position, KNOWN_AS, self._marks_of)
        self._place = Place(**position.get("place", {}))
        self.memory = Memory(key, options.time, position["memory"])
        self._file: BinaryIO | None = None
        self._opened, self._opened_changed = path, 0
        # The first piece is large, so it is handed on in parts. After a restart it is read again.
        self._given: int | None = position.get("given")
        self._first: Batch | None = None
        self.unfinished = 0
        """The bytes at the file's end that are not yet a whole record."""

    def position(self) -> Any:
        position = {"place": vars(self._place), "lines": self._lines.state(), "given": self._given}
        return position | {"memory": self.memory.state()} if self._place.inode or self.memory else None

    def _marks_of(self, lines: bytes) -> Marks:
        frames = self._lines.preview(io.BytesIO(lines), new_file=False)
        return marks_of(next(frames, pd.DataFrame()), self._options.time, [])

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def recognises(self) -> bool:
        """Whether the path, which is a new one, leads to records that were read before."""
        with opened(self._path) as file:
            if self._place.offset and self._place.is_in(file):
                return True
        return any(map(self._holds_place, rotated(self._path)))

    def poll(self, limit: int) -> Batch:
        try:
            if self._file and not self._is_current(self._file):
                self.close()
            if not self._file and not self._find():
                return Batch(caught_up=not self._path.stat().st_size)
            return self.memory.sift(
                self._read_on(limit) if self._given is None else self._part_of_first(limit)
            )
        except ConnectorError:
            self.close()  # The next poll looks at the files afresh.
            raise

    def _is_current(self, file: BinaryIO) -> bool:
        if is_packed(self._opened) and os.fstat(file.fileno()).st_mtime_ns != self._opened_changed:
            return False
        return self._place.is_in(file)

    def _part_of_first(self, limit: int) -> Batch:
        assert self._file and self._given is not None
        if self._first is None:
            self._file.seek(0)
            piece = self._file.read(self._place.offset)
            self._first = Lines(_NAME, self._options).read(piece, last=False)[1]
        start, whole = self._given, self._first
        part = pd.DataFrame(whole.records).iloc[start : start + limit].reset_index(drop=True)
        self._given += len(part)
        # Each refused line goes with the record before it.
        own = (each for each in whole.refused if start < max(each.place or 0, 1) <= self._given)
        refused = [replace(each, place=(each.place or 0) - start) for each in own]
        if self._given >= len(whole.records):
            self._given = self._first = None
        return Batch(part, refused)

    def _read_on(self, limit: int) -> Batch:
        first = not self._lines.started
        assert self._file
        # Asked before the read, so that what was written just before the rotation is in it.
        superseded = not first and self._superseded(self._file)
        for wanted in (FIRST_PIECE if first else self._lines.bytes_for(limit), LONGEST_LINE):
            self._file.seek(self._place.offset)
            data = self._file.read(wanted)
            at_end = len(data) < wanted
            size, batch = self._lines.read(data, last=at_end and superseded)
            if size or at_end:
                break
        if first and _is_unordered(batch.records, self._options.time):
            raise UnorderedError
        if size:
            self._place = Place.of(self._file, self._place.offset + size)
        self.unfinished = len(data[size:].strip()) if at_end else 0
        if first and not size:
            self.close()  # Nothing is taken yet, so the next poll goes by the name.
        if first and len(batch.records) > limit:
            self._first, self._given = batch, 0
            return self._part_of_first(limit)
        if at_end and superseded and not (data or len(batch.records) or batch.refused):
            self._move_on()  # This can fail, so it waits for a poll that has nothing to hand on.
        else:
            batch.caught_up = at_end and not superseded and not (size and b"\n" in data[size:])
        return batch

    def _superseded(self, file: BinaryIO) -> bool:
        """Whether the writer has gone on to a new file. While that is empty, it may not have."""
        try:
            current = self._path.stat()
        except FileNotFoundError:
            return False
        if not current.st_size or os.path.samestat(current, os.fstat(file.fileno())):
            return False
        with opened(self._path) as newer:
            if self._place.head_size > len(newer.readline(LONGEST_LINE)) and self._place.is_in(newer):
                # It was saved anew, with the same records at its start.
                self._open(self._path)
                return False
        return True

    def _find(self) -> bool:
        """Open the file that holds the place. False while that can't be told yet."""
        if not self._place.inode:
            return self._begin_anew(self._existing())
        for path in self._candidates():
            if not self._place.offset and path != self._path and _inode(path) != self._place.inode:
                continue
            with suppress(FileNotFoundError, PermissionError, ConnectorError):
                if self._place.is_in(file := self._open(path)):
                    self._place = Place.of(file, self._place.offset) if self._place.offset else self._place
                    return True
            self.close()
        # It may be being written out again, and not be as far as the part that would show that.
        size = self._existing().stat().st_size
        if not size or (size < self._place.head_size and _just_changed(self._path)):
            return False
        later = self._rotated_after(self._place.changed) if self._place.changed else []
        if not self._begin_anew(later[0] if later else self._path):
            return False
        if not self.memory.repeats:
            log.warning(
                "The file that was being read as %s is gone, with any records added to it since. "
                "Going on with the next, from its start.",
                self._path,
            )
        return True

    def _existing(self) -> Path:
        if not self._path.exists():
            raise ConnectorError(f"there is no file {self._path}")
        return self._path

    def _candidates(self) -> Iterator[Path]:
        """The files that may hold the place, likeliest first. Subfolders are listed only if need be."""
        usual = [self._path, *reversed(rotated(self._path))]
        yield from sorted(usual, key=lambda path: _inode(path) != self._place.inode)
        yield from (path for path in namesakes(self._path) if path not in usual)

    def _move_on(self) -> None:
        assert self._file
        done = os.fstat(self._file.fileno())
        older = rotated(self._path)
        inodes = [_inode(path) for path in older]
        if done.st_ino in inodes:
            self.memory.begin(KNOWN_AS)
            self._begin([*older, self._path][inodes.index(done.st_ino) + 1])
        else:
            self._begin_anew([*self._rotated_after(done.st_mtime_ns), self._path][0])

    def _rotated_after(self, changed: int) -> list[Path]:
        later = [path for path in rotated(self._path) if path.stat().st_mtime_ns > changed]
        return [path for path in later if not self._holds_place(path)]

    def _holds_place(self, path: Path) -> bool:
        with opened(path) as file:
            return bool(self._place.offset) and self._place.is_in(file)

    def _begin_anew(self, path: Path) -> bool:
        """Start a file that no rotation explains, so that it may repeat records. False if it must wait."""
        with opened(path) as file:
            frames = self._lines.preview(file, new_file=True) if self.memory else ()
            if not self.memory.begin(
                KNOWN_AS, frames, shown=str(path), is_written=lambda: not _just_changed(path)
            ):
                return False
        self._begin(path)
        return True

    def _begin(self, path: Path) -> None:
        self._place = Place.of(self._open(path), 0)
        self._lines.next_file()
        self._given = self._first = None

    def _open(self, path: Path) -> BinaryIO:
        file = opened(path)
        self.close()
        self._file, self._opened, self._opened_changed = file, path, os.fstat(file.fileno()).st_mtime_ns
        return file


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _just_changed(path: Path) -> bool:
    return 0 <= time.time() - path.stat().st_mtime < 1


def _is_unordered(records: Any, time: str | None) -> bool:
    """Some lateness is normal in a log, so this asks whether time and line number go together at all."""
    times = times_of(records, time) if isinstance(records, pd.DataFrame) else None
    if times is None or len(times) < _ORDER_RECORDS:
        return False
    # The earliest and the latest tenth are left out, as a few wrong dates don't make a log unordered.
    low, high = np.quantile(times, [0.1, 0.9], method="nearest")
    if high - low <= _ORDER_MICROSECONDS:
        return False
    lines = np.argsort(times[(times >= low) & (times <= high)], kind="stable")
    return bool(np.corrcoef(lines, np.arange(len(lines)))[0, 1] < _ORDER_CORRELATION)
