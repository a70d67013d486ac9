"""One table's search: find a rule, tune it, gate it, discount it, and look again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from streamefs.arrays import Array, Flags, Floats
from streamefs.data.table import Table
from streamefs.kernels.residuals import AT_LEAST, BELOW
from streamefs.miners.efs.evolution import evolve
from streamefs.miners.efs.gate import Gate, Verdict
from streamefs.miners.efs.grid import Grid, Term
from streamefs.miners.efs.headline import excess, fits_nearly, widened
from streamefs.miners.efs.landscape import Landscape, column_weights
from streamefs.miners.efs.lateral import exact_limits, shift_labels
from streamefs.miners.efs.synonyms import synonyms
from streamefs.miners.protocol import Known, Task
from streamefs.rules import Rule
from streamefs.rules.likeness import are_twins
from streamefs.rules.rule import jaccard
from streamefs.rules.significance import Outcomes
from streamefs.rules.wording import rates
from streamefs.tuning.chc import Chc

if TYPE_CHECKING:
    from streamefs.miners.efs.miner import Efs

# Rules that are real but refused, which a search discounts before it gives up.
_REFUSALS = 2
# The log likelihood by which a rival must beat a standing rule, so that wording doesn't flicker.
_MARGIN = 5.0
# Narrowing a standing rule names where an effect bites hardest, which is worth some of its evidence.
_NARROWER = 1.5
#: A hunch must show by this z-score in a window, as users would check it: against all other records.
SHOWING = 3.0


@dataclass(frozen=True, eq=False)
class Trial:
    """A tuned rule before the gate."""

    rule: Rule
    terms: list[Term]
    cover: Flags
    verdict: Verdict


class Search:
    """The bins and bitsets of one task, shared by its searches and challenges."""

    def __init__(self, miner: "Efs", task: Task) -> None:
        self.miner, self.task = miner, task
        self.table = _sample(task.table, miner.sample)
        self.grid = Grid(self.table, task.partitions)
        self.gate = Gate(miner.alpha, miner.odds_ratio, len(task.classes))
        #: By class, the rules that were real but refused.
        self.refused: dict[str, list[Trial]] = {}
        #: The standing rules of which a search found a variant that fits better.
        self.contested: set[Rule] = set()
        self._plain: dict[str, tuple[Outcomes, Floats]] = {}
        self._covers: dict[Rule, Flags] = {}
        self._levels: dict[Known, Array] = {}

    def _landscape(
        self, outcome: str, known: Sequence[Known], more: Sequence[Flags] = (), start: int = 0
    ) -> Landscape:
        if outcome not in self._plain:
            plain = Outcomes.of(self.table.of_class(outcome), self.table.time)
            self._plain[outcome] = plain, column_weights(self.grid, plain)
        plain, weights = self._plain[outcome]
        levels = [*(self._level(each) for each in known if each.rule.outcome == outcome), *more]
        return Landscape(self.grid, plain[start:].given(level[start:] for level in levels), weights, start)

    def _cover(self, rule: Rule) -> Flags:
        if rule not in self._covers:
            self._covers[rule] = rule.cover(self.table)
        return self._covers[rule]

    def _level(self, known: Known) -> Array:
        if known not in self._levels:
            self._levels[known] = known.levels(self.table, self._cover(known.rule))
        return self._levels[known]

    def find(
        self, outcome: str, known: Sequence[Known], most: int, rng: Generator, runners_up: int = 0
    ) -> list[Rule]:
        """Up to `most` rules for what the known ones don't explain.

        Where the best fails the gate, some `runners_up` are tried. A monitor has the next step for that.
        """
        found: list[Trial] = []
        refused = self.refused[outcome] = []
        standing = {k.rule: self._cover(k.rule) for k in known if k.rule.outcome == outcome and k.in_force}
        seeds = [self.grid.terms_of(rule.conditions) for rules in self.task.history[-1:] for rule in rules]
        closest = None
        while len(found) < most and len(refused) < _REFUSALS and self.grid.names:
            landscape = self._landscape(outcome, known, [trial.cover for trial in found + refused])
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
        return [self._noted(trial) for trial in found]

    def _headline(self, landscape: Landscape, passing: list[Trial]) -> Trial | None:
        """Of the rules that fit about best, and their wider forms, the one with the most excess cases."""
        best, options = max((landscape.gain(trial.cover) for trial in passing), default=0.0), []
        for trial in passing:
            if fits_nearly(landscape.gain(trial.cover), best):
                options.append(trial)
                wider = widened(landscape, trial.terms)
                if wider != trial.terms and self.gate.prune(landscape, wider) == wider:
                    options.append(self._trial(landscape, wider, trial.rule.outcome, reach=1))
        options = [trial for trial in options if not trial.verdict.fault]
        return max(options, key=lambda trial: excess(landscape, trial.cover), default=None)

    def _gated(
        self, landscape: Landscape, terms: list[Term], outcome: str, standing: dict[Rule, Flags]
    ) -> Trial:
        """The rule in the form that stands the best chance at the gate."""
        terms = self.gate.prune(landscape, terms)
        trial = self._trial(landscape, terms, outcome)
        while trial.verdict.unproven and len(terms) > 1:
            # A shorter rule has more of the error budget.
            terms = max((terms[:k] + terms[k + 1 :] for k in range(len(terms))), key=landscape.score)
            terms = self.gate.prune(landscape, landscape.retune(terms)[1])
            trial = self._trial(landscape, terms, outcome)
        for rule, cover in standing.items() if trial.verdict.real else ():
            # An effect that only shows within an earlier rule is a narrowing of it, and must say so.
            inside, outside = (landscape.outcomes.test(trial.cover, part) for part in (cover, ~cover))
            apart = inside.log_odds - outside.log_odds > 3 * math.sqrt(inside.variance + outside.variance)
            if apart and outside.plain_z < 3 and (wider := self.grid.terms_of(rule.conditions)):
                joined = list({term.slot: term for term in (*wider, *terms)}.values())
                if len(joined) <= self.miner.conditions and landscape.cover(joined).any():
                    return self._trial(landscape, joined, outcome, rule)
        return trial

    def hunches(self, outcome: str, known: Sequence[Known]) -> list[Rule]:
        """Short rules that look strong, but on records that come in too few runs to prove them yet.

        The weather is the type: it takes months of later records to tell its effect from coincidence.
        """
        trials = [trial for trial in self.refused.get(outcome, []) if trial.verdict.unproven]
        weighted = self._landscape(outcome, known)
        if (weighted.weights > 1).any():
            landscape = Landscape(self.grid, weighted.outcomes, np.ones(len(self.grid.names)))
            standing = [k.rule for k in known if k.rule.outcome == outcome and k.in_force]
            starts = [
                terms
                for rule in standing
                if (terms := self.grid.terms_of(rule.conditions)) and len(terms) == 1
            ]
            in_runs = np.flatnonzero(weighted.weights > 1)
            options = [
                (score * (_NARROWER if start else 1), [*start, term])
                for start in ([], *starts)
                for score, term in landscape.extensions(
                    start, in_runs[~np.isin(in_runs, [t.column for t in start])]
                )
            ]
            for score, terms in sorted(options, key=lambda pair: -pair[0])[:3]:
                if score > 0 and landscape.outcomes.pooled.test(landscape.cover(terms)).z >= SHOWING:
                    trials.append(self._trial(landscape, terms, outcome))
                    break
        return [trial.rule for trial in trials if trial.verdict.unproven]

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

    def _tuned(
        self, landscape: Landscape, terms: list[Term], outcome: str, like: Rule | None, reach: int = 2
    ) -> tuple[Rule, Flags]:
        """The rule with exact limits, and its cover. Conditions that `like` has keep their wording."""
        old = like.conditions if like else ()
        preferred = {
            (self.grid.names.index(condition.column), kind): limit
            for condition in old
            for limits in condition.ranges
            for kind, limit in zip((AT_LEAST, BELOW), limits, strict=True)
            if limit is not None
        }
        conditions = self.grid.conditions_of(terms, exact_limits(landscape, terms, preferred, reach))
        same = {(c.column, c.ranges): c for c in old if c.ranges}
        rule = Rule(tuple(same.get((c.column, c.ranges), c) for c in conditions), outcome)
        return rule, self._cover(rule)[landscape.rows]

    def _trial(
        self, landscape: Landscape, terms: list[Term], outcome: str, like: Rule | None = None, reach: int = 2
    ) -> Trial:
        rule, cover = self._tuned(landscape, terms, outcome, like, reach)
        verdict = self.gate.judge(landscape, terms, cover)
        return Trial(replace(rule, p_value=verdict.p_value), terms, cover, verdict)

    def challenge(self, standing: Known, others: Sequence[Known], *, reword: bool = True) -> Rule | None:
        """A clearly better form of a rule, on the records since it started and given the others; or None.

        Without `reword`, only its limits may move.
        """
        rule, time = standing.rule, self.table.time
        start = 0 if time is None else int(time.searchsorted(standing.start))
        terms = self.grid.terms_of(rule.conditions)
        if terms is None or start >= len(self.table):
            return None
        # Its own narrowings would push it out of the records that they explain better.
        whole = self._cover(rule)
        others = [
            k
            for k in others
            if np.count_nonzero(self._level(k) * ~whole) > 0.1 * np.count_nonzero(self._level(k))
        ]
        landscape = self._landscape(rule.outcome, others, start=start)
        if not np.isfinite(landscape.cost(terms)):
            return None
        cover = whole[start:]
        standing_score = landscape.gain(cover) - landscape.cost(terms)
        margin = _MARGIN * max(landscape.weights[term.column] for term in terms)
        rival = (landscape.polish(terms, self.miner.conditions) if reword else landscape.retune(terms))[1]
        # Exact limits gain little on the bins', so a rival that is no better here is none.
        least_score = standing_score + margin / 2
        if landscape.score(rival) <= least_score:
            return None
        rival = self.gate.prune(landscape, rival)
        if landscape.score(rival) <= least_score:
            return None
        trial = self._trial(landscape, rival, rule.outcome, rule)
        better = landscape.gain(trial.cover) - landscape.cost(rival) > standing_score + margin
        retuned = {t if t.kind > BELOW else t.slot for t in terms} == {
            t if t.kind > BELOW else t.slot for t in rival
        }
        better = better and (
            retuned or (reword and _refutes(landscape.outcomes, trial.cover, cover, len(rival) < len(terms)))
        )
        # A rule first seen on few records is often far too broad, but seldom far too narrow.
        least = 0.1 if np.count_nonzero(trial.cover & cover) >= 0.7 * np.count_nonzero(trial.cover) else 0.3
        akin = jaccard(cover, trial.cover) >= least and {t.slot for t in terms} & {t.slot for t in rival}
        return self._noted(trial) if better and akin and not trial.verdict.fault else None

    def _noted(self, trial: Trial) -> Rule:
        return replace(trial.rule, notes=synonyms(self.grid, trial.rule))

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


def _refutes(outcomes: Outcomes, new: Flags, old: Flags, shorter: bool) -> bool:
    """Whether the records that a new wording adds or drops speak against the old, steadily through time."""
    neither = ~(new | old)
    if any(view.test(old & ~new, neither | (old & ~new)).z >= 3 for view in {outcomes, outcomes.pooled}):
        return False
    added, dropped = outcomes.test(new, ~old), outcomes.test(new, old)
    return max(added.z, dropped.z) >= 4 or (shorter and jaccard(new, old) >= 0.8)


def _sample(table: Table, size: int) -> Table:
    """At most `size` records, evenly spread and in order, with as many of each class as can be had.

    Sampling by class leaves odds ratios as they are.
    """
    if len(table) <= size:
        return table
    totals, rows = table.target.counts(), []
    for left, label in zip(range(len(totals), 0, -1), np.argsort(totals, kind="stable"), strict=True):
        members = np.flatnonzero(table.y == label)
        count = min(len(members), size // left)
        # Golden-ratio offsets keep the sample out of step with any cycle in the records.
        places = (np.arange(count) + np.arange(count) * 0.6180339887498949 % 1) * (
            len(members) / max(count, 1)
        )
        rows.append(members if count == len(members) else members[places.astype(np.int64)])
        size -= count
    chosen = np.zeros(len(table), np.bool_)
    chosen[np.concatenate(rows)] = True
    return table[np.flatnonzero(chosen)]
