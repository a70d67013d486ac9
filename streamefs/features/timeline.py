"""The times that the stages go by: of a stream as it comes, and of a whole table."""

import numpy as np
import pandas as pd

from streamefs.arrays import Ints, Json
from streamefs.data.frames import typed
from streamefs.data.spelling import find_name, match_name
from streamefs.data.times import instants
from streamefs.features.held import assigned
from streamefs.kernels.clock import NEVER, RECALLED, follow_times


class StreamClock:
    """The stream's time. A few records from the future don't move it."""

    def __init__(self, reach: int) -> None:
        self._reach = reach
        self.times, self._clock = np.empty(0, np.int64), np.empty(0, np.int64)

    @property
    def now(self) -> int:
        return int(self._clock[-1]) if len(self._clock) else NEVER

    def follow(self, times: Ints) -> Ints:
        """The time after each of some more records."""
        start, every = len(self.times), np.r_[self.times, times]
        clock = np.concatenate([self._clock, np.full(len(times), NEVER)])
        follow_times(every, clock, start, self._reach)
        # One more than is recalled, as the kernel takes the first for that of a young stream.
        self.times, self._clock = every[-RECALLED - 1 :].copy(), clock[-RECALLED - 1 :].copy()
        return clock[start:]

    def advance(self, time: int) -> None:
        self._clock[-1:] = np.maximum(self._clock[-1:], time)

    def state(self) -> Json:
        return {"times": self.times, "clock": self._clock}

    def restore(self, state: Json) -> None:
        self.times, self._clock = (state[name].astype(np.int64) for name in ("times", "clock"))
        if self.times.shape != self._clock.shape:
            raise ValueError("the stages' clock doesn't fit its records")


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
