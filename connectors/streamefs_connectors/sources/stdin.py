"""Standard input."""

import os
import queue
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from streamefs.data.files import ReadOptions
from streamefs.service import Batch, Intake, Source, log
from streamefs_connectors.sources.lines import Lines, options_for

# The reader settles the columns' kinds on its first piece.
_FIRST_PIECE = 1 << 20


@dataclass(kw_only=True)
class StdinSource(Source):
    """CSV with a header, JSON Lines or a log. A pipe can't be read again, so there is no position."""

    reading: ReadOptions = field(default_factory=ReadOptions)

    def open(self, position: Any, intake: Intake) -> None:
        self._lines = Lines("standard input", options_for(self.reading, intake))
        self._once = intake.once
        self._data = b""
        self._ended = False
        self._blocks: queue.Queue[bytes] = queue.Queue(2)
        threading.Thread(target=self._listen, name="stdin", daemon=True).start()

    def _listen(self) -> None:
        with suppress(OSError):
            while block := os.read(0, 1 << 16):
                self._blocks.put(block)
        self._blocks.put(b"")

    def position(self) -> None:
        return None

    def close(self) -> None:
        if not self._ended and (self._data.strip() or not self._blocks.empty()):
            log.warning("Stopped before the end of standard input. What is still in the pipe is lost.")

    def poll(self, limit: int) -> Batch:
        wanted = len(self._data) + (self._lines.bytes_for(limit) if self._lines.started else _FIRST_PIECE)
        drained = False
        while not (self._ended or drained) and len(self._data) < wanted:
            try:
                block = self._blocks.get(timeout=0.02)
            except queue.Empty:
                drained = True
            else:
                self._data += block
                self._ended = not block
        size, batch = self._lines.read(self._data, last=self._ended)
        self._data = self._data[size:]
        batch.ended = self._ended and not self._data
        # A single run reads to the end of the pipe, however slow its writer.
        batch.caught_up = batch.ended or (drained and not self._once)
        return batch
