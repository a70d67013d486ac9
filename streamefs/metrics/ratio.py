"""`errors / requests`: one column's sum over another's."""

import numpy as np

from streamefs.arrays import Flags, Floats
from streamefs.data.table import Amounts, Table
from streamefs.data.target import HIGH
from streamefs.metrics.base import Metric, amounts_of
from streamefs.metrics.families import BINOMIAL, GAUSSIAN, POISSON, Family
from streamefs.metrics.response import (
    SCALE_ROWS,
    Response,
    capped,
    compared_amounts,
    fitted_amounts,
    sign_of,
)
from streamefs.metrics.wording import more_or_fewer


class RatioOfSums(Metric):
    has_divisor = True

    def _numbers(self, table: Table) -> Floats:
        return amounts_of(table).values

    def denominators(self, table: Table) -> Floats:
        return np.where(table.target.missing(), 0.0, table.row_records * _columns(table)[1])

    def unusable(self, amounts: Amounts | None) -> dict[str, Flags]:
        assert amounts is not None and amounts.bases is not None
        faults = {
            "with a zero below a number that is not zero": (amounts.bases == 0) & (abs(amounts.values) > 0),
            "with a negative number below the line": (amounts.bases < 0) & ~np.isnan(amounts.values),
        }
        return {reason: rows for reason, rows in faults.items() if rows.any()}

    def family(self, table: Table) -> Family:
        """Binomial for counts out of totals. Otherwise effects multiply, unless a value is negative."""
        values, bases = _columns(table)
        if (values < 0).any():
            return GAUSSIAN
        return POISSON if ((values > bases) | (values % 1 > 0) | (bases % 1 > 0)).any() else BINOMIAL

    def response(self, table: Table, outcome: str, family: Family | None = None) -> Response:
        (values, bases), records, sign = _columns(table), table.row_records, sign_of(outcome)
        family = family or self.family(table)
        if family is BINOMIAL:
            return Response(family, records * bases, records * values.clip(0, bases), sign)
        sizes = capped(bases, len(bases))
        w = records * sizes / (sizes.mean() if sizes.any() else 1.0)
        return fitted_amounts(_row_ratios(values, bases), w, records, family, sign)

    def compared(self, table: Table, split: int, room: float) -> Response:
        (values, bases), records = _columns(table), table.row_records
        family = self.family(table.thinned(SCALE_ROWS))
        if family is BINOMIAL:
            return self.response(table, HIGH, family)
        return compared_amounts(_row_ratios(values, bases), records * bases, records, family, room)

    @property
    def name(self) -> str:
        return str(self.target)

    @property
    def title(self) -> str:
        return f"ratio {self.name}"

    def is_share(self, usual: float | None) -> bool:
        return 0 <= (usual or 0) <= 1

    def cost(self, excess: float, family: Family) -> str:
        return more_or_fewer(excess, "cases") if family is BINOMIAL else super().cost(excess, family)


def _columns(table: Table) -> tuple[Floats, Floats]:
    amounts = amounts_of(table)
    assert amounts.bases is not None
    return amounts.values, amounts.bases


def _row_ratios(values: Floats, bases: Floats) -> Floats:
    return np.divide(values, bases, out=np.zeros(len(values)), where=bases > 0)
