"""Cycles of a day and a week: a memory of sums by time, and what it says of some steps.

Times here are readings of the wall clock, so that a cycle follows summer time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamefs.arrays import Array, Floats, Ints
from streamefs.data.calendar import DAY, HOUR, WEEK, weekday

#: The memory reaches back three weeks and a day, in slots of a step or this much, whichever is longer.
REMEMBERED, _SHORTEST_SLOT = 3 * WEEK + DAY, HOUR // 4
_MOST_KEYS = 64
# A shape is the median of up to this many earlier periods.
_PERIODS = 7
# A median of a few values has about this many times the variance of their mean.
_MEDIAN_VARIANCE = 1.5
_SATURDAY = 5


@dataclass
class CycleMemory:
    """`sums[i, k]` are the weight and response of series `keys[k]` in slot `first + i`; NaN if unknown."""

    slot: int
    first: int = 0
    keys: list[str] = field(default_factory=list)
    sums: Array = field(default_factory=lambda: np.empty((0, 0, 2), np.float32))

    @classmethod
    def for_steps(cls, step: int) -> "CycleMemory | None":
        """None if steps of this length show no cycle."""
        return cls(max(step, _SHORTEST_SLOT)) if 2 * step <= WEEK else None

    def add(
        self, wall: int, sums: Mapping[str, Sequence[float]], absent: float, most: int = _MOST_KEYS
    ) -> None:
        """Take a step's sums, the most wanted series first. One that it lacks had the weight `absent`."""
        row, size = wall // self.slot - self.first, REMEMBERED // self.slot + 1
        if not len(self.sums) or not 0 <= row < len(self.sums) + size:
            self.first, self.sums, row = wall // self.slot, self.sums[:0], 0
        if row >= len(self.sums):
            unknown = np.full((row + 1 - len(self.sums), len(self.keys), 2), np.nan, np.float32)
            dropped = max(row + 1 - size, 0)
            self.sums = np.concatenate([self.sums, unknown])[dropped:]
            self.first, row = self.first + dropped, row - dropped
        self._make_room([key for key in sums if key not in self.keys], sums, most)
        new = np.array([sums.get(key, (absent, 0.0)) for key in self.keys]).reshape(-1, 2)
        with np.errstate(over="ignore"):
            self.sums[row] = np.nan_to_num(self.sums[row]) + new

    def _make_room(self, new: list[str], wanted: Mapping[str, object], most: int) -> None:
        if new and len(self.keys) + len(new) > most:
            # A series that has had nothing for over a week makes way.
            lately = np.nansum(abs(self.sums[-((WEEK + DAY) // self.slot) :, :, 1]), axis=0) > 0
            kept = [k for k, key in enumerate(self.keys) if lately[k] or key in wanted]
            self.keys, self.sums = [self.keys[k] for k in kept], self.sums[:, kept]
        if new := new[: max(most - len(self.keys), 0)]:
            self.keys = self.keys + new
            self.sums = np.concatenate(
                [self.sums, np.full((len(self.sums), len(new), 2), np.nan, np.float32)], 1
            )

    def read(self, keys: Sequence[str]) -> Floats:
        """By slot, the sums of some series."""
        positions = {key: k for k, key in enumerate(self.keys)}
        out = np.full((len(self.sums), len(keys), 2), np.nan)
        known = [k for k, key in enumerate(keys) if key in positions]
        out[:, known] = self.sums[:, [positions[keys[k]] for k in known]]
        return out

    def at(self, by_slot: Floats, walls: Ints) -> Floats:
        """The rows of an array by slot for some times; NaN outside the memory."""
        rows = walls // self.slot - self.first
        padded = np.concatenate([by_slot, np.full((1, *by_slot.shape[1:]), np.nan)])
        return padded[np.where((rows >= 0) & (rows < len(by_slot)), rows, -1)]

    def shapes(self, levels: Floats, variances: Floats, walls: Ints) -> tuple[Floats, Floats]:
        """For each time and series: how far it usually lies from its level then, on earlier days or weeks.

        `levels` are by slot. Each period counts from its own mean, so that a lasting change is no shape.
        """
        period = DAY if 2 * self.slot <= DAY else WEEK
        length, known = round(period / self.slot), ~np.isnan(levels)
        sums, counts = (
            np.cumsum(np.vstack([each[:1] * 0, each]), 0) for each in (np.nan_to_num(levels), known)
        )
        ends = np.minimum(np.arange(len(levels)) + length, len(levels))
        means = (sums[ends] - sums[:-1]) / np.maximum(counts[ends] - counts[:-1], 1)
        then = walls - period * np.arange(1, _PERIODS + 1)[:, None]
        earlier = np.sort(self.at(levels - means, then), axis=0)
        count = (~np.isnan(earlier)).sum(axis=0, keepdims=True)
        low, high = (
            np.take_along_axis(earlier, rank, 0)[0]
            for rank in (np.maximum(count - 1, 0) // 2, count // 2 % _PERIODS)
        )
        noise = np.nansum(self.at(np.where(known, variances, np.nan), then), axis=0)
        return np.nan_to_num((low + high) / 2), _MEDIAN_VARIANCE * noise / np.maximum(count[0], 1) ** 2

    def precedents(self, wall: int) -> Ints:
        """How long ago the times are that this one may resemble.

        They are the same time in earlier weeks. In the first week, it is the last weekday for a weekday,
        and Saturday for Sunday; the first day of each kind has none.
        """
        age = wall - self.first * self.slot if len(self.sums) else 0
        if age >= WEEK:
            return WEEK * np.arange(1, min(age, REMEMBERED) // WEEK + 1)
        lags = DAY * np.arange(1, age // DAY + 1)
        weekend = weekday(wall - np.r_[0, lags]) >= _SATURDAY
        return np.asarray(lags[weekend[1:] == weekend[0]][:1])
