"""A Kafka topic."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from confluent_kafka import KafkaError, KafkaException, Producer

from streamefs.service import ConnectorError, OverdueError, RejectedError, Sink, Status, within
from streamefs_connectors.kafka_client import Faults, KafkaClient

_DELIVERY_MILLISECONDS = 10_000
# librdkafka's own timeout can be turned off, and doesn't cover a request that is under way.
_SEND_SECONDS = 15.0
_CLOSE_SECONDS = 2.0


@dataclass(kw_only=True)
class KafkaSink(KafkaClient, Sink):
    """A message leaves the outbox once all replicas have it. A monitor's messages share a partition."""

    content: Literal["snapshots", "events"] = "events"

    def open(self, status: Callable[[], Status]) -> None:
        self._faults = Faults()
        defaults = {"message.timeout.ms": _DELIVERY_MILLISECONDS}
        self._producer = Producer(self.properties(defaults, {"acks": "all", "error_cb": self._faults}))

    def send(self, message: dict[str, Any]) -> None:
        results: list[KafkaError | None] = []
        try:
            self._producer.produce(
                self.topic,
                json.dumps(message).encode(),
                key=message.get("monitor") or "streamefs",
                on_delivery=lambda error, _: results.append(error),
            )
            self._producer.flush(_SEND_SECONDS)
            if not results:
                # The outbox offers it again, so this copy must not stay in the queue.
                self._producer.purge(blocking=False)
        except KafkaException as refusal:
            results.append(refusal.args[0])
        if (error := results[0] if results else KafkaError(KafkaError._MSG_TIMED_OUT)) is not None:
            kind = RejectedError if error.code() == KafkaError.MSG_SIZE_TOO_LARGE else ConnectorError
            raise kind(self._faults.explain(f"can't write to Kafka: {error.str()}"))
        self._faults.clear()

    def close(self) -> None:
        # Dropping a producer waits for its threads, and one may be waiting for a name server.
        with suppress(OverdueError):
            within(_CLOSE_SECONDS, lambda: delattr(self, "_producer"))
