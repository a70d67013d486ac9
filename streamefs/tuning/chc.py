"""CHC (Eshelman, 1991) for the lateral shifts of 2-tuple labels (Alcalá-Fdez et al., 2009)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Floats
from streamefs.kernels.chc import mate


@dataclass(frozen=True)
class Chc:
    """An elitist search without mutation: unlike parents mate, and a converged population restarts.

    Parents mate only if half their Gray-coded distance exceeds a threshold. It starts at a quarter of
    the chromosome's bits, and falls by `fall` of that whenever no child survives.
    """

    population: int = 50
    evaluations: int = 10_000
    bits: int = 30
    fall: float = 0.1

    def maximise(self, fitness: Callable[[Floats], Floats], genes: int, rng: Generator) -> Floats:
        """The best shifts found, each in [-0.5, 0.5). `fitness` scores a population, a chromosome a row.

        The first chromosome is all zeros and wins ties, so tuning never makes things worse.
        """
        best, spent = np.zeros(genes), 0
        while genes and spent < self.evaluations:
            parents = rng.random((self.population, genes)) - 0.5
            parents[0] = best
            scores, spent = fitness(parents), spent + self.population
            threshold = start = genes * self.bits / 4
            while threshold > 0 and spent < self.evaluations:
                order, draws = rng.permutation(self.population), rng.random(parents.shape)
                children = mate(parents, order, threshold, self.bits, draws)
                survived = False
                if len(children):
                    scores, spent = np.concatenate([scores, fitness(children)]), spent + len(children)
                    kept = (-scores).argsort(kind="stable")[: self.population]
                    parents, scores = np.concatenate([parents, children])[kept], scores[kept]
                    survived = bool(kept.max() >= self.population)
                if not survived:
                    threshold -= self.fall * start
            best = parents[scores.argmax()]
        return best
