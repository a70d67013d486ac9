"""A numeric column's labels, and positions between them as 2-tuples."""

import bisect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from streamefs.arrays import Floats, Json
from streamefs.data.table import Numbers, Table
from streamefs.errors import InputError

# Rise from, rise to, fall from, fall to; None marks a shoulder.
Trapezoid = tuple[float | None, float | None, float | None, float | None]
# How many labels a column has, or each label's centre by column; None for the default.
Labels = int | Mapping[str, Mapping[str, float]] | None

_NAMES = {
    1: ("Constant",),
    2: ("Low", "High"),
    3: ("Low", "Medium", "High"),
    4: ("Very low", "Low", "High", "Very high"),
    5: ("Very low", "Low", "Medium", "High", "Very high"),
    6: ("Very low", "Low", "Fairly low", "Fairly high", "High", "Very high"),
    7: ("Very low", "Low", "Fairly low", "Medium", "Fairly high", "High", "Very high"),
}
# The outer labels peak where this share of the records lies beyond them.
_TAIL = 0.005
# Quantiles are taken on about this many values at most.
_SAMPLE = 50_000


def _names(count: int) -> tuple[str, ...]:
    return _NAMES.get(count) or tuple(f"Level {k + 1} of {count}" for k in range(count))


@dataclass(frozen=True)
class TwoTuple:
    """A label, moved sideways by `shift` in [-0.5, 0.5) of the way to its neighbour."""

    label: str
    shift: float = 0.0

    def __str__(self) -> str:
        if abs(self.shift) < 0.25:
            return self.label
        return f"slightly {'above' if self.shift > 0 else 'below'} {self.label}"


@dataclass(frozen=True)
class Label:
    """A label as a miner used it. `shift` is its 2-tuple's displacement, which `trapezoid` includes."""

    name: str
    trapezoid: Trapezoid
    shift: float = 0.0

    def to_dict(self) -> Json:
        return {"name": self.name, "trapezoid": list(self.trapezoid), "shift": self.shift}

    @classmethod
    def from_dict(cls, data: Json) -> "Label":
        a, b, c, d = data["trapezoid"]
        return cls(data["name"], (a, b, c, d), data["shift"])


@dataclass(frozen=True)
class Partition:
    """Triangular labels that peak at `centres` and fall to 0 at their neighbours'; the ends are shoulders."""

    centres: tuple[float, ...]
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.centres)

    @classmethod
    def at(cls, centres: Sequence[float]) -> "Partition":
        """With the usual names for so many labels."""
        return cls(tuple(centres), _names(len(centres)))

    @classmethod
    def uniform(cls, values: Floats, labels: int) -> "Partition":
        """Evenly spaced labels from the least finite value to the greatest."""
        finite = values[np.isfinite(values)]
        if not len(finite) or finite.min() == finite.max():
            return cls((float(finite[0]) if len(finite) else 0.0,), _names(1))
        low, high = float(finite.min()), float(finite.max())
        return cls.at(sorted({low * (1 - t) + high * t for t in np.linspace(0, 1, labels).tolist()}))

    @classmethod
    def quantile(cls, values: Floats, labels: int = 5) -> "Partition":
        """Labels that hold equal shares of the records, and one more for each extreme tail."""
        sample = values[:: len(values) // _SAMPLE + 1]
        ordered = np.sort(sample[np.isfinite(sample)])
        if not len(ordered):
            return cls((0.0,), _names(1))
        shares = np.array([_TAIL, *((np.arange(labels) + 0.5) / labels), 1 - _TAIL])
        # Never the very last value, so that one outlier can't be a label.
        margin = int(len(ordered) > 20)
        picks = np.clip((shares * len(ordered)).astype(int), margin, len(ordered) - 1 - margin)
        low, *middle, high = ordered[picks].tolist()
        middle = sorted(set(middle))
        tails = ([low] if low < middle[0] else []), ([high] if high > middle[-1] else [])
        centres = (*tails[0], *middle, *tails[1])
        if len(centres) == 1:
            return cls.uniform(ordered, 2)
        if len(middle) < 3:
            return cls.at(centres)
        names = ("Extremely low",) * len(tails[0]) + _names(len(middle)) + ("Extremely high",) * len(tails[1])
        return cls(centres, names)

    def trapezoid(self, label: int) -> Trapezoid:
        centre = self.centres[label]
        rise = (self.centres[label - 1], centre) if label > 0 else (None, None)
        fall = (centre, self.centres[label + 1]) if label < len(self) - 1 else (None, None)
        return (*rise, *fall)

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        return tuple(Label(name, self.trapezoid(k)) for k, name in enumerate(self.names))

    @property
    def cuts(self) -> list[float]:
        """Where neighbouring labels cross, at degree 0.5."""
        return [low / 2 + high / 2 for low, high in pairwise(self.centres)]

    def position(self, value: float) -> float:
        """Where a value lies, counted in labels: 1.5 is halfway from the second centre to the third."""
        if len(self) < 2:
            return 0.0
        k = min(max(bisect.bisect_right(self.centres, value) - 1, 0), len(self) - 2)
        return k + (value - self.centres[k]) / (self.centres[k + 1] - self.centres[k])

    def value(self, position: float) -> float:
        """The inverse of `position`."""
        if len(self) < 2:
            return self.centres[0]
        k = min(max(math.floor(position), 0), len(self) - 2)
        return self.centres[k] + (position - k) * (self.centres[k + 1] - self.centres[k])

    def two_tuple(self, position: float) -> TwoTuple:
        """The nearest label to a position, and what is left over."""
        label = min(max(math.floor(position + 0.5), 0), len(self) - 1)
        return TwoTuple(self.names[label], min(max(round(position - label, 2), -0.5), 0.49) + 0.0)

    def name_of(self, low: float | None, high: float | None) -> str:
        """The labels whose centres lie in a range, if they are few enough to say what the range means."""
        inside = [
            name
            for name, centre in zip(self.names, self.centres, strict=True)
            if (low is None or centre >= low) and (high is None or centre < high)
        ]
        # "At least Low" would say nothing, so a range must leave out most labels.
        if not inside or 2 * len(inside) > len(self):
            return ""
        if low is not None and high is not None and len(inside) > 1:
            return f"{inside[0]} to {inside[-1]}"
        return inside[-1 if low is None else 0]


@dataclass(frozen=True)
class Vocabulary:
    """How columns get their labels: how many, how they are spaced, and those that an expert gave."""

    labels: int = 5
    spacing: str = "quantile"
    given: Mapping[str, Partition] = field(default_factory=dict)

    @classmethod
    def of(cls, labels: Labels, spacing: str | None) -> "Vocabulary":
        """From a count, or from each label's centre by column: `{"temp": {"Cold": 30, "Hot": 90}}`."""
        labels, spacing = cls.labels if labels is None else labels, spacing or cls.spacing
        if not isinstance(labels, Mapping):
            if not isinstance(labels, int) or not 2 <= labels <= 15:
                raise InputError(f"labels is {labels!r}, and must be a whole number from 2 to 15.", "labels")
            return cls(labels, spacing)
        given = {}
        for column, centres in labels.items():
            values = list(centres.values())
            usable = all(isinstance(value, int | float) and math.isfinite(value) for value in values)
            if not usable or len(values) < 2 or len(set(values)) < len(values):
                raise InputError(
                    f'The labels of "{column}" need two or more names, each with its own centre.', "labels"
                )
            names = sorted(centres, key=centres.__getitem__)
            given[column] = Partition(tuple(float(centres[name]) for name in names), tuple(names))
        return cls(spacing=spacing, given=given)

    def fit(self, table: Table) -> dict[str, Partition]:
        """A partition for each numeric column."""
        fit = Partition.uniform if self.spacing == "uniform" else Partition.quantile
        return {
            name: self.given.get(name) or fit(column.values, self.labels)
            for name, column in table.columns.items()
            if isinstance(column, Numbers)
        }
