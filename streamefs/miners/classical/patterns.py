"""Walks of the lattice, one for each way to define a set of patterns. Each yields level by level."""

from collections.abc import Callable, Iterator

import numpy as np

from streamefs.arrays import Flags, Floats, Ints
from streamefs.miners.classical.lattice import Lattice, Level
from streamefs.miners.classical.quality import QUALITIES

# Whether patterns with these hits and misses are wanted.
Test = Callable[[Ints, Ints], Flags]


def jumps(hits: Ints, misses: Ints) -> Flags:
    return np.equal(misses, 0)


def every(lattice: Lattice, test: Test, *, tight: bool = False) -> Iterator[Level]:
    """Those that pass. With `tight`, not those with an item that excludes no miss."""
    level = lattice.singles()
    while len(level):
        level = level[level.tight] if tight else level
        yield level[test(level.hits, level.misses)]
        level = lattice.refine(level)


def minimal(lattice: Lattice, test: Test) -> Iterator[Level]:
    """Those that pass while none of their subsets does. More hits must never make the test fail."""
    level = lattice.singles()
    while len(level):
        passed = test(level.hits, level.misses)
        yield level[passed]
        level = lattice.refine(level[~passed & level.tight])


def maximal(lattice: Lattice, test: Test) -> Iterator[Level]:
    """Those that pass while none of their supersets does, the longest first."""
    levels = [lattice.singles()]
    while len(levels[-1]):
        levels.append(lattice.refine(levels[-1]))
    has_passing_superset = np.zeros(0, np.bool_)
    for level in reversed(levels):
        passed = test(level.hits, level.misses)
        yield level[passed & ~has_passing_superset]
        subsets, has_passing_superset = (
            level.subsets[passed | has_passing_superset],
            np.zeros(len(level.below), np.bool_),
        )
        has_passing_superset[subsets] = True


def chi(lattice: Lattice, test: Test, least_chi: float) -> Iterator[Level]:
    """Those that pass, are stronger than every subset that does, and need each item by a χ² test."""
    contrast, level = lattice.contrast, lattice.singles()
    strongest = np.zeros(1)
    while len(level):
        rival = strongest[level.subsets].max(axis=1)
        passed = test(level.hits, level.misses)
        strength = np.where(passed, contrast.quality("strength", level.hits, level.misses), 0)
        found = level[strength > rival * (1 + 1e-12)]
        yield found if found.patterns.shape[1] == 1 else found[_least_chi_square(found) >= least_chi]
        strongest = np.maximum(rival, strength)
        # No superset can be stronger than this pattern's hits without any misses.
        alive = level.tight & (level.hits / contrast.own > strongest) & (level.hits >= lattice.least)
        level, strongest = lattice.refine(level[alive]), strongest[alive]


def _least_chi_square(level: Level) -> Floats:
    """The least χ² between a pattern's hits and misses and those of a subset with one item less."""
    own, subsets = level.counts[:, None].astype(np.float64), level.below[level.subsets]
    both = own + subsets
    return QUALITIES["chi_square"](own.sum(axis=2), own[..., 0], both[..., 0], both.sum(axis=2)).min(axis=1)  # type: ignore[no-any-return]
