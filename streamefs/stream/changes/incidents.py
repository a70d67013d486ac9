"""An incident: a change from when it is found until the segment is back, or it is the new normal."""

import math
from dataclasses import dataclass, replace

from streamefs.metrics.families import Family
from streamefs.rules import Condition
from streamefs.stats.forecast import gain_over_uncertain_level
from streamefs.stats.policy import Policy
from streamefs.stats.sequential import Cusum
from streamefs.stream.changes.baselines import Usual

BACK, NEW_NORMAL, WORSE = "back", "new normal", "worse"
# The weight of a further step in the estimate of an incident's size.
_LEARNING = 0.25


@dataclass(frozen=True)
class Reading:
    """A segment in one step: its sums, and the level that is expected of it, give or take a variance.

    `absent` is how many records it would usually have had, if it has none.
    """

    family: Family
    w: float
    y: float
    level: float
    dispersion: float
    variance: float
    absent: float = 0.0

    @property
    def size(self) -> float:
        return float(self.family.shift(self.w, self.y, self.w * self.family.mean(self.level)))

    @property
    def information(self) -> float:
        """Of `size`, halfway between what was expected and what was seen."""
        middle = (self.y + self.w * self.family.mean(self.level)) / 2
        return float(1 / (self.dispersion * self.family.level_variance(self.w, middle) + self.variance)) * (
            self.w > 0
        )

    def against(self, size: float, variance: float = 0.0) -> float:
        """The evidence that the segment is not at that distance from its expected level."""
        return gain_over_uncertain_level(
            self.family, self.w, self.y, self.level + size, self.dispersion, self.variance + variance
        )


@dataclass(eq=False)
class Incident:
    """A change of `size` in one signal, from the step `start` and the time `since`.

    `told` is the size that users were told. The records that meet any of `excluded` belong to other
    incidents. `share` is the segment's share of the records. An `echo` is another part of the change
    with the same id, such as the segment that lost what another gained, and is not told.
    """

    id: str
    signal: str
    metric: str
    outcome: str
    direction: str
    conditions: tuple[Condition, ...]
    start: int
    since: int
    size: float
    told: float
    usual: Usual
    share: float
    back: Cusum
    excluded: tuple[tuple[Condition, ...], ...] = ()
    echo: bool = False
    #: The alert's sentence, and in the metric's units: the newest step's figures, and the cost so far.
    text: str = ""
    value: float | None = None
    expected: float | None = None
    excess: float = 0.0
    #: The first step that is no longer part of it, and why.
    stop: int | None = None
    reason: str = ""

    @property
    def is_open(self) -> bool:
        return self.stop is None

    def follow(
        self,
        reading: Reading,
        number: int,
        lasted: bool,
        settling: int,
        least: float,
        needed: float,
        policy: Policy,
    ) -> str:
        """Take the step `number`. Returns BACK, NEW_NORMAL or WORSE if that is news, or else nothing.

        A segment is back only after `settling` steps. The change can be the new normal once it has `lasted`.
        """
        sign, varying = math.copysign(1, self.size), (policy.variation * self.size) ** 2
        # A segment that has no records any more, such as a release that was rolled back, does no harm.
        ratio = (
            reading.against(self.size, varying)
            - reading.against(0.0)
            + min(reading.absent, policy.recovered / 2)
        )
        back = self.back
        score, information = (
            back.score + reading.size * reading.information,
            back.information + reading.information,
        )
        self.back = back = Cusum(back.since, back.evidence + ratio, score, information).floored(number + 1)
        if back.evidence >= policy.recovered and number - back.since + 1 < settling:
            # No surer than it need be, so that one relapse starts the wait again.
            self.back = replace(back, evidence=policy.recovered)
        elif back.evidence >= policy.recovered:
            if sign * back.z < policy.evident or sign * back.effect < least:
                self.stop, self.reason = back.since, BACK
                return BACK
            self.size, self.back = back.effect, Cusum(number + 1)
        elif not back.evidence and reading.w:
            self.size += _LEARNING * replace(reading, level=reading.level + self.size).size

        worse = sign * math.log(policy.large_factor)
        if (
            sign * (reading.size - self.told - worse) >= 0
            and reading.against(self.told + worse / 2) >= needed
        ):
            self.size = self.told = reading.size
            return WORSE
        if lasted and not back.evidence:
            self.stop, self.reason = number + 1, NEW_NORMAL
            return NEW_NORMAL
        return ""
