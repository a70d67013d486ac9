"""The sums by which a metric is watched for changes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamefs.arrays import Floats
from streamefs.metrics.families import GAUSSIAN, POISSON, Family

# Logs are watched if a step has so many values, and this share of them is above zero.
_LOG_ROWS, _POSITIVE = 4, 0.9
# An amount counts for at most this many times a usual large one.
_OUTLIER = 3
# Among logs, an amount of 0 or less counts as this quantile of the positive ones, over `_OUTLIER`.
_SMALL = 0.01
# Positive and negative amounts are two signals, so that effects can multiply.
_SIGNS = {"credit": 1, "debit": -1}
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

    #: For each of the two signs that has occurred, by its signal's name, the least dispersion.
    grains: dict[str, float] = field(default_factory=dict)
    #: If logs are watched, what an amount of 0 or less counts as among them; otherwise 0.
    floor: float = 0.0
    #: The size that a step's largest amount usually reaches.
    largest: float = 0.0
    #: For a quantile, its value.
    threshold: float = 0.0
    #: For a ratio: whether it is a count out of a total, and whether the stream's volume is those totals.
    is_share: bool = False
    by_divisor: bool = False

    @classmethod
    def of(cls, values: Floats, steps: int, before: "Scale | None") -> "Scale":
        """From the amounts of some steps."""
        sizes, before = np.sort(abs(values[values != 0])), before or cls()
        largest = float(sizes[-min(math.ceil(0.75 * steps), len(sizes))]) if len(sizes) else 0.0
        grains = {
            name: _grain(sign * values, sizes[0] if len(sizes) else before.grains.get(name) or 1.0)
            for name, sign in _SIGNS.items()
            if name in before.grains or (sign * values > 0).any()
        }
        floor = 0.0
        if len(values) >= _LOG_ROWS * steps and np.mean(values > 0) >= _POSITIVE:
            # It stays for as long as it is small, since to move it would move the logs.
            small = float(np.quantile(values[values > 0], _SMALL))
            floor = before.floor if 0 < before.floor < small else small / _OUTLIER
        return cls(grains, floor, largest)

    def lacks_sign_of(self, values: Floats) -> bool:
        """Whether some amounts have a sign that it doesn't know."""
        return any((sign * values > 0).any() for name, sign in _SIGNS.items() if name not in self.grains)


def _grain(values: Floats, otherwise: float) -> float:
    """The least dispersion of the positive amounts: the smallest, times the share of the other records."""
    own = values[values > 0]
    return float(own.min() * (1 - len(own) / len(values)) if len(own) else otherwise)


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
    """A signal for each sign that has occurred; until one has, that of positive amounts."""
    for name, grain in (scale.grains or {"credit": 1.0}).items():
        own = (_SIGNS[name] * y).clip(0, _LARGEST)
        yield Signal(name, POISSON, w, own, _SIGNS[name], grain, is_count=False, is_metric=False)


def log_signals(w: Floats, values: Floats, scale: Scale, starts: Sequence[int]) -> Iterator[Signal]:
    """The signal of the amounts' logs, if the scale asks for it.

    A fast route can slow down fourfold and hardly move the stream's mean or p90, but its logs show it.
    """
    if scale.floor:
        logs = np.log(np.where(values > 0, without_outliers(values, 0.0, starts), scale.floor))
        yield Signal("log", GAUSSIAN, w, w * logs, grain=0.0, is_count=False, is_metric=False)
