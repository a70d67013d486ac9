"""Times as microseconds since 1970, from the values that records carry."""

import math
import numbers
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from streamefs.data import dates
from streamefs.data.spelling import MISSING_WORDS
from streamefs.errors import InputError, RecordError

_WALL_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SECOND = timedelta(seconds=1)
EARLIEST = (datetime.min - _WALL_EPOCH) // _MICROSECOND
LATEST = (datetime.max - _WALL_EPOCH) // _MICROSECOND

# An epoch number's size gives its unit: 1e11 is the year 5138 in seconds, and 1973 in milliseconds.
_SECONDS, _MILLISECONDS, _MICROSECONDS = 10**11, 10**14, 10**17


def instant(value: object) -> tuple[int, int | None]:
    """A time as microseconds since 1970, and its offset in seconds or None.

    The count is in UTC if the value has an offset, and on the wall clock otherwise. Epoch numbers carry no
    offset.

    >>> instant("1970-01-01T01:00:01+01:00")
    (1000000, 3600)
    """
    if type(value) is not datetime:
        if isinstance(value, str):
            return _from_text(value)
        if not isinstance(value, datetime) or value is pd.NaT:
            return _from_other(value), None
        if isinstance(value, pd.Timestamp):
            offset = value.utcoffset()
            return _from_other(value.asm8), None if offset is None else offset // _SECOND
    offset = value.utcoffset()
    if offset is None:
        return (value - _WALL_EPOCH) // _MICROSECOND, None
    return (value - _UTC_EPOCH) // _MICROSECOND, offset // _SECOND


def _from_text(value: str) -> tuple[int, int | None]:
    text = value.strip()
    day_first, month_first = dates.readings(text)
    if day_first and month_first and day_first != month_first:
        raise RecordError(
            f'The time "{value}" could have its day or its month first. Write it year first, '
            f"as {day_first:%Y-%m-%d} or {month_first:%Y-%m-%d}."
        )
    if moment := day_first or month_first or dates.compact(text):
        return instant(moment)
    if text.casefold() in MISSING_WORDS:
        raise _missing(value)
    try:
        return _from_epoch(int(text) if text.isdigit() else float(text)), None
    except ValueError:
        # Digits alone are an epoch number. Only a whole column can show that 202404 is a month.
        if start := dates.period(text):
            return instant(start)
        raise _unreadable(value) from None


def _from_other(value: object) -> int:
    if value is None or value is pd.NaT or value is pd.NA:
        raise _missing(value)
    if isinstance(value, np.datetime64):
        if np.isnat(value):
            raise _missing(value)
        return _in_range(int(value.astype("datetime64[us]").astype(np.int64)), value)
    if isinstance(value, pd.Period):
        return instant(value.start_time)[0]
    if isinstance(value, date):
        return (datetime(value.year, value.month, value.day) - _WALL_EPOCH) // _MICROSECOND
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, numbers.Real | Decimal):
        raise _unreadable(value)
    return _from_epoch(int(value) if isinstance(value, numbers.Integral) else float(value))


def _from_epoch(value: float) -> int:
    if isinstance(value, float) and not math.isfinite(value):
        raise _missing(value) if math.isnan(value) else _unreadable(value)
    size = abs(value)
    if size >= _MICROSECONDS:
        return _in_range(int(value) // 1000, value)
    scale = 1_000_000 if size < _SECONDS else 1000 if size < _MILLISECONDS else 1
    whole = math.floor(value)
    return _in_range(whole * scale + round((value - whole) * scale), value)


def _in_range(micros: int, value: object) -> int:
    if not EARLIEST <= micros <= LATEST:
        raise RecordError(f"The time {str(value)[:60]} is outside the years 1 to 9999.")
    return micros


def _missing(value: object) -> RecordError:
    return RecordError(f"The time is missing (found {value!r}). Every record needs one.")


def _unreadable(value: object) -> RecordError:
    return RecordError(
        f'Can\'t read "{str(value)[:60]}" as a time. Write it as 2024-03-31T14:05:00, with or without an '
        "offset, or as epoch seconds or milliseconds."
    )


def epoch_micros(values: NDArray[np.int64] | NDArray[np.float64]) -> NDArray[np.int64]:
    """Epoch numbers of any unit as microseconds. What is no time gives a count outside EARLIEST to LATEST."""
    if values.dtype.kind == "i" and len(values) and values.min() >= 0:
        # As a rule, all have one unit.
        low, high = np.searchsorted(
            [_SECONDS, _MILLISECONDS, _MICROSECONDS], [values.min(), values.max()], "right"
        )
        if low == high:
            return np.asarray(values * 1000 ** (2 - low) if low < 3 else values // 1000, np.int64)
    size = np.abs(values.astype(np.float64))
    usable = size < 2.0**63
    values = np.where(usable, values, 0)
    whole = (np.floor(values) if values.dtype.kind == "f" else values).astype(np.int64)
    scale = np.select([size < _SECONDS, size < _MILLISECONDS], [1_000_000, 1000], 1)
    micros = whole * scale + np.rint((values - whole) * scale).astype(np.int64)
    return np.where(usable, np.where(size >= _MICROSECONDS, whole // 1000, micros), np.iinfo(np.int64).min)


def try_cast(values: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The values as another type, or None unless Arrow can read them all."""
    try:
        # A cast is slow to fail, as it goes on to the end: try a few values first.
        values[:20].cast(kind)
        return values.cast(kind)
    except pa.ArrowInvalid:
        return None


def instants(series: pd.Series) -> tuple[NDArray[np.int64], NDArray[np.int32] | None]:
    """`instant` of every value. The offsets are None if no value has one; a mix is refused."""
    if isinstance(series.dtype, pd.ArrowDtype) and pa.types.is_timestamp(series.dtype.pyarrow_dtype):
        series = pa.array(series).to_pandas()
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        utc, wall = instants(series.dt.tz_convert(None))[0], instants(series.dt.tz_localize(None))[0]
        return utc, ((wall - utc) // 1_000_000).astype(np.int32)
    micros = _at_once(series)
    if micros is not None and ((micros >= EARLIEST) & (micros <= LATEST)).all():
        return micros, None
    return _one_by_one(series.tolist())


def _at_once(series: pd.Series) -> NDArray[np.int64] | None:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind == "M":
        return np.asarray(series.to_numpy().astype("datetime64[us]")).view(np.int64)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "if":
        return epoch_micros(series.to_numpy(np.int64 if series.dtype.kind == "i" else np.float64))
    if pd.api.types.infer_dtype(series, skipna=False) == "string":
        # Text that pandas keeps in Arrow's form needn't become Python strings on the way.
        texts = pa.array(series, pa.large_string(), from_pandas=True)
        texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
        times = try_cast(texts, pa.timestamp("us"))
        return None if times is None else np.asarray(times.to_numpy(zero_copy_only=False)).view(np.int64)
    return None


def _with_one_order(values: list[object]) -> list[object]:
    """With the texts read as dates, if some show that the day comes first, or else that the month does."""
    texts = {value for value in values if isinstance(value, str)}
    read = {text: dates.readings(text.strip()) for text in texts}
    sides = {int(day is None) for day, month in read.values() if (day is None) != (month is None)}
    moments = {
        text: pair[min(sides, default=0)]
        for text, pair in read.items()
        if len(sides) == 1 or pair[0] == pair[1]
    }
    return [moments.get(value) or value if isinstance(value, str) else value for value in values]


def _one_by_one(values: list[object]) -> tuple[NDArray[np.int64], NDArray[np.int32] | None]:
    found = [instant(value) for value in _with_one_order(values)]
    micros = np.array([count for count, _ in found], dtype=np.int64)
    offsets = [offset for _, offset in found if offset is not None]
    if not offsets:
        return micros, None
    if len(offsets) < len(found):
        examples = {offset is None: value for value, (_, offset) in zip(values, found, strict=True)}
        raise RecordError(
            f'The time "{examples[False]}" has an offset and "{examples[True]}" has none, so they can\'t be '
            "put in order. Give every time an offset, or none."
        )
    return micros, np.array(offsets, dtype=np.int32)


def moment(value: object) -> datetime:
    """A time as it is written, with its offset if it has one."""
    at, offset = instant(value)
    plain = _WALL_EPOCH + timedelta(microseconds=at)
    return (
        plain if offset is None else plain.replace(tzinfo=UTC).astimezone(timezone(timedelta(seconds=offset)))
    )


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f'No time zone "{name}". Use a name such as UTC or America/New_York.') from None
