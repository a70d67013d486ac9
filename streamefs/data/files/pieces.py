"""A growing CSV, JSON Lines or log file, read piece by piece and across restarts."""

import copy
import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from streamefs.data.files.clocks import Join
from streamefs.data.files.conversion import Conversion
from streamefs.data.files.delimited import Delimited
from streamefs.data.files.dialects import Dialect
from streamefs.data.files.formats import text_format
from streamefs.data.files.header import Header
from streamefs.data.files.inputs import Block
from streamefs.data.files.jsonl import JsonLines
from streamefs.data.files.kinds import Column
from streamefs.data.files.logs import LogLines
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.raw import Notify, RawTable, shown
from streamefs.data.files.seen import Seen
from streamefs.data.files.stamps import NO_TIME
from streamefs.data.files.survey import Part, Survey
from streamefs.data.files.text import Lines
from streamefs.data.spelling import fold
from streamefs.errors import InputError

_FORMAT = 2
#: The records behind an open quote wait for so many lines at most.
_QUOTED_LINES = 100


class _Growing(Delimited):
    """In a growing file a short row is a broken write, and is set aside."""

    #: The layout of the file that this one replaced, which holds unless a header comes again.
    inherited: tuple[Dialect, Header] | None = None

    def feed(self, block: Block) -> Iterator[RawTable]:
        if self.inherited and block.data.strip():
            names = {fold(cell) for cell in self.inherited[1].cells} - {""}
            cells = re.split(r'[,;\t|"\n]', block.data[: 2**16].decode(errors="ignore"))
            start = {fold(part) for cell in cells for part in cell.split(self.inherited[0].separator)}
            if len(names & start) * 2 <= len(names):
                self.layout = self.inherited
            self.inherited = None
        # An empty file is no fault here.
        return super().feed(block) if self.layout or (self.pending + block.data).strip() else iter(())

    def can_close(self, text: str) -> bool:
        return text.count("\n") <= _QUOTED_LINES and super().can_close(text)

    def short_row(self, row: list[str], width: int, text: str, problem: str) -> bool:
        self._reject(text, f"{problem}.")
        return False


class PieceReader:
    """Reads consecutive pieces of one source as `read_chunks` reads a pipe.

    What the first records settle (encoding, separator, names, kinds, spellings) holds for all later ones, and
    `to_dict` carries it to another process.
    """

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._name, self._options = name, options
        #: None until the first line has shown it.
        self.format: str | None = None
        self._notices: list[str] = []
        self._rejected: list[tuple[str, str]] = []
        notify: Notify = self._notices.append
        self._lines = Lines(name, options.encoding, notify)
        self._parser: _Growing | JsonLines | LogLines | None = None
        self._survey = Survey(options, notify)
        self._conversion = Conversion(self._survey, notify, complete=False)

    def feed(self, piece: bytes, last: bool = False) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
        """The records that a piece completes, and the text and the reason of each that can't be parsed.

        `last` says that the file ends here. What an option has to settle, such as 01/02/2024, is an error.
        """
        data = self._decode(piece) + (self._lines.feed(b"", last=True) if last else b"")
        if self._parser is None and data.strip():
            self._open(self._options.format or text_format(data))
        raws = self._parser.feed(Block(data, last, paused=True)) if self._parser else ()
        parts = [self._survey.part(raw) for raw in raws if len(raw)]
        for part in parts:
            self._survey.add(part)
        self._survey.settle(complete=False)
        parts = [timed for part in parts if len((timed := self._timed(part)).raw)]
        frame = self._conversion.frame(parts) if parts else pd.DataFrame()
        rejected, self._rejected[:] = list(self._rejected), []
        return frame, rejected

    def next_file(self) -> "PieceReader":
        """A reader for the file that replaces this one. The columns keep their kinds and spellings."""
        state = self.to_dict()
        state |= {
            "text": Lines(self._name, self._options.encoding, self._notices.append).state(),
            "line": 0,
            "pending": "",
        }
        state |= {"layout": None, "inherited": state.get("layout") or state.get("inherited")}
        return PieceReader.from_dict(state, self._name, self._options)

    def notices(self) -> list[str]:
        """The notices since the last call."""
        notices, self._notices[:] = [str(notice) for notice in self._notices], []
        return notices

    def _timed(self, part: Part) -> Part:
        """Set aside the records whose time can't be read, while their text is still at hand."""
        time = self._survey.time
        if time is None or time.name not in part.cells:
            return part
        rows = np.flatnonzero(part.stamps(time).present & (part.times(time) == NO_TIME)).tolist()
        for row in rows:
            record = {name: cells.text(row) for name, cells in part.cells.items()}
            reason = f"The time {shown(record[time.name])} on {part.raw.place(row)} can't be read."
            self._reject(json.dumps(record, ensure_ascii=False), reason)
        return part.without(rows) if rows else part

    def _decode(self, piece: bytes) -> bytes:
        try:
            return self._lines.feed(piece, last=False)
        except InputError:
            if self._parser is None:
                raise
        # One garbled line must not stop the source. An empty one keeps the count.
        lines = []
        for line in piece.splitlines(keepends=True):
            try:
                lines.append(self._lines.feed(line, last=False))
            except InputError as error:
                self._rejected.append((line.decode(errors="replace").rstrip(), str(error)))
                lines.append(self._lines.feed(b"\n", last=False))
        return b"".join(lines)

    def _open(self, kind: str) -> None:
        if kind == "csv":
            self._parser = _Growing(self._name, self._options, self._notices.append, self._reject)
        elif kind == "jsonl":
            self._parser = JsonLines(self._name, self._reject)
        elif kind in ("access", "logfmt"):
            self._parser = LogLines(self._name, kind, self._reject)
        else:
            raise InputError(
                f"{self._name} is {kind}, but only CSV, JSON Lines and logs can be read as they grow."
            )
        self.format = kind

    def _reject(self, text: str, reason: str) -> None:
        self._rejected.append((text, reason))

    def to_dict(self) -> dict[str, Any]:
        """The state after the last piece, as JSON values."""
        parser, survey = self._parser, self._survey
        state: dict[str, Any] = {
            "format": _FORMAT,
            "text": self._lines.state(),
            "parser": self.format,
            "line": parser.line if parser else 0,
            "columns": [asdict(column) for column in survey.columns.values()],
            "joins": None if survey.joins is None else [asdict(join) for join in survey.joins],
            "separator": survey.separator,
        }
        if isinstance(parser, _Growing):
            for key, layout in (("layout", parser.layout), ("inherited", parser.inherited)):
                state[key] = layout and [asdict(part) for part in layout]
            state["pending"] = parser.pending.decode()
        return state

    @classmethod
    def from_dict(cls, state: dict[str, Any], name: str, options: ReadOptions) -> "PieceReader":
        """Go on where `to_dict` left off."""
        state = _from_format_1(state) if state.get("format") == 1 else state
        if state.get("format") != _FORMAT:
            raise InputError(f"The saved position in {name} is from a later release. Upgrade StreamEFS.")
        reader = cls(name, options)
        reader._lines.restore(state["text"])
        if state["parser"]:
            reader._open(state["parser"])
        parser, survey = reader._parser, reader._survey
        if parser:
            parser.line = state["line"]
        if isinstance(parser, _Growing):
            parser.layout, parser.inherited = (
                layout and (Dialect(**layout[0]), Header(**layout[1]))
                for layout in (state["layout"], state["inherited"])
            )
            parser.pending = state["pending"].encode()
        for saved in copy.deepcopy(state["columns"]):
            survey.columns[saved["name"]] = Column(seen=Seen(**saved.pop("seen")), **saved)
        survey.joins = None if state["joins"] is None else [Join(**join) for join in state["joins"]]
        survey.source, survey.separator = name, state["separator"]
        return reader


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    columns = [
        {"seen" if key == "evidence" else key: value for key, value in each.items()}
        for each in state["columns"]
    ]
    return state | {"format": 2, "columns": columns}
