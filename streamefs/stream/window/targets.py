"""A monitor's further targets. The store holds them as hidden columns, beside the first."""

from dataclasses import replace

import numpy as np
import pandas as pd

from streamefs.data.table import Amounts, Categories, Column, Numbers, Table
from streamefs.data.target import ALL, Target
from streamefs.stream.window.kinds import CARRIED


def as_columns(place: int, target: Target, frame: pd.DataFrame) -> dict[str, Column]:
    """For the target at a `place` among a monitor's. It is a metric or a comparison."""
    if target.has_classes:
        codes = target.encode(frame).codes
        return {f"{CARRIED}{place}": Numbers(np.where(codes < 0, np.nan, codes))}
    amounts = target.amounts(frame)
    arrays = {"": amounts.values, "/": amounts.bases} if amounts else {}
    return {f"{CARRIED}{place}{mark}": Numbers(x) for mark, x in arrays.items() if x is not None}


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
