"""The times by which a partition's messages are merged with the others'."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from streamefs.errors import RecordError
from streamefs.service import Intake
from streamefs_connectors.sources import columns, payloads
from streamefs_connectors.sources.merge import Times

_WORTH_ARROW = 50
_MICROSECONDS_PER_MILLISECOND = 1000
# A time without an offset may be up to 14 hours ahead of UTC.
_AHEAD_OF_ARRIVAL = 86_400 * 10**6


def times_of(messages: Sequence[Any], intake: Intake) -> Times:
    """Microseconds, or minus infinity for a message that is due at once, as it has no time to go by."""
    if intake.time_of is None:
        return np.array([message.timestamp()[1] for message in messages], np.float64)
    values = [message.value() for message in messages]
    times = _at_once(values, intake) if len(values) >= _WORTH_ARROW else None
    if times is None:
        times = np.array([_time_of(value, intake) for value in values], np.float64)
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


def _at_once(values: list[bytes | None], intake: Intake) -> Times | None:
    """ISO times or epoch numbers, if the monitors read the first and the last one alike."""
    column = columns.column_of(values, intake.time) if intake.time else None
    if column is None or column.null_count:
        return None
    ends = [_time_of(values[0], intake), _time_of(values[-1], intake)]
    for times in _readings(column):
        if np.allclose(times[[0, -1]], ends, rtol=0, atol=1):
            return times
    return None


def _readings(column: pa.ChunkedArray) -> Iterator[Times]:
    if pa.types.is_string(column.type):
        for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with suppress(pa.ArrowInvalid):
                column[:1].cast(kind)  # A cast goes on to the end before it fails, so try one value first.
                yield (column.cast(kind).cast(pa.int64()).to_numpy() // 1000).astype(np.float64)
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        for microseconds_per_unit in (1e6, 1e3, 1.0, 1e-3):
            yield np.rint(column.to_numpy() * microseconds_per_unit)
