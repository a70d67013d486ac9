"""A monitor for each key, on a stream or on a table."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as sql
from pyspark.sql.streaming.state import GroupState, GroupStateTimeout

from streamefs import InputError, Monitor, Where
from streamefs_connectors.spark import columns, parcels, results
from streamefs_connectors.spark.parts import PartsProcessor, prepare_session
from streamefs_connectors.spark.reference import SentReference
from streamefs_connectors.spark.roster import Roster
from streamefs_connectors.spark.watch import STATE, Watch, check_unchanged, length, reach_of

# Each key is watched alone here, and all share the error budget, so there are fewer by default.
_KEYS: dict[str, Any] = {"max_keys": 100}
# The state of a key that sends nothing is removed after this many windows, or when its cycles are forgotten.
_KEPT_WINDOWS, _KEPT = 10, length("22d")
# As in a local monitor, a key counts towards the limit for a window, and at least this many steps.
_LEAST_STEPS = 4
_1970 = "TIMESTAMP_NTZ'1970-01-01 00:00:00'"


def monitor(
    stream: DataFrame,
    target: str | None = None,
    classes: object = None,
    *,
    time: str,
    shared_clock: bool = True,
    incremental: bool = True,
    **settings: Any,
) -> DataFrame:
    """A stream of snapshots, from a monitor for each value of `by`. Write it in append mode.

    The parameters are those of `streamefs.Monitor`. With `by`, a window of time needs an `origin`. The
    monitors' state is kept in the query's `checkpointLocation`. Without a `shared_clock`, only a key's own
    records close its steps, so one that stops raises no alert. A batch stores a key's new records; without
    `incremental`, its whole state, as any state store can.
    """
    columns.check_frame(stream, "monitor", streaming=True)
    job, rows = _prepared(
        stream, settings | {"target": target, "classes": classes, "time": time}, shared_clock
    )
    groups = (_with_watermark(rows) if job.shares_clock else rows.drop("bulk")).groupBy("group")
    if incremental:
        prepare_session(stream.sparkSession)
        processor = PartsProcessor(job.take_batch, has_timers=job.shares_clock)
        mode = "EventTime" if job.shares_clock else "None"
        lines = groups.transformWithStateInPandas(processor, results.SCHEMA, "Append", mode)
    else:
        timeout = GroupStateTimeout.EventTimeTimeout if job.shares_clock else GroupStateTimeout.NoTimeout
        lines = groups.applyInPandasWithState(job.take_batch, results.SCHEMA, STATE, "append", timeout)
    return results.with_columns(lines, fractions=columns.has_fractions(stream, job.settings["weight"]))


def _with_watermark(rows: DataFrame) -> DataFrame:
    """Spark's watermark follows the bulk of the records, and wakes the keys that have sent none."""
    marked = rows.withColumn("bulk", sql.timestamp_micros("bulk")).withWatermark("bulk", "0 seconds")
    # Spark drops the rows behind its watermark. Monitors judge lateness themselves, so no row may seem so.
    never_late = sql.timestamp_micros(sql.lit(parcels.NEVER))
    return marked.select("group", "parcel", never_late.alias("bulk", metadata=marked.schema["bulk"].metadata))


def replay(
    table: DataFrame,
    target: str | None = None,
    classes: object = None,
    *,
    time: str,
    shared_clock: bool = True,
    **settings: Any,
) -> DataFrame:
    """The snapshots of a table that ends, with each key's last step closed. The rest is as in `monitor`."""
    columns.check_frame(table, "replay", streaming=False)
    job, rows = _prepared(
        table, settings | {"target": target, "classes": classes, "time": time}, shared_clock
    )
    times = columns.only(table, [job.time]).toDF("time").where("time IS NOT NULL")
    if times.isEmpty():
        raise InputError(f'No record has a time in "{job.time}".')
    end = _end_of(times, reach_of(job.settings)) if job.shares_clock else None
    lines = rows.groupBy("group").applyInPandas(lambda rows: job.take_all(rows, end), results.SCHEMA)
    return results.with_columns(lines, fractions=columns.has_fractions(table, job.settings["weight"]))


def _end_of(times: DataFrame, reach: int) -> int:
    """The newest time, in microseconds, that is not far ahead of nearly all the others."""
    is_instant = isinstance(times.schema["time"].dataType, types.TimestampType)
    since_1970 = (
        "unix_micros(time)" if is_instant else f"timestampdiff(MICROSECOND, {_1970}, time::timestamp_ntz)"
    )
    micros = times.selectExpr(f"{since_1970} AS time")
    (nearly_all,) = micros.agg(sql.percentile_approx("time", 0.99)).collect()[0]
    return int(micros.where(sql.col("time") <= nearly_all + reach).agg(sql.max("time")).collect()[0][0])


@dataclass(frozen=True)
class _Job:
    """What executors do with a group's parcels. `time` is spelt as the table spells it."""

    settings: dict[str, Any]
    time: str
    roster: Roster | None
    shares_clock: bool
    reference: SentReference | None

    def take_batch(
        self,
        group: Any,
        frames: Iterable[pd.DataFrame],
        state: GroupState,
        parts: dict[str, bytes] | None = None,
    ) -> Iterator[pd.DataFrame]:
        arrived = [parcel for frame in frames for parcel in frame["parcel"]]
        if self.roster and group[0] == parcels.ROSTER:
            settings, known = json.loads(state.get[2]) if state.exists else (self.settings, {})
            # A new key has no state of its own that could show the settings to have changed.
            check_unchanged(settings, self.settings)
            state.update((None, None, json.dumps([settings, self.roster.after(known, arrived)])))
            return
        watch = (
            Watch.from_state(state.get, self.settings, parts, self.reference)
            if state.exists
            else Watch.starting(self.settings, self.reference)
        )
        shared = state.getCurrentWatermarkMs() * 1000 if self.shares_clock else 0
        if state.hasTimedOut and not (watch.monitor.keys or watch.monitor.waiting):
            state.remove()
            return
        snapshots = (
            watch.take(parcels.unpack(arrived), self.time, shared or None)
            if arrived
            else watch.advance(shared)
        )
        state.update(watch.to_state(parts))
        if self.shares_clock and watch.follows and (due := self._due(watch.monitor, shared)) is not None:
            state.setTimeoutTimestamp(max(due, shared, 1000) // 1000)
        if snapshots:
            yield results.as_json(snapshots)

    def _due(self, monitor: Monitor, shared: int) -> int | None:
        """Spark wakes a key once the watermark is past this time."""
        # The steps of records that wait for their target close long before they are judged.
        if monitor.waiting:
            return shared
        if monitor.due is None:
            return None
        kept = max(_KEPT, _KEPT_WINDOWS * length(self.settings["window"]))
        return monitor.due - 1 if monitor.keys else shared + kept

    def take_all(self, rows: pd.DataFrame, end: int | None) -> pd.DataFrame:
        if self.roster and rows["group"].iloc[0] == parcels.ROSTER:
            self.roster.after({}, rows["parcel"])
            return results.as_json([])
        watch = Watch.starting(self.settings, self.reference)
        return results.as_json(watch.finish(parcels.unpack(rows["parcel"]), self.time, end))


def _prepared(data: DataFrame, given: dict[str, Any], shared_clock: bool) -> tuple[_Job, DataFrame]:
    reference = None if given.get("reference") is None else SentReference.of(given["reference"])
    settings = Watch.starting(_KEYS | given, reference).monitor.settings
    if given.get("outcomes") is not None and settings["outcomes"] is None:
        raise InputError("On Spark, outcomes can't be a table of their own. Union them with the records.")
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
    timed = not settings["window"].isdigit()
    lifetime = max(length(settings["window"]), _LEAST_STEPS * length(settings["every"])) if timed else None
    roster = Roster(by, settings["max_keys"], lifetime) if by else None
    # A record can't be held against `where` before its outcome is known.
    where = Where("", ()) if settings["wait"] or settings["ahead"] else columns.where_of(settings, data)
    by_key = partial(parcels.by_key, time=time, roster=roster, where=where)
    rows = columns.map_tables(records, by_key, parcels.SCHEMA)
    return _Job(settings, time, roster, bool(shared_clock and by and timed), reference), rows


def _in_zone(settings: dict[str, Any], zone: str) -> dict[str, Any]:
    """Spark's timestamps are instants, which its users read on the clock of the session's zone."""
    zoned: dict[str, Any] = settings | {"timezone": zone}
    try:
        return Monitor(**zoned).settings
    except InputError:
        raise InputError(
            f'The session\'s time zone, "{zone}", is no name of a zone. Give one, as in timezone="UTC".'
        ) from None
