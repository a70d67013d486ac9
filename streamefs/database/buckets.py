"""The stretches of time by which the database groups records: days, or shorter ones where need be."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
from sqlglot import exp

from streamefs.arrays import Ints
from streamefs.data.times import instants
from streamefs.database.sample import NeedsRows, TableSample
from streamefs.explanation.calendar import MISSED_BY_CHANCE, SECOND, Period
from streamefs.rules.sql_syntax import Node, Syntax, all_of, call, case, compare, is_null, negation, number

_DAY = 86_400
#: In seconds, each with its name.
LENGTHS = {
    _DAY: "day", 3600: "hour", 900: "quarter hour", 300: "five minutes", 60: "minute", 1: "second",
}  # fmt: skip
#: A table has at least so many, to show how its groups scatter. So has each period, if a cut one is left out.
_FEWEST = 8
#: Shorter ones place a change better, and are taken while there are no more than this, and no more groups.
_CHEAP, _CHEAP_GROUPS = 400, 50_000


def seconds_of(sample: TableSample, name: str) -> Node:
    """A time as the seconds since 1970, on its own clock if it has no zone."""
    sql, kind, cells = sample.sql, sample.type_of(name), sample.sql.column(name)
    if sample.is_number(name) and len(known := sample.frame[name].dropna()):
        stored = float(sample.stored[name][int(known.index[0])].as_py())
        for per_second in (1, 1000, SECOND):
            if math.isclose(stored * SECOND / per_second, instants(known.iloc[:1])[0][0]):
                return divided(sql, sql.double(cells), per_second)
    elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        if sql.dialect == "mysql":
            return call("TIMESTAMPDIFF", exp.var("SECOND"), sql.string("1970-01-01"), cells)  # type: ignore[arg-type]
        if sql.dialect == "postgres":
            return call("DATE_PART", sql.string("epoch"), cells)
        return call("EPOCH", cells)
    elif sql.dialect == "sqlite":
        # Without its fraction, which SQLite would round.
        return _sqlite_seconds(sql, sql.substring(cells, number(1), number(len("2024-03-31 14:05:00"))))
    raise NeedsRows(f'"{name}" is not stored as times')


def is_misread(sample: TableSample, name: str) -> Node | None:
    """SQLite has times as text, of which `seconds_of` reads only ISO dates without an offset from UTC."""
    sql, cells = sample.sql, sample.sql.column(name)
    if sql.dialect != "sqlite":
        return None
    if sample.is_number(name):
        return compare(call("TYPEOF", cells), "=", sql.string("text"))
    offset = call("ABS", exp.Sub(this=_sqlite_seconds(sql, cells), expression=seconds_of(sample, name)))
    is_read = case((sql.like(cells, "____-__-__%"), compare(offset, "<=", number(1))))
    return case((negation(is_null(cells)), negation(call("COALESCE", is_read, number(0)))))


def _sqlite_seconds(sql: Syntax, text: Node) -> Node:
    return exp.Cast(this=call("STRFTIME", sql.string("%s"), text), to=exp.DataType.build("bigint"))


def divided(sql: Syntax, cells: Node, by: float) -> Node:
    """By a double, as MariaDB would round a decimal, and others drop the remainder."""
    return exp.Div(this=cells, expression=sql.double(number(by)), typed=True, safe=True)


@dataclass(frozen=True, eq=False)
class Buckets:
    """Stretches of `length` seconds, for so many `rows` with times from `first` to `last`.

    `times` is a sample of those, and each of the `edges` cuts its stretch in two. Both are in microseconds.
    """

    rows: int
    first: float
    last: float
    times: Ints
    length: int = _DAY
    edges: Sequence[int] = ()

    def fitting(self, moments: Sequence[int], groups: int) -> "Buckets":
        """Long ones that fit between the `moments`. Each will have about so many `groups`."""
        inner = sorted(each / SECOND for each in moments if self.first < each / SECOND <= self.last)
        for length, shorter in pairwise(LENGTHS):
            own, finer = replace(self, length=length), replace(self, length=shorter)
            least = _FEWEST if any(own.cut) else 1
            sides = np.diff([own.start, *inner, own.start + own.count * length])
            # A period that starts within a day is compared hour by hour.
            fits = length < _DAY or not any(each % _DAY for each in inner)
            fits &= own.count >= _FEWEST and sides.min() >= least * length
            is_cheap = finer.count <= _CHEAP and finer.count * groups <= _CHEAP_GROUPS
            if own._are_exact or (fits and not is_cheap):
                return own
        return finer

    def cut_at(self, moments: Iterable[int]) -> "Buckets":
        return replace(self, edges=sorted({each for each in moments if each % (self.length * SECOND)}))

    @property
    def start(self) -> int:
        return int(self.first // self.length) * self.length

    @property
    def count(self) -> int:
        return int(self.last - self.start) // self.length + 1

    @property
    def _are_exact(self) -> bool:
        """Whether every time seems to be a bucket's start, as dates are."""
        ends = np.array([self.first, self.last])
        return not (self.times % (self.length * SECOND)).any() and not (ends % self.length).any()

    @property
    def cut(self) -> tuple[bool, bool]:
        """Whether the rows begin within the first bucket, and whether they end within the last."""
        places = self.times % (self.length * SECOND) / SECOND
        by_chance = MISSED_BY_CHANCE * max(self.count * len(self.times) / self.rows, 1)
        earlier, later = places < self.first % self.length, places > self.last % self.length + 1 / SECOND
        return bool(earlier.sum() > by_chance), bool(later.sum() > by_chance)

    def node(self, sql: Syntax, seconds: Node) -> Node:
        """A number that has both a record's bucket, and how many edges it has passed."""
        since = exp.Paren(this=exp.Sub(this=seconds, expression=number(self.start)))
        own = divided(sql, since, self.length)
        # SQLite may lack FLOOR, and is alone in dropping the fraction in a cast.
        own = own if sql.dialect == "sqlite" else call("FLOOR", own)
        own = exp.Cast(this=own, to=exp.DataType.build("bigint"))
        if not self.edges:
            return own
        passed = [(_is_from(seconds, edge), number(k + 1)) for k, edge in enumerate(self.edges)]
        own = exp.Mul(this=own, expression=number(len(self.edges) + 1))
        return exp.Add(this=own, expression=case(*reversed(passed), otherwise=number(0)))

    def starts(self, numbers: Ints) -> Ints:
        """The earliest time that each of the `node`'s numbers stands for."""
        buckets, passed = np.divmod(numbers, len(self.edges) + 1)
        starts: Ints = (self.start + buckets * self.length) * SECOND
        return starts.clip(np.array([self.start * SECOND, *self.edges])[passed])

    def uncut(self, starts: Ints) -> Ints:
        return starts - starts % (self.length * SECOND)


def during(seconds: Node, period: Period) -> Node:
    return all_of(_is_from(seconds, period.start), negation(_is_from(seconds, period.end)))


def _is_from(seconds: Node, moment: int) -> Node:
    return compare(seconds, ">=", number(moment / SECOND))
