"""A Kafka topic."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any, Literal

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from streamefs.errors import RecordError
from streamefs.service import Batch, ConnectorError, Duration, Intake, Record, Refused, Source, log
from streamefs_connectors.kafka_client import KafkaClient, reason
from streamefs_connectors.sources import payloads
from streamefs_connectors.sources.merge import Lane, Merge

_MOST_HELD = 20_000
_TIMEOUT = 5.0
_SURVEY_SECONDS = 30.0


@dataclass(kw_only=True)
class KafkaSource(KafkaClient, Source):
    """Reads every partition, from the offsets in the checkpoint. The group's offsets only mirror those."""

    identity = ("topic",)

    group: str = "streamefs"
    start: Literal["earliest", "latest"] = "earliest"
    idle: Duration = timedelta(seconds=5)

    def open(self, position: Any, intake: Intake) -> None:
        self._intake = intake
        self._offsets = {int(partition): offset for partition, offset in (position or {}).items()}
        self._consumer: Consumer | None = None
        self._broken = False
        self._cause = ""

    def position(self) -> Any:
        return {str(partition): offset for partition, offset in self._offsets.items()} or None

    def poll(self, limit: int) -> Batch:
        first_ever = not self._offsets
        try:
            consumer = self._consumer or self._connect()
            if self._broken or time.monotonic() > self._survey_at:
                self._survey(consumer)
            self._fetch(consumer, limit)
        except KafkaException as error:
            # What was fetched and not handed on is fetched again by the next consumer.
            self.close()
            cause, self._cause = self._cause, ""
            raise ConnectorError(f"can't read from Kafka: {reason(error)}{cause}") from None
        records: list[Record] = []
        refused: list[Refused] = []
        for partition, (offset, decoded) in islice(self._merge.drain(time.monotonic()), limit):
            payloads.add(decoded, records, refused)
            self._offsets[partition] = offset + 1
        done = all(lane.at_end and not lane.messages for lane in self._merge.lanes.values())
        return Batch(records, refused, caught_up=done, wants_commit=first_ever and self.start == "latest")

    def commit(self) -> None:
        if self._consumer and self._offsets:
            offsets = [TopicPartition(self.topic, *place) for place in self._offsets.items()]
            with suppress(KafkaException):  # The next commit covers this one, and nothing depends on either.
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        if self._consumer:
            self._consumer.poll(0)  # Lets `_suspect` hear why a connection failed.
            self._consumer.close()
            self._consumer = None

    def _connect(self) -> Consumer:
        fixed = {
            "group.id": self.group,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "error_cb": self._suspect,
        }
        defaults = {
            "queued.max.messages.kbytes": 16_384,
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 20,
        }
        self._consumer = Consumer(self.properties(defaults, fixed))
        idle = 0.0 if self._intake.once else self.idle.total_seconds()
        self._merge: Merge[tuple[int, list[Record] | Refused]] = Merge(idle)
        self._ends: dict[int, float] = {}
        self._paused: set[int] = set()
        self._survey_at = 0.0
        return self._consumer

    def _suspect(self, error: KafkaError) -> None:
        """One broker's fault is routine, so ask the cluster before calling the source lost."""
        self._broken = True
        if error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL, KafkaError._RESOLVE):
            self._cause = f" ({error.str()})"

    def _survey(self, consumer: Consumer) -> None:
        """Check that the cluster answers, and take on the partitions that are new."""
        topic = consumer.list_topics(self.topic, timeout=_TIMEOUT).topics[self.topic]
        if topic.error:
            raise KafkaException(topic.error)
        if self._broken:  # A partition whose leader is away must not pass for an idle one.
            for partition in self._merge.lanes:
                consumer.get_watermark_offsets(TopicPartition(self.topic, partition), timeout=_TIMEOUT)
        first_ever = not self._offsets
        starts = {}
        for partition in sorted(set(topic.partitions) - set(self._merge.lanes)):
            place = TopicPartition(self.topic, partition)
            low, high = consumer.get_watermark_offsets(place, timeout=_TIMEOUT)
            offset = self._offsets.get(partition, high if first_ever and self.start == "latest" else low)
            if not low <= offset <= high:
                log.error(
                    "Partition %d holds the offsets %d to %d, and %d was next: messages were deleted "
                    "unread, or the topic is a new one. Going on from %d.",
                    *(partition, low, high, offset, low),
                )
                offset = low
            starts[partition] = offset
            self._ends[partition] = high if self._intake.once else math.inf
        self._offsets |= starts
        for partition, offset in starts.items():
            self._merge.lanes[partition] = Lane(
                at_end=offset >= self._ends[partition], heard=time.monotonic()
            )
        if starts:
            consumer.incremental_assign([TopicPartition(self.topic, *place) for place in starts.items()])
        self._broken, self._survey_at = False, time.monotonic() + _SURVEY_SECONDS

    def _fetch(self, consumer: Consumer, limit: int) -> None:
        lanes = self._merge.lanes
        held = sum(len(lane.messages) for lane in lanes.values())
        for message in consumer.consume(limit, 0.1 if held < limit else 0.02):
            partition, offset, error = message.partition(), message.offset(), message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            assert partition is not None and offset is not None
            if not error and offset < self._ends[partition]:
                value = message.value()
                # A message without a value marks a deletion in a compacted topic.
                decoded = [] if value is None else payloads.decode(value, f"at {partition}:{offset}")
                moment = self._time(decoded, message.timestamp()[1])
                self._merge.add(partition, moment, (offset, decoded), time.monotonic())
            if error or offset + 1 >= self._ends[partition]:
                lanes[partition].at_end = True
        # A partition that is far ahead waits at the broker, not in memory.
        room = max(_MOST_HELD // len(lanes), 100)
        full = {
            p for p, lane in lanes.items() if len(lane.messages) > (room // 2 if p in self._paused else room)
        }
        if full - self._paused:
            consumer.pause([TopicPartition(self.topic, partition) for partition in full - self._paused])
        if self._paused - full:
            consumer.resume([TopicPartition(self.topic, partition) for partition in self._paused - full])
        for partition in full | self._paused:
            lanes[partition].at_end &= self._intake.once
        self._paused = full

    def _time(self, decoded: list[Record] | Refused, sent: int) -> float:
        """What has no time is due at once."""
        if self._intake.time_of is None:
            return sent
        if isinstance(decoded, list) and decoded:
            with suppress(RecordError):
                return self._intake.time_of(decoded[0])
        return -math.inf
