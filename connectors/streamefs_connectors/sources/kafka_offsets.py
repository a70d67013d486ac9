"""Where each partition goes on: the Kafka source's position."""

import time
import zlib
from collections import Counter
from typing import Any

from streamefs.errors import InputError
from streamefs.service import log


class Offsets:
    """Each partition's next offset, and the timestamp and checksum of the message before it.

    An offset means nothing once a topic is made anew, or a broker has lost the end of its log. So each
    connection first fetches the last message again. If that is gone or differs, the partition is read from
    its start, and its messages are passed over until one was sent later than the last that was taken.
    """

    def __init__(self, position: Any, restart: bool) -> None:
        self._restart = restart
        stored = dict(position or {})
        self._last: dict[int, list[Any]] = {int(p): last for p, last in stored.pop("last", {}).items()}
        self.next: dict[int, int] = {int(partition): offset for partition, offset in stored.items()}
        self._unchecked: set[int] = set()
        self._replaced: set[int] = set()
        self._passed: Counter[int] = Counter()

    def position(self) -> Any:
        offsets = {str(partition): offset for partition, offset in self.next.items()}
        return offsets | {"last": {str(p): last for p, last in self._last.items()}} if offsets else None

    def start(self, partition: int, low: int, high: int, latest: bool) -> int:
        """The offset to fetch from, in a partition that holds `low` up to `high`."""
        if partition not in self.next:
            self.next[partition] = high if latest else low
            self._last[partition] = [int(time.time() * 1000) if latest else -1, None]
        offset = self.next[partition]
        if offset > high and partition not in self._replaced:
            if partition not in self._last and not self._restart:
                raise InputError(
                    f"Partition {partition} ends at offset {high}, and {offset} was next, so it is unclear "
                    "which messages are new. If the topic was made anew, pass --restart-source once."
                )
            self._last.setdefault(partition, [-1, None])
            self._replace(partition)
        if partition in self._replaced:
            return low
        if offset < low:
            log.error(
                "Partition %d starts at offset %d, and %d was next: up to %d messages were deleted unread.",
                *(partition, low, offset, low - offset),
            )
            self.next[partition] = low
            self._last[partition] = [self._last.get(partition, [-1])[0], None]
        elif offset > low and self._last.get(partition, [None])[-1] is not None:
            self._unchecked.add(partition)
            return offset - 1
        self._unchecked.discard(partition)
        return self.next[partition]

    def new(self, partition: int, messages: list[Any]) -> list[Any] | None:
        """Those of the fetched messages that weren't taken before. None if `start` must be asked again."""
        if partition in self._unchecked:
            self._unchecked.remove(partition)
            # Compaction may have removed the last message, and then there is nothing to check.
            if messages[0].offset() < self.next[partition]:
                if _fingerprint(messages[0]) == self._last[partition]:
                    return messages[1:]
                self._replace(partition)
                return None
        if partition in self._replaced:
            sent = self._last[partition][0]
            old = next(
                (n for n, message in enumerate(messages) if message.timestamp()[1] > sent), len(messages)
            )
            self._passed[partition] += old
            if old < len(messages):
                self.reach(partition, messages[old].offset())
            return messages[old:]
        return messages

    def reach(self, partition: int, offset: int) -> None:
        """Note that a replaced partition holds nothing new before this offset."""
        if partition in self._replaced:
            self._replaced.remove(partition)
            self.next[partition], self._last[partition] = offset, [self._last[partition][0], None]
            log.warning(
                "Partition %d goes on at offset %d, past %d message(s) no newer than the last one read.",
                *(partition, offset, self._passed.pop(partition, 0)),
            )

    def take(self, partition: int, message: Any) -> None:
        self.next[partition], self._last[partition] = message.offset() + 1, _fingerprint(message)

    def _replace(self, partition: int) -> None:
        self._replaced.add(partition)
        log.warning(
            "Partition %d no longer holds the last message that was read, at offset %d: the topic is a new "
            "one, or the broker lost messages.",
            *(partition, self.next[partition] - 1),
        )


def _fingerprint(message: Any) -> list[Any]:
    return [message.timestamp()[1], zlib.crc32(message.value() or b"")]
