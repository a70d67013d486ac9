"""The sums by which a metric is watched for changes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Floats
from streamefs.metrics.families import GAUSSIAN, POISSON, Family

# Logs are watched if a step has so many values, and this share of them is above zero.
_LOG_ROWS, _POSITIVE = 4, 0.9
# An amount counts for at most this many times a usual large one.
_OUTLIER = 3
# Sums of amounts up to this size fit the cube's floats.
_LARGEST = 1e25


@dataclass(frozen=True, eq=False)
class Signal:
    """Each row's weight `w` and response `y`. A rise in them is a rise in the metric, unless `sign` is -1."""

    name: str
    family: Family
    w: Floats
    y: Floats
    sign: int = 1
    #: The least dispersion: one case, for counts.
    grain: float = 1.0
    #: Whether the response counts records, so that none can lie far out.
    is_count: bool = True
    #: Whether the response over the weight is the metric itself.
    is_metric: bool = True
    #: Whether the metric moves in proportion to it.
    is_proportional: bool = True
    #: Whether another signal watches the segments better.
    whole_only: bool = False


@dataclass(frozen=True)
class Scale:
    """What is known of a metric's amounts. It stays as it is while an incident is open."""

    #: Whether any has been negative, and whether their logs are watched.
    negative: bool = False
    logged: bool = False
    #: `largest` is the size that a step's largest amount usually reaches. `grain` is the least dispersion:
    #: the smallest size where some amounts are 0, and 0 where none is. Where all are 0, it is the earlier
    #: one, or 1.
    largest: float = 0.0
    grain: float = 0.0
    #: For a quantile, its value.
    threshold: float = 0.0
    #: For a ratio: whether it is a count out of a total, and whether the stream's volume is those totals.
    is_share: bool = False
    by_divisor: bool = False

    @classmethod
    def of(cls, values: Floats, steps: int, before: "Scale | None") -> "Scale":
        """From the amounts of some steps."""
        sizes, before = np.sort(abs(values[values != 0])), before or cls()
        logged = len(values) >= _LOG_ROWS * steps and np.mean(values > 0) >= _POSITIVE
        largest = float(sizes[-min(math.ceil(0.75 * steps), len(sizes))]) if len(sizes) else 0.0
        grain = float(sizes[0]) if 0 < len(sizes) < len(values) else (before.grain or 1.0) * (not len(sizes))
        return cls(before.negative or bool((values < 0).any()), bool(logged), largest, grain)


def without_outliers(values: Floats, usual: float, starts: Sequence[int] = ()) -> Floats:
    """Cap the values at `_OUTLIER` times a large one, or times `usual` if that is more. Missing ones are 0.

    The large one is the largest after the top √n / 2 of n, so that a few outliers can't raise their own cap.
    Each step, of which the later ones begin at the rows `starts`, has its own cap, as it had when it closed.
    """
    if starts:
        return np.concatenate([without_outliers(each, usual) for each in np.split(values, starts)])
    values = np.nan_to_num(values).clip(-_LARGEST, _LARGEST)
    sizes = abs(values[values != 0])
    if not len(sizes):
        return values
    rank = len(sizes) - 1 - int(math.sqrt(len(sizes)) / 2)
    most = _OUTLIER * max(np.partition(sizes, rank)[rank], usual)
    return values.clip(-most, most)


def amount_signals(w: Floats, y: Floats, scale: Scale) -> Iterator[Signal]:
    """A signal for the positive amounts, and one for any negative ones, so that effects can multiply."""
    for name, sign in (("credit", 1), ("debit", -1))[: 1 + scale.negative]:
        own = (sign * y).clip(0, _LARGEST)
        yield Signal(name, POISSON, w, own, sign, scale.grain, is_count=False, is_metric=False)


def log_signals(w: Floats, values: Floats, scale: Scale, starts: Sequence[int]) -> Iterator[Signal]:
    """The signal of the amounts' logs, if the scale asks for it.

    A fast route can slow down fourfold and hardly move the stream's mean or p90, but its logs show it.
    """
    if scale.logged:
        w = w * (values > 0)
        logs = np.log(without_outliers(values, 0.0, starts), out=np.zeros(len(w)), where=w > 0)
        yield Signal("log", GAUSSIAN, w, w * logs, grain=0.0, is_count=False, is_metric=False)
