"""One file a metric: its sums, family, value and wording."""

from collections.abc import Iterable

from streamefs.data.table import Table
from streamefs.data.target import ALL, Target
from streamefs.metrics.base import Metric
from streamefs.metrics.class_rate import ClassRate
from streamefs.metrics.count import RecordCount
from streamefs.metrics.mean import Mean
from streamefs.metrics.quantile import Quantile
from streamefs.metrics.ratio import RatioOfSums
from streamefs.metrics.sum import Sum

__all__ = ["METRICS", "Metric", "metric_for", "metric_for_table", "metric_for_text"]

#: By the `kind` of their target.
METRICS: dict[str, type[Metric]] = {
    "": ClassRate,
    "mean": Mean,
    "quantile": Quantile,
    "ratio": RatioOfSums,
    "sum": Sum,
    "count": RecordCount,
}


def metric_for(target: Target | None, classes: Iterable[str] = ()) -> Metric:
    """A target's metric; `count()` for None. Of a target with classes, it is the rate of `classes`."""
    target = target or Target("", function="count")
    return METRICS[target.kind](target, tuple(classes) if target.has_classes else ())


def metric_for_text(text: str, classes: Iterable[str] = ()) -> Metric:
    """The same for a target as results write it."""
    return metric_for(Target.from_str(text), classes)


def metric_for_table(table: Table, classes: Iterable[str] = ()) -> Metric:
    """The same for a table's target. It knows no column names, so it is not for wording."""
    kind = table.amounts.function if table.amounts else "count" if table.classes == (ALL,) else ""
    return metric_for(Target("", function=kind), classes)
