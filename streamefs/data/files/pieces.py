"""A growing CSV, JSON Lines or log file, read piece by piece and across restarts."""

import copy
import json
import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable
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
from streamefs.data.spelling import find_name, fold
from streamefs.errors import InputError

_FORMAT = 2
# A rejected line is known by so many bytes, as its text may have been cut.
_LINE_START = 200


def _rows_before(piece: bytes, rejected: list[tuple[str, str]]) -> list[int]:
    """For each rejected line of a piece, the other lines before it; if it is not found, as for the last."""
    if not rejected:
        return []
    numbers = defaultdict[bytes, deque[int]](deque)
    for number, line in enumerate(piece.splitlines()):
        numbers[line.strip()[:_LINE_START]].append(number)
    found = [0]
    for text, _ in rejected:
        own = numbers[text.partition("\n")[0].strip().encode(errors="replace")[:_LINE_START]]
        found.append(own.popleft() if own else found[-1])
    in_order = sorted(found[1:])
    return [max(number - bisect_left(in_order, number), 0) for number in found[1:]]


class PieceReader:
    """Reads consecutive pieces of one source as `read_chunks` reads a pipe.

    What the first records settle (encoding, separator, names, kinds, spellings) holds for all later ones, and
    `to_dict` carries it to another process, where the kinds that are given may be others. Words in a numeric
    column are handed on, since a monitor changes the column's kind if they take over.
    """

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._name, self._options = name, options
        self._notices: list[str] = []
        self._rejected: list[tuple[str, str]] = []
        self._parser = TextParser(name, options, self._notices.append, self._reject)
        #: The layout of the file that this one replaced, which holds unless a header comes again.
        self._inherited: tuple[Dialect, Header] | None = None
        self._survey = Survey(options, self._notices.append)
        self._conversion = Conversion(self._survey, keep_words=True)

    def feed(self, piece: bytes, last: bool = False) -> tuple[pd.DataFrame, list[tuple[str, str, int]]]:
        """The records that a piece completes; and of each that can't be parsed its text, the reason, and how
        many records came before it.

        `last` says that the file ends here. What an option has to settle, such as 01/02/2024, is an error.
        """
        self._decode(piece)
        self._parser.lines.feed(b"", last)
        self._inherit()
        parts = [self._survey.add(raw) for raw in self._parser.tables(last, paused=True) if len(raw)]
        self._survey.settle(complete=False)
        rows, untimed, kept, start = _rows_before(piece, self._rejected), list[int](), list[Part](), 0
        for part in parts:
            timed, lost = self._timed(part)
            untimed += [start + row for row in lost]
            kept, start = kept + [timed] * bool(len(timed.raw)), start + len(part.raw)
        frame = self._conversion.frame(kept) if kept else pd.DataFrame()
        places = (min(row - bisect_left(untimed, row), len(frame)) for row in rows + untimed)
        rejected = [(*each, place) for each, place in zip(self._rejected, places, strict=True)]
        self._rejected.clear()
        return frame, sorted(rejected, key=lambda each: each[2])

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

    def _timed(self, part: Part) -> tuple[Part, list[int]]:
        """Without the rows whose time can't be read, and those. They are set aside while they have text."""
        time, columns = self._survey.time, self._survey.columns
        if time is None or time.name not in part.raw.columns:
            return part, []
        rows = np.flatnonzero(part.stamps(time).present & (part.times(time) == NO_TIME)).tolist()
        for row in rows:
            record = {
                name: part[name].text(row) for name in part.raw.columns if columns[name].kind != "ignored"
            }
            reason = f"The time {part[time.name].example(row)} can't be read."
            self._reject(json.dumps(record, ensure_ascii=False), reason)
        return Part(part.raw.without(rows), self._survey.markers) if rows else part, rows

    def _decode(self, piece: bytes) -> None:
        lines = self._parser.lines
        try:
            lines.feed(piece, last=False)
        except InputError:
            if self._parser.format is None:
                raise
            # One garbled line must not stop the source. An empty one keeps the count.
            for line in piece.splitlines(keepends=True):
                try:
                    lines.feed(line, last=False)
                except InputError as error:
                    self._reject(line.decode(errors="replace").rstrip(), str(error))
                    lines.feed(b"\n", last=False)

    def _inherit(self) -> None:
        if self._inherited and (start := self._parser.lines.pending[: 2**16].decode(errors="ignore").strip()):
            dialect, header = self._inherited
            names = {fold(cell) for cell in header.cells} - {""}
            cells = {
                fold(part)
                for cell in re.split(r'[,;\t|"\n]', start)
                for part in cell.split(dialect.separator)
            }
            if len(names & cells) * 2 <= len(names):
                self._parser.delimited.layout = self._inherited
            self._inherited = None

    def _reject(self, text: str, reason: str) -> None:
        self._rejected.append((text, reason))

    def to_dict(self) -> dict[str, Any]:
        """The state after the last piece, as JSON values."""
        parser, survey = self._parser, self._survey
        return parser.lines.to_dict() | {
            "format": _FORMAT,
            "parser": parser.format,
            "layout": _as_dicts(parser.delimited.layout),
            "inherited": _as_dicts(self._inherited),
            "columns": _as_dicts(survey.columns.values()),
            "joins": _as_dicts(survey.joins),
            "separator": survey.separator,
        }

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


def _as_dicts(items: Iterable[Any] | None) -> list[dict[str, Any]] | None:
    return None if items is None else [asdict(item) for item in items]


def _give_kinds(columns: dict[str, Column], options: ReadOptions) -> None:
    """The kinds that are given now. A column that was given one before is decided by its values."""
    given = {find_name(name, columns): kind for name, kind in options.kinds.items()}
    for name, column in columns.items():
        if name in given and name != find_name(options.time or "", columns):
            column.kind, column.why = given[name], GIVEN
        elif column.why == GIVEN and column.kind != "time":
            columns[name] = Column(name)


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    columns = copy.deepcopy(state["columns"])
    for column in columns:
        old = column.pop("evidence")
        counts = {
            look: int(old[f"{look}s"])
            for look in ("number", "code", "word", "point", "comma", "fraction", "time")
        }
        some = {
            "numbers": old["some_numbers"],
            "words": old["some_words"],
            "soft words": old["soft_words"],
            "signs": old["signs"],
        }
        column["seen"] = {"counts": counts, "some": some} | {
            key: old[key] for key in ("examples", "span", "ascending", "zone")
        }
    only_of_csv = {"layout": None, "inherited": None, "pending": ""}
    return only_of_csv | state | {"format": 2, "columns": columns, "text": state["text"][:4]}
