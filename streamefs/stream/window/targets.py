"""A monitor's further targets, and the faults of their arithmetic. The store holds them as hidden columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from streamefs.data.arithmetic import REASONS
from streamefs.data.table import Amounts, Categories, Column, Numbers, Table
from streamefs.data.target import ALL, Target
from streamefs.rules.where import undefined_notice
from streamefs.stream.window.kinds import CARRIED


def as_columns(place: int, target: Target, frame: pd.DataFrame) -> dict[str, Column]:
    """For the target at a `place` among a monitor's. It is a metric or a comparison."""
    if target.has_classes:
        codes = target.encode(frame).codes
        return {f"{CARRIED}{place}": Numbers(np.where(codes < 0, np.nan, codes))}
    amounts = target.amounts(frame)
    arrays = {"": amounts.values, "/": amounts.bases} if amounts else {}
    return {f"{CARRIED}{place}{mark}": Numbers(x) for mark, x in arrays.items() if x is not None}


def fault_columns(place: int, target: Target, frame: pd.DataFrame) -> dict[str, Column]:
    """For each record, the position among the `REASONS` of why the target's arithmetic has no result."""
    if not target.has_arithmetic:
        return {}
    codes = np.full(len(frame), np.nan)
    for reason, rows in target.undefined(frame).items():
        codes[rows] = REASONS.index(reason)
    return {f"{CARRIED}{place}!": Numbers(codes)}


def fault_notices(table: Table, targets: Sequence[Target]) -> Iterator[str]:
    for place, target in enumerate(targets):
        if isinstance(codes := table.columns.get(f"{CARRIED}{place}!"), Numbers):
            for code in np.unique(codes.values[~codes.missing()]):
                count = table.row_records[codes.values == code].sum()
                yield undefined_notice(target, count, REASONS[int(code)])


def aimed(table: Table, place: int, target: Target) -> Table:
    """The same records, with the target at a `place` as their own."""
    if not place:
        return table
    values, bases = (
        column.values
        if isinstance(column, Numbers)
        else np.full(len(table), np.nan if target.columns else 0.0)
        for column in (table.columns.get(f"{CARRIED}{place}{mark}") for mark in ("", "/"))
    )
    if target.has_classes:
        classes = Categories(np.nan_to_num(values, nan=-1).astype(np.int32), ("false", "true"))
        return replace(table, target=classes, amounts=None)
    amounts = Amounts(target.kind, values, bases if target.other else None, target.share)
    present = Categories(-np.isnan(values).astype(np.int32), (ALL,))
    return replace(table, target=present, amounts=amounts if target.columns else None)
