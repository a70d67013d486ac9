"""The model: link(E[y]) = level + Σ effect × degree, fitted by Newton's method."""

import numpy as np

from streamefs.arrays import Array, Floats
from streamefs.kernels.strata import number_strata
from streamefs.metrics.families import GAUSSIAN
from streamefs.metrics.response import Response

# The precision of a normal prior on each effect, whose standard deviation is thus about 3. It keeps the
# effect of a rule without exceptions finite.
_RIDGE = 0.1
# The last step is the one that gains under _CONVERGED. What it leaves is about the square of that.
_ITERATIONS, _CONVERGED = 30, 0.1
# A step that moves nothing further than this leaves the information nearly as it was.
_SHORT_STEP = 0.2
# So many records are worked on at a time, which stay in the cache.
_BLOCK = 4096


def in_cells(response: Response, degrees: Array) -> tuple[Response, Floats]:
    """The same fit on fewer rows, if `degrees` are covers: one for the records that the same rules cover."""
    if degrees.dtype != np.bool_ or not len(response):
        return response, degrees.astype(np.float64, copy=False)
    cells = np.empty(len(response), np.int64)
    members = np.empty(
        number_strata(degrees.view(np.uint8), np.ones(len(degrees), np.bool_), cells), np.int64
    )
    members[cells] = np.arange(len(cells))
    w, y = (np.bincount(cells, each).astype(np.float64) for each in (response.w, response.y))
    return Response(response.family, w, y), degrees[:, members].astype(np.float64)


def fit_effects(response: Response, degrees: Floats, start: Floats | None = None) -> tuple[float, Floats]:
    """The level, and the effect of each row of `degrees`. `start` has earlier effects, to save iterations."""
    family, w, y = response.family, response.w, response.y
    blocks = [slice(first, first + _BLOCK) for first in range(0, len(y), _BLOCK)]
    designs = [np.vstack([np.ones(len(y[rows])), degrees[:, rows]]) for rows in blocks]
    ridge = np.r_[1e-9, np.full(len(degrees), 1e-9 if family is GAUSSIAN else _RIDGE)]
    fit = np.r_[family.level(w.sum(), y.sum()), np.zeros(len(degrees)) if start is None else start]
    fit[0] -= fit[1:] @ (degrees @ w) / (w.sum() or 1.0)
    step = np.zeros(len(fit))
    for iteration in range(_ITERATIONS):
        gradient = -ridge * fit
        if has_moved := not iteration or np.abs(step).max() > _SHORT_STEP:
            information = np.diag(ridge)
        for rows, design in zip(blocks, designs, strict=True):
            e = w[rows] * family.mean(fit @ design)
            gradient += design @ (y[rows] - e)
            if has_moved:
                information += (design * family.variance(w[rows], e)) @ design.T
        if gradient @ step < -0.5 * (step @ step) ** 0.5 * np.abs(gradient).max() and np.abs(step).max() > 1:
            # A long step has overshot, so half of it is taken back.
            step /= 2
            fit -= step
            continue
        step = np.linalg.solve(information, gradient)
        step /= max(np.abs(step).max() / 2, 1.0)
        fit += step
        if gradient @ step < _CONVERGED:
            break
    return float(fit[0]), fit[1:]
