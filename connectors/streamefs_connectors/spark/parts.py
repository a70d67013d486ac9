"""A key's state as a map of parts, of which a batch writes only the new ones."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.streaming.stateful_processor import StatefulProcessor, StatefulProcessorHandle, TimerValues

from streamefs import InputError
from streamefs_connectors.spark.watch import STATE

#: Takes a group, its frames, its state, and its parts, which it replaces with those that it still needs.
TakeBatch = Callable[[Any, Iterable[pd.DataFrame], Any, dict[str, bytes]], Iterator[pd.DataFrame]]

_PROVIDER = "spark.sql.streaming.stateStore.providerClass"
_ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
_CHANGES_ONLY = "spark.sql.streaming.stateStore.rocksdb.changelogCheckpointing.enabled"


def prepare_session(session: SparkSession) -> None:
    """Choose the only state store that holds maps. A query that has a checkpoint keeps its own store."""
    for name, value in ((_PROVIDER, _ROCKSDB), (_CHANGES_ONLY, "true")):
        if session.conf.get(name, None) is None:
            session.conf.set(name, value)
    if "RocksDB" not in str(session.conf.get(_PROVIDER)):
        raise InputError(
            f"Storing only the new records needs the RocksDB state store. Leave {_PROVIDER} unset, "
            "or pass incremental=False."
        )


class PartsProcessor(StatefulProcessor):
    """Runs a function that was written for `applyInPandasWithState` on a value, a map and a timer."""

    def __init__(self, take_batch: TakeBatch, *, has_timers: bool) -> None:
        self._take_batch, self._has_timers = take_batch, has_timers

    def init(self, handle: StatefulProcessorHandle) -> None:
        self._handle = handle
        self._value = handle.getValueState("monitor", STATE)
        self._parts = handle.getMapState("parts", "name string", "size long, content binary")

    def handleInputRows(self, key: Any, rows: Any, timerValues: TimerValues) -> Iterator[pd.DataFrame]:
        return self._run(key, rows, timerValues, timed_out=False)

    def handleExpiredTimer(
        self, key: Any, timerValues: TimerValues, expiredTimerInfo: Any
    ) -> Iterator[pd.DataFrame]:
        return self._run(key, [], timerValues, timed_out=True)

    def _run(
        self, key: Any, frames: Iterable[pd.DataFrame], clock: TimerValues, *, timed_out: bool
    ) -> Iterator[pd.DataFrame]:
        value = self._value.get() if self._value.exists() else None
        state = _GroupState(value, clock.getCurrentWatermarkInMs(), timed_out)
        parts = {
            name: pa.decompress(content, size, "zstd", asbytes=True)
            for (name,), (size, content) in self._parts.iterator()
        }
        stored = set(parts)
        results = list(self._take_batch(key, frames, state, parts))

        if state.get is None:
            self._value.clear()
            parts.clear()
        else:
            self._value.update(state.get)
        for name in stored - parts.keys():
            self._parts.removeKey((name,))
        for name in parts.keys() - stored:
            self._parts.updateValue(
                (name,), (len(parts[name]), pa.compress(parts[name], "zstd", asbytes=True))
            )
        if self._has_timers:
            self._set_timer(state.timeout, timed_out)
        return iter(results)

    def _set_timer(self, timeout: int | None, timed_out: bool) -> None:
        # A key has one timer, which Spark itself deletes once it has expired.
        for timer in [] if timed_out else list(self._handle.listTimers()):
            self._handle.deleteTimer(timer)
        if timeout is not None:
            # A timeout passes once the watermark is beyond it, but a timer once the watermark reaches it.
            self._handle.registerTimer(timeout + 1)


class _GroupState:
    """What a monitor uses of Spark's `GroupState`, under the same names."""

    def __init__(self, value: tuple[Any, ...] | None, watermark: int, timed_out: bool) -> None:
        self.get, self.exists, self.hasTimedOut = value, value is not None, timed_out
        self._watermark = watermark
        self.timeout: int | None = None

    def update(self, value: tuple[Any, ...]) -> None:
        self.get = value

    def remove(self) -> None:
        self.get = None

    def getCurrentWatermarkMs(self) -> int:
        return self._watermark

    def setTimeoutTimestamp(self, timeout: int) -> None:
        self.timeout = timeout
