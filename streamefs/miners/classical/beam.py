"""`beam`: a fast search that refines only the best rules of each length, on records that may have weights."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Array, Codes, Floats
from streamefs.miners.classical import options
from streamefs.miners.classical.contrast import Contrast, Ranked, Shortlist, describe, least_hits
from streamefs.miners.classical.exhaustive import WANTED_UNUSUAL
from streamefs.miners.classical.items import Items, items_of
from streamefs.miners.classical.quality import Measure
from streamefs.miners.parameters import parameter
from streamefs.miners.progress import Progress, ignore_progress, in_turn, rounds
from streamefs.miners.protocol import Task
from streamefs.rules import Rule

# Takes patterns, and gives their qualities and hits.
Scorer = Callable[[Codes], tuple[Floats, Array]]

_PATTERNS_AT_ONCE = 8192


@dataclass(frozen=True)
class Beam:
    """Beam search, then a diverse few of the rules that it kept.

    The best rule comes first. Each next one is the rule that covers most of the class's records that are
    still uncovered (Gamberger and Lavrač, 2002), so a beam full of variants gives few rules.
    """

    rules: int = options.rules(10)
    conditions: int = options.conditions(3)
    width: int = options.width()
    quality: str = options.quality()
    numbers: str = options.numbers("thresholds")
    min_support: float = options.min_support(0.0, "all records")
    diverse: bool = parameter(True, "Choose rules that cover different records, and not just the best.")
    novelty: float = parameter(
        0.1, "The least share of a diverse rule's hits that no earlier rule covers.", least=0, most=1
    )

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        def search(contrast: Contrast) -> Ranked:
            scorer = plain_scorer(contrast, self.quality, least_hits(self.min_support, len(task.table)))
            found = beam_search(contrast.items, scorer, self.width, self.conditions, contrast.progress)
            chosen = self._diverse(contrast, found) if self.diverse else slice(self.rules)
            return contrast.ranked(found.patterns[chosen], found.qualities[chosen])

        return describe(task, items_of(task, self.numbers), search, WANTED_UNUSUAL)

    def _diverse(self, contrast: Contrast, found: Shortlist) -> list[int]:
        covers, chosen = contrast.evaluator.covers(found.patterns)[:, contrast.words], [0][: len(found.hits)]
        while 0 < len(chosen) < self.rules:
            covers = covers & ~covers[chosen[-1]]
            new = np.bitwise_count(covers).sum(axis=1)
            new[new < self.novelty * found.hits] = 0
            if not new.any():
                break
            chosen.append(int(new.argmax()))
        return chosen


def plain_scorer(contrast: Contrast, measure: str | Measure, least: int) -> Scorer:
    def scorer(patterns: Codes) -> tuple[Floats, Array]:
        hits, misses = contrast.count(patterns)
        return np.where(hits >= least, contrast.quality(measure, hits, misses), -np.inf), hits

    return scorer


def scored_in_batches(scorer: Scorer, patterns: Codes, progress: Progress) -> tuple[Floats, Array]:
    """The qualities and hits of any number of patterns, with reports of progress on the way."""
    batches = np.array_split(patterns, len(patterns) // _PATTERNS_AT_ONCE + 1)
    qualities, hits = zip(*(scorer(batch) for batch, _ in in_turn(batches, progress)), strict=True)
    return np.concatenate(qualities), np.concatenate(hits)


def beam_search(
    items: Items, scorer: Scorer, width: int, longest: int, progress: Progress = ignore_progress
) -> Shortlist:
    """The members of all beams, best first. A pattern has to beat each of its subsets in the last beam."""
    found = Shortlist(width * len(items))
    beam: dict[tuple[int, ...], float] = {(): -np.inf}
    for length, level in enumerate(islice(rounds(progress), longest or None)):
        parents = np.array(list(beam), np.int32).reshape(len(beam), length)
        rows, added = np.nonzero((items.columns[parents][:, :, None] != items.columns).all(axis=1))
        children = np.sort(np.column_stack([parents[rows], added]).astype(np.int32), axis=1)
        qualities, hits = scored_in_batches(scorer, children, level)
        better = np.flatnonzero(qualities > np.array(list(beam.values()))[rows])
        kept: dict[tuple[int, ...], int] = {}
        for k in better[np.lexsort((-hits[better], -qualities[better]))]:
            child = tuple(children[k].tolist())
            if all(qualities[k] > beam.get(child[:j] + child[j + 1 :], -np.inf) for j in range(len(child))):
                kept.setdefault(child, k)
            if len(kept) == width:
                break
        if not kept:
            break
        members = list(kept.values())
        found.offer(children[members], qualities[members], hits[members])
        beam = {child: qualities[k] for child, k in kept.items()}
    return found
