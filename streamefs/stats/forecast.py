"""Whether the last steps of a series have left its past.

Several simple forecasts are made from the past's sums: with and without the cycle's shape, and
forgetting old steps at different rates. Each goes with several sizes of how far steps stray beyond
sampling. The p-value is the mean over all of these, weighted by how well each forecast the past, so a
short or restless past asks for more evidence by itself (Bayesian model averaging).

Arrays by step and series end in the axes [steps, series].
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from streamefs.arrays import Floats, Ints
from streamefs.metrics.families import BINOMIAL, GAUSSIAN, Family

# What is left of a step's weight after each further step, and the prior of each rate.
_RETAINED, _RETAINED_PRIOR = np.array([1.0, 0.8, 0.35]), np.array([0.7, 0.2, 0.1])
# Standard deviations on the scale of the link.
_STRAYS = np.array([0.008, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2])
# A level is expected to move in a step by this part of how far steps stray.
_WALK = 0.5
# The log of the least prior weight, so that enough steps can show any size of straying.
_LEAST_PRIOR = -70.0
_TINY = 1e-9

#: A weight, a response and an expected response.
Sums = tuple[Any, Any, Any]


@dataclass(frozen=True, eq=False)
class Series:
    """Several series of sums. A step without weight is left out.

    `offset` is how far something else has moved each step, give or take `offset_variance`. `dispersion`
    is by stretch and series. `stray` is the scale of the prior of how far steps stray, and `tail` its
    shape (Weibull's): 1 where steps may well stray much further, and 2 where other series show that they
    don't. `borrowed` is a weight and a response that count as past, for a series with little of its own.
    One unit of weight, in the stretch or in its past, gives at most the evidence `record_evidence`.
    """

    family: Family
    w: Floats
    y: Floats
    dispersion: Floats
    stray: float
    offset: Any = 0.0
    offset_variance: Any = 0.0
    borrowed: tuple[Any, Any] = (0.0, 0.0)
    tail: int = 1
    record_evidence: float = np.inf


@dataclass(frozen=True, eq=False)
class Cycles:
    """What is known of the series' cycles: their `shapes`, by step, and what has happened before.

    `precedents` are, by earlier time, stretch and series, how far the level then was from the past's
    mean; NaN if that is unknown. A precedent excuses a departure of at most `excused`.
    `unknown_variance` is added by stretch, where there is no precedent yet.
    """

    shapes: Floats
    precedents: Floats
    excused: Floats
    unknown_variance: Floats


@dataclass(frozen=True, eq=False)
class Departures:
    """By stretch and series. Sizes are on the scale of the link.

    `size` is from the best forecast, `flat` from the past's mean, and `latest` that of the last step
    alone. `evidence` is minus the log of the one-sided p-value, and `gain` the log likelihood gained, as
    if steps neither strayed nor were forgotten. `opposite` is the most evidence that the other direction
    could have given. The forecast is `level` + offset, plus the shape if
    `cyclic`, give or take `variance`.
    """

    size: Floats
    flat: Floats
    latest: Floats
    evidence: Floats
    opposite: Floats
    gain: Floats
    level: Floats
    cyclic: Floats
    variance: Floats


def stretch_sums(values: Floats, lengths: Ints, axis: int = 0) -> Floats:
    """For each of some lengths, the sum of that many last steps. The steps lie along `axis`."""
    return np.flip(values, axis).cumsum(axis=axis).take(lengths - 1, axis=axis)


def compare(family: Family, now: Sums, past: Sums) -> tuple[Floats, Floats]:
    """How far some sums lie from what the past's suggest, and the log likelihood gained by that.

    It is the likelihood ratio test for two samples, so a past without any case is no trouble.
    """
    (w, y, e), (past_w, past_y, past_e) = now, past
    own, other = (family.link(b / np.maximum(a, _TINY)) for a, b in ((w, e), (past_w, past_e)))
    weight = np.maximum(w + past_w, _TINY)
    common = family.link((y + past_y) / weight) - family.link((e + past_e) / weight)
    fitted, past_fitted = w * family.mean(own + common), past_w * family.mean(other + common)
    # One step of Newton's method, since the odds of a sum are not the sum of the odds.
    curvature = family.variance(w, fitted) + family.variance(past_w, past_fitted)
    common = common + np.clip((y + past_y - fitted - past_fitted) / (curvature + _TINY), -2, 2)
    fitted, past_fitted = w * family.mean(own + common), past_w * family.mean(other + common)
    gain = family.deviance(w, y, fitted) + family.deviance(past_w, past_y, past_fitted)
    size = abs(family.shift(w, y, w * family.mean(own + family.shift(past_w, past_y, past_e))))
    both = (w > 0) & (past_w > 0)
    return np.copysign(size, y - fitted) * both, np.maximum(gain, 0.0) * both


def gain_over_uncertain_level(
    family: Family, w: float, y: float, level: float, dispersion: float, variance: float
) -> float:
    """The log likelihood that some sums gain over a level which is only known to within a variance."""
    e = w * family.mean(level)
    gain, size = family.deviance(w, y, e) / dispersion, family.shift(w, y, e)
    return float(gain * size**2 / max(size**2 + 2 * variance * gain, _TINY))


def departures(series: Series, lengths: Ints, cycles: Cycles | None = None) -> Departures:
    """For each of some stretches, which are the last `lengths` steps, against the steps before it."""
    family, w, y, starts = series.family, series.w, series.y, len(series.w) - lengths
    shapes = [0.0, cycles.shapes] if cycles is not None and cycles.shapes.any() else [0.0]
    # Any level serves to work out expected sums, as only their ratios count. Axes: shape, rate, step, series.
    base = family.level(w.sum(axis=0), y.sum(axis=0))
    e = np.array([w * family.mean(base + series.offset + shape) for shape in shapes])[:, None]
    active = (w > 0).cumsum(axis=0)
    borrowed = (*series.borrowed, series.borrowed[0] * family.mean(base))
    past = [_discounted(each, active) + extra for each, extra in zip((w, y, e), borrowed, strict=True)]
    weights = _posterior(series, (w, y, e), (past[0], past[1], past[2]))[..., starts, :]

    past_w, past_y, past_e = (each[..., starts, :] for each in past)
    now = [stretch_sums(each, lengths, axis=-2) for each in (w, y, e)]
    size, gain = compare(family, (now[0], now[1], now[2]), (past_w, past_y, past_e))
    latest, _ = compare(family, (w[-1], y[-1], e[..., -1:, :]), (past_w, past_y, past_e))
    gain /= series.dispersion
    best = weights.sum(axis=2).reshape(-1, *size.shape[2:]).argmax(axis=0)[None]

    def chosen(array: Floats) -> Floats:
        by_forecast = np.broadcast_to(array, size.shape).reshape(-1, *size.shape[2:])
        return np.asarray(np.take_along_axis(by_forecast, best, 0)[0])

    sign = np.sign(chosen(size))
    beyond = (
        sign * size if cycles is None else _beyond_precedent(sign * size, sign * size[0, 0], sign, cycles)
    )
    steps, before = lengths[:, None], np.maximum(active[starts - 1], 1)
    sampling = (size**2 + _TINY) / (2 * gain + _TINY)
    moved = stretch_sums(np.broadcast_to(series.offset_variance, w.shape), lengths) / steps**2
    strays, forgetting = _STRAYS[:, None, None] ** 2, (1 - _RETAINED[:, None, None, None]) ** 2
    # Half of a step's straying is taken to last through the stretch; a level that is forgotten walks away.
    variance = (sampling + moved)[:, :, None] + strays * ((1 + 1 / steps) / 2 + 1 / before)
    variance = variance + forgetting * (steps - 1) / 3 * (sampling[:, :, None] * steps + strays)
    unknown = 0.0 if cycles is None else cycles.unknown_variance[:, None]
    tails = np.log(weights + 1e-300) + special.log_ndtr(-beyond[:, :, None] / np.sqrt(variance + unknown))
    top = tails.max(axis=(0, 1, 2))
    most = (np.minimum(now[0], past_w[0]) + _TINY) * series.record_evidence
    evidence = -top - np.log(np.exp(tails - top).sum(axis=(0, 1, 2)))
    expected = now[0] * family.mean(family.level(now[0], now[1]) - chosen(size))
    if family is not GAUSSIAN:
        # It counts as far as sampling is what limits the evidence.
        sampled = (evidence / (chosen(gain) + _TINY)).clip(0, 1)
        evidence += sampled * _few_cases(
            family, now[0], now[1], chosen(size), chosen(gain), series.dispersion
        )
    uncertainty = series.dispersion * family.level_variance(past_w, past_y)
    return Departures(
        size=chosen(size),
        flat=size[0, 0],
        latest=chosen(latest),
        evidence=np.minimum(evidence, most),
        opposite=family.deviance(now[0], np.where(sign > 0, 0.0, now[0]), expected) / series.dispersion
        if family is BINOMIAL
        else np.full(sign.shape, np.inf),
        gain=np.minimum(chosen(gain[:, :1]), most),
        level=base + chosen(family.shift(past_w, past_y, past_e)),
        cyclic=(best[0] >= len(_RETAINED)) * 1.0,
        variance=(weights * strays).sum(axis=(0, 1, 2)) + np.minimum(chosen(uncertainty), _STRAYS[-4] ** 2),
    )


def _few_cases(
    family: Family, w: Floats, y: Floats, size: Floats, gain: Floats, dispersion: Floats
) -> Floats:
    """The correction of a normal tail's evidence for whole cases (Lugannani and Rice); at most 0."""
    # At no case at all, the p-value is the likelihood ratio itself.
    cases = np.maximum(family.variance(w, y) / dispersion, 1 / (2 * np.pi))
    ratio = -np.expm1(-abs(size)) * np.sqrt(cases / (2 * gain + _TINY))
    return np.log(ratio.clip(_TINY, 1.0)) * (gain > 1)  # type: ignore[no-any-return]


def _discounted(values: Floats, active: Ints) -> Floats:
    """For each rate and step, the fading sum of the steps before. Only steps with weight age the others."""
    retained = _RETAINED[:, None, None] ** active
    sums = (values / retained).cumsum(axis=-2) * retained
    return np.concatenate([np.zeros_like(sums[..., :1, :]), sums[..., :-1, :]], axis=-2)


def _posterior(series: Series, now: Sums, past: Sums) -> Floats:
    """By shape, rate, stray, step and series: the weight of that forecast, given the steps before."""
    family, dispersion = series.family, series.dispersion.min(axis=0)
    (w, _, e), (past_w, past_y, past_e) = now, past
    _, gain = compare(family, now, past)
    forecast = w * family.mean(family.link(e / np.maximum(w, _TINY)) + family.shift(past_w, past_y, past_e))
    sampling = family.level_variance(w, forecast) + family.level_variance(past_w, past_y)
    variance = (dispersion * sampling + series.offset_variance)[:, :, None] + _STRAYS[:, None, None] ** 2
    fits = -(((2 * gain * sampling)[:, :, None] / variance + np.log(variance)) / 2)
    fits *= ((w > 0) & (past_w > 0))[..., None, :, :]
    # Weibull's density, for sizes that are evenly spread on a log scale.
    scaled = (_STRAYS / series.stray) ** series.tail
    stray_prior = np.maximum(np.log(scaled) - scaled / series.tail, _LEAST_PRIOR)
    fits = fits.cumsum(axis=-2) - fits + (np.log(_RETAINED_PRIOR)[:, None] + stray_prior)[:, :, None, None]
    # Forgetting implies that the level moves by a part of a step's noise, with a prior like that of straying.
    typical = np.count_nonzero(w, axis=0) / (family.variance(w, e[0, 0]).sum(axis=0) + _TINY)
    walk = ((1 - _RETAINED) / np.sqrt(_RETAINED))[:, None, None, None] * np.sqrt(dispersion * typical)
    fits -= (walk / (_WALK * series.stray)) ** series.tail / series.tail
    weights = np.exp(fits - fits.max(axis=(0, 1, 2)))
    return weights / weights.sum(axis=(0, 1, 2))  # type: ignore[no-any-return]


def _beyond_precedent(size: Floats, flat: Floats, sign: Floats, cycles: Cycles) -> Floats:
    """What is left of a departure beyond the earlier time that came closest to it."""
    left = np.nan_to_num(flat - sign * cycles.precedents, nan=np.inf).min(axis=0, initial=np.inf)
    return np.minimum(size, np.maximum(left, size - cycles.excused))  # type: ignore[no-any-return]
