"""What is watched for changes: the target, in one or more ways, and the volume."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Floats
from streamefs.data.table import Table
from streamefs.data.target import VOLUME, Target
from streamefs.metrics.families import BINOMIAL, FAMILIES, GAUSSIAN, POISSON, Family
from streamefs.metrics.response import capped, family_of, quantile
from streamefs.stats.policy import Policy

# Logs are watched if at least this share of the values is above zero.
_POSITIVE = 0.9
# Three values in a hundred may lie far out, as stalled requests do, so one record proves no more than that.
_RECORD_EVIDENCE = -math.log(0.03)


@dataclass(frozen=True)
class Scale:
    """How a metric's amounts become responses. It stays as it is while an incident is open.

    Amounts are capped at `low` and `high`, and counted in `unit`s. `threshold` is a quantile's value.
    `floor` is the least value of which a log is taken; 0 if too many are not positive.
    """

    family: str
    low: float
    high: float
    unit: float
    threshold: float
    floor: float

    @classmethod
    def fit(cls, table: Table, step_size: int) -> "Scale":
        """On records that all have an amount, for tests of `step_size` of them."""
        assert table.amounts is not None
        amounts, values = table.amounts, _values(table)
        kept = capped(values, step_size) if values.any() else np.array([0.0, math.inf])
        family, positive = family_of(amounts), values[values > 0]
        spread = np.abs(kept - np.median(kept)) * math.sqrt(math.pi / 2) if family is GAUSSIAN else abs(kept)
        unit = float((spread / len(spread)).sum()) if values.any() else 1.0
        threshold = quantile(values, amounts.share, table.weight) if amounts.function == "quantile" else 0.0
        logged = len(positive) >= _POSITIVE * len(values) > 0 and amounts.function in ("mean", "quantile")
        floor = float(capped(positive, step_size).min()) if logged else 0.0
        return cls(
            family.name, float(kept.min()), min(float(kept.max()), 1e300), unit or 1.0, threshold, floor
        )


@dataclass(frozen=True, eq=False)
class Signal:
    """A row of `sums` for each record: its weight, its response, and that squared.

    A `total` is the response for each step, where the others are for each unit of weight. `outcome` is
    the class, for a class's rate. If `measured`, the responses are amounts, whose variance is estimated.
    A rise in the response is a rise in the metric, unless `sign` is -1.
    """

    name: str
    metric: str
    family: Family
    sums: Floats
    total: bool = False
    outcome: str = ""
    measured: bool = False
    sign: int = 1
    #: For a class, how many records one case makes.
    run: float = 1.0
    #: The most evidence that one record gives. Amounts need this bound, as their tails are heavy.
    record_evidence: float = math.inf
    #: For a class: by step, the sums of all the records that arrived, of which `sums` may be a sample.
    totals: Floats | None = None

    def least(self, policy: Policy) -> float:
        """The smallest change that matters, on the scale of the link."""
        return math.log(policy.total_factor if self.total else policy.metric_factor)


def _sums(w: Floats, response: Floats) -> Floats:
    return np.column_stack([w, w * response, w * response**2])


def _weights(table: Table) -> Floats:
    return np.ones(len(table)) if table.weight is None else table.weight.astype(np.float64)


def _values(table: Table) -> Floats:
    """Each row's amount, or its ratio; 0 where it has none."""
    assert table.amounts is not None
    values, bases = table.amounts.values, table.amounts.bases
    if bases is not None:
        values = np.divide(values, bases, out=np.zeros(len(values)), where=bases > 0)
    return np.where(np.isnan(values), 0.0, values)


def volumes(table: Table, scale: Scale | None) -> Floats:
    """The records that each row stands for. For counts out of totals, those are its total."""
    bases = table.amounts and table.amounts.bases
    counted = bases is not None and scale is not None and scale.family == BINOMIAL.name
    return _weights(table) * (np.nan_to_num(bases) if counted else 1.0)  # type: ignore[arg-type]


def run_length(table: Table, ahead: int) -> float:
    """How many records of its entity come within `ahead` before a typical record; at least 1."""
    if not ahead or table.time is None or len(table) < 2:
        return 1.0
    sizes = np.array([len(table)]) if table.entity is None else np.unique(table.entity, return_counts=True)[1]
    return max(float(sizes @ sizes) / len(table) * min(ahead / max(int(np.ptp(table.time)), 1), 1.0), 1.0)


def volume_signal(table: Table, scale: Scale | None) -> Signal:
    return Signal(VOLUME, VOLUME, POISSON, _sums(volumes(table, scale), np.ones(len(table))), total=True)


def target_signals(
    table: Table, target: Target, classes: Sequence[str], scale: Scale | None
) -> Iterator[Signal]:
    """The signals of a target, the most sensitive first."""
    metric, w = str(target), _weights(table) * ~table.target.missing()
    if not target.function:
        for name in classes:
            yield Signal(
                f"class {name}",
                metric,
                BINOMIAL,
                _sums(w, table.of_class(name).astype(np.float64)),
                outcome=name,
            )
    if table.amounts is None or scale is None:
        return
    function, values, family = table.amounts.function, _values(table), FAMILIES[scale.family]
    if table.amounts.bases is not None:
        w = w * np.nan_to_num(table.amounts.bases)
    if scale.floor:
        # A fast route can slow down fourfold without reaching the stream's p90, but its logs show it.
        logs = np.log(np.maximum(values, scale.floor))
        yield Signal("log", metric, GAUSSIAN, _sums(w, logs), measured=True, record_evidence=_RECORD_EVIDENCE)
    # A step's amounts may lie beyond all of the past's, so the caps leave room for a change that matters.
    room = Policy.metric_factor**2
    amounts = values.clip(min(scale.low * room, 0.0), max(scale.high * room, 0.0)) / scale.unit
    if function == "quantile":
        yield Signal("above", metric, BINOMIAL, _sums(w, (values > scale.threshold).astype(np.float64)))
    elif function == "sum":
        yield Signal("sum", metric, POISSON, _sums(w, amounts.clip(0)), total=True, measured=True)
        if scale.low < 0:
            yield Signal(
                "debit", metric, POISSON, _sums(w, -amounts.clip(max=0)), True, measured=True, sign=-1
            )
    elif family is BINOMIAL:
        yield Signal("ratio", metric, BINOMIAL, _sums(w, values.clip(0, 1)))
    else:
        sums = _sums(w, amounts.clip(0) if family is POISSON else amounts)
        # The denominator of a ratio weighs a record, but doesn't make it many.
        sums[:, 2] *= w / _weights(table).clip(1)
        most = _RECORD_EVIDENCE if table.amounts.bases is None else math.inf
        yield Signal(family.name, metric, family, sums, measured=True, record_evidence=most)
