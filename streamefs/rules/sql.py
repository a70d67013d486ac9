"""A `WHERE` clause, written from expression trees: in standard SQL, or for one database by name.

sqlglot is slow to import, so import this module where it is used.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from sqlglot import Dialect, exp

from streamefs.rules import sql_times
from streamefs.rules.condition import Condition
from streamefs.rules.queries import KEPT_CLAUSES
from streamefs.rules.sql_arithmetic import passes
from streamefs.rules.sql_conditions import meets
from streamefs.rules.sql_syntax import STANDARD, Node, Syntax, dialect_named
from streamefs.rules.storage import Storage
from streamefs.rules.where import Where

# Each of these is true in standard SQL, and an error in the databases that would select other records.
#: MySQL, MariaDB, BigQuery and Spark take "name" for a string.
_NAME_GUARD = '"abs"(1) = 1 /* MySQL needs the sql_mode ANSI_QUOTES */'
#: Spark, up to version 4.0, reads 'O''Hare' as OHare.
_QUOTE_GUARD = "CAST(1 AS NCHAR) = '1' /* not for Spark */"


class Clause(NamedTuple):
    """Text that can stand beside AND, and the guards that it needs."""

    text: str
    guards: frozenset[str] = frozenset()


def to_sql(conditions: Sequence[Condition], dialect: str | None = None, where: Where | None = None) -> str:
    return joined([*passing(where, dialect), *meeting(conditions, dialect)])


def passing(where: Where | None, dialect: str | None) -> list[Clause]:
    return [written(dialect, passes, each) for each in where.tests] if where else []


def meeting(conditions: Iterable[Condition], dialect: str | None) -> list[Clause]:
    dialect_named(dialect)  # An unknown one is refused, even without a condition.
    return [written(dialect, _meets_as_stored, each, each.storage) for each in conditions]


@lru_cache(maxsize=KEPT_CLAUSES)
def written(dialect: str | None, build: Callable[..., Node], *arguments: Hashable) -> Clause:
    """The tree that `build` makes from the dialect's syntax and the arguments."""
    dialect = dialect_named(dialect)
    tree = build(Syntax(dialect), *arguments)
    # A tree may hold one node in several places, and a named dialect rewrites nodes.
    text = Dialect.get_or_raise(dialect).generate(tree, copy=dialect != STANDARD)
    return Clause(
        text, _guards(tree) if dialect == STANDARD and ('"' in text or "''" in text) else frozenset()
    )


def period(dialect: str | None, column: str, start: datetime, end: datetime, *, epoch: bool) -> Clause:
    """Each step has another period. Its tree is written once with stand-ins, as times need no escaping."""
    spell, during = (
        (sql_times.as_epoch, sql_times.during_epoch) if epoch else (sql_times.as_text, sql_times.during)
    )
    # A stand-in is longer than the column's name, so that it can't be part of that.
    edges, stem = (spell(start), spell(end)), "t" * (len(column) + 1)
    stand_ins = [tuple(f"{stem}{side}{k}" for k in range(len(edge))) for side, edge in enumerate(edges)]
    text, guards = written(dialect, during, column, *stand_ins)
    for stand_in, spelt in zip(chain(*stand_ins), chain(*edges), strict=True):
        text = text.replace(stand_in, spelt)
    return Clause(text, guards)


def either(clauses: Sequence[Clause]) -> Clause:
    if len(clauses) == 1:
        return clauses[0]
    text = " OR ".join(each.text for each in clauses) or "1 = 0"
    return Clause(f"({text})", frozenset().union(*(each.guards for each in clauses)))


def joined(clauses: Sequence[Clause]) -> str:
    guards = sorted({guard for each in clauses for guard in each.guards})
    return " AND ".join([*guards, *dict.fromkeys(each.text for each in clauses)]) or "1 = 1"


def _meets_as_stored(sql: Syntax, condition: Condition, _: Storage) -> Node:
    """The storage is an argument only so that the cache tells equal conditions apart by it."""
    return meets(sql, condition)


def _guards(tree: Node) -> frozenset[str]:
    guards = set()
    for node in tree.walk():
        if isinstance(node, exp.Identifier) and node.quoted:
            guards.add(_NAME_GUARD)
        elif isinstance(node, exp.Literal) and "'" in node.this:
            guards.add(_QUOTE_GUARD)
    return frozenset(guards)
