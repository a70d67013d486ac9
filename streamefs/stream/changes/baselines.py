"""What is expected of a segment: what it usually does, moved as the rest of the same step moved."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamefs.arrays import Floats
from streamefs.explanation.signals import Signal
from streamefs.metrics.families import GAUSSIAN, POISSON, Family
from streamefs.stats.policy import Policy

# A segment without a past is taken to be like the rest, as surely as this many cases would show.
_BORROWED_CASES = 8
#: The least that a level is taken to stray from step to step, as a standard deviation.
LEAST_STRAY = 0.05
#: A part of a change that counts: of its size in its last step, and in the segment's own figures.
PART = 1 / 3
# The precision of the prior that a segment moves just as the rest does.
_FOLLOWS = 4
# The weight of the next step, relative to a step itself, in its slow move.
_NEIGHBOUR = 0.7
_TINY = 1e-9


@dataclass(frozen=True)
class Usual:
    """A segment's past, frozen when a change began. All is on the scale of the link.

    Its level is `level` when the rest's is `rest`, plus the cycle's shape if `cyclic`. The two levels
    stray by `variance` and `rest_variance`.
    """

    level: float
    variance: float
    dispersion: float
    cyclic: bool
    rest: float
    rest_variance: float


def rest_move(
    family: Family, w: Any, y: Any, level: Any, dispersion: Any, usual: Any = None, least: Any = 0.0
) -> tuple[Any, Any, Any]:
    """How far the rest lies from its `level`, the variance of that, and how far it `usual`ly does.

    A move that few cases could give by chance is shrunk towards none (empirical Bayes). Unless it is
    given, the usual variance is taken from all rows but the last. It counts as at `least` so much.
    """
    e = w * family.mean(level)
    move, noise = family.shift(w, y, e) * (w > 0), dispersion * family.level_variance(w, (y + e) / 2)
    if usual is None:
        precision = (w[:-1] > 0) / (noise[:-1] + LEAST_STRAY) ** 2
        excess = (precision * (move**2 - noise)[:-1]).sum(axis=0) / (precision.sum(axis=0) + _TINY)
        usual = np.maximum(excess, LEAST_STRAY**2)
    prior = np.maximum(np.maximum(usual, least), move**2 - Policy.evident**2 * noise)
    kept = prior / (prior + noise) * (w > 0)
    return kept * move, (1 - kept) * prior, usual


def smoothed_move(
    family: Family, w: Floats, y: Floats, level: Floats, dispersion: Any, least: float
) -> tuple[Floats, Floats]:
    """As `rest_move`, by step, but shrunk towards the neighbouring steps' move instead of none.

    Otherwise a slow move of the whole stream, which no single step proves, would be charged to a segment.
    """
    steps = np.arange(len(w))
    near = _NEIGHBOUR ** abs(steps[:, None] - steps)
    slow, slow_variance, usual = rest_move(family, near @ w, near @ y, level, dispersion, least=least)
    quick, quick_variance, _ = rest_move(family, w, y, level + slow, dispersion, least=least - usual)
    return slow + quick, slow_variance + quick_variance


def bounded_by_whole(move: Any, w: Any, y: Any, level: Any, usual: Any) -> Any:
    """The rest's `move` in a total, but little beyond that of the whole stream's sums from their `level`.

    Records that only went from a segment to the rest say nothing of how many the segment should have.
    The rest may go further as far as is `usual`, which is a variance.
    """
    whole, slack = POISSON.level(w, y) - level, Policy.evident * np.sqrt(usual)
    return np.clip(move, np.minimum(whole, 0) - slack, np.maximum(whole, 0) + slack)


def followed(family: Family, w: Floats, y: Floats, moves: Floats, dispersion: Any) -> Floats:
    """The part of the rest's `moves` that a segment is expected to share, as far as its past has.

    A move beyond all earlier ones is expected in full.
    """
    e = w * family.mean(family.level(w[:-1].sum(axis=0), y[:-1].sum(axis=0)))
    own, past = family.shift(w, y, e)[:-1], moves[:-1]
    precision = (w > 0)[:-1] / (dispersion * family.level_variance(w, (y + e) / 2)[:-1] + LEAST_STRAY**2)
    slope = ((precision * own * past).sum(axis=0) + _FOLLOWS) / ((precision * past**2).sum(axis=0) + _FOLLOWS)
    seen = abs(past).max(axis=0, initial=0.0)
    return moves - (1 - slope.clip(0, 1)) * moves.clip(-seen, seen)  # type: ignore[no-any-return]


def borrowed_past(
    family: Family, w: Floats, y: Floats, rest_w: Floats, rest_y: Floats, dispersion: Any
) -> tuple[Floats, Floats]:
    """A weight and a response at the rest's level, for segments whose own past is too small to differ."""
    mean = family.mean(family.level(rest_w, rest_y))
    wanted = np.minimum(_BORROWED_CASES * dispersion / (family.variance(1.0, mean) + _TINY), rest_w)
    weight = np.maximum(wanted - w, 0) * np.exp(-family.deviance(w, y, w * mean) / dispersion)
    return weight, weight * mean


def record_dispersion(signal: Signal, sums: Floats) -> Any:
    """How many times the family's variance the records behind some sums have. The sums are the last axis."""
    if not signal.measured:
        return np.full(sums.shape[:-1], signal.run)
    w, y, squares = np.moveaxis(sums, -1, 0)
    scatter = np.maximum(squares - (0.0 if signal.total else y**2 / np.maximum(w, _TINY)), 0.0)
    return scatter / np.maximum(w if signal.family is GAUSSIAN else y, _TINY)
