"""Files that are read whole, in any format that `replay` reads, each once."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamefs.data.files import ReadOptions, read_in_time_order
from streamefs.errors import InputError
from streamefs.service import Batch, Refused, log
from streamefs_connectors import migrations
from streamefs_connectors.sources.lines import Lines, with_keys
from streamefs_connectors.sources.memory import Id, Memory, moved

_SCAN_SECONDS = 1.0
_REST_PER_SCAN = 10
_RECOGNISED_BY = 20
_LARGEST_SALVAGED = 1 << 28


@dataclass
class _Progress:
    stamp: list[int]
    """The file's size and time of change."""
    taken: int = 0
    """How many of its records were handed on, or passed over as repeats."""
    start: str = ""
    """A digest of its first records."""
    done: bool = False
    refused_under: str | None = None
    """A digest of the options with which it couldn't be read."""


def with_new_path(position: Any) -> Any:
    stored = migrations.of_files(position)
    return stored | {"memory": moved(stored["memory"])}


class WholeFiles:
    """A file that changes is read again. Records that it or another file has given are passed over."""

    def __init__(
        self,
        find: Callable[[], dict[str, Path]],
        options: ReadOptions,
        key: Id,
        settle: float,
        once: bool,
        position: Any,
    ) -> None:
        self._find, self._options, self._settle = find, options, settle
        self._give_up_at = time.monotonic() + settle + 2 * _SCAN_SECONDS if once else float("inf")
        self._under = _digest(repr(options))
        stored = migrations.of_files(position or {})
        files = {name: _Progress(**progress) for name, progress in stored["files"].items()}
        self._files = {name: p for name, p in files.items() if p.refused_under in (None, self._under)}
        self.memory = Memory(key, options.time, stored["memory"])
        self._batches: Iterator[Batch] = iter(())
        self._watched: dict[str, tuple[list[int], float]] = {}
        self._limit = 0
        self._scan_at = 0.0

    def position(self) -> Any:
        files = {name: dict(vars(progress)) for name, progress in self._files.items()}
        return {"files": files, "memory": self.memory.state()} if files or self.memory else None

    def poll(self, limit: int) -> Batch:
        self._limit = limit
        if (batch := next(self._batches, None)) is None and time.monotonic() >= self._scan_at:
            self._batches = self._scan()
            batch = next(self._batches, None)
        return batch or Batch()

    def _scan(self) -> Iterator[Batch]:
        started = time.monotonic()
        paths, now = self._find(), time.monotonic()
        stamps = {name: [(stat := path.stat()).st_size, stat.st_mtime_ns] for name, path in paths.items()}
        gone = self._forget_gone(stamps)
        new = [name for name, stamp in stamps.items() if stamp[0] and not self._is_done(name, stamp)]
        watched = {name: seen for name, seen in self._watched.items() if seen[0] == stamps.get(name)}
        self._watched = {name: watched.get(name, (stamps[name], now)) for name in new}
        # A year of files takes long to list, and that must not keep a core busy.
        pause = max(_SCAN_SECONDS, _REST_PER_SCAN * (time.monotonic() - started))
        for name in new:
            still = max(now - self._watched[name][1], time.time() - stamps[name][1] / 1e9)
            if still < self._settle:
                # The files after it wait too, or its records would come late.
                self._scan_at = now + min(self._settle - still, _SCAN_SECONDS)
                yield Batch(caught_up=now > self._give_up_at)
                return
            yield from self._read(name, paths[name], stamps[name], gone)
        self._forget_gone(stamps)
        self._scan_at = time.monotonic() + pause
        yield Batch(caught_up=True)

    def _is_done(self, name: str, stamp: list[int]) -> bool:
        return name in self._files and self._files[name].done and self._files[name].stamp == stamp

    def _forget_gone(self, stamps: dict[str, list[int]]) -> list[str]:
        """Forget the files that are gone, but return those that may have been renamed.

        If all are gone, that may be a share that isn't mounted.
        """
        unknown = {tuple(stamp) for name, stamp in stamps.items() if name not in self._files}
        for name in self._files.keys() - stamps if stamps else ():
            progress = self._files[name]
            if tuple(progress.stamp) in unknown:
                continue
            if not progress.done and progress.taken:
                log.error("%s is gone, after only %d of its records were read.", name, progress.taken)
            del self._files[name]
        return sorted(self._files.keys() - stamps)

    def _renamed(self, name: str, gone: list[str], stamp: list[int], first: pd.DataFrame) -> _Progress | None:
        """Equal stamps can be chance, so a renamed file must also start alike."""
        for old_name in gone:
            old = self._files.get(old_name)
            if old and old.stamp == stamp and old.taken and _starts_as(old, first):
                self.memory.rename(old_name, name)
                self._files[name] = self._files.pop(old_name)
                return old
        return None

    def _read(self, name: str, path: Path, stamp: list[int], gone: list[str]) -> Iterator[Batch]:
        try:
            frames, refused = self._open(path, _warn)
        except _UnreadableError as error:
            self._files[name] = replace(self._files.get(name, _Progress(stamp)), stamp=stamp, done=True)
            self._files[name].refused_under = None if self._files[name].taken else self._under
            log.warning("Skipped a file. %s", error)
            yield Batch(refused=[Refused(name, str(error), 0)])
            return
        first = next(frames)
        known = self._files.get(name) or self._renamed(name, gone, stamp, first) or _Progress([])
        # Of a file that was read long ago, only its start and its length are known.
        goes_on = known.stamp == stamp or (not self.memory.has(name) and _starts_as(known, first))
        taken = known.taken if goes_on else 0
        again = () if self.memory.is_after(first) else self._open(path, _ignore)[0]
        self.memory.begin(name, again, shown=path.name, taken=taken)
        self._files.pop(name, None)
        self._files[name] = progress = _Progress(stamp, taken, _start(first, taken))
        start = 0
        for frame in itertools.chain([first], frames):
            end = start + len(frame)
            while start < end:
                # No checkpoint may fall among the rows that were taken, as their marks are being made anew.
                count = max(self._limit, taken - start)
                part = frame.iloc[start - end :].iloc[:count].reset_index(drop=True)
                batch = self.memory.sift(Batch(part, _refused_within(refused, start, len(part), taken)))
                start += len(part)
                if start > taken:
                    progress.taken, progress.start = start, _start(first, start)
                    if len(batch.records) or batch.refused:
                        yield batch
        progress.done = True

    def _open(
        self, path: Path, notify: Callable[[str], None]
    ) -> tuple[Iterator[pd.DataFrame], list[Refused]]:
        try:
            return _frames(path, self._options, notify), []
        except InputError as error:
            fault = InputError(with_keys(error))
        if self._options.dayfirst is None and _can_read(path, replace(self._options, dayfirst=True)):
            raise fault  # Only the configuration can settle this, and the next files would fail alike.
        if path.stat().st_size <= _LARGEST_SALVAGED and b"\0" not in (data := path.read_bytes()):
            try:
                batch = Lines(path.name, self._options).read(data, last=True)[1]
            except InputError:
                raise _UnreadableError(fault) from None
            if isinstance(frame := batch.records, pd.DataFrame) and len(frame) and batch.refused:
                return _in_time_order(frame, batch.refused, self._options.time)
        raise _UnreadableError(fault)


class _UnreadableError(Exception):
    pass


def _in_time_order(
    frame: pd.DataFrame, refused: list[Refused], time: str | None
) -> tuple[Iterator[pd.DataFrame], list[Refused]]:
    """Each refused line stays behind the record that came before it in the file."""
    frame = frame.reset_index(drop=True)
    frame = frame.sort_values(time, kind="stable") if time in frame else frame
    ranks = np.argsort(frame.index)
    return iter([frame]), [
        replace(each, place=int(ranks[max(each.place or 0, 1) - 1]) + 1) for each in refused
    ]


def _refused_within(refused: list[Refused], start: int, count: int, taken: int) -> list[Refused]:
    """Those behind some rows of a file, placed among these."""
    places = range(max(start, taken) + 1, start + count + 1)
    return [replace(each, place=(each.place or 0) - start) for each in refused if (each.place or 0) in places]


def _warn(notice: str) -> None:
    log.warning("%s", with_keys(notice))


def _ignore(_notice: str) -> None:
    pass


def _frames(path: Path, options: ReadOptions, notify: Callable[[str], None]) -> Iterator[pd.DataFrame]:
    """The reader surveys a file to its end first, so any fault shows with the first frame."""
    frames = read_in_time_order(path, options, notify=notify)
    return itertools.chain([next(frames, pd.DataFrame())], frames)


def _can_read(path: Path, options: ReadOptions) -> bool:
    try:
        _frames(path, options, _ignore)
    except InputError:
        return False
    return True


def _starts_as(progress: _Progress, frame: pd.DataFrame) -> bool:
    head = frame.head(_RECOGNISED_BY)
    forms = [head, migrations.as_once_read(head)]
    return any(progress.start == _start(form, progress.taken) for form in forms)


def _start(frame: pd.DataFrame, taken: int) -> str:
    """Whole numbers become floats when a later record has a fraction, which must not change the digest."""
    rows = frame.head(min(taken, _RECOGNISED_BY)).itertuples(index=False)
    return _digest(
        repr([[str(value).removesuffix(".0") for value in row if not pd.isna(value)] for row in rows])
    )


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
