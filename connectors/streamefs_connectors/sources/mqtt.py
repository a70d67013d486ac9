"""An MQTT subscription."""

import hashlib
import queue
import ssl
import sys
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from pydantic import Field, field_validator

from streamefs.service import (
    Batch,
    ConnectorError,
    Intake,
    LocalPath,
    OverdueError,
    Record,
    Refused,
    Source,
    log,
    within,
)
from streamefs_connectors.sources import payloads
from streamefs_connectors.sources.mqtt_overflow import Overflow

# With MQTT 5 the broker sends this many messages ahead of their acknowledgements, and then waits.
_IN_FLIGHT = 10_000
# Other brokers and versions stop far sooner: Mosquitto at 20 under MQTT 3.1.1, or even at 1.
_MAY_BE_STALLED = 10
_NEVER_EXPIRES = 2**32 - 1
_QUIET_SECONDS = 1.0
# A message that comes this soon after an acknowledgement may have been held back for it.
_HELD_BACK_SECONDS = 0.25
_CONNECT_SECONDS = 10.0
_CLOSE_SECONDS = 3.0
# A broker that freezes is noticed within twice this time.
_KEEPALIVE_SECONDS = 20


@dataclass(kw_only=True)
class MqttSource(Source):
    """A lasting session at QoS 1. A message is acknowledged once a checkpoint holds it."""

    identity = ("topic",)

    host: Annotated[str, Field(min_length=1)]
    topic: Annotated[str, Field(min_length=1)]
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: bool = False
    ca_file: LocalPath | None = None
    client_id: str | None = None
    protocol: Literal["5", "3.1.1"] = "5"

    @field_validator("topic")
    @classmethod
    def _is_a_filter(cls, topic: str) -> str:
        levels = topic.split("/")
        if "#" in levels[:-1] or any(len(level) > 1 and {"+", "#"} & set(level) for level in levels):
            raise ValueError('"+" and "#" each stand for a whole level, and "#" comes last')
        return topic

    def carry_over(self, position: Any, before: dict[str, Any]) -> Any:
        """The session stays, without its old subscription, which would fill the broker's queue."""
        return position | {"old_topics": [*position.get("old_topics", ()), before["topic"]]}

    def open(self, position: Any, intake: Intake) -> None:
        position = position or {"session": f"streamefs{uuid.uuid4().hex[:14]}", "last": []}
        self._session: str = position["session"]
        # The broker sends again what it has no acknowledgement for, and these are known by their marks.
        self._marks: dict[str, None] = dict.fromkeys(position["last"])
        self._old_topics = [topic for topic in position.get("old_topics", ()) if topic != self.topic]
        self._filter = self.topic.split("/", 2)[-1] if self.topic.startswith("$share/") else self.topic
        self._filter = self._filter.removeprefix("$queue/")
        self._overflow = Overflow()
        self._unacknowledged: list[tuple[int, int]] = []
        self._inbox: queue.Queue[tuple[int, paho.MQTTMessage]] = queue.Queue(_IN_FLIGHT)
        self._most_waiting = _MAY_BE_STALLED if self.protocol == "5" else 1
        """How many messages the broker is known to send ahead of their acknowledgements."""
        self._acknowledged_at = self._arrived_at = 0.0
        self._connection = 0
        self._subscribed = self._closing = False
        self._fault: str | None = None
        self._heard = self._subscribed_at = time.monotonic()
        self._client: paho.Client | None = None
        self._tls = ssl.create_default_context(cafile=self.ca_file) if self.tls or self.ca_file else None

    def position(self) -> Any:
        return {"session": self._session, "last": list(self._marks), "old_topics": self._old_topics}

    def poll(self, limit: int) -> Batch:
        if self._client is None:
            self._client = self._connect()
        records: list[Record] = []
        refused: list[Refused] = []
        deadline = time.monotonic() + 0.2
        drained = False
        while not drained and len(records) + len(refused) < limit and time.monotonic() < deadline:
            try:
                connection, message = self._inbox.get(timeout=0.02)
            except queue.Empty:
                drained = True
            else:
                self._heard, self._arrived_at = time.monotonic(), message.timestamp
                if self._is_new(connection, message):
                    payloads.add(
                        payloads.decode(bytes(message.payload), f"on {message.topic}"), records, refused
                    )
        lost = not self._subscribed and (self._fault or time.monotonic() - self._heard > _CONNECT_SECONDS)
        if lost and drained and not (records or refused):
            raise ConnectorError(f"no MQTT subscription: {self._fault or 'the broker does not answer'}")
        waiting = len(self._unacknowledged)
        self._most_waiting = min(max(self._most_waiting, waiting), _MAY_BE_STALLED)
        may_be_stalled = waiting >= self._most_waiting
        # MQTT has no end to see. The backlog is over when all is quiet, or when a trickle is all that comes.
        quiet = (
            not may_be_stalled and time.monotonic() - max(self._heard, self._acknowledged_at) > _QUIET_SECONDS
        )
        settled = time.monotonic() - self._subscribed_at > 5 * _QUIET_SECONDS
        was_not_held = waiting == 1 and self._arrived_at - self._acknowledged_at > _HELD_BACK_SECONDS
        trickle = drained and settled and len(records) > 0 and (was_not_held or not may_be_stalled)
        if self._subscribed and quiet:
            self._overflow.note_quiet()
        return Batch(
            records,
            refused,
            caught_up=self._subscribed and (quiet or trickle),
            wants_commit=may_be_stalled if drained else waiting >= _IN_FLIGHT // 2,
        )

    def _is_new(self, connection: int, message: paho.MQTTMessage) -> bool:
        again = False
        if message.qos:
            self._unacknowledged.append((connection, message.mid))
            content = b"%d %b" % (message.mid, bytes(message.payload))
            mark = hashlib.blake2b(content, digest_size=8).hexdigest()
            again = message.dup and mark in self._marks
            self._marks.pop(mark, None)
            self._marks[mark] = None
            self._overflow.note_message(connection, message.mid)
        # A lasting session may still hold messages, or a subscription, of a topic that is no longer wanted.
        wanted = paho.topic_matches_sub(self._filter, message.topic)
        # A retained message is an old one, which the broker repeats to every subscription.
        return wanted and not again and not message.retain

    def commit(self) -> None:
        for connection, number in self._unacknowledged:
            # A later connection may have given the number to another message.
            if self._client and connection == self._connection:
                self._client.ack(number, 1)
                self._acknowledged_at = time.monotonic()
        self._unacknowledged.clear()
        self._marks = dict.fromkeys(list(self._marks)[-_IN_FLIGHT:])

    def close(self) -> None:
        self._closing = True
        if self._client:
            self._client.disconnect()
            with suppress(OverdueError):  # Paho's thread may be waiting for a name server or a handshake.
                within(_CLOSE_SECONDS, self._client.loop_stop)

    def _connect(self) -> paho.Client:
        """Paho's thread connects, and connects again with back-off."""
        name = self.client_id or self._session
        lasting: dict[str, Any] = {}
        if self.protocol == "5":
            client = paho.Client(CallbackAPIVersion.VERSION2, name, protocol=paho.MQTTv5, manual_ack=True)
            properties = Properties(PacketTypes.CONNECT)
            properties.SessionExpiryInterval = _NEVER_EXPIRES
            properties.ReceiveMaximum = _IN_FLIGHT
            lasting = {"clean_start": False, "properties": properties}
        else:
            client = paho.Client(CallbackAPIVersion.VERSION2, name, clean_session=False, manual_ack=True)
        if self.username:
            client.username_pw_set(self.username, self.password)
        if self._tls:
            client.tls_set_context(self._tls)
        client.reconnect_delay_set(1, 30)
        client.on_connect = self._on_connect
        # Paho passes no cause, but makes this call while it handles the exception.
        client.on_connect_fail = lambda *_: self._lose(f"can't connect to the broker ({sys.exception()})")
        client.on_disconnect = lambda *_: self._lose(self._fault or "the connection was lost")
        client.on_subscribe = self._on_subscribe
        client.on_unsubscribe = self._on_unsubscribe
        client.on_message = self._on_message
        port = self.port or (8883 if self._tls else 1883)
        client.connect_async(self.host, port, _KEEPALIVE_SECONDS, **lasting)
        client.loop_start()
        return client

    def _lose(self, fault: str) -> None:
        self._subscribed, self._fault = False, fault
        self._connection += 1

    def _on_connect(self, client: paho.Client, _data: Any, flags: Any, code: Any, _properties: Any) -> None:
        if code.is_failure:
            self._lose(f"the broker refused the connection ({code})")
            return
        if self._marks and not flags.session_present:
            log.warning("The MQTT broker has forgotten this session. What was published meanwhile is lost.")
        if self._old_topics:
            client.unsubscribe(self._old_topics)
        client.subscribe(self.topic, qos=1)

    def _on_unsubscribe(self, *_: Any) -> None:
        self._old_topics = []

    def _on_subscribe(
        self, _client: paho.Client, _data: Any, _mid: int, codes: Any, _properties: Any
    ) -> None:
        self._heard = self._subscribed_at = time.monotonic()
        self._subscribed = not codes[0].is_failure
        self._fault = None if self._subscribed else f"the broker refused the topic ({codes[0]})"
        if codes[0].value == 0:
            log.warning(
                "The MQTT broker grants only QoS 0, so what is published while the service is down or behind "
                "is lost. Allow QoS 1 at the broker."
            )

    def _on_message(self, _client: paho.Client, _data: Any, message: paho.MQTTMessage) -> None:
        # Blocking here stops reading the socket, which is all that holds back messages at QoS 0.
        while not self._closing:
            try:
                return self._inbox.put((self._connection, message), timeout=0.1)
            except queue.Full:
                continue
