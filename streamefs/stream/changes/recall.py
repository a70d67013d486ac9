"""What the memory of cycles says of the segments of one signal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Flags, Floats, Ints
from streamefs.data.calendar import HOUR, WEEK
from streamefs.metrics.families import Family
from streamefs.stats.cycles import CycleMemory
from streamefs.stats.forecast import Cycles
from streamefs.stats.policy import Policy

#: The key of the whole stream's sums.
WHOLE = ""
# Without a precedent, a total may move by this standard deviation within that time.
_UNKNOWN_CYCLE, _CYCLE_TIME = 0.5, 3 * HOUR


@dataclass(frozen=True, eq=False)
class Recall:
    """For the steps at `walls`, of the length `step`. With `against_rest`, levels count from the rest's."""

    memory: CycleMemory | None
    family: Family
    walls: Ints
    step: int
    total: bool = False
    against_rest: bool = True

    def _levels(self, keys: Sequence[str]) -> tuple[Floats, Floats]:
        """By slot and key, with their variances; NaN where nothing is known."""
        assert self.memory is not None
        w, y = self.memory.read([WHOLE, *keys]).transpose(2, 0, 1)
        sides = [(w, y)]
        if self.against_rest:
            sides.append((w if self.total else w[:, :1] - w, y[:, :1] - y))
        known = [np.where(w > 0, 1.0, np.nan) for w, _ in sides]
        levels = [k * self.family.level(w, y) for k, (w, y) in zip(known, sides, strict=True)]
        variances = [self.family.level_variance(w, y) for w, y in sides]
        alone = np.array([key == WHOLE or not self.against_rest for key in keys])
        level = np.where(alone, levels[0][:, 1:], levels[0][:, 1:] - levels[-1][:, 1:])
        return level, variances[0][:, 1:] + np.where(alone, 0.0, variances[-1][:, 1:])

    def shapes(self, keys: Sequence[str]) -> Floats:
        """By step and key."""
        if self.memory is None:
            return np.zeros((len(self.walls), len(keys)))
        return self._shapes(*self._levels(keys))

    def _shapes(self, levels: Floats, variances: Floats) -> Floats:
        """Shrunk by the part of their variance that sampling explains (James and Stein)."""
        assert self.memory is not None
        shapes, noise = self.memory.shapes(levels, variances, self.walls)
        return shapes * np.maximum(1 - noise.mean(axis=0) / (shapes.var(axis=0) + 1e-9), 0.0)  # type: ignore[no-any-return]

    def cycles(
        self,
        segments: Sequence[Sequence[str]],
        lengths: Ints,
        usable: Flags,
        dispersion: Floats,
        new: Flags | bool = False,
    ) -> Cycles | None:
        """A segment is given by its conditions' keys, whose cycles add up. Only `usable` steps count.

        A `new` segment has no past but the rest's. If it was there at an earlier time, that level is usual.
        """
        if self.memory is None:
            return None
        keys = sorted({key for segment in segments for key in segment})
        members = np.array([[key in segment for segment in segments] for key in keys], np.float64).reshape(
            -1, len(segments)
        )
        (levels, variances), lags = self._levels(keys), self.memory.precedents(int(self.walls[-1]))
        in_stretch = np.arange(len(self.walls))[::-1] < lengths[:, None]
        in_past, in_stretch = ~in_stretch & usable, in_stretch & usable
        then = self.walls - lags[:, None]
        usual = _means(in_past, self.memory.at(levels, self.walls))
        # A week ago it must have left its past too, or a level that is long gone would excuse its return.
        earlier = _means(in_past, self.memory.at(levels, then))
        weekly = (lags >= WEEK)[:, None, None] & (then[:, :1, None] >= self.memory.first * self.memory.slot)
        reached = _means(in_stretch, self.memory.at(levels, then))
        by_key = (reached - np.where(weekly, earlier, usual), reached)
        moved = np.where(new, *(np.nan_to_num(each) @ members for each in by_key[::-1]))
        known = np.where(new, *(~np.isnan(each) @ members > 0 for each in by_key[::-1]))
        errors = _means(in_stretch, self.memory.at(variances, then)) / lengths[:, None]
        # A condition that the memory doesn't know adds nothing.
        errors = np.nan_to_num(errors) @ members * dispersion
        # Chance alone must excuse nothing, so each is shrunk, to nothing unless it is evident.
        kept = 1 - Policy.evident**2 * errors / (moved**2 + 1e-9)
        reach = np.minimum((lengths + 1) * self.step / (2 * _CYCLE_TIME), 1.0)
        return Cycles(
            shapes=self._shapes(levels, variances) @ members,
            precedents=np.where(known, moved * kept.clip(0), np.nan),
            excused=np.where(self.total | new, np.inf, math.log(Policy.large_factor)),
            unknown_variance=(_UNKNOWN_CYCLE * reach * (self.total and not len(lags))) ** 2,
        )


def _means(chosen: Flags, values: Floats) -> Floats:
    """For each row of flags by step, the mean of the values that it chooses and that are known."""
    counts = (chosen * 1.0) @ ~np.isnan(values)
    return np.where(counts > 0, (chosen * 1.0) @ np.nan_to_num(values) / np.maximum(counts, 1), np.nan)
