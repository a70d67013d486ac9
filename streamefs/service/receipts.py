"""What a receiver of incidents has taken: when and where each was opened, and the resolutions to repeat."""

from datetime import timedelta

from streamefs.alerting import ALERT
from streamefs.service.connector import IncidentSink, Message
from streamefs.service.history import History

# Alertmanager's documentation asks for resolutions to be repeated this long, in case it restarts.
_REPEATED_FOR = timedelta(minutes=5).total_seconds()


def receipts_mark(sink: str) -> str:
    return f"receipts of sink {sink}"


class Receipts:
    """Only the sink's own thread uses them."""

    def __init__(self, name: str, sink: IncidentSink, history: History) -> None:
        self._mark, self._sink, self._history = receipts_mark(name), sink, history
        stored = history.mark(self._mark, {"open": {}, "ended": {}})
        self._open: dict[str, Message] = stored["open"]
        self._ended: dict[str, Message] = stored["ended"]

    def completed(self, message: Message) -> Message:
        """The message with `opened`, if the receiver has its incident open."""
        opened = self._open.get(message["dedup_key"])
        return message | {"opened": opened} if opened else message

    def note(self, message: Message, now: float) -> None:
        """The receiver has taken a message."""
        key = message["dedup_key"]
        if message["level"] != ALERT:
            if self._sink.repeat_interval():
                self._ended[key] = self.completed(message) | {"resolved_at": now}
            self._open.pop(key, None)
        elif key not in self._open:
            self._ended.pop(key, None)
            self._open[key] = {"at": now, "address": self._sink.address()}
        else:
            return
        self._save()

    def resolutions(self) -> list[Message]:
        return list(self._ended.values())

    def note_repeated(self, now: float) -> None:
        """Each is repeated at least once, as the next single run may come much later."""
        recent = {key: each for key, each in self._ended.items() if now < each["resolved_at"] + _REPEATED_FOR}
        if recent != self._ended:
            self._ended = recent
            self._save()

    def _save(self) -> None:
        self._history.set_mark(self._mark, {"open": self._open, "ended": self._ended})
