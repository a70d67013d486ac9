"""A date column and a clock column, joined into one time."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from streamefs.data import dates
from streamefs.data.files.raw import RawTable
from streamefs.data.spelling import find_name, fold, match_name

_CLOCK = re.compile(dates.CLOCK, re.ASCII | re.IGNORECASE)
_DATE_WORD = re.compile("date|datum|fecha|data|day")
_CLOCK_WORD = re.compile("time of day|time|uhrzeit|zeit|heure|hora|ora|tijd|clock")
_MIDNIGHT = r"[T ]00:00(:00(\.0+)?)?$"


@dataclass(frozen=True)
class Join:
    date: str
    clock: str
    #: What the joined column is called.
    name: str

    def apply(self, raw: RawTable) -> RawTable:
        nothing = pa.nulls(len(raw), pa.string())
        date, clock = (_texts(raw.columns.get(name, nothing)) for name in (self.date, self.clock))
        # 515 and 0515 are 05:15.
        digits = pc.if_else(pc.utf8_is_digit(clock), pc.utf8_lpad(clock, 4, "0"), clock)
        clock = pc.replace_substring_regex(digits, r"^(\d\d?)(\d\d)$", r"\1:\2")
        clock = pc.replace_substring_regex(clock, r"^(\d\d?)(\d\d)(\d\d)$", r"\1:\2:\3")
        joined = pc.binary_join_element_wise(pc.replace_substring_regex(date, _MIDNIGHT, ""), clock, " ")
        columns = {
            self.name if name == self.date else name: joined if name == self.date else cells
            for name, cells in raw.columns.items()
            if name != self.clock
        }
        return replace(raw, columns=columns, declared={**raw.declared, self.name: "time"})


def find_joins(raw: RawTable, time: str | None, fixed: set[str]) -> list[Join]:
    """The pair that `time` names as "Date+Time", and pairs whose names and values leave no doubt.

    Columns in `fixed` have been given another kind, and stay apart.
    """
    joins, named = [], find_name(time, raw.columns) if time else None
    if time and not named and len(parts := re.split("[+,]", time)) == 2:
        date, clock = (match_name(part.strip(), raw.columns, where=raw.source) for part in parts)
        joins.append(Join(clock, date, time) if _is_date(raw.columns[clock]) else Join(date, clock, time))
        fixed = fixed | {date, clock}
    free = [name for name in raw.columns if name not in fixed]
    days = {_stem(name, _DATE_WORD): name for name in free if _DATE_WORD.search(fold(name))}
    for clock in free:
        day = days.get(_stem(clock, _CLOCK_WORD)) if _CLOCK_WORD.search(fold(clock)) else None
        if day and _is_clock(raw.columns[clock]) and _is_date(raw.columns[day]):
            joins.append(Join(day, clock, clock if named == clock else day))
            del days[_stem(day, _DATE_WORD)]
    return joins


def _stem(name: str, word: re.Pattern[str]) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", word.sub("", fold(name), count=1))


def _texts(cells: pa.Array) -> pa.Array:
    texts = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _mostly(cells: pa.Array, test: Callable[[str], object]) -> bool:
    texts = _texts(cells.drop_null().slice(0, 20)).drop_null().to_pylist()
    return sum(map(bool, map(test, texts))) * 2 > len(texts)


def _is_clock(cells: pa.Array) -> bool:
    # 12.30 alone is more likely a duration.
    return _mostly(cells, lambda text: _CLOCK.fullmatch(text) and not re.fullmatch(r"\d+\.\d+", text))


def _is_date(cells: pa.Array) -> bool:
    return _mostly(cells, lambda text: any(dates.readings(re.sub(_MIDNIGHT, "", text) + " 12:00")))
