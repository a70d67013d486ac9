"""Takes back what the whole's forecast has learnt from a slow change, so that its full size is tested.

A forecast follows a slow change, so no step lies far from it. But the steps then stay on one side of it.
The whole keeps a CUSUM of that, and its model from before the CUSUM last left 0. Segments don't: their
levels count only against each other's, so to put one back would move the others.
"""

import math
from typing import Any

import numpy as np

from streamefs.arrays import Array, Floats
from streamefs.kernels.compiled import kernel
from streamefs.kernels.cube_rows import DISPERSION, FAMILY, FLAT_ODDS, LEAST_SIZE, LEVEL, VARIANCE, E, W, Y
from streamefs.kernels.families import information_of

#: A signal's `earlier` has the CUSUM, and the steps for which the model is still kept once that has reached
#: its limit, both negative for a fall. Then come the model's flat level, the level that its regression had
#: at the time, and its coefficients.
RUN, KEPT, FLAT_LEVEL, THEN, COEFFICIENTS = range(5)


@kernel
def _level(coefficients: Floats, waves: Floats) -> float:
    level = 0.0
    for i in range(len(waves)):
        level += waves[i] * coefficients[i]
    return level


@kernel
def _count_side(earlier: Floats, z: float, policy: Any) -> None:
    """Take a step's z-score into the CUSUM. It takes a whole stretch on one side to reach the limit."""
    side, limit = math.copysign(1.0, earlier[RUN] or z), (1 - policy.creep_slack) * policy.longest_stretch
    vote = min(max(side * z / policy.creep_z, -1.0), 1.0)
    run = min(max(abs(earlier[RUN]) + vote - policy.creep_slack, 0.0), limit)
    earlier[RUN] = side * run
    # A forecast that has taken up the change's slope has steps on both sides again, while the change goes on.
    earlier[KEPT] = side * policy.creep_steps if run == limit else earlier[KEPT] - np.sign(earlier[KEPT])


@kernel
def _put_back(earlier: Floats, known: Floats, coefficients: Floats, waves: Floats, least: float) -> None:
    """Restore the earlier model, if the forecast has since moved by `least` to the steps' side."""
    side, flat = np.sign(earlier[KEPT]), 1 / (1 + math.exp(-known[FLAT_ODDS, 0]))
    # The earlier model may itself have run off to the other side, which is no change in the stream.
    foreseen = _level(earlier[COEFFICIENTS:], waves)
    usual = side * max(side * foreseen, side * earlier[THEN])
    moved = flat * (known[LEVEL, 0] - earlier[FLAT_LEVEL]) + (1 - flat) * (
        _level(coefficients, waves) - usual
    )
    if side * moved >= least:
        known[LEVEL, 0] = earlier[FLAT_LEVEL]
        for i in range(len(coefficients)):
            coefficients[i] = earlier[COEFFICIENTS + i]
        coefficients[0] += usual - foreseen


@kernel
def undo_creep(
    earlier: Floats,
    known: Floats,
    smooth: Floats,
    waves: Floats,
    traits: Floats,
    policies: Array,
    figures: Floats,
    frozen: Array,
) -> None:
    """For each signal, after a step has been learnt. `waves` are without those of the time of day."""
    for s in range(len(figures)):
        now, own, coefficients = figures[s], earlier[s], smooth[s, 0, -1]
        information = information_of(traits[s, FAMILY], now[W, 0], now[E, 0])
        variance = information * (now[DISPERSION, 0] + now[VARIANCE, 0] * information)
        if frozen[s]:
            own[RUN] = own[KEPT] = 0.0
        elif variance > 0:
            if own[RUN] == own[KEPT] == 0:
                own[FLAT_LEVEL], own[THEN] = known[s, LEVEL, 0], _level(coefficients, waves)
                for i in range(len(coefficients)):
                    own[COEFFICIENTS + i] = coefficients[i]
            _count_side(own, (now[Y, 0] - now[E, 0]) / math.sqrt(variance), policies[0])
            if own[KEPT]:
                _put_back(own, known[s], coefficients, waves, traits[s, LEAST_SIZE])
