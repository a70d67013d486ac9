"""A first configuration for a file of records: what to watch, and a window and step that suit its rate."""

import difflib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from streamefs import Monitor
from streamefs.data.files import ReadOptions, read_chunks
from streamefs.data.spelling import find_name
from streamefs.errors import InputError, suggestion
from streamefs.service.fields import duration

# With so many records in a step, and so many of the watched class, a doubling stands out within a few steps.
RECORDS_A_STEP, CASES_A_STEP = 300, 10
# Each step with a window of a few dozen steps, in round lengths.
_WINDOWS = {"1min": "30min", "5min": "2h", "15min": "6h", "1h": "24h", "6h": "7d", "1d": "28d", "7d": "168d"}
# An alert that takes a week is of little use, so a day is the step even with this share of the records.
_SHARE_FOR_A_DAY = 1 / 3
_STEPS_A_COUNTED_WINDOW = 24
_SAMPLE = 200_000
# This share of the times, at either end, may be mistakes. They must not decide the rate.
_STRAY_SHARE = 0.001
_TARGET_NAMES = ("target", "class", "label", "status", "outcome", "result", "error", "failed", "success")
_MOST_CLASSES = 10
_ALIKE = 0.8
_TIME_NAMES = ("time", "timestamp", "ts", "epoch")
# Seconds since 1970 have been above this since 1973.
_LEAST_EPOCH = 1e8


@dataclass(frozen=True)
class Proposal:
    target: str | list[str] | None
    classes: Sequence[str]
    time: str | None
    window: str | int
    every: str | int
    records_a_step: float
    """For each key, if there are keys."""
    lateness: str | None = None
    silence: str | None = None
    shuffled: bool = False
    """The file is so far out of order that it must be sorted before it is used."""


def propose(
    path: Path,
    reading: ReadOptions,
    targets: Sequence[str],
    classes: Sequence[str],
    by: str | None,
    notify: Callable[[str], None],
) -> Proposal:
    """Whatever is not given is guessed from the file. The first target decides the step."""
    time = reading.time or _likely_time(next(read_chunks(path, reading, notify=lambda notice: None)))
    sample, seconds = _read(path, replace(reading, time=time), notify)
    keys = max(1, sample[_column(by, sample)].nunique()) if by else 1
    first = (
        targets[0] if targets else _likely_target(sample.drop(columns=_column(by, sample)) if by else sample)
    )
    watched, share = _watched_classes(sample, first, classes)
    target, classes = (list(targets), classes) if targets[1:] else (first, watched)
    wanted = keys * max(RECORDS_A_STEP, CASES_A_STEP / share)
    if time is None or len(np.unique(seconds)) < 2:
        every = int(round(wanted / keys, -2))
        proposal = Proposal(target, classes, None, _STEPS_A_COUNTED_WINDOW * every, every, every)
    else:
        proposal = _timed(seconds, wanted, keys, Proposal(target, classes, time, 0, 0, 0))
    # A monitor of its own says best whether the target fits the columns.
    Monitor(target, classes, window=proposal.window, by=by, time=proposal.time).update_many(
        sample.dropna(subset=sample.select_dtypes(["datetime", "datetimetz"]).columns).head(1)
    )
    return proposal


def _read(path: Path, reading: ReadOptions, notify: Callable[[str], None]) -> tuple[pd.DataFrame, np.ndarray]:
    """The first records, and every record's time in seconds, in the file's order."""
    frames: list[pd.DataFrame] = []
    seconds = [np.empty(0)]
    for frame in read_chunks(path, reading, notify=lambda notice: notify(str(notice))):
        if sum(map(len, frames)) < _SAMPLE:
            frames.append(frame)
        if reading.time:
            times = pd.to_datetime(frame[_column(reading.time, frame)].dropna(), utc=True)
            seconds.append((times - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy())
    return pd.concat(frames), np.concatenate(seconds)


def _column(name: str, frame: pd.DataFrame) -> str:
    found = find_name(name, frame.columns)
    if found is None:
        raise InputError(f'No column "{name}". {suggestion(name, frame.columns)}')
    return found


def _likely_time(frame: pd.DataFrame) -> str | None:
    if len((times := frame.select_dtypes(["datetime", "datetimetz"])).columns):
        return str(times.count().idxmax())
    numbers = frame.select_dtypes("number")
    named = filter(None, (find_name(name, numbers.columns) for name in _TIME_NAMES))
    return next((name for name in named if numbers[name].median() > _LEAST_EPOCH), None)


def _likely_target(frame: pd.DataFrame) -> str | None:
    frame = frame.select_dtypes(exclude=["datetime", "datetimetz"])
    named = filter(None, (find_name(name, frame.columns) for name in _TARGET_NAMES))
    # The last column often holds the outcome. But a number with more than two values is a measurement.
    last = [
        name
        for name in frame.columns[-1:]
        if frame[name].dtype.kind not in "iuf" or frame[name].nunique() == 2
    ]
    return next((name for name in [*named, *last] if 2 <= frame[name].nunique() <= _MOST_CLASSES), None)


def _watched_classes(
    frame: pd.DataFrame, target: str | None, given: Sequence[str]
) -> tuple[Sequence[str], float]:
    """The classes, and their share of the records: 1 where that isn't known."""
    if target is None:
        return given, 1
    if find_name(target, frame.columns) is None and re.search(r"[<>=(/]", target):
        return given or (["true"] if re.search(r"[<>=]", target) else []), 1
    counts = frame[_column(target, frame)].value_counts()
    shares = {_spelt(value): count / len(frame) for value, count in counts.items() if count}
    if not given and len(shares) > _MOST_CLASSES and pd.api.types.is_numeric_dtype(counts.index):
        raise InputError(
            f'"{target}" is a number. Watch "mean({target})", or a test such as "{target} > 100".'
        )
    # A class may be too rare to be in the file, but one that is nearly another's name is a slip.
    for name in given:
        if name not in shares and difflib.get_close_matches(name, shares, cutoff=_ALIKE):
            raise InputError(f'"{target}" has no class "{name}". {suggestion(name, shares)}')
    # Of two classes the rarer is usually the trouble. Of more, any may be.
    classes = given or ([min(shares, key=shares.__getitem__)] if len(shares) == 2 else [])
    return classes, sum(shares.get(name, 0) for name in classes) or 1


def _spelt(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _timed(seconds: np.ndarray, wanted: float, keys: int, base: Proposal) -> Proposal:
    """With the shortest step that holds the wanted number of records."""
    first = np.quantile(seconds, _STRAY_SHARE, method="lower")
    last = np.quantile(seconds, 1 - _STRAY_SHARE, method="higher")
    if first < last:
        seconds = seconds[(first <= seconds) & (seconds <= last)]
    gaps = np.diff(np.unique(seconds))
    # Times that are written only to the day can't fill a shorter step, however many they are.
    resolution = float(np.median(gaps))
    rate = len(seconds) / (gaps.sum() + resolution)
    lengths = {step: duration(step).total_seconds() for step in _WINDOWS}
    needs = dict.fromkeys(_WINDOWS, wanted) | {"1d": wanted * _SHARE_FOR_A_DAY}
    fitting = (
        step
        for step, length in lengths.items()
        if length >= resolution and round(rate * length) >= needs[step]
    )
    every = next(fitting, list(_WINDOWS)[-1])
    behind = float(np.quantile(np.maximum.accumulate(seconds) - seconds, 1 - _STRAY_SHARE))
    shuffled = behind > lengths[every]
    # A pause that the file already has, such as each night's, must not be an alert.
    pause = 2 * gaps.max()
    return replace(
        base,
        window=_WINDOWS[every],
        every=every,
        records_a_step=rate * lengths[every] / keys,
        lateness=_rounded_up(behind) if behind and not shuffled else None,
        silence=_rounded_up(pause) if pause > max(lengths[every], lengths["1h"]) else None,
        shuffled=shuffled,
    )


def _rounded_up(seconds: float) -> str:
    units = (("d", 86_400), ("h", 3600), ("min", 60))
    unit, length = next(((unit, length) for unit, length in units if seconds >= 2 * length), ("s", 1))
    return f"{math.ceil(seconds / length)}{unit}"
