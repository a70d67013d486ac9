"""Every threshold by which a monitor decides. docs/model.md derives the promises from them."""

import math
from dataclasses import dataclass

from streamefs.data.calendar import DAY, HOUR


@dataclass(frozen=True)
class Policy:
    """Amounts of evidence are natural logs of likelihood ratios. Factors apply to odds, means or totals."""

    #: Noise confirms or ends under one rule in this many steps, for all keys together.
    steps_per_false_rule: int = 500
    #: Noise raises under one alert in this many steps, or in this many days if that is longer.
    steps_per_needless_alert: int = 1000
    days_per_needless_alert: int = 7
    #: The evidence that drops a candidate: 20 to 1.
    refuted: float = math.log(20)
    #: The evidence that ends an incident: 100 to 1.
    recovered: float = math.log(100)
    #: A segment must stay back this many steps, or an hour if that is less, so that flapping is one incident.
    steps_to_settle: int = 3
    #: The evidence that changes a rule's form, or places the start of a change: 400 to 1.
    decisive: float = math.log(400)
    #: The z-score at which an effect is plainly there, where no search has to be allowed for.
    evident: float = 2.5
    #: How far a rule's effect is taken to vary from step to step, as a share of it, until steps show it.
    variation: float = 0.15
    #: The Jaccard index from which two covers are the same to a reader.
    same_cover: float = 0.8
    #: The least factors that matter: for a rule, unless its miner has a setting for that; and for a change
    #: in a rule's strength, in a metric, and in a total.
    rule_factor: float = 1.25
    strength_factor: float = 1.6
    metric_factor: float = 1.2
    total_factor: float = 1.5
    #: A change by this further factor is much worse. One earlier day excuses no more than this in a metric.
    large_factor: float = 3.0
    #: An incident that costs less than this share of an open one's pages nobody until that one is over.
    minor_share: float = 0.1
    #: The least shift in a column that is drift, in standard deviations of a record.
    drift_size: float = 0.2
    #: The keys that share the error budgets evenly.
    keys: int = 1
    #: Where the target is what follows a record: the microseconds before a failure that all have its class.
    ahead: int = 0

    @property
    def rule_evidence(self) -> float:
        """What a test of one rule must reach in order to spend half a step's budget."""
        return math.log(2 * self.steps_per_false_rule * self.keys)

    def settling_steps(self, step: int | None) -> int:
        return min(self.steps_to_settle, -(-HOUR // step)) if step else 1

    def alert_evidence(self, step: int | None) -> float:
        """Minus the log of a step's budget for needless alerts. A `step` of time is in microseconds."""
        in_days = self.days_per_needless_alert * DAY / step if step else 0
        return math.log(max(self.steps_per_needless_alert, in_days) * self.keys)
