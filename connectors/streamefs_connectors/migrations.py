"""Positions that earlier releases stored, as they would be stored now."""

import base64
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from streamefs_connectors.sources.marks import MARK, NO_TIME, Marks

Position = dict[str, Any]

_READ_AGAIN = 10
_SQL_MARK = 12


def of_files(position: Position) -> Position:
    """Format 1 remembered no records, and format 2 only a file's last ones.

    Going through the last files again remembers all theirs, and hands on none twice.
    """
    if isinstance(position.get("memory"), list):
        return position
    files, memory = {}, []
    last = list(position)[-_READ_AGAIN:]
    for name, old in position.items():
        for recent in filter(None, [*old.get("before", ()), old.get("recent")]):
            memory.append(_reading(name, _recent_marks(recent), old["taken"], old.get("moved", False)))
        if not old.get("gone"):
            files[name] = {key: old[key] for key in ("stamp", "taken", "start", "done", "refused_under")}
            files[name]["done"] &= not (name in last and old["taken"])
    return {"files": files, "memory": memory}


def _recent_marks(text: str) -> Marks:
    numbers = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8")
    steps, counts, contents = np.split(numbers[2:], [numbers[1], 2 * numbers[1]])
    marks = np.zeros(len(contents), MARK)
    times = np.repeat(np.cumsum(steps), np.minimum(counts, len(contents)))[-len(contents) :]
    marks["time"], marks["content"] = times if len(steps) else NO_TIME, contents
    return marks


def _reading(name: str, marks: Marks, rows: int, moved: bool = False) -> Position:
    return {"name": name, "ids": [], "pieces": [marks.tobytes()], "rows": rows, "moved": moved}


def of_tail(position: Position, name: str, marks_of_lines: Callable[[bytes], Marks]) -> Position:
    """Format 2 remembered a followed file's last lines as text, and format 1 nothing."""
    if "memory" in position:
        return position
    place = dict(position["place"])
    marks = marks_of_lines(place.pop("last_lines", "").encode("latin-1"))
    # The rest of a first piece is still to be handed on, and will be remembered then.
    marks = marks if position["given"] is None else marks[:0]
    return position | {"place": place, "memory": [_reading(name, marks, len(marks) + 1)]}


def as_once_read(head: pd.DataFrame) -> pd.DataFrame:
    """A file's first records as format 1 digested them: it read a version such as 2.10 as a number."""
    for name in head.select_dtypes("category"):
        with suppress(ValueError):
            head = head.assign(**{name: head[name].astype(object).astype(float)})
    return head


def of_table(position: Position) -> Position:
    """Format 1 read MySQL's TIMESTAMP in the server's zone, and the monitors' windows hold such times.

    Format 2 kept the marks of earlier rows as text, and not how many of those rows each stretch still had.
    """
    if position and "local_times" not in position:
        return position | {"local_times": True, "local_floor": True}
    if "deleted" not in position:
        return position
    stretches = [(start, bytes.fromhex(marks)) for start, marks in position["earlier"]]
    return position | {"earlier": [[start, marks, len(marks) // _SQL_MARK] for start, marks in stretches]}


def of_keys(known: dict[str, list[int]] | list[str], now: int) -> dict[str, list[int]]:
    """Format 1 listed the keys of a Spark query without their times."""
    return dict(known) if isinstance(known, dict) else {key: [now, now] for key in known}
