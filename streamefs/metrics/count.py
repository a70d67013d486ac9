"""`count()`: the number of records, whether or not they have another target."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamefs.arrays import Floats
from streamefs.data.table import Table
from streamefs.metrics.base import Metric
from streamefs.metrics.families import POISSON, Family
from streamefs.metrics.response import Response, sign_of
from streamefs.metrics.signals import Scale, Signal
from streamefs.metrics.wording import more_or_fewer


class RecordCount(Metric):
    is_total = counts_excess = True
    has_response = False

    def _numbers(self, table: Table) -> Floats:
        return np.ones(len(table))

    def numerators(self, table: Table) -> Floats:
        return table.row_records

    def denominators(self, table: Table) -> Floats:
        return table.row_records

    def family(self, table: Table) -> Family:
        return POISSON

    def response(self, table: Table, outcome: str, family: Family | None = None) -> Response:
        return Response(POISSON, table.row_records, table.row_records, sign_of(outcome))

    def signals(self, table: Table, scale: Scale, starts: Sequence[int] = ()) -> Iterator[Signal]:
        records = table.row_records
        yield Signal(str(self.target), POISSON, records, records)

    @property
    def name(self) -> str:
        return "number of records"

    @property
    def unit(self) -> str:
        return "records"

    def claim(self, value: float | None, usual: float | None) -> str:
        return f"{self.show(value, usual)} records in a step"

    def cost(self, excess: float, family: Family) -> str:
        return more_or_fewer(excess, "records")
