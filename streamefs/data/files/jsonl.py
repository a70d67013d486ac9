"""JSON Lines, and JSON files that hold one table."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from streamefs.data.files import limits
from streamefs.data.files.arrow import flat_table
from streamefs.data.files.raw import CELLS, RawTable, Reject, list_text, printable, shown, value_array
from streamefs.data.files.text import Lines
from streamefs.data.spelling import MAX_DIGITS
from streamefs.errors import InputError

#: Comments and Markdown fences. No JSON value has such a line.
_REMARKS = re.compile(rb"^[ \t]*+(?:#|//|```).*+", re.MULTILINE)
#: So many lines of a block show Arrow the fields and their types.
_SAMPLE = 16
_TOO_DEEP = f"is nested more than {limits.NESTING} levels deep, which is the limit"


def flatten(record: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON object as a record: nested names are joined by dots, and a list becomes its JSON text.

    >>> flatten({"user": {"plan": "free"}, "tags": ["a"]})
    {'user.plan': 'free', 'tags': '["a"]'}
    """
    try:
        return _flatten(record, "", 1, {})
    except RecursionError:
        raise InputError(f"The record {_TOO_DEEP}") from None


def _flatten(record: Mapping[str, Any], prefix: str, depth: int, flat: dict[str, Any]) -> dict[str, Any]:
    if depth > limits.NESTING:
        raise RecursionError
    for key, value in record.items():
        if isinstance(value, dict):
            _flatten(value, f"{prefix}{key}.", depth + 1, flat)
        elif prefix + key in flat:
            raise InputError(f"The record has two fields named {shown(prefix + key)}")
        else:
            flat[prefix + key] = list_text(value) if isinstance(value, list) else value
    return flat


def line_tables(lines: Lines, reject: Reject) -> Iterator[RawTable]:
    """The pending lines, each of which is a record."""
    if columns := json_columns(lines.pending):
        yield RawTable(lines.name, columns, lines.take())
        return
    records = {}
    for number, line in lines.numbered():
        if line.strip() and not line.lstrip().startswith(("#", "//", "```")):
            try:
                records[number] = _record(json.loads(line.rstrip().removesuffix(",")))
            except (ValueError, RecursionError) as error:
                reject(number, line, f"{lines.place(number)} can't be read. {_reason(error)}: {shown(line)}.")
    yield from records_as_tables(records, lines.name)


def is_document(start: bytes, last: bool, name: str) -> bool:
    """Whether the JSON text that starts so is one value that holds a whole table."""
    text = _REMARKS.sub(b"", start) if _REMARKS.match(start.lstrip()) else start
    line, _, rest = text.strip().partition(b"\n")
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
        records = list(map(_record, _items(_REMARKS.sub(b"", lines.pending).decode() if last else "")))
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
        columns = {printable(name): value_array([record.get(name) for record in held]) for name in names}
        yield RawTable(source, columns, np.array(positions, np.int64), unit)


def json_columns(data: bytes | bytearray) -> dict[str, pa.Array] | None:
    """The quick way, by Arrow: None unless each line is a record like a sample of them, and has no list."""
    text = np.frombuffer(data, np.uint8)
    edges = np.append(0, np.flatnonzero(text == ord("\n")) + 1)
    if not (count := len(edges) - 1) or (text[edges[:-1]] != ord("{")).any():
        return None
    try:
        lines = (data[edges[at] : edges[at + 1]] for at in range(0, count, count // _SAMPLE + 1))
        sample = [json.loads(line, parse_int=_whole) for line in lines]
        # Each field has a cell in every record, so fields that few records have would take much memory.
        if not 0 < len(set().union(*map(flatten, sample))) * count <= len(data):
            return None
        schema = pa.schema(_wanted(pa.infer_type(sample)))
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (ValueError, TypeError, NotImplementedError, RecursionError):
        return None
    table = flat_table(table)
    columns = {name: cells.combine_chunks() for name, cells in zip(table.column_names, table, strict=True)}
    floats = (cells for cells in columns.values() if pa.types.is_floating(cells.type))
    # A float would round a long identifier.
    exact = not any((abs(cells.to_numpy(zero_copy_only=False)) >= 10**MAX_DIGITS).any() for cells in floats)
    return columns if exact and table.shape == (count, len(columns)) else None


def _whole(digits: str) -> float:
    """A float, as another line may have a fraction there, unless that would round it."""
    return int(digits) if len(digits) > MAX_DIGITS else float(digits)


def _wanted(kind: pa.DataType) -> pa.DataType:
    """With numbers in the fields that showed only nulls or lists, so that Arrow refuses a list."""
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _wanted(field.type) for field in kind})
    return pa.float64() if pa.types.is_null(kind) or pa.types.is_list(kind) else kind
