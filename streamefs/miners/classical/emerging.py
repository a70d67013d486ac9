"""`emerging`, and the tree-based miners, whose trees one bitset search replaces."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from streamefs.miners.classical import options, patterns
from streamefs.miners.classical.contrast import SLACK, Contrast, Ranked, Shortlist, describe, least_hits
from streamefs.miners.classical.items import Items, items_of
from streamefs.miners.classical.lattice import Lattice, Level, best_of, collect
from streamefs.miners.parameters import parameter
from streamefs.miners.protocol import Task
from streamefs.rules import Rule

OWN_RECORDS = "the class's records"
KINDS = ("minimal", "chi", "noise-tolerant", "strong-jumping", "jumping", "growth", "maximal")
_COVERS_AT_ONCE = 512


def least_chi() -> float:
    return parameter(3.84, "The least χ² that each condition of a chi pattern adds.", least=0, most=1e6)


@dataclass(frozen=True)
class PatternMiner:
    """An exact search for a set of emerging patterns, which come strongest first."""

    min_support: float = options.min_support(0.01, OWN_RECORDS)
    conditions: int = options.conditions(0)
    numbers: str = options.numbers("entropy")
    max_patterns: int = options.max_patterns(1000)
    max_work: int = options.max_work()

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        return describe(task, self.items(task), self.search, self.wanted())

    def items(self, task: Task) -> Items:
        return items_of(task, self.numbers)

    def search(self, contrast: Contrast) -> Ranked:
        found = self.find(contrast)
        return contrast.ranked(found.patterns, found.qualities)

    def find(self, contrast: Contrast) -> Shortlist:
        lattice = Lattice(
            contrast, least_hits(self.min_support, contrast.own), self.conditions, self.max_work
        )
        return collect(lattice, self.levels(lattice), "strength", self.max_patterns)

    def levels(self, lattice: Lattice) -> Iterator[Level]:
        """The patterns; by default, the minimal jumping ones."""
        return patterns.minimal(lattice, patterns.jumps)

    def wanted(self) -> str:
        return (
            f"that covers no record of another class, with min_support {self.min_support:g} (a share of "
            f'{OWN_RECORDS}). Lower that, or allow exceptions with the algorithm "emerging".'
        )


def wanted_growth(min_support: float, growth_rate: float) -> str:
    return (
        f"with growth_rate {growth_rate:g} and min_support {min_support:g} (a share of {OWN_RECORDS}). "
        "Lower them to find more."
    )


@dataclass(frozen=True)
class Emerging(PatternMiner):
    """Emerging patterns of any type: by growth rate, jumping, minimal, maximal, noise-tolerant or chi.

    The types are those of García-Vico et al. (2018). `growth` is every pattern that reaches `growth_rate`;
    `minimal` and `maximal` are those with no such subset, or superset. `jumping` patterns cover no other
    class, and `strong-jumping` are the minimal ones. `noise-tolerant` ones grow, and cover at most `noise`
    of the other classes. `negation` adds "is not" to the conditions, as in jumping patterns with negation.
    """

    conditions: int = options.conditions(4)
    kind: str = parameter("minimal", "The type of pattern.", choices=KINDS)
    growth_rate: float = options.growth_rate(3.0)
    noise: float = parameter(
        0.001,
        "The highest FPR of a noise-tolerant pattern.",
        least=0,
        most=1,
        unit="a share of the other records,",
    )
    chi: float = least_chi()
    negation: bool = parameter(False, 'Also try each condition with "not".')

    def items(self, task: Task) -> Items:
        return items_of(task, self.numbers, negation=self.negation)

    def levels(self, lattice: Lattice) -> Iterator[Level]:
        grows = partial(lattice.contrast.grows, growth_rate=self.growth_rate)
        tolerated = self.noise * lattice.contrast.others / SLACK
        walks: dict[str, Callable[[], Iterator[Level]]] = {
            "growth": lambda: patterns.every(lattice, grows),
            "minimal": lambda: patterns.minimal(lattice, grows),
            "maximal": lambda: patterns.maximal(lattice, grows),
            "jumping": lambda: patterns.every(lattice, patterns.jumps),
            "strong-jumping": lambda: patterns.minimal(lattice, patterns.jumps),
            "noise-tolerant": lambda: patterns.every(lattice, lambda hits, misses: misses <= tolerated),
            "chi": lambda: patterns.chi(lattice, grows, self.chi),
        }
        return walks[self.kind]()

    def wanted(self) -> str:
        if self.kind == "noise-tolerant":
            return f"with noise {self.noise:g} and min_support {self.min_support:g}. Allow more noise."
        if "jumping" in self.kind:
            return f"that is jumping, with min_support {self.min_support:g}. Lower that, or set kind=minimal."
        return wanted_growth(self.min_support, self.growth_rate)


@dataclass(frozen=True)
class TbjepC(PatternMiner):
    """All minimal jumping patterns, however rare.

    The set that the tree-based JEP classifier mines (Bailey, Manoukian and Ramamohanarao, 2002). The order
    of its tree changes only its speed, so there is no such parameter.
    """

    min_support: float = options.min_support(0.0, OWN_RECORDS)


@dataclass(frozen=True)
class SjepC(PatternMiner):
    """Strong jumping patterns: minimal, with no exception, and with a minimum support.

    The set that Fan and Ramamohanarao (2006) mine with a contrast pattern tree.
    """


@dataclass(frozen=True)
class Dgcp(PatternMiner):
    """Strong jumping patterns, the same as those of sjep-c.

    The dynamically growing contrast pattern tree (see García-Vico et al., 2018) is another way to that set.
    """


@dataclass(frozen=True)
class Iepminer(PatternMiner):
    """Chi emerging patterns: each condition matters, and no subset is as strong.

    After Fan and Ramamohanarao (2003), whose χ² pruning is a heuristic that loses some of these patterns.
    This search finds all that meet the definition.
    """

    growth_rate: float = options.growth_rate(10.0)
    chi: float = least_chi()

    def levels(self, lattice: Lattice) -> Iterator[Level]:
        return patterns.chi(lattice, partial(lattice.contrast.grows, growth_rate=self.growth_rate), self.chi)

    def wanted(self) -> str:
        return wanted_growth(self.min_support, self.growth_rate)


@dataclass(frozen=True)
class Bcep(PatternMiner):
    """Minimal patterns of very high growth, thinned to those that each cover a new record.

    The patterns of Bayesian classification by emerging patterns (Fan and Ramamohanarao, 2003). They are
    taken strongest first, and `max_patterns` limits those that are considered.
    """

    max_patterns: int = options.max_patterns(20_000)
    growth_rate: float = options.growth_rate(40.0)

    def levels(self, lattice: Lattice) -> Iterator[Level]:
        return patterns.minimal(lattice, partial(lattice.contrast.grows, growth_rate=self.growth_rate))

    def search(self, contrast: Contrast) -> Ranked:
        found, seen = self.find(contrast), np.zeros_like(contrast.evaluator.bits[:1, contrast.words])
        adds = np.zeros(len(found.hits), np.bool_)
        for start in range(0, len(adds), _COVERS_AT_ONCE):
            rows = slice(start, start + _COVERS_AT_ONCE)
            covers = contrast.evaluator.covers(found.patterns[rows])[:, contrast.words]
            seen = np.bitwise_or.accumulate(np.vstack([seen[-1], covers]))
            adds[rows] = (seen[1:] != seen[:-1]).any(axis=1)
        return contrast.ranked(found.patterns[adds], found.qualities[adds])

    def wanted(self) -> str:
        return wanted_growth(self.min_support, self.growth_rate)


@dataclass(frozen=True)
class TopkJep:
    """The minimal jumping patterns with the most support.

    After Terlecki and Walczak (2008): once there are enough, the support that a pattern needs rises.
    """

    rules: int = options.rules(20)
    conditions: int = options.conditions(0)
    numbers: str = options.numbers("entropy")
    min_support: float = options.min_support(0.0, OWN_RECORDS)
    max_work: int = options.max_work()

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        wanted = PatternMiner(min_support=self.min_support).wanted()
        return describe(task, items_of(task, self.numbers), self._search, wanted)

    def _search(self, contrast: Contrast) -> Ranked:
        lattice = Lattice(
            contrast, least_hits(self.min_support, contrast.own), self.conditions, self.max_work
        )
        # A jumping pattern's strength is its support.
        best = best_of(lattice, patterns.minimal(lattice, patterns.jumps), "strength", self.rules)
        return contrast.ranked(best.patterns, best.qualities)
