"""A total as a product of factors, such as sessions × orders / sessions × revenue / orders."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from streamefs.arrays import Floats, Json
from streamefs.data.spelling import find_name
from streamefs.data.table import Amounts, Column, Numbers, Table
from streamefs.data.target import Target
from streamefs.errors import InputError, blaming
from streamefs.explanation.result import explained
from streamefs.explanation.sides import Sides

# Before its position, this names the column that carries a stage's amounts. No user's has such a name.
_STAGE = "\0stage"


@dataclass(frozen=True)
class Funnel:
    """Totals, of which the last is the target. A missing amount adds nothing, and its record still counts."""

    stages: tuple[Target, ...]

    @classmethod
    def of(cls, through: Sequence[str], target: Target, columns: Sequence[str]) -> "Funnel":
        with blaming("through"):
            if target.function != "sum":
                raise InputError(f'through splits a total, such as "sum(revenue)", and "{target}" is none.')
            stages = (*(_total(text, columns) for text in through), target)
            if len(set(stages)) < len(stages):
                raise InputError("Name each column of through once, and not the target's own.")
        return cls(stages)

    @property
    def columns(self) -> list[str]:
        return [name for stage in self.stages for name in stage.columns]

    def carried(self, frame: pd.DataFrame) -> dict[str, Column]:
        """Each stage's amounts, as columns that stay with the rows while those are sorted and chosen."""
        columns: dict[str, Column] = {}
        for place, stage in enumerate(self.stages):
            stage.check_numbers(frame)
            amounts = stage.amounts(frame)
            values = np.ones(len(frame)) if amounts is None else np.nan_to_num(amounts.values)
            if stage is not self.stages[-1] and (values < 0).any():
                message = f'"{stage.subject}" has negative numbers, so it can\'t be divided by.'
                raise InputError(message, "through")
            columns[f"{_STAGE}{place}"] = Numbers(values)
        return columns

    def amounts(self, table: Table) -> list[Floats]:
        """By stage, from a table that has the `carried` columns."""
        columns = (table.columns[f"{_STAGE}{place}"] for place in range(len(self.stages)))
        return [column.values for column in columns if isinstance(column, Numbers)]

    def factors(self, sides: Sides, amounts: list[Floats]) -> list[Json]:
        """Each one's explanation, with its `name` and its `part` of the change in the total of `sides`."""
        totals = [
            replace(sides, table=replace(sides.table, amounts=Amounts("sum", each))).values
            for each in amounts[:-1]
        ]
        sums = np.array([(1.0, 1.0), *totals, sides.values])
        for stage, own, following in zip(self.stages, sums[1:], sums[2:], strict=False):
            if following[own == 0].any():
                message = f'"{_name(stage)}" is 0 in a whole period in which what follows it is not.'
                raise InputError(message, "through")
        values = np.divide(sums[1:], sums[:-1], out=np.full_like(sums[1:], np.nan), where=sums[:-1] != 0)
        # A factor that has nothing to divide by on one side has not moved.
        parts = shapley_parts(np.nan_to_num(np.where(np.isnan(values), values[:, ::-1], values)))
        found = []
        for place, (pair, part) in enumerate(zip(values, parts, strict=True)):
            target, others = self._target(place), sides.others
            others = None if others is None else self._aimed(others, place, self.amounts(others))
            own = replace(sides, table=self._aimed(sides.table, place, amounts), target=target, others=others)
            name = str(target) if place else _name(target)
            before, after = (None if math.isnan(each) else each for each in pair.tolist())
            data = {"causes": []} if before is None or after is None else explained(own)
            found.append({"name": name, "before": before, "after": after, "part": part} | data)
        return found

    def _target(self, place: int) -> Target:
        """The factor that leads up to a stage."""
        if not place:
            return self.stages[0]
        below, above = self.stages[place - 1 : place + 1]
        if not below.column:
            return Target(above.column, function="mean")
        return Target(above.column or str(above), function="ratio", other=below.column)

    def _aimed(self, table: Table, place: int, amounts: list[Floats]) -> Table:
        """With that factor as its target."""
        target = self._target(place)
        own = Amounts(target.kind, amounts[place], amounts[place - 1] if target.other else None)
        return replace(table, amounts=own if target.column else None)


def without_stages(table: Table) -> Table:
    return replace(table, columns={n: c for n, c in table.columns.items() if not n.startswith(_STAGE)})


def shapley_parts(values: Floats) -> list[float]:
    """By factor, given its two values: what it adds to the product, on average over all orders of change.

    That is the integral of its own term along the straight line from before to after, which Gauss-Legendre
    quadrature gives exactly.
    """
    nodes, weights = np.polynomial.legendre.leggauss(len(values))
    changes = values[:, 1] - values[:, 0]
    along = values[:, :1] + changes[:, None] * (nodes + 1) / 2
    return [
        float(change * (np.delete(along, k, axis=0).prod(axis=0) @ weights) / 2) + 0.0
        for k, change in enumerate(changes)
    ]


def _total(text: str, columns: Sequence[str]) -> Target:
    """A column, arithmetic, or `count()`."""
    if name := find_name(text, columns):
        return Target(name, function="sum")
    is_total = text.replace(" ", "").lower().startswith(("count(", "sum("))
    return Target.parse(text if is_total else f"sum({text})", columns)


def _name(stage: Target) -> str:
    return stage.subject if stage.column else str(stage)
