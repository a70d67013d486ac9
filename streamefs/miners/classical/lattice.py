"""The one exact search: conjunctions level by level, each tried only if all its subsets were kept."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Array, Codes, Ints
from streamefs.kernels.lattice import join_siblings
from streamefs.miners.classical.contrast import HOW_TO_NARROW, Contrast, Shortlist, too_many_patterns
from streamefs.miners.classical.quality import Measure
from streamefs.miners.progress import rounds

_CHUNK = 1 << 16
# The words of bitsets that are joined between two reports of progress: about a tenth of a second.
_WORDS_AT_ONCE = 1 << 27


@dataclass(frozen=True, eq=False)
class Level:
    """Patterns of one length, in order. `subsets[p, j]` is where pattern p without item j is in `below`.

    `below` holds the hits and misses of the patterns that were refined into these.
    """

    patterns: Codes
    subsets: Codes
    counts: Ints
    below: Ints

    def __len__(self) -> int:
        return len(self.patterns)

    def __getitem__(self, rows: Array) -> "Level":
        return Level(self.patterns[rows], self.subsets[rows], self.counts[rows], self.below)

    @property
    def hits(self) -> Ints:
        return self.counts[:, 0]

    @property
    def misses(self) -> Ints:
        return self.counts[:, 1]

    @property
    def tight(self) -> Array:
        """Whether each item excludes some miss. A superset does at least as well without one that doesn't."""
        return np.asarray((self.below[:, 1][self.subsets] > self.misses[:, None]).all(axis=1))


class Lattice:
    """Patterns with at least `least` hits, which a search may raise as it goes, within a budget of work."""

    def __init__(
        self, contrast: Contrast, least: int, longest: int, max_work: int, among: Array | None = None
    ) -> None:
        self.contrast, self.least, self.longest, self.work_left = contrast, least, longest, max_work
        self._among = np.arange(len(contrast.items)) if among is None else among
        self._out_of_work = False
        self._levels = rounds(contrast.progress)

    def singles(self) -> Level:
        """The first level, which costs nothing of the budget."""
        patterns = self._among.astype(np.int32)[:, None]
        counts = np.column_stack(self.contrast.count(patterns))
        everyone = np.array([[self.contrast.own, self.contrast.others]])
        level = Level(patterns, np.zeros_like(patterns), counts, everyone)[counts[:, 0] >= self.least]
        if not len(level) and self.least > 1:
            self.contrast.remarks.append(
                "not even a single condition has the hits that min_support asks for."
            )
        return level

    def refine(self, level: Level) -> Level:
        """The patterns with one more item, all of whose subsets are in `level` and have `least` hits."""
        level, length = level[level.hits >= self.least], level.patterns.shape[1]
        joins, counts = [np.empty((0, length + 1), np.int32)], [np.empty((0, 2), np.int64)]
        row = len(level) if length == self.longest or self._out_of_work else 0
        families = level.subsets[:, -1].searchsorted(np.arange(len(level.below) + 1))
        contrast, size = self.contrast, _CHUNK + len(self._among)
        words = (contrast.words.start, contrast.words.stop)
        pause = min(_WORDS_AT_ONCE // contrast.evaluator.bits.shape[1] + 1, 16 * _CHUNK)
        progress = next(self._levels)
        while row < len(level) and not self._out_of_work:
            progress(row / len(level))
            joined, counted = np.empty((size, length + 1), np.int32), np.empty((size, 2), np.int64)
            budget = self.work_left
            row, kept, tried = join_siblings(
                contrast.evaluator.bits, words, level.patterns, level.subsets, families,
                contrast.items.followers, self.least, row, budget, pause, joined, counted,
            )  # fmt: skip
            joins.append(joined[:kept])
            counts.append(counted[:kept])
            self.work_left -= tried
            self._out_of_work = row < len(level) and tried == budget
            if self._out_of_work:
                contrast.remarks.append(
                    f"the result is partial, as the search reached max_work among patterns of {length + 1} "
                    f"conditions. {HOW_TO_NARROW}, or raise max_work."
                )
        subsets = np.concatenate(joins)
        patterns = np.column_stack([level.patterns[subsets[:, -1]], level.patterns[subsets[:, -2], -1]])
        return Level(patterns, subsets, np.concatenate(counts), level.counts)


def best_of(lattice: Lattice, levels: Iterable[Level], measure: str | Measure, most: int) -> Shortlist:
    """The `most` best patterns of a walk of the lattice.

    Once there are more, a pattern is refined only if its hits, without any of its misses, would enter the
    list. A user's own function has no such bound.
    """
    contrast, best = lattice.contrast, Shortlist(most)
    hits = np.arange(contrast.own + 1)
    bounds = contrast.quality(measure, hits, np.zeros_like(hits)) if isinstance(measure, str) else None
    for level in levels:
        best.offer(level.patterns, contrast.quality(measure, level.hits, level.misses), level.hits)
        if best.overflowed and bounds is not None:
            last = best.qualities[-1]
            hopeful = (bounds > last) | (bounds == last) & (hits > best.hits[-1])
            lattice.least = max(lattice.least, int(np.append(hopeful, True).argmax()))
    return best


def collect(lattice: Lattice, levels: Iterable[Level], measure: str | Measure, most: int) -> Shortlist:
    """All the patterns of a walk, best first; or the `most` best, with a remark that there are more."""
    found = best_of(lattice, levels, measure, most)
    if found.overflowed:
        lattice.contrast.remarks.append(too_many_patterns(most))
    return found
