"""Each tracked rule before the records that arrived after it was found."""

import math
from dataclasses import replace

from streamefs.data.calendar import DAY
from streamefs.miners.efs.hunches import SHOWING
from streamefs.miners.protocol import EARLIEST, LATEST, Known
from streamefs.rules import Counts, Rule
from streamefs.rules.likeness import united
from streamefs.rules.significance import Evidence, log_tail
from streamefs.rules.wording import percent
from streamefs.stream.events import Event, claim
from streamefs.stream.mirrors import clarity, mirrors
from streamefs.stream.roster import DISTINCT, Roster
from streamefs.stream.tracked import (
    CANDIDATE,
    CONFIRMED,
    HUNCH,
    PINNED,
    VANISHED,
    Doubt,
    Strength,
    Tracked,
    Trial,
)
from streamefs.stream.witness import Witness

_MATERIAL = math.log(1.25)
# Changes of strength: the least ratio of odds ratios, the least ratio of lifts, and the z-score.
_STRONGER, _LIFTED, _SURE = math.log(1.6), math.log(1.25), 4.5
# A candidate is dropped on this much log likelihood against it, or after this many windows.
_REFUTED, _CANDIDATE_WINDOWS, _HUNCH_WINDOWS = 3.0, 4, 8
# A cover this like the announced one is no change worth telling.
_SAME, _ROUGH = 0.8, 0.72


class Review:
    """One step's verdicts: confirm, drop, end, or report a change of strength or form."""

    def __init__(self, roster: Roster, witness: Witness) -> None:
        self.roster, self.witness, self.step = roster, witness, witness.step
        self.events: list[Event] = []
        #: Candidates that were overwhelming in one step and gone in the next.
        self.flashes: list[Tracked] = []
        #: Rules whose latest records don't look like their earlier ones.
        self.restless: list[Tracked] = []
        self._leaving = self.step.clock.start(self.step.number + 1)
        self._proven: list[Tracked] = []

    def test(self, tracked: Tracked, start: int) -> Evidence:
        return self.witness.test(tracked.rule, self.roster.known(start, tracked), start)

    def tell(self, kind: str, tracked: Tracked, text: str, before: float | None, after: float) -> None:
        if not tracked.echo:
            self.events.append(Event(kind, text, tracked.id, before, after, tracked.rule.outcome))

    def claim(self, tracked: Tracked, counts: Counts, before: float | None = None) -> str:
        return claim(tracked.rule, counts, self.step.say(tracked.rule.outcome), before)

    def hear(self) -> None:
        """Weigh the new records for and against every rule, in the form that it had before they came."""
        for tracked in list(self.roster.rules):
            if self.witness.cover(tracked.rule)[self.step.row(self.step.fresh) :].any():
                tracked.last_met = self.step.end
            if tracked.status == CONFIRMED:
                self._hear_confirmed(tracked)
            else:
                self._hear_unproven(tracked)

    def _doubt(self, tracked: Tracked) -> Evidence:
        """Update the CUSUM of "no effect" against most of the usual one."""
        doubt = tracked.doubt
        evidence = self.test(tracked, doubt.start)
        # An effect that varies through time must fall further before that counts against it.
        least = tracked.strength.log_odds * (0.7 if tracked.strength.inflation < 1.5 else 0.5)
        if not evidence.thin:
            doubt.level = doubt.banked + evidence.favours(0.0, max(least, _MATERIAL))
        if evidence.plain_z < 2:
            doubt.level = max(doubt.level, doubt.banked + _collapse(tracked.strength, evidence.counts))
        if doubt.level <= 0 and evidence.information and not evidence.thin:
            tracked.doubt = Doubt(self.step.end)
        elif doubt.start < self._leaving:
            tracked.doubt = Doubt(self.step.end, doubt.level, doubt.level)
        return evidence

    def _hear_unproven(self, tracked: Tracked) -> None:
        if tracked.status == CANDIDATE:
            self._restart_if_begun(tracked)
        step, evidence = self.step, self.test(tracked, tracked.trial.start)
        z = tracked.trial.z(evidence)
        # A rule that passed the gate has spent a twentieth of its chance of being noise; others pay here.
        gated = tracked.algorithm == DISTINCT and tracked.status == CANDIDATE and not tracked.was_hunch
        rivals = sum(
            other.status != CONFIRMED and other.algorithm == tracked.algorithm for other in self.roster.rules
        )
        needed = step.log_budget - math.log(rivals) - (math.log(2) if gated else math.log(8))
        material = evidence.log_odds >= _MATERIAL and evidence.counts.inside > evidence.counts.outside
        if (
            tracked.status == HUNCH
            and material
            and log_tail(z) <= needed + math.log(8)
            and self._showing(tracked).z >= SHOWING
        ):
            tracked.status, tracked.was_hunch, tracked.found = CANDIDATE, True, step.end
            tracked.rule = replace(tracked.rule, p_value=min(math.exp(log_tail(z)) * rivals * 8, 1.0))
            self.roster.name(tracked, self.witness)
        elif (
            tracked.status == CANDIDATE
            and material
            and log_tail(z) <= needed
            and self._steady(tracked, evidence)
        ):
            tracked.status, tracked.doubt = CONFIRMED, Doubt(step.end)
            self._proven.append(tracked)
            return
        elif tracked.algorithm == PINNED:
            if z < 0 and evidence.information and not evidence.thin:
                tracked.trial, tracked.since, tracked.expected = Trial(step.end), step.end, False
        elif self._hopeless(tracked, z):
            self.roster.rules.remove(tracked)
            if tracked.status == CANDIDATE and tracked.since >= tracked.found - 2 * step.clock.every.size:
                self.flashes.append(tracked)
        if tracked.trial.start < self._leaving:
            tracked.trial.bank(evidence, step.end)

    def _restart_if_begun(self, tracked: Tracked) -> None:
        """A candidate that came by chance mustn't hide, among its quiet steps, a change in its segment."""
        step = self.step
        if tracked.found >= step.fresh or self.test(tracked, step.fresh).plain_z < 2.5:
            return
        onset = self.witness.onset(tracked.rule, self.roster.known(step.start, tracked))
        if onset > max(tracked.found, step.start) and self.test(
            tracked, onset
        ).log_p <= step.log_budget - math.log(200):
            tracked.since, tracked.trial, tracked.doubt = onset, Trial(onset), Doubt(onset)
            tracked.found, tracked.expected = onset, step.warming

    def _showing(self, tracked: Tracked) -> Evidence:
        """The rule as users would check it: against all other records, since it started."""
        return self.witness.test(tracked.rule, [], tracked.since)

    def _steady(self, tracked: Tracked, unseen: Evidence) -> bool:
        """It must surely matter; and if its effect comes and goes, show overall and not in one lucky step."""
        showing = self._showing(tracked)
        even = tracked.was_hunch or max(unseen.inflation, showing.inflation) < 2
        surely = showing.log_odds - 2 * math.sqrt(showing.variance)
        return surely >= _MATERIAL and (even or showing.z >= SHOWING + 1.5)

    def _has_faded(self, tracked: Tracked) -> bool:
        """Whether a whole window, ample enough to have shown the rule, shows nothing that matters."""
        if self.step.start < tracked.found or tracked.strength.log_odds > 4 * _MATERIAL:
            return False
        counts = self.witness.counts(tracked.rule, self.step.start)
        if _logit(counts.inside) - _logit(counts.outside) > 1.5 * _MATERIAL:
            return False
        evidence = self.witness.test(tracked.rule, [], self.step.start)
        ample = tracked.strength.log_odds > 3 * math.sqrt(evidence.plain_variance)
        return ample and not evidence.thin and evidence.z < 2 and evidence.log_odds < _MATERIAL

    def _hopeless(self, tracked: Tracked, z: float) -> bool:
        windows = (self.step.end - tracked.found) / self.step.clock.window.size
        if tracked.status == HUNCH:
            # It must keep the pace that would prove it in time.
            return windows > _HUNCH_WINDOWS or z < (windows**0.5 - 0.5 if windows >= 1 else -1)
        self._doubt(tracked)
        return tracked.doubt.level >= _REFUTED or windows > _CANDIDATE_WINDOWS or (windows >= 1 and z < 1)

    def _hear_confirmed(self, tracked: Tracked) -> None:
        step, strength = self.step, tracked.strength
        evidence = self._doubt(tracked)
        confirmed = sum(other.status == CONFIRMED and not other.echo for other in self.roster.rules)
        idle = (step.end - tracked.last_met) / step.clock.window.size
        if tracked.rhythm.patience and self._bides(tracked):
            return
        if tracked.doubt.level > 0 and self._lingers(tracked):
            if tracked.doubt.start < step.lately:
                self._weigh(tracked)
        elif tracked.doubt.level >= math.log(max(confirmed, 1)) - step.log_budget:
            self._end(tracked, evidence)
        elif not tracked.rhythm.patience and self._has_faded(tracked):
            self._end(tracked, self._showing(tracked))
        elif idle >= (3 if strength.clumped else 1) and strength.share * len(step.table) >= 20:
            self.vanish(tracked)
            was = percent(strength.inside)
            text = f"Gone: no record meets {tracked.rule.brief} any more. Its rate was {was}."
            self.tell("vanished", tracked, text, strength.inside, 0.0)
        elif tracked.doubt.level <= 0:
            self._weigh(tracked)

    def _lingers(self, tracked: Tracked) -> bool:
        """Whether the latest doubtful records still clearly show the rule: weakening isn't an end."""
        step = self.step
        evidence = self.test(tracked, step.lately if tracked.doubt.start < step.lately else step.fresh)
        return evidence.z >= 3 and evidence.log_odds >= _MATERIAL

    def _bides(self, tracked: Tracked) -> bool:
        """Whether a rule that comes and goes has shown within its usual period."""
        newest = self.test(tracked, self.step.fresh)
        if newest.z >= 3 and newest.log_odds >= tracked.strength.log_odds / 2:
            tracked.shown, tracked.doubt = self.step.end, Doubt(self.step.end)
        return self.step.end - tracked.shown <= tracked.rhythm.patience

    def _end(self, tracked: Tracked, evidence: Evidence) -> None:
        counts, strength = evidence.counts, tracked.strength
        heirs = [
            other
            for other in self.roster.live
            if other is not tracked
            and other.status == CONFIRMED
            and other.rule.outcome == tracked.rule.outcome
        ]
        heir = max(heirs, key=lambda other: self.witness.contained(tracked.rule, other.rule), default=None)
        still = counts.inside - counts.outside > (strength.inside - strength.outside) / 2
        if still and heir and self.witness.contained(tracked.rule, heir.rule) >= 0.85:
            self.merge(tracked, heir)
            return
        self.vanish(tracked)
        text = f"Gone: {self.claim(tracked, counts)}. {strength}"
        self.tell("vanished", tracked, text, strength.inside, counts.inside)

    def vanish(self, tracked: Tracked) -> None:
        tracked.status, tracked.ended = VANISHED, LATEST if tracked.algorithm == PINNED else self.step.end

    def merge(self, tracked: Tracked, heir: Tracked) -> None:
        """End a rule because another now says the same. That is a change of wording, not of the stream."""
        if tracked.status != CONFIRMED or tracked in self._proven:
            self.roster.rules.remove(tracked)
            return
        tracked.status, tracked.ended = VANISHED, self.step.start
        if tracked.echo:
            return
        counts, told = self.test(heir, heir.since).counts, tracked.announced or tracked.rule
        text = f"Changed: {self.claim(heir, counts)}. It now accounts for {tracked.id}, {told.brief}."
        heir.announced, heir.echo = heir.rule, False
        self.tell("changed", heir, text, tracked.strength.inside, counts.inside)

    def _weigh(self, tracked: Tracked) -> None:
        """Compare the latest records with the strength that users know."""
        step, old = self.step, tracked.strength
        now = self.test(tracked, max(step.lately, tracked.since))
        if now.thin or not now.information:
            return
        change = now.log_odds - old.log_odds
        z = change / math.sqrt(now.variance + old.variance)
        if abs(z) >= 2:
            self.restless.append(tracked)
        if abs(z) < 2 and len(step.table) - step.row(tracked.settled_in) >= 1.3 * old.records:
            # The same strength, measured better.
            tracked.strength = Strength.of(self.test(tracked, tracked.settled_in))
        elif abs(z) >= _SURE and abs(change) >= _STRONGER and now.z >= 3:
            new, trend = Strength.of(now), 1 if change > 0 else -1
            # Where every rate moves in proportion, the news is the base rate's.
            lifted = trend * (_log_lift(new) - _log_lift(old)) >= _LIFTED
            # The odds ratio also moves when other rules come and go, so its own rate must have moved too.
            error = 1 / math.sqrt(max(now.counts.covered * old.inside * (1 - old.inside), 1.0))
            if (
                lifted
                and trend * (_logit(new.inside) - _logit(old.inside)) >= max(_LIFTED, 4 * error)
                and (trend != tracked.trend or step.end >= tracked.settled)
            ):
                kind, word = ("strengthened", "Stronger") if trend > 0 else ("weakened", "Weaker")
                self.tell(
                    kind,
                    tracked,
                    f"{word}: {self.claim(tracked, now.counts)}. {old}",
                    old.inside,
                    new.inside,
                )
            tracked.strength, tracked.trend, tracked.steady = new, trend, step.fresh
            tracked.settled, tracked.doubt = step.end + step.clock.window.size, Doubt(step.end)

    def announce(self) -> None:
        """Report the rules that were confirmed or have changed, in the form that they now have."""
        for tracked in reversed(self._proven):
            if tracked in self.roster.rules:
                self._fold(tracked)
        for tracked in sorted(self._proven, key=lambda each: clarity(each, self.witness), reverse=True):
            if tracked in self.roster.rules:
                self._emerge(tracked)
        for tracked in self.roster.live:
            if tracked.status == CONFIRMED and tracked.announced and tracked.announced != tracked.rule:
                self._reword(tracked, tracked.announced)

    def _reword(self, tracked: Tracked, told: Rule) -> None:
        """Report a rule whose form has moved materially from the one that users were told."""
        step, likeness = self.step, self.witness.likeness(tracked.rule, told)
        # Limits that keep moving are told once a window.
        too_soon = told.columns == tracked.rule.columns and step.start < tracked.reworded
        if step.start < tracked.found and likeness >= _ROUGH:
            # A rule is announced in rough form, and its sharpening is no news.
            tracked.announced = tracked.rule
        elif likeness < _SAME and not too_soon:
            counts = self.test(tracked, tracked.settled_in).counts
            was = self.witness.counts(told, tracked.settled_in).inside
            text = f"Changed: {self.claim(tracked, counts)}. It was {told.brief} ({percent(was)})."
            self.tell("changed", tracked, text, was, counts.inside)
            tracked.announced, tracked.reworded = tracked.rule, step.end

    def _fold(self, tracked: Tracked) -> None:
        """Add a rule's categories to a sibling's, if it has been as bad all along: that is no news."""
        if tracked.algorithm != DISTINCT or tracked.since != EARLIEST:
            return
        for other in self.roster.live:
            joint = united(other.rule, tracked.rule)
            if joint and other is not tracked and other.status == CONFIRMED and other.algorithm == DISTINCT:
                start = max(other.since, self.step.start)
                given = [k for k in self.roster.known(start, tracked) if k.rule != other.rule]
                apart = (
                    self.witness.test(each.rule, [*given, Known(joint)], start) for each in (other, tracked)
                )
                if all(evidence.z < 3 for evidence in apart):
                    other.rule = joint
                    self.roster.rules.remove(tracked)
                    return

    def _emerge(self, tracked: Tracked) -> None:
        live = [other for other in self.roster.live if other is not tracked and not other.echo]
        told = [other for other in live if other.status == CONFIRMED and other.announced]
        if tracked.algorithm != PINNED:
            tracked.echo = mirrors(tracked, told, self.witness) or any(
                other.ended == LATEST and self.witness.twins(tracked.rule, other.rule) for other in told
            )
            own = clarity(tracked, self.witness)
            clearer = [other for other in live if clarity(other, self.witness) > own]
            if not tracked.echo and mirrors(tracked, clearer, self.witness):
                # It waits for the rule that it mirrors to be confirmed or dropped.
                tracked.status = CANDIDATE
                return
        self.roster.name(tracked, self.witness)
        word = "Back" if tracked.announced else "New"
        clock = self.step.clock
        tracked.rhythm = tracked.rhythm.after(self.step.end, max(clock.window.size, 8 * DAY * clock.timed))
        tracked.shown = self.step.end
        evidence = self.test(tracked, tracked.since)
        tracked.announced, tracked.strength = tracked.rule, Strength.of(evidence)
        earlier = self.witness.test(tracked.rule, [], self.step.start, tracked.since).counts
        before = earlier.inside if earlier.covered >= 10 and earlier.inside < evidence.counts.inside else None
        if not tracked.expected:
            text = f"{word}: {self.claim(tracked, evidence.counts, before)}."
            if tracked.rhythm.patience:
                text += " It keeps coming and going, so you will hear of it again only if it stays away."
            self.tell("emerged", tracked, text, before, evidence.counts.inside)
        tracked.expected = False


def _collapse(strength: Strength, counts: Counts) -> float:
    """The log likelihood that a rule's own rate has fallen to a tenth, and not merely to a third.

    Where the class has all but stopped, there is no contrast left to test.
    """
    gone, weak = (max(strength.inside, 1e-6) / times for times in (10, 3))
    ratio = counts.hits * math.log(gone / weak) + (counts.covered - counts.hits) * math.log(
        (1 - gone) / (1 - weak)
    )
    return ratio / (strength.inflation * (10 if strength.clumped else 1)) if ratio > 0 else -math.inf


def _logit(rate: float) -> float:
    return math.log((rate + 1e-4) / (1.0001 - rate))


def _log_lift(strength: Strength) -> float:
    """The log ratio of the rates; or of the rates of the other classes, where this one is the majority."""
    if strength.outside > 0.5:
        return math.log((1.001 - strength.outside) / (1.001 - strength.inside))
    return math.log((strength.inside + 1e-4) / (strength.outside + 1e-4))
