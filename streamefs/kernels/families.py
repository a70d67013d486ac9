"""The families of `metrics.families` for one number at a time, and the evidence of a departure."""

import math

from streamefs.arrays import Floats
from streamefs.kernels.compiled import kernel
from streamefs.kernels.cube_rows import FAMILY, LEAST_DISPERSION, RECORD_EVIDENCE, TOTAL
from streamefs.kernels.gains import BINOMIAL, GAUSSIAN, POISSON

_TINY = 1e-12


@kernel
def mean_of(family: float, level: float) -> float:
    if family == GAUSSIAN:
        return level
    odds = math.exp(min(max(level, -600.0), 600.0))
    return odds / (1 + odds) if family == BINOMIAL else odds


@kernel
def information_of(family: float, w: float, e: float) -> float:
    """Of a level, without dispersion. It is also the variance of the response."""
    if family == GAUSSIAN:
        return w
    return max(e * (1 - e / max(w, _TINY)), 0.0) if family == BINOMIAL else e


@kernel
def shift_of(family: float, w: float, y: float, e: float, half: float) -> float:
    """How far a response lies above the expected one, on the scale of the link. `half` is half a case."""
    if family == GAUSSIAN:
        return (y - e) / max(w, _TINY)
    ratio = (max(y, 0.0) + half) / (max(e, 0.0) + half)
    return math.log(
        ratio * (max(w - e, 0.0) + half) / (max(w - y, 0.0) + half) if family == BINOMIAL else ratio
    )


@kernel
def moved_by(family: float, w: float, e: float, size: float) -> float:
    """An expected response after its level has moved."""
    if family == GAUSSIAN:
        return e + w * size
    odds = math.exp(min(size, 600.0))
    return w * e * odds / max(w - e + e * odds, 1e-300) if family == BINOMIAL else e * odds


@kernel
def squared_z(gain: float, size: float, variance: float) -> float:
    """A departure's squared z-score, given the log likelihood that it gains and its size.

    Sampling limits a small cell, and the variance of its level a large one: 1/z² = 1/(2 gain) +
    variance/size².
    """
    return 2 * gain * size**2 / max(size**2 + 2 * gain * variance, 1e-300)


@kernel
def evidence(gain: float, size: float, variance: float) -> float:
    """About minus the log of a departure's two-sided p-value."""
    square = squared_z(gain, size, variance)
    return (square + math.log(1 + square * math.pi / 2)) / 2


@kernel
def gamma_factor(size: float, traits: Floats) -> float:
    """The gain of the gamma family over Poisson's, for a mean of amounts that are never 0; otherwise 1.

    Such amounts scatter in proportion to their mean, so a rise by `size` proves less and a fall more.
    """
    if traits[FAMILY] != POISSON or traits[TOTAL] or traits[LEAST_DISPERSION]:
        return 1.0
    x = min(size, 600.0)
    return (math.expm1(x) - x + _TINY) / (x * math.exp(x) - math.expm1(x) + _TINY)


@kernel
def most_evidence(records: float, every: float, cases: float, traits: Floats) -> float:
    """The most evidence that a few `records` out of `every` give, as so few may all be extreme by chance.

    In a total that expects more `cases` than it has rows, each row is taken to sum up several records.
    """
    draws = records * max(cases / every, 1.0) if traits[TOTAL] else records
    return float(draws * traits[RECORD_EVIDENCE] + math.log(records / every))
