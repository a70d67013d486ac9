"""Sources in, typed frames out."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
import pyarrow.csv

from streamefs.data.files.options import ReadOptions


def read(source: Any, **options: Any) -> pd.DataFrame:
    """All the records of a CSV file."""
    return _load(source, ReadOptions(**options))


def read_chunks(
    source: Any,
    options: ReadOptions,
    *,
    notify: Callable[[str], None],
    progress: Callable[[float], None] | None = None,
) -> Iterator[pd.DataFrame]:
    """The records of `read`, a frame at a time."""
    yield _load(source, options)


def read_in_time_order(
    source: Any,
    options: ReadOptions,
    *,
    notify: Callable[[str], None],
    progress: Callable[[float], None] | None = None,
) -> Iterator[pd.DataFrame]:
    """The records of `read_chunks`, sorted by time."""
    frame = _load(source, options)
    yield frame.sort_values(options.time, kind="stable", ignore_index=True) if options.time else frame


def _load(source: Any, options: ReadOptions) -> pd.DataFrame:
    convert = pyarrow.csv.ConvertOptions(strings_can_be_null=True, null_values=["", "?"])
    parts = source if isinstance(source, list | tuple) else [source]
    tables = [
        pyarrow.csv.read_csv(sys.stdin.buffer if p == "-" else p, convert_options=convert) for p in parts
    ]
    frame = pyarrow.concat_tables(tables).to_pandas(strings_to_categorical=True, date_as_object=False)
    frame.attrs["notices"] = []
    return frame.drop(columns=[name for name, kind in options.kinds.items() if kind == "ignored"])
