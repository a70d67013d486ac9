"""A Kafka topic."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from confluent_kafka import KafkaError, KafkaException, Producer

from streamefs.service import ConnectorError, RejectedError, Sink, Status
from streamefs_connectors.kafka_client import KafkaClient


@dataclass(kw_only=True)
class KafkaSink(KafkaClient, Sink):
    """A message leaves the outbox once all replicas have it. A monitor's messages share a partition."""

    content: Literal["snapshots", "events"] = "events"

    def open(self, status: Callable[[], Status]) -> None:
        self._producer = Producer(self.properties({"message.timeout.ms": 10_000}, {"acks": "all"}))

    def send(self, message: dict[str, Any]) -> None:
        results: list[KafkaError | None] = []
        try:
            self._producer.produce(
                self.topic,
                json.dumps(message).encode(),
                key=message.get("monitor") or "streamefs",
                on_delivery=lambda error, _: results.append(error),
            )
            self._producer.flush()
        except KafkaException as refusal:
            results.append(refusal.args[0])
        if (error := results[0]) is not None:
            kind = RejectedError if error.code() == KafkaError.MSG_SIZE_TOO_LARGE else ConnectorError
            raise kind(f"can't write to Kafka: {error.str()}")
