"""What a rule must show before anyone is told of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from streamefs.arrays import Flags
from streamefs.miners.efs.grid import Term
from streamefs.miners.efs.landscape import Landscape
from streamefs.rules.significance import Evidence, log_shapes


@dataclass(frozen=True)
class Verdict:
    """`fault` says why a rule fails, and is empty if it passes. `real` is whether chance alone is ruled out."""

    p_value: float
    evidence: Evidence
    fault: str
    real: bool


@dataclass(frozen=True)
class Gate:
    """An error budget `alpha` for a search of some classes, and the least odds ratio that matters."""

    alpha: float
    odds_ratio: float
    classes: int

    def prune(self, landscape: Landscape, terms: Sequence[Term]) -> list[Term]:
        """Drop the weakest term and retune, until each adds something significant and material."""
        terms = list(terms)
        while len(terms) > 1:
            shortfalls = [self._shortfall(landscape, terms, k) for k in range(len(terms))]
            if max(shortfalls) <= 0:
                break
            del terms[shortfalls.index(max(shortfalls))]
            terms = landscape.retune(terms)[1]
        return terms

    def _shortfall(self, landscape: Landscape, terms: list[Term], k: int) -> float:
        grid, term = landscape.grid, terms[k]
        evidence = landscape.outcomes.test(
            landscape.cover([term]), landscape.cover(terms[:k] + terms[k + 1 :])
        )
        ways = grid.ways[term.column, grid.way(term)] + math.log(len(grid.names))
        return float(
            max(evidence.log_p + ways - math.log(self.alpha), math.log(self.odds_ratio) - evidence.log_odds)
        )

    def judge(self, landscape: Landscape, terms: Sequence[Term], cover: Flags) -> Verdict:
        """Test a rule's exact cover against the other records that the rules before it treat alike."""
        grid, evidence = landscape.grid, landscape.outcomes.test(cover)
        ways = sum(grid.ways[term.column, grid.way(term)] for term in terms)
        size = math.log(self.classes) + log_shapes(len(grid.names), len(terms)) + ways
        p_value, real = (
            math.exp(min(evidence.log_p + size, 0.0)),
            evidence.plain_log_p + size <= math.log(self.alpha),
        )
        if not real:
            fault = "a search this wide finds as much by chance"
        elif evidence.thin:
            fault = "its records come in too few runs to tell it from a passing disturbance"
        elif p_value > self.alpha:
            fault = "it varies too much through time"
        elif evidence.log_odds < math.log(self.odds_ratio):
            fault = f"its odds ratio is under {self.odds_ratio:g}, too small to matter"
        elif evidence.counts.inside <= evidence.counts.outside:
            fault = "its rate is no higher than that of all other records"
        else:
            fault = ""
        return Verdict(p_value, evidence, fault, real)
