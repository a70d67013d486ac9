"""Tunes the position (the 2-tuple's shift) and the width of a rule's labels with CHC, on histograms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Bytes, Floats
from streamefs.fuzzy import Limit
from streamefs.kernels.slopes import ramp_gains
from streamefs.tuning.chc import Chc

#: What it costs to describe a label's width, which is about one of four that the records can tell apart.
WIDTH_COST = math.log(4)
# The values that stand for a bin lie at these shares of it.
_POINTS = np.array([0.125, 0.375, 0.625, 0.875])
# A limit moves by up to one label of five, and reaches up to half the bins to each side.
_SHIFT, _REACH = 0.2, 0.5
_POPULATION, _BITS = 20, 8
# Moves of a slope's two ends, as shares of the bins, of which there count as at least `_FINE`.
_PROBES = np.array([(-1, -1), (1, 1), (-1, 1), (1, -1), (0, 2), (-2, 0), (-4, 4)]) / 32
_FINE = 32


@dataclass(frozen=True, eq=False)
class Axis:
    """A column's sorted `sample` and its bins' `cuts`, with a limit at the start of bin `start`."""

    sample: Floats
    cuts: Floats
    start: int
    rising: bool

    @cached_property
    def points(self) -> Floats:
        firsts = np.r_[0, self.sample.searchsorted(self.cuts), len(self.sample)]
        places = firsts[:-1, None] + np.diff(firsts)[:, None] * _POINTS
        points: Floats = self.sample[places.astype(np.int64)].clip(-1e150, 1e150)
        return points

    @cached_property
    def edges(self) -> Floats:
        """Where each bin starts, and the last ends. The outer bins count by their middles, not outliers."""
        points = self.points
        return np.r_[points[0, 1], (points[:-1, -1] + points[1:, 0]) / 2, points[-1, 2]]  # type: ignore[no-any-return]

    def ends(self, shift: Floats, width: Floats) -> tuple[Floats, Floats]:
        """For genes in [-0.5, 0.5): where the slope begins and ends. A width up to 0 is a sharp limit."""
        count = len(self.edges) - 1
        # Squared, so that small moves are fine ones.
        position = (self.start + 4 * shift * abs(shift) * max(_SHIFT * count, 1)).clip(0.75, count - 0.75)
        reach = (width > 0) * (1 + (2 * abs(width)) ** 1.5 * _REACH * count)
        low, high = (np.interp(position + side * reach, np.arange(count + 1), self.edges) for side in (-1, 1))
        return low, high


class Forms:
    """Scores forms of one rule. Record i is in bin `codes[limit, i]`, and has the sums `sums[i]`."""

    def __init__(
        self, axes: Sequence[Axis], codes: Bytes, sums: Floats, totals: Floats, dispersion: float
    ) -> None:
        self.axes, self._totals, self._dispersion = axes, totals, dispersion
        sizes = [len(axis.points) for axis in axes]
        self._cells, self._sums = _histogram(codes, sums, sizes)
        self._points = np.zeros((len(axes), max(sizes), len(_POINTS)))
        for k, axis in enumerate(axes):
            self._points[k, : sizes[k]] = axis.points
        self._falling = np.array([not axis.rising for axis in axes])

    def scores(self, ends: Floats) -> Floats:
        """`ends[form, limit]` are the lower and the upper end of a slope."""
        wide, ends = (ends[..., 1] > ends[..., 0]).sum(axis=1), ends.copy()
        ends[..., 0] = np.nextafter(ends[..., 0], -np.inf)
        ends[:, self._falling] = ends[:, self._falling, ::-1]
        won = ramp_gains(self._cells, self._sums, self._points, ends, self._totals)
        return won / self._dispersion - WIDTH_COST * wide  # type: ignore[no-any-return]

    def best_nearby_gain(self, ends: Floats) -> float:
        """How much the best form near one gains over it, which says whether to tune at all."""
        forms = np.tile(ends, (1 + len(self.axes) * len(_PROBES), 1, 1))
        for k, axis in enumerate(self.axes):
            places = np.arange(len(axis.edges))
            moved = np.interp(
                np.interp(ends[k], axis.edges, places) + _PROBES * max(len(places), _FINE), places, axis.edges
            )
            forms[1 + k * len(_PROBES) :][: len(_PROBES), k] = np.sort(moved)
        scores = self.scores(forms)
        return float(scores.max() - scores[0])


@dataclass(frozen=True)
class LabelTuning:
    """`evaluations` are CHC's, for each limit. Without `widths`, every limit stays sharp."""

    evaluations: int
    widths: bool = True
    #: Called for each generation.
    tick: Callable[[], None] = lambda: None

    def tune(self, forms: Forms, rng: Generator) -> list[Limit]:
        """The limits with the highest score. A chromosome has each limit's shift, then each one's width."""
        axes = forms.axes

        def decode(genes: Floats) -> Floats:
            self.tick()
            widths = genes[:, len(axes) :] if self.widths else np.zeros_like(genes)
            return np.array([axis.ends(genes[:, k], widths[:, k]) for k, axis in enumerate(axes)]).transpose(
                2, 0, 1
            )

        chc = Chc(_POPULATION, self.evaluations * len(axes), _BITS)
        best = chc.maximise(lambda genes: forms.scores(decode(genes)), len(axes) * (1 + self.widths), rng)
        return [Limit((low + high) / 2, (high - low) / 2) for low, high in decode(best[None])[0].tolist()]


def _histogram(codes: Bytes, sums: Floats, sizes: Sequence[int]) -> tuple[Bytes, Floats]:
    """The distinct combinations of bins, and their records' sums. Records with a missing value go."""
    present = (codes < np.array(sizes)[:, None]).all(axis=0)
    if not present.all():
        codes, sums = codes[:, present], sums[present]
    if math.prod(sizes) > len(sums):
        return np.ascontiguousarray(codes.T), sums
    flat = np.ravel_multi_index(tuple(codes), sizes)
    totals = np.column_stack([np.bincount(flat, column) for column in sums.T]).astype(np.float64, copy=False)
    used = np.flatnonzero(totals[:, 0])
    return np.column_stack(np.unravel_index(used, sizes)).astype(np.uint8), totals[used]
