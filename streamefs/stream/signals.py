"""The numbers that are watched for drift, one value a record."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Bytes, Floats
from streamefs.data.table import Categories, Column, Numbers
from streamefs.kernels.binning import bin_numbers, count_blocks, look_up

_CATEGORIES = 12
#: Block means a step, which feed the river detector.
BLOCKS = 8
RATE, ERRORS, SHARE, LEVEL = "rate", "errors", "share", "level"
MISSING = "share missing"


@dataclass(frozen=True, eq=False)
class Reading:
    """One signal in one step. `shown` is the figure for a sentence, in the column's own units."""

    column: str
    what: str
    kind: str
    size: int
    mean: float
    variance: float
    shown: float
    blocks: list[float]

    @property
    def name(self) -> str:
        return f"{self.column}\n{self.what}"


def readings_of(
    column: str, bins: Bytes, signals: list[tuple[str, str, Floats, float | None]]
) -> Iterator[Reading]:
    """For each of `what`, `kind`, the signal's value in each bin (NaN for none) and `shown`, its reading."""
    width = len(signals[0][2])
    counts = count_blocks(bins, min(BLOCKS, len(bins)), width)
    values = np.array([signal[2] for signal in signals]).T
    present = values == values
    values = np.where(present, values, 0.0)
    sizes, sums = counts @ present.astype(np.int64), (counts[:, :, None] * values).sum(axis=1)
    size = sizes.sum(axis=0)
    means = sums.sum(axis=0) / np.maximum(size, 1)
    variances = (counts.sum(axis=0)[:, None] * present * (values - means) ** 2).sum(axis=0) / np.maximum(
        size, 1
    )
    by_block = np.where(sizes > 0, sums / np.maximum(sizes, 1), means).T.tolist()
    for (what, kind, _, shown), n, mean, variance, series in zip(
        signals, size.tolist(), means.tolist(), variances.tolist(), by_block, strict=True
    ):
        if n:
            yield Reading(column, what, kind, n, mean, variance, mean if shown is None else shown, series)


def class_readings(
    name: str, target: Categories, watched: list[str], say: Callable[[str], str]
) -> Iterator[Reading]:
    """The base rate of each watched class."""
    codes = np.arange(len(target.names))
    signals = [
        (f"rate of {say(each)}", RATE, (codes == target.positions.get(each, -1)) * 1.0, None)
        for each in watched
    ]
    return readings_of(name, target.codes.astype(np.uint8), list(signals))


@dataclass(frozen=True)
class Scale:
    """A column's frozen yardstick: quantiles, so that outliers weigh nothing, or its commonest categories."""

    cuts: tuple[float, ...] = ()
    ranks: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    #: Whether the other categories are so many that new ones are nothing new.
    diverse: bool = False

    @classmethod
    def fit(cls, column: Column) -> "Scale":
        if isinstance(column, Categories):
            counts = column.counts()
            common = np.argsort(-counts, kind="stable")[:_CATEGORIES]
            common = common[counts[common] >= max(0.01 * len(column.codes), 2)]
            return cls(categories=tuple(column.names[k] for k in common), diverse=len(counts) > 50)
        sample = column.values[:: len(column.values) // 20_000 + 1]
        ordered = np.sort(sample[np.isfinite(sample)])
        if not len(ordered):
            return cls(ranks=(0.5,))
        picks = ordered[np.arange(1, 16) * len(ordered) // 16]
        # A cut on each side of a common value, so that a move away from it shows in either direction.
        common = picks[1:][picks[1:] == picks[:-1]]
        cuts = np.unique([*picks, *np.nextafter(common, np.inf)])
        below = np.concatenate([[0], ordered.searchsorted(cuts), [len(ordered)]]) / len(ordered)
        return cls(tuple(cuts.tolist()), tuple(((below[1:] + below[:-1]) / 2).tolist()))

    def read(self, name: str, column: Column | None, size: int) -> Iterator[Reading]:
        """A column's signals in some records. A column that is absent is missing in all."""
        width = len(self.ranks) or len(self.categories) + 1
        bins = np.full(size, width, np.uint8)
        signals: list[tuple[str, str, Floats, float | None]] = []
        if isinstance(column, Numbers) and self.ranks:
            bin_numbers(column.values, np.array(self.cuts), bins)
            sample = column.values[:: size // 4000 + 1]
            ordered, ranks = np.sort(sample[np.isfinite(sample)]), np.array([*self.ranks, np.nan])
            if len(ordered) and width < 12:
                signals = [("mean", LEVEL, ranks, float((ordered / len(ordered)).sum()))]
            elif len(ordered):
                low, middle, high = ordered[np.arange(1, 4) * len(ordered) // 4].tolist()
                signals = [("median", LEVEL, ranks, middle), ("spread", LEVEL, abs(ranks - 0.5), high - low)]
        elif isinstance(column, Categories) and not self.ranks:
            mapping = np.full(len(column.names) + 1, width - 1, np.uint8)
            mapping[0] = width
            for k, category in enumerate(self.categories):
                if category in column.positions:
                    mapping[column.positions[category] + 1] = k
            look_up(mapping, column.codes, bins)
            whats = [f"share of {category}" for category in self.categories]
            whats += [] if self.diverse else ["share of new or rare categories"]
            one_hot = np.column_stack([np.eye(width), np.full(width, np.nan)])
            signals = [(what, SHARE, row, None) for what, row in zip(whats, one_hot, strict=False)]
        return readings_of(name, bins, [*signals, (MISSING, SHARE, np.eye(width + 1)[width], None)])
