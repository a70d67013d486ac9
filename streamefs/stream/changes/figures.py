"""An incident in the metric's own units, and in words. The tests work on signals; these figures are true."""

import math

import numpy as np

from streamefs.arrays import Flags, Json
from streamefs.metrics import Metric
from streamefs.metrics.families import Family
from streamefs.rules import Rule
from streamefs.stream.changes.incidents import BACK, Incident
from streamefs.stream.changes.records import Finding, Records

# An alert shows the figures of this many steps.
_LEAD_UP = 24


class Figures:
    """Of a finding's segment in the steps of some records. A total's are for one step."""

    def __init__(self, records: Records, finding: Finding) -> None:
        watch, metric = records.watch, records.metric
        self.records, self.finding, self.cover = records, finding, finding.cover
        self.metric: Metric = metric
        self.table = watch.counted(metric, records.table).targets()
        self.first = int(records.numbers.searchsorted(finding.start))
        levels = np.array(
            [watch.level(records.s, finding.conditions, finding.usual, n) for n in records.numbers.tolist()]
        )
        means, past = records.family.mean(levels), self.cover & records.calm(finding.start)
        recount = metric.value(self.table, past)
        #: Whether the segment had no record before.
        self.is_new = not past.any()
        #: For a total, the metric's units in one of the signal's.
        self.unit = (
            (recount or 0.0) / total
            if metric.is_total and (total := records.signal.y @ past)
            else records.signal.sign
        )
        if metric.is_total:
            self.expected = self.unit * means * records.exposures
        elif recount is None or (records.signal.is_metric and records.signal.w @ past * means[-1] < 1):
            # Without a past of its own to speak of, it is expected to be like the rest.
            self.expected = np.full(
                len(means),
                means[-1] if records.signal.is_metric else metric.value(self.table, records.past) or 0.0,
            )
        else:
            # What is usual is a recount of the past, unless the calendar says that this time differs.
            move = levels - levels[records.steps[past]].mean()
            differs = abs(move[self.first :].mean()) >= math.log(watch.policy.metric_factor)
            factors = (
                means / records.family.mean(levels - move)
                if records.signal.is_metric
                else np.exp(move * records.signal.sign * np.sign(recount))
            )
            self.expected = recount * (
                factors if differs and not records.signal.name.startswith("above") else np.ones(len(means))
            )

    def _rows(self, first: int, stop: int | None = None) -> Flags:
        steps = self.records.steps
        return self.cover & (steps >= first) & (steps < (stop or len(self.expected)))

    def value_in(self, step: int) -> float | None:
        return self.metric.value(self.table, self._rows(step, step + 1))

    @property
    def value(self) -> float | None:
        """Since the start."""
        value = self.metric.value(self.table, self._rows(self.first))
        return (
            value / (len(self.expected) - self.first) if value is not None and self.metric.is_total else value
        )

    @property
    def usual(self) -> float:
        weights = np.bincount(self.records.steps, self.records.signal.w * self.cover, len(self.expected))[
            self.first :
        ]
        return float(
            np.average(
                self.expected[self.first :],
                weights=None if self.metric.is_total or not weights.any() else weights,
            )
        )

    @property
    def excess(self) -> float:
        steps = range(self.first, len(self.expected))
        return sum(
            self.metric.excess(self.table, self._rows(t, t + 1), float(self.expected[t])) for t in steps
        )

    def has_moved(self, sign: int, factor: float) -> bool:
        """Whether the metric has moved by a factor, and not only the signal that stands for it."""
        # A ratio has no value when its divisor has stopped.
        if (value := self.value) is None:
            return sign > 0
        if sign * (value - (usual := self.usual)) <= 0:
            return False
        low, high = sorted((abs(value), abs(usual)))
        return high >= factor * low or value * usual < 0

    def lead_up(self) -> tuple[Json, ...]:
        clock, numbers = self.records.watch.step.clock, self.records.numbers.tolist()
        return tuple(
            {
                "end": clock.show(clock.end(numbers[t])),
                "value": self.value_in(t),
                "expected": float(self.expected[t]),
            }
            for t in range(len(numbers))[-_LEAD_UP:]
        )

    def onset(self) -> tuple[int, float]:
        """When the change began, within its first step if that is decisive; and its size from then on."""
        records, finding, family = self.records, self.finding, self.records.family
        since, rows = (
            records.watch.step.clock.end(finding.start - 1),
            np.flatnonzero(self._rows(self.first, self.first + 1)),
        )
        if self.metric.is_total or not len(rows) or records.table.time is None:
            return since, finding.size
        w, y, e = (
            each[rows[::-1]].cumsum()[::-1] / finding.usual.dispersion
            for each in (records.signal.w, records.signal.y, records.expected)
        )
        gains = family.deviance(w, y, e) * (finding.size * (y - e) > 0)
        best = int(gains.argmax())
        if gains[best] - gains[0] < records.policy.decisive:
            return since, finding.size
        return int(records.table.time[rows[best]]), max(
            finding.size, float(family.shift(w[best], y[best], e[best])), key=abs
        )


def _claim(incident: Incident, metric: Metric, value: float | None) -> str:
    """`region is eu → error 26%`, or `error 26% overall`."""
    said = metric.claim(value, incident.expected)
    return f"{Rule(incident.conditions, '').brief} → {said}" if incident.conditions else f"{said} overall"


def alert_text(
    incident: Incident,
    metric: Metric,
    family: Family,
    since: str,
    figures: tuple[float | None, float],
    *,
    worse: bool,
    alone: bool,
) -> str:
    """`figures` are the value and the expected one. `alone` says that no other incident is open."""
    head = f"Further {incident.direction}" if worse else incident.direction.title()
    claim, usually = _claim(incident, metric, figures[0]), metric.show(figures[1], incident.expected)
    elsewhere = " Elsewhere is as usual." * (alone and bool(incident.conditions))
    cost = metric.cost(incident.excess, family)
    return f"{head} since {since}: {claim}, usually {usually} ({cost} so far).{elsewhere}"


def recovery_text(incident: Incident, metric: Metric, family: Family, since: str) -> str:
    if incident.value is None:
        claim = f"no record meets {Rule(incident.conditions, '').brief} any more"
    else:
        claim = _claim(incident, metric, incident.value)
    if incident.reason == BACK:
        cost = metric.cost(incident.excess, family)
        return f"Recovered: {claim}. It was {incident.direction} from {since} ({cost})."
    before = metric.show(incident.expected, incident.expected)
    return f"New normal: {claim}, and was {before} before {since}. It is no longer held against that."
