"""A whole table or file, as chunks in time order, and the checks that only a whole input allows."""

import os
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import pandas as pd

from streamefs.api.inputs import is_stored, items_of, readable
from streamefs.data import files
from streamefs.data.calendar import CALENDAR
from streamefs.data.files import ReadOptions
from streamefs.data.frames import as_frame
from streamefs.data.spelling import match_name
from streamefs.data.target import check_classes, pick_classes
from streamefs.data.times import instants
from streamefs.database.source import Database
from streamefs.errors import InputError
from streamefs.features.recent import Recent
from streamefs.metrics import metric_for
from streamefs.rules.parsing import MUTED_ID, parse_rule
from streamefs.rules.where import Where
from streamefs.settings import Settings
from streamefs.stream.router import Router

_CHUNK = 262_144


def chunks_in_time_order(
    data: Any,
    settings: Settings,
    reading: ReadOptions | None,
    notify: Callable[[str], None] | None,
    progress: Callable[[float], None] | None,
) -> Iterator[tuple[pd.DataFrame, int]]:
    """Each chunk's records that have a time, and how many had none."""
    if is_stored(data):
        options = reading or ReadOptions()
        options = replace(
            options, time=settings.time, kinds={**file_kinds(settings, settings.groups), **options.kinds}
        )
        read = files.read_in_time_order if settings.time else files.read_chunks
        # A pipe may stay silent, and would then hold up the exit.
        on_disk = all(isinstance(item, Database) or os.path.isfile(item) for item in items_of(data))
        with readable(data, settings.time) as source:
            frames = read(source, options, notify=notify or warnings.warn, progress=progress)
            with closing(_read_ahead(frames)) if on_disk else nullcontext(frames) as coming:
                for frame in coming:
                    yield _timed(frame, settings.time)
        return
    frame, timeless = _timed(as_frame(data), settings.time)
    if settings.time and len(frame):
        times = instants(frame[match_name(settings.time, frame.columns)])[0]
        if (times[1:] < times[:-1]).any():
            frame = frame.iloc[times.argsort(kind="stable")]
    for start in range(0, max(len(frame), 1), _CHUNK):
        yield frame.iloc[start : start + _CHUNK], 0 if start else timeless
        if progress:
            progress(min((start + _CHUNK) / max(len(frame), 1), 1.0))


def _read_ahead(frames: Iterator[pd.DataFrame]) -> Generator[pd.DataFrame, None, None]:
    """The same frames, each read while the one before is searched."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = reader.submit(next, frames, None)
            yield frame


def file_kinds(settings: Settings, groups: Sequence[str] = ()) -> dict[str, str]:
    """The kinds with which to read a file for a monitor. The ignored columns `groups` are read too."""
    made = CALENDAR if settings.calendar else ()
    kinds = settings.column_kinds | dict.fromkeys(groups, "category")
    # What `where` tests must be read, even if it is no feature.
    tested = Where.as_written(settings.where, list(kinds)).columns if settings.where else ()
    kinds |= {name: "category" for name in tested if kinds.get(name) == "ignored"}
    return {name: kind for name, kind in kinds.items() if name.casefold() not in made}


def _timed(frame: pd.DataFrame, time: str | None) -> tuple[pd.DataFrame, int]:
    if time is None or not len(frame):
        return frame, 0
    missing = frame[match_name(time, frame.columns)].isna()
    return (frame[~missing], int(missing.sum())) if missing.any() else (frame, 0)


def check_names(router: Router, frame: pd.DataFrame, data: Any) -> None:
    """Refuse a mistyped column at the start, rather than run on without what it was meant to do."""
    settings = router.settings
    columns = [*frame.columns, *(CALENDAR if settings.calendar else ())]
    # The file reader has checked these itself, and left the ignored ones out.
    if not is_stored(data):
        for name in settings.column_kinds:
            match_name(name, columns)
    for text in (*settings.pin, *settings.mute):
        for name in () if MUTED_ID.fullmatch(text) else parse_rule(text).columns:
            if not Recent.parse(name):
                match_name(name, columns, where=f'the records, for the rule "{text}"')


def check_target(router: Router) -> None:
    """After the whole input: the target must have had two classes, and those that were asked for."""
    target, seen = router.target, sorted(router.encoder.classes)
    if router.settings.where and not router.streams:
        raise InputError(f'No record meets "{router.settings.where}".', "where")
    if target is None:
        return
    metric = metric_for(target)
    if router.plan.targets[1:]:
        return
    if not metric.has_classes and not seen:
        raise InputError(f'The target "{target}" has no numbers.')
    seen = list(metric.outcomes(seen))
    check_classes(seen, str(target))
    pick_classes(router.plan.settings.classes, seen, str(target))
