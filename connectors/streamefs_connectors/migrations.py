"""Positions that earlier releases stored, as they would be stored now."""

from contextlib import suppress
from typing import Any

import pandas as pd

Position = dict[str, Any]


def of_files(position: Position, remembered: int) -> Position:
    """Format 1 remembered no records. Going through the last files again does, and hands on none twice."""
    last = [name for name in list(position)[-remembered:] if "recent" not in position[name]]
    return position | {name: position[name] | {"done": False} for name in last if position[name]["taken"]}


def as_once_read(head: pd.DataFrame) -> pd.DataFrame:
    """A file's first records as format 1 digested them: it read a version such as 2.10 as a number."""
    for name in head.select_dtypes("category"):
        with suppress(ValueError):
            head = head.assign(**{name: head[name].astype(object).astype(float)})
    return head


def of_table(position: Position) -> Position:
    """Format 1 read MySQL's TIMESTAMP in the server's zone, and the monitors' windows hold such times."""
    is_old = position and "local_times" not in position
    return position | {"local_times": True, "local_floor": True} if is_old else position


def of_keys(known: dict[str, list[int]] | list[str], now: int) -> dict[str, list[int]]:
    """Format 1 listed the keys of a Spark query without their times."""
    return dict(known) if isinstance(known, dict) else {key: [now, now] for key in known}
