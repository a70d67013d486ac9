"""`efs`: a few distinct fuzzy rules, each of which chance can't explain."""

from dataclasses import dataclass

from numpy.random import Generator

from streamefs.miners.efs.challenge import challenge
from streamefs.miners.efs.options import Options
from streamefs.miners.efs.search import Search
from streamefs.miners.efs.terrain import Terrain
from streamefs.miners.protocol import Known, Task
from streamefs.rules import Rule
from streamefs.rules.likeness import are_twins

_RUNNERS_UP = 6


@dataclass(frozen=True)
class Efs(Options):
    """A few distinct fuzzy rules that chance can't explain; the default.

    An exact search of one and two conditions, with the last window's rules, seeds NSGA-II on unusualness
    and simplicity. The best rule's labels are tuned by CHC, and it is kept if it passes the gate: it is
    significant for the size of the search and for records that come in runs, each of its conditions adds
    something, and its effect is large enough to matter. What it explains is then discounted, by
    comparing only records that the rules so far treat alike, and the search repeats.
    """

    def mine(self, task: Task, rng: Generator) -> list[Rule]:
        search, rules = Search(Terrain(self, task)), []
        for outcome in task.classes:
            found = search.find(outcome, task.known, self.rules, rng, _RUNNERS_UP)
            rules += _refitted(search.terrain, found) if len(found) > 1 else found
        counted = [rule.counted(task.table) for rule in rules]
        return sorted(counted, key=lambda rule: -(rule.measures["wracc"] or 0.0))


def _refitted(terrain: Terrain, rules: list[Rule]) -> list[Rule]:
    """Challenge each rule given all the others, since the early ones were fitted without the later."""
    for k, rule in enumerate(rules):
        others = rules[:k] + rules[k + 1 :]
        rival = challenge(terrain, Known(rule), [*terrain.task.known, *map(Known, others)], lead=k == 0)
        if rival and not any(
            are_twins(rival, terrain.cover(rival), each, terrain.cover(each)) for each in others
        ):
            rules[k] = rival
    return rules
