"""`status` or `delay > 15`: the share of the records that have one of some classes."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamefs.arrays import Floats
from streamefs.data.spelling import TRUTH, number
from streamefs.data.table import Table
from streamefs.metrics.base import Metric
from streamefs.metrics.families import BINOMIAL, Family
from streamefs.metrics.response import Response
from streamefs.metrics.signals import Scale, Signal
from streamefs.metrics.wording import more_or_fewer


class ClassRate(Metric):
    has_classes = counts_excess = True

    def _numbers(self, table: Table) -> Floats:
        return table.target.among(self.classes).astype(np.float64)

    def outcomes(self, classes: Sequence[str]) -> tuple[str, ...]:
        return tuple(classes)

    def family(self, table: Table) -> Family:
        return BINOMIAL

    def response(self, table: Table, outcome: str, family: Family | None = None) -> Response:
        records = table.row_records
        return Response(BINOMIAL, records, records * table.of_class(outcome))

    def compared(self, table: Table, split: int, room: float) -> Response:
        return Response(BINOMIAL, table.row_records, self.numerators(table))

    def signals(self, table: Table, scale: Scale, starts: Sequence[int] = ()) -> Iterator[Signal]:
        name = f"class {' or '.join(self.classes)}"
        yield Signal(name, BINOMIAL, self.denominators(table), self.numerators(table))

    @property
    def name(self) -> str:
        return " or ".join(map(self._spoken, self.classes))

    def _spoken(self, name: str) -> str:
        """A class such as 1 or true says nothing without its target."""
        if self.target.sign:
            return {"true": str(self.target), "false": f"not {self.target}"}.get(name, name)
        is_bare = name.casefold() in TRUTH or number(name) is not None
        return f"{self.target.column} = {name}" if is_bare else name

    @property
    def unit(self) -> str:
        return "cases"

    def is_share(self, usual: float | None) -> bool:
        return True

    def cost(self, excess: float, family: Family) -> str:
        return more_or_fewer(excess, "cases")
