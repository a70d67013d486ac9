"""A Spark table's columns: checked on the driver, and handed to Python as Arrow tables."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql

from streamefs import InputError, Monitor, Target, Where

TIMES = (types.TimestampType, types.TimestampNTZType, types.DateType)
_PLAIN = (
    *TIMES, types.NumericType, types.StringType, types.BooleanType, types.DayTimeIntervalType, types.NullType,
)  # fmt: skip
# Spark's batches of 10,000 records are joined up to this size, since each table has a fixed cost.
_TABLE_BYTES = 32 << 20


def check_frame(data: object, function: str, *, streaming: bool) -> None:
    if not isinstance(data, DataFrame):
        raise InputError(
            f"{function} takes a Spark DataFrame, not {type(data).__module__}.{type(data).__name__}. "
            "For other tables, use streamefs itself."
        )
    if data.isStreaming and not streaming:
        raise InputError(f"{function} needs a table that ends, and this is a stream. Use monitor.")
    if streaming and not data.isStreaming:
        raise InputError(f"{function} needs a stream, from spark.readStream. For a table, use replay.")


def column_named(name: str, data: DataFrame) -> str:
    """The column that a name stands for, whatever its letter case."""
    return Target.parse(name, data.columns).column


def where_of(settings: dict[str, Any], data: DataFrame) -> Where:
    """Without the setting, one that every record meets."""
    return Where.parse(settings["where"], data.columns) if settings["where"] else Where("", ())


def has_fractions(data: DataFrame, weight: str | None) -> bool:
    """Whether the weights' type can hold more than whole numbers."""
    kind = data.schema[column_named(weight, data)].dataType if weight else types.LongType()
    return not isinstance(kind, types.IntegralType) and getattr(kind, "scale", None) != 0


def prepared(data: DataFrame, settings: dict[str, Any], time: str | None) -> DataFrame:
    """The records with the types that Python reads exactly, and nulls in the ignored columns."""
    _check_names(data, settings)
    given = settings["target"] or []
    targets = [Target.parse(text, data.columns) for text in ([given] if isinstance(given, str) else given)]
    by = settings["by"] and column_named(settings["by"], data)
    weight = settings["weight"] and column_named(settings["weight"], data)
    needed = {time, by, weight, *(name for target in targets for name in target.columns)}
    needed |= {*where_of(settings, data).columns}
    ignored = {name.casefold() for name in settings["ignore"]}
    categories = {name for name, kind in settings["kinds"].items() if kind == "category"}
    categories |= {by or "", *(each.column for each in targets if each.has_classes and not each.sign)}
    categories = {name.casefold() for name in categories}
    # Two columns that are compared for equality may be long identifiers too.
    categories |= {
        name.casefold() for each in targets if _compares_alike(each, data) for name in each.columns
    }
    columns = [
        sql.lit(None).cast("boolean")
        if field.name.casefold() in ignored and field.name not in needed
        else _readable(sql.col(f"_{k}"), field, field.name.casefold() in categories)
        for k, field in enumerate(data.schema)
    ]
    return _numbered(data).select(columns).toDF(*data.columns)


def _compares_alike(target: Target, data: DataFrame) -> bool:
    is_equality = bool(target.other) and not target.reads_numbers
    return is_equality and len({data.schema[name].dataType for name in target.columns}) == 1


def _check_names(data: DataFrame, settings: dict[str, Any]) -> None:
    """Have a monitor refuse a mistyped name now, rather than on an executor."""
    blank = pd.DataFrame([[None] * len(data.columns)], columns=data.columns)
    if settings["time"]:
        blank[column_named(settings["time"], data)] = pd.Timestamp(0)
    Monitor(**settings).warm_up(blank)


def _readable(column: Column, field: types.StructField, is_category: bool) -> Column:
    kind = field.dataType
    if not isinstance(kind, _PLAIN):
        raise InputError(
            f'The column "{field.name}" has the type {kind.simpleString()}. Select its parts as columns, '
            "cast it to a string, or ignore it."
        )
    is_decimal = isinstance(kind, types.DecimalType)
    if is_category and (isinstance(kind, types.LongType) or getattr(kind, "scale", None) == 0):
        # Beside a null, pandas would round long identifiers to floats.
        return column.cast("string")
    return column.cast("double") if is_decimal else column


def _numbered(data: DataFrame) -> DataFrame:
    """Spark reads a dot in a name as a path, and ignores letter case, so columns go by position."""
    return data.toDF(*(f"_{k}" for k in range(len(data.columns))))


def only(data: DataFrame, names: Collection[str | None]) -> DataFrame:
    kept = {f"_{k}": name for k, name in enumerate(data.columns) if name in names}
    return _numbered(data).select(*kept).toDF(*kept.values())


def map_tables(
    data: DataFrame, function: Callable[[Iterator[pa.Table]], Iterator[pa.Table]], schema: str
) -> DataFrame:
    """Run a function on each partition's records, which it gets in tables of a bounded size."""
    names = data.columns

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for result in function(_tables(batches, names)):
            yield from result.to_batches()

    return _numbered(data).mapInArrow(run, schema)


def _tables(batches: Iterator[pa.RecordBatch], names: list[str]) -> Iterator[pa.Table]:
    waiting, size = [], 0
    for batch in batches:
        if len(batch):
            waiting.append(batch)
            size += batch.nbytes
        if size >= _TABLE_BYTES:
            yield _joined(waiting, names)
            waiting, size = [], 0
    if waiting:
        yield _joined(waiting, names)


def _joined(batches: list[pa.RecordBatch], names: list[str]) -> pa.Table:
    # Spark labels its instants with the session's zone, in spellings that Arrow may not know.
    columns = [
        column.cast(pa.timestamp("us", "UTC")) if getattr(column.type, "tz", None) else column
        for column in pa.Table.from_batches(batches).columns
    ]
    return pa.table(columns, names=names)
