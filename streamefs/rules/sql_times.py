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
#: An edge of a period, in each form that a column may hold it.
Edge = tuple[str, ...]


def as_text(edge: datetime) -> Edge:
    """A date alone. Or else with a space, with a T, and its day's start with a T.

    Text may leave out the seconds.
    """
    if edge.tzinfo is None and edge.time() == time():
        return (str(edge.date()),)
    midnight = edge.replace(hour=0, minute=0, second=0, microsecond=0)
    digits = "auto" if edge.tzinfo or edge.second or edge.microsecond else "minutes"
    return edge.isoformat(" ", digits), edge.isoformat("T", digits), midnight.isoformat("T", digits)


def as_epoch(edge: datetime) -> Edge:
    """Since 1970, in each unit. Epoch numbers without a zone are shown in UTC."""
    seconds = Decimal((edge.replace(tzinfo=edge.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)) / 10**6
    return tuple(f"{(seconds * unit).normalize():f}" for unit in _EPOCH_UNITS)


def during(sql: Syntax, column: str, start: Edge, end: Edge) -> Node:
    """From one time `as_text` up to another."""
    cells = sql.column(column)
    return all_of(_from(sql, cells, start), _before(sql, cells, end))


def during_epoch(sql: Syntax, column: str, start: Edge, end: Edge) -> Node:
    cells = sql.column(column)
    return any_of(
        *(
            all_of(compare(cells, ">=", numeral(low)), compare(cells, "<", numeral(high)))
            for low, high in zip(start, end, strict=True)
        )
    )


def in_hours(sql: Syntax, column: str, ranges: Sequence[Range]) -> Node:
    hour = sql.substring(sql.text(sql.column(column)), number(_HOUR_AT), number(2))
    return in_ranges(sql.double(hour), ranges)


# A database may hold times as text, with a T or a space before the clock. The space sorts first, so each
# spelling needs its own comparison. For a real timestamp, the second one adds nothing.


def _from(sql: Syntax, cells: Node, edge: Edge) -> Node:
    if len(edge) == 1:
        return compare(cells, ">=", sql.string(edge[0]))
    spaced, with_t, midnight = map(sql.string, edge)
    return any_of(
        compare(cells, ">=", with_t), all_of(compare(cells, ">=", spaced), compare(cells, "<", midnight))
    )


def _before(sql: Syntax, cells: Node, edge: Edge) -> Node:
    if len(edge) == 1:
        return compare(cells, "<", sql.string(edge[0]))
    spaced, with_t, midnight = map(sql.string, edge)
    return any_of(
        compare(cells, "<", spaced), all_of(compare(cells, "<", with_t), compare(cells, ">=", midnight))
    )
