"""Files that are read whole, in any format that `replay` reads, each once."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from streamefs.data.files import ReadOptions, read_in_time_order
from streamefs.errors import InputError
from streamefs.service import Batch, Refused, log
from streamefs_connectors.sources.lines import Lines, with_keys

_SCAN_SECONDS = 1.0
_REST_PER_SCAN = 10
_RECOGNISED_BY = 20
_LARGEST_SALVAGED = 1 << 28


@dataclass
class _Progress:
    stamp: list[int]
    """The file's size and time of change."""
    taken: int = 0
    start: str = ""
    """A digest of its first records."""
    done: bool = False
    refused_under: str | None = None
    """A digest of the options with which it couldn't be read."""


class WholeFiles:
    """A file that changes is read again. If it starts as before, what was taken is passed over."""

    def __init__(
        self,
        find: Callable[[], dict[str, Path]],
        options: ReadOptions,
        settle: float,
        once: bool,
        position: Any,
    ) -> None:
        self._find, self._options, self._settle = find, options, settle
        self._give_up_at = time.monotonic() + settle + 2 * _SCAN_SECONDS if once else float("inf")
        self._under = _digest(repr(options))
        stored = {name: _Progress(**progress) for name, progress in (position or {}).items()}
        self._files = {name: p for name, p in stored.items() if p.refused_under in (None, self._under)}
        self._batches: Iterator[Batch] = iter(())
        self._watched: dict[str, tuple[list[int], float]] = {}
        self._limit = 0
        self._scan_at = 0.0

    def position(self) -> Any:
        return {name: dict(vars(progress)) for name, progress in self._files.items()} or None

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
            if tuple(self._files[name].stamp) not in unknown:
                del self._files[name]
        return sorted(self._files.keys() - stamps)

    def _renamed(self, gone: list[str], stamp: list[int], first: pd.DataFrame) -> _Progress | None:
        """Equal stamps can be chance, so a renamed file must also start alike."""
        for name in gone:
            old = self._files.get(name)
            if old and old.stamp == stamp and old.taken and old.start == _start(first, old.taken):
                return self._files.pop(name)
        return None

    def _read(self, name: str, path: Path, stamp: list[int], gone: list[str]) -> Iterator[Batch]:
        try:
            frames, refused = self._open(path)
        except _UnreadableError as error:
            self._files[name] = replace(self._files.get(name, _Progress(stamp)), stamp=stamp, done=True)
            self._files[name].refused_under = None if self._files[name].taken else self._under
            log.warning("Skipped a file. %s", error)
            yield Batch(refused=[Refused(name, str(error))])
            return
        first = next(frames)
        known = self._files.get(name) or self._renamed(gone, stamp, first)
        taken = known.taken if known and known.start == _start(first, known.taken) else 0
        self._files[name] = progress = _Progress(stamp, taken, _start(first, taken))
        if refused and not (known and known.stamp == stamp):
            yield Batch(refused=refused)
        for frame in itertools.chain([first], frames):
            frame, taken = frame.iloc[taken:], max(0, taken - len(frame))
            while len(frame):
                part, frame = frame.iloc[: self._limit], frame.iloc[self._limit :]
                progress.taken += len(part)
                progress.start = _start(first, progress.taken)
                yield Batch(part.reset_index(drop=True))
        progress.done = True

    def _open(self, path: Path) -> tuple[Iterator[pd.DataFrame], list[Refused]]:
        try:
            return _frames(path, self._options, lambda notice: log.warning("%s", with_keys(notice))), []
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
                timed = self._options.time in frame
                return iter(
                    [frame.sort_values(self._options.time, kind="stable") if timed else frame]
                ), batch.refused
        raise _UnreadableError(fault)


class _UnreadableError(Exception):
    pass


def _frames(path: Path, options: ReadOptions, notify: Callable[[str], None]) -> Iterator[pd.DataFrame]:
    """The reader surveys a file to its end first, so any fault shows with the first frame."""
    frames = read_in_time_order(path, options, notify=notify)
    return itertools.chain([next(frames, pd.DataFrame())], frames)


def _can_read(path: Path, options: ReadOptions) -> bool:
    try:
        _frames(path, options, lambda _: None)
    except InputError:
        return False
    return True


def _start(frame: pd.DataFrame, taken: int) -> str:
    """Whole numbers become floats when a later record has a fraction, which must not change the digest."""
    rows = frame.head(min(taken, _RECOGNISED_BY)).itertuples(index=False)
    return _digest(
        repr([[str(value).removesuffix(".0") for value in row if not pd.isna(value)] for row in rows])
    )


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
