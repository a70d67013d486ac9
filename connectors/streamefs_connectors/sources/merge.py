"""Partitions that are read out of step with each other, put back into one order of time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Times = NDArray[np.float64]

# A message is judged by so many that follow it. Up to half of them may have a wrong time too.
_FOLLOWERS = 31


@dataclass
class Lane:
    """One partition's messages that were fetched and not yet handed on, and their times."""

    messages: list[Any] = field(default_factory=list)
    times: Times = field(default_factory=lambda: np.empty(0))
    """Minus infinity for a message that is due at once."""
    records: pa.Table | None = None
    """A row for each of the last messages, as far back as they were parsed alike."""
    at_end: bool = False
    """The broker has no more for now."""
    heard: float = 0.0

    def extend(self, times: Times, messages: Sequence[Any], records: pa.Table | None) -> None:
        self.messages += messages
        self.times = np.append(self.times, times)
        self.records = _joined([self.records, records]) or records

    def drop(self, count: int) -> pa.Table | None:
        """Let go of the first messages. Returns their records, if all were parsed."""
        records, unparsed = self.records, len(self.messages) - len(self.records or ())
        self.messages, self.times = self.messages[count:], self.times[count:]
        self.records = records and records[max(count - unparsed, 0) :]
        return None if unparsed or not records else records[:count]

    def due(self) -> Times:
        """When each message is due, for those with enough followers to tell.

        None is due before the one ahead of it. One that is later than most of its followers has a wrong
        time, and must not hold them up.
        """
        due = self.times.copy()
        timed = np.where(due > -np.inf, due, np.nan)
        if (np.fmax.accumulate(timed) > timed).any():
            followers = sliding_window_view(np.append(timed[1:], [np.nan] * _FOLLOWERS), _FOLLOWERS)
            earlier = (followers < timed[:, None]).sum(axis=1)
            wrong = 2 * earlier > (followers == followers).sum(axis=1)
            due[wrong] = np.fmin.reduce(followers[wrong], axis=1)
        return np.maximum.accumulate(due if self.at_end else due[:-_FOLLOWERS])


class Taken(NamedTuple):
    messages: list[Any]
    #: Each partition's last of them.
    last: dict[int, Any]
    #: A row for each message, if all were parsed alike.
    records: pa.Table | None = None


class Merge:
    """Hands on the earliest message, but only while no active partition could still bring an earlier one.

    A partition is active while the broker holds more of it, and for `idle` seconds after its last message.
    """

    def __init__(self, idle: float) -> None:
        self._idle = idle
        self.lanes: dict[int, Lane] = {}

    def add(
        self,
        partition: int,
        times: Times,
        messages: Sequence[Any],
        now: float,
        records: pa.Table | None = None,
    ) -> None:
        lane = self.lanes[partition]
        if now - lane.heard > self._idle and all(self._resting(other, now) for other in self.lanes.values()):
            # The topic wakes up, and the other partitions may be a moment behind.
            for other in self.lanes.values():
                other.heard = now
        lane.extend(times, messages, records)
        lane.at_end, lane.heard = False, now

    def take(self, limit: int, now: float) -> Taken:
        """Up to `limit` messages that are safe to hand on, in order."""
        lanes = sorted(self.lanes.items())
        due = [lane.due() for _, lane in lanes]
        counts = np.array([len(times) for times in due])
        active = np.array([not self._resting(lane, now) for _, lane in lanes])
        if not counts.any() or not counts[active].all():
            return Taken([], {})
        order = np.argsort(np.concatenate(due), kind="stable")
        # Stop where the first active partition runs out.
        ends = np.flatnonzero(np.isin(order, np.cumsum(counts)[active] - 1))
        order = order[: min(limit, ends[0] + 1 if len(ends) else limit)]
        owners = np.repeat(np.arange(len(lanes)), counts)[order]
        held: list[Any] = []
        last, parsed = {}, []
        for (partition, lane), taken in zip(lanes, np.bincount(owners).tolist(), strict=False):
            if taken:
                held += lane.messages[:taken]
                last[partition] = held[-1]
                parsed.append(lane.drop(taken))
        # Each message's place among those held, as a lane's messages keep their order.
        places = np.empty_like(order)
        places[owners.argsort(kind="stable")] = np.arange(len(order))
        records = _joined(parsed)
        return Taken([held[place] for place in places.tolist()], last, records and records.take(places))

    def _resting(self, lane: Lane, now: float) -> bool:
        return lane.at_end and now - lane.heard >= self._idle


def _joined(tables: list[pa.Table | None]) -> pa.Table | None:
    """None unless all are there, with the same columns and types."""
    alike = all(table and tables[0] and table.schema == tables[0].schema for table in tables)
    return pa.concat_tables(tables) if alike else None
