"""A user's whole table, checked and typed for a batch search."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from streamefs.data.encoding import Schema
from streamefs.data.files import ReadOptions
from streamefs.data.frames import as_frame
from streamefs.data.spelling import match_name
from streamefs.data.table import Categories, Table
from streamefs.data.target import Target
from streamefs.data.times import instants
from streamefs.errors import InputError
from streamefs.rules.wording import records


def names_of(given: object) -> tuple[str, ...]:
    """What a user named, given as nothing, one value or several."""
    if given is None:
        return ()
    return tuple(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))


def are_files(data: Any) -> bool:
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def frame_of(data: Any, notices: list[str]) -> pd.DataFrame:
    frame = as_frame(data)
    if not len(frame):
        raise InputError("The table has no records.")
    notices += frame.attrs.get("notices", [])
    return frame


def schema_of(frame: pd.DataFrame, ignore: object, kinds: Mapping[str, str] | None) -> Schema:
    given = {**ReadOptions(kinds=kinds or {}).kinds, **dict.fromkeys(names_of(ignore), "ignored")}
    return Schema({match_name(name, frame.columns): kind for name, kind in given.items()})


def table_of(
    frame: pd.DataFrame, target: Target | Categories, schema: Schema, time: str | None, notices: list[str]
) -> Table:
    """The records that have a target, in time order if `time` names a column."""
    skip = {target.column} if isinstance(target, Target) else set()
    classes = target.encode(frame) if isinstance(target, Target) else target
    time = None if time is None else match_name(time, frame.columns)
    columns, strays = schema.encode(frame, skip if time is None else {*skip, time})
    for name, stray in strays.items():
        first = int(stray.argmax())
        notices.append(
            f'The numeric column "{name}" holds "{frame[name].iloc[first]}" at position {first}; '
            f"{records(int(stray.sum()))} with such a word count as missing there."
        )
    table = Table(columns, classes)
    if time is not None:
        timed = np.flatnonzero(frame[time].notna().to_numpy())
        if len(timed) < len(frame):
            notices.append(f"Left out {records(len(frame) - len(timed))} without a time.")
        micros = instants(frame[time].iloc[timed])[0]
        order = np.argsort(micros, kind="stable")
        table = table[timed[order]]
        table = Table(table.columns, table.target, micros[order])
    if unlabelled := int(table.target.missing().sum()):
        notices.append(f"Left out {records(unlabelled)} without a target.")
    return table.labelled().compact()
