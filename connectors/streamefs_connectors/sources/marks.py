"""Digests of records, and which records of a file are those of an earlier one."""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamefs.errors import InputError, suggestion

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Marks = NDArray[np.void]

#: A record's time, a digest of its other cells, and one of its id.
MARK = np.dtype([("time", "<i8"), ("content", "<i8"), ("id", "<i8")])
NO_TIME = np.iinfo(np.int64).max
# Two files can have this many equal records by chance; or this share, if one file has equal records itself.
_BY_CHANCE, _SHARE_BY_CHANCE = 20, 0.1
# Files that follow each other may overlap by this many microseconds.
_TOUCHING = 60_000_000


def times_of(frame: pd.DataFrame, time: str | None) -> Ints | None:
    """Microseconds. A record without a time sorts last."""
    if time not in frame or frame[time].dtype.kind != "M":
        return None
    return np.where(frame[time].isna(), NO_TIME, frame[time].dt.as_unit("us").array.asi8)


def marks_of(frame: pd.DataFrame, time: str | None, ids: Sequence[str]) -> Marks:
    marks, times = np.zeros(len(frame), MARK), times_of(frame, time)
    marks["time"] = NO_TIME if times is None else times
    marks["content"] = _digests(frame if times is None else frame.drop(columns=time))
    if ids and len(frame):
        for name in (name for name in ids if name not in frame):
            raise InputError(f'source.id: there is no column "{name}". {suggestion(name, list(frame))}')
        # As text, since one export may hold only numbers and the next one not.
        spelt = pd.DataFrame({name: frame[name].astype(str).str.removesuffix(".0") for name in ids})
        marks["id"] = np.where(frame[list(ids)].isna().all(axis=1), _whole(marks), _digests(spelt))
    return marks


def _digests(frame: pd.DataFrame) -> Ints:
    """The columns' order doesn't count, nor do empty cells."""
    total = np.zeros(len(frame), np.uint64)
    for name, column in frame.items():
        if column.dtype.kind in "iuf":  # Whole numbers become floats beside a fraction.
            digests = pd.util.hash_array(column.to_numpy(np.float64))
        else:
            digests = pd.util.hash_pandas_object(column, index=False).to_numpy()
        total += digests * np.uint64(2 * zlib.crc32(name.encode()) + 1) * ~pd.isna(column.array)
    return total.view(np.int64)


def _whole(marks: Marks) -> Ints:
    return np.asarray(marks["time"] + marks["content"])


def span(marks: Marks) -> tuple[int, int] | None:
    """The first and the last time, if there are any."""
    times = marks["time"][marks["time"] != NO_TIME]
    return (int(times.min()), int(times.max())) if len(times) else None


def is_in(values: Ints, others: Ints) -> Flags:
    return np.asarray(pd.Index(values).isin(others))


def equal_to(earlier: Marks, file: Marks) -> Flags:
    """Which of a file's records equal earlier ones. Each earlier record stands for one at most."""
    digests = pd.Series(_whole(file))
    copies = digests.map(pd.Series(_whole(earlier)).value_counts()).fillna(0)
    return np.asarray(digests.groupby(digests).cumcount() < copies)


def repeated(earlier: Marks, file: Marks, *, replaces: bool) -> Flags | None:
    """Which of a file's records are those of an earlier file, for records without an id. None if unclear.

    It is clear if the file holds, unchanged, all the earlier records of the time that it covers; or if it
    holds no more of them than chance gives, and hasn't taken the earlier file's name (`replaces`).
    """
    # The earlier file may have been read while its last line was half written.
    whole = len(earlier) - 1
    if (
        replaces
        and _BY_CHANCE <= whole < len(file)
        and np.array_equal(_whole(earlier[:-1]), _whole(file[:whole]))
    ):
        return np.arange(len(file)) < len(earlier)
    ours, theirs = span(earlier), span(file)
    if ours and theirs:
        # An edit keeps its record's time. So those at other times are late ones, and show no overlap.
        near = file[(file["time"] >= ours[0]) & (file["time"] <= ours[1])]
        if not (tied := span(near[is_in(near["time"], earlier["time"])] if len(near) else near)):
            return np.zeros(len(file), np.bool_)
        theirs = tied[0], theirs[1]
    due = _due_by_time(earlier, file, theirs) if ours and theirs else _due_by_order(earlier, file)
    if not len(due):
        return np.zeros(len(file), np.bool_)
    if ours and theirs and ours[0] < theirs[0] and ours[1] - theirs[0] < _TOUCHING:
        replaces = False
    known, distinct = equal_to(due, file), len(pd.unique(_whole(due)))
    shared, contents = int(known.sum()), len(pd.unique(earlier["content"]))
    start = _whole(file).tobytes().find(_whole(due).tobytes()) // MARK["content"].itemsize
    if start >= 0 and (distinct >= _BY_CHANCE or (replaces and len(due) == len(earlier))):
        return (np.arange(len(file)) >= start) & (np.arange(len(file)) < start + len(due))
    # Out of order, or in small numbers, equal records are proof only if most records are unlike any other.
    is_proof = 2 * distinct > len(due) and (
        replaces or shared >= _BY_CHANCE or (2 * contents > len(earlier) > 1)
    )
    if is_proof and shared == min(len(due), len(file)):
        return known
    by_chance = max(_BY_CHANCE, _SHARE_BY_CHANCE * len(due) * (contents < len(earlier)))
    if (replaces and (shared or ours)) or shared >= by_chance:
        return None
    return np.zeros(len(file), np.bool_)


def _due_by_time(earlier: Marks, file: Marks, edges: tuple[int, int]) -> Marks:
    """The earlier records that a file must hold if it repeats them. It may be cut among tied times."""
    times = earlier["time"]
    due = earlier[(times >= edges[0]) & (times <= edges[1])]
    for edge in edges:
        tied = file[file["time"] == edge]
        if equal_to(due[due["time"] == edge], tied).all():
            keep = due["time"] != edge
            keep[~keep] = equal_to(tied, due[~keep])
            due = due[keep]
    return due


def _due_by_order(earlier: Marks, file: Marks) -> Marks:
    """Without times, a file may have lost the first of the earlier records, and begin with all the rest."""
    ours, theirs = _whole(earlier), _whole(file)
    shared = int(is_in(ours, theirs).sum())
    if not shared:
        return earlier[:0]
    for start in np.flatnonzero(ours == theirs[0]):
        rest = ours[start:]
        is_run = np.array_equal(rest[:_BY_CHANCE], theirs[: min(len(rest), _BY_CHANCE)])
        if is_run and np.array_equal(rest, theirs[: len(rest)]):
            is_proof = len(rest) == shared or len(pd.unique(rest)) >= _BY_CHANCE
            return earlier[start:] if is_proof else earlier
    return earlier
