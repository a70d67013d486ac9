"""Sources in, typed frames out.

A file is surveyed to its end before any kind is decided, so the result doesn't depend on where a telling
value stands. A pipe is decided by its start.
"""

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from streamefs.data.files import limits
from streamefs.data.files.conversion import Conversion
from streamefs.data.files.formats import raw_tables
from streamefs.data.files.inputs import Input, inputs_of
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import Loss, Notify, ReadWarning, ignore
from streamefs.data.files.survey import Part, Survey, agree
from streamefs.errors import InputError

Progress = Callable[[float], None]

#: The cells that are held for the survey. A longer file is read twice.
HELD_BYTES = 2**24
#: A pipe is held so much longer while a value such as 01/02/2024 is in doubt.
_DOUBT_FACTOR = 16
_SORTED_ROWS = 2**15


def read(source: Any, **options: Any) -> pd.DataFrame:
    """Read CSV, JSON Lines, Parquet, Excel, ARFF, KEEL or a log, compressed or not, as a typed DataFrame.

    Parameters
    ----------
    source
        A path, a pattern such as "logs/*.csv", a list of paths, a binary file, or "-" for standard input.
    options
        What can't be inferred: see `ReadOptions`.

    Numeric columns are float64 or int64, categories are Categoricals of strings, and times are datetime64.
    `frame.attrs["notices"]` says what is worth knowing; a notice of lost values is also a `ReadWarning`.
    """
    return _read([source], ReadOptions(**options))[0]


def read_alike(sources: Sequence[Any], **options: Any) -> list[pd.DataFrame]:
    """`read` for each of several inputs that will be set against each other.

    A column has one kind in all of them, and one spelling of true and false, so that the way they were saved
    is no difference between them.
    """
    return _read(sources, ReadOptions(**options))


def _read(sources: Sequence[Any], options: ReadOptions) -> list[pd.DataFrame]:
    notices: list[list[str]] = [[] for _ in sources]
    loaded = [_load(source, options, own.append) for source, own in zip(sources, notices, strict=True)]
    agree([survey for survey, _ in loaded])
    frames = []
    for (survey, parts), own in zip(loaded, notices, strict=True):
        frames.append(Conversion(survey).whole(parts))
        frames[-1].attrs["notices"] = [str(notice) for notice in own]
        for notice in own:
            if isinstance(notice, Loss):
                warnings.warn(str(notice), ReadWarning, stacklevel=3)
    return frames


def _load(source: Any, options: ReadOptions, notify: Notify) -> tuple[Survey, list[Part]]:
    inputs = inputs_of(source)
    survey = Survey(options, notify, len(inputs))
    parts = _all(map(survey.add, raw_tables(inputs, options, notify)))
    _settle(inputs, survey, complete=True)
    return survey, parts


def _all(parts: Iterator[Part]) -> list[Part]:
    held, records = [], 0
    for part in parts:
        held.append(part)
        records += len(part.raw)
        limits.check_size(records, len(part.raw.columns), part.raw.done, part.raw.source)
    return held


def describe(
    source: Any, options: ReadOptions, notify: Notify
) -> tuple[pd.DataFrame, dict[str, tuple[str, str]]]:
    """All the records, and for each of the input's columns its kind and the reason for it."""
    survey, parts = _load(source, options, notify)
    kinds = {}
    for column in survey.listed():
        kinds[column.name] = (column.kind or "ignored", column.why)
        apart = [
            name
            for join in survey.joins or ()
            if join.name == column.name
            for name in (join.date, join.clock)
        ]
        kinds |= {name: ("ignored", f'it is part of "{column.name}"') for name in apart if name not in kinds}
    return Conversion(survey).whole(parts), kinds


def _settle(inputs: list[Input], survey: Survey, complete: bool) -> None:
    if not survey.columns:
        raise InputError(f"{', '.join(source.name for source in inputs[:3])} has no records.")
    survey.check_names()
    survey.settle(complete)


def read_chunks(
    source: Any,
    options: ReadOptions,
    *,
    notify: Notify,
    progress: Progress | None = None,
    ordered: bool = False,
) -> Iterator[pd.DataFrame]:
    """The records of `read`, a frame at a time, in bounded memory. A slow pipe's come as they arrive.

    If they must be `ordered`, files that are out of order are loaded whole and sorted by `options.time`.
    Ties keep their order. A pipe passes as it comes.
    """
    progress = progress or ignore
    inputs = inputs_of(source)
    survey = Survey(options, notify, len(inputs))
    rereadable = all(source.rereadable for source in inputs)
    parts: Iterator[Part] = map(
        survey.add, raw_tables(inputs, options, notify, survey.knows_enough if rereadable else None)
    )
    held, complete = _start(parts, survey, rereadable)
    if rereadable and not complete:
        held.clear()
        for _ in parts:
            progress(0.0)
        parts, complete = map(survey.part, raw_tables(inputs, options, ignore)), True
    _settle(inputs, survey, complete)
    conversion = Conversion(survey)
    parts = itertools.chain((held.pop(0) for _ in range(len(held))), parts)
    time = survey.time
    if ordered and rereadable and time and time.seen.ascending[time.dayfirst is False] is None:
        notify(f'The records are not in order of "{time.name}", so they were loaded whole and sorted.')
        frame = conversion.frame(_all(parts)).sort_values(time.name, kind="stable", ignore_index=True)
        for start in range(0, len(frame), _SORTED_ROWS):
            yield frame.iloc[start : start + _SORTED_ROWS].reset_index(drop=True)
            progress(min((start + _SORTED_ROWS) / len(frame), 1.0))
    else:
        for part in parts:
            if not complete:
                survey.settle(complete)
            yield conversion.frame([part])
            progress(part.raw.done)
    conversion.finish()
    progress(1.0)


read_in_time_order = partial(read_chunks, ordered=True)


def _start(parts: Iterator[Part], survey: Survey, rereadable: bool) -> tuple[list[Part], bool]:
    """The first parts, and whether they are all there is."""
    held, size = [], 0
    for part in parts:
        held.append(part)
        size += sum(cells.nbytes for cells in part.raw.columns.values())
        if part.raw.paused or part.raw.unread or size > HELD_BYTES * _DOUBT_FACTOR:
            return held, False
        if size > HELD_BYTES and (rereadable or not survey.in_doubt()):
            return held, False
    return held, True
