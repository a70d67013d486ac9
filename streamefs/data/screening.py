"""Columns that would mislead a search, because they are identifiers."""

import re
from dataclasses import replace

import numpy as np

from streamefs.arrays import Floats
from streamefs.data.table import Categories, Column, Table

_LEAST_RECORDS = 30
_NAMED_ID = re.compile(r"(^|[\W_])(?i:id|idx|index|row|unnamed: 0)$|[a-z](Id|ID)$")


def without_identifiers(table: Table, notices: list[str]) -> Table:
    """The table without the columns that merely name or number its records."""
    # Rows with small weights are still so many rows.
    records = max(table.records, len(table))
    if records < _LEAST_RECORDS:
        return table
    columns = {}
    for name, column in table.columns.items():
        if _names_records(name, column, records):
            notices.append(
                f'"{name}" differs in nearly every record, like an identifier, so no rule uses it.'
            )
            continue
        if not isinstance(column, Categories) and _counts_up(column.values):
            notices.append(f'"{name}" counts the records up, like an identifier. If it is one, ignore it.')
        columns[name] = column
    return replace(table, columns=columns)


def _counts_up(values: Floats) -> bool:
    return bool(
        float(values[-1]) - float(values[0]) == len(values) - 1 and (values[1:] - 1 == values[:-1]).all()
    )


def _names_records(name: str, column: Column, records: float) -> bool:
    if isinstance(column, Categories):
        return len(column.names) >= 0.9 * records
    if not _NAMED_ID.search(name):
        return False
    return bool((np.floor(column.values) == column.values).all()) and (
        len(np.unique(column.values)) >= 0.9 * records
    )
