"""Where tuning puts the labels of `fuzzy-car`. A column is tuned again only once its labels are less fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Floats
from streamefs.tuning.support import SupportFitness

# A column's labels stay while they have this share of their fitness when tuned, and of even labels' now.
_STILL_FIT = 0.98

#: Gives the centres and widths for a fitness, with some share of all evaluations.
Tuning = Callable[[SupportFitness, float], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Placement:
    """One column's labels, measured in even labels, and the fitness that they had when tuned."""

    centres: list[float]
    widths: list[float]
    fitness: float


def placements(
    positions: Mapping[str, Floats],
    last: Mapping[str, Placement],
    labels: int,
    min_support: float,
    tune: Tuning,
) -> dict[str, Placement]:
    """For each column of `positions`, its `last` placement if that is still fit, or else a tuned one."""
    own = {name: SupportFitness([values], labels, min_support) for name, values in positions.items()}

    def fitness(name: str, centres: Floats | list[float], widths: Floats | list[float]) -> float:
        return float(own[name](np.reshape(centres, (1, 1, -1)), np.reshape(widths, (1, 1, -1)))[0])

    def still_fit(name: str, old: Placement) -> bool:
        best = max(old.fitness, fitness(name, *own[name].untuned()))
        return fitness(name, old.centres, old.widths) >= _STILL_FIT * best

    placed = {name: last[name] for name in positions if name in last and still_fit(name, last[name])}
    if stale := [name for name in positions if name not in placed]:
        together = SupportFitness([positions[name] for name in stale], labels, min_support)
        for name, centres, widths in zip(stale, *tune(together, len(stale) / len(positions)), strict=True):
            placed[name] = Placement(centres.tolist(), widths.tolist(), fitness(name, centres, widths))
    return placed
