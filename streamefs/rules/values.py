"""A metric of some records, and what a rule on a metric has in place of hits."""

import math
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Flags, Json
from streamefs.data.table import Table
from streamefs.metrics.response import exceeds, quantile


@dataclass(frozen=True)
class Values:
    """The metric `inside` a rule, `elsewhere` and `overall`; None where there are no records for it.

    `excess` is what the rule's records add up to beyond what they would at the overall value. For a
    quantile, it is how many more of them lie above the overall one.
    """

    inside: float | None
    elsewhere: float | None
    overall: float | None
    excess: float

    def measures(self, covered: int, total: int) -> dict[str, float | None]:
        """`wracc` is the excess for each record of the table, as it is for a class."""
        lift = _finite(self.inside / self.overall) if self.inside is not None and self.overall else None
        return {"coverage": covered / max(total, 1), "lift": lift, "wracc": self.excess / max(total, 1)}

    @staticmethod
    def of(table: Table, cover: Flags) -> "Values":
        """For a table whose records all have an amount."""
        assert table.amounts is not None
        amounts, overall = table.amounts, metric_of(table)
        weight = cover if table.weight is None else cover * table.weight
        if overall is None:
            excess = 0.0
        elif amounts.function == "quantile":
            above = exceeds(amounts.values, overall)
            excess = float(weight @ (above - np.average(above, weights=table.weight)))
        else:
            excess = float(
                weight @ (amounts.values - overall * (1.0 if amounts.bases is None else amounts.bases))
            )
        figures = metric_of(table, cover), metric_of(table, ~cover), overall, _finite(excess) or 0.0
        if amounts.bases is None:
            return Values(*figures)
        return Ratio(*figures, _finite(float(weight @ amounts.bases)) or 0.0)

    @staticmethod
    def from_dict(data: Json) -> "Values":
        return Ratio(**data) if "base" in data else Values(**data)


@dataclass(frozen=True)
class Ratio(Values):
    """The values of one column's sum over another's. `base` is the second sum, inside the rule."""

    base: float

    @property
    def is_share(self) -> bool:
        """Whether it reads best as a percentage."""
        return 0 <= (self.overall or 0) <= 1


def metric_of(table: Table, rows: Flags | slice = slice(None)) -> float | None:
    """The mean, quantile or ratio of some records, which all have an amount. For a sum, it is their mean."""
    assert table.amounts is not None
    amounts, weight = table.amounts, None if table.weight is None else table.weight[rows]
    values = amounts.values[rows]
    if amounts.function == "quantile":
        return _finite(quantile(values, amounts.share, weight))
    records = np.ones(len(values)) if weight is None else weight
    base = records.sum() if amounts.bases is None else records @ amounts.bases[rows]
    return _finite(float(records @ values / base)) if base else None


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
