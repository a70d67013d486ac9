"""Signs that an MQTT broker has dropped messages, which the protocol itself never tells."""

from streamefs.service import log

# Packet identifiers run from 1 to this, and then begin again.
_IDENTIFIERS = 65_535
# After so many consecutive identifiers, the broker is taken to count its messages.
_CONSECUTIVE = 100
_MOSQUITTOS_QUEUE = 1000
_ADVICE = "Raise the broker's limit, which is max_queued_messages in Mosquitto."


class Overflow:
    """Mosquitto numbers a message before it decides to drop it, so the next one that it sends shows a gap."""

    def __init__(self) -> None:
        self._connection = -1
        self._last = self._run = 0
        self._backlog: int | None = 0
        """How many messages have come since connecting. None once all was quiet."""

    def note_message(self, connection: int, identifier: int) -> None:
        if connection != self._connection:
            self._connection, self._run, self._backlog = connection, 0, 0
        gap = (identifier - self._last - 1) % _IDENTIFIERS
        # A step back is a broker that uses its identifiers again.
        if self._run >= _CONSECUTIVE and 0 < gap < _IDENTIFIERS - self._run:
            log.warning(
                "The MQTT broker seems to have dropped %d message(s) from a full queue. %s", gap, _ADVICE
            )
        self._last, self._run = identifier, 1 if gap else min(self._run + 1, _IDENTIFIERS // 2)
        if self._backlog is not None:
            self._backlog += 1

    def note_quiet(self) -> None:
        if self._backlog == _MOSQUITTOS_QUEUE:
            log.warning(
                "The MQTT broker had kept exactly %d messages, so it has probably dropped later ones. %s",
                *(_MOSQUITTOS_QUEUE, _ADVICE),
            )
        self._backlog = None
