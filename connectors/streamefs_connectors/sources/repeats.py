"""Which records of a file repeat those of an earlier one, as exports of "the last 7 days" do."""

import base64
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

REMEMBERED = 5000
# Fewer records than this can agree by chance.
CONVINCING = 20
# The odds against a run of records agreeing by chance, as a power of two.
_CONVINCING_BITS = 40
_NO_TIME = np.iinfo(np.int64).max


class Likeness(Enum):
    """What suggests that a file repeats an earlier one, before their records are compared."""

    NONE = auto()
    RENAMED = auto()
    SAME_NAME = auto()
    SAME_START = auto()


def _none() -> Ints:
    return np.empty(0, np.int64)


def times_of(frame: pd.DataFrame, time: str | None) -> Ints | None:
    """Microseconds. A record without a time sorts last."""
    if time not in frame or frame[time].dtype.kind != "M":
        return None
    return np.where(frame[time].isna(), _NO_TIME, frame[time].dt.as_unit("us").array.asi8)


def _contents(frame: pd.DataFrame, time: str | None) -> NDArray[np.uint64]:
    """A digest of each record but for its time. The columns' order doesn't count, nor do empty cells."""
    total = np.zeros(len(frame), np.uint64)
    for name, column in frame.items():
        if column.dtype.kind == "M" and name == time:
            continue
        if column.dtype.kind in "iuf":
            column = column.astype(np.float64)  # Whole numbers become floats beside a fraction.
        digests = pd.util.hash_pandas_object(column, index=False).to_numpy()
        total += np.where(column.isna(), np.uint64(0), digests * np.uint64(2 * zlib.crc32(name.encode()) + 1))
    return total


@dataclass(frozen=True)
class Marks:
    """What tells records apart. Without a time column, `times` is empty."""

    times: Ints
    contents: Ints
    digests: Ints
    """Of time and content together."""

    @classmethod
    def of(cls, frames: Iterable[pd.DataFrame], time: str | None) -> "Marks":
        times, contents = [_none()], [_none()]
        for frame in frames:
            contents.append(_contents(frame, time).view(np.int64))
            if (found := times_of(frame, time)) is not None:
                times.append(found)
        all_times, all_contents = np.concatenate(times), np.concatenate(contents)
        return cls(all_times, all_contents, all_contents + all_times if len(all_times) else all_contents)


@dataclass(frozen=True)
class Recent:
    """What is remembered of a file: its last records, and how many it had at each of its last times."""

    first: int = _NO_TIME
    """The earliest time, also of the files that this one repeats."""
    times: Ints = field(default_factory=_none)
    counts: Ints = field(default_factory=_none)
    contents: Ints = field(default_factory=_none)

    def with_more(self, frame: pd.DataFrame, time: str | None) -> "Recent":
        contents = np.append(self.contents, _contents(frame[-REMEMBERED:], time).view(np.int64))
        times, counts, first = self.times, self.counts, self.first
        if (new := times_of(frame, time)) is not None and len(new):
            times, places = np.unique(np.append(times, new), return_inverse=True)
            counts = np.bincount(places, np.append(counts, np.ones(len(new)))).astype(np.int64)
            first = min(first, int(times[0]))
        return Recent(first, times, counts, contents).last(REMEMBERED)

    def last(self, count: int) -> "Recent":
        return Recent(self.first, self.times[-count:], self.counts[-count:], self.contents[-count:])

    def encode(self) -> str:
        steps = np.diff(self.times, prepend=0)  # Small numbers pack well.
        numbers = np.concatenate([[self.first, len(steps)], steps, self.counts, self.contents]).astype("<i8")
        return base64.b64encode(zlib.compress(numbers.tobytes(), 1)).decode()

    @classmethod
    def decode(cls, text: str) -> "Recent":
        numbers = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8")
        steps, counts, contents = np.split(numbers[2:], [numbers[1], 2 * numbers[1]])
        return cls(int(numbers[0]), np.cumsum(steps), counts, contents)

    def repeated_in(self, file: Marks, likeness: Likeness) -> Flags | None:
        """Which of a file's records were taken from this one. None if the file is no repeat of it."""
        if not len(self.times):
            return self._run_in(file, likeness in (Likeness.SAME_NAME, Likeness.SAME_START))
        repeated = likeness is Likeness.SAME_START or self._is_repeated_in(file, likeness)
        return self._taken_of(file) if repeated else None

    def _records(self) -> tuple[Ints, Ints]:
        """The remembered records' times and digests."""
        times = np.repeat(self.times, np.minimum(self.counts, len(self.contents)))[-len(self.contents) :]
        return times, self.contents + times

    def _is_repeated_in(self, file: Marks, likeness: Likeness) -> bool:
        """Two shops' files may share their times and many records, so a new name needs more proof."""
        same_name = likeness is Likeness.SAME_NAME
        start, end = file.times[0], file.times[-1]
        times, digests = self._records()
        shared = (times >= start) & (times <= end)
        if not shared.any():
            return False
        within = file.digests[
            np.searchsorted(file.times, times[0]) : np.searchsorted(file.times, times[-1], "right")
        ]
        # Records that are like no other don't recur by chance, and most are not updated between exports.
        telling = shared & _once(digests if same_name else self.contents)
        found = np.isin(digests[telling], within[_once(within)]).sum()
        enough = 1 if same_name and _once(digests).all() else CONVINCING
        if found >= enough and 2 * found > telling.sum():
            return True
        moments = (self.times >= start) & (self.times <= end)
        counts = np.searchsorted(file.times, self.times, "right") - np.searchsorted(file.times, self.times)
        agree = (counts == self.counts)[moments]
        if same_name:  # Every record may differ, by a row number or the time of the export.
            return bool(agree.sum() > max(1, len(agree) / 2))
        moved_on = likeness is Likeness.RENAMED or (start > self.first and end > self.times[-1])
        return bool(moved_on and agree.sum() >= CONVINCING and np.isin(digests[shared], within).all())

    def _taken_of(self, file: Marks) -> Flags:
        """At each time, as many records as were taken: the known ones, and then others, which are updates."""
        taken: Flags = (file.times >= self.first) & (file.times < self.times[0])
        places = np.minimum(np.searchsorted(self.times, file.times), len(self.times) - 1)
        rows = np.flatnonzero(self.times[places] == file.times)
        digests = pd.Series(file.digests[rows])
        copies = digests.map(pd.Series(self._records()[1]).value_counts()).fillna(0)
        known = (digests.groupby(digests).cumcount() < copies).to_numpy()
        rows = rows[np.lexsort((~known, places[rows]))]
        ranks = np.arange(len(rows)) - np.searchsorted(places[rows], places[rows])
        taken[rows] = ranks < self.counts[places[rows]]
        return taken

    def _run_in(self, file: Marks, same_name: bool) -> Flags | None:
        """Without times, a file repeats another if it holds that one's last records, in their order."""
        if not len(self.contents):
            return None
        ours, theirs = self.contents.tobytes(), file.contents.tobytes()
        size = self.contents.itemsize
        length = len(self.contents)
        end = theirs.find(ours) // size + length
        if end < length:
            starts = np.flatnonzero(self.contents == file.contents[0]).tolist()
            end = length = next((length - n for n in starts if theirs.startswith(ours[n * size :])), 0)
        if not length:
            return None
        _, places, counts = np.unique(self.contents, return_inverse=True, return_counts=True)
        bits = np.log2(len(self.contents) / counts[places[-length:]]).sum()
        if (same_name and length > 1 and counts.max() == 1) or (
            length >= CONVINCING and bits >= _CONVINCING_BITS
        ):
            return np.arange(len(file.contents)) < end
        return None


class Search:
    """Compares one file with earlier ones. Its marks cost a second reading, so they wait until needed."""

    def __init__(self, first_times: Ints | None, marks: Callable[[], Marks]) -> None:
        self._times, self._marks = first_times, cache(marks)
        self.repeats: Flags | None = None
        """Which of its records were taken before, if it repeats any file."""
        self.first = _NO_TIME
        """The earliest time of the files that it repeats."""

    def compare(self, encoded: str, likeness: Likeness) -> bool:
        """True if the file repeats the one that this encoded `Recent` remembers."""
        recent = Recent.decode(encoded)
        if self._times is None:
            may_overlap = not len(recent.times)
        else:
            may_overlap = bool(len(recent.times) and (self._times[:1] <= recent.times[-1]).any())
        if not may_overlap or not len(self._marks().contents):
            return False
        if (found := recent.repeated_in(self._marks(), likeness)) is not None:
            self.repeats = found if self.repeats is None else self.repeats | found
            self.first = min(self.first, recent.first)
        return found is not None


def _once(values: Ints) -> Flags:
    return np.asarray(~pd.Series(values).duplicated(keep=False))
