"""`mean(amount)`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from streamefs.arrays import Floats
from streamefs.data.table import Table
from streamefs.metrics.base import Metric, amounts_of
from streamefs.metrics.families import GAUSSIAN, POISSON, Family
from streamefs.metrics.response import SCALE_ROWS, Response, compared_amounts, fitted_amounts, sign_of
from streamefs.metrics.signals import Scale, Signal, amount_signals, log_signals, without_outliers


class Mean(Metric):
    def _numbers(self, table: Table) -> Floats:
        return amounts_of(table).values

    def family(self, table: Table) -> Family:
        """Effects multiply, unless a value is negative."""
        return GAUSSIAN if (self._numbers(table) < 0).any() else POISSON

    def response(self, table: Table, outcome: str, family: Family | None = None) -> Response:
        records, family = table.row_records, family or self.family(table)
        return fitted_amounts(self._numbers(table), records, records, family, sign_of(outcome))

    def compared(self, table: Table, split: int, room: float) -> Response:
        records, family = table.row_records, self.family(table.thinned(SCALE_ROWS))
        return compared_amounts(self._numbers(table), records, records, family, room)

    def scale(self, table: Table, steps: int, before: Scale | None) -> Scale:
        return Scale.of(self._numbers(table), steps, before)

    def has_outgrown(self, scale: Scale, table: Table) -> bool:
        return scale.lacks_sign_of(self._numbers(table))

    def signals(self, table: Table, scale: Scale, starts: Sequence[int] = ()) -> Iterator[Signal]:
        w, values = self.denominators(table), self._numbers(table)
        yield from log_signals(w, values, scale, starts)
        for signal in amount_signals(w, w * without_outliers(values, 0.0, starts), scale):
            yield replace(signal, whole_only=bool(scale.floor) and signal.sign > 0)

    @property
    def name(self) -> str:
        return f"mean {self.target.subject}"
