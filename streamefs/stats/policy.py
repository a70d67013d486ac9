"""The statistical thresholds that the tests share. docs/model.md has the method and its terms."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from streamefs.arrays import Array
from streamefs.data.calendar import DAY, HOUR


@dataclass(frozen=True)
class Policy:
    """Amounts of evidence are natural logs of likelihood ratios. Factors apply to odds, means or totals."""

    #: Noise confirms or ends under one rule in this many steps, for all keys together.
    steps_per_false_rule: int = 500
    #: Noise raises under one alert in this many steps, or in this many days if that is longer.
    steps_per_needless_alert: int = 1000
    days_per_needless_alert: float = 7.0
    #: The evidence that drops a candidate: 20 to 1.
    refuted: float = math.log(20)
    #: The evidence that ends an incident: 100 to 1, times the steps that it has lasted.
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
    #: The whole's change, multiplied up over its steps, must exceed this factor. A step that is longer than
    #: an hour counts once for each hour.
    brief_factor: float = 1.5
    #: A large change. An incident that grows by this factor is told again, and one of this size doesn't
    #: become the new normal. Nor is a rate or mean that moves so far put down to the calendar.
    large_factor: float = 3.0
    #: An incident that costs less than this share of an open one's pages nobody until that one is over.
    minor_share: float = 0.1
    #: The least shift in a column that is drift, in standard deviations of a record.
    drift_size: float = 0.2
    #: The least share of a change that counts as showing it: in the newest step, for example, or in the
    #: records outside a segment.
    part: float = 1 / 3
    #: The least change in a value's share that is drift.
    drift_share: float = 0.05
    #: The population stability index from which a column has shifted, by the usual rule of thumb.
    shifted_psi: float = 0.25
    #: A column has drifted slowly if its average has moved by `creep` standard deviations of its steps, and
    #: by `creep_size` times a record's mean distance from the mean.
    creep: float = 4.0
    creep_size: float = 0.4

    #: Stretches of 1, 2, 4, … steps are tested, up to this many. They overlap, and count as so many tests.
    longest_stretch: int = 16
    stretch_tests: float = 3.0
    #: The share of a signal's error budget that its whole gets, where segments are tested too.
    whole_share: float = 1 / 4
    #: A column, or a pair of columns, gets the share of the budget that it would have among at least so many.
    least_tables: int = 5
    #: That the rest is as usual adds at most this part to a segment's evidence.
    rest_evidence: float = 0.5
    #: The whole's residual must be `tail_factor` times the quantile `tail_share` of its last `tail_steps`
    #: residuals.
    tail_factor: float = 1.8
    tail_share: float = 0.98
    tail_steps: int = 336
    #: That quantile is used once the past is as long as this many of the tested stretch, plus
    #: `longest_stretch`.
    tail_stretches: int = 4
    #: Against that quantile, a fall by more than this factor gets extra weight, of up to this factor.
    deep_fall: float = 2.0
    #: For that weight, a fall must have this many times the evidence for an alert, not allowing for straying.
    deep_evidence: float = 2.0
    #: A change is slow if the longest stretch shows the share `built_up` of it. It is then also compared with
    #: the residuals before the last `creep_steps`, if those fill `creep_stretches` of the longest stretches.
    built_up: float = 0.5
    creep_steps: int = 64
    creep_stretches: float = 1.5
    #: In the CUSUM of the steps on one side of a forecast, a step counts by its z-score over `creep_z`, but
    #: for at most 1, and less `creep_slack`. Once that shows a slow change, the model from before it is kept
    #: for `creep_steps`.
    creep_z: float = 0.5
    creep_slack: float = 0.25
    #: An incident leaves one residual in the whole's past, of at most this many times what an alert needs.
    tail_cap: float = 3.0
    #: The most evidence that one amount gives. Three in a hundred may be extreme, as stalled requests are.
    record_evidence: float = -math.log(0.03)
    #: Up to this many copies of a record count as one, in naming a segment.
    most_copies: float = 20.0
    #: The most conditions in a segment, and segments that are named at once.
    conditions: int = 3
    segments: int = 5
    #: A segment without a cell shows only faintly in its values' cells. So for a cell that has moved by less
    #: than `faint_factor`, the records are searched on this much less evidence.
    faint_factor: float = 2.0
    faint_evidence: float = 3.0
    #: An alert names the marks of so many steps before its start, or of an hour if that is longer.
    mark_steps: int = 2
    #: An incident that returns within this many steps is the same one; within a day, if that is less.
    steps_to_return: int = 12
    #: It must then stay back for this many times as long as it had been.
    relapse_wait: int = 2
    #: A change recurs once it has come so many times in a row with a term of the calendar, or on half of all
    #: its times. A total's fall by `large_factor` may be an outage, and has to come more often.
    recurrences: int = 2
    recurring_stops: int = 7
    #: Two incidents are of one segment if they have this share of their records in common.
    overlap: float = 0.5
    #: The share of some records from which they are most of them.
    most: float = 0.5
    #: An incident's segment must have no records for at least so many steps, if that alone is to end it.
    absent_steps: int = 2
    #: The part of a segment's distance from the rest that must be its own move.
    own_move: float = 0.5
    #: The weight of a further step in an incident's size.
    size_learning: float = 0.25
    #: A column follows the time if neighbouring records are correlated by this much.
    run_correlation: float = 0.3
    #: A value is common if it has this share of the records.
    common: float = 0.01
    #: New values have replaced old ones if what they gained and what those lost are within this factor.
    replaced: float = 0.7
    #: A column's values are then expected to go on replacing each other, until no new one has come for so
    #: long.
    turning_weeks: int = 4

    #: Prior standard deviations, on the scale of the link. A swing is how far the calendar moves the whole:
    #: `total_swing` for a total or a numeric column, and `metric_swing` otherwise. `usual_stray` is how far
    #: the whole's steps stray, which is to vary beyond sampling. Both are multiplied by `segment_part` for a
    #: value, and twice for a pair.
    total_swing: float = 0.5
    metric_swing: float = 0.25
    usual_stray: float = 0.2
    segment_part: float = 0.5
    #: Prior standard deviations, as multiples of the swing: of a year's trend; of the first three waves of a
    #: day and of a year; and of each kind of term.
    trend_prior: float = 1.0
    daily_priors: tuple[float, ...] = (1.0, 0.5, 0.25)
    yearly_priors: tuple[float, ...] = (0.5, 0.25, 0.1)
    term_priors: tuple[tuple[str, float], ...] = (
        ("hour", 0.3),
        ("hour of the week", 0.05),
        ("weekday", 0.2),
        ("weekend", 1.0),
        ("day of the month", 0.03),
        ("edge of the month", 0.4),
        ("month", 0.4),
        ("period", 2.0),
    )
    #: The variance of a new value's level, and of a level of which nothing is known.
    value_doubt: float = 0.25
    wide_doubt: float = 3.0
    #: The least standard deviation of straying. After n steps, the estimate of its variance is multiplied by
    #: 1 + caution / (n + 1).
    least_stray: float = 0.02
    caution: float = 8.0
    #: The log odds that a cell has no calendar effects stay between -cycle_evidence and flat_evidence.
    flat_evidence: float = 10.0
    cycle_evidence: float = 50.0
    #: While those log odds are above `refuted`, one step lowers them by at most this much.
    flat_loss: float = 0.5
    #: The steps for which straying and dispersion are remembered, and the usual mix.
    noise_steps: float = 300.0
    mix_steps: float = 100.0
    #: After n steps, straying is learnt from the step n / delay_part back, but within `longest_stretch`.
    delay_part: int = 4
    #: After n steps, straying and dispersion are remembered for at most first_steps + youth × n steps.
    first_steps: int = 20
    youth: float = 0.5
    #: A step teaches no more than one that lies this many standard deviations out.
    outlier: float = 3.0
    #: In learning, the variance of straying counts `persistence` times, as neighbouring steps stray together.
    #: Each step adds `movement` times that variance to the level's, which may move for good.
    persistence: float = 3.0
    movement: float = 0.002

    #: The keys that share the error budgets evenly.
    keys: int = 1

    @classmethod
    def at(cls, sensitivity: str) -> "Policy":
        """For a tenth, once or ten times the usual number of needless alerts."""
        factor, tail_factor = {"low": (10, 2.4), "normal": (1, cls.tail_factor), "high": (0.1, 1.3)}[
            sensitivity
        ]
        return cls(
            steps_per_needless_alert=round(cls.steps_per_needless_alert * factor),
            days_per_needless_alert=cls.days_per_needless_alert * factor,
            tail_factor=tail_factor,
        )

    def shared_by(self, keys: int) -> "Policy":
        """With error budgets for so many keys, if those are more."""
        return replace(self, keys=keys) if keys > self.keys else self

    def mark_reach(self, step: int) -> int:
        """How long before an incident's start a mark is named, in microseconds."""
        return max(self.mark_steps * step, HOUR)

    @cached_property
    def as_record(self) -> Array:
        """Its numbers, in the form in which kernels read them by name."""
        kinds = [(field.name, field.type) for field in fields(self) if field.type in (float, int)]
        return np.array([tuple(getattr(self, name) for name, _ in kinds)], kinds)

    @property
    def rule_evidence(self) -> float:
        """The evidence at which one test spends half of a step's budget for false rules."""
        return math.log(2 * self.steps_per_false_rule * self.keys)

    @property
    def drift_evidence(self) -> float:
        """The evidence for drift, before a cell's cost. Drift pages nobody, so it has the rules' budget."""
        return self.rule_evidence + math.log(2 * self.stretch_tests)

    def least_size(self, *, total: bool) -> float:
        """The smallest change in a level that matters."""
        return math.log(self.total_factor if total else self.metric_factor)

    def settling_steps(self, step: int | None) -> int:
        return min(self.steps_to_settle, -(-HOUR // step)) if step else 1

    def returning_steps(self, step: int | None) -> int:
        return min(self.steps_to_return, max(DAY // (step or 1), self.steps_to_settle + 1))

    def alert_evidence(self, step: int | None) -> float:
        """Minus the log of a step's budget for needless alerts. A `step` of time is in microseconds."""
        in_days = self.days_per_needless_alert * DAY / step if step else 0
        return math.log(max(self.steps_per_needless_alert, in_days) * self.keys)
