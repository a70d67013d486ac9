"""`where`: SQL that selects a rule's or a spike's records from the input, with the window and the key."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from streamefs.data.calendar import CALENDAR, calendar_columns
from streamefs.data.spelling import find_name
from streamefs.data.table import Categories, Table
from streamefs.data.target import Target
from streamefs.data.weights import MOST_WEIGHT
from streamefs.rules import Condition, Rule
from streamefs.rules.where import Where
from streamefs.settings import Settings
from streamefs.stream.encoder import Encoder

if TYPE_CHECKING:
    from streamefs.rules.sql import Clause

Period = tuple[datetime, datetime]

# Every zone's hours start at a whole quarter of an hour in UTC.
_QUARTER = "15min"
# SQLite refuses an expression that is a thousand terms deep.
_MOST_PERIODS = 200
#: The rules and keys of a step share its window.
_KEPT_WINDOWS = 256


def where_in_table(
    conditions: Sequence[Condition],
    target: Target | None,
    time: str | None,
    only: Where | None,
    dialect: str | None,
) -> str:
    """For a rule that was counted on a whole table, without the records that lack a target or a time."""
    from streamefs.rules import sql

    timed = [Condition.is_present(time)] if time else []
    own = sql.meeting([*conditions, *timed], dialect)
    return sql.joined([*sql.passing(only, dialect), *own, *_with_target(target, dialect)])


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
    #: The setting `where`.
    only: Where | None = None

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
            Where.as_written(settings.where, sorted(encoder.columns)) if settings.where else None,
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
        dialect: str | None = None,
    ) -> str | None:
        """A key's records from `start` up to `end` that meet the conditions, and that have a `metric`.

        By default that is the first target.

        None if SQL can't say it: for positions in the stream, a time that is made of two columns, or history.
        """
        if self.time is None or "+" in self.time or not isinstance(start, str) or not isinstance(end, str):
            return None
        if any(each.recent for each in conditions):
            return None
        from streamefs.rules import sql

        dated = tuple(each for each in conditions if each.source in self.calendar)
        if (shared := _kept_counted_in(self, start, end, dated, metric, dialect)) is None:
            return None
        own = [each for each in conditions if each.source not in self.calendar]
        if self.by is not None and not all_keys:
            own.insert(0, Condition.is_missing(self.by) if key is None else Condition.among(self.by, [key]))
        return sql.joined([*sql.passing(self.only, dialect), *sql.meeting(own, dialect), *shared])

    def _counted_in(
        self, start: str, end: str, dated: tuple[Condition, ...], metric: str | None, dialect: str | None
    ) -> "list[Clause] | None":
        """The records of a window that meet conditions on the calendar, and that count for a `metric`."""
        from streamefs.rules import sql, sql_times

        hours = [each for each in dated if self._is_hour_in_text(each)]
        window = datetime.fromisoformat(start), datetime.fromisoformat(end)
        periods = self._periods(window, [each for each in dated if each not in hours])
        if len(periods) > _MOST_PERIODS:
            return None
        return [
            sql.either(
                [
                    sql.period(dialect, str(self.time), self._spelt(low), self._spelt(high), epoch=self.epoch)
                    for low, high in periods
                ]
            ),
            *(sql.written(dialect, sql_times.in_hours, self.time, each.ranges) for each in hours),
            *_with_target(
                next((each for each in self.targets if metric in (None, str(each))), None), dialect
            ),
            *self._not_set_aside(dialect),
        ]

    def _not_set_aside(self, dialect: str | None) -> "list[Clause]":
        """A row with an unusable weight, or with a negative divisor in any ratio, counts for no target."""
        from streamefs.rules import sql, sql_arithmetic, sql_conditions

        ratios = [each for each in self.targets if each.function == "ratio"]
        clauses = [sql.written(dialect, sql_arithmetic.has_no_negative_divisor, each) for each in ratios]
        if self.weight:
            clauses.append(sql.written(dialect, sql_conditions.is_weight, self.weight, MOST_WEIGHT))
        return clauses

    def _spelt(self, edge: datetime) -> datetime:
        """With the offset that the input's times have."""
        return edge if self.offset is None else edge.astimezone(timezone(timedelta(seconds=self.offset)))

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


_kept_counted_in = lru_cache(maxsize=_KEPT_WINDOWS)(Selection._counted_in)


@lru_cache
def _with_target(target: Target | None, dialect: str | None) -> "Sequence[Clause]":
    """Records without a target are in no count."""
    from streamefs.rules import sql, sql_arithmetic

    if target is None or not target.columns:
        return []
    if target.reads_numbers:
        return [sql.written(dialect, sql_arithmetic.has_value, target)]
    return sql.meeting(map(Condition.is_present, target.columns), dialect)
