"""A period as a SQL expression, for a column of timestamps, ISO text or epoch numbers."""

from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

from streamefs.rules.condition import Range
from streamefs.rules.sql_conditions import in_ranges
from streamefs.rules.sql_syntax import Node, Syntax, all_of, any_of, compare, number, numeral

# An epoch number's size gives its unit, so a period is named in seconds, and in each finer unit.
_EPOCH_UNITS = (1, 10**3, 10**6, 10**9)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Where ISO text has its hour, counted from 1.
_HOUR_AT = 12


def during(sql: Syntax, column: str, start: str, end: str) -> Node:
    """From one ISO time up to another."""
    cells = sql.column(column)
    return all_of(
        _from(sql, cells, datetime.fromisoformat(start)), _before(sql, cells, datetime.fromisoformat(end))
    )


def during_epoch(sql: Syntax, column: str, start: str, end: str) -> Node:
    cells, edges = sql.column(column), ((">=", _seconds(start)), ("<", _seconds(end)))
    return any_of(
        *(
            all_of(*(compare(cells, sign, numeral(f"{(x * unit).normalize():f}")) for sign, x in edges))
            for unit in _EPOCH_UNITS
        )
    )


def in_hours(sql: Syntax, column: str, ranges: Sequence[Range]) -> Node:
    hour = sql.substring(sql.text(sql.column(column)), number(_HOUR_AT), number(2))
    return in_ranges(sql.double(hour), ranges)


# A database may hold times as text, with a T or a space before the clock. The space sorts first, so each
# spelling needs its own comparison. For a real timestamp, the second one adds nothing.


def _from(sql: Syntax, cells: Node, edge: datetime) -> Node:
    if _is_date(edge):
        return compare(cells, ">=", sql.string(str(edge.date())))
    spaced, with_t, midnight = map(sql.string, _spellings(edge))
    return any_of(
        compare(cells, ">=", with_t), all_of(compare(cells, ">=", spaced), compare(cells, "<", midnight))
    )


def _before(sql: Syntax, cells: Node, edge: datetime) -> Node:
    if _is_date(edge):
        return compare(cells, "<", sql.string(str(edge.date())))
    spaced, with_t, midnight = map(sql.string, _spellings(edge))
    return any_of(
        compare(cells, "<", spaced), all_of(compare(cells, "<", with_t), compare(cells, ">=", midnight))
    )


def _is_date(edge: datetime) -> bool:
    return edge.tzinfo is None and edge.time() == time()


def _spellings(edge: datetime) -> tuple[str, str, str]:
    """An edge with a space, with a T, and its day's start with a T. Text may leave out the seconds."""
    midnight = edge.replace(hour=0, minute=0, second=0, microsecond=0)
    digits = "auto" if edge.tzinfo or edge.second or edge.microsecond else "minutes"
    return edge.isoformat(" ", digits), edge.isoformat("T", digits), midnight.isoformat("T", digits)


def _seconds(text: str) -> Decimal:
    """Since 1970. Epoch numbers without a zone are shown in UTC."""
    edge = datetime.fromisoformat(text)
    return Decimal((edge.replace(tzinfo=edge.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)) / 10**6
