"""What a model explains: each row's weight and response, for a class or for a metric."""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamefs.arrays import Floats, Ints
from streamefs.data.table import Amounts, Table
from streamefs.data.target import LOW
from streamefs.metrics.families import BINOMIAL, GAUSSIAN, POISSON, Family


@dataclass(frozen=True, eq=False)
class Response:
    """Row i has the weight `w[i]` and the total response `y[i]`. Effects of the sign `sign` are wanted.

    The variance of counts is known. That of amounts is estimated, for which `records` says how many
    records each row stands for; amounts are in `unit`s, and their extremes are capped.
    """

    family: Family
    w: Floats
    y: Floats
    sign: int = 1
    records: Floats | None = None
    unit: float = 1.0
    time: Ints | None = None
    entity: Ints | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> "Response":
        arrays = {name: getattr(self, name) for name in ("w", "y", "records", "time", "entity")}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})

    @classmethod
    def of(cls, table: Table, outcome: str, family: Family | None = None) -> "Response":
        """For a class of a table whose records all have a target. `family` overrides the amounts' own."""
        records = np.ones(len(table)) if table.weight is None else table.weight.astype(np.float64)
        amounts, sign = table.amounts, -1 if outcome == LOW else 1
        family = family or family_of(amounts)
        if amounts is None:
            response = cls(BINOMIAL, records, records * table.of_class(outcome))
        elif amounts.function == "quantile":
            above = exceeds(amounts.values, quantile(amounts.values, amounts.share, table.weight))
            response = cls(BINOMIAL, records, records * above, sign)
        elif family is BINOMIAL:
            assert amounts.bases is not None
            response = cls(
                family, records * amounts.bases, records * amounts.values.clip(0, amounts.bases), sign
            )
        else:
            response = _of_amounts(amounts, records, family, sign)
        return replace(response, time=table.time, entity=table.entity)


def family_of(amounts: Amounts | None) -> Family:
    """Binomial for classes, quantiles and counts out of totals; else a log link, if no value is negative."""
    if amounts is None or amounts.function == "quantile":
        return BINOMIAL
    values, bases = amounts.values, amounts.bases
    if (values < 0).any():
        return GAUSSIAN
    counts = bases is not None and not ((values > bases) | (values % 1 > 0) | (bases % 1 > 0)).any()
    return BINOMIAL if counts else POISSON


def _of_amounts(amounts: Amounts, records: Floats, family: Family, sign: int) -> Response:
    w, values = records, amounts.values
    if amounts.bases is not None:
        values = np.divide(values, amounts.bases, out=np.zeros(len(values)), where=amounts.bases > 0)
        bases = capped(amounts.bases, len(values))
        w = records * bases / (bases.mean() if bases.any() else 1.0)
    values = capped(values.clip(0) if family is POISSON else values, len(values))
    # In units of the largest, so that no square overflows.
    largest = float(np.abs(values).max(initial=0.0)) or 1.0
    values, total = values / largest, w.sum() or 1.0
    mean = float(w @ values / total)
    unit = (mean if family is POISSON else math.sqrt(w @ (values - mean) ** 2 / total)) or 1.0
    return Response(family, w, w * values / unit, sign, records, unit * largest)


def capped(values: Floats, size: int) -> Floats:
    """With the extremes drawn in, so that one huge value can't decide a test of `size` values.

    Of n values that are not zero, about √n / 2 are capped at each end, which is an ever smaller share.
    """
    present = values[values != 0]
    if not len(present):
        return values
    share = 0.5 / math.sqrt(max(size * len(present) / len(values), 1.0))
    count = min(math.ceil(share * len(present)), (len(present) - 1) // 2)
    low, high = np.partition(present, [count, -1 - count])[[count, -1 - count]]
    return values.clip(min(low, 0.0) if len(present) < len(values) else low, max(high, 0.0))


def quantile(values: Floats, share: float, weight: Ints | None = None) -> float:
    """The least value with that share of the records at or below it; NaN if there is none."""
    if not len(values):
        return math.nan
    if weight is None:
        rank = max(math.ceil(len(values) * share) - 1, 0)
        return float(np.partition(values, rank)[rank])
    return float(np.quantile(values, share, method="inverted_cdf", weights=weight))


def exceeds(values: Floats, threshold: float) -> Floats:
    """1 above a threshold, else 0. Where no value is above, as with a timeout, those at it count."""
    above = values > threshold
    return (above if above.any() else values >= threshold).astype(np.float64)
