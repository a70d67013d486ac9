"""A signal's sums by step, for the whole stream and for each item, and how noisy they are."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamefs.arrays import Flags, Floats
from streamefs.explanation.signals import Signal
from streamefs.kernels.gains import BELOW
from streamefs.stats.forecast import stretch_sums
from streamefs.stats.policy import Policy
from streamefs.stream.changes.baselines import LEAST_STRAY, record_dispersion
from streamefs.stream.changes.segments import Segments

#: A category is common if it has this share of the records. A segment of a total must move as much of it.
COMMON = 0.02
# Against the rest, a segment's steps are expected to stray by at most this much. A few segments that jump
# about must not make every other's change look usual.
_MOST_STRAY = 0.1
# The variance of a mean of n squared differences between neighbours is this much over n, for normal noise.
_SQUARES_VARIANCE = 3
_FEWEST_STEPS = 4
_TINY = 1e-9

#: By step and segment: its weight and response, then those of the rest.
Sides = tuple[Floats, Floats, Floats, Floats]


@dataclass(frozen=True, eq=False)
class Observed:
    """`sums` are the signal's, with none for the records that are left out; `exposures` likewise by step."""

    segments: Segments
    signal: Signal
    sums: Floats
    exposures: Floats

    def without(self, cover: Flags) -> "Observed":
        return replace(self, sums=self.sums * ~cover[:, None])

    @cached_property
    def whole(self) -> Floats:
        """The sums by step."""
        return self.segments.by_step(self.sums, self.segments.everyone)

    @cached_property
    def unthinned(self) -> Floats:
        """As `whole`, but of all the records that arrived, for the steps that no incident has touched."""
        if self.signal.totals is None:
            return self.whole
        untouched = self.whole[:, :1] > 0
        if self.sums is not self.signal.sums:
            kept = self.segments.by_step(self.signal.sums, self.segments.everyone)
            untouched &= (self.whole == kept).all(axis=1, keepdims=True)
        return np.where(untouched, self.signal.totals, self.whole)

    @cached_property
    def items(self) -> Floats:
        """The sums by step and item."""
        return self.segments.by_item(self.segments.histogram(self.sums, self.segments.everyone))

    def sides(self, sums: Floats) -> Sides:
        """From sums by step and segment."""
        return sides(sums, self.whole, self.exposures if self.signal.total else None)

    @cached_property
    def record_dispersion(self) -> float:
        """The stream's, if its records were independent."""
        return float(record_dispersion(self.signal, self.whole[:-1].sum(axis=0))) or 1.0

    @property
    def repeats(self) -> float:
        """How many times the variance of independent records the common categories have."""
        return self._noise[0]

    @property
    def stray(self) -> float:
        """How far the common categories' steps lie from their usual level, beyond sampling."""
        return self._noise[1]

    @cached_property
    def stream_dispersion(self) -> float:
        return self.record_dispersion * self.repeats

    @cached_property
    def whole_repeats(self) -> float:
        """For a total, no more than its own steps show: a sensor's states come in runs, at a steady pace."""
        past = self.exposures[:-1] > 0
        y, w = self.whole[:-1][past, 1], self.exposures[:-1][past]
        if not self.signal.total or len(y) < 2:
            return self.repeats
        chance = self.record_dispersion * y.sum() / w.sum() * (1 / w[1:] + 1 / w[:-1])
        shown = float((np.diff(y / w) ** 2 / (chance + _TINY)).mean())
        most = shown * (1 + Policy.evident * math.sqrt(_SQUARES_VARIANCE / (len(y) - 1)))
        return min(self.repeats, max(most, 1.0))

    def dispersion(self, sums: Floats) -> Floats:
        """By stretch and segment: the largest of its past's, its stretch's, and half the stream's.

        It is that of independent records.
        """
        now = stretch_sums(sums, self.segments.lengths)
        own = np.maximum(
            record_dispersion(self.signal, now), record_dispersion(self.signal, sums.sum(0) - now)
        )
        return np.maximum(own, self.record_dispersion / 2)  # type: ignore[no-any-return]

    @cached_property
    def _noise(self) -> tuple[float, float]:
        """Repeats widen every category's variance by one factor, and straying widens large ones' most."""
        weights, family = self.items[..., 0].sum(axis=0), self.signal.family
        usable = (self.segments.kinds >= BELOW) & (weights >= COMMON * self.whole[:, 0].sum())
        # A few steps show little, so then the newest counts too.
        steps = slice(max(len(self.whole) - 1, _FEWEST_STEPS))
        w, y, rest_w, rest_y = (each[steps] for each in self.sides(self.items[:, usable]))
        level, rest_level = family.level(w.sum(0), y.sum(0)), family.level(rest_w.sum(0), rest_y.sum(0))
        shift = family.shift(
            rest_w + w, rest_y + y, rest_w * family.mean(rest_level) + w * family.mean(level)
        )
        e, rest_e = w * family.mean(level + shift), rest_w * family.mean(rest_level + shift)
        own, other = family.variance(w, e), family.variance(rest_w, rest_e)
        information = own * other / (own + other + _TINY) / self.record_dispersion
        residuals = ((y - e) * other - (rest_y - rest_e) * own) / np.maximum(own * other, _TINY)
        # Differences between neighbouring steps leave out cycles and slow changes (von Neumann).
        pairs = information[1:] * information[:-1] / (information[1:] + information[:-1] + _TINY)
        counted = np.count_nonzero(pairs > _TINY, axis=0)
        seen = counted > 0
        if not seen.any():
            return 1.0, _MOST_STRAY
        squares = (np.diff(residuals, axis=0) ** 2 * pairs).sum(axis=0)[seen] / counted[seen]
        # The median of a mean of few squares lies below its expectation (Wilson and Hilferty).
        repeats = max(float(np.median(squares / (1 - 2 / (9 * counted[seen])) ** 3)), 1.0)
        precision = 2 * pairs.mean(axis=0)[seen]
        excess = (squares - repeats) @ precision / (precision @ precision + _TINY)
        # With few cases in a step that estimate is mostly noise, so only what it plainly shows counts.
        error = repeats * math.sqrt(_SQUARES_VARIANCE / (precision**2 @ counted[seen] + _TINY))
        return repeats, min(math.sqrt(max(excess - Policy.evident * error, LEAST_STRAY**2)), _MOST_STRAY)


def sides(sums: Floats, whole: Floats, exposures: Floats | None) -> Sides:
    """From sums by step and segment, and by step. A total's weights are the steps' `exposures`."""
    w, y = sums[..., 0], sums[..., 1]
    rest_w, rest_y = whole[:, :1] - w, whole[:, 1:2] - y
    if exposures is not None:
        w = rest_w = np.broadcast_to(exposures[:, None], w.shape)
    else:
        # Sums of the same numbers in another order can leave a trace where there is nothing.
        w, rest_w = (each * (each > _TINY * whole[:, :1]) for each in (w, rest_w))
    return w, y * (w > 0), rest_w, rest_y * (rest_w > 0)
