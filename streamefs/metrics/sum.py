"""`sum(revenue)`. Its tests are those of the mean, as the number of records is tested apart."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from streamefs.data.table import Table
from streamefs.metrics.mean import Mean
from streamefs.metrics.signals import Scale, Signal, amount_signals, without_outliers


class Sum(Mean):
    is_total = True

    @property
    def per_record(self) -> Mean:
        return Mean(replace(self.target, function="mean"))

    def signals(self, table: Table, scale: Scale, starts: Sequence[int] = ()) -> Iterator[Signal]:
        w = self.denominators(table)
        return amount_signals(w, w * without_outliers(self._numbers(table), scale.largest, starts), scale)

    @property
    def name(self) -> str:
        return f"total {self.target.subject}"
