"""Arrow's nested and special types as plain columns, alike for Parquet files and for tables in memory."""

import json

import pandas as pd
import pyarrow as pa


def flat_table(table: pa.Table) -> pa.Table:
    """With a column for each field of a struct, periods as the times when they start, and no decimals."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    for index, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            # Whole ones may be ids that no float holds. For the others, text gives the nearest float.
            texts = table[index].cast(pa.string())
            table = table.set_column(
                index, field.name, texts.cast(pa.float64()) if field.type.scale else texts
            )
        elif frequency := _period(field):
            counts = table[index].cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
            times = pd.PeriodIndex.from_ordinals(counts, freq=frequency).to_timestamp()
            table = table.set_column(index, field.name, pa.array(times))
    return table


def _period(field: pa.Field) -> str | None:
    """The frequency of pandas' periods. Arrow knows their type only once pandas has registered it."""
    about = field.metadata or {}
    if about.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(about[b"ARROW:extension:metadata"])["freq"])
    return getattr(field.type, "freq", None)
