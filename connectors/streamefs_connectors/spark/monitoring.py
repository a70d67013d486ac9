"""A monitor for each key, on a stream or on a table."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, GroupedData, types
from pyspark.sql.streaming.state import GroupState, GroupStateTimeout

from streamefs import InputError, Monitor
from streamefs_connectors.spark import columns, parcels, results
from streamefs_connectors.spark.watch import STATE, Watch, check_unchanged


def monitor(
    stream: DataFrame, target: str | None = None, classes: object = None, *, time: str, **settings: Any
) -> DataFrame:
    """A stream of snapshots, from a monitor for each value of `by`. Write it in append mode.

    The parameters are those of `streamefs.Monitor`. With `by`, a window of time needs an `origin`. The
    monitors' state is kept in the query's `checkpointLocation`.
    """
    columns.check_frame(stream, "monitor", streaming=True)
    job, groups = _grouped(stream, Monitor(target, classes, time=time, **settings).settings)
    lines = groups.applyInPandasWithState(
        job.take_batch, results.SCHEMA, STATE, "append", GroupStateTimeout.NoTimeout
    )
    return results.with_columns(lines)


def replay(
    table: DataFrame, target: str | None = None, classes: object = None, *, time: str, **settings: Any
) -> DataFrame:
    """The snapshots of a table that ends, with each key's last step closed. The rest is as in `monitor`."""
    columns.check_frame(table, "replay", streaming=False)
    job, groups = _grouped(table, Monitor(target, classes, time=time, **settings).settings)
    if columns.only(table, [job.time]).toDF("time").where("time IS NOT NULL").isEmpty():
        raise InputError(f'No record has a time in "{job.time}".')
    return results.with_columns(groups.applyInPandas(lambda rows: job.take_all(rows), results.SCHEMA))


@dataclass(frozen=True)
class _Job:
    """What executors do with a group's parcels. `time` and `by` are spelt as the table spells them."""

    settings: dict[str, Any]
    time: str
    by: str | None

    def take_batch(
        self, group: Any, frames: Iterable[pd.DataFrame], state: GroupState
    ) -> Iterator[pd.DataFrame]:
        arrived = [parcel for frame in frames for parcel in frame["parcel"]]
        if group[0] == parcels.ROSTER:
            settings, keys = json.loads(state.get[2]) if state.exists else (self.settings, [])
            # A new key has no state of its own that could show the settings to have changed.
            check_unchanged(settings, self.settings)
            state.update((None, None, json.dumps([settings, self._enrol(keys, arrived)])))
            return
        watch = (
            Watch.from_state(state.get, self.settings) if state.exists else Watch(Monitor(**self.settings))
        )
        snapshots = watch.take(parcels.unpack(arrived), self.time)
        state.update(watch.to_state())
        if snapshots:
            yield results.as_json(snapshots)

    def take_all(self, rows: pd.DataFrame) -> pd.DataFrame:
        if rows["group"].iloc[0] == parcels.ROSTER:
            self._enrol([], rows["parcel"])
            return results.as_json([])
        watch = Watch(Monitor(**self.settings))
        return results.as_json(watch.finish(parcels.unpack(rows["parcel"]), self.time))

    def _enrol(self, known: list[str], arrived: Iterable[bytes]) -> list[str]:
        return parcels.enrol(known, parcels.listed(arrived), str(self.by), self.settings["max_keys"])


def _grouped(data: DataFrame, settings: dict[str, Any]) -> tuple[_Job, GroupedData]:
    time = columns.column_named(settings["time"], data)
    records = columns.prepared(data, settings, time)
    kind = data.schema[time].dataType
    if not isinstance(kind, columns.TIMES):
        raise InputError(
            f'The time column "{time}" has the type {kind.simpleString()}. Make it a timestamp first, with '
            "to_timestamp, or timestamp_seconds for epoch numbers."
        )
    if settings["by"] and settings["origin"] is None and not settings["window"].isdigit():
        raise InputError(
            "The keys share their steps, and on Spark none of them sees the first record. Give the time "
            'from which steps count, no later than the first record, as in origin="2024-01-01".'
        )
    if isinstance(kind, types.TimestampType) and settings["timezone"] is None:
        settings = _in_zone(settings, str(data.sparkSession.conf.get("spark.sql.session.timeZone")))
    by = settings["by"] and columns.column_named(settings["by"], data)
    split = partial(parcels.by_key, by=by, max_keys=settings["max_keys"])
    return _Job(settings, time, by), columns.map_tables(records, split, parcels.SCHEMA).groupBy("group")


def _in_zone(settings: dict[str, Any], zone: str) -> dict[str, Any]:
    """Spark's timestamps are instants, which its users read on the clock of the session's zone."""
    zoned: dict[str, Any] = settings | {"timezone": zone}
    try:
        return Monitor(**zoned).settings
    except InputError:
        raise InputError(
            f'The session\'s time zone, "{zone}", is no name of a zone. Give one, as in timezone="UTC".'
        ) from None
