"""Takes back what the forecasts have learnt from a slow change, so that its whole size is tested.

A forecast follows a slow change, so no step lies far from it. But the steps then stay on one side of it.
Each cell with a regression keeps a CUSUM of that, and its model from before the CUSUM last left 0.
"""

import math
from typing import Any

import numpy as np

from streamefs.arrays import Array, Floats, Ints
from streamefs.kernels.compiled import kernel
from streamefs.kernels.cube_rows import DISPERSION, FAMILY, FLAT_ODDS, LEAST_SIZE, LEVEL, VARIANCE, E, W, Y
from streamefs.kernels.families import information_of

#: A regression's `earlier` has the CUSUM, and the steps for which the model is still kept once that has
#: reached its limit, both negative for a fall; then the model's flat level and coefficients.
RUN, KEPT, FLAT_LEVEL, COEFFICIENTS = range(4)


@kernel
def _count_side(earlier: Array, z: float, policy: Any) -> None:
    """Take a step's z-score into the CUSUM. It takes a whole stretch on one side to reach the limit."""
    side, limit = math.copysign(1.0, earlier[RUN] or z), (1 - policy.creep_slack) * policy.longest_stretch
    vote = min(max(side * z / policy.creep_z, -1.0), 1.0)
    run = min(max(abs(earlier[RUN]) + vote - policy.creep_slack, 0.0), limit)
    earlier[RUN] = side * run
    # A forecast that has taken up the change's slope has steps on both sides again, while the change goes on.
    earlier[KEPT] = side * policy.creep_steps if run == limit else earlier[KEPT] - np.sign(earlier[KEPT])


@kernel
def _put_back(earlier: Array, known: Floats, c: int, smooth: Floats, waves: Floats, least: float) -> None:
    """Restore a cell's earlier model, if its forecast has since moved by `least` to the steps' side."""
    flat = 1 / (1 + math.exp(-known[FLAT_ODDS, c]))
    moved = flat * (known[LEVEL, c] - earlier[FLAT_LEVEL])
    for i in range(len(waves)):
        moved += (1 - flat) * waves[i] * (smooth[i] - earlier[COEFFICIENTS + i])
    if np.sign(earlier[KEPT]) * moved >= least:
        known[LEVEL, c] = earlier[FLAT_LEVEL]
        for i in range(len(waves)):
            smooth[i] = earlier[COEFFICIENTS + i]


@kernel
def undo_creep(
    earlier: Array,
    known: Floats,
    smooth: Floats,
    regressed: Ints,
    waves: Floats,
    traits: Floats,
    policies: Array,
    figures: Floats,
    frozen: Array,
) -> None:
    """For each signal, after a step has been learnt. A whole that is `frozen` starts anew."""
    for s in range(len(figures)):
        now = figures[s]
        for place, c in enumerate(regressed):
            own, coefficients = earlier[s, place], smooth[s, place, -1]
            information = information_of(traits[s, FAMILY], now[W, c], now[E, c])
            variance = information * (now[DISPERSION, c] + now[VARIANCE, c] * information)
            if c == 0 and frozen[s]:
                own[RUN] = own[KEPT] = 0.0
            elif variance > 0:
                if own[RUN] == own[KEPT] == 0:
                    own[FLAT_LEVEL] = known[s, LEVEL, c]
                    for i in range(len(waves)):
                        own[COEFFICIENTS + i] = coefficients[i]
                _count_side(own, (now[Y, c] - now[E, c]) / math.sqrt(variance), policies[0])
                if own[KEPT]:
                    _put_back(own, known[s], c, coefficients, waves, traits[s, LEAST_SIZE])
