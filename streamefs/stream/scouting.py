"""Searches a window for new rules, and challenges the tracked ones."""

from collections.abc import Iterator
from dataclasses import replace

from streamefs import miners
from streamefs.data.table import Table
from streamefs.miners import Known, Miner, Task
from streamefs.miners.efs import Efs
from streamefs.miners.efs.challenge import challenge
from streamefs.miners.efs.hunches import best_hunch, proven
from streamefs.miners.efs.search import Search
from streamefs.miners.efs.terrain import Terrain
from streamefs.miners.protocol import EARLIEST, LATEST
from streamefs.rules import Rule
from streamefs.stream.review import Review
from streamefs.stream.roster import DISTINCT
from streamefs.stream.tracked import CANDIDATE, CONFIRMED, HUNCH, PINNED, Doubt, Strength, Tracked, Trial

# The most rules tracked for a published miner, and the most hunches for a class.
MOST_TRACKED = 50
_HUNCHES = 4
_HISTORY = 5
_LEAST = 50


class Scout:
    """One step's searches."""

    def __init__(self, review: Review) -> None:
        self.review, self.roster, self.witness, self.step = review, review.roster, review.witness, review.step

    def search(self, algorithm: str, miner: Miner) -> None:
        history = self.roster.history.setdefault(algorithm, [])
        known = tuple(self.roster.known(self.step.start))
        task = Task(self.step.table, self.step.classes, self.step.partitions, known, tuple(history))
        if isinstance(miner, Efs):
            history[:] = [self._search_distinct(miner, task)]
        else:
            history[:] = [*history, self._search_published(algorithm, miner, task)][-_HISTORY:]

    def _search_published(self, algorithm: str, miner: Miner, task: Task) -> tuple[Rule, ...]:
        found = miners.run(miner, task, self.step.rng)
        self.step.notices.extend(task.notices)
        own = [tracked for tracked in self.roster.live if tracked.algorithm == algorithm]
        for rule in found[:MOST_TRACKED]:
            new = all(self.witness.likeness(rule, old.rule) < 0.8 for old in own)
            if new and rule.counts.covered and len(own) < MOST_TRACKED:
                own.append(self._admit(rule, algorithm, CANDIDATE))
        if len(found) > MOST_TRACKED:
            self.step.notices.append(
                f"{algorithm} found {len(found):,} rules; the first {MOST_TRACKED} are tracked."
            )
        return tuple(found[:MOST_TRACKED])

    def _search_distinct(self, miner: Efs, task: Task) -> tuple[Rule, ...]:
        step, roster = self.step, self.roster
        terrain = Terrain(miner, task)
        search = Search(terrain)
        for tracked in roster.live:
            self._challenge(terrain, tracked, tracked.settled_in)
        # The newest records first: a pattern that has just begun is diluted in the whole window.
        recent = list(self._recent())
        for table in recent:
            sharing = replace(miner, alpha=miner.alpha / len(recent))
            newest = Search(Terrain(sharing, replace(task, table=table, notices=[])))
            self._find(newest, [])
            search.contested |= newest.contested
        for hunch in roster.hunches:
            if rule := proven(terrain, hunch.rule, roster.known(step.start)):
                roster.rules.remove(hunch)
                self._admit(rule, DISTINCT, CANDIDATE)
        hunches = [Known(tracked.rule, stop=LATEST - 1) for tracked in roster.hunches]
        self._find(search, hunches)
        for tracked in roster.live:
            # A limit that has just moved is outvoted in the whole window, so ask the latest records alone.
            unsettled = tracked in self.review.restless or tracked.rule in search.contested
            if unsettled and tracked.settled_in < step.lately:
                self._challenge(terrain, tracked, step.lately)
        for outcome in step.classes:
            if sum(tracked.rule.outcome == outcome for tracked in roster.hunches) < _HUNCHES:
                self._watch(search, outcome, [*roster.known(step.start), *hunches])
        step.notices.extend(task.notices)
        return tuple(tracked.rule for tracked in roster.rules if tracked.algorithm == DISTINCT)

    def _watch(self, search: Search, outcome: str, known: list[Known]) -> None:
        """Take up as hunches the rules that only their coming in runs stands against."""
        unproven = [trial.rule for trial in search.refused[outcome] if trial.verdict.unproven]
        for rule in filter(None, [*unproven, best_hunch(search.terrain, outcome, known)]):
            own = [tracked for tracked in self.roster.rules if tracked.algorithm in (DISTINCT, PINNED)]
            if not any(self.witness.twins(rule, tracked.rule) for tracked in own):
                self._admit(rule, DISTINCT, HUNCH)

    def _recent(self) -> Iterator[Table]:
        """The last tenth of the window, a fifth of that and so on to one step, the shortest first."""
        step, spans = self.step, [max(self.step.clock.window.size // (10 * self.step.clock.every.size), 1)]
        while spans[0] >= 3:
            spans.insert(0, max(spans[0] // 5, 1))
        for steps in spans:
            first = step.row(step.clock.end(step.number - steps))
            # A stretch that is most of the window, or too small to show anything, is not worth a search.
            if 0.25 * len(step.table) < first <= len(step.table) - (1 if steps == spans[-1] else _LEAST):
                yield step.table[first:]

    def _find(self, search: Search, hunches: list[Known]) -> None:
        for outcome in self.step.classes:
            own = [t for t in self.roster.live if t.algorithm == DISTINCT and t.rule.outcome == outcome]
            known = [*self.roster.known(self.step.start), *hunches]
            for rule in search.find(outcome, known, search.miner.rules - len(own), self.step.rng):
                for hunch in self.roster.hunches:
                    if self.witness.twins(rule, hunch.rule):
                        self.roster.rules.remove(hunch)
                self._admit(rule, DISTINCT, CANDIDATE)

    def _lead(self, outcome: str) -> Tracked:
        """The live rule with the most excess cases."""
        own = (tracked for tracked in self.roster.live if tracked.rule.outcome == outcome)
        return max(own, key=lambda tracked: tracked.strength.wracc)

    def _repeats(self, rule: Rule, other: Rule) -> bool:
        """Stricter than for a new rule, so that two rules near the line don't merge and part by turns."""
        alike = rule.columns == other.columns or self.witness.likeness(rule, other) >= 0.7
        return alike and self.witness.twins(rule, other)

    def _admit(self, rule: Rule, algorithm: str, status: str) -> Tracked:
        step = self.step
        tracked = Tracked("", rule, algorithm, status, step.end, Trial(step.end), Doubt(step.end))
        tracked.last_met, tracked.expected = step.end, step.warming
        if status == CANDIDATE:
            onset = self.witness.onset(rule, self.roster.known(step.start, tracked))
            tracked.since = onset if onset > step.start else EARLIEST
            self.roster.name(tracked, self.witness)
        tracked.strength = Strength.of(self.review.test(tracked, tracked.since))
        self.roster.rules.append(tracked)
        return tracked

    def _challenge(self, terrain: Terrain, tracked: Tracked, start: int) -> None:
        """Let a better form take a rule's place, and merge it with any rule that it then resembles."""
        step, review = self.step, self.review
        if tracked.algorithm != DISTINCT or tracked.doubt.level > 1 or tracked not in self.roster.live:
            return
        rival = challenge(
            terrain,
            Known(tracked.rule, start),
            self.roster.known(step.start, tracked),
            reword=start == tracked.settled_in,
            lead=tracked is self._lead(tracked.rule.outcome),
        )
        # A rule that would turn into a quite different one stands or falls as it is.
        strangers = (
            other.rule for other in self.roster.live if not other.rule.columns & tracked.rule.columns
        )
        if rival is not None and not any(self._repeats(rival, other) for other in strangers):
            if tracked.status == CANDIDATE:
                # The rival has seen the new records, so only the old form's proof stands, if they are alike.
                tracked.trial.bank(review.test(tracked, tracked.trial.start), step.end)
                if not self.witness.twins(rival, tracked.rule):
                    tracked.trial = Trial(step.end)
            tracked.rule, tracked.doubt, tracked.steady = rival, Doubt(step.end), start
            tracked.strength = Strength.of(review.test(tracked, start))
        for other in self.roster.live:
            if (
                other is not tracked
                and other.algorithm == DISTINCT
                and self._repeats(tracked.rule, other.rule)
            ):
                heir, twin = sorted((tracked, other), key=lambda t: (t.status != CONFIRMED, t.found))
                review.merge(twin, heir)
                return
