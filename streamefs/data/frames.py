"""Whatever table a caller holds, as a pandas DataFrame."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from streamefs.data import files
from streamefs.errors import InputError

#: The column that takes the labels of (features, label) pairs, such as a river data set yields.
LABEL = "target"


def as_frame(data: Any) -> pd.DataFrame:
    """A DataFrame with distinct string column names.

    `data` is a pandas, polars or Arrow table, a dict of columns, an iterable of dicts, a river data set (its
    labels go in the column "target"), or what `read` takes. The caller's table is never changed.
    """
    frame = _frame(data)
    if isinstance(frame.index, pd.DatetimeIndex) and (frame.index.name or "time") not in frame.columns:
        frame = frame.reset_index(names=frame.index.name or "time")
    if not all(isinstance(name, str) for name in frame.columns):
        names = [".".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
        frame = frame.set_axis(names, axis="columns")
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f'Two columns are named "{name}". Rename one.')
    return frame


def _frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if _is_path(data) or hasattr(data, "readinto"):
        return files.read(data)
    if isinstance(data, list | tuple) and data and all(map(_is_path, data)):
        return files.read(data)
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):
        data = data.collect()
    if hasattr(data, "to_arrow"):
        data = data.to_arrow()
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series | pa.ChunkedArray):
        return _from_arrow(pa.table(data))
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame(dict(data))
        except ValueError as error:
            raise InputError(
                f"A dict must hold one list for each column, all equally long: {error}."
            ) from None
    if isinstance(data, Iterable):
        return pd.DataFrame([_record(item) for item in data])
    raise InputError(f"Can't read records from {type(data).__name__}. Pass a table, dicts or a path.")


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    for index, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            # By way of text, which gives the nearest float; the direct cast can be one bit off.
            table = table.set_column(index, field.name, table[index].cast(pa.string()).cast(pa.float64()))
        elif pa.types.is_dictionary(field.type):
            signed = pa.dictionary(pa.int32(), field.type.value_type)
            table = table.set_column(index, field.name, table[index].cast(signed))
    return table.to_pandas(date_as_object=False)


def _record(item: object) -> dict[Any, Any]:
    if isinstance(item, Mapping):
        return dict(item)
    if isinstance(item, tuple) and len(item) >= 2 and isinstance(item[0], Mapping):
        features, label = item[:2]
        labels = label if isinstance(label, Mapping) else {} if label is None else {LABEL: label}
        if clash := labels.keys() & features.keys():
            raise InputError(f'The label goes in the column "{clash.pop()}", which a feature has. Rename it.')
        return {**features, **labels}
    raise InputError(f"A record must be a dict of column names and values, not {type(item).__name__}.")
