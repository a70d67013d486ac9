"""Logs with one record a line: Apache and nginx access logs, and logfmt."""

import json
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamefs.data.files.inputs import Block
from streamefs.data.files.jsonl import records_as_tables
from streamefs.data.files.raw import RawTable, Reject, shown

_QUOTED = r'(?:[^"\\]|\\.)*'
#: The common format; a virtual host may come before it, and the combined format's fields after it.
_ACCESS = (
    r"^(?:(?P<host>\S+) )?(?P<client>\S+) \S+ (?P<user>\S+) \[(?P<time>\d[^\]]+)\] "
    rf'"(?:(?P<method>[A-Z-]+) (?P<path>{_QUOTED}?)(?: (?P<protocol>HTTP/[\d.]+))?|{_QUOTED})" '
    rf'(?P<status>\d{{3}}|-) (?P<bytes>\d+|-)(?: "(?P<referer>{_QUOTED})" "(?P<user_agent>{_QUOTED})")?'
    r"(?: (?P<extra>.*))?$"
)
#: These become columns only in a log that has them.
_OPTIONAL = ("host", "referer", "user_agent", "extra")
_PAIR = re.compile(rf'([^\s="]++)(?:(=)(?:"({_QUOTED}+)"|([^\s"]\S*+)?))?(?:\s++|$)')
_LOGFMT = re.compile(rf"(?=[^=]*+=)(?:{_PAIR.pattern})++")
_TWO_PAIRS = re.compile(rf'[\w.@/-]++=(?:"{_QUOTED}+"|\S*+) ++(?:\w++ ++)*+[\w.@/-]++=')


def log_format(lines: list[str]) -> str | None:
    """The kind of log, if any, that at least half of these lines are from."""
    found = {
        "access": pc.match_substring_regex(pa.array(lines, pa.string()), _ACCESS).true_count,
        "logfmt": sum(bool(_TWO_PAIRS.match(line)) for line in lines),
    }
    return next((name for name, count in found.items() if count and 2 * count >= len(lines)), None)


class LogLines:
    """The parser of one input. `line` counts the lines that it is done with."""

    def __init__(self, name: str, format: str, reject: Reject) -> None:
        self.line = 0
        self._name, self._format, self._reject = name, format, reject

    def feed(self, block: Block) -> Iterator[RawTable]:
        lines = block.data.decode().split("\n")[:-1]
        if self._format == "access":
            yield self._access(lines)
        else:
            yield from records_as_tables(self._logfmt(lines), self._name, "line")
        self.line += len(lines)

    def _set_aside(self, line: str, index: int) -> None:
        if line.strip():
            what = "a line of an access log" if self._format == "access" else "key=value pairs"
            self._reject(
                line, f"Line {self.line + index + 1:,} of {self._name} is not {what}: {shown(line)}."
            )

    def _access(self, lines: list[str]) -> RawTable:
        fields = pc.extract_regex(pa.array(lines, pa.string()), _ACCESS)
        valid = fields.is_valid().to_numpy(zero_copy_only=False)
        for index in np.flatnonzero(~valid).tolist():
            self._set_aside(lines[index], index)
        columns = {}
        for field, cells in zip(fields.type, fields.drop_null().flatten(), strict=True):
            empty, dash = pc.equal(cells, ""), pc.equal(cells, "-")
            if field.name == "bytes":
                # Apache writes a dash for a reply without a body.
                columns["bytes"] = pc.if_else(dash, "0", cells)
            elif field.name not in _OPTIONAL or empty.false_count:
                columns[field.name] = pc.if_else(
                    pc.or_(empty, dash), None, pc.replace_substring(cells, r"\"", '"')
                )
        return RawTable(self._name, columns, np.flatnonzero(valid) + self.line + 1)

    def _logfmt(self, lines: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
        for index, line in enumerate(map(str.strip, lines)):
            if _LOGFMT.fullmatch(line):
                # A key on its own is a flag.
                pairs = _PAIR.findall(line)
                yield (
                    self.line + index + 1,
                    {
                        key: bare or _unescaped(quoted) if equals else "true"
                        for key, equals, quoted, bare in pairs
                    },
                )
            else:
                self._set_aside(line, index)


def _unescaped(text: str) -> str:
    return (
        re.sub(r'(?:\\(?:["\\nrt]|u[0-9a-fA-F]{4}))+', lambda run: json.loads(f'"{run[0]}"'), text)
        if "\\" in text
        else text
    )
