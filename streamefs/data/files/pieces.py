"""A growing CSV, JSON Lines or log file, read piece by piece and across restarts."""

import copy
import json
import re
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from streamefs.data.files.clocks import Join
from streamefs.data.files.conversion import Conversion
from streamefs.data.files.dialects import Dialect
from streamefs.data.files.formats import TextParser
from streamefs.data.files.header import Header
from streamefs.data.files.kinds import GIVEN, Column
from streamefs.data.files.options import ReadOptions
from streamefs.data.files.seen import Seen
from streamefs.data.files.stamps import NO_TIME
from streamefs.data.files.survey import Part, Survey
from streamefs.data.files.text import count_lines
from streamefs.data.spelling import find_name, fold
from streamefs.errors import InputError

_FORMAT = 2


class PieceReader:
    """Reads consecutive pieces of one source as `read_chunks` reads a pipe.

    What the first records settle (encoding, separator, names, kinds, spellings) holds for all later ones, and
    `to_dict` carries it to another process, where the kinds that are given may be others. Words in a numeric
    column are handed on, since a monitor changes the column's kind if they take over.
    """

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._name, self._options = name, options
        self._notices: list[str] = []
        self._rejected: list[tuple[int, str, str]] = []
        self._parser = TextParser(name, options, self._notices.append, self._reject)
        #: The layout of the file that this one replaced, which holds unless a header comes again.
        self._inherited: tuple[Dialect, Header] | None = None
        self._survey = Survey(options, self._notices.append)
        self._conversion = Conversion(self._survey, keep_words=True)

    def feed(self, piece: bytes, last: bool = False) -> tuple[pd.DataFrame, list[tuple[str, str, int]]]:
        """The records that a piece completes; and of each that can't be parsed its text, the reason, and how
        many records came before it.

        Pieces should end at line breaks, so that a garbled line is refused whole. `last` says that the file
        ends here. What an option has to settle, such as 01/02/2024, is an error.
        """
        self._decode(piece, last)
        self._inherit()
        parts = [self._survey.add(raw) for raw in self._parser.tables(last, paused=True) if len(raw)]
        self._survey.settle(complete=False)
        kept = [part for part in map(self._timed, parts) if len(part.raw)]
        numbers = np.concatenate([[0], *(part.raw.lines for part in kept)])[1:]
        rejected = [
            (text, why, int(numbers.searchsorted(line))) for line, text, why in sorted(self._rejected)
        ]
        self._rejected.clear()
        return self._conversion.frame(kept) if kept else pd.DataFrame(), rejected

    def next_file(self) -> "PieceReader":
        """A reader for the file that replaces this one. The columns keep their kinds and spellings."""
        reader = PieceReader.from_dict(self.to_dict(), self._name, self._options)
        reader._parser = TextParser(self._name, self._options, reader._notices.append, reader._reject)
        reader._parser.format = self._parser.format
        reader._inherited = self._parser.delimited.layout or self._inherited
        return reader

    def notices(self) -> list[str]:
        """The notices since the last call."""
        notices, self._notices[:] = [str(notice) for notice in self._notices], []
        return notices

    def _timed(self, part: Part) -> Part:
        """Without the rows whose time can't be read. They are set aside while they have text."""
        if (time := self._survey.time) is None or time.name not in part.raw.columns:
            return part
        rows = np.flatnonzero(part.stamps(time).present & (part.times(time) == NO_TIME)).tolist()
        ignored = {name for name, column in self._survey.columns.items() if column.kind == "ignored"}
        for row in rows:
            record = {name: part[name].text(row) for name in part.raw.columns if name not in ignored}
            reason = f"The time {part[time.name].example(row)} can't be read."
            self._reject(int(part.raw.lines[row]), json.dumps(record, ensure_ascii=False), reason)
        return Part(part.raw.without(rows), self._survey.markers) if rows else part

    def _decode(self, piece: bytes, last: bool) -> None:
        lines = self._parser.lines
        try:
            lines.feed(piece, last)
        except InputError:
            if self._parser.format is None:
                raise
            # One garbled line must not stop the source.
            for line in [*piece.splitlines(keepends=True), b""]:
                try:
                    lines.feed(line, last and not line)
                except InputError as error:
                    text = (lines.skip() + line).decode(errors="replace").rstrip()
                    self._reject(lines.taken + count_lines(lines.pending), text, str(error))

    def _inherit(self) -> None:
        if self._inherited and (start := self._parser.lines.pending[: 2**16].decode(errors="ignore").strip()):
            dialect, header = self._inherited
            names = {fold(cell) for cell in header.cells} - {""}
            cells = set(map(fold, re.split(r'[,;\t|"\n]', start.replace(dialect.separator, ","))))
            if len(names & cells) * 2 <= len(names):
                self._parser.delimited.layout = self._inherited
            self._inherited = None

    def _reject(self, number: int, text: str, reason: str) -> None:
        self._rejected.append((number, text, reason))

    def to_dict(self) -> dict[str, Any]:
        """The state after the last piece, as JSON values."""
        parser, survey = self._parser, self._survey
        lists: dict[str, Any] = {
            "layout": parser.delimited.layout,
            "inherited": self._inherited,
            "joins": survey.joins,
        }
        state = {key: items and [asdict(x) for x in items] for key, items in lists.items()}
        state |= {"format": _FORMAT, "parser": parser.format, "separator": survey.separator}
        return parser.lines.to_dict() | state | {"columns": list(map(asdict, survey.columns.values()))}

    @classmethod
    def from_dict(cls, state: dict[str, Any], name: str, options: ReadOptions) -> "PieceReader":
        """Go on where `to_dict` left off."""
        state = _from_format_1(state) if state.get("format") == 1 else state
        if state.get("format") != _FORMAT:
            raise InputError(f"The saved position in {name} is from a later release. Upgrade StreamEFS.")
        reader = cls(name, options)
        parser, survey = reader._parser, reader._survey
        parser.lines.restore(state)
        parser.format = state["parser"]
        parser.delimited.layout, reader._inherited = (
            layout and (Dialect(**layout[0]), Header(**layout[1]))
            for layout in (state["layout"], state["inherited"])
        )
        for saved in copy.deepcopy(state["columns"]):
            survey.columns[saved["name"]] = Column(seen=Seen(**saved.pop("seen")), **saved)
        _give_kinds(survey.columns, options)
        survey.joins = None if state["joins"] is None else [Join(**join) for join in state["joins"]]
        survey.source, survey.separator = name, state["separator"]
        return reader


def _give_kinds(columns: dict[str, Column], options: ReadOptions) -> None:
    """The kinds that are given now. A column that was given one before is decided by its values."""
    given = {find_name(name, columns): kind for name, kind in options.kinds.items()}
    for name, column in columns.items():
        if name in given and name != find_name(options.time or "", columns):
            column.kind, column.why = given[name], GIVEN
        elif column.why == GIVEN and column.kind != "time":
            columns[name] = Column(name)


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """What was decided holds, so of the evidence only that on times is still of use."""
    columns = copy.deepcopy(state["columns"])
    for column in columns:
        old = column.pop("evidence")
        column["seen"] = {"counts": {"time": old["times"]}, "examples": old["examples"], "zone": old["zone"]}
    only_of_csv = {"layout": None, "inherited": None, "pending": ""}
    return only_of_csv | state | {"format": 2, "columns": columns, "text": state["text"][:4]}
