"""The times by which a partition's messages are merged with the others'."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from streamefs.errors import RecordError
from streamefs.service import Intake
from streamefs_connectors.sources import payloads
from streamefs_connectors.sources.merge import Times

_WORTH_A_SEARCH = 10
_MICROSECONDS_PER_MILLISECOND = 1000
# A time without an offset may be up to 14 hours ahead of UTC.
_AHEAD_OF_ARRIVAL = 86_400 * 10**6


def times_of(messages: Sequence[Any], intake: Intake, records: pa.Table | None = None) -> Times:
    """Microseconds, or minus infinity for a message that is due at once, as it has no time to go by.

    `records` has a row for each message, if they have been parsed.
    """
    if intake.time_of is None:
        return np.array([message.timestamp()[1] for message in messages], np.float64)
    times = _at_once(messages, intake, records) if len(messages) >= _WORTH_A_SEARCH else None
    if times is None:
        times = np.array([_time_of(message.value(), intake) for message in messages], np.float64)
    # A record dated long after it was sent would hold up its partition until that date.
    if times.max() > _latest_possible(messages[0]):
        times[times > [_latest_possible(message) for message in messages]] = -np.inf
    return times


def _latest_possible(message: Any) -> float:
    sent: int = message.timestamp()[1]
    return sent * _MICROSECONDS_PER_MILLISECOND + _AHEAD_OF_ARRIVAL if sent > 0 else np.inf


def _time_of(value: bytes | None, intake: Intake) -> float:
    records = payloads.decode(value, "") if value else None
    if intake.time_of and isinstance(records, list) and records:
        with suppress(RecordError):
            return intake.time_of(records[0])
    return -np.inf


def _at_once(messages: Sequence[Any], intake: Intake, records: pa.Table | None) -> Times | None:
    """ISO times or epoch numbers, which is far quicker than parsing each message.

    None unless there is one for each message, and the monitors read the first and the last one alike.
    """
    if not intake.time:
        return None
    if records and intake.time in records.column_names:
        cells = records[intake.time]
    else:
        cells = _found_by_key(messages, intake.time)
    if len(cells) == len(messages) and not cells.null_count:
        ends = [_time_of(messages[end].value(), intake) for end in (0, -1)]
        for times in _readings(cells):
            if np.allclose(times[[0, -1]], ends, rtol=0, atol=1):
                return times
    return None


def _found_by_key(messages: Sequence[Any], name: str) -> pa.Array:
    key, values = re.escape(name.rpartition(".")[2].encode()), [message.value() for message in messages]
    found = re.findall(rb'"%b": ?"?([^",}]*)' % key, b"".join(values)) if all(values) else []
    return pa.array(found, pa.binary())


def _readings(cells: pa.Array) -> Iterator[Times]:
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.float64()):
        with suppress(pa.ArrowInvalid):
            # A cast goes on to the end before it fails, so try one value first.
            cells[:1].cast(pa.string()).cast(kind)
            values = (cells if cells.type == kind else cells.cast(pa.string())).cast(kind)
            if kind != pa.float64():
                yield (values.cast(pa.int64()).to_numpy() // 1000).astype(np.float64)
            elif np.isfinite(numbers := values.to_numpy()).all():
                yield from (np.rint(numbers * microseconds) for microseconds in (1e6, 1e3, 1.0, 1e-3))
