"""Logs with one record a line: Apache and nginx access logs, and logfmt."""

import json
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from streamefs.data.files.jsonl import records_as_tables
from streamefs.data.files.raw import RawTable, Reject, shown
from streamefs.data.files.text import Lines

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
_ESCAPES = re.compile(r'(?:\\(?:["\\nrt]|u[0-9a-fA-F]{4}))+')
_TWO_PAIRS = re.compile(rf'[\w.@/-]++=(?:"{_QUOTED}+"|\S*+) ++(?:\w++ ++)*+[\w.@/-]++=')


def log_format(lines: list[str]) -> str | None:
    """The kind of log, if any, that at least half of these lines are from."""
    found = {
        "access": pc.match_substring_regex(pa.array(lines, pa.string()), _ACCESS).true_count,
        "logfmt": sum(bool(_TWO_PAIRS.match(line)) for line in lines),
    }
    return next((name for name, count in found.items() if count and 2 * count >= len(lines)), None)


def _access_tables(lines: Lines, reject: Reject) -> Iterator[RawTable]:
    texts, numbers = pa.array(lines.pending.decode().split("\n")[:-1], pa.string()), lines.take()
    fields = pc.extract_regex(texts, _ACCESS)
    valid = fields.is_valid().to_numpy(zero_copy_only=False)
    for number, line in zip(numbers[~valid], texts.filter(~valid).to_pylist(), strict=True):
        if line.strip():
            reject(line, f"{lines.place(number)} is not a line of an access log: {shown(line)}.")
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
    yield RawTable(lines.name, columns, numbers[valid])


def _logfmt_tables(lines: Lines, reject: Reject) -> Iterator[RawTable]:
    records = {}
    for number, padded in lines.numbered():
        if _LOGFMT.fullmatch(line := padded.strip()):
            # A key on its own is a flag.
            records[number] = {
                key: bare or _unescaped(quoted) if equals else "true"
                for key, equals, quoted, bare in _PAIR.findall(line)
            }
        elif line:
            reject(line, f"{lines.place(number)} is not key=value pairs: {shown(line)}.")
    return records_as_tables(records, lines.name)


def _unescaped(text: str) -> str:
    return _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text) if "\\" in text else text


PARSERS = {"access": _access_tables, "logfmt": _logfmt_tables}
