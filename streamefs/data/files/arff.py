"""ARFF as Weka and MOA write it, dense or sparse, and KEEL's dialect of it."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamefs.data import dates
from streamefs.data.files import limits
from streamefs.data.files.raw import CELLS, Loss, Notify, RawTable, distinct_names, shown, text_array
from streamefs.data.files.text import Lines
from streamefs.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_CELL = re.compile(rf"\s*+((?:{_QUOTED})\s*+|[^,]*+),")
_SPARSE_CELL = re.compile(rf"\s*+(\d{{1,9}})\s++({_QUOTED}|[^,]++)\s*+(?:,|$)")
_WORD = re.compile(rf"{_QUOTED}|\S+")
_COMMENT = re.compile(rf"(\\.|{_QUOTED})|(?<!\S)%.*")
_WEIGHT = re.compile(r",\s*\{\s*([\d.eE+-]+)\s*\}$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_MISSING = {"?", "<null>", ""}
_JAVA_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d",
    "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S", "s": "%S", "SSS": "%f",
    "a": "%p", "EEE": "%a", "EEEE": "%A", "D": "%j", "DDD": "%j", "Z": "%z", "X": "%z", "XXX": "%z",
    "z": "%Z",
}  # fmt: skip


class _Attribute(NamedTuple):
    name: str
    kind: str
    #: What a sparse row means by leaving it out.
    omitted: str | None = None
    time_format: str | None = None


class Arff:
    """The parser of one input."""

    def __init__(self, lines: Lines, notify: Notify) -> None:
        self._lines, self._notify = lines, notify
        self._attributes: list[_Attribute] = []
        self._names: list[str] = []
        self._declaration, self._line, self._weighted = "", 0, False

    def tables(self, last: bool) -> Iterator[RawTable]:
        rows: dict[int, list[str | None]] = {}
        for number, text in self._lines.numbered():
            self._line = number
            line = (_COMMENT.sub(lambda found: found[1] or "", text) if "%" in text else text).strip()
            if line and self._names:
                rows[number] = self._row(line)
            elif line:
                self._declare(line)
            if len(rows) * len(self._names) > CELLS:
                yield self._raw_table(rows)
                rows = {}
        if rows:
            yield self._raw_table(rows)
        if last and not self._names:
            raise InputError(f"{self._lines.name} has no @data line, which ARFF and KEEL files need.")

    def _raw_table(self, rows: dict[int, list[str | None]]) -> RawTable:
        kinds = {name: each.kind for name, each in zip(self._names, self._attributes, strict=True)}
        arrays = map(_column, self._attributes, zip(*rows.values(), strict=True))
        columns = dict(zip(kinds, arrays, strict=True))
        return RawTable(self._lines.name, columns, np.array(list(rows)), declared=kinds)

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._lines.place(self._line)} {problem}.")

    def _declare(self, line: str) -> None:
        line, self._declaration = self._declaration + line, ""
        if match := _ATTRIBUTE.fullmatch(line):
            if match[2].startswith("{") and "}" not in match[2] and len(line) < 2**16:
                self._declaration = line + " "
                return
            self._attributes.append(self._attribute(_value(match[1]) or match[1], match[2]))
            limits.check_columns(len(self._attributes), self._lines.name)
        elif line.casefold() == "@data" and self._attributes:
            names = [each.name for each in self._attributes]
            self._names = distinct_names(names, self._lines.name, self._notify)
        elif not re.match("@(relation|inputs?|outputs?)", line, re.IGNORECASE):
            raise self._error(f"should be @relation, @attribute or, after those, @data, but is {shown(line)}")

    def _attribute(self, name: str, rest: str) -> _Attribute:
        if rest.startswith("{"):
            return _Attribute(name, "category", _cells(rest[1:].removesuffix("}"))[0])
        if re.match("numeric|real|integer", rest, re.IGNORECASE):
            return _Attribute(name, "numeric", "0")
        if rest.casefold() == "string":
            return _Attribute(name, "category")
        if rest.casefold().startswith("date"):
            return _Attribute(name, "time", time_format=_time_format(_value(rest[4:].strip()) or ""))
        raise self._error(f"has the type {shown(rest)}. Use numeric, string, date or a list in braces")

    def _row(self, line: str) -> list[str | None]:
        width = len(self._names)
        if line[-1] == "}" and (weight := _WEIGHT.search(line)):
            if not self._weighted:
                self._notify(Loss(f"The weights in {self._lines.name} are unused: each record counts once."))
            line, self._weighted = line[: weight.start()].rstrip(), True
        if line.startswith("{"):
            return self._sparse(line)
        cells = _cells(line)
        if len(cells) == 1 < width:
            cells = [_value(word) for word in _WORD.findall(line)]
        if len(cells) < width or any(cells[width:]):
            raise self._error(f"has {len(cells)} values, but {width} attributes are declared: {shown(line)}")
        return cells[:width]

    def _sparse(self, line: str) -> list[str | None]:
        row = [attribute.omitted for attribute in self._attributes]
        text, position = line[1:].removesuffix("}").strip(), 0
        while position < len(text) or not line.endswith("}"):
            match = _SPARSE_CELL.match(text, position)
            if not match or int(match[1]) >= len(row):
                raise self._error(f"should be {{index value, …}}, indexes under {len(row)}: {shown(line)}")
            row[int(match[1])], position = _value(match[2].strip()), match.end()
        return row


def _column(attribute: _Attribute, cells: tuple[str | None, ...]) -> pa.Array:
    if not attribute.time_format:
        return text_array(cells)
    times = {cell: cell and _iso(cell, attribute.time_format) for cell in set(cells)}
    return text_array([times[cell] for cell in cells])


def _value(token: str) -> str | None:
    if len(token) > 1 and token[0] == token[-1] and token[0] in "'\"":
        return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])
    return None if token in _MISSING else token


def _cells(text: str) -> list[str | None]:
    if "'" in text or '"' in text:
        return [_value(cell.strip()) for cell in _CELL.findall(text + ",")]
    cells = map(str.strip, text.split(","))
    return [None if cell in _MISSING else cell for cell in cells] if "?" in text or "<" in text else [*cells]


def _time_format(pattern: str) -> str:
    """A pattern of Java's SimpleDateFormat as one of strptime."""
    return re.sub(
        r"'([^']*)'|([a-zA-Z])\2*|%",
        lambda found: found[1] or _JAVA_FIELDS.get(found[0], found[0].replace("%", "%%")),
        pattern,
    )


def _iso(text: str, time_format: str) -> str:
    if time_format.startswith("%Y-%m-%d") and any(dates.readings(text)):
        return text
    try:
        return datetime.strptime(text, time_format).isoformat()
    except (ValueError, re.error):
        return text
