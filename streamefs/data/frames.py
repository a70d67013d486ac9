"""Whatever table a caller holds, as a pandas DataFrame."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streamefs.data import files
from streamefs.data.encoding import as_cells, surveyed
from streamefs.data.files import ReadOptions, limits
from streamefs.data.files.arrow import flat_table
from streamefs.data.files.cells import Cells
from streamefs.data.files.conversion import Conversion
from streamefs.data.files.jsonl import flatten
from streamefs.data.files.kinds import settle_kind
from streamefs.data.files.raw import printable
from streamefs.data.files.stamps import CALENDAR_STYLES, time_style
from streamefs.data.spelling import MAX_DIGITS
from streamefs.errors import InputError

#: The column that takes the labels of (features, label) pairs, such as a river data set yields.
LABEL = "target"
#: So many numbers show whether they spell dates.
_SAMPLE = 100


def as_frame(data: Any) -> pd.DataFrame:
    """A DataFrame with distinct string column names.

    `data` is a pandas, polars or Arrow table, a dict of columns, an iterable of dicts, a river data set (its
    labels go in the column "target"), or what `read` takes. The caller's table is never changed.
    As in a file, named index levels and the fields of nested records are columns, and periods are times.
    """
    frame = _frame(data)
    if (
        isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
        and (frame.index.name or "time") not in frame.columns
    ):
        frame = frame.reset_index(names=frame.index.name or "time")
    if not all(isinstance(name, str) for name in frame.columns):
        frame = frame.set_axis([_name(name) for name in frame.columns], axis="columns")
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f'Two columns are named "{name}". Rename one.')
    levels = {
        _name(name): frame.index.get_level_values(level).array
        for level, name in enumerate(frame.index.names)
        if name is not None
        and _name(name) not in frame.columns
        and not isinstance(frame.index, pd.RangeIndex)
    }
    changed = {name for name, dtype in frame.dtypes.items() if _is_special(dtype, frame, name)}
    if not levels and not changed:
        return frame
    columns = dict(levels)
    for name, series in frame.items():
        columns |= _plain_columns(name, series) if name in changed else {name: series.array}
    plain = pd.DataFrame(columns, frame.index.set_names([None] * frame.index.nlevels), copy=False)
    plain.attrs = frame.attrs
    return plain


def typed(
    frame: pd.DataFrame, kinds: Mapping[str, str], time: str | None, notices: list[str]
) -> pd.DataFrame:
    """A whole table with its text read as a file's is, in the `kinds` that are given.

    Text that holds times is left out, unless it is the `time`.
    """
    kinds = {**frame.attrs.get("kinds", {}), **kinds}
    cells = {
        name: found
        for name, series in frame.items()
        if kinds.get(name) != "ignored" and not (series.dtype.kind in "fiu" and name == time)
        if (found := as_cells(series.astype(object) if _is_miscast(series, kinds) else series)) is not None
    }
    if time and time in frame and frame[time].dtype.kind in "fiu" and len(frame):
        # Epoch numbers need no reading, but 202404 is a month.
        digits = pa.array(frame[time].iloc[:: len(frame) // _SAMPLE + 1], pa.float64(), safe=False)
        if (time_style(Cells(digits), time, True, None) or "") in CALENDAR_STYLES:
            cells[time] = pa.array(frame[time])
    # A date may be joined with a time of day that is text.
    dates = [name for name in frame.columns if frame[name].dtype.kind == "M" and kinds.get(name) != "ignored"]
    if not cells or not len(frame):
        return frame
    cells |= {name: pa.array(frame[name]) for name in dates}
    given = {name: kinds[name] for name in cells if name in kinds}
    options = ReadOptions(kinds=given, time=time if time in cells or time not in frame else None)
    survey, part = surveyed(cells, options, notices.append)
    for column in survey.columns.values():
        settle_kind(column, True, notices.append)
        if column.kind == "time" and column is not survey.time:
            column.kind = "ignored"
    survey.settle(complete=True)
    read = Conversion(survey).whole([part])
    columns = {name: frame[name].array for name in frame.columns if name not in cells}
    columns |= {name: series.array for name, series in read.items()}
    order = [name for name in dict.fromkeys([*frame.columns, *read.columns]) if name in columns]
    result = pd.DataFrame({name: columns[name] for name in order}, frame.index, copy=False)
    result.attrs["kinds"] = kinds | read.attrs.get("kinds", {})
    return result


def _is_miscast(series: pd.Series, kinds: Mapping[str, str]) -> bool:
    """Whether categories are to be read as numbers."""
    return isinstance(series.dtype, pd.CategoricalDtype) and kinds.get(series.name) == "numeric"


def _name(name: object) -> str:
    return ".".join(str(part) for part in name if part != "") if isinstance(name, tuple) else str(name)


def _is_special(dtype: Any, frame: pd.DataFrame, name: str) -> bool:
    """Whether a column holds periods or nested records."""
    if isinstance(dtype, pd.ArrowDtype):
        return bool(pa.types.is_struct(dtype.pyarrow_dtype))
    if dtype == np.dtype(object):
        return isinstance(
            next((value for value in frame[name].to_numpy() if pd.isna(value) is not True), None), dict
        )
    return isinstance(dtype, pd.PeriodDtype)


def _plain_columns(name: str, series: pd.Series) -> dict[str, Any]:
    if isinstance(series.dtype, pd.PeriodDtype):
        return {name: series.array.to_timestamp()}
    fields = _from_records(flatten({name: value}) if pd.isna(value) is not True else {} for value in series)
    return {field: column.array for field, column in fields.items()}


def _from_records(records: Iterable[dict[Any, Any]]) -> pd.DataFrame:
    held = list(records)
    limits.check_columns(len(set().union(*held)), "The table")
    frame = _built(held)
    for name in frame.columns[frame.dtypes == np.float64]:
        # Beside a gap, pandas makes floats of whole numbers, which would merge long ids.
        if frame[name].max() >= 10**MAX_DIGITS:
            frame[name] = pd.Series([record.get(name) for record in held], dtype=object)
    return frame


def _built(data: Any) -> pd.DataFrame:
    try:
        return pd.DataFrame(data)
    except UnicodeEncodeError:
        return pd.DataFrame(_printable(data))


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_printable(name): _printable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value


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
            return _built(dict(data))
        except ValueError as error:
            raise InputError(
                f"A dict must hold one list for each column, all equally long: {error}."
            ) from None
    if isinstance(data, Iterable):
        return _from_records(map(_record, data))
    raise InputError(f"Can't read records from {type(data).__name__}. Pass a table, dicts or a path.")


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    table = flat_table(table)
    for index, field in enumerate(table.schema):
        if pa.types.is_integer(field.type) and table[index].null_count:
            # As floats, long ids would merge.
            if (pc.max(table[index]).as_py() or 0) >= 10**MAX_DIGITS:
                table = table.set_column(index, field.name, table[index].cast(pa.string()))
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


def are_files(data: Any) -> bool:
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)
