"""What a rule must show before anyone is told of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from streamefs.arrays import Flags
from streamefs.miners.efs.grid import Term
from streamefs.miners.efs.landscape import Landscape
from streamefs.miners.efs.sets import trimmed
from streamefs.rules import Counts
from streamefs.rules.significance import log_shapes

# A rule that keeps this share of its log odds ratio where a condition fails doesn't depend on it.
_ADDITIVE = 2 / 3


@dataclass(frozen=True)
class Verdict:
    """Why a rule fails; `fault` is empty if it passes.

    It is `real` if independent records wouldn't give it by chance, and `unproven` if only their
    coming in runs stands against it.
    """

    p_value: float
    fault: str
    real: bool
    unproven: bool


def _splits(terms: list[Term]) -> list[tuple[Term, list[Term]]]:
    return [(term, terms[:k] + terms[k + 1 :]) for k, term in enumerate(terms)]


def _adds_up(landscape: Landscape, terms: Sequence[Term], other: Sequence[Term]) -> bool:
    """Whether some terms have much the same effect where the others fail as where they hold.

    Two such effects are clearer as two rules than as one on their overlap.
    """
    test, cover, where = landscape.outcomes.test, landscape.cover(terms), landscape.cover(other)
    without = test(cover, ~where, plain=True)
    return without.plain_z >= 3 and without.log_odds >= _ADDITIVE * test(cover, where, plain=True).log_odds


@dataclass(frozen=True)
class Gate:
    """An error budget `alpha` for a search of some classes, and the least odds ratio that matters."""

    alpha: float
    odds_ratio: float
    classes: int

    def prune(self, landscape: Landscape, terms: Sequence[Term]) -> list[Term]:
        """Drop the weakest term and retune, until each is needed."""
        terms = list(terms)
        while len(terms) > 1:
            shorter = [others for term, others in _splits(terms) if not self._needs(landscape, term, others)]
            if not shorter:
                break
            terms = landscape.retune(max(shorter, key=landscape.score))[1]
        return [
            trimmed(landscape, term, others, math.log(self.odds_ratio)) for term, others in _splits(terms)
        ]

    def _needs(self, landscape: Landscape, term: Term, others: list[Term]) -> bool:
        """Whether a term adds something significant and material, which isn't a rule of its own."""
        grid, outcomes = landscape.grid, landscape.outcomes
        cover, rest = landscape.cover([term]), landscape.cover(others)
        evidence, reused = outcomes.test(cover, rest), False
        if outcomes.size > 1:
            # A term that repeats an earlier rule doesn't vary within the strata, so it is judged without.
            pooled = outcomes.pooled.test(cover, rest)
            reused = evidence.information * evidence.inflation < 0.2 * pooled.information * pooled.inflation
            evidence = pooled if reused else evidence
        ways = grid.ways[term.column, grid.way(term)] + math.log(len(grid.names))
        if evidence.log_p + ways > math.log(self.alpha) or evidence.log_odds < math.log(self.odds_ratio):
            return False
        if not self._stands_out(evidence.counts):
            return False
        return reused or not _adds_up(landscape, others, [term])

    def judge(self, landscape: Landscape, terms: Sequence[Term], cover: Flags) -> Verdict:
        """Test a rule's exact cover against the other records that the rules before it treat alike."""
        grid, evidence = landscape.grid, landscape.outcomes.test(cover)
        ways = sum(grid.ways[term.column, grid.way(term)] for term in terms)
        size = math.log(self.classes) + log_shapes(len(grid.names), len(terms)) + ways
        p_value = math.exp(min(evidence.log_p + size, 0.0))
        real = evidence.plain_log_p + size <= math.log(self.alpha)
        material = evidence.log_odds >= math.log(self.odds_ratio) and self._stands_out(evidence.counts)
        # Against like records it may be stark, and yet look like nothing to whoever counts it.
        hidden = landscape.outcomes.size > 1 and landscape.outcomes.pooled.test(cover, plain=True).z < 2
        if not real:
            fault = "a search this wide finds as much by chance"
        elif not material:
            fault = f"that is too small a difference to matter (odds_ratio is {self.odds_ratio:g})"
        elif hidden:
            fault = "it shows only beside the other rules"
        elif evidence.thin:
            fault = "its records come in too few runs to tell it from a passing disturbance"
        elif p_value > self.alpha:
            fault = "it varies too much through time"
        else:
            fault = ""
        unproven = real and material and not hidden and evidence.clumped and bool(fault)
        return Verdict(p_value, fault, real, unproven)

    def _stands_out(self, k: Counts) -> bool:
        """As users read it: against the other records, and against all as half of them would.

        A rule on nearly everything has a fine odds ratio when it is only the few others that are unusual.
        """
        if k.inside * (1 - k.outside) < self.odds_ratio * k.outside * (1 - k.inside):
            return False
        least = math.sqrt(self.odds_ratio) * 0.98
        return k.hits * (k.total - k.class_total) > max(least, 1) * (k.covered - k.hits) * k.class_total
