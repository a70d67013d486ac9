"""A rule's life, which is the only place that sets its status.

Each step measures a rule's effect on records that it has not seen. For a candidate, the running log
likelihood ratio of that effect over none confirms or drops it. For a confirmed rule, three CUSUMs find
when the effect has ended, fallen or risen, and the steps since then say to what.
"""

import math
from dataclasses import dataclass

from streamefs.rules import Rule
from streamefs.rules.model import EARLIEST, LATEST, Known
from streamefs.stats.policy import Policy
from streamefs.stats.sequential import Cusum
from streamefs.stream.changes.incidents import Usual

CANDIDATE, CONFIRMED, VANISHED = "candidate", "confirmed", "vanished"
EMERGED, STRENGTHENED, WEAKENED, CHANGED, DROPPED = (
    "emerged",
    "strengthened",
    "weakened",
    "changed",
    "dropped",
)
PINNED = "pinned"
#: A rule's metric inside it, and elsewhere.
Figures = tuple[float | None, float | None]

# A search finds the effects that chance has enlarged, so a candidate is tested for this share of its own.
_LASTING = 0.6
_CANDIDATE_WINDOWS = 8
# A rule is held to at least this many times the least effect, so that one below the least ends.
_MARGIN = 2
# The weight of a further step in the estimate of how much an effect varies.
_LEARNING = 0.1


@dataclass(eq=False)
class Tracked:
    """A rule under one id, from when it is found until long after it has vanished. Times are on the axis."""

    id: str
    rule: Rule
    algorithm: str
    found: int
    #: The evidence that confirms it.
    needed: float
    proof: Cusum
    #: The tests of whether its effect has dropped to nothing, fallen, or risen.
    drop: Cusum
    fall: Cusum
    rise: Cusum
    #: The records from `untested` have yet to be tested. The last that said anything came before `informed`.
    untested: int
    informed: int
    status: str = CANDIDATE
    #: Whether snapshots show it. They don't show a candidate that its search could not tell from chance.
    listed: bool = True
    #: It is taken to be in force, as strong as it is now, from `since` until `ended`.
    since: int = EARLIEST
    ended: int = LATEST
    #: Its usual effect, as the test measures it, and the variance of that between steps beyond chance.
    effect: float = 0.0
    variation: float = 0.0
    #: What the window last showed of its degree's variance, and of the dispersion between moments.
    spread: float = 0.0
    wander: float = 1.0
    #: Without a target, the frozen past of its share.
    usual: Usual | None = None
    #: The form that users were last told, if it was ever confirmed, with its figures inside and elsewhere.
    announced: Rule | None = None
    figures: Figures = (None, None)
    #: Its confirmation is no news: it was pinned, or learnt from history.
    expected: bool = False
    #: Whether a whole window has shown no better form, since it was confirmed or changed its strength.
    is_tuned: bool = False
    #: It tells the same story as another rule, which raises the events for both.
    echo: bool = False

    @classmethod
    def candidate(cls, rule: Rule, algorithm: str, now: int, needed: float) -> "Tracked":
        return cls("", rule, algorithm, now, needed, Cusum(now), Cusum(now), Cusum(now), Cusum(now), now, now)

    @property
    def known(self) -> Known:
        return Known(self.rule, self.since, self.ended)

    @property
    def p_value(self) -> float | None:
        """Its search's; or once unseen records have confirmed it, their bound, if that is less."""
        if self.status == CANDIDATE or self.proof.evidence < self.needed:
            return self.rule.p_value
        return min(math.exp(-self.proof.evidence), 1.0 if self.rule.p_value is None else self.rule.p_value)

    def is_informed_by(self, information: float) -> bool:
        """Whether some records measure its effect to within its size, or to within 1 if that is more."""
        return information * max(self.effect, 1.0) ** 2 >= 1

    @property
    def leading(self) -> Cusum:
        """The test of a change that has the most evidence."""
        return max(self.drop, self.fall, self.rise, key=lambda test: test.evidence)

    def restart_tests(self, now: int) -> None:
        self.drop, self.fall, self.rise = Cusum(now), Cusum(now), Cusum(now)

    @property
    def is_steady(self) -> bool:
        """Whether no change is suspected, so that its effect may be measured anew."""
        return self.suspected == LATEST

    @property
    def suspected(self) -> int:
        """From when its effect seems to have changed; `LATEST` if it doesn't."""
        return min(
            (test.since for test in (self.drop, self.fall, self.rise) if test.evidence >= 1), default=LATEST
        )


@dataclass(frozen=True)
class Lifecycle:
    """The decisions at the time `now`. `least` is the smallest effect that matters.

    `confirmed` rules share the budget for a false end.
    """

    now: int
    window: int
    least: float
    confirmed: int
    policy: Policy

    def observe(self, rule: Tracked, effect: float, information: float) -> str:
        """Take what some unseen records show. Returns what has happened to the rule, if anything."""
        rule.untested = self.now
        if rule.is_informed_by(information):
            rule.informed = self.now
        if rule.status == CANDIDATE:
            return self._candidate(rule, effect, information)
        if self.now - rule.informed >= self.window:
            return self.end(rule, rule.informed)
        return self._confirmed(rule, effect, information) if information else ""

    def _candidate(self, rule: Tracked, effect: float, information: float) -> str:
        pinned = rule.algorithm == PINNED
        claimed = max(rule.effect, rule.proof.effect * pinned, _MARGIN * self.least)
        rule.variation = (
            max(rule.variation, (self.policy.variation * claimed) ** 2)
            if rule.announced
            else (self.policy.variation * claimed) ** 2
        )
        information = information / (1 + information * (self.policy.variation * claimed) ** 2)
        # A listed rule is tested against the least effect that matters. An unlisted one is on records that
        # come in runs, where that would take months, so it is tested against no effect. Either's estimate
        # must also lie evidently above the least.
        other = self.least if rule.listed else 0.0
        rule.proof = rule.proof.added(effect, information, other + _LASTING * (claimed - other), other)
        if rule.proof.evidence >= rule.needed and rule.proof.effect - self._error(rule.proof) >= self.least:
            rule.status, rule.listed = CONFIRMED, True
            self._restart(rule, rule.proof.effect if pinned else min(rule.proof.effect, claimed))
            return EMERGED
        if pinned:
            # A pinned rule waits for as long as it takes, so its test starts again instead of dropping it.
            if rule.proof.evidence <= 0:
                rule.proof, rule.since, rule.expected = (
                    Cusum(self.now),
                    self.now,
                    rule.expected and not information,
                )
            return ""
        stale = (
            self.now - rule.informed >= self.window
            or self.now - rule.found > _CANDIDATE_WINDOWS * self.window
        )
        if rule.proof.evidence <= -self.policy.refuted or stale:
            self.end(rule, rule.found)
            return DROPPED
        return ""

    def _confirmed(self, rule: Tracked, effect: float, information: float) -> str:
        policy, usual, noise = self.policy, max(rule.effect, _MARGIN * self.least), 1 / information
        change = max(math.log(policy.strength_factor), usual / 2)
        information = 1 / (noise + rule.variation)
        lately = usual if rule.is_steady else rule.leading.effect
        rule.drop = rule.drop.added(effect, information, 0.0, usual).floored(self.now)
        rule.fall = rule.fall.added(effect, information, max(usual - change, 0.0), usual).floored(self.now)
        rule.rise = rule.rise.added(effect, information, usual + change, usual).floored(self.now)
        if self.now - rule.found < self.window:
            # It was confirmed on few records and in rough form, so its usual effect is still being learnt.
            rule.rise = Cusum(self.now)
        # The squared deviation is capped, and taken from the recent level, so that a lasting change doesn't
        # pass for the usual variation.
        squared = min((effect - lately) ** 2, policy.evident**2 / information) - noise
        rule.variation = max(rule.variation + _LEARNING * (squared - rule.variation), 0.0)

        needed, drop = policy.rule_evidence + math.log(max(self.confirmed, 1)), rule.drop
        # It has ended if its effect is faint, and surely below half the usual one. An effect of half the size
        # is taken to have half the standard deviation between steps.
        error = self._error(drop) * math.sqrt((noise + rule.variation / 4) / (noise + rule.variation))
        faint = _MARGIN * self.least
        if drop.evidence >= needed and drop.effect < faint and drop.effect + error < max(usual / 2, faint):
            return self.end(rule, drop.since)
        test = rule.leading
        if test.evidence < needed or test.effect - self._error(test) < self.least:
            return ""
        news, rule.since = STRENGTHENED if test is rule.rise else WEAKENED, test.since
        self._restart(rule, test.effect)
        return news

    def _error(self, test: Cusum) -> float:
        """How far the true effect may lie from the one that a test's steps show."""
        return self.policy.evident / math.sqrt(test.information) if test.information else math.inf

    def _restart(self, rule: Tracked, effect: float) -> None:
        rule.effect, rule.is_tuned = effect, False
        rule.restart_tests(self.now)

    def end(self, rule: Tracked, when: int) -> str:
        rule.status, rule.ended = VANISHED, when
        return VANISHED

    def await_return(self, rule: Tracked) -> None:
        """A pinned rule that has vanished is a candidate again."""
        rule.status, rule.proof, rule.since, rule.ended = CANDIDATE, Cusum(self.now), self.now, LATEST
        rule.untested = self.now
