"""The records of a large table that count, as far as one look at them all and a sample show them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from sqlglot import exp

from streamefs.data.files import ReadOptions
from streamefs.data.spelling import find_name, match_name
from streamefs.data.target import MAX_CLASSES, Target, too_many_classes
from streamefs.database.buckets import is_misread, seconds_of
from streamefs.database.connection import Connection
from streamefs.database.keys import Key, wholes
from streamefs.database.sample import NeedsRows, TableSample
from streamefs.database.sums import TargetSums
from streamefs.errors import InputError, blaming
from streamefs.explanation.factors import Funnel
from streamefs.explanation.grouped import Grouped
from streamefs.metrics import metric_for
from streamefs.rules.sql_arithmetic import passes
from streamefs.rules.sql_syntax import Node, all_of, call, case, number
from streamefs.rules.where import Where, check_where
from streamefs.settings import Settings

#: The time of the groups whose records have none.
NO_TIME = -(2**63)


@dataclass(frozen=True, eq=False)
class Selection:
    """The `rows` that meet `where`. Their times, in `seconds`, run from `first` to `last`."""

    sample: TableSample
    sums: TargetSums
    time: str
    seconds: Node
    where: Node | None
    rows: int
    first: float
    last: float
    notices: list[str]

    @classmethod
    def of(cls, connection: Connection, whole: int, settings: Settings, reading: ReadOptions) -> "Selection":
        """Of a table that has so many rows in the `whole`."""
        if settings.has_stages or settings.entity:
            raise NeedsRows("entities, history and late outcomes need each record")
        if reading.missing:
            raise NeedsRows("--missing is applied to each cell")
        assert settings.time is not None
        if "+" in settings.time and not find_name(settings.time, connection.columns):
            raise NeedsRows("the time is made of two columns")
        sample, where, notices = TableSample.of(connection, whole, reading), None, []
        columns = list(sample.frame.columns)
        goal = Target.parse(settings.first_target, columns)
        if not metric_for(goal).is_additive:
            raise NeedsRows("a quantile is no sum")
        through = Funnel.of(settings.through, goal, columns).stages[:-1] if settings.through else ()
        if settings.where:
            check_where(settings)
            with blaming("where"):
                tests = Where.parse(settings.where, columns)
            _check_numbers(sample, tests.columns)
            where = all_of(*(passes(sample.sql, each) for each in tests.tests))
            if not (kept := count_of_rows(connection, where)):
                raise InputError(f'No record meets "{tests}".', "where")
            notices.append(f'Only the rows that meet "{tests}" count: {kept:,} of {whole:,}.')
            _check_strays(connection, dict(sample.strays(tests.columns)))
            sample = TableSample.of(connection, kept, reading, where)
        for target in (goal, *through):
            target.check_numbers(sample.frame)
            _check_numbers(sample, target.columns)
        sums = TargetSums(sample, goal, through, settings.weight and match_name(settings.weight, columns))
        _check_classes(sums, where)
        time = match_name(settings.time, columns)
        strays = dict(sample.strays(name for name in columns if name != time and name in connection.columns))
        _check_strays(connection, strays | ({time: test} if (test := is_misread(sample, time)) else {}))
        seconds = seconds_of(sample, time)
        return cls(
            sample, sums, time, seconds, where, *_span(sums, seconds, where), [*sample.notices, *notices]
        )

    def grouped(self, time: Node, keys: Iterable[Node]) -> exp.Select:
        """Its columns are "t" for the time, "y" for the class, "k0" and so on for the keys, and the sums."""
        by = {"t": time, "y": self.sums.key.cells} | {f"k{k}": key for k, key in enumerate(keys)}
        rows = self.sample.connection.select(*named(by | self.sums.cells)).where(self.where)
        names = [*map(self.sample.sql.column, by)]
        sums = exp.Select(expressions=[*names, *named(self.sums.aggregates)])
        return sums.from_(rows.subquery("records")).group_by(*names)

    def tables(self, found: pa.Table, keys: Mapping[str, Key]) -> list[Grouped]:
        """That query's result, once for each target. The time is the query's own number."""
        columns = {name: key.column(found[f"k{k}"]) for k, (name, key) in enumerate(keys.items())}
        time = wholes(found["t"], NO_TIME)
        return [
            replace(self.sums.table(found, each), columns=columns, time=time) for each in self.sums.targets
        ]


def named(nodes: Mapping[str, Node]) -> list[exp.Alias]:
    return [exp.Alias(this=node, alias=exp.to_identifier(name, quoted=True)) for name, node in nodes.items()]


def _totals(connection: Connection, totals: Sequence[Node], where: Node | None) -> list[Any]:
    select = connection.select(*named({f"t{k}": total for k, total in enumerate(totals)})).where(where)
    return [cells[0].as_py() for cells in connection.fetch(select).columns]


def count_of_rows(connection: Connection, where: Node | None) -> int:
    return int(_totals(connection, [call("COUNT", number(1))], where)[0])


def _count_of(test: Node) -> Node:
    return call("COUNT", case((test, number(1))))


def _check_numbers(sample: TableSample, names: Sequence[str]) -> None:
    """Text such as $1,200 is a number only to a file's reader."""
    for name in names:
        sample.type_of(name)
        if sample.is_numeric(name):
            sample.numbers(name)


def _check_strays(connection: Connection, tests: Mapping[str, Node]) -> None:
    counts = _totals(connection, [*map(_count_of, tests.values())], None) if tests else []
    for name, count in zip(tests, counts, strict=True):
        if count:
            raise NeedsRows(f'"{name}" holds text that SQLite can\'t read')


def _check_classes(sums: TargetSums, where: Node | None) -> None:
    if sums.key.size > MAX_CLASSES:
        distinct = call("COUNT", exp.Distinct(expressions=[sums.key.cells]))  # type: ignore[arg-type]
        (count,) = _totals(sums.sample.connection, [distinct], where)
        raise InputError(too_many_classes(str(sums.goal), count))


def _span(sums: TargetSums, seconds: Node, where: Node | None) -> tuple[int, float, float]:
    """The rows, and the first and last time. Unusable rows are refused, as a file's are."""
    # A total's last days would seem to fall if their amounts were still to come.
    if metric_for(sums.goal).is_total and sums.has_amounts is not None:
        seconds = case((sums.has_amounts, seconds))
    totals = [call("COUNT", number(1)), call("MIN", seconds), call("MAX", seconds)]
    totals += map(_count_of, sums.faults.values())
    rows, first, last, *faulty = _totals(sums.sample.connection, totals, where)
    for reason, count in zip(sums.faults, faulty, strict=True):
        if count:
            some = f"{count:,} rows of the table come" if count > 1 else "A row of the table comes"
            raise InputError(f"{some} {reason}. Mend or drop {'them' if count > 1 else 'it'}.")
    if first is None:
        raise InputError(f'No record has both a time and a value for the target "{sums.goal}".')
    if not math.isfinite(last - first):
        raise NeedsRows("a time is infinite")
    return rows, float(first), float(last)
