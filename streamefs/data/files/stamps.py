"""A column of cells as times."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamefs.data import dates
from streamefs.data.files.cells import Cells
from streamefs.data.files.options import TIME_UNITS
from streamefs.data.times import EARLIEST, LATEST, epoch_micros, instant, try_cast
from streamefs.errors import RecordError

NO_TIME = int(np.iinfo(np.int64).min)

TIME_NAME = re.compile(
    r"(?i:(?<![a-z])(?:date|time|datetime|timestamp|epoch|ts)(?![a-z])|_at$)|[a-z](?:Time|Date|At$)"
)
#: In such a column, 2024-04 is a time. In another, such as a cohort's, it is a category.
_PERIOD_NAME = re.compile(r"(?:year[ _-]?)?(?:month|quarter|period)", re.IGNORECASE)
#: So many values tell a column's style, if this share of them have it.
_SAMPLE, _MOST = 20, 0.9
#: Microseconds in each unit.
_UNITS = {"s": 10**6, "ms": 1000, "us": 1}
_DAYS_TO_1970 = 25_569
#: The styles that count from 1970 in UTC. A spreadsheet's days are on the wall clock.
EPOCH_STYLES = ("epoch", "s", "ms", "us", "ns")
CALENDAR_STYLES = {"compact": dates.compact, "period": dates.period}


class Stamps(NamedTuple):
    """Each row's microseconds if the day comes first and if the month does; NO_TIME where it has none."""

    day_first: NDArray[np.int64]
    month_first: NDArray[np.int64]
    #: Which rows have an offset, and the first one's offset or time zone.
    aware: NDArray[np.bool_]
    zone: str | None
    #: Which rows hold something.
    present: NDArray[np.bool_]


def time_style(cells: Cells, name: str, wanted: bool, unit: str | None) -> str | None:
    """How a column writes times, by a sample: text, compact (20130101), period (2013-01), epoch, or a unit.

    Numbers are times only if the column is `wanted` as one, or if both its name and its values say so.
    """
    if pa.types.is_timestamp(cells.array.type):
        return "text"
    named = wanted or TIME_NAME.search(name)
    if cells.plain is not None and not named:
        return None
    rows = np.flatnonzero(~cells.absent)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE), dtype=int)]
    texts = cells.distinct.texts.take(rows).to_pylist()

    def most(read: Callable[[str], object], share: float = _MOST) -> bool:
        return sum(bool(read(text)) for text in texts) >= share * len(texts)

    if most(lambda text: any(dates.readings(text)), 0.5):
        return "text"
    if not (named or _PERIOD_NAME.fullmatch(name)):
        return None
    serial = all(re.fullmatch(r"[3-5]\d{4}([.,]\d*)?", text) for text in texts)
    if unit and (wanted or (serial and unit == "days")):
        return unit
    # 2024 and 202404 may be amounts. As epoch seconds, 2024040600 would be in 2034.
    if most(dates.period) and (wanted or cells.plain is None or most(re.compile(r"\d{10}").fullmatch)):
        return "period"
    if named and most(dates.compact):
        return "compact"
    # From 1990 to 2096, in seconds or a finer unit.
    if named and most(re.compile(r"(?:6[3-9]|[7-9]\d|[1-3]\d\d)\d{7}(?:\d{3}){0,3}(?:\.\d*)?").fullmatch):
        return "epoch"
    return None if not wanted else "epoch" if np.isfinite(cells.numbers.point[rows]).mean() > 0.5 else "text"


def read_stamps(cells: Cells, style: str) -> Stamps:
    """Arrow and numpy read a column that is all of one plain form. Any other is read value by value."""
    times = cells.array
    if cells.is_text and style == "text":
        # ISO times, if either all or none of them have an offset.
        times = try_cast(times, pa.timestamp("us", _zone(_read(cells.text(0), style)[2])))
    if times is not None and pa.types.is_timestamp(times.type):
        counts = times.cast(pa.timestamp("us", times.type.tz), safe=False).cast(pa.int64())
        micros = counts.fill_null(NO_TIME).to_numpy()
        return _uniform(micros, (micros != NO_TIME) & ~cells.marked(), times.type.tz)
    if style in (*TIME_UNITS, "epoch") and (counts := _counts(cells, style)) is not None:
        return _uniform(_micros(counts, style), cells.present & ~cells.marked(), None)
    texts, rows = pc.if_else(cells.absent, "", cells.distinct.texts), cells.distinct.positions
    day, month, offsets = zip(*(_read(text, style) for text in texts.to_pylist()), strict=True)
    aware = np.array([offset is not None for offset in offsets])
    zone = _zone(offsets[rows[cells.first_row(aware)]])
    return Stamps(np.array(day)[rows], np.array(month)[rows], aware[rows], zone, ~cells.absent[rows])


def _counts(cells: Cells, style: str) -> NDArray[Any] | None:
    """Integers where they all are, as a float can't hold an epoch time to the microsecond."""
    if (whole := try_cast(cells.array, pa.int64())) is not None:
        return np.asarray(whole.fill_null(0).to_numpy())
    return cells.plain if style == "epoch" else cells.values(None)


def _micros(counts: NDArray[Any], style: str) -> NDArray[np.int64]:
    if style == "epoch":
        return epoch_micros(counts)
    if style == "days":
        # A fraction of a day is too coarse for less than a second.
        counts, style = np.rint((np.clip(counts, -LATEST, LATEST) - _DAYS_TO_1970) * 86_400.0), "s"
    elif style == "ns":
        counts, style = counts // 1000, "us"
    usable = abs(counts) <= LATEST // _UNITS[style]
    return np.where(usable, np.round(np.where(usable, counts, 0) * _UNITS[style]).astype(np.int64), NO_TIME)


def _uniform(micros: NDArray[np.int64], present: NDArray[np.bool_], zone: str | None) -> Stamps:
    valid = present & (micros >= EARLIEST) & (micros <= LATEST)
    times = np.where(valid, micros, NO_TIME)
    return Stamps(times, times, valid & (zone is not None), zone, present)


def _read(text: str, style: str) -> tuple[int, int, int | None]:
    """A text's microseconds if the day comes first and if the month does, and its offset."""
    day, month = dates.readings(text)
    other = CALENDAR_STYLES[style](text) if style in CALENDAR_STYLES else text.replace(",", ".")
    try:
        micros, offset = instant(day or month or (None if style == "text" else other))
    except RecordError:
        return NO_TIME, NO_TIME, None
    if day is month:
        return micros, micros, offset
    return micros if day else NO_TIME, instant(month)[0] if month else NO_TIME, offset


def _zone(offset: int | None) -> str | None:
    if not offset:
        return None if offset is None else "UTC"
    return f"{'-' if offset < 0 else '+'}{abs(offset) // 3600:02}:{abs(offset) // 60 % 60:02}"
