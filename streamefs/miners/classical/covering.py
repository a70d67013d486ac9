"""`covering`, `apriori-sd` and `resampling`: one rule at a time, each discounting what the last explained."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Array, Codes, Flags, Floats, Ints
from streamefs.data.table import Categories, Table
from streamefs.miners.classical import options
from streamefs.miners.classical.beam import Scorer, beam_search, plain_scorer, scored_in_batches
from streamefs.miners.classical.contrast import SLACK, Contrast, Ranked, Shortlist, describe, least_hits
from streamefs.miners.classical.exhaustive import WANTED_UNUSUAL
from streamefs.miners.classical.items import items_of
from streamefs.miners.classical.lattice import Lattice, collect
from streamefs.miners.classical.patterns import every
from streamefs.miners.classical.quality import Measure, qualities
from streamefs.miners.parameters import parameter
from streamefs.miners.progress import Progress, between, rounds
from streamefs.miners.protocol import Task
from streamefs.rules import Evaluator, Rule


@dataclass(frozen=True)
class Covering:
    """Sequential covering: the best rule, then the best for the records that it leaves, and so on.

    With `removal`, covered records are dropped. With weights, as in CN2-SD (Lavrač et al., 2004), a hit that
    i rules cover counts 1 / (i + 1) (`additive`) or `gamma` to the power i (`multiplicative`).
    """

    rules: int = options.rules(5)
    conditions: int = options.conditions(3)
    width: int = options.width()
    quality: str = options.quality()
    numbers: str = options.numbers("thresholds")
    min_support: float = options.min_support(0.0, "all records")
    discount: str = parameter(
        "multiplicative",
        "What becomes of covered records.",
        choices=("multiplicative", "additive", "removal"),
    )
    gamma: float = parameter(0.25, "What a multiplicative discount leaves of a weight.", least=0, most=1)

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        least = least_hits(self.min_support, len(task.table))

        def search(contrast: Contrast) -> Ranked:
            def propose(covers: list[Flags], progress: Progress) -> Shortlist:
                scorer = _weighted_scorer(contrast, covers, self._weights, self.quality, least)
                return beam_search(contrast.items, scorer, self.width, self.conditions, progress)

            return _one_by_one(contrast, propose, self.quality, least, self.rules)

        return describe(task, items_of(task, self.numbers), search, WANTED_UNUSUAL)

    def _weights(self, times: Ints, own: Flags) -> Floats:
        if self.discount == "removal":
            return np.where(times > 0, 0.0, 1.0)
        return np.where(own, 1 / (times + 1) if self.discount == "additive" else self.gamma**times, 1.0)


@dataclass(frozen=True)
class AprioriSd:
    """All frequent, confident rules, then a few of them by weighted covering.

    APRIORI-SD (Kavšek and Lavrač, 2006). A hit that i rules cover counts 1 / (i + 1), and nothing from
    `covers` rules on. A missing value meets no condition but "is missing", and its record still counts in
    every total. `min_confidence` is off by default, as a fixed one shuts out every rule for a rare class;
    a rule always has to beat its class's base rate.
    """

    rules: int = options.rules(10)
    conditions: int = options.conditions(3)
    quality: str = options.quality()
    numbers: str = options.numbers("intervals")
    min_support: float = options.min_support(0.03, "all records")
    min_confidence: float = parameter(
        0.0, "The least confidence.", least=0, most=1, unit="a share of the covered records,"
    )
    covers: int = parameter(5, "After how many rules a hit no longer counts.", least=1, most=1000)
    max_patterns: int = options.max_patterns(100_000)
    max_work: int = options.max_work()

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        least = least_hits(self.min_support, len(task.table))

        def search(contrast: Contrast) -> Ranked:
            pooling = replace(contrast, progress=between(contrast.progress, 0, 0.5))
            lattice = Lattice(pooling, least, self.conditions, self.max_work)
            least_rate = self.min_confidence * SLACK
            # A condition that excludes no miss only makes a copy of a rule, or a worse one.
            levels = every(lattice, lambda hits, misses: hits >= (hits + misses) * least_rate, tight=True)
            pool = collect(lattice, levels, self.quality, self.max_patterns).patterns

            def propose(covers: list[Flags], progress: Progress) -> Shortlist:
                best = Shortlist(len(covers) + 1)
                scorer = _weighted_scorer(contrast, covers, self._weights, self.quality, least)
                best.offer(pool, *scored_in_batches(scorer, pool, progress))
                return best

            choosing = replace(contrast, progress=between(contrast.progress, 0.5, 1))
            return _one_by_one(choosing, propose, self.quality, least, self.rules)

        wanted = (
            f"that beats its base rate, with min_support {self.min_support:g} (a share of all records) "
            f"and min_confidence {self.min_confidence:g}. Lower them to find more."
        )
        return describe(task, items_of(task, self.numbers), search, wanted)

    def _weights(self, times: Ints, own: Flags) -> Floats:
        return np.where(own, (times < self.covers) / (times + 1), 1.0)


@dataclass(frozen=True)
class Resampling:
    """Knowledge-based sampling: each rule comes from a sample in which the last is no longer unusual.

    After Scholz (2005). Records are weighted so that the last rule's cover is independent of the class,
    while the cover and the class keep their shares. A systematic sample of the table's size is then drawn
    by these weights, and searched with a beam.
    """

    rules: int = options.rules(5)
    conditions: int = options.conditions(3)
    width: int = options.width()
    quality: str = options.quality()
    numbers: str = options.numbers("thresholds")
    min_support: float = options.min_support(0.0, "all records")

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        table, least = task.table, least_hits(self.min_support, len(task.table))

        def search(contrast: Contrast) -> Ranked:
            own, weights = table.of_class(contrast.outcome), np.ones(len(table))

            def propose(covers: list[Flags], progress: Progress) -> Shortlist:
                sample = contrast
                if covers:
                    weights[:] = independence_weights(weights, covers[-1], own)
                    if not weights.any():
                        return Shortlist(1)
                    drawn = table[_systematic(weights, rng)]
                    sample = replace(contrast, evaluator=Evaluator(drawn, contrast.items.conditions))
                scorer = plain_scorer(sample, self.quality, least)
                return beam_search(contrast.items, scorer, self.width, self.conditions, progress)

            return _one_by_one(contrast, propose, self.quality, least, self.rules)

        return describe(task, items_of(task, self.numbers), search, WANTED_UNUSUAL)


def independence_weights(weights: Floats, cover: Flags, own: Flags) -> Floats:
    """Weights under which the cover says nothing about the class. A side that is of one class gets none."""
    cells = cover * 2 + own
    masses = np.bincount(cells, weights, minlength=4).reshape(2, 2)
    expected = np.outer(masses.sum(axis=1), masses.sum(axis=0)) / masses.sum()
    factors = np.divide(expected, masses, out=np.zeros((2, 2)), where=masses.all(axis=1, keepdims=True))
    return weights * factors.ravel()[cells]  # type: ignore[no-any-return]


def _systematic(weights: Floats, rng: Generator) -> Ints:
    """As many records as there are, each drawn as nearly as can be in proportion to its weight."""
    order = np.lexsort((rng.random(len(weights)), weights))
    reach = weights[order].cumsum()
    marks = (np.arange(len(weights)) + 1 - rng.random()) / len(weights) * reach[-1]
    return np.sort(order[reach.searchsorted(marks)])


def _one_by_one(
    contrast: Contrast,
    propose: Callable[[list[Flags], Progress], Shortlist],
    measure: str | Measure,
    least: int,
    most: int,
) -> Ranked:
    """Take the best proposal, given the covers so far, that is new and also holds on the plain records."""
    found: Ranked = []
    covers: list[Flags] = []
    scorer = plain_scorer(contrast, measure, least)
    searches = rounds(contrast.progress)
    while len(found) < most:
        patterns = propose(covers, next(searches)).patterns
        for score, rule in contrast.ranked(patterns, scorer(patterns)[0]):
            cover = rule.cover(contrast.evaluator.table)
            if score > -np.inf and not any(np.array_equal(cover, other) for other in covers):
                found.append((score, rule))
                covers.append(cover)
                break
        else:
            break
    return found


def _weighted_scorer(
    contrast: Contrast,
    covers: list[Flags],
    weigh: Callable[[Ints, Flags], Floats],
    measure: str | Measure,
    least: int,
) -> Scorer:
    """Records of equal weight are counted together, as if they were a class, so that bitsets still serve."""
    if not covers:
        return plain_scorer(contrast, measure, least)
    table = contrast.evaluator.table
    own = table.of_class(contrast.outcome)
    kinds, codes = np.unique(weigh(np.sum(covers, axis=0), own), return_inverse=True)
    strata = Categories((codes * 2 + own).astype(np.int32), tuple(map(str, range(2 * len(kinds)))))
    evaluator = Evaluator(Table(table.columns, strata), contrast.items.conditions)
    totals = float(evaluator.totals[1::2] @ kinds), float(evaluator.totals[::2] @ kinds)

    def scorer(patterns: Codes) -> tuple[Floats, Array]:
        counts = evaluator.crisp(patterns)
        # Summed row by row, so that equal counts give equal qualities to the last digit.
        hits, misses = (counts[:, 1::2] * kinds).sum(axis=1), (counts[:, ::2] * kinds).sum(axis=1)
        frequent = counts[:, 1::2].sum(axis=1) >= least
        return np.where(frequent, qualities(measure, hits, misses, *totals), -np.inf), hits

    return scorer
