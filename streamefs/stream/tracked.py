"""A rule's place in its life, and the evidence that it has gathered."""

import math
from dataclasses import dataclass, field

from streamefs.miners import Known
from streamefs.miners.protocol import EARLIEST, LATEST
from streamefs.rules import Rule
from streamefs.rules.significance import Evidence
from streamefs.rules.wording import percent

# A hunch is watched in private: it looked strong, on records too few in runs to prove it.
HUNCH, CANDIDATE, CONFIRMED, VANISHED = "hunch", "candidate", "confirmed", "vanished"
PINNED = "pinned"


@dataclass
class Trial:
    """Evidence from the records since `start`, on top of what is banked from earlier ones.

    Records are tested together for as long as the window holds them, since one short step may have no
    contrast in it. For the proof, z-scores are pooled by their information (Stouffer).
    """

    start: int
    score: float = 0.0
    information: float = 0.0

    def z(self, evidence: Evidence) -> float:
        score, information = self._pooled(evidence)
        return score / math.sqrt(information) if information else 0.0

    def bank(self, evidence: Evidence, until: int) -> None:
        self.start, (self.score, self.information) = until, self._pooled(evidence)

    def _pooled(self, evidence: Evidence) -> tuple[float, float]:
        information = 0.0 if evidence.thin else evidence.information
        return self.score + evidence.z * math.sqrt(information), self.information + information


@dataclass
class Doubt:
    """A CUSUM of the log likelihood that a rule has ended, over the records since `start`."""

    start: int
    banked: float = 0.0
    level: float = 0.0


@dataclass(frozen=True)
class Strength:
    """A rule's log odds ratio with its variance, and its rates, as users last heard of them."""

    log_odds: float = 0.0
    variance: float = 1e9
    inside: float = 0.0
    outside: float = 0.0
    share: float = 0.0
    clumped: bool = False
    #: How many records it was measured on.
    records: int = 0
    inflation: float = 1.0

    @property
    def wracc(self) -> float:
        return self.share * (1 - self.share) * (self.inside - self.outside)

    def __str__(self) -> str:
        return f"It was {percent(self.inside)} against {percent(self.outside)}."

    @classmethod
    def of(cls, evidence: Evidence) -> "Strength":
        k = evidence.counts
        share = k.covered / max(k.total, 1)
        return cls(
            evidence.log_odds,
            evidence.variance,
            k.inside,
            k.outside,
            share,
            evidence.clumped,
            k.total,
            evidence.inflation,
        )


@dataclass(frozen=True)
class Rhythm:
    """When a rule was last confirmed, and how long before that; 0 if that was long ago or never."""

    confirmed: int = EARLIEST
    period: int = 0
    #: After two quick returns, it must stay away this long to count as gone.
    patience: int = 0

    def after(self, confirmed: int, longest: int) -> "Rhythm":
        period = confirmed - self.confirmed if confirmed - self.confirmed <= longest else 0
        return Rhythm(confirmed, period, max(period, self.period) * 5 // 4 if period and self.period else 0)


@dataclass(eq=False)
class Tracked:
    """A rule under one id, from when it is found until long after it has vanished."""

    id: str
    rule: Rule
    algorithm: str
    status: str
    found: int
    trial: Trial
    doubt: Doubt
    strength: Strength = field(default_factory=Strength)
    #: It is taken to be in force from `since` until `ended`.
    since: int = EARLIEST
    ended: int = LATEST
    last_met: int = EARLIEST
    #: The form that users were last told, if it was ever confirmed.
    announced: Rule | None = None
    reworded: int = EARLIEST
    rhythm: Rhythm = field(default_factory=Rhythm)
    #: For a rule that comes and goes, the last step that showed it.
    shown: int = EARLIEST
    #: No second `strengthened` or `weakened` in the same direction until then.
    settled: int = EARLIEST
    trend: int = 0
    #: Its form and strength have been the same since then.
    steady: int = EARLIEST
    was_hunch: bool = False
    #: Its confirmation is no news: it was pinned, or learnt from history.
    expected: bool = False
    #: It tells the same story as another rule, which raises the events for both.
    echo: bool = False

    @property
    def settled_in(self) -> int:
        """Since when it has been in force with its present form and strength."""
        return max(self.since, self.steady)

    @property
    def known(self) -> Known:
        return Known(self.rule, EARLIEST if self.algorithm == PINNED else self.since, self.ended)
