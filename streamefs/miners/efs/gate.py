"""What a rule must show before anyone is told of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Array, Floats
from streamefs.search.bins import Term
from streamefs.search.climbing import retune
from streamefs.search.objective import Objective
from streamefs.stats import contrast
from streamefs.stats.baseline import Baseline
from streamefs.stats.contrast import Evidence, log_tail
from streamefs.stats.multiplicity import log_shapes
from streamefs.stats.policy import Policy
from streamefs.tuning.labels import WIDTH_COST


@dataclass(frozen=True)
class Verdict:
    """Why a rule fails; `fault` is empty if it passes.

    It `passes_if_independent` if it is significant when records are taken as independent. It is `unproven` if
    it fails only because they come in runs or belong to few entities.
    """

    evidence: Evidence
    p_value: float
    fault: str
    passes_if_independent: bool
    unproven: bool


@dataclass(frozen=True)
class Gate:
    """An error budget `alpha` for a search of some classes, and the least odds ratio that matters.

    With `episodes`, a large effect in one stretch of time passes, although it has not happened twice.
    """

    alpha: float
    odds_ratio: float
    classes: int
    episodes: bool

    @property
    def least(self) -> float:
        return math.log(self.odds_ratio)

    def prune(self, objective: Objective, terms: Sequence[Term], pooled: Baseline) -> list[Term]:
        """Drop the weakest term and retune, until each is needed. `pooled` is as in `judge`."""
        terms = list(terms)
        while len(terms) > 1:
            splits = ((term, terms[:k] + terms[k + 1 :]) for k, term in enumerate(terms))
            shorter = [others for term, others in splits if not self._needs(objective, term, others, pooled)]
            if not shorter:
                break
            terms = retune(objective, max(shorter, key=objective.score))[1]
        return terms

    def _needs(self, objective: Objective, term: Term, others: list[Term], pooled: Baseline) -> bool:
        """Whether a term makes a material difference, which a rule of its own would not explain as well.

        It must do so without the other rules too, or it would only keep a rule off their records.
        """
        own, rest, response = objective.cover([term]), objective.cover(others), pooled.response
        cells = np.array([rest & own, rest & ~own, ~rest & own, ~rest & ~own], np.float64)
        for baseline in (pooled, objective.baseline):
            w, y, e = (cells @ baseline.sums).T
            shifts = response.sign * response.family.shift(w, y, e)
            variances = response.family.level_variance(w, y) * baseline.dispersion
            error = Policy.evident * math.sqrt(variances[:2].sum()) * (baseline is not objective.baseline)
            if not w[:2].all() or shifts[0] - shifts[1] < max(
                math.log(self.odds_ratio), min(error, math.log(Policy.large_factor))
            ):
                return False
        return not w.all() or _is_one_effect(shifts, variances)

    def judge(
        self, objective: Objective, terms: Sequence[Term], degrees: Array, wide: int, pooled: Baseline
    ) -> Verdict:
        """Test a rule with `wide` gradual limits. `pooled` is the baseline without any other rule."""
        bins, cover, least = objective.bins, degrees >= 0.5, math.log(self.odds_ratio)
        size = math.log(self.classes) + log_shapes(len(bins.names), len(terms)) + wide * WIDTH_COST
        size += sum(bins.costs[term.column, bins.cost_index(term)] for term in terms)
        evidence = contrast.test(objective.baseline, degrees)
        passes_if_independent = log_tail(evidence.independent_z) + size <= math.log(self.alpha)
        # It must also show without the other rules, which is how users count it.
        shown = contrast.test(pooled, cover, wander=1.0)
        if (
            self.episodes
            and passes_if_independent
            and contrast.is_episode(cover)
            and shown.independent_effect >= math.log(Policy.large_factor)
        ):
            evidence = max(
                evidence, contrast.test(objective.baseline, degrees, episode=True), key=lambda e: e.z
            )
        p_value = math.exp(min(log_tail(evidence.z) + size, 0.0))
        if not passes_if_independent:
            fault = "a search this wide finds as much by chance"
        elif evidence.independent_effect < least:
            fault = f"that is too small a difference to matter (odds_ratio is {self.odds_ratio:g})"
        elif shown.independent_effect < least or shown.independent_z < Policy.evident:
            fault = "it shows only beside the other rules"
        elif p_value > self.alpha:
            fault = "its records come in too few separate runs to tell it from a coincidence in time"
            if pooled.response.entity is not None:
                fault = "its records come from too few entities or separate runs to tell it from chance"
            return Verdict(evidence, p_value, fault, passes_if_independent, unproven=True)
        else:
            fault = ""
        return Verdict(evidence, p_value, fault, passes_if_independent, unproven=False)


def _is_one_effect(shifts: Floats, variances: Floats) -> bool:
    """Whether one rule on an overlap fits four cells better than a rule on each side of it would.

    The cells are: both sides, the first alone, the second alone, and neither. One rule stands until refuted.
    """
    precisions = 1 / variances[1:]
    as_one = precisions @ (shifts[1:] - precisions @ shifts[1:] / precisions.sum()) ** 2
    as_two = (shifts @ [1, -1, -1, 1]) ** 2 / variances.sum()
    return bool(as_one <= as_two + 2 * Policy.refuted)
