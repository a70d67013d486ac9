"""`median(latency)` or `p90(latency)`. Its tests are on the share of the records that lie above it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from streamefs.arrays import Flags, Floats, Ints, dot
from streamefs.data.table import Rows, Table
from streamefs.metrics.base import EVERY_ROW, Metric, amounts_of, finite
from streamefs.metrics.families import BINOMIAL, Family
from streamefs.metrics.response import Response, quantile, rank_of, sign_of
from streamefs.metrics.signals import Scale, Signal, log_signals
from streamefs.metrics.wording import more_or_fewer

# A threshold is placed anew when the odds of lying above it are off by this factor.
_STALE = 3
# More amounts than this are gathered as evenly spaced quantiles.
_MOST_GATHERED = 100_000
_RANKED = WeakKeyDictionary[Table, "Ranked"]()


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
        return dot(self.denominators(own), (self._numbers(own) > expected) - (1 - amounts_of(own).share))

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

    def signals(self, table: Table, scale: Scale, starts: Sequence[int] = ()) -> Iterator[Signal]:
        w, values = self.denominators(table), self._numbers(table)
        yield from log_signals(w, values, scale, starts)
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


class Ranked:
    """A table's amounts in rising order, so that no rule's quantile has to sort them again."""

    def __init__(self, table: Table) -> None:
        amounts = amounts_of(table)
        self._order, self._share = amounts.values.argsort(), amounts.share
        self._values = amounts.values.take(self._order)
        self._weight = None if table.weight is None else table.weight.take(self._order)
        self._overall = self._quantile(np.arange(len(table)))
        # Where values tie, the share above a quantile is not the nominal one, so it is counted.
        above = _exceeds(self._values, self._overall or 0.0)
        self._surplus = table.row_records.take(self._order) * (
            above - (np.average(above, weights=self._weight) if len(table) else 0.0)
        )

    @classmethod
    def of(cls, table: Table) -> "Ranked":
        if table not in _RANKED:
            _RANKED[table] = cls(table)
        return _RANKED[table]

    def _quantile(self, rows: Ints) -> float | None:
        if self._weight is not None or not len(rows):
            weight = None if self._weight is None else self._weight[rows]
            return finite(quantile(self._values[rows], self._share, weight))
        return finite(self._values[rows[rank_of(self._share, len(rows))]])

    def figures(self, cover: Flags) -> tuple[float | None, float | None, float | None, float]:
        """The quantile inside a cover, elsewhere and overall; and how many more lie above that inside."""
        own = cover.take(self._order)
        inside, others = own.nonzero()[0], (~own).nonzero()[0]
        excess = 0.0 if self._overall is None else float(self._surplus.take(inside).sum())
        return self._quantile(inside), self._quantile(others), self._overall, excess


def _exceeds(values: Floats, threshold: float) -> Floats:
    """1 above a threshold, else 0. Where no value is above, as with a timeout, those at it count."""
    above = values > threshold
    return (above if above.any() else values >= threshold).astype(np.float64)
