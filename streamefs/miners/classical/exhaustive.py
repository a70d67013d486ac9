"""`exhaustive`: the provably best subgroups."""

from dataclasses import dataclass

from numpy.random import Generator

from streamefs.miners.classical import options
from streamefs.miners.classical.contrast import Contrast, Ranked, Shortlist, describe, least_hits
from streamefs.miners.classical.items import items_of
from streamefs.miners.classical.lattice import Lattice, best_of
from streamefs.miners.classical.patterns import every
from streamefs.miners.classical.quality import Measure
from streamefs.miners.protocol import Task
from streamefs.rules import Rule

WANTED_UNUSUAL = "in which it is more common than elsewhere, with the hits that min_support asks for."


@dataclass(frozen=True)
class Exhaustive:
    """The provably best subgroups by a quality measure; often variants of one another.

    Top-k search with optimistic estimates (Wrobel, 1997): a subgroup is refined only if its hits, without
    any of its misses, would enter the list. Ties go to more hits, then to fewer conditions. A user's own
    function has no such bound, so then only `min_support` prunes.
    """

    rules: int = options.rules(10)
    conditions: int = options.conditions(3)
    quality: str = options.quality()
    numbers: str = options.numbers("thresholds")
    min_support: float = options.min_support(0.0, "all records")
    max_work: int = options.max_work()

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        def search(contrast: Contrast) -> Ranked:
            least = least_hits(self.min_support, len(task.table))
            best = top_patterns(
                Lattice(contrast, least, self.conditions, self.max_work), self.quality, self.rules
            )
            return contrast.ranked(best.patterns, best.qualities)

        return describe(task, items_of(task, self.numbers), search, WANTED_UNUSUAL)


def top_patterns(lattice: Lattice, measure: str | Measure, count: int) -> Shortlist:
    return best_of(lattice, every(lattice, lambda hits, misses: hits > 0), measure, count)
