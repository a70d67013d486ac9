"""Dispersions: how many times the family's variance some sums have. See `evidence` for the sums."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from streamefs.arrays import Flags, Floats, Ints
from streamefs.explanation.sides import LEAST_WEIGHT, Likeness, Sides
from streamefs.metrics.families import GAUSSIAN, POISSON, Family

# The median of a squared standard normal value; and the square above which a jump is a change, not noise.
_MEDIAN_SQUARE, _LARGEST_SQUARE = 0.455, 9.0
# The fewest degrees of freedom for estimating a dispersion, and the least dispersion that is returned.
_LEAST_FREEDOM, _LEAST_SCATTER = 3.5, 1e-6
# Taking off the means by side and by place in turn settles within so many rounds.
_SWEEPS = 3
_TINY = 1e-12


def draw_dispersion(sides: Sides, sums: Floats, cover: Flags, *, pooled: bool = False) -> float:
    """From how the covered rows' responses scatter about their side's mean.

    If `pooled`, it is about the mean of both sides, which a few extreme records also widen.
    """
    return max(_of_rows(sides, sums, cover, pooled), _of_entities(sides, sums, cover))


def _of_entities(sides: Sides, sums: Floats, cover: Flags) -> float:
    """The dispersion between entities; 0 if there are none.

    Their scatter about the mean of both sides includes the change itself, so with few entities no change
    could be significant. The logarithmic mean of that and their scatter about each side's own mean gives the
    likelihood ratio test.
    """
    if sides.clusters is None or not (total := sums[cover, 0].sum()):
        return 0.0
    clusters, is_after = sides.clusters[cover], np.flatnonzero(cover) >= sides.rows[1].start
    w, y = sums[cover, 0], sums[cover, 1]
    means = np.bincount(is_after, y, 2) / np.maximum(np.bincount(is_after, w, 2), _TINY)
    pooled, own = (
        float((np.bincount(clusters, y - w * mean) ** 2).sum())
        for mean in (y.sum() / total, means[is_after.view(np.uint8)])
    )
    # Entities of unequal size count as fewer, and the two means use up two.
    entities = total**2 / (np.bincount(clusters, w) ** 2).sum()
    if entities - 2 >= _LEAST_FREEDOM and 0 < own < pooled:
        pooled = min(pooled, (pooled - own) / np.log(pooled / own) * entities / (entities - 2))
    return float(pooled / max(sides.tested.family.variance(total, y.sum()), _TINY))


def _of_rows(sides: Sides, sums: Floats, cover: Flags, pooled: bool) -> float:
    usual = _in_other_periods(sides, sides.tested.family, lambda each: each.tested_sums[:, :2], cover)
    if sides.draws is None:
        return max(usual or 1.0, 1.0)
    if sides.series is not None and (
        within := usual
        or _within_series(sides, sides.tested.family, sums[:, :2], cover)
        or _between_sides(sides, sums)
    ):
        return within
    squares = variance = 0.0
    draws = sides.single_draws if sides.has_sums else sides.draws
    for rows in [slice(0, None)] if pooled else sides.rows:
        own = rows.start + np.flatnonzero(cover[rows])
        w, y = sums[own, 0], sums[own, 1]
        if total := w.sum():
            squares += float(((y - w * (y.sum() / total)) ** 2 / draws[own]).sum())
            variance += float(sides.tested.family.variance(total, y.sum()))
    if min(squares, variance) > _TINY:
        return squares / variance
    return _TINY if sides.tested.is_measured else 1.0


def _within_series(sides: Sides, family: Family, sums: Floats, cover: Flags) -> float | None:
    """For a table of totals: from how each combination's rows scatter. None if too few recur on a side."""
    assert sides.series is not None
    groups = (2 * sides.series + (np.arange(len(cover)) >= sides.rows[1].start))[cover]
    w, y = sums[cover, 0], sums[cover, 1]
    counts, total_w, total_y = (np.bincount(groups, each)[groups] for each in (None, w, y))
    if (1 - 1 / counts).sum() < _LEAST_FREEDOM:
        return None
    e, free = w * total_y / np.maximum(total_w, _TINY), 1 - w / np.maximum(total_w, _TINY)
    residuals, draws = y - e, sides.single_draws[cover]
    if sides.likeness is not None:
        # What a combination usually has at a place in the cycle, as on Sundays, is no scatter.
        places = sides.likeness.places[cover]
        cells = pd.factorize(sides.series[cover] * (places.max(initial=0) + 1) + places)[0]
        alike = 1 - w / np.maximum(np.bincount(cells, w)[cells], _TINY)
        if (free * alike).sum() >= _LEAST_FREEDOM:
            scales = w if family is GAUSSIAN else e
            for margin in (cells, groups) * _SWEEPS:
                shares = scales / np.maximum(np.bincount(margin, scales)[margin], _TINY)
                residuals = residuals - shares * np.bincount(margin, residuals)[margin]
            free = free * alike
    variance = family.variance(w, e) @ free
    return max(float((residuals**2 / draws).sum() / max(variance, _TINY)), _LEAST_SCATTER)


def _in_other_periods(
    sides: Sides, family: Family, sums_of: Callable[[Sides], Floats], cover: Flags
) -> float | None:
    """From how the covered combinations scatter before, beyond what all do at a time. None if unknown."""
    if (longer := sides.with_others) is None:
        return None
    assert longer.series is not None and longer.table.time is not None
    own, rows, sums = slice(-len(cover), None), longer.rows[0], sums_of(longer)
    # Each table's sums have units of their own.
    w, y = (sums[rows] * abs(sums_of(sides)).sum(axis=0) / np.maximum(abs(sums[own]).sum(axis=0), _TINY)).T
    series, times = longer.series[rows], pd.factorize(longer.table.time[rows])[0]
    e = w * (np.bincount(series, y) / np.maximum(np.bincount(series, w), _TINY))[series]
    variance = family.variance(w, e)
    of_series, of_time = (variance / np.maximum(np.bincount(k, variance)[k], _TINY) for k in (series, times))
    residuals = y - e - of_time * np.bincount(times, y - e)[times]
    free = (1 - of_series) * (1 - of_time) * np.isin(series, longer.series[own][cover])
    if (freedom := free.sum()) < _LEAST_FREEDOM:
        return None
    squares = (residuals[free > 0] ** 2).sum()
    # The variance of Student's t allows for the error of an estimate from few periods.
    return max(float(squares / max(variance @ free, _TINY) * freedom / (freedom - 2)), _LEAST_SCATTER)


def _between_sides(sides: Sides, sums: Floats) -> float | None:
    """For totals with one row a side: from the median move of a combination. Else, or if too few, None."""
    assert sides.series is not None
    family, count = sides.tested.family, sides.series.max() + 1
    if np.bincount(sides.series).max() > 2:
        return None
    w, y = (np.array([np.bincount(sides.series[r], sums[r, k], count) for r in sides.rows]) for k in (0, 1))
    usable = (w > 0).all(axis=0) & (family.variance(w, y) > 0).all(axis=0)
    if usable.sum() < _LEAST_FREEDOM:
        return None
    w, y = w[:, usable], y[:, usable]
    moves = np.diff(family.link(y / w), axis=0)[0]
    squares = (moves - np.median(moves)) ** 2 / (1 / family.variance(w, y)).sum(axis=0)
    return max(float(np.quantile(squares, 0.5, method="higher")) / _MEDIAN_SQUARE, _LEAST_SCATTER)


def size_dispersion(sides: Sides, sums: Floats, cover: Flags) -> float:
    """Of the covered rows' weight, which varies more than a count does if draws weigh unequally."""
    sizes = sides.tested.sizes(sums)
    if sides.clusters is not None and sizes[cover].any():
        weights = np.bincount(sides.clusters[cover], sizes[cover])
        return float(weights @ weights / weights.sum())
    if sides.draws is None or (not sides.metric.has_divisor and not sides.sampled):
        return 1.0
    w = sizes[cover]
    if sides.series is not None and not (sides.tested.w[cover] % 1).any():
        return 1.0
    return float(w @ (w / sides.draws[cover]) / w.sum()) if w.any() else _TINY


def share_dispersion(sides: Sides, cover: Flags) -> float | None:
    """For a ratio in a table of totals: from how each combination's share of its time scatters."""
    if sides.series is None or not sides.metric.has_divisor:
        return None
    return _in_other_periods(sides, POISSON, _shares, cover) or _within_series(
        sides, POISSON, _shares(sides), cover
    )


def _shares(sides: Sides) -> Floats:
    sizes = sides.tested.sizes(sides.tested_sums)
    return np.column_stack([sides.at_its_time(sizes), sizes])


def step_dispersion(
    family: Family, parts: Sequence[Floats], first: int, least: float, likeness: Likeness | None
) -> Floats:
    """By series: from how far its level jumps between neighbouring steps (von Neumann); at least `least`.

    `parts` are sums by step and series: a segment's, and then the rest's if the level is their difference.
    The few largest jumps are capped, so that a change within a side doesn't hide itself.
    """
    by_side, squares, both = [], [], (slice(first), slice(first, None))
    for steps in both:
        level = variance = np.zeros(parts[0][steps].shape[:2])
        for sign, part in zip((1, -1), parts, strict=False):
            w, y = part[steps, :, 0], part[steps, :, 1]
            e = w * family.mean(family.level(w.sum(axis=0), y.sum(axis=0)))
            information = np.where(w > _TINY, np.maximum(family.variance(w, e), _TINY), np.nan)
            level, variance = level + sign * (y - e) / information, variance + 1 / information
        by_side.append((level, variance))
    levels, variances = map(np.concatenate, zip(*by_side, strict=True))
    if likeness is not None:
        variances = variances * np.maximum(likeness.step_weights, LEAST_WEIGHT)[:, None]
        levels = _without_cycle(levels, variances, likeness.step_places)
    for level, variance in ((levels[steps], variances[steps]) for steps in both):
        # Steps without records are passed over.
        order = np.argsort(np.isnan(level), axis=0, kind="stable")
        level, variance = (np.take_along_axis(each, order, axis=0) for each in (level, variance))
        squares.append(np.diff(level, axis=0) ** 2 / (variance[1:] + variance[:-1]))
    jumps = np.sort(np.concatenate([*squares, np.full_like(parts[0][:1, :, 0], np.nan)]), axis=0)
    count = np.count_nonzero(~np.isnan(jumps), axis=0)
    median = np.take_along_axis(jumps, count[None] // 2, axis=0)[0]
    capped = np.minimum(jumps, _LARGEST_SQUARE * np.fmax(median / _MEDIAN_SQUARE, least))
    return np.maximum(np.nansum(capped, axis=0) / np.maximum(count, 1), least)  # type: ignore[no-any-return]


def _without_cycle(levels: Floats, variances: Floats, places: Ints) -> Floats:
    """By step and series, the level less that of the like steps, widened by what their mean takes of it."""
    alike = places == np.arange(places.max() + 1)[:, None]
    if len(places) - len(alike) < _LEAST_FREEDOM:
        return levels
    weights = np.nan_to_num(1 / variances)
    totals = np.maximum(alike @ weights, np.finfo(float).tiny)[places]
    means, free = (alike @ (weights * np.nan_to_num(levels)))[places] / totals, 1 - weights / totals
    return (levels - means) / np.sqrt(np.where(free > LEAST_WEIGHT, free, np.nan))  # type: ignore[no-any-return]
