"""`median(latency)` or `p90(latency)`. Its tests are on the share of the records that lie above it."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamefs.arrays import Flags, Floats
from streamefs.data.table import Rows, Table
from streamefs.metrics.base import EVERY_ROW, Metric, amounts_of, finite
from streamefs.metrics.families import BINOMIAL, Family
from streamefs.metrics.response import Response, quantile, sign_of
from streamefs.metrics.signals import Scale, Signal, log_signals
from streamefs.metrics.wording import more_or_fewer

# A threshold is placed anew when the odds of lying above it are off by this factor.
_STALE = 3
# More amounts than this are gathered as evenly spaced quantiles.
_MOST_GATHERED = 100_000


class Quantile(Metric):
    is_additive = False
    counts_excess = True

    def _numbers(self, table: Table) -> Floats:
        return amounts_of(table).values

    def value(self, table: Table, rows: Rows = EVERY_ROW) -> float | None:
        own = table.targets(rows).labelled()
        return finite(quantile(self._numbers(own), amounts_of(own).share, own.weight))

    def excess(self, table: Table, rows: Rows, expected: float) -> float:
        """The records above the expected value, less those that belong there."""
        own = table.targets(rows)
        return float(self.denominators(own) @ ((self._numbers(own) > expected) - (1 - amounts_of(own).share)))

    def gathered(self, table: Table, rows: Rows) -> Floats:
        """The amounts themselves, with their records."""
        own = table.targets(rows).labelled()
        return np.array([self._numbers(own), own.row_records])

    def merged(self, gathered: Floats, more: Floats) -> Floats:
        both = np.hstack([gathered, more])
        if both.shape[1] <= _MOST_GATHERED:
            return both
        values, weights = both[:, both[0].argsort()]
        ends, count = weights.cumsum(), _MOST_GATHERED // 4
        return np.array(
            [
                values[ends.searchsorted((np.arange(count) + 0.5) * ends[-1] / count)],
                np.full(count, ends[-1] / count),
            ]
        )

    def of_gathered(self, gathered: Floats, steps: int) -> float | None:
        values, weights = gathered[:, gathered[0].argsort()]
        ends = weights.cumsum()
        return float(values[(ends >= self.target.share * ends[-1]).argmax()]) if len(ends) else None

    def without(self, whole: Floats, part: Floats, usual: float, steps: int) -> float:
        """The part's amounts are taken out by negative weights, and put back in proportion."""
        own = self.of_gathered(part, steps)
        moved = part * [[usual / own], [1]] if own else part + np.array([[usual], [0]])
        return self.of_gathered(np.hstack([whole, part * [[1], [-1]], moved]), steps) or 0.0

    def rule_excess(self, table: Table, cover: Flags, overall: float) -> float:
        """Where values tie, the share above a quantile is not the nominal one, so it is counted."""
        above = _exceeds(self._numbers(table), overall)
        return float((cover * table.row_records) @ (above - np.average(above, weights=table.weight)))

    def family(self, table: Table) -> Family:
        return BINOMIAL

    def response(self, table: Table, outcome: str, family: Family | None = None) -> Response:
        records, above = table.row_records, _exceeds(self._numbers(table), self.value(table) or 0.0)
        return Response(BINOMIAL, records, records * above, sign_of(outcome))

    def compared(self, table: Table, split: int, room: float) -> Response:
        # The threshold must lie below the higher quantile, also where many amounts tie with that.
        threshold = min(self.value(table) or 0.0, math.nextafter(self._range(table, split)[1], -math.inf))
        return Response(BINOMIAL, table.row_records, table.row_records * (self._numbers(table) > threshold))

    def summands(self, table: Table, split: int) -> Floats:
        """The amounts held between the two quantiles. Their mean moves only as records cross between them."""
        low, high = self._range(table, split)
        held: Floats = self._numbers(table).clip(low, high) - low
        return table.row_records * held

    def scale(self, table: Table, steps: int, before: Scale | None) -> Scale:
        values, threshold = self._numbers(table), self.value(table) or 0.0
        if before is not None and len(table):
            old, new = (
                BINOMIAL.level(len(values), (values > x).sum()) for x in (before.threshold, threshold)
            )
            threshold = before.threshold if abs(old - new) < math.log(_STALE) else threshold
        return replace(Scale.of(values, steps, before), threshold=threshold)

    def signals(self, table: Table, scale: Scale) -> Iterator[Signal]:
        w, values = self.denominators(table), self._numbers(table)
        yield from log_signals(w, values, scale)
        above = w * (values > scale.threshold)
        yield Signal(f"above {scale.threshold}", BINOMIAL, w, above, is_metric=False, is_proportional=False)

    def _range(self, table: Table, split: int) -> list[float]:
        """The quantiles before and after, the lower first."""
        return sorted(self.value(table, rows) or 0.0 for rows in (slice(split), slice(split, None)))

    @property
    def name(self) -> str:
        return f"{self.target.function} {self.target.subject}"

    @property
    def unit(self) -> str:
        return "high values"

    def cost(self, excess: float, family: Family) -> str:
        return more_or_fewer(excess, "records above that")


def _exceeds(values: Floats, threshold: float) -> Floats:
    """1 above a threshold, else 0. Where no value is above, as with a timeout, those at it count."""
    above = values > threshold
    return (above if above.any() else values >= threshold).astype(np.float64)
