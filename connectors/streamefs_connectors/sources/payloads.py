"""The bodies of a broker's messages, as records."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from streamefs.data.files import flatten, json_columns
from streamefs.errors import InputError
from streamefs.service import Record, Refused

# As an escape or as bytes; or else UTF-16, where anything may hide.
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]|\xed[\xa0-\xbf]|\0")
# Schema Registry puts a zero byte and a schema's number before the body.
_FRAMING = 5


def decode(payload: bytes, place: str) -> list[Record] | Refused:
    """One JSON object, or an array of them. Nested keys are joined by dots."""
    body = unframed(payload)
    try:
        value = json.loads(body)
        if _SURROGATE.search(body):
            # A writer that cuts text short may leave half of a pair. It becomes "?", as in a file.
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        objects = value if isinstance(value, list) else [value]
        if all(isinstance(item, dict) for item in objects):
            return [flatten(item) for item in objects]
        reason = "it is JSON, but not an object or an array of objects"
    except InputError as error:
        reason = str(error).rstrip(".")
    except (ValueError, RecursionError) as error:
        detail = "it looks like Avro or Protobuf" if body.startswith(b"\0") else error
        reason = f"it can't be read as JSON ({detail})"
    return Refused(payload.decode(errors="backslashreplace"), f"The message {place} is no record: {reason}.")


def table_of(payloads: Sequence[Any]) -> pa.Table | None:
    """A record for each message, all at once. None unless that surely gives what `decode` would."""
    if not all(payloads):
        return None
    bodies = map(unframed, payloads) if payloads[0].startswith(b"\0") else payloads
    table = pa.table(json_columns(b"\n".join([*bodies, b""])) or {})
    # Beside a missing value, pandas makes floats of long whole numbers.
    rounded = any(pa.types.is_integer(cells.type) and cells.null_count for cells in table)
    return None if rounded or len(table) != len(payloads) else table


def unframed(payload: bytes) -> bytes:
    framed = payload.startswith(b"\0") and payload[_FRAMING : _FRAMING + 1] in (b"{", b"[")
    return payload[_FRAMING:] if framed else payload


def add(decoded: list[Record] | Refused, records: list[Record], refused: list[Refused]) -> None:
    if isinstance(decoded, Refused):
        refused.append(replace(decoded, place=len(records)))
    else:
        records.extend(decoded)
