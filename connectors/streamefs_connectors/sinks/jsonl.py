"""A JSON Lines file."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from streamefs.service import LocalPath, Message, Sink, append_once


@dataclass
class JsonlSink(Sink):
    """One message a line, each exactly once: a line that a crash cut short is finished, not repeated."""

    path: LocalPath
    content: Literal["snapshots", "events"] = "snapshots"

    def send(self, message: dict[str, Any]) -> None:
        append_once(self.path, json.dumps(message, allow_nan=False).encode() + b"\n")

    def trial(self, alert: Message, resolution: Message) -> str:
        if self.content == "events":
            return super().trial(alert, resolution)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.open("ab").close()
        return "can be written; it holds only snapshots, so no trial was added"
