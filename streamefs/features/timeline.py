"""The times of a whole table, which the stages go by."""

import numpy as np
import pandas as pd

from streamefs.arrays import Ints
from streamefs.data.frames import typed
from streamefs.data.spelling import find_name, match_name
from streamefs.data.times import instants
from streamefs.features.held import assigned


def time_column(frame: pd.DataFrame, time: str, where: str = "") -> pd.Series:
    """A table's times, read as a file's are. They may be in two columns, as in "Date+Time"."""
    parts = time.split("+") if find_name(time, frame.columns) is None else [time]
    names = [match_name(part.strip(), frame.columns, where=where) for part in parts]
    read = typed(frame[names], {}, names[0] if len(names) == 1 else time, [])
    return read[match_name(time, read.columns)]


def in_time_order(frame: pd.DataFrame, time: str, where: str = "") -> tuple[pd.DataFrame, str, Ints]:
    """The records that have a time, in its order; that column's name; and the times in microseconds."""
    column = time_column(frame, time, where)
    rows = np.flatnonzero(column.notna())
    times = instants(column.iloc[rows])[0]
    order = times.argsort(kind="stable")
    return assigned(frame, {str(column.name): column.array}).iloc[rows[order]], str(column.name), times[order]
