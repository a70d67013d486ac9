"""The sequential test: a running log likelihood ratio over normal scores, one score a step."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Cusum:
    """The evidence for one effect over another, and the sums of the steps from `since` that gave it.

    Left to run, `evidence` is Wald's sequential probability ratio test: if the other effect is true, it
    ever reaches x with a chance below exp(-x). Restarted whenever it falls to 0, it is Page's CUSUM.
    """

    since: int
    evidence: float = 0.0
    score: float = 0.0
    information: float = 0.0

    def added(self, effect: float, information: float, favoured: float, other: float) -> "Cusum":
        """After a step that measured `effect`. The two effects compared must not depend on that step."""
        ratio = information * (favoured - other) * (effect - (favoured + other) / 2)
        return Cusum(
            self.since,
            self.evidence + ratio,
            self.score + effect * information,
            self.information + information,
        )

    def floored(self, now: int) -> "Cusum":
        return self if self.evidence > 0 else Cusum(now)

    @property
    def effect(self) -> float:
        return self.score / self.information if self.information else 0.0

    @property
    def z(self) -> float:
        return self.score / math.sqrt(self.information) if self.information else 0.0
