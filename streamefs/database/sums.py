"""What the database sums for a target, and the table that those sums make."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from sqlglot import exp

from streamefs.arrays import Floats
from streamefs.data import operands
from streamefs.data.counts import RESOLUTION, are_whole
from streamefs.data.table import Amounts, Categories
from streamefs.data.target import ALL, Target
from streamefs.data.weights import MOST_WEIGHT
from streamefs.database.keys import EachValue, categories, wholes
from streamefs.database.sample import TableSample
from streamefs.explanation.grouped import Grouped
from streamefs.rules import Condition
from streamefs.rules.sql_arithmetic import has_value, passes, value_of
from streamefs.rules.sql_conditions import meets
from streamefs.rules.sql_syntax import Node, all_of, call, case, compare, is_null, negation, number
from streamefs.rules.where_tests import Among


@dataclass(frozen=True, eq=False)
class TargetSums:
    """For a target; or for that and the totals that it goes `through`, where a missing amount counts as 0."""

    sample: TableSample
    goal: Target
    through: Sequence[Target]
    weight: str | None

    @property
    def targets(self) -> list[Target]:
        return [self.goal, *self.through]

    @cached_property
    def _operands(self) -> list[str]:
        own = (each for target in self.targets if target.function for each in (target.column, target.other))
        return [*filter(None, dict.fromkeys(own))]

    @property
    def columns(self) -> set[str]:
        """Those that are summed, and so are no causes."""
        return {*(name for target in self.targets for name in target.columns), *filter(None, [self.weight])}

    def _amount(self, operand: str) -> Node:
        """Null unless it is finite."""
        sql = self.sample.sql
        if operands.is_arithmetic(operand):
            own = Target(operand, function="sum")
            return case((has_value(sql, own), value_of(sql, own.terms[0])))
        if not self.sample.is_numeric(operand) and not pa.types.is_boolean(self.sample.type_of(operand)):
            return case(
                (has_value(sql, Target(operand, function="sum")), value_of(sql, operands.as_term(operand)))
            )
        if sql.dialect == "duckdb":
            cells = sql.double(sql.column(operand))
            return case((call("ISFINITE", cells), cells))
        cells = sql.double(self.sample.numbers(operand))
        return case((compare(call("ABS", cells), "<=", number(sys.float_info.max)), cells))

    @cached_property
    def cells(self) -> dict[str, Node]:
        """What a query over the rows has to give the query that groups them."""
        amounts = [*map(self._amount, self._operands)]
        amounts = [call("COALESCE", each, number(0)) for each in amounts] if self.through else amounts
        own = {f"a{k}": each for k, each in enumerate(amounts)}
        return own | ({"w": self.sample.sql.double(self.sample.numbers(self.weight))} if self.weight else {})

    @property
    def has_amounts(self) -> Node | None:
        """For the query over the rows."""
        tests = [negation(is_null(self._amount(each))) for each in self._operands]
        return all_of(*tests) if tests and not self.through else None

    @cached_property
    def faults(self) -> dict[str, Node]:
        """By reason, the rows that make the table unusable. For the query over the rows."""
        found = {}
        if self.weight:
            found = {
                "without a weight": is_null(self.cells["w"]),
                "with a negative weight": compare(self.cells["w"], "<", number(0)),
                f"with a weight above {MOST_WEIGHT:,}": compare(self.cells["w"], ">", number(MOST_WEIGHT)),
            }
        for stage in (each for each in self.through if each.column):
            negative = compare(self._amount(stage.column), "<", number(0))
            found[f'with a negative number for "{stage.subject}", which through divides by'] = negative
        if self.goal.function and self.goal.other:
            assert self.has_amounts is not None
            negative = compare(self._amount(self.goal.other), "<", number(0))
            found["with a negative number below the line"] = all_of(negative, self.has_amounts)
        return found

    @cached_property
    def key(self) -> EachValue:
        """A record's class, or 0 for amounts. It is null without a target."""
        sql, goal, frame = self.sample.sql, self.goal, self.sample.frame
        if goal.has_classes and not goal.sign:
            return EachValue(self.sample.words(goal.column), frame[goal.column].nunique(), False)
        if goal.sign:
            if goal.reads_numbers:
                met, is_known = passes(sql, goal), has_value(sql, goal)
            else:
                met = passes(
                    sql, goal if goal.other else Among(goal.column, (goal.value,), goal.sign == "!=")
                )
                is_known = all_of(*(meets(sql, Condition.is_present(name)) for name in goal.columns))
            return EachValue(case((met, sql.string("true")), (is_known, sql.string("false"))), 2, False)
        known = number(0) if self.has_amounts is None else case((self.has_amounts, number(0)))
        return EachValue(exp.Cast(this=known, to=exp.DataType.build("int")), 1, True)

    @cached_property
    def aggregates(self) -> dict[str, Node]:
        column = self.sample.sql.column
        amounts = [column(f"a{k}") for k in range(len(self._operands))]
        if self.weight:
            amounts = [exp.Mul(this=column("w"), expression=each) for each in amounts]
        records = call("SUM", column("w")) if self.weight else call("COUNT", number(1))
        return {"n": records} | {f"s{k}": call("SUM", each) for k, each in enumerate(amounts)}

    def table(self, found: pa.Table, target: Target) -> Grouped:
        """Without columns. `found` has the `aggregates`, and the key as "y"."""
        records = _floats(found["n"])
        records = np.maximum(np.rint(records / RESOLUTION), records > 0) * RESOLUTION
        weight = records.astype(np.int64) if are_whole(records) else records
        if target.has_classes:
            return Grouped({}, categories(found["y"]), weight=weight)
        classes = Categories(wholes(found["y"], -1).astype(np.int32), (ALL,))
        means = [
            _floats(found[f"s{self._operands.index(each)}"]) / np.maximum(records, RESOLUTION)
            for each in filter(None, (target.column, target.other))
        ]
        amounts = Amounts(target.kind, means[0], means[1] if target.other else None) if means else None
        return Grouped({}, classes, amounts=amounts, weight=weight)


def _floats(found: pa.ChunkedArray) -> Floats:
    return np.asarray(found.cast(pa.float64(), safe=False).to_numpy(), np.float64)
