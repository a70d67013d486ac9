"""The columns that conditions are about, read from a user's table."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from streamefs.data.encoding import Schema, kind_of, spelt_like
from streamefs.data.frames import typed
from streamefs.data.spelling import find_name, match_name
from streamefs.data.table import Categories, Column, Table
from streamefs.features import Derived, column_of
from streamefs.rules.condition import Condition
from streamefs.rules.storage import Storage, storage_of


def source_of(name: str) -> str:
    """The user's column behind a name that may be derived: `path` for `route(path)`."""
    return derived.source if (derived := Derived.parse(name)) else name


def source_in(frame: pd.DataFrame, condition: Condition) -> str:
    """The column to read for a condition: the derived one if the table has it, or else its source."""
    return (
        condition.column
        if condition.derived and find_name(condition.column, frame.columns)
        else condition.source
    )


def columns_for(
    conditions: Sequence[Condition], frame: pd.DataFrame, kinds: Mapping[str, str] = {}, where: str = ""
) -> dict[str, Column]:
    """The conditions' columns, each in the kind that they need; else as in `kinds`, or by its values."""
    needed: dict[str, str] = {}
    series: dict[str, pd.Series] = {}
    values: dict[str, list[str]] = {}
    for condition in conditions:
        name, derived = source_in(frame, condition), condition.derived
        series[name] = frame[match_name(name, frame.columns, where=where)]
        if derived and name == derived.source:
            needed[name] = "numeric" if derived.kind == "set" else "category"
        elif condition.ranges or condition.values:
            needed[name] = "numeric" if condition.ranges else needed.get(name, "category")
            values.setdefault(name, []).extend(condition.values)
    for name in series.keys() - needed.keys():
        needed[name] = kinds.get(name) or ("numeric" if kind_of(series[name]) == "numeric" else "category")
    part = pd.DataFrame({name: column.array for name, column in series.items()}, copy=False)
    columns = Schema(needed).encode(typed(part, needed, None, []), set())[0]
    return {
        name: spelt_like(column, values[name])
        if values.get(name) and isinstance(column, Categories)
        else column
        for name, column in columns.items()
    }


def table_for(
    conditions: Sequence[Condition], frame: pd.DataFrame, kinds: Mapping[str, str] = {}, where: str = ""
) -> Table:
    """The same as a table without classes."""
    return Table(
        columns_for(conditions, frame, kinds, where), Categories(np.full(len(frame), -1, np.int32), ())
    )


def as_stored(
    conditions: Iterable[Condition], frame: pd.DataFrame, kinds: Mapping[str, str]
) -> dict[Condition, Storage]:
    """How a table stores each condition's column."""
    found = dict.fromkeys(conditions, Storage())
    special = [each for each in found if each.source in frame and frame[each.source].dtype.kind in "OUSm"]
    table = table_for(special, frame, kinds)
    for condition in special:
        kind = condition.derived and condition.derived.kind
        column = column_of(table, condition.source if kind == "set" else condition.column)
        if column is not None:
            values = () if kind else condition.values
            found[condition] = storage_of(frame[condition.source], column, values, clock=kind == "clock")
    return found
