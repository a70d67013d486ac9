"""Snapshots and events as Spark rows."""

import json
from collections.abc import Iterable

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from streamefs import Snapshot

#: What an executor returns.
SCHEMA = "json string"

_FIELDS = """
    key string, step long, window struct<start: string, end: string, records: {count}>,
    rules array<struct<
        id: string, class: string, status: string, text: string, sql: string, p_value: double,
        counts: struct<covered: {count}, hits: {count}, class_total: {count}, total: {count}>,
        measures: map<string, double>, effect: double,
        values: struct<inside: double, elsewhere: double, overall: double, excess: double>>>,
    events array<struct<
        id: string, kind: string, text: string, rule: string, class: string, columns: array<string>,
        level: string, incident: string, since: string, direction: string, metric: string, reason: string,
        told: string>>,
    set_aside map<string, {count}>, notices array<string>, value double,
    incidents array<struct<id: string, kind: string, text: string, since: string, muted: boolean>>,
    arrivals boolean, told string,
    drift struct<against: string, start: string, end: string, columns: array<struct<
        column: string, psi: double, shifted: boolean, missing: double, unseen: double>>>
"""


def as_json(snapshots: Iterable[Snapshot]) -> pd.DataFrame:
    lines = [json.dumps(snapshot.to_dict(), allow_nan=False) for snapshot in snapshots]
    return pd.DataFrame({"json": lines}, dtype=object)


def with_columns(lines: DataFrame, *, fractions: bool) -> DataFrame:
    """The fields that queries need, beside the whole JSON. With `fractions`, counts are doubles."""
    fields = sql.from_json(
        "json", _FIELDS.format(count="double" if fractions else "long"), {"mode": "FAILFAST"}
    )
    rows = lines.select(fields.alias("fields"), "json").select("fields.*", "json")
    return rows.fillna(False, ["arrivals"])


def events(snapshots: DataFrame) -> DataFrame:
    """A row for each event of what `monitor` or `replay` returned, or of a table that it was written to.

    The columns are `key`, `step` and `end`, and then the event's own, such as `kind`, `level` and `text`.
    """
    return snapshots.select("key", "step", "window.end", sql.inline("events"))
