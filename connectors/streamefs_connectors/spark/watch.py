"""One key's monitor on an executor, and what Spark keeps of it between batches."""

import json
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streamefs import InputError, Monitor, Snapshot
from streamefs_connectors.spark import parcels
from streamefs_connectors.spark.reference import SentReference

#: Spark refuses a checkpoint if this changes, so whatever else must be kept goes in the JSON of `notes`.
STATE = "monitor binary, ahead binary, notes string"

_TIMELESS, _FAR_AHEAD = "without a time", "far ahead of the other records"


@dataclass
class Watch:
    """A monitor that takes its records in batches, within which they have no order."""

    monitor: Monitor
    #: Records far ahead of the rest of their batch, which wait for the next batch to bear them out.
    ahead: pa.Table | None = None
    #: Where the last closed step ended, in microseconds.
    closed: int = parcels.FIRST
    #: What the next snapshot is to report, by reason.
    set_aside: Counter[str] = field(default_factory=Counter)
    #: Whether the time that all keys share applies to this one. It is judged anew from each of its batches.
    follows: bool = True
    #: The digest of the monitor's reference, if it has one.
    reference: str | None = None

    @classmethod
    def starting(cls, settings: dict[str, Any], reference: SentReference | None = None) -> Self:
        table, digest = (reference.table, reference.digest) if reference else (None, None)
        return cls(Monitor(**settings | {"reference": table}), reference=digest)

    def __post_init__(self) -> None:
        if (settings := self.monitor.settings)["by"]:
            self.monitor.share_budget(settings["max_keys"])

    def to_state(self, parts: dict[str, bytes] | None = None) -> tuple[bytes, bytes | None, str]:
        """If `parts` are kept apart from the state, they are replaced with those that it now names."""
        if parts is not None:
            parts.clear()
        checkpoint = self.monitor.to_bytes(parts)
        notes = {"size": len(checkpoint), "closed": self.closed, "set_aside": self.set_aside}
        notes["reference"] = self.reference
        ahead = None if self.ahead is None else parcels.pack(self.ahead)
        return pa.compress(checkpoint, "zstd", asbytes=True), ahead, json.dumps(notes)

    @classmethod
    def from_state(
        cls,
        state: tuple[Any, ...],
        settings: dict[str, Any],
        parts: dict[str, bytes] | None = None,
        reference: SentReference | None = None,
    ) -> Self:
        checkpoint, ahead, notes = state[0], state[1], json.loads(state[2])
        monitor = Monitor.from_bytes(pa.decompress(checkpoint, notes["size"], "zstd", asbytes=True), parts)
        check_unchanged(monitor.settings, settings)
        table, digest = (reference.table, reference.digest) if reference else (None, None)
        if monitor.settings != json.loads(json.dumps(settings)) or digest != notes.get("reference"):
            wanted = settings | {"reference": table}
            monitor.retune(**{name: wanted[name] for name in Monitor.RETUNABLE})
        waiting = ahead and parcels.unpack([ahead])
        return cls(monitor, waiting, notes["closed"], Counter(notes["set_aside"]), reference=digest)

    def take(self, batch: pa.Table, time: str, shared: int | None = None) -> list[Snapshot]:
        """The snapshots that a batch brings about. `shared` is the time that all keys have reached."""
        batch = self._in_order(batch, time)
        if not len(batch):
            return []
        if reach := reach_of(self.monitor.settings):
            batch = self._before_first_long_gap(batch, time, reach)
        snapshots = self.monitor.update_many(_typed(batch))
        # A shared time that is far ahead of a key's new records is wrong, or else the key is that late.
        self.follows = shared is None or shared - int(parcels.micros(batch, time)[-1]) <= reach
        return self._noted(snapshots) + (self.advance(shared) if shared and self.follows else [])

    def advance(self, shared: int) -> list[Snapshot]:
        """The snapshots of the steps that the other keys' records have closed."""
        return self._noted(self.monitor.advance(_moment(shared), other_keys=True))

    def _noted(self, snapshots: list[Snapshot]) -> list[Snapshot]:
        if snapshots and reach_of(self.monitor.settings):
            # The steps of arrivals run ahead of the judged ones.
            ends = {each.arrivals: pd.Timestamp(each.end) for each in snapshots}
            self.closed = int(max(ends.values()).as_unit("us").asm8.astype(np.int64))
        return self._reported(snapshots)

    def finish(self, records: pa.Table, time: str, shared: int | None = None) -> list[Snapshot]:
        """The snapshots of all of a key's records. `shared` is the time at which those of all keys end."""
        snapshots = self.monitor.update_many(_typed(self._in_order(records, time)))
        snapshots += [] if shared is None else self.monitor.advance(_moment(shared), other_keys=True)
        snapshots += self.monitor.flush()
        return self._reported(snapshots[::-1])[::-1]

    def _in_order(self, table: pa.Table, time: str) -> pa.Table:
        times = parcels.micros(table, time)
        timed = (times >= parcels.FIRST) & (times < parcels.LAST)
        self.set_aside[_TIMELESS] += int((~timed).sum())
        # In a window of records, it matters which of two ties is first, and a retry must choose the same.
        ties = [] if reach_of(self.monitor.settings) else table.column_names
        order = [name for name in dict.fromkeys([time, *ties]) if not pa.types.is_null(table[name].type)]
        return table.filter(timed).sort_by([(pc.field(name), "ascending") for name in order])

    def _before_first_long_gap(self, batch: pa.Table, time: str, reach: int) -> pa.Table:
        """The records up to the first long gap after the batch's middle.

        A monitor lets time jump when a few records in a row agree. Sorting would line up a batch's
        mistyped years, and every true record after them would be too late.
        """
        fresh = parcels.micros(batch, time)
        anchor = max(int(fresh[(len(fresh) - 1) // 2]), self.closed)
        later = np.concatenate([[anchor], fresh[fresh > anchor]])
        limit = later[np.append(np.diff(later) > reach, True).argmax()] + reach
        stop = int(fresh.searchsorted(limit, "right"))
        believed, waited = batch.slice(0, stop), self.ahead
        self.ahead = batch.slice(stop) if stop < len(batch) else None
        if waited is None:
            return believed
        reached = waited.filter(parcels.micros(waited, time) <= limit)
        self.set_aside[_FAR_AHEAD] += len(waited) - len(reached)
        return self._in_order(parcels.joined([reached, believed]), time)

    def _reported(self, snapshots: list[Snapshot]) -> list[Snapshot]:
        """With what was set aside, in the first that is not of arrivals."""
        for at, first in enumerate(snapshots):
            if not first.arrivals:
                counts, self.set_aside = self.set_aside + Counter(first.set_aside), Counter()
                snapshots[at] = replace(first, set_aside=dict(sorted(counts.items())))
                break
        return snapshots


def check_unchanged(stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    stored = Monitor(**stored).settings
    changes = [
        f"{name} was {stored.get(name)!r} and is now {value!r}"
        for name, value in json.loads(json.dumps(wanted)).items()
        if name not in Monitor.RETUNABLE and value != json.loads(json.dumps(stored.get(name)))
    ]
    if changes:
        raise InputError(
            f"The checkpoint is of another monitor: {'; '.join(changes)}. Change it back to go on, or use a "
            "new checkpointLocation to start afresh."
        )


def reach_of(settings: dict[str, Any]) -> int:
    """The gap in microseconds beyond which a record is far ahead; 0 for a window of records."""
    if settings["window"].isdigit():
        return 0
    return sum(length(settings[name]) for name in ("window", "every", "lateness") if settings[name])


def length(duration: str) -> int:
    """In microseconds."""
    if duration.endswith("mo"):
        raise InputError(
            f"On Spark, a duration can't be in months, as {duration!r} is. Give it in days or weeks."
        )
    return int(pd.Timedelta(duration.replace("d", "D").replace("w", "W")) // pd.Timedelta(1, "us"))


def _moment(micros: int) -> pd.Timestamp:
    return pd.Timestamp(np.datetime64(micros, "us"), tz="UTC")


def _typed(table: pa.Table) -> pa.Table:
    """Text as categories. Left to guess from its own first records, each key could guess differently."""
    columns = [
        column.dictionary_encode() if column.type in (pa.string(), pa.large_string()) else column
        for column in table.columns
    ]
    return pa.table(columns, names=table.column_names)
