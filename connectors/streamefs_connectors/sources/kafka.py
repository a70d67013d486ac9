"""A Kafka topic."""

import math
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any, Literal

import pyarrow as pa
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from streamefs.service import (
    Batch,
    ConnectorError,
    Duration,
    Intake,
    OverdueError,
    Record,
    Refused,
    Source,
    log,
    within,
)
from streamefs_connectors.kafka_client import Faults, KafkaClient, reason
from streamefs_connectors.sources import payloads
from streamefs_connectors.sources.kafka_offsets import Offsets
from streamefs_connectors.sources.kafka_times import times_of
from streamefs_connectors.sources.merge import Lane, Merge, Taken

_MOST_HELD = 100_000
_MOST_HELD_BYTES = 1 << 25
_WORTH_A_TABLE = 500
_TIMEOUT = 5.0
_POLL_SECONDS = 45.0
_CLOSE_SECONDS = 3.0
_SURVEY_SECONDS = 10.0
# Beyond `idle`, the source may be so far behind the broker and still have caught up.
_SLACK_SECONDS = 5.0


@dataclass(kw_only=True)
class KafkaSource(KafkaClient, Source):
    """Reads every partition, from the offsets in the checkpoint. The group's offsets only mirror those."""

    identity = ("topic",)

    group: str = "streamefs"
    start: Literal["earliest", "latest"] = "earliest"
    idle: Duration = timedelta(seconds=5)

    def for_replay(self) -> Source:
        return replace(self, start="earliest")

    def open(self, position: Any, intake: Intake) -> None:
        self._intake, self._position = intake, position
        self._connection: _Connection | None = None
        self._faults = Faults()

    def position(self) -> Any:
        return self._position

    def poll(self, limit: int) -> Batch:
        first_ever = not self._position
        try:
            # A new connection fetches again what the last one had not handed on.
            connection = self._connection = self._connection or _Connection(
                self, self._intake, Offsets(self._position, self._intake.restart), self._faults
            )
            batch = within(_POLL_SECONDS, partial(connection.poll, limit))
        except OverdueError as error:
            self._connection = None
            raise ConnectorError(f"can't read from Kafka: {error}") from None
        except KafkaException as error:
            self.close()
            raise ConnectorError(self._faults.explain(f"can't read from Kafka: {reason(error)}")) from None
        self._position = connection.offsets.position()
        batch.wants_commit = first_ever and self.start == "latest"
        return batch

    def commit(self) -> None:
        if self._connection:
            self._connection.mirror_offsets()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            # Closing waits for the last commit's answer, which a frozen broker never gives.
            with suppress(OverdueError, KafkaException):
                within(_CLOSE_SECONDS, connection.close)


class _Connection:
    """A consumer, and the messages that it has fetched."""

    def __init__(self, source: KafkaSource, intake: Intake, offsets: Offsets, faults: Faults) -> None:
        self._topic, self._group, self._intake, self._faults = source.topic, source.group, intake, faults
        self.offsets = offsets
        self._latest = source.start == "latest" and not offsets.next
        fixed = {
            "group.id": source.group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "error_cb": faults,
            "on_commit": self._note_group_fault,
        }
        defaults = {
            "queued.max.messages.kbytes": 16_384,
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 20,
        }
        self._consumer = Consumer(source.properties(defaults, fixed))
        self._idle = 0.0 if intake.once else source.idle.total_seconds()
        self._merge = Merge(self._idle)
        self._ends: dict[int, float] = {}
        self._paused: set[int] = set()
        self._message_bytes = 1.0
        self._survey_at = 0.0
        self._goal: dict[int, int] = {}
        """The partitions' ends at the moment `_goal_set_at`."""
        self._goal_set_at = -math.inf
        self._group_failed = False

    def poll(self, limit: int) -> Batch:
        # One broker's fault is routine, so ask the cluster before calling the source lost.
        if self._faults.any or time.monotonic() > self._survey_at:
            self._survey()
        self._fetch(limit)
        taken = self._merge.take(limit, time.monotonic())
        for partition, message in taken.last.items():
            self.offsets.take(partition, message)
        batch = _batch_of(taken)
        if (lag := self._lag()) is not None:
            batch.caught_up, batch.lag = True, timedelta(seconds=lag)
        return batch

    def mirror_offsets(self) -> None:
        offsets = [TopicPartition(self._topic, *place) for place in self.offsets.next.items()]
        with suppress(KafkaException):  # The next commit covers this one, and nothing depends on either.
            self._consumer.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        self._consumer.poll(0)  # Lets `Faults` hear why a connection failed.
        self._consumer.close()

    def _note_group_fault(self, error: KafkaError | None, _partitions: Any = None) -> None:
        if error and not self._group_failed:
            log.warning(
                'Can\'t commit offsets to the group "%s": %s. Reading goes on, but its lag is out of date.',
                *(self._group, error.str()),
            )
            self._group_failed = True

    def _survey(self) -> None:
        """Check that the cluster answers, and take on the partitions that are new."""
        topic = self._consumer.list_topics(self._topic, timeout=_TIMEOUT).topics[self._topic]
        if topic.error:
            raise KafkaException(topic.error)
        if self._faults.any:  # A partition whose leader is away must not pass for an idle one.
            for partition in self._merge.lanes:
                self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), timeout=_TIMEOUT)
        if new := sorted(set(topic.partitions) - set(self._merge.lanes)):
            self._consumer.incremental_assign([self._start(partition) for partition in new])
        self._latest, self._survey_at = False, time.monotonic() + _SURVEY_SECONDS
        self._faults.clear()

    def _start(self, partition: int) -> TopicPartition:
        """Give a partition an empty lane, and return where to fetch it from."""
        place = TopicPartition(self._topic, partition)
        low, high = self._consumer.get_watermark_offsets(place, timeout=_TIMEOUT)
        offset = self.offsets.start(partition, low, high, self._latest)
        if offset >= high:
            self.offsets.reach(partition, offset)
        self._ends[partition] = high if self._intake.once else math.inf
        self._merge.lanes[partition] = Lane(at_end=offset >= self._ends[partition], heard=time.monotonic())
        return TopicPartition(self._topic, partition, offset)

    def _fetch(self, limit: int) -> None:
        lanes = self._merge.lanes
        held = sum(len(lane.messages) for lane in lanes.values())
        fetched: dict[Any, list[Any]] = defaultdict(list)
        ends: dict[Any, Any] = {}
        for message in self._consumer.consume(limit, 0.1 if held < limit else 0.01):
            if (error := message.error()) is None:
                fetched[message.partition()].append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                ends[message.partition()] = message.offset()
            elif error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                self._note_group_fault(error)
            else:
                raise KafkaException(error)
        for partition, messages in fetched.items():
            if not self._hold(partition, messages):
                ends.pop(partition, None)
                self._consumer.incremental_unassign([TopicPartition(self._topic, partition)])
                self._consumer.incremental_assign([self._start(partition)])
            elif (end := messages[-1].offset() + 1) >= self._ends[partition]:
                ends[partition] = end
            elif ends.get(partition, end) < end:
                del ends[partition]
        for partition, end in ends.items():
            self.offsets.reach(partition, int(min(end, self._ends[partition])))
            lanes[partition].at_end = True
        self._pause_full_lanes()

    def _hold(self, partition: int, fetched: list[Any]) -> bool:
        """False if the partition turns out to be another than was read before."""
        if fetched[-1].offset() >= self._ends[partition]:
            fetched = [message for message in fetched if message.offset() < self._ends[partition]]
        messages = self.offsets.new(partition, fetched) if fetched else []
        if messages:
            records = _table_of(messages)
            times = times_of(messages, self._intake, records)
            self._merge.add(partition, times, messages, time.monotonic(), records)
            self._message_bytes = max(sum(map(len, messages)) / len(messages), 1.0)
        return messages is not None

    def _pause_full_lanes(self) -> None:
        """A partition that is far ahead waits at the broker, not in memory."""
        lanes = self._merge.lanes
        room = max(min(_MOST_HELD, _MOST_HELD_BYTES / self._message_bytes) // len(lanes), 100)
        full = {
            p for p, lane in lanes.items() if len(lane.messages) > (room // 2 if p in self._paused else room)
        }
        if full - self._paused:
            self._consumer.pause([TopicPartition(self._topic, p) for p in full - self._paused])
        if self._paused - full:
            self._consumer.resume([TopicPartition(self._topic, p) for p in self._paused - full])
        for partition in full | self._paused:
            lanes[partition].at_end &= self._intake.once
        self._paused = full

    def _lag(self) -> float | None:
        """How many seconds ago the broker held nothing but what has now been handed on. None if behind.

        On a live topic some messages always wait for the other partitions, so it never runs empty.
        """
        lanes, now = self._merge.lanes, time.monotonic()
        empty = {partition for partition, lane in lanes.items() if lane.at_end and not lane.messages}
        if len(empty) == len(lanes):
            return 0.0
        if self._intake.once:
            return None
        lag = now - self._goal_set_at
        recent = lag <= self._idle + _SLACK_SECONDS
        reached = recent and all(
            p in empty or 0 <= self._goal.get(p, -1) <= self.offsets.next[p] for p in lanes
        )
        if reached or not recent or min(self._goal.values()) < 0:
            # As of the last fetch, so this asks the broker nothing. Negative before the first.
            places = (TopicPartition(self._topic, partition) for partition in lanes)
            self._goal = {
                p.partition: self._consumer.get_watermark_offsets(p, cached=True)[1] for p in places
            }
            self._goal_set_at = now
        return lag if reached else None


def _table_of(messages: list[Any]) -> pa.Table | None:
    if len(messages) < _WORTH_A_TABLE:
        return None
    return payloads.table_of([message.value() for message in messages])


def _batch_of(taken: Taken) -> Batch:
    if table := taken.records or _table_of(taken.messages):
        return Batch(table.to_pandas(use_threads=False))
    records: list[Record] = []
    refused: list[Refused] = []
    for message in taken.messages:
        # A message without a value marks a deletion in a compacted topic.
        if (value := message.value()) is not None:
            place = f"at {message.partition()}:{message.offset()}"
            payloads.add(payloads.decode(value, place), records, refused)
    return Batch(records, refused)
