"""Tune labels for association rules: much fuzzy support, from labels that neither pile up nor leave gaps.

Everything is measured in labels: at the start, label k peaks at k and reaches 1 to each side. A label is
a symmetric triangle, but the first and the last stay at 1 beyond their peaks.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Floats
from streamefs.tuning.chc import Chc

# The parameters of Hong et al. (2006): the rates of crossover and mutation, and the crossover's blend.
_CROSSOVER, _MUTATION, _BLEND = 0.8, 0.01, 0.35
_NARROWEST = 0.05


class SupportFitness:
    """The summed support of the labels that reach `min_support`, over the labels' suitability.

    `positions` holds each column's values. Labels come as arrays by chromosome, column and label.
    """

    def __init__(self, positions: Sequence[Floats], labels: int, min_support: float) -> None:
        self.shape, self.min_support = (len(positions), labels), min_support
        far = 4.0 * labels
        # A degree is a sum of ramps, max(x - t, 0), whose mean is piecewise linear in t.
        self._ramps = []
        for values in positions:
            present = values[~np.isnan(values)].clip(-far, far)
            knots, counts = np.unique(np.append(present, -far - 1), return_counts=True)
            counts[0] = 0
            above, sums = counts[::-1].cumsum()[::-1], (knots * counts)[::-1].cumsum()[::-1]
            self._ramps.append((knots, (sums - knots * above) / len(values), len(present) / len(values)))

    def supports(self, centres: Floats, widths: Floats) -> Floats:
        supports = np.empty_like(centres)
        corners = np.stack([centres - widths, centres, centres + widths])
        for k, (knots, means, present) in enumerate(self._ramps):
            start, peak, end = np.interp(corners[:, :, k], knots, means)
            risen, fallen = (start - peak) / widths[:, k], (peak - end) / widths[:, k]
            risen[:, 0], fallen[:, -1] = present, 0
            supports[:, k] = risen - fallen
        return supports

    def suitability(self, centres: Floats, widths: Floats) -> Floats:
        """The sum over columns of the overlap factor and the coverage factor; less is better."""
        i, j = np.triu_indices(self.shape[1], 1)
        starts, ends = centres - widths, centres + widths
        starts[..., 0], ends[..., -1] = -np.inf, np.inf
        overlap = np.minimum(ends[..., i], ends[..., j]) - np.maximum(starts[..., i], starts[..., j])
        excess = (overlap / np.minimum(widths[..., i], widths[..., j]) - 1).clip(0).sum(axis=-1)
        reached = np.maximum.accumulate(ends, axis=-1)[..., :-1]
        resumed = np.minimum.accumulate(starts[..., ::-1], axis=-1)[..., -2::-1]
        uncovered = (resumed - reached).clip(0).sum(axis=-1) / (self.shape[1] - 1)
        return (excess + 1 / (1 - uncovered)).sum(axis=-1)  # type: ignore[no-any-return]

    def __call__(self, centres: Floats, widths: Floats) -> Floats:
        supports = self.supports(centres, widths)
        large = (supports * (supports >= self.min_support)).sum(axis=(1, 2))
        # Rounded, so that rounding errors can't pass for an improvement.
        return (large / self.suitability(centres, widths)).round(9)  # type: ignore[no-any-return]

    def untuned(self) -> tuple[Floats, Floats]:
        return np.zeros(self.shape) + np.arange(self.shape[1]), np.ones(self.shape)


def tune_laterally(
    fitness: SupportFitness, chc: Chc, rng: Generator, progress: Callable[[float], None] = lambda done: None
) -> tuple[Floats, Floats]:
    """Centres and widths after CHC has shifted each label as a 2-tuple (Alcalá-Fdez et al., 2009)."""
    centres, widths = fitness.untuned()
    spent = 0

    def shifted(shifts: Floats) -> Floats:
        nonlocal spent
        progress(spent / chc.evaluations)
        spent += len(shifts)
        moved = centres + shifts.reshape(-1, *fitness.shape)
        return fitness(moved, np.ones_like(moved))

    return centres + chc.maximise(shifted, centres.size, rng).reshape(fitness.shape), widths


def tune_as_hong(
    fitness: SupportFitness,
    size: int,
    evaluations: int,
    rng: Generator,
    progress: Callable[[float], None] = lambda done: None,
) -> tuple[Floats, Floats]:
    """Centres and widths after a genetic search on both, with max-min-arithmetical crossover."""
    span = fitness.shape[1] - 1.0

    def repaired(genes: Floats) -> Floats:
        order = genes[:, :1].argsort(axis=-1)
        genes = np.take_along_axis(genes, order, axis=-1)
        return np.stack([genes[:, 0].clip(0, span), genes[:, 1].clip(_NARROWEST, span)], axis=1)

    if not fitness.shape[0]:
        return fitness.untuned()
    parents = repaired(rng.random((size, 2, *fitness.shape)) * span)
    scores, spent = fitness(parents[:, 0], parents[:, 1]), size
    while spent < evaluations:
        progress(spent / evaluations)
        a, b = parents[rng.permutation(size)[: 2 * max(round(_CROSSOVER * size / 2), 1)].reshape(2, -1)]
        blends = _BLEND * a + (1 - _BLEND) * b, _BLEND * b + (1 - _BLEND) * a
        children = np.concatenate([*blends, np.minimum(a, b), np.maximum(a, b)])
        noise = (
            rng.uniform(-1, 1, children.shape) * children[:, 1:] * (rng.random(children.shape) < _MUTATION)
        )
        children = repaired(children + noise)
        scores, spent = np.append(scores, fitness(children[:, 0], children[:, 1])), spent + len(children)
        kept = (-scores).argsort(kind="stable")[:size]
        parents, scores = np.concatenate([parents, children])[kept], scores[kept]
    centres, widths = parents[scores.argmax()]
    return centres, widths
