"""Logs with one record a line: Apache and nginx access logs, and logfmt."""

import json
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from streamefs.data.files.jsonl import records_as_tables
from streamefs.data.files.raw import RawTable, Reject, shown, text_array
from streamefs.data.files.text import Lines

_QUOTED = r'(?:[^"\\]|\\.)*'
#: The common format; a virtual host may come before it, and the combined format's fields after it.
#: A user's name may have spaces.
_ACCESS = (
    r"^(?:(?P<host>\S+) )??(?P<client>\S+) [\w-]+ (?P<user>-\S*|[^-].*?) \[(?P<time>\d[^\]]+)\] "
    rf'"(?:(?P<method>[A-Z-]+) (?P<path>{_QUOTED}?)(?: (?P<protocol>HTTP/[\d.]+))?|{_QUOTED})" '
    rf'(?P<status>\d{{3}}|-) (?P<bytes>\d+|-)(?: "(?P<referer>{_QUOTED})" "(?P<user_agent>{_QUOTED})")?'
    r"(?: (?P<extra>.*))?$"
)
#: These become columns only in a log that has them.
_OPTIONAL = ("host", "referer", "user_agent", "extra")
_PAIR = re.compile(rf'(?:([^\s="]++)|"({_QUOTED}+)"(?==))(?:(=)(?:"({_QUOTED}+)"|([^\s"]\S*+)?))?(?:\s++|$)')
_LOGFMT = re.compile(rf"(?=[^=]*+=)(?:{_PAIR.pattern})++")
#: A run of escaped bytes, or of JSON's escapes.
_ESCAPES = re.compile(r'((?:\\x[0-9a-fA-F]{2})+)|(?:\\(?:["\\nrt]|u[0-9a-fA-F]{4}))+')
_KEY = r'(?:[\w.@/-]++|"[^"]++")'
_TWO_PAIRS = re.compile(rf'{_KEY}=(?:"{_QUOTED}+"|\S*+) ++(?:\w++ ++)*+{_KEY}=')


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
            reject(int(number), line, f"{lines.place(number)} is not a line of an access log: {shown(line)}.")
    columns = {}
    for field, cells in zip(fields.type, fields.drop_null().flatten(), strict=True):
        empty, dash = pc.equal(cells, ""), pc.equal(cells, "-")
        if field.name == "bytes":
            # Apache writes a dash for a reply without a body.
            columns["bytes"] = pc.if_else(dash, "0", cells)
        elif field.name not in _OPTIONAL or empty.false_count:
            escaped = pc.match_substring(cells, "\\")
            plain = text_array([_unescaped(text) for text in cells.filter(escaped).to_pylist()])
            decoded = pc.replace_with_mask(cells, escaped, plain) if len(plain) else cells
            columns[field.name] = pc.if_else(pc.or_(empty, dash), None, decoded)
    yield RawTable(lines.name, columns, numbers[valid])


def _logfmt_tables(lines: Lines, reject: Reject) -> Iterator[RawTable]:
    records = {}
    for number, padded in lines.numbered():
        if _LOGFMT.fullmatch(line := padded.strip()):
            # A key on its own is a flag.
            records[number] = {
                key or _unescaped(quoted_key): bare or _unescaped(quoted) if equals else "true"
                for key, quoted_key, equals, quoted, bare in _PAIR.findall(line)
            }
        elif line:
            reject(number, line, f"{lines.place(number)} is not key=value pairs: {shown(line)}.")
    return records_as_tables(records, lines.name)


def _unescaped(text: str) -> str:
    def plain(run: re.Match[str]) -> str:
        if run[1]:
            return bytes.fromhex(run[1].replace("\\x", "")).decode(errors="backslashreplace")
        return str(json.loads(f'"{run[0]}"'))

    return _ESCAPES.sub(plain, text) if "\\" in text else text


PARSERS = {"access": _access_tables, "logfmt": _logfmt_tables}
