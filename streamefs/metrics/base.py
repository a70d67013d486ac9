"""What every metric can be asked. The defaults are those of a numerator's sum over a denominator's."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from streamefs.arrays import Array, Flags, Floats
from streamefs.data.table import Amounts, Rows, Table
from streamefs.data.target import HIGH, LOW, Target
from streamefs.metrics.families import Family
from streamefs.metrics.response import Response
from streamefs.metrics.signals import Scale, Signal
from streamefs.metrics.wording import amount, percent

EVERY_ROW = slice(None)


@dataclass(frozen=True)
class Metric(ABC):
    """The number that a target stands for. Rows without a target add nothing to it."""

    target: Target
    classes: tuple[str, ...] = ()

    #: Whether its rules are about the target's classes, and not about high and low values.
    has_classes: ClassVar[bool] = False
    #: Whether its denominator is a column, and not the number of records.
    has_divisor: ClassVar[bool] = False
    #: False if all records are alike to it, so that no rule or test can tell them apart.
    has_response: ClassVar[bool] = True
    #: Whether it is the numerators' sum alone, which grows with the records and is 0 without any.
    is_total: ClassVar[bool] = False
    #: Whether its value follows from the sums of `numerators` and `denominators`. A quantile's doesn't.
    is_additive: ClassVar[bool] = True
    #: Whether its excess is a number of records, and not an amount.
    counts_excess: ClassVar[bool] = False

    # Values

    @abstractmethod
    def _numbers(self, table: Table) -> Floats:
        """What one record of each row adds to the numerator."""

    def numerators(self, table: Table) -> Floats:
        return np.where(table.target.missing(), 0.0, table.row_records * self._numbers(table))

    def denominators(self, table: Table) -> Floats:
        return table.row_records * ~table.target.missing()

    def value(self, table: Table, rows: Rows = EVERY_ROW) -> float | None:
        """Its true value on some rows; None if it has none there."""
        own = table.targets(rows)
        base = 1.0 if self.is_total else self.denominators(own).sum()
        return finite(self.numerators(own).sum() / base) if base else None

    def excess(self, table: Table, rows: Rows, expected: float) -> float:
        """The cases or units that some rows have beyond those that an expected value would give them."""
        own = table.targets(rows)
        if self.is_total:
            return float(self.numerators(own).sum() - expected)
        return float(self.numerators(own).sum() - expected * self.denominators(own).sum())

    def gathered(self, table: Table, rows: Rows) -> Floats:
        """What must be kept of some rows to give their value: a row of numerators, one of denominators."""
        own = table.targets(rows)
        return np.array([[self.numerators(own).sum()], [self.denominators(own).sum()]])

    def merged(self, gathered: Floats, more: Floats) -> Floats:
        sums: Floats = np.hstack([gathered, more]).sum(axis=1, keepdims=True)
        return sums

    def of_gathered(self, gathered: Floats, steps: int) -> float | None:
        """The value of the records that were gathered in so many steps."""
        base = max(steps, 1) if self.is_total else gathered[1].sum()
        return finite(gathered[0].sum() / base) if base else None

    def without(self, whole: Floats, part: Floats, usual: float, steps: int) -> float:
        """The value that some records would have, if a part of them had the value `usual`."""
        weight, base = (max(steps, 1),) * 2 if self.is_total else (part[1].sum(), whole[1].sum())
        return float((whole[0].sum() - part[0].sum() + usual * weight) / base)

    def unusable(self, amounts: Amounts | None) -> dict[str, Flags]:
        """By reason, the rows that have to be set aside."""
        return {}

    # Rules and tests, on a table whose records all have a target

    @property
    def per_record(self) -> "Metric":
        """The metric by which a rule compares its records with the others."""
        return self

    def outcomes(self, classes: Sequence[str]) -> tuple[str, ...]:
        """What its rules can say of records that have these classes."""
        return HIGH, LOW

    @abstractmethod
    def family(self, table: Table) -> Family: ...

    @abstractmethod
    def response(self, table: Table, outcome: str, family: Family | None = None) -> Response:
        """What the rules of an outcome are fitted to. `family` overrides the table's own."""

    def compared(self, table: Table, split: int, room: float) -> Response:
        """What is tested when the rows from `split` on are compared with those before.

        Amounts may be `room` times as large as their usual caps, so that a change isn't capped away.
        """
        return self.response(table, HIGH)

    def summands(self, table: Table, split: int) -> Floats:
        """The numerators by which the change at `split` is divided among segments."""
        return self.numerators(table)

    # Changes

    def scale(self, table: Table, steps: int, before: Scale | None) -> Scale:
        """What its signals need to know of the last steps' records, which all have a target."""
        return Scale()

    def has_outgrown(self, scale: Scale, table: Table) -> bool:
        """Whether some records hold what none of a scale's signals would show."""
        return False

    @abstractmethod
    def signals(self, table: Table, scale: Scale, starts: Sequence[int] = ()) -> Iterator[Signal]:
        """The ways in which it is watched for changes, the most sensitive first.

        The scale alone decides which. In a table of several steps, the later ones begin at the rows `starts`.
        """

    def volumes(self, table: Table, scale: Scale) -> Array | None:
        """The rows' weights in a stream's volume."""
        return table.weight

    # Wording

    @property
    @abstractmethod
    def name(self) -> str:
        """As in "region is eu → mean amount 52"."""

    @property
    def title(self) -> str:
        """Its name after "the"."""
        return self.name

    @property
    def unit(self) -> str:
        """What its excess is counted in."""
        return self.target.subject

    def is_share(self, usual: float | None) -> bool:
        """Whether values near a usual one read best as percentages."""
        return False

    def show(self, value: float | None, usual: float | None) -> str:
        return percent(value) if value is not None and self.is_share(usual) else amount(value)

    def claim(self, value: float | None, usual: float | None) -> str:
        """A value with what it is a value of."""
        return f"{self.name} {self.show(value, usual)}"

    def cost(self, excess: float, family: Family) -> str:
        """An excess in words. `family` is that of the records that had it."""
        return f"{amount(abs(excess))} {'more' if excess > 0 else 'less'} in all"


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def amounts_of(table: Table) -> Amounts:
    """A window without any record has no amounts."""
    return table.amounts or Amounts("", *np.full((2, len(table)), np.nan))
