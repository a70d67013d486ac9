"""One table's search: find a rule, tune it, gate it, discount it, and look again."""

from collections.abc import Sequence
from itertools import chain

from numpy.random import Generator

from streamefs.arrays import Flags
from streamefs.miners.efs.evolution import evolve
from streamefs.miners.efs.grid import Term
from streamefs.miners.efs.landscape import Landscape
from streamefs.miners.efs.lateral import shift_labels
from streamefs.miners.efs.terrain import Terrain, Trial
from streamefs.miners.efs.widening import excess, fits_nearly, widened
from streamefs.miners.protocol import Known
from streamefs.rules import Rule
from streamefs.rules.likeness import are_twins
from streamefs.rules.wording import rates
from streamefs.tuning.chc import Chc

# Rules that are real but refused, which a search discounts before it gives up.
_REFUSALS = 2


class Search:
    """Finds the rules of one task, class by class."""

    def __init__(self, terrain: Terrain) -> None:
        self.terrain, self.task, self.miner, self.gate = terrain, terrain.task, terrain.miner, terrain.gate
        #: By class, the rules that were real but refused.
        self.refused: dict[str, list[Trial]] = {}
        #: The standing rules of which a search found a variant that fits better.
        self.contested: set[Rule] = set()

    def find(
        self, outcome: str, known: Sequence[Known], most: int, rng: Generator, runners_up: int = 0
    ) -> list[Rule]:
        """Up to `most` rules for what the known ones don't explain.

        Where the best fails the gate, some `runners_up` are tried. A monitor has the next step for that.
        """
        found: list[Trial] = []
        refused = self.refused[outcome] = []
        standing = {
            k.rule: self.terrain.cover(k.rule) for k in known if k.rule.outcome == outcome and k.in_force
        }
        seeds = [
            self.terrain.grid.terms_of(rule.conditions) for rules in self.task.history[-1:] for rule in rules
        ]
        closest = None
        while len(found) < most and len(refused) < _REFUSALS and self.terrain.grid.names:
            landscape = self.terrain.landscape(outcome, known, [trial.cover for trial in found + refused])
            ranked = self._ranked(landscape, [terms for terms in seeds if terms], rng, runners_up)
            # A hopeless rule is only worth tuning to say what came closest.
            if not ranked or (ranked[0][0] < 0 and (standing or closest) and not runners_up):
                break
            chc = Chc(population=16, evaluations=self.miner.tuning, bits=8)
            best = self._gated(landscape, shift_labels(landscape, ranked[0][1], chc, rng), outcome, standing)
            closest = closest or best
            others = (
                self._gated(landscape, terms, outcome, standing) for _, terms in ranked[1 : 1 + runners_up]
            )
            passing = (t for t in chain([best], others) if not t.verdict.fault and not _twins(t, standing))
            trial = next(passing, None) if standing else self._headline(landscape, list(passing))
            self.contested.update(_twins(best, standing) if best.verdict.real else ())
            if trial is not None:
                found.append(trial)
                standing[trial.rule] = trial.cover
            elif best.verdict.real:
                refused.append(best)
            else:
                break
            done = self.task.classes.index(outcome) + len(found) / (most + 1)
            self.task.progress(done / len(self.task.classes))
        if not standing:
            self.task.notices.append(self._why_none(outcome, closest))
        return [self.terrain.noted(trial) for trial in found]

    def _headline(self, landscape: Landscape, passing: list[Trial]) -> Trial | None:
        """Of the rules that fit about best, and their wider forms, the one with the most excess cases."""
        best, options = max((landscape.gain(trial.cover) for trial in passing), default=0.0), []
        for trial in passing:
            if fits_nearly(landscape.gain(trial.cover), best):
                options.append(trial)
                wider = widened(landscape, trial.terms)
                if wider != trial.terms and self.gate.prune(landscape, wider) == wider:
                    options.append(self.terrain.trial(landscape, wider, trial.rule.outcome, reach=1))
        options = [trial for trial in options if not trial.verdict.fault]
        return max(options, key=lambda trial: excess(landscape, trial.cover), default=None)

    def _gated(
        self, landscape: Landscape, terms: list[Term], outcome: str, standing: dict[Rule, Flags]
    ) -> Trial:
        """The rule in the form that stands the best chance at the gate."""
        terms = self.gate.prune(landscape, terms)
        trial = self.terrain.trial(landscape, terms, outcome)
        while trial.verdict.unproven and len(terms) > 1:
            # A shorter rule has more of the error budget.
            terms = max((terms[:k] + terms[k + 1 :] for k in range(len(terms))), key=landscape.score)
            terms = self.gate.prune(landscape, landscape.retune(terms)[1])
            trial = self.terrain.trial(landscape, terms, outcome)
        for rule, cover in standing.items() if trial.verdict.real else ():
            # An effect that only shows within an earlier rule is a narrowing of it, and must say so.
            inside, outside = (landscape.outcomes.test(trial.cover, part) for part in (cover, ~cover))
            if (
                inside.exceeds(outside, 3)
                and outside.plain_z < 3
                and (wider := self.terrain.grid.terms_of(rule.conditions))
            ):
                joined = list({term.slot: term for term in (*wider, *terms)}.values())
                if len(joined) <= self.miner.conditions and landscape.cover(joined).any():
                    return self.terrain.trial(landscape, joined, outcome, rule)
        return trial

    def _ranked(
        self, landscape: Landscape, seeds: list[list[Term]], rng: Generator, more: int
    ) -> list[tuple[float, list[Term]]]:
        """Distinct rules with their scores, best first: the peaks reached, and `more` short ones."""
        miner = self.miner
        starts = evolve(landscape, seeds, miner.population, miner.generations, miner.conditions, rng)[:2]
        singles = [(score, [term]) for score, term in landscape.extensions([], landscape.usable, 1 + more)]
        starts += [terms for _, terms in singles[: 1 + more // 2]]
        scored = [*(landscape.polish(terms, miner.conditions) for terms in starts), *singles[:more]]
        return sorted(
            {frozenset(terms): (score, terms) for score, terms in scored}.values(), key=lambda pair: -pair[0]
        )

    def _why_none(self, outcome: str, closest: Trial | None) -> str:
        if closest is None:
            return f'No rule for "{outcome}": no column sets any of its records apart.'
        counts = closest.rule.counted(self.task.table).counts
        return (
            f'No rule for "{outcome}" in {counts.total:,} records. The closest was {closest.rule.brief} '
            f"({rates(counts)}), but {closest.verdict.fault}."
        )


def _twins(trial: Trial, standing: dict[Rule, Flags]) -> list[Rule]:
    return [rule for rule, cover in standing.items() if are_twins(trial.rule, trial.cover, rule, cover)]
