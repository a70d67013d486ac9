"""Files that are read whole, in any format that `replay` reads, each once."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamefs.data.files import ReadOptions, read_in_time_order
from streamefs.errors import InputError
from streamefs.service import Batch, Refused, log
from streamefs_connectors import migrations
from streamefs_connectors.sources.lines import Lines, with_keys
from streamefs_connectors.sources.repeats import CONVINCING, Likeness, Marks, Recent, Search, times_of

_SCAN_SECONDS = 1.0
_REST_PER_SCAN = 10
_RECOGNISED_BY = 20
_LARGEST_SALVAGED = 1 << 28
# The files that were read last are remembered in full, and those before them by their last few records.
_FILES_IN_FULL, _FILES_IN_PART, _RECORDS_IN_PART = 10, 200, 100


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
    recent: str | None = None
    """A `Recent` of the records taken."""
    before: list[str] = field(default_factory=list)
    """Until it is done, the same of what it held before it changed."""
    gone: bool = False
    """It is kept only to recognise its records in other files."""
    moved: bool = False
    """The source's path has changed, so its name says nothing about what it holds."""


def moved(position: Any) -> Any:
    """A position, for a source whose path has changed."""
    return {name: progress | {"moved": True} for name, progress in position.items()}


class WholeFiles:
    """A file that changes is read again. Records that it or another file has given are passed over."""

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
        stored = {
            name: _Progress(**progress)
            for name, progress in migrations.of_files(position or {}, _FILES_IN_FULL).items()
        }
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
        for progress in self._files.values():
            progress.moved &= not stamps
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
            if not progress.done and progress.recent and not progress.gone:
                log.error("%s is gone, after only %d of its records were read.", name, progress.taken)
            progress.gone = True
            if not progress.recent or progress.taken < CONVINCING:
                del self._files[name]
        return sorted(self._files.keys() - stamps)

    def _renamed(self, gone: list[str], stamp: list[int], first: pd.DataFrame) -> _Progress | None:
        """Equal stamps can be chance, so a renamed file must also start alike."""
        for name in gone:
            old = self._files.get(name)
            if old and old.stamp == stamp and old.taken and _starts_as(old, first):
                return self._files.pop(name)
        return None

    def _read(self, name: str, path: Path, stamp: list[int], gone: list[str]) -> Iterator[Batch]:
        try:
            frames, refused = self._open(path, _warn)
        except _UnreadableError as error:
            self._files[name] = replace(self._files.get(name, _Progress(stamp)), stamp=stamp, done=True)
            self._files[name].refused_under = None if self._files[name].taken else self._under
            log.warning("Skipped a file. %s", error)
            yield Batch(refused=[Refused(name, str(error))])
            return
        first = next(frames)
        known = self._files.get(name) or self._renamed(gone, stamp, first) or _Progress([])
        unchanged = known.stamp == stamp and not known.moved
        alike = unchanged or _starts_as(known, first)
        times = times_of(first, self._options.time)
        search = Search(times, lambda: Marks.of(self._open(path, _ignore)[0], self._options.time))
        before = known.before if unchanged else [*known.before, *filter(None, [known.recent])]
        likeness = Likeness.SAME_START if alike else Likeness.RENAMED if known.moved else Likeness.SAME_NAME
        before = [recent for recent in before if search.compare(recent, likeness)]
        for other, progress in self._files.items():
            if progress.recent and other != name:
                renamed = progress.moved or name.startswith(f"{other}.")  # As a.csv.gz is.
                search.compare(progress.recent, Likeness.RENAMED if renamed else Likeness.NONE)
        # Going by times is right even if records were added among the old ones. Going by a count isn't.
        by_time = before and known.recent and not unchanged and times is not None
        taken = known.taken if alike and not by_time else 0
        self._files.pop(name, None)
        self._files[name] = progress = _Progress(stamp, taken, _start(first, taken), before=before)
        progress.recent = known.recent if unchanged else None
        if search.repeats is not None and not alike:
            log.info(
                "Passing over %d records of %s, which were read before.", search.repeats.sum(), path.name
            )
        if refused and known.stamp != stamp:
            yield Batch(refused=refused)
        yield from self._hand_on(first, frames, progress, search)
        progress.done, progress.before = True, []
        self._shorten_memory()

    def _hand_on(
        self, first: pd.DataFrame, rest: Iterator[pd.DataFrame], progress: _Progress, search: Search
    ) -> Iterator[Batch]:
        """The records that weren't taken before. `progress` is right for each batch as it is handed on."""
        recent, start = Recent(search.first), 0
        for frame in itertools.chain([first], rest):
            wanted = np.arange(start, start + len(frame)) >= progress.taken
            if search.repeats is not None:
                wanted &= ~search.repeats[start : start + len(frame)]
            done = 0
            while done < len(frame):
                rows = done + np.flatnonzero(wanted[done:])[: self._limit]
                end = int(rows[-1]) + 1 if len(rows) else len(frame)
                recent, done = recent.with_more(frame[done:end], self._options.time), end
                if start + end >= progress.taken:
                    progress.taken, progress.recent = start + end, recent.encode()
                    progress.start = _start(first, progress.taken)
                if len(rows):
                    yield Batch(frame.iloc[rows].reset_index(drop=True))
            start += len(frame)

    def _shorten_memory(self) -> None:
        remembered = [progress for progress in reversed(self._files.values()) if progress.recent]
        for progress in remembered[_FILES_IN_FULL : _FILES_IN_FULL + 1]:
            progress.recent = Recent.decode(str(progress.recent)).last(_RECORDS_IN_PART).encode()
        for progress in remembered[_FILES_IN_FULL + _FILES_IN_PART :]:
            progress.recent = None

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
                timed = self._options.time in frame
                return iter([frame.sort_values(self._options.time, kind="stable") if timed else frame]), [
                    replace(each, place=None) for each in batch.refused
                ]
        raise _UnreadableError(fault)


class _UnreadableError(Exception):
    pass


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
    forms = [head] if progress.recent else [head, migrations.as_once_read(head)]
    return any(progress.start == _start(form, progress.taken) for form in forms)


def _start(frame: pd.DataFrame, taken: int) -> str:
    """Whole numbers become floats when a later record has a fraction, which must not change the digest."""
    rows = frame.head(min(taken, _RECOGNISED_BY)).itertuples(index=False)
    return _digest(
        repr([[str(value).removesuffix(".0") for value in row if not pd.isna(value)] for row in rows])
    )


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
