"""An incident: a change from when it is found until the segment is back, or it is the new normal."""

import math
from dataclasses import dataclass, replace

from streamefs.kernels.families import squared_z
from streamefs.metrics.families import Family
from streamefs.rules import Condition
from streamefs.stats.policy import Policy
from streamefs.stats.sequential import Cusum
from streamefs.stream.changes.course import Course

BACK, NEW_NORMAL, ACCEPTED = "back", "new normal", "accepted"
#: The reasons after which a segment stays at its new level.
LASTING = NEW_NORMAL, ACCEPTED
#: An incident's news: its first alert, or one that says that it has got much worse, or has returned.
FIRST, FURTHER, AGAIN = "first", "further", "again"
#: The reason of a change that came round with the calendar, and was learnt instead of told.
RECURRING = "recurring"


@dataclass(frozen=True)
class Usual:
    """A segment's past, frozen when a change began. All is on the scale of the link.

    Its level lies `offset` above the whole's, with a `variance`. For a total, `log_shares` has each
    condition's share of the whole at that time, and the level moves as the calendar moves those shares.
    """

    offset: float
    log_shares: tuple[float | None, ...]
    variance: float
    dispersion: float


@dataclass(frozen=True)
class Observed:
    """A segment in one step: its sums in units of the dispersion, and its expected level with a variance.

    `absent` is how many records it would usually have had, if it has none.
    """

    family: Family
    w: float
    y: float
    level: float
    variance: float
    absent: float = 0.0

    def beyond(self, size: float) -> float:
        """How far it lies above its expected level and a further `size`."""
        return float(self.family.shift(self.w, self.y, self.w * self.family.mean(self.level + size)))

    @property
    def information(self) -> float:
        """The precision of `beyond`, taken halfway between the expected and the observed response."""
        middle = (self.y + self.w * self.family.mean(self.level)) / 2
        return float(1 / (self.family.level_variance(self.w, middle) + self.variance)) * (self.w > 0)

    def against(self, size: float, variance: float = 0.0) -> float:
        """The evidence that the segment is not at that distance from its expected level."""
        gain = float(self.family.deviance(self.w, self.y, self.w * self.family.mean(self.level + size)))
        return squared_z(gain, self.beyond(size), self.variance + variance) / 2


@dataclass(frozen=True)
class Limits:
    """An incident is back only after `settling` steps. A moderate one is the new normal after `lasting`.

    `least` is the smallest size that matters, and `needed` the evidence for an alert.
    """

    settling: float
    lasting: float
    least: float
    needed: float


@dataclass(eq=False)
class Incident:
    """A change of `size` in one signal, from the step `start`. `owner` is the key whose own it is, if any.

    `share` is the segment's share of the records. An `echo` is a further part of the incident with the same
    id: the same fault in another metric, or the segment that lost what another gained.
    """

    id: str
    owner: str | None
    signal: str
    metric: str
    outcome: str
    direction: str
    conditions: tuple[Condition, ...]
    start: int
    course: Course
    size: float
    evidence: float
    usual: Usual
    share: float
    back: Cusum
    #: The step in which it was last told.
    told: int
    #: The steps for which it must stay back, if it has returned before or is a flood of a few records.
    settling: int = 0
    echo: bool = False
    #: Whether its segment had no records before it.
    is_new: bool = False
    #: Whether it was found as a jump, so that the forecasts had no time to follow it.
    is_jump: bool = False
    #: Whether the records outside its segment were as usual.
    is_alone: bool = True
    #: `news` is the alert that has yet to go out, if any. It is `raised` once one has gone out, and `excused`
    #: if maintenance accounts for its last bad step.
    news: str = ""
    raised: bool = False
    excused: bool = False
    #: The alert's sentence; and the newest step's value and expected value, in the metric's units.
    text: str = ""
    value: float | None = None
    expected: float | None = None
    #: For a total, the metric's units in one of the signal's.
    unit: float = 1.0
    #: The first step that is no longer part of it, and why. A reason without a step takes effect in the next.
    stop: int | None = None
    reason: str = ""

    @property
    def is_open(self) -> bool:
        return self.stop is None

    @property
    def sign(self) -> int:
        """Of the change in its signal."""
        return 1 if self.size > 0 else -1

    @property
    def is_newcomer(self) -> bool:
        """Whether it is the total of a column's new values, such as a shop that has opened."""
        named = [bool(each.values) and not each.negated for each in self.conditions]
        return self.is_new and bool(self.usual.log_shares) and named == [True]

    @property
    def columns(self) -> set[str]:
        return {condition.column for condition in self.conditions}

    @property
    def key(self) -> str:
        """What the cube knows its segment by."""
        return f"{self.metric} {self.conditions}"

    @property
    def name(self) -> str:
        """Its id as users see it. A key may stand before a slash, for ids that are unique only there."""
        return self.id.rpartition("/")[2]

    def follow(self, seen: Observed, number: int, limits: Limits, policy: Policy) -> bool:
        """Take the step `number`, which may stop it. True if it has got much worse, and that is news."""
        sign, large, is_news = self.sign, math.log(policy.large_factor), False
        # Each step of an incident is a further chance for a few good ones by luck.
        needed = policy.recovered + math.log(max(self.back.since - self.start, 1))
        # A change that has turned the other way counts as over too.
        ratio = seen.against(self.size, (policy.variation * self.size) ** 2)
        ratio -= seen.against(0.0) * (sign * seen.beyond(0.0) > 0)
        # A segment that has no records any more, such as a release that was rolled back, does no harm.
        ratio += min(seen.absent, needed / policy.absent_steps)
        score, information = (
            self.back.score + seen.beyond(0.0) * seen.information,
            self.back.information + seen.information,
        )
        self.back = back = Cusum(self.back.since, self.back.evidence + ratio, score, information).floored(
            number + 1
        )
        if back.evidence >= needed:
            if number - back.since + 1 < max(limits.settling, self.settling):
                # The evidence is capped while it waits, so that one bad step can start the wait again.
                self.back = replace(back, evidence=needed)
            elif sign * back.z < policy.evident or sign * back.effect < limits.least:
                self.stop, self.reason = back.since, BACK
            else:
                self.size, self.back = back.effect, Cusum(number + 1)
        elif not back.evidence and seen.w:
            if (
                sign * seen.beyond(self.size) >= large
                and seen.against(self.size + sign * large / 2) >= limits.needed
            ):
                # Whoever has only just been paged is looking already.
                is_news = number - self.told >= policy.steps_to_settle
                self.size, self.told = seen.beyond(0.0), number
            else:
                self.size += policy.size_learning * seen.beyond(self.size)
        is_moderate = abs(self.size) < large or self.is_newcomer
        if number - self.start >= limits.lasting and is_moderate and not self.back.evidence:
            self.stop, self.reason = number + 1, NEW_NORMAL
        return is_news
