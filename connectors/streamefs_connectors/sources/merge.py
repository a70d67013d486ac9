"""Partitions that are read out of step with each other, put back into one order of time."""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")

_LOOKAHEAD = 8


@dataclass
class Lane(Generic[T]):
    """One partition's messages that were fetched and not yet handed on, each with its time."""

    messages: deque[tuple[float, T]] = field(default_factory=deque)
    at_end: bool = False
    """The broker has no more for now."""
    heard: float = 0.0

    def time(self) -> float:
        """When the first message is due. One that is far ahead of its followers mustn't hold them up."""
        first, *rest = (time for time, _ in islice(self.messages, _LOOKAHEAD))
        rest = sorted(time for time in rest if time > -math.inf)
        return rest[0] if rest and first > rest[len(rest) // 2] else first


class Merge(Generic[T]):
    """Hands on the earliest message, but only while no active partition could still bring an earlier one.

    A partition is active while the broker holds more of it, and for `idle` seconds after its last message.
    """

    def __init__(self, idle: float) -> None:
        self._idle = idle
        self.lanes: dict[int, Lane[T]] = {}

    def add(self, partition: int, time: float, message: T, now: float) -> None:
        lane = self.lanes[partition]
        if now - lane.heard > self._idle and all(self._resting(other, now) for other in self.lanes.values()):
            # The topic wakes up, and the other partitions may be a moment behind.
            for other in self.lanes.values():
                other.heard = now
        lane.messages.append((time, message))
        lane.at_end, lane.heard = False, now

    def drain(self, now: float) -> Iterator[tuple[int, T]]:
        """The messages that are safe to hand on, in order. Stopping early loses nothing."""
        if not self._ready(self.lanes.values(), now):
            return
        due = [(lane.time(), partition) for partition, lane in self.lanes.items() if lane.messages]
        heapq.heapify(due)
        while due:
            partition = heapq.heappop(due)[1]
            lane = self.lanes[partition]
            yield partition, lane.messages.popleft()[1]
            if not self._ready([lane], now):
                return
            if lane.messages:
                heapq.heappush(due, (lane.time(), partition))

    def _ready(self, lanes: Iterable[Lane[T]], now: float) -> bool:
        return all(
            len(lane.messages) >= _LOOKAHEAD or (lane.at_end and lane.messages) or self._resting(lane, now)
            for lane in lanes
        )

    def _resting(self, lane: Lane[T], now: float) -> bool:
        return lane.at_end and now - lane.heard >= self._idle
