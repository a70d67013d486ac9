"""Follows the rules for a target through time, and says once what changed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.data.spelling import find_name
from streamefs.errors import InputError
from streamefs.miners import Miner
from streamefs.miners.efs.grid import Grid
from streamefs.rules import Rule
from streamefs.rules.parsing import bound, parse_rule
from streamefs.stream.events import Event
from streamefs.stream.review import Review
from streamefs.stream.roster import DISTINCT, Roster
from streamefs.stream.scouting import Scout
from streamefs.stream.spikes import FAR_WORSE, Spike, find_spikes
from streamefs.stream.tracked import CANDIDATE, PINNED, VANISHED, Doubt, Tracked, Trial
from streamefs.stream.witness import Witness

# A step's records are scanned for spikes up to this many; a larger one is thinned evenly.
_SCANNED = 50_000


@dataclass
class Tracker:
    """The roster, the rules that the user pinned, and the last spikes."""

    roster: Roster = field(default_factory=Roster)
    #: The id of each pinned rule, by its text.
    pins: dict[str, str] = field(default_factory=dict)
    pinned: int = 0
    #: The classes whose base rates are watched.
    classes: list[str] = field(default_factory=list)
    spikes: list[Spike] = field(default_factory=list)
    #: Whether a rule seems to be starting, changing or ending, which would move the base rate too.
    unsettled: bool = False

    def update(self, witness: Witness, miners: Mapping[str, Miner], pins: Sequence[str]) -> list[Event]:
        """Take one step, searching it with `miners`, which may be none."""
        step, roster = witness.step, self.roster
        for tracked in roster.rules:
            if tracked.algorithm == PINNED and tracked.status == VANISHED:
                tracked.status, tracked.since = CANDIDATE, step.fresh
                tracked.trial, tracked.doubt = Trial(step.fresh), Doubt(step.fresh)
        roster.retire()
        self._pin(pins, witness)
        review = Review(roster, witness)
        review.hear()
        for tracked in roster.rules:
            if tracked.algorithm == PINNED:
                p_value = math.exp(witness.test(tracked.rule, [], step.start).log_p)
                tracked.rule = replace(tracked.rule, p_value=p_value)
        spikes = self._spikes(review)
        events = self._search(review, miners)
        self.unsettled = bool(review.restless) or any(
            (tracked.status == CANDIDATE and tracked.algorithm != PINNED) or tracked.doubt.level > 0
            for tracked in roster.live
        )
        return [*events, *(spike.event(witness) for spike in spikes)]

    def search(self, witness: Witness, miners: Mapping[str, Miner]) -> list[Event]:
        """Search a step that `update` has already taken."""
        return self._search(Review(self.roster, witness), miners)

    def _search(self, review: Review, miners: Mapping[str, Miner]) -> list[Event]:
        for algorithm, miner in miners.items() if review.step.classes else ():
            Scout(review).search(algorithm, miner)
        review.announce()
        return review.events

    def _pin(self, texts: Sequence[str], witness: Witness) -> None:
        step = witness.step
        self.pins = {text: name for text, name in self.pins.items() if text in texts}
        self.roster.rules = [
            t for t in self.roster.rules if t.algorithm != PINNED or t.id in self.pins.values()
        ]
        for text in texts:
            if text in self.pins or not step.classes:
                continue
            try:
                rule = self._with_class(bound(parse_rule(text), step.table), witness)
            except InputError as error:
                step.notices.append(f'The pinned rule "{text}" doesn\'t fit the records: {error}')
                continue
            self.pinned += 1
            self.pins[text] = f"p{self.pinned}"
            # The user wrote it without seeing the window, so all of that is evidence.
            pinned = Tracked(
                self.pins[text], rule, PINNED, CANDIDATE, step.end, Trial(step.start), Doubt(step.end)
            )
            self.roster.rules.append(replace(pinned, expected=True, last_met=step.end))

    def _with_class(self, rule: Rule, witness: Witness) -> Rule:
        """The class that the rule names, or else the watched one that it raises most."""
        step = witness.step
        if rule.outcome:
            return replace(rule, outcome=find_name(rule.outcome, step.table.classes) or rule.outcome)
        options = (replace(rule, outcome=outcome) for outcome in step.classes)
        return max(options, key=lambda option: witness.test(option, [], step.start).log_odds)

    def _spikes(self, review: Review) -> list[Spike]:
        witness, step = review.witness, review.step
        found = [self._flash(tracked, witness) for tracked in review.flashes if tracked.algorithm == DISTINCT]
        spikes = [spike for spike in found if spike]
        if step.classes and len(step.newest) >= 40:
            newest = step.newest[np.arange(0, len(step.newest), len(step.newest) // _SCANNED + 1)]
            # A spike says when it happened, so columns that tell the time add nothing.
            columns = {name: column for name, column in newest.columns.items() if name not in step.calendar}
            grid = Grid(replace(newest, columns=columns), step.partitions)
            known = self.roster.known(step.fresh)
            # With two classes, a segment that is suddenly good at the other one is the same incident.
            rarest = [min(step.classes, key=lambda name: np.count_nonzero(step.table.of_class(name)))]
            for outcome in rarest if len(step.table.classes) == 2 else step.classes:
                spikes += find_spikes(witness, newest, grid, outcome, known)
        # An incident that runs on into the next step is still one incident.
        running = [old for old in self.spikes if old.stop >= step.fresh - step.clock.every.size]
        self.spikes = [*running, *spikes]
        return [
            spike
            for spike in spikes
            if not any(
                witness.twins(spike.rule, old.rule) and spike.start <= old.stop + step.clock.every.size // 8
                for old in running
            )
        ]

    def _flash(self, tracked: Tracked, witness: Witness) -> Spike | None:
        """An incident that filled its step passes for a new rule, until the next step refutes it."""
        step = witness.step
        during = witness.test(tracked.rule, [], tracked.since, tracked.found)
        if during.log_odds < FAR_WORSE or (tracked.rule.p_value or 0) > 1e-2 * math.exp(step.log_budget):
            return None
        usual = witness.test(tracked.rule, [], tracked.found).counts.inside
        return Spike(tracked.rule, tracked.since, tracked.found, during.counts, usual)
