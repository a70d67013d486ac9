"""One key's monitor on an executor, and what Spark keeps of it between batches."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamefs import InputError, Monitor, Snapshot
from streamefs_connectors.spark import parcels

#: Spark refuses a checkpoint if this changes, so whatever else must be kept goes in the JSON of `notes`.
STATE = "monitor binary, ahead binary, notes string"

_RETUNABLE = ("pin", "mute", "max_keys")
_TIMELESS, _FAR_AHEAD = "without a time", "far ahead of the other records"
_FIRST, _LAST = (np.datetime64(day, "us").astype(np.int64) for day in ("0001-01-01", "10000-01-01"))


@dataclass
class Watch:
    """A monitor that takes its records in batches, within which they have no order."""

    monitor: Monitor
    #: Records far ahead of the rest of their batch, which wait for the next batch to bear them out.
    ahead: pa.Table | None = None
    #: Where the last closed step ended, in microseconds.
    closed: int = int(_FIRST)
    #: What the next snapshot is to report, by reason.
    set_aside: Counter[str] = field(default_factory=Counter)

    def to_state(self) -> tuple[bytes, bytes | None, str]:
        checkpoint = self.monitor.to_bytes()
        notes = {"size": len(checkpoint), "closed": self.closed, "set_aside": self.set_aside}
        ahead = None if self.ahead is None else parcels.pack(self.ahead)
        return pa.compress(checkpoint, "zstd", asbytes=True), ahead, json.dumps(notes)

    @classmethod
    def from_state(cls, state: tuple[Any, ...], settings: dict[str, Any]) -> Self:
        checkpoint, ahead, notes = state[0], state[1], json.loads(state[2])
        monitor = Monitor.from_bytes(pa.decompress(checkpoint, notes["size"], "zstd", asbytes=True))
        check_unchanged(monitor.settings, settings)
        monitor.retune(**{name: settings[name] for name in _RETUNABLE})
        return cls(monitor, ahead and parcels.unpack([ahead]), notes["closed"], Counter(notes["set_aside"]))

    def take(self, batch: pa.Table, time: str) -> list[Snapshot]:
        """The snapshots that a batch of a stream brings about."""
        batch = self._in_order(batch, time)
        if not len(batch):
            return []
        if reach := _reach(self.monitor.settings):
            batch = self._believed(batch, time, reach)
        snapshots = self.monitor.update_many(_typed(batch))
        if snapshots and reach:
            self.closed = int(pd.Timestamp(snapshots[-1].end).as_unit("us").asm8.astype(np.int64))
        return self._reported(snapshots)

    def finish(self, records: pa.Table, time: str) -> list[Snapshot]:
        """The snapshots of all of a key's records."""
        snapshots = self.monitor.update_many(_typed(self._in_order(records, time))) + self.monitor.flush()
        return snapshots[:-1] + self._reported(snapshots[-1:])

    def _in_order(self, table: pa.Table, time: str) -> pa.Table:
        times = _micros(table, time)
        timed = (times >= _FIRST) & (times < _LAST)
        self.set_aside[_TIMELESS] += int((~timed).sum())
        # In a window of records, it matters which of two ties is first, and a retry must choose the same.
        ties = [] if _reach(self.monitor.settings) else table.column_names
        order = [name for name in dict.fromkeys([time, *ties]) if not pa.types.is_null(table[name].type)]
        return table.filter(timed).sort_by([(pc.field(name), "ascending") for name in order])

    def _believed(self, batch: pa.Table, time: str, reach: int) -> pa.Table:
        """The records up to the first long gap after the batch's middle.

        A monitor lets time jump when a few records in a row agree. Sorting would line up a batch's
        mistyped years, and every true record after them would be too late.
        """
        fresh = _micros(batch, time)
        anchor = max(int(fresh[(len(fresh) - 1) // 2]), self.closed)
        later = np.concatenate([[anchor], fresh[fresh > anchor]])
        limit = later[np.append(np.diff(later) > reach, True).argmax()] + reach
        stop = int(fresh.searchsorted(limit, "right"))
        believed, waited = batch.slice(0, stop), self.ahead
        self.ahead = batch.slice(stop) if stop < len(batch) else None
        if waited is None:
            return believed
        reached = waited.filter(_micros(waited, time) <= limit)
        self.set_aside[_FAR_AHEAD] += len(waited) - len(reached)
        return self._in_order(parcels.joined([reached, believed]), time)

    def _reported(self, snapshots: list[Snapshot]) -> list[Snapshot]:
        if not snapshots:
            return []
        first, *rest = snapshots
        counts, self.set_aside = self.set_aside + Counter(first.set_aside), Counter()
        return [replace(first, set_aside=dict(sorted(counts.items()))), *rest]


def check_unchanged(stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    changes = [
        f"{name} was {stored.get(name)!r} and is now {value!r}"
        for name, value in json.loads(json.dumps(wanted)).items()
        if name not in _RETUNABLE and value != json.loads(json.dumps(stored.get(name)))
    ]
    if changes:
        raise InputError(
            f"The checkpoint is of another monitor: {'; '.join(changes)}. Change it back to go on, or use a "
            "new checkpointLocation to start afresh."
        )


def _reach(settings: dict[str, Any]) -> int:
    """The gap in microseconds beyond which a record is far ahead; 0 for a window of records."""
    if settings["window"].isdigit():
        return 0
    spans: Iterable[str] = filter(None, (settings[name] for name in ("window", "every", "lateness")))
    return sum(pd.Timedelta(s.replace("d", "D").replace("w", "W")) // pd.Timedelta(1, "us") for s in spans)


def _micros(table: pa.Table, time: str) -> NDArray[np.int64]:
    """A missing time is the least number."""
    return np.asarray(table[time].to_numpy()).astype("datetime64[us]").view(np.int64)


def _typed(table: pa.Table) -> pa.Table:
    """Text as categories. Left to guess from its own first records, each key could guess differently."""
    columns = [
        column.dictionary_encode() if column.type in (pa.string(), pa.large_string()) else column
        for column in table.columns
    ]
    return pa.table(columns, names=table.column_names)
