"""A column of cells as times."""

import re
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamefs.data import dates
from streamefs.data.files.cells import Cells
from streamefs.data.times import EARLIEST, LATEST, epoch_micros, instant, plain_iso
from streamefs.errors import RecordError

NO_TIME = np.iinfo(np.int64).min

TIME_NAME = re.compile(
    r"(?i:(?<![a-z])(?:date|time|datetime|timestamp|epoch|ts)(?![a-z])|_at$)|[a-z](?:Time|Date|At$)"
)
_SAMPLE = 20
_NOTHING = (NO_TIME, NO_TIME, None)
_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3, "days": 86_400e6}
_DAYS_TO_1970 = 25_569
#: The styles that count from 1970 in UTC. A spreadsheet's days are on the wall clock.
EPOCH_STYLES = ("epoch", "s", "ms", "us", "ns")


@dataclass(frozen=True)
class Stamps:
    """Each row's microseconds if the day comes first and if the month does; NO_TIME where it has none."""

    day_first: NDArray[np.int64]
    month_first: NDArray[np.int64]
    #: Which rows have an offset, and the first one's offset or time zone.
    aware: NDArray[np.bool_]
    zone: str | None
    #: Which rows hold something.
    present: NDArray[np.bool_]

    @property
    def readable(self) -> NDArray[np.bool_]:
        return np.asarray((self.day_first != NO_TIME) | (self.month_first != NO_TIME))


def time_style(cells: Cells, name: str, wanted: bool, unit: str | None) -> str | None:
    """How a column writes times, by its first values: text, compact (20130101), epoch, or the given unit.

    Numbers are times only if the column is `wanted` as one, or if both its name and its values say so.
    """
    if pa.types.is_timestamp(cells.array.type):
        return "text"
    if cells.plain is not None and not wanted and not TIME_NAME.search(name):
        return None
    rows = np.flatnonzero(~cells.absent)[:_SAMPLE]
    texts = cells.distinct.texts.take(rows).to_pylist()
    if sum(any(dates.readings(text)) for text in texts) * 2 >= len(texts):
        return "text"
    if not wanted and not TIME_NAME.search(name):
        return None
    serial = all(re.fullmatch(r"[3-5]\d{4}([.,]\d*)?", text) for text in texts)
    if unit and (wanted or (serial and unit == "days")):
        return unit
    if sum(dates.compact(text) is not None for text in texts) >= 0.9 * len(texts):
        return "compact"
    # From 1990 to 2096, in seconds or a finer unit.
    recent = r"(?:6[3-9]|[7-9]\d|[1-3]\d\d)\d{7}(?:\d{3}){0,3}(?:\.\d*)?"
    if sum(bool(re.fullmatch(recent, text)) for text in texts) >= 0.9 * len(texts):
        return "epoch"
    return None if not wanted else "epoch" if np.isfinite(cells.numbers.point[rows]).mean() > 0.5 else "text"


def read_stamps(cells: Cells, style: str) -> Stamps:
    array = cells.array
    if pa.types.is_timestamp(array.type):
        micros = array.cast(pa.timestamp("us", array.type.tz), safe=False).to_numpy(zero_copy_only=False)
        return _uniform(micros.view(np.int64), array.type.tz)
    if not cells.markers and style in EPOCH_STYLES and (stamps := _whole_epochs(cells, style)):
        return stamps
    if style in _UNITS:
        return _counted(cells, style)
    if not cells.markers:
        if style == "epoch" and cells.plain is not None:
            return _uniform(
                np.where(np.isnan(cells.plain), NO_TIME, _or_past(epoch_micros(cells.plain))), None
            )
        if style == "text" and cells.is_text and (stamps := _iso(array)):
            return stamps
    texts = cells.distinct.texts.to_pylist()
    found = [
        _NOTHING if absent else _read(text, style) for text, absent in zip(texts, cells.absent, strict=True)
    ]
    positions = cells.distinct.positions
    day_first, month_first = (
        np.array([each[side] for each in found], np.int64)[positions] for side in (0, 1)
    )
    aware = np.array([offset is not None for _, _, offset in found])
    zone = _zone(found[positions[cells.distinct.first_row(aware)]][2])
    return Stamps(day_first, month_first, aware[positions], zone, ~cells.absent[positions])


def _whole_epochs(cells: Cells, style: str) -> Stamps | None:
    """The times of a column of integers, which a float could not hold to the microsecond."""
    if not (cells.is_text or pa.types.is_integer(cells.array.type)):
        return None
    try:
        # A cast is slow to fail, as it goes on to the end: try a few values first.
        cells.array.slice(0, _SAMPLE).cast(pa.int64())
        counts = cells.array.cast(pa.int64()).fill_null(0).to_numpy()
    except pa.ArrowInvalid:
        return None
    if style == "epoch":
        micros = _or_past(epoch_micros(counts))
    elif style == "ns":
        micros = counts // 1000
    else:
        scale = int(_UNITS[style])
        micros = counts.clip(-2 * LATEST // scale, 2 * LATEST // scale) * scale
    return _uniform(np.where(cells.array.is_null().to_numpy(zero_copy_only=False), NO_TIME, micros), None)


def _counted(cells: Cells, unit: str) -> Stamps:
    values = cells.numbers.values(None)
    # A fraction of a day is too coarse for less than a second.
    micros = np.rint((values - _DAYS_TO_1970) * 86_400) * 1e6 if unit == "days" else values * _UNITS[unit]
    micros = np.where(abs(micros) <= LATEST, np.rint(micros), LATEST * 2).astype(np.int64)
    return _uniform(np.where(cells.absent, NO_TIME, micros)[cells.distinct.positions], None)


def _or_past(micros: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.where(micros == NO_TIME, LATEST + 1, micros)


def _uniform(micros: NDArray[np.int64], zone: str | None) -> Stamps:
    valid = (micros >= EARLIEST) & (micros <= LATEST)
    times = np.where(valid, micros, NO_TIME)
    return Stamps(times, times, valid & (zone is not None), zone, micros != NO_TIME)


def _iso(texts: pa.Array) -> Stamps | None:
    if (micros := plain_iso(texts)) is not None:
        return _uniform(micros, None)
    first = texts[0].as_py() or ""
    try:
        texts.slice(0, 1).cast(pa.timestamp("us", "UTC"))
        zone = _zone(instant(first)[1])
        times = texts.cast(pa.timestamp("us", "UTC")).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, RecordError):
        return None
    return _uniform(times.view(np.int64), zone)


def _read(text: str, style: str) -> tuple[int, int, int | None]:
    day_first, month_first = dates.readings(text)
    either: datetime | str | None = day_first or month_first
    if day_first is month_first or either is None:
        if either is None and style != "text":
            either = dates.compact(text) if style == "compact" else text.replace(",", ".")
        try:
            micros, offset = instant(either)
        except RecordError:
            return _NOTHING
        return micros, micros, offset
    micros, offset = instant(either)
    other = instant(month_first)[0] if day_first and month_first else micros
    return micros if day_first else NO_TIME, other if month_first else NO_TIME, offset


def _zone(offset: int | None) -> str | None:
    if not offset:
        return None if offset is None else "UTC"
    return f"{'-' if offset < 0 else '+'}{abs(offset) // 3600:02}:{abs(offset) // 60 % 60:02}"
