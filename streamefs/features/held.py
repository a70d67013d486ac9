"""Records that wait for their time, and their form in a checkpoint."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from streamefs.arrays import Json
from streamefs.data.encoding import as_number, distinct, spell

#: Columns that a stage adds: a record's time in microseconds, and the hash of its id or entity.
TIME, KEY = "\0time", "\0key"
#: Later than any record.
LAST = 2**62
# Parts are merged up to this size, so that lone records don't each keep a table.
_SMALL = 8192


class Held:
    """Frames with a `TIME` column, in order of arrival."""

    def __init__(self) -> None:
        self._parts: list[tuple[int, pd.DataFrame]] = []

    def __len__(self) -> int:
        return sum(len(part) for _, part in self._parts)

    @property
    def earliest(self) -> int:
        return min((first for first, _ in self._parts), default=LAST)

    def add(self, frame: pd.DataFrame) -> None:
        parts = self._parts
        while parts and len(parts[-1][1]) <= 2 * len(frame) < _SMALL:
            frame = _joined([parts.pop()[1], frame])
        if len(frame):
            parts.append((int(frame[TIME].min()), frame))

    def column(self, name: str) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *(part[name].to_numpy() for _, part in self._parts)])

    def frame(self) -> pd.DataFrame:
        return _joined([part for _, part in self._parts])

    def pop(self, until: int) -> pd.DataFrame:
        """Take out the records from before a time, in time order."""
        parts, self._parts, due = self._parts, [], []
        for first, part in parts:
            if first >= until:
                self._parts.append((first, part))
            else:
                is_due = part[TIME].to_numpy() < until
                due.append(part[is_due])
                self.add(part[~is_due])
        return _joined(due).sort_values(TIME, kind="stable", ignore_index=True)

    def drop_after(self, time: int) -> int:
        """Returns how many records that was."""
        parts, self._parts, size = self._parts, [], len(self)
        for first, part in parts:
            if first <= time:
                self._parts.append((first, part[part[TIME] <= time] if part[TIME].max() > time else part))
        return size - len(self)

    def state(self) -> list[Json]:
        return [frame_state(part) for _, part in self._parts]

    def restore(self, state: list[Json]) -> None:
        self._parts = [(int(part[TIME].min()), part) for part in map(frame_from, state)]


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    frames = [frame for frame in frames if len(frame)]
    if not frames:
        return pd.DataFrame({TIME: np.empty(0, np.int64), KEY: np.empty(0, np.int64)})
    return pd.concat(frames, ignore_index=True)


def assigned(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """As `DataFrame.assign`, which is slow and warns on a table that was put together column by column."""
    if not columns:
        return frame
    parts = [
        frame.drop(columns=list(columns), errors="ignore"),
        pd.DataFrame(columns, frame.index, copy=False),
    ]
    result = pd.concat(parts, axis="columns")
    result.attrs = frame.attrs
    return result


def frame_state(frame: pd.DataFrame) -> Json:
    """As plain arrays, and lists of the values that no array holds."""
    columns: list[Json] = []
    for name, series in frame.items():
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiubmM":
            columns.append({"name": name, "array": series.to_numpy()})
            continue
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.cat.remove_unused_categories()
        codes, values = distinct(series)
        columns.append({"name": name, "array": np.asarray(codes), "values": [*map(_plain, values)]})
    return {"columns": columns}


def frame_from(state: Json) -> pd.DataFrame:
    columns = {}
    for each in state["columns"]:
        array = each["array"]
        if "values" in each:
            array = np.array([*each["values"], None], object)[array]
        columns[each["name"]] = pd.Series(array, dtype=array.dtype)
    return pd.DataFrame(columns)


def _plain(value: object) -> object:
    """A JSON value that is typed as this one would be."""
    value = value.item() if isinstance(value, np.integer | np.bool_) else value
    if isinstance(value, int):
        return value
    amount = None if isinstance(value, str) else as_number(value)
    return amount if amount is not None and np.isfinite(amount) else spell(value)
