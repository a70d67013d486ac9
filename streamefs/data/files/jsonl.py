"""JSON Lines, and JSON files that hold one table."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamefs.data.files import limits
from streamefs.data.files.raw import CELLS, RawTable, Reject, list_text, shown, value_array
from streamefs.data.files.text import Lines, count_lines
from streamefs.errors import InputError

#: Comments and Markdown fences. No JSON value has such a line.
_REMARKS = re.compile(rb"^[ \t]*+(?:#|//|```).*+", re.MULTILINE)
_TOO_DEEP = f"is nested more than {limits.NESTING} levels deep, which is the limit"


def flatten(record: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON object as a record: nested names are joined by dots, and a list becomes its JSON text.

    >>> flatten({"user": {"plan": "free"}, "tags": ["a"]})
    {'user.plan': 'free', 'tags': '["a"]'}
    """
    return _flatten(record, "", 1, {})


def _flatten(record: Mapping[str, Any], prefix: str, depth: int, flat: dict[str, Any]) -> dict[str, Any]:
    _check_depth((), depth)
    for key, value in record.items():
        if isinstance(value, dict):
            _flatten(value, f"{prefix}{key}.", depth + 1, flat)
            continue
        if isinstance(value, list):
            _check_depth(value, depth + 1)
            value = list_text(value)
        if prefix + key in flat:
            raise InputError(f"The record has two fields named {shown(prefix + key)}")
        flat[prefix + key] = value
    return flat


def _check_depth(values: Iterable[Any], depth: int) -> None:
    if depth > limits.NESTING:
        raise InputError(f"The record {_TOO_DEEP}")
    for value in values:
        if isinstance(value, dict | list):
            _check_depth(value.values() if isinstance(value, dict) else value, depth + 1)


def line_tables(lines: Lines, reject: Reject) -> Iterator[RawTable]:
    """The pending lines, each of which is a record."""
    if columns := _regular(lines.pending):
        yield RawTable(lines.name, columns, lines.take())
        return
    records = {}
    for number, line in lines.numbered():
        if line.strip() and not line.lstrip().startswith(("#", "//", "```")):
            try:
                records[number] = _record(json.loads(line.rstrip().removesuffix(",")))
            except (ValueError, RecursionError) as error:
                reject(line, f"{lines.place(number)} can't be read. {_reason(error)}: {shown(line)}.")
    yield from records_as_tables(records, lines.name)


def is_document(start: bytes, last: bool, name: str) -> bool:
    """Whether the JSON text that starts so is one value that holds a whole table."""
    line, _, rest = (
        (_REMARKS.sub(b"", start) if _REMARKS.match(start.lstrip()) else start).strip().partition(b"\n")
    )
    try:
        json.loads(line.rstrip().removesuffix(b","))
    except json.JSONDecodeError:
        return line.startswith((b"[", b"{"))
    except (ValueError, RecursionError):
        pass
    # One object on one line is a whole table, unless the name says that it is a lone record.
    alone = last and not rest and not re.search(r"\.(?:jsonl|ndjson)\b", name)
    return line.startswith(b"[") or bool(alone and re.search(rb'":\s*+[\[{]', line))


def document_tables(lines: Lines, last: bool) -> Iterator[RawTable]:
    """The table in one JSON value, once its last line has come."""
    if len(lines.pending) > limits.WHOLE_BYTES:
        raise InputError(f"{lines.name} is one JSON value of over 1 GB. Write one record a line.")
    try:
        records = (
            [_record(item) for item in _items(_REMARKS.sub(b"", lines.pending).decode())] if last else []
        )
    except (ValueError, RecursionError) as error:
        place = lines.place(error.lineno) if isinstance(error, json.JSONDecodeError) else lines.name
        raise InputError(f"{place} can't be read. {_reason(error)}.") from None
    return records_as_tables(dict(enumerate(records, start=1)), lines.name, "record")


def _items(text: str) -> list[Any]:
    values, end, decoder, gap = [], 0, json.JSONDecoder(), re.compile(r"\s*")
    while (space := gap.match(text, end)) and space.end() < len(text):
        value, end = decoder.raw_decode(text, space.end())
        values.append(value)
    if len(values) == 1 and isinstance(values[0], dict):
        return _table(values[0])
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _table(whole: dict[str, Any]) -> list[Any]:
    """The records in a lone object: an envelope around them, a layout of pandas, or else itself."""
    parts = list(whole.values())
    lists = [part for part in parts if isinstance(part, list) and any(isinstance(x, dict) for x in part[:1])]
    if len(lists) == 1:
        return lists[0]
    names, rows = whole.get("columns"), whole.get("data")
    if isinstance(names, list) and isinstance(rows, list):
        if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
            raise InputError('Each row of "data" must be a list with a value for each of the "columns"')
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(map(str.isdigit, whole)) and not all(map(str.isdigit, parts[0])):
            return parts
        if len(parts[0]) > 1:
            return [{name: part[key] for name, part in whole.items()} for key in parts[0]]
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) > 1 for part in parts):
        return [dict(zip(whole, row, strict=True)) for row in zip(*parts, strict=True)]
    return [whole]


def _record(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError('A record must be an object, as in {"name": value}')
    return flatten(value)


def _reason(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"It is not valid JSON ({error.msg.removesuffix(' at')} at character {error.colno})"
    return f"It {_TOO_DEEP}" if isinstance(error, RecursionError) else str(error).split(";")[0]


def records_as_tables(records: Mapping[int, Any], source: str, unit: str = "line") -> Iterator[RawTable]:
    """Flat records, by their positions, as columns."""
    numbered = [(position, record) for position, record in records.items() if record]
    names = dict.fromkeys(itertools.chain.from_iterable(record for _, record in numbered))
    limits.check_columns(len(names), source)
    size = CELLS // max(len(names), 1)
    for start in range(0, len(numbered), size):
        positions, held = zip(*numbered[start : start + size], strict=True)
        columns = {name: value_array([record.get(name) for record in held]) for name in names}
        yield RawTable(source, columns, np.array(positions, np.int64), unit)


def _regular(data: bytearray) -> dict[str, pa.Array] | None:
    """The columns, if each line is a flat record with the first one's fields and types."""
    count = count_lines(data)
    if not count or b"[" in data or np.count_nonzero(np.frombuffer(data, np.uint8) == ord("{")) != count:
        return None
    types = {str: pa.string(), bool: pa.bool_(), int: pa.float64(), float: pa.float64()}
    try:
        first = json.loads(data[: data.find(b"\n")])
        if not isinstance(first, dict) or not 0 < len(first) * count <= len(data):
            return None
        schema = pa.schema([(name, types.get(type(value), pa.float64())) for name, value in first.items()])
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
    except ValueError:
        return None
    columns = {name: table[name].combine_chunks() for name in first}
    floats = [cells for cells in columns.values() if pa.types.is_floating(cells.type)]
    # A float would round a long identifier.
    exact = all((pc.max(pc.abs(cells)).as_py() or 0) < 1e15 for cells in floats)
    return columns if exact and len(table) == count else None
