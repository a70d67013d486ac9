"""A family turns sums into a deviance and a variance.

The sums are over some records: their weight `w`, their response `y`, and its expected value `e`.
Every method takes numbers or arrays.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special

from streamefs.kernels import gains

# Half a case is added before a log is taken, so that no case at all has a finite level.
_HALF = 0.5
_TINY = 1e-12


class Family(ABC):
    name: str
    #: What the kernels call it.
    code: int

    @abstractmethod
    def level(self, w: Any, y: Any) -> Any:
        """The mean on the scale of the link, estimated from sums."""

    @abstractmethod
    def link(self, mean: Any) -> Any:
        """The same for a mean that is known exactly."""

    @abstractmethod
    def mean(self, level: Any) -> Any:
        """The inverse of the link."""

    @abstractmethod
    def variance(self, w: Any, e: Any) -> Any:
        """Of `y`, without dispersion. It is also the information about the level."""

    @abstractmethod
    def deviance(self, w: Any, y: Any, e: Any) -> Any:
        """The log likelihood that `y` as the expected value gains over `e`: half the usual deviance."""

    def shift(self, w: Any, y: Any, e: Any) -> Any:
        """How far the level lies above the expected one."""
        return self.level(w, y) - self.level(w, e)

    def level_variance(self, w: Any, y: Any) -> Any:
        """Of `level`, without dispersion."""
        return 1 / np.maximum(self.variance(w, w * self.mean(self.level(w, y))), _TINY)


class Binomial(Family):
    """For classes, and for counts out of totals. Levels are log odds."""

    name, code = "binomial", gains.BINOMIAL

    def level(self, w: Any, y: Any) -> Any:
        return np.log((np.maximum(y, 0) + _HALF) / (np.maximum(w - y, 0) + _HALF))

    def link(self, mean: Any) -> Any:
        return special.logit(np.clip(mean, _TINY, 1 - _TINY))

    def mean(self, level: Any) -> Any:
        return 1 / (1 + np.exp(-np.maximum(level, -700.0)))

    def variance(self, w: Any, e: Any) -> Any:
        return e * (1 - e / np.maximum(w, _TINY))

    def deviance(self, w: Any, y: Any, e: Any) -> Any:
        return POISSON.deviance(w, y, e) + POISSON.deviance(w, w - y, w - e)


class Poisson(Family):
    """For volume, and with a dispersion for amounts, whose effects multiply. Levels are log means."""

    name, code = "poisson", gains.POISSON

    def level(self, w: Any, y: Any) -> Any:
        return np.log((np.maximum(y, 0) + _HALF) / np.maximum(w, _TINY))

    def link(self, mean: Any) -> Any:
        return np.log(np.maximum(mean, _TINY))

    def mean(self, level: Any) -> Any:
        return np.exp(np.minimum(level, 100.0))

    def variance(self, w: Any, e: Any) -> Any:
        return e

    def deviance(self, w: Any, y: Any, e: Any) -> Any:
        return special.kl_div(np.maximum(y, 0), np.maximum(e, _TINY))


class Gaussian(Family):
    """For amounts that can be negative, and for logs of amounts. Levels are means."""

    name, code = "gaussian", gains.GAUSSIAN

    def level(self, w: Any, y: Any) -> Any:
        return y / np.maximum(w, _TINY)

    def link(self, mean: Any) -> Any:
        return mean

    def mean(self, level: Any) -> Any:
        return level

    def variance(self, w: Any, e: Any) -> Any:
        return w + 0.0 * e

    def deviance(self, w: Any, y: Any, e: Any) -> Any:
        return (y - e) ** 2 / (2 * np.maximum(w, _TINY))


BINOMIAL, POISSON, GAUSSIAN = Binomial(), Poisson(), Gaussian()
FAMILIES = {family.name: family for family in (BINOMIAL, POISSON, GAUSSIAN)}


def compare(family: Family, now: Any, past: Any) -> tuple[Any, Any]:
    """How far some sums lie from what the past's suggest, and the log likelihood gained by that.

    Both have a weight, a response and an expected response. It is the likelihood ratio test for two samples,
    so a past without any case is no trouble.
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
