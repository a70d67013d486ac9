"""A metric of some records, and what a rule on a metric has in place of hits."""

from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Flags, Floats, Json
from streamefs.data.table import Table
from streamefs.metrics import Metric, metric_for_table
from streamefs.metrics.base import finite
from streamefs.metrics.quantile import Ranked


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

    def measures(self, covered: float, total: float) -> dict[str, float | None]:
        """`wracc` is the excess for each record of the table, as it is for a class."""
        lift = finite(self.inside / self.overall) if self.inside is not None and self.overall else None
        return {"coverage": covered / (total or 1), "lift": lift, "wracc": self.excess / (total or 1)}

    @staticmethod
    def of(table: Table, cover: Flags) -> "Values":
        """For a table whose records all have an amount."""
        metric = metric_for_table(table).per_record
        if metric.is_additive:
            return Values.of_sums(metric, Values.sums(metric, table, cover))
        return Values(*Ranked.of(table).figures(cover))

    @staticmethod
    def sums(metric: Metric, table: Table, cover: Flags) -> Floats:
        """An additive metric's numerator and denominator: a row for the cover, and one for the others."""
        both = metric.numerators(table), metric.denominators(table)
        return np.array([[np.where(side, each, 0.0).sum() for each in both] for side in (cover, ~cover)])

    @staticmethod
    def of_sums(metric: Metric, sums: Floats) -> "Values":
        inside, elsewhere, overall = (finite(y / w) if w else None for y, w in (*sums, sums.sum(axis=0)))
        excess = 0.0 if overall is None else finite(sums[0, 0] - overall * sums[0, 1]) or 0.0
        figures = inside, elsewhere, overall, excess
        return Ratio(*figures, finite(sums[0, 1]) or 0.0) if metric.has_divisor else Values(*figures)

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
