"""`where`: SQL that selects a rule's or a spike's records from the input, with the window and the key."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd

from streamefs.data.calendar import CALENDAR, calendar_columns
from streamefs.data.spelling import find_name
from streamefs.data.table import Categories, Table
from streamefs.data.target import Target
from streamefs.fuzzy import show
from streamefs.rules import Condition, Rule
from streamefs.rules.queries import in_ranges
from streamefs.rules.sql import identifier, portable, standard_sql
from streamefs.settings import Settings
from streamefs.stream.encoder import Encoder

Period = tuple[datetime, datetime]

# Every zone's hours start at a whole quarter of an hour in UTC.
_QUARTER = "15min"
# SQLite refuses an expression that is a thousand terms deep.
_MOST_PERIODS = 200
# An epoch number's size gives its unit, so a period is named in seconds, and in each finer unit.
_EPOCH_UNITS = (1, 10**3, 10**6, 10**9)


def where_in_table(conditions: Sequence[Condition], target: Target | None) -> str:
    """For a rule that was counted on a whole table."""
    return _joined([], conditions, target)


@dataclass(frozen=True)
class Selection:
    """What a monitor has learnt of its input's columns."""

    time: str | None = None
    by: str | None = None
    targets: tuple[Target, ...] = ()
    weight: str | None = None
    #: The columns that the monitor derives from the time, in this zone.
    calendar: tuple[str, ...] = ()
    zone: str | None = None
    #: Whether the input writes times as epoch numbers, and else the offset that they carry, in seconds.
    epoch: bool = False
    offset: int | None = None

    @classmethod
    def of(cls, encoder: Encoder, settings: Settings) -> "Selection":
        derived = tuple(
            name for name in CALENDAR if settings.calendar and not find_name(name, encoder.columns)
        )
        return cls(
            encoder.time,
            encoder.by,
            tuple(filter(None, (encoder.target, *encoder.others))),
            encoder.weight,
            derived,
            settings.timezone,
            encoder.epoch,
            encoder.offset,
        )

    def where(
        self,
        conditions: Sequence[Condition],
        key: str | None,
        start: str | int,
        end: str | int,
        metric: str | None = None,
        *,
        all_keys: bool = False,
    ) -> str | None:
        """A key's records from `start` up to `end` that meet the conditions, and that have a `metric`.

        By default that is the first target.

        None if SQL can't say it: for positions in the stream, a time that is made of two columns, or history.
        """
        if self.time is None or "+" in self.time or not isinstance(start, str) or not isinstance(end, str):
            return None
        if any(each.recent for each in conditions):
            return None
        hours = [each for each in conditions if self._is_hour_in_text(each)]
        dated = [each for each in conditions if each.source in self.calendar and each not in hours]
        periods = self._periods((datetime.fromisoformat(start), datetime.fromisoformat(end)), dated)
        if len(periods) > _MOST_PERIODS:
            return None
        column = identifier(self.time)
        hour = f"CAST(SUBSTR(CAST({column} AS CHAR(30)), 12, 2) AS DECIMAL)"
        parts = [_either([clause for period in periods for clause in self._during(column, period)])]
        parts += [in_ranges(each, hour, "1 = 1", show, "AND", "OR") for each in hours]
        own = [each for each in conditions if each.source not in self.calendar]
        if self.by is not None and not all_keys:
            own.insert(0, Condition.is_missing(self.by) if key is None else Condition.among(self.by, [key]))
        return _joined(parts, own, next((each for each in self.targets if metric in (None, str(each))), None))

    def _is_hour_in_text(self, condition: Condition) -> bool:
        """Whether a condition limits the derived hour, and the input's times spell that hour out."""
        is_hour = condition.column == "hour" and "hour" in self.calendar and bool(condition.ranges)
        return is_hour and self.offset is None and not self.epoch

    def _periods(self, window: Period, dated: Sequence[Condition]) -> list[Period]:
        """The parts of a window that meet conditions on the calendar. Databases share no function for it."""
        if not dated:
            return [window]
        start, end = window
        first, last = (
            pd.Timestamp(edge).tz_convert("UTC") if edge.tzinfo else pd.Timestamp(edge) for edge in window
        )
        grid = pd.date_range(first.floor(_QUARTER), last.ceil(_QUARTER), freq=_QUARTER, unit="us")
        wall = grid.tz_convert(self.zone or start.tzinfo).tz_localize(None) if start.tzinfo else grid
        columns = calendar_columns(wall[:-1].to_numpy().view(np.int64))
        met = Rule(tuple(dated), "").cover(
            Table(columns, Categories(np.zeros(len(grid) - 1, np.int32), ("",)))
        )
        edges = grid[np.flatnonzero(np.diff(met, prepend=False, append=False))].to_pydatetime()
        return [(max(low, start), min(high, end)) for low, high in zip(edges[::2], edges[1::2], strict=True)]

    def _during(self, column: str, period: Period) -> list[str]:
        """Clauses, to be joined by OR, that select the times in a period."""
        if self.epoch:
            low, high = map(_seconds, period)
            return [
                f"{column} >= {(low * unit).normalize():f} AND {column} < {(high * unit).normalize():f}"
                for unit in _EPOCH_UNITS
            ]
        start, end = period
        if self.offset is not None:
            start, end = (edge.astimezone(timezone(timedelta(seconds=self.offset))) for edge in period)
        return [f"{_from(column, start)} AND {_before(column, end)}"]


# A database may hold times as text, with a T or a space before the clock. The space sorts first, so each
# spelling needs its own comparison. For a real timestamp, the second one adds nothing.


def _from(column: str, edge: datetime) -> str:
    if _is_date(edge):
        return f"{column} >= '{edge.date()}'"
    spaced, with_t, midnight = _spellings(edge)
    return f"({column} >= {with_t} OR {column} >= {spaced} AND {column} < {midnight})"


def _before(column: str, edge: datetime) -> str:
    if _is_date(edge):
        return f"{column} < '{edge.date()}'"
    spaced, with_t, midnight = _spellings(edge)
    return f"({column} < {spaced} OR {column} < {with_t} AND {column} >= {midnight})"


def _is_date(edge: datetime) -> bool:
    return edge.tzinfo is None and edge.time() == time()


def _spellings(edge: datetime) -> tuple[str, str, str]:
    """An edge with a space, with a T, and its day's start with a T. Text may leave out the seconds."""
    midnight = edge.replace(hour=0, minute=0, second=0, microsecond=0)
    digits = "auto" if edge.tzinfo or edge.second or edge.microsecond else "minutes"
    return (
        f"'{edge.isoformat(' ', digits)}'",
        f"'{edge.isoformat('T', digits)}'",
        f"'{midnight.isoformat('T', digits)}'",
    )


def _seconds(edge: datetime) -> Decimal:
    """Since 1970. Epoch numbers without a zone are shown in UTC."""
    return Decimal(pd.Timestamp(edge).as_unit("us").asm8.view(np.int64).item()) / 10**6


def _either(clauses: list[str]) -> str:
    return clauses[0] if len(clauses) == 1 else f"({' OR '.join(clauses) or '1 = 0'})"


def _joined(parts: list[str], conditions: Sequence[Condition], target: Target | None) -> str:
    """Records without a target are in no count."""
    present = [Condition.is_present(name) for name in (target.columns if target else ())]
    rest = [standard_sql([*conditions, *present])] if conditions or present else []
    return portable(" AND ".join([*rest, *parts]) or "1 = 1")
