"""One file that grows, and may be rotated."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamefs.data.files import ReadOptions
from streamefs.errors import InputError
from streamefs.service import Batch, ConnectorError, Intake, LocalPath, Source, log
from streamefs_connectors.sources.lines import options_for
from streamefs_connectors.sources.memory import Id, id_columns, moved
from streamefs_connectors.sources.tail import KNOWN_AS, Tail, UnorderedError
from streamefs_connectors.sources.whole import WholeFiles

_SETTLE_SECONDS = 2.0
# Binary or UTF-16; a JSON document or ARFF; or lines that end in a lone carriage return.
_NOT_LINES = re.compile(
    rb"(?s:.{0,500}?[\0-\x08])"
    rb"|(?:\xef\xbb\xbf)?\s*(?:\[\s*\{|\{\s*\n|(?:%.*\n\s*)*@(?i:relation))"
    rb"|[^\n]*\r[^\n]+\r[^\n]"
)


@dataclass(kw_only=True)
class FileSource(Source):
    """CSV, JSON Lines and logs are followed line by line. Other files are read whole, at each change."""

    identity = ("path",)

    path: LocalPath
    id: Id = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    def carry_over(self, position: Any, before: dict[str, Any]) -> Any:
        return position | {"renamed": True}

    def for_replay(self) -> Source:
        return self

    def open(self, position: Any, intake: Intake) -> None:
        if self.path.is_dir():
            raise InputError(
                f'source.path: {self.path} is a folder. To read its files, write type = "folder".'
            )
        self._options, self._once = options_for(self.reading, intake, id_columns(self.id)), intake.once
        self._reader: Tail | WholeFiles | None = None
        self._has_read = False
        self._renamed = bool(position and position.get("renamed"))
        self._memory: list[Any] = []
        """What another reader has handed on."""
        if position and "tail" in position:
            self._reader = Tail(self.path, self._options, self.id, position["tail"])
        elif position:
            self._reader = self._whole(position["whole"])

    def position(self) -> Any:
        inner = self._reader and self._reader.position()
        position = {"tail" if isinstance(self._reader, Tail) else "whole": inner} if inner else None
        return position | {"renamed": True} if position and self._renamed else position

    def poll(self, limit: int) -> Batch:
        if self._renamed and self._reader:
            if not self._existing().stat().st_size:
                return Batch(caught_up=True)
            if not (isinstance(self._reader, Tail) and self._reader.recognises()):
                self._memory, self._reader = moved(self._reader.memory.state()), None
            self._renamed = False
        if self._reader is None:
            with self._existing().open("rb") as file:
                head = file.read(1 << 13)
            if not head:
                return Batch(caught_up=True)
            start = {"files": {}, "memory": self._memory}
            is_whole = _NOT_LINES.match(head)
            self._reader = self._whole(start) if is_whole else Tail(self.path, self._options, self.id, start)
        try:
            batch = self._reader.poll(limit)
        except UnorderedError:
            self.close()
            self._reader = self._whole({"files": {}, "memory": self._reader.memory.state()})
            batch = self._reader.poll(limit)
        self._has_read |= bool(len(batch.records))
        unfinished = isinstance(self._reader, Tail) and self._reader.unfinished
        if self._once and batch.caught_up and self._has_read and unfinished:
            log.warning("The last line of %s has no line break yet, so it waits for the next run.", self.path)
        return batch

    def close(self) -> None:
        if isinstance(self._reader, Tail):
            self._reader.close()

    def _whole(self, position: Any) -> WholeFiles:
        return WholeFiles(
            lambda: {KNOWN_AS: self._existing()},
            self._options,
            self.id,
            _SETTLE_SECONDS,
            self._once,
            position,
        )

    def _existing(self) -> Path:
        if not self.path.exists():
            raise ConnectorError(f"there is no file {self.path}")
        return self.path
