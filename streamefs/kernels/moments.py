"""A contrast's score and its variances, within and between moments: short runs of records in time order."""

import math

import numpy as np

from streamefs.arrays import Floats, Ints
from streamefs.kernels.compiled import kernel, summing_kernel

#: How many figures `contrast_sums` gives. `stats.contrast.Sums` names them.
FIGURES = 12
# An effect may differ between this many blocks of time, by up to that standard deviation.
_BLOCKS, _MOST_VARIATION = 20, 1.0
_TINY = 1e-9


@summing_kernel
def contrast_sums(
    x: Floats, h: Floats, r: Floats, records: Floats, starts: Ints, wander: float, episode: bool, out: Floats
) -> None:
    """Fill `out` with the sums of a centred contrast x, given each record's variance h and residual r.

    `starts` has each moment's first row. `records` is empty if the dispersion is known to be 1. `wander` is
    the dispersion between moments, or NaN to estimate it from these records.
    """
    count = len(starts)
    scores, squares, covers, responses = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    total = within = within_information = between = between_information = scatter = white = 0.0
    for m in range(count):
        weight = residual = moved = square = score = 0.0
        for i in range(np.uint64(starts[m]), np.uint64(starts[m + 1] if m + 1 < count else len(x))):
            weight += h[i]
            residual += r[i]
            moved += h[i] * x[i]
            square += h[i] * x[i] * x[i]
            score += x[i] * r[i]
        total, weight = total + weight, max(weight, _TINY)
        mean, root = moved / weight, math.sqrt(weight)
        scores[m], squares[m] = score - mean * residual, square - mean * moved
        covers[m], responses[m] = mean * root, residual / root
        within, within_information = within + scores[m], within_information + squares[m]
        between, between_information = between + mean * residual, between_information + mean * moved
    for i in range(len(records)):
        scatter += r[i] * r[i] / records[i]
        white += (x[i] * r[i]) ** 2 / records[i]
    dispersion = max(scatter / max(total, _TINY**2), _TINY**2) if len(records) else 1.0
    freedom = math.inf
    if math.isnan(wander):
        wander, freedom = _wander(covers, responses, episode)
        wander = max(wander / dispersion, 1.0)
    out[0], out[1], out[2] = within + between, within_information + between_information, total
    out[3], out[4], out[5], out[6] = dispersion, white, within, within_information
    out[7] = _within_dispersion(scores, squares, within, within_information, dispersion)
    out[8], out[9], out[10], out[11] = between, between_information, wander, freedom


@kernel
def _within_dispersion(
    scores: Floats, information: Floats, score: float, total: float, least: float
) -> float:
    """The largest of the records' own dispersion, that between moments, and that between blocks of time."""
    if total <= _TINY:
        return least
    moments = between = concentration = 0.0
    blocks = min(_BLOCKS, len(scores))
    for block in range(blocks):
        left = weight = 0.0
        for m in range(block * len(scores) // blocks, (block + 1) * len(scores) // blocks):
            own = scores[m] - score / total * information[m]
            moments, left, weight = moments + own * own, left + own, weight + information[m]
        between, concentration = between + left * left, concentration + (weight / total) ** 2
    moments, between = max(moments / total, least), between / total / max(1 - concentration, _TINY)
    # However much a large effect varies in strength, that must not hide that it is there.
    return max(moments, min(between, moments + _MOST_VARIATION**2 * concentration * total))


@summing_kernel
def _lagged(a: Floats, b: Floats, lag: int) -> float:
    total = 0.0
    later = b[lag:]
    for m in range(len(a) - lag):
        total += a[m] * later[m]
    return total


@kernel
def _wander(cover: Floats, response: Floats, episode: bool) -> tuple[float, float]:
    """The dispersion of the product of two series, and the degrees of freedom of that estimate."""
    size, squares = len(cover), _lagged(cover, cover, 0)
    if squares < _TINY:
        return 1.0, math.inf
    slope, left, fourths = _lagged(cover, response, 0) / squares, np.empty(size), 0.0
    for m in range(size):
        left[m], fourths = response[m] - slope * cover[m], fourths + cover[m] ** 4
    # Bartlett's formula for how many moments count as one, up to the lag at which the cover has changed.
    run, other = 1.0, left if episode else response
    if _lagged(cover, cover, 1) > squares / math.sqrt(size):
        scale = squares * max(_lagged(other, other, 0), _TINY)
        for lag in range(1, size):
            own = _lagged(cover, cover, lag)
            if own <= 0:
                break
            run += 2 * own * _lagged(other, other, lag) / scale
        run = max(run, 1.0)
    # The level and the effect are fitted, so a cover of one run leaves no degree of freedom.
    freedom = min((size if episode else squares**2 / fourths) / run - 1, size / run - 2)
    if freedom < 1:
        return math.inf, math.inf
    return _lagged(left, left, 0) / (size / run - 2), freedom
