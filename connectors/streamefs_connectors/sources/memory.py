"""The records that files have given, so that each counts once however often it is exported."""

import json
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Literal

import numpy as np
import pandas as pd

from streamefs.service import Batch, ConnectorError, Refused
from streamefs_connectors.sources.marks import (
    MARK,
    NO_TIME,
    Flags,
    Marks,
    equal_to,
    is_in,
    marks_of,
    repeated,
    span,
)

#: The columns that tell records apart. False says that no file repeats another.
Id = str | list[str] | Literal[False] | None

REMEMBERED = 1_000_000
_MOST_FILES = 500
# Past `REMEMBERED`, a file keeps this many records; and it always keeps this many refused lines.
_LAST_RECORDS, _LAST_REFUSED = 100, 1000
# A checkpoint stores a piece once, so only the last and smallest one grows.
_PIECE_BYTES = 1 << 16


class _Verdict(IntEnum):
    NEW = 0
    UNCLEAR = 1
    REPEAT = 2


@dataclass(frozen=True)
class Reading:
    """What was read of one version of a file."""

    name: str
    ids: list[str]
    """The columns of which the marks' ids were made."""
    pieces: list[bytes] = field(default_factory=list)
    """The marks of its last records."""
    rows: int = 0
    refused: list[int] = field(default_factory=list)
    """Checksums of its last refused lines."""
    verdicts: bytes = b""
    """A `_Verdict` for each row, packed. Rows past these are new."""
    moved: bool = False
    """The source's path has changed since, so a file of the same name may be another one."""

    def __len__(self) -> int:
        return sum(map(len, self.pieces)) // MARK.itemsize

    def marks(self) -> Marks:
        return np.frombuffer(b"".join(self.pieces), MARK)

    def cut(self, count: int) -> "Reading":
        """With the first pieces dropped, as long as `count` records remain."""
        pieces, spare = list(self.pieces), (len(self) - max(count, _LAST_RECORDS)) * MARK.itemsize
        while pieces and len(pieces[0]) <= spare:
            spare -= len(pieces.pop(0))
        if count <= _LAST_RECORDS and spare > 0:
            pieces[0] = pieces[0][spare:]
        return replace(self, pieces=pieces)


def moved(stored: list[Any]) -> list[Any]:
    """A stored memory, for a source whose path has changed."""
    return [each | {"moved": True} for each in stored]


def id_columns(key: Id) -> list[str]:
    return [key] if isinstance(key, str) else key or []


class Memory:
    """`begin` starts a file, and `sift` is then given all its rows, in order."""

    def __init__(self, key: Id, time: str | None, stored: list[Any]) -> None:
        self._ids, self._apart, self._time = id_columns(key), key is False, time
        self._readings = [Reading(**each) for each in stored]

    def state(self) -> list[Any]:
        return [vars(reading) for reading in self._readings]

    def __bool__(self) -> bool:
        return any(self._readings)

    @property
    def repeats(self) -> bool:
        """Whether the file that was begun holds records of an earlier one."""
        return bool(self._readings[-1].verdicts)

    def has(self, name: str) -> bool:
        return any(reading.name == name for reading in self._readings)

    def rename(self, old: str, new: str) -> None:
        self._readings = [replace(each, name=new) if each.name == old else each for each in self._readings]

    def is_after(self, first: pd.DataFrame) -> bool:
        """Whether a file in order of time, with these first records, can hold none that was read."""
        start = span(marks_of(first[:1], self._time, []))
        spans = (span(reading.marks()) for reading in self._readings if reading)
        return all(start and each and each[1] < start[0] for each in spans)

    def begin(
        self,
        name: str,
        frames: Iterable[pd.DataFrame] = (),
        *,
        shown: str = "",
        taken: int = 0,
        is_written: Callable[[], bool] = lambda: True,
    ) -> bool:
        """Start a file, whose `frames` are compared with earlier files. Raises if it is unclear what is new.

        Its first `taken` rows were handed on before. False if it may be a half-written repeat, and must wait.
        """
        file = np.concatenate(
            [np.empty(0, MARK), *(marks_of(frame, self._time, self._ids) for frame in frames)]
        )
        earlier = [reading for reading in self._readings if reading]
        own = [reading for reading in earlier if reading.name == name][-1:]
        refused = own[0].refused if taken and own else []
        if taken and own:  # This reading takes the place of the one that it goes on with.
            earlier = [reading for reading in earlier if reading is not own[0]]
            own = [reading for reading in earlier if reading.name == name][-1:]
        verdicts = np.zeros(max(len(file), taken), np.uint8)
        verdicts[:taken] = _Verdict.REPEAT
        for reading in (own if self._apart else earlier) if len(file) > taken else ():
            replaces = bool(own) and reading is own[0] and not reading.moved
            verdicts = np.maximum(verdicts, self._judge(reading, file, replaces, shown))
        if len(verdicts) and verdicts[-1] and not is_written():
            return False
        packed = zlib.compress(verdicts.tobytes(), 1) if verdicts.any() else b""
        self._readings = [*earlier[-_MOST_FILES:], Reading(name, self._ids, refused=refused, verdicts=packed)]
        return True

    def _judge(self, reading: Reading, file: Marks, replaces: bool, shown: str) -> Any:
        earlier = reading.marks()
        if self._ids and reading.ids == self._ids:
            known: Flags | None = is_in(file["id"], earlier["id"])
        else:
            known = repeated(earlier, file, replaces=replaces or self._apart)
        unclear = np.zeros(len(file), np.bool_)
        if known is None and self._apart:
            return _Verdict.NEW.value
        if known is None and not self._ids:
            raise ConnectorError(
                f"{shown} overlaps {'what it held before' if replaces else 'an earlier file'}, but doesn't "
                "hold those records unchanged, so it is unclear which are new. Name a column that tells "
                'records apart, as in id = "order" under [source]. If no record is ever exported twice, '
                "write id = false."
            )
        if known is None:  # The earlier file was read before there was this id.
            known = equal_to(earlier, file)
            times = span(earlier)
            unclear = file["time"] <= times[1] if times else np.cumsum(known[::-1])[::-1] > 0
        if reading.rows > len(reading) and known.any():  # It repeats the forgotten records too.
            first = earlier["time"].min()
            known = known | (np.cumsum(known) == 0 if first == NO_TIME else file["time"] <= first)
        return np.where(known, _Verdict.REPEAT, unclear * _Verdict.UNCLEAR).astype(np.uint8)

    def sift(self, batch: Batch) -> Batch:
        """The next rows of the file that was begun, without those that were given before."""
        if not len(batch.records) and not batch.refused:
            return batch
        frame, reading = pd.DataFrame(batch.records), self._readings[-1]
        if reading.ids != self._ids:  # The id was set while this file was being followed.
            rest = zlib.decompress(reading.verdicts)[reading.rows :] if reading.verdicts else b""
            reading = Reading(reading.name, self._ids, verdicts=rest and zlib.compress(rest))
            self._readings.append(reading)
        marks, verdicts = marks_of(frame, self._time, self._ids), np.zeros(len(frame), np.uint8)
        given = reading.verdicts and zlib.decompress(reading.verdicts)[reading.rows :]
        verdicts[: len(given)] = np.frombuffer(given[: len(frame)], np.uint8)
        if self._ids:
            verdicts[self._is_known(marks)] = _Verdict.REPEAT
        known = {each for old in self._readings[:-1] for each in old.refused} if given else set()
        refused = [each for each in batch.refused if _checksum(each) not in known]
        self._add(marks, batch.refused)
        if not verdicts.any():
            return replace(batch, refused=refused)
        for row in np.flatnonzero(verdicts == _Verdict.UNCLEAR).tolist():
            text = json.dumps(frame.iloc[row].to_dict(), default=str)
            refused.append(Refused(text, "It may be an edit of a record that was read without its id.", row))
        is_new = verdicts == _Verdict.NEW
        before = np.append(0, np.cumsum(is_new))
        refused = [replace(each, place=int(before[each.place or 0])) for each in refused]
        return replace(batch, records=frame[is_new].reset_index(drop=True), refused=refused)

    def _is_known(self, marks: Marks) -> Flags:
        ids = pd.Index(marks["id"])
        pieces = (piece for each in self._readings if each.ids == self._ids for piece in each.pieces)
        earlier = np.concatenate([marks["id"][:0], *(np.frombuffer(piece, MARK)["id"] for piece in pieces)])
        # The smaller side is the one that gets hashed.
        return np.asarray(ids.duplicated() | ids.isin(earlier[is_in(earlier, marks["id"])]))

    def _add(self, marks: Marks, refused: list[Refused]) -> None:
        reading = self._readings[-1]
        pieces = list(reading.pieces)
        last = pieces.pop() if pieces and len(pieces[-1]) < _PIECE_BYTES else b""
        self._readings[-1] = replace(
            reading,
            pieces=[*pieces, last + marks.tobytes()],
            rows=reading.rows + len(marks),
            refused=[*reading.refused, *map(_checksum, refused)][-_LAST_REFUSED:],
        )
        room = REMEMBERED
        for number, each in reversed(list(enumerate(self._readings))):
            if (count := len(each)) > max(room, _LAST_RECORDS):
                self._readings[number] = each.cut(room)
            room -= count


def _checksum(line: Refused) -> int:
    return zlib.crc32(line.text.encode(errors="replace"))
