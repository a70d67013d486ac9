"""What a model explains: each row's weight and response, for a class or for a metric."""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamefs.arrays import Floats, Ints, dot
from streamefs.data.counts import CountArray
from streamefs.data.table import even_sample
from streamefs.data.target import LOW
from streamefs.metrics.families import GAUSSIAN, POISSON, Family

#: The scale of a comparison is fitted to at most this many rows.
SCALE_ROWS = 200_000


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
    #: Whether the metric is y / (w - y), and not y / w.
    is_odds: bool = False

    @property
    def is_measured(self) -> bool:
        """Whether its variance has to be estimated."""
        return self.records is not None

    def sizes(self, sums: Floats) -> Floats:
        """The metric's denominator in sums whose last axis starts with a weight and a response."""
        return (sums[..., 0] - sums[..., 1]).clip(0) if self.is_odds else sums[..., 0]

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> "Response":
        arrays = {name: getattr(self, name) for name in ("w", "y", "records", "time", "entity")}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})


def sign_of(outcome: str) -> int:
    return -1 if outcome == LOW else 1


def fitted_amounts(values: Floats, w: Floats, records: Floats, family: Family, sign: int) -> Response:
    """For rules, from each row's value for one unit of its weight `w`."""
    values = capped(values.clip(0) if family is POISSON else values, len(values))
    # In units of the largest, so that no square overflows.
    largest = float(np.abs(values).max(initial=0.0)) or 1.0
    values, total = values / largest, w.sum() or 1.0
    mean = dot(w, values) / float(total)
    unit = (mean if family is POISSON else math.sqrt(dot(w, (values - mean) ** 2) / total)) or 1.0
    return Response(family, w, w * values / unit, sign, records, unit * largest)


def compared_amounts(values: Floats, w: Floats, records: Floats, family: Family, room: float) -> Response:
    """The same for comparing two periods, with caps that are `room` times as wide."""
    sample = values if len(values) <= SCALE_ROWS else values[even_sample(len(values), SCALE_ROWS)]
    unit = 1.0
    if sample.any():
        kept = capped(sample, len(values))
        spread = abs(kept - np.median(kept)) * math.sqrt(math.pi / 2) if family is GAUSSIAN else abs(kept)
        unit = float((spread / len(spread)).sum()) or 1.0
        values = values.clip(min(float(kept.min()) * room, 0.0), max(min(kept.max(), 1e300) * room, 0.0))
    values = values / unit
    return Response(family, w, w * (values.clip(0) if family is POISSON else values), 1, records, unit)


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


def rank_of(share: float, count: int) -> int:
    """The place of a quantile among so many sorted values."""
    return max(math.ceil(count * share) - 1, 0)


def quantile(values: Floats, share: float, weight: CountArray | None = None) -> float:
    """The least value with that share of the records at or below it; NaN if there is none."""
    if not len(values):
        return math.nan
    if weight is None:
        rank = rank_of(share, len(values))
        return float(np.partition(values, rank)[rank])
    return float(np.quantile(values, share, method="inverted_cdf", weights=weight))
