"""A JSON Lines file."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from streamefs.service import LocalPath, Sink, append_once


@dataclass
class JsonlSink(Sink):
    """One message a line, each exactly once: a line that a crash cut short is finished, not repeated."""

    path: LocalPath
    content: Literal["snapshots", "events"] = "snapshots"

    def send(self, message: dict[str, Any]) -> None:
        append_once(self.path, json.dumps(message, allow_nan=False).encode() + b"\n")
