"""Incidents that may be over before they could be confirmed as rules."""

import math
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Ints
from streamefs.data.table import Table
from streamefs.kernels.bursts import best_burst
from streamefs.kernels.ordering import split_in_time
from streamefs.kernels.residuals import AMONG, AT_LEAST
from streamefs.miners import Known
from streamefs.miners.efs.gate import Gate
from streamefs.miners.efs.grid import Grid, Term
from streamefs.miners.efs.landscape import Landscape
from streamefs.miners.efs.lateral import exact_limits
from streamefs.rules import Counts, Rule
from streamefs.rules.significance import Evidence, Outcomes
from streamefs.stream.events import Event, claim
from streamefs.stream.window.panes import times
from streamefs.stream.witness import Witness

# "Far worse": the least odds ratio against the records of the same moment, and against the usual one.
FAR_WORSE = math.log(3)
_MOMENTS = _PROBED = 24
_MOST = _CONDITIONS = 3
_GATE = Gate(0.01, math.exp(FAR_WORSE / 2), 1)


@dataclass(frozen=True)
class Spike:
    rule: Rule
    start: int
    stop: int
    counts: Counts
    usual: float | None

    def event(self, witness: Witness) -> Event:
        step = witness.step
        text = claim(self.rule, self.counts, step.say(self.rule.outcome), self.usual)
        text = f"Spike: {text}, from {step.clock.say(self.start)} to {step.clock.say(self.stop)}."
        return Event(
            "spike", text, None, self.usual, self.counts.inside, self.rule.outcome, self.rule.conditions
        )


def find_spikes(witness: Witness, table: Table, grid: Grid, outcome: str, known: list[Known]) -> list[Spike]:
    """Segments that, for part of the newest step, were far worse than the other records of that moment.

    `table` and `grid` hold the newest step. Comparing within moments leaves out what hit everyone at once.
    """
    step = witness.step
    edges = split_in_time(times(table), min(_MOMENTS, len(table) // 20))
    if len(edges) < 3 or not grid.items:
        return []
    moment = np.repeat(np.arange(len(edges) - 1, dtype=np.uint8), np.diff(edges))
    outcomes = Outcomes.of(table.of_class(outcome), None).given(
        k.levels(table) for k in known if k.rule.outcome == outcome
    )
    ways = math.log(len(grid.items) * len(edges) ** 2 / 2 * len(step.classes)) - step.log_budget + math.log(4)
    spikes: list[Spike] = []
    while len(spikes) < _MOST:
        won, item, first, last = _scan(grid, outcomes, edges)
        if won < ways - 4:
            break
        rows, term = slice(edges[first], edges[last]), grid.items[item]
        during = outcomes[rows].given([moment[rows]])
        evidence = during.test(grid.cover(term)[rows])
        if evidence.log_p + ways > 0 or evidence.log_odds < FAR_WORSE:
            break
        if evidence.log_p / _repetition(witness, grid, outcome, known) + ways > 0:
            break
        inside = (moment >= first) & (moment < last)
        rule = _described(grid, during, rows, term, outcome)
        cover = rule.cover(table)
        stop = int(times(table)[rows.stop]) if rows.stop < len(table) else step.end
        evidence = during.test(cover[rows])
        earlier = witness.test(rule, known, step.start, step.fresh)
        rest = outcomes.test(cover, ~inside)
        usual, counts = (earlier if earlier.counts.covered else rest).counts.inside, evidence.counts
        # What lasts the whole step is for the search to find, and what happens every day is no incident.
        unusual = _exceeds(evidence, rest, 2.5) and (
            not earlier.information or _exceeds(evidence, earlier, 4)
        )
        if not unusual or not _far_worse(counts.inside, max(usual, counts.outside)):
            break
        # A standing rule whose limit wavers is no incident.
        if any(witness.twins(rule, k.rule) and _moved(rule, k.rule, witness) for k in known if k.in_force):
            break
        spikes.append(Spike(rule, int(times(table)[rows.start]), stop, counts, usual))
        outcomes = outcomes.given([cover & inside])
    return spikes


def _repetition(witness: Witness, grid: Grid, outcome: str, known: list[Known]) -> float:
    """How many records count as one, as when retries or the lines of an order share their fate.

    That inflates the variance of every column's contrast, where weather or an incident inflates a few.
    """
    step = witness.step
    stop = step.fresh if step.row(step.fresh) >= len(step.newest) // 2 else None
    terms = [grid.items[item] for (_, kind), item in grid.central.items() if kind in (AT_LEAST, AMONG)]
    inflations = []
    for term in terms[:_PROBED]:
        limits = {term.slot: float(grid.cuts[term.column][term.limit - 1])} if term.kind == AT_LEAST else {}
        half = Rule(grid.conditions_of([term], limits), outcome)
        inflations.append(witness.test(half, known, step.start, stop).inflation)
    # The lower third understates it, by about this much.
    return 1 + 1.6 * (float(np.quantile(inflations or [1], 1 / 3)) - 1)


def _far_worse(rate: float, ordinary: float) -> bool:
    return rate * (1 - ordinary) >= math.exp(FAR_WORSE) * ordinary * (1 - rate) and rate >= 1.4 * ordinary


def _moved(rule: Rule, standing: Rule, witness: Witness) -> bool:
    return all(condition.ranges for condition in rule.conditions) and witness.likeness(rule, standing) < 0.9


def _exceeds(evidence: Evidence, usual: Evidence, z: float) -> bool:
    k = usual.counts
    if k.class_total < 20 and k.covered * evidence.counts.inside >= 10 * max(k.hits, 2):
        # On a healthy stream the usual odds ratio is anyone's guess, but the usual rate is plain.
        return True
    excess = evidence.log_odds - max(usual.log_odds, 0.0)
    error = math.sqrt(evidence.variance + (usual.variance if usual.information else math.inf))
    return excess >= FAR_WORSE / 2 and (evidence.log_odds - usual.log_odds) / error >= z


def _scan(grid: Grid, outcomes: Outcomes, edges: Ints) -> tuple[float, int, int, int]:
    """The item and the run of moments with the largest excess over the rules and the moment's own rate."""
    expected = outcomes.expected()
    sizes = np.diff(edges)
    level = np.add.reduceat(outcomes.hits.astype(np.float64), edges[:-1]) / np.maximum(
        np.add.reduceat(expected, edges[:-1]), 1e-9
    )
    expected = np.minimum(expected * np.repeat(level, sizes), 1.0)
    return best_burst(grid.bits, outcomes.hits, expected, edges)


def _described(grid: Grid, during: Outcomes, rows: slice, term: Term, outcome: str) -> Rule:
    """The best rule for the records of an incident, which may be narrower than the item that gave it away.

    Within a moment, a column that only sets the moments apart says nothing, so it stays out.
    """
    landscape = Landscape(grid, during, np.ones(len(grid.names)), rows.start)
    terms = _GATE.prune(landscape, landscape.polish([term], _CONDITIONS)[1])
    if all(each.slot != term.slot for each in terms):
        terms = [term]
    return Rule(grid.conditions_of(terms, exact_limits(landscape, terms, {})), outcome)
