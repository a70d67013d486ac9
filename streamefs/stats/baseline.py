"""What the rules so far expect of each record, against which one more rule is scored and tested."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamefs.arrays import Array, Floats, Ints
from streamefs.kernels.ordering import split_in_time
from streamefs.kernels.strata import expect_cases, number_strata, stratum_sums
from streamefs.metrics.families import GAUSSIAN, POISSON
from streamefs.metrics.response import Response

# A moment is a run of records so short that slow changes don't show within it. There are at least
# `_FEWEST_MOMENTS`, as far as each then has a few records.
_MOMENT, _SHORTEST_MOMENT, _FEWEST_MOMENTS, _MOST_MOMENTS = 32, 4, 64, 1000
_ITERATIONS, _CONVERGED = 12, 1e-2
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Baseline:
    """Each record's expected response, given the rules so far.

    Records that the same rules cover form a stratum, with a level of its own. So two rules' effects needn't
    add up where they overlap, and no third rule is found just to correct their sum. Within a stratum, graded
    rules still add their effect times their degree. `y` and `e` are each row's response and expected
    response, on the scale on which they are compared.
    """

    response: Response
    strata: Ints
    y: Floats
    e: Floats
    #: How many strata there are.
    size: int = 1

    @classmethod
    def fit(
        cls, response: Response, groups: Iterable[Array] = (), offset: Floats | None = None
    ) -> "Baseline":
        """`groups` each give every record a number from 0 to 2. `offset` is the graded rules' sum."""
        rows, strata = (
            np.array([*groups], np.uint8).reshape(-1, len(response) or 1),
            np.empty(len(response), np.int64),
        )
        size = number_strata(rows, np.ones(len(rows), np.bool_), strata)
        y, e = response.y, _expected(response, strata, size, offset)
        if response.family is POISSON and response.records is not None:
            # An amount's variance grows faster than its mean: as the power 1.5, between that of rare
            # losses and that of prices. Unscaled, the noise of expensive strata would outweigh the rest.
            scale = np.sqrt(response.w / np.maximum(e, _TINY))
            y, e = y * scale, e * scale
        return cls(response, strata, y, e, size)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def residuals(self) -> Floats:
        """Signed so that the wanted effect is positive."""
        return self.y - self.e if self.response.sign > 0 else self.e - self.y

    @cached_property
    def variances(self) -> Floats:
        return np.maximum(self.response.family.variance(self.response.w, self.e), 0.0)  # type: ignore[no-any-return]

    @cached_property
    def dispersion(self) -> float:
        """How many times the family's variance the records have, taken as independent."""
        records = self.response.records
        if records is None:
            return 1.0
        return max(float((self.residuals**2 / records).sum() / max(self.variances.sum(), _TINY)), _TINY)

    @cached_property
    def sums(self) -> Floats:
        """A row for each record, as the kernels read it."""
        return np.column_stack([self.response.w, self.y, self.e])

    @cached_property
    def totals(self) -> Floats:
        response = self.response
        return np.array([response.w.sum(), self.y.sum(), self.e.sum(), response.family.code, response.sign])

    @cached_property
    def stratum_variances(self) -> Floats:
        return np.maximum(
            np.bincount(self.strata, self.variances) if self.size > 1 else [self.variances.sum()], _TINY
        )

    @cached_property
    def moments(self) -> Ints | None:
        """The first row of each moment; None if the records have no order."""
        return None if self.response.time is None or not len(self) else moments_of(self.response.time)


def moments_of(time: Ints) -> Ints:
    """The first row of each moment."""
    size = len(time)
    count = min(max(size // _MOMENT, min(size // _SHORTEST_MOMENT, _FEWEST_MOMENTS)), _MOST_MOMENTS)
    return split_in_time(time, count)[:-1]


def _expected(response: Response, strata: Ints, size: int, offset: Floats | None) -> Floats:
    """Expected responses that add up to the observed ones in each of `size` strata."""
    family, w, sums = response.family, response.w, np.zeros((size, 3))
    if size == 1 and offset is None:
        return w * float(response.y.sum() / max(w.sum(), _TINY))
    factor = w if offset is None else offset if family is GAUSSIAN else np.exp(offset.clip(-30, 30))
    stratum_sums(strata, w, response.y, factor, sums)
    weight, total = np.maximum(sums[:, 0], _TINY), sums[:, 1]
    if offset is None:
        return w * (total / weight).take(strata)
    if family is GAUSSIAN:
        return w * (offset + ((total - sums[:, 2]) / weight).take(strata))
    exposure = np.maximum(sums[:, 2], _TINY)
    if family is POISSON:
        return w * factor * (total / exposure).take(strata)
    odds, e = total / np.maximum(weight - total, _TINY * weight) * weight / exposure, np.empty(len(w))
    for _ in range(_ITERATIONS):
        expected = np.zeros((size, 2))
        expect_cases(strata, w, factor, odds, e, expected)
        lacking = total - expected[:, 0]
        step = lacking / (expected[:, 1] + 1e-6)
        if lacking @ step < _CONVERGED:
            break
        odds *= np.exp(step.clip(-2, 2))
    return e
