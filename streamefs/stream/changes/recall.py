"""What the memory of cycles says of the segments of one signal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Flags, Floats, Ints
from streamefs.data.calendar import HOUR, WEEK
from streamefs.stats.cycles import CycleMemory
from streamefs.stats.families import Family
from streamefs.stats.forecast import Cycles
from streamefs.stats.policy import Policy

#: The key of the whole stream's sums.
WHOLE = ""
# Without a precedent, a total may move by this standard deviation within that time.
_UNKNOWN_CYCLE, _CYCLE_TIME = 0.5, 3 * HOUR
# The standard errors by which a precedent is taken to be less than it seems.
_PRECEDENT_ERRORS = 1.5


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
        return self.memory.shapes(self._levels(keys)[0], self.walls)

    def cycles(
        self, segments: Sequence[Sequence[str]], lengths: Ints, usable: Flags, dispersion: Floats
    ) -> Cycles | None:
        """A segment is given by its conditions' keys, whose cycles add up. Only `usable` steps count."""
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
        moved = _means(in_stretch, self.memory.at(levels, then)) - np.where(weekly, earlier, usual)
        errors = _means(in_stretch, self.memory.at(variances, then)) / lengths[:, None]
        # A condition that the memory doesn't know adds nothing; a segment of only those has no precedent.
        known = np.where(~np.isnan(moved) @ members > 0, 1.0, np.nan)
        reach = np.minimum((lengths + 1) * self.step / (2 * _CYCLE_TIME), 1.0)
        return Cycles(
            shapes=self.memory.shapes(levels, self.walls) @ members,
            precedents=np.nan_to_num(moved) @ members * known,
            errors=_PRECEDENT_ERRORS * np.sqrt(np.nan_to_num(errors) @ members * dispersion),
            excused=math.inf if self.total else math.log(Policy.large_factor),
            doubt=(_UNKNOWN_CYCLE * reach * (self.total and not len(lags))) ** 2,
        )


def _means(chosen: Flags, values: Floats) -> Floats:
    """For each row of flags by step, the mean of the values that it chooses and that are known."""
    counts = (chosen * 1.0) @ ~np.isnan(values)
    return np.where(counts > 0, (chosen * 1.0) @ np.nan_to_num(values) / np.maximum(counts, 1), np.nan)
