"""Rows that stand for many records, and rows that a weight makes unusable."""

import re

import numpy as np
import pandas as pd

from streamefs.arrays import Flags
from streamefs.data.counts import RESOLUTION, CountArray, are_whole
from streamefs.data.encoding import as_numbers
from streamefs.data.table import Numbers, Table

# Above this, a sum of degrees in fixed point could overflow.
MOST_WEIGHT = 10**12
_NAMED_COUNT = re.compile(
    r"(?i)n|cnt|count(\(\*\))?|freq(uency)?|(n|num|number)[\W_]*(of[\W_]*)?(rows|records|events)"
    r"|(row|record|event|request)[\W_]*count|rows|records"
)


def weights_of(frame: pd.DataFrame, column: str) -> tuple[CountArray, dict[str, Flags]]:
    """Each row's records; and by reason, the rows whose weight is unusable, which count as one."""
    values = as_numbers(frame[column])[0].values if column in frame else np.full(len(frame), np.nan)
    faults = {
        "without a weight": np.isnan(values),
        "with a negative weight": values < 0,
        f"with a weight above {MOST_WEIGHT:,}": values > MOST_WEIGHT,
    }
    values = np.where(np.logical_or.reduce(list(faults.values())), 1.0, values)
    # No weight above 0 is rounded to 0, which would drop its row.
    values = np.maximum(np.rint(values / RESOLUTION), values > 0) * RESOLUTION
    weights = values.astype(np.int64) if are_whole(values) else values
    return weights, {reason: rows for reason, rows in faults.items() if rows.any()}


def weight_notices(table: Table) -> list[str]:
    """For a table without weights, a notice for each column that looks like a count of records."""
    return [
        f'"{name}" looks like a count of records. If each row stands for that many, pass --weight {name}.'
        for name, column in table.columns.items()
        if isinstance(column, Numbers) and _NAMED_COUNT.fullmatch(name) and _are_counts(column)
    ]


def _are_counts(column: Numbers) -> bool:
    values = column.values
    return bool(len(values) and (values == np.floor(values)).all() and values.min() >= 0 and values.max() > 1)
