"""One file that grows, and may be rotated."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamefs.data.files import ReadOptions
from streamefs.errors import InputError
from streamefs.service import Batch, ConnectorError, Intake, LocalPath, Source, log
from streamefs_connectors.sources.lines import options_for
from streamefs_connectors.sources.tail import Tail, UnorderedError
from streamefs_connectors.sources.whole import WholeFiles, moved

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
    reading: ReadOptions = field(default_factory=ReadOptions)

    def carry_over(self, position: Any, before: dict[str, Any]) -> Any:
        return position | {"renamed": True} if "tail" in position else {"whole": moved(position["whole"])}

    def for_replay(self) -> Source:
        return self

    def open(self, position: Any, intake: Intake) -> None:
        if self.path.is_dir():
            raise InputError(
                f'source.path: {self.path} is a folder. To read its files, write type = "folder".'
            )
        self._options, self._once = options_for(self.reading, intake), intake.once
        self._reader: Tail | WholeFiles | None = None
        self._has_read = False
        self._renamed = bool(position and position.get("renamed"))
        if position and "tail" in position:
            self._reader = Tail(self.path, self._options, position["tail"])
        elif position:
            self._reader = self._whole(position["whole"])

    def position(self) -> Any:
        inner = self._reader and self._reader.position()
        position = {"tail" if isinstance(self._reader, Tail) else "whole": inner} if inner else None
        return position | {"renamed": True} if position and self._renamed else position

    def poll(self, limit: int) -> Batch:
        if self._renamed and isinstance(self._reader, Tail):
            if not self._existing().stat().st_size:
                return Batch(caught_up=True)
            self._reader, self._renamed = self._reader if self._reader.recognises() else None, False
        if self._reader is None:
            with self._existing().open("rb") as file:
                head = file.read(1 << 13)
            if not head:
                return Batch(caught_up=True)
            self._reader = (
                self._whole(None) if _NOT_LINES.match(head) else Tail(self.path, self._options, None)
            )
        try:
            batch = self._reader.poll(limit)
        except UnorderedError:
            self.close()
            self._reader = self._whole(None)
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
            lambda: {"file": self._existing()}, self._options, _SETTLE_SECONDS, self._once, position
        )

    def _existing(self) -> Path:
        if not self.path.exists():
            raise ConnectorError(f"there is no file {self.path}")
        return self.path
