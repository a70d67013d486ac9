"""An incident in the metric's own units, and in words. The tests work on capped amounts; these are true."""

import math
from dataclasses import dataclass

import numpy as np

from streamefs.arrays import Flags, Floats
from streamefs.data.target import VOLUME
from streamefs.explanation.signals import Signal
from streamefs.rules import Rule
from streamefs.rules.values import metric_of
from streamefs.rules.wording import amount, percent
from streamefs.stream.changes.incidents import BACK, Incident
from streamefs.stream.changes.segments import Segments


@dataclass(frozen=True, eq=False)
class Figures:
    """Of the records in `cover`. Steps are positions in the history, from `first` up to `stop`."""

    segments: Segments
    signal: Signal
    cover: Flags

    @property
    def is_count(self) -> bool:
        """Whether the signal's sums are the metric's own, so that its forecast is the expected value."""
        return not self.signal.measured and self.signal.name != "above"

    def _rows(self, first: int, stop: int | None) -> Flags:
        edges, table = self.segments.edges, self.segments.table
        rows = self.cover & (self.signal.metric == VOLUME or ~table.target.missing())
        rows[: edges[first]] = rows[edges[-1 if stop is None else stop] :] = False
        return rows

    def value(self, first: int, stop: int | None = None) -> float | None:
        """The metric; for a total, in one step."""
        rows, table = self._rows(first, stop), self.segments.table
        if not (self.is_count or self.signal.total):
            return metric_of(table, rows)
        w, y, _ = rows @ self.signal.sums
        y = y if self.is_count else w * (metric_of(table, rows) or 0.0)
        base = self.segments.exposures[first:stop].sum() if self.signal.total else w
        return float(y / base) if base and math.isfinite(y) else None

    def expected(self, means: Floats, first: int) -> Floats:
        """By step, given the forecast `means` of the signal, and that the past ends at `first`."""
        if self.is_count:
            return means
        usual = self.value(0, first)
        if usual is None:
            usual = Figures(self.segments, self.signal, ~self.cover).value(0, first) or 0.0
        return usual * (means / means[:first].mean() if self.signal.total else np.ones(len(means)))

    def weights(self) -> Floats:
        """By step, what its value counts for in a mean over steps."""
        return (
            self.segments.exposures
            if self.signal.total
            else self.segments.by_step(self.signal.sums, self.cover)[:, 0]
        )

    def excess(self, step: int, expected: float) -> float:
        """What one step cost: cases or units more than expected; for a quantile, records above it."""
        rows, amounts, exposure = (
            self._rows(step, step + 1),
            self.segments.table.amounts,
            self.segments.exposures[step],
        )
        value, weights = self.value(step, step + 1), self.signal.sums[rows, 0]
        if value is None or self.signal.total:
            return 0.0 if value is None else value - expected
        if amounts is not None and amounts.function == "quantile":
            return float(weights @ ((amounts.values[rows] > expected) - (1 - amounts.share)) / exposure)
        return float(weights.sum() * (value - expected) / exposure)


def _shown(incident: Incident, value: float | None) -> str:
    is_share = " / " in incident.metric and 0 <= (incident.expected or 0) <= 1
    is_rate = incident.signal.startswith("class ") or is_share
    return percent(value) if is_rate and value is not None else amount(value)


def _claim(incident: Incident, subject: str, value: float | None) -> str:
    """`region is eu → error 26%`, or `error 26% overall`."""
    shown = _shown(incident, value)
    said = f"{shown} records in a step" if incident.metric == VOLUME else f"{subject} {shown}"
    return f"{Rule(incident.conditions, '').brief} → {said}" if incident.conditions else f"{said} overall"


def _cost(incident: Incident) -> str:
    size, more = abs(incident.excess), incident.excess > 0
    if incident.signal.startswith("class ") or incident.signal in ("ratio", VOLUME):
        return (
            f"{size:,.0f} {'more' if more else 'fewer'} {'records' if incident.metric == VOLUME else 'cases'}"
        )
    if incident.metric.startswith(("p", "median")) and incident.signal in ("log", "above"):
        return f"{size:,.0f} {'more' if more else 'fewer'} records above that"
    return f"{amount(size)} {'more' if more else 'less'} in all"


def alert_text(
    incident: Incident,
    subject: str,
    since: str,
    figures: tuple[float | None, float],
    *,
    worse: bool,
    alone: bool,
) -> str:
    """`figures` are the value and the expected one. `alone` says that no other incident is open."""
    head = f"Further {incident.direction}" if worse else incident.direction.title()
    claim, usually = _claim(incident, subject, figures[0]), _shown(incident, figures[1])
    elsewhere = " Elsewhere is as usual." * (alone and bool(incident.conditions))
    return f"{head} since {since}: {claim}, usually {usually} ({_cost(incident)} so far).{elsewhere}"


def recovery_text(incident: Incident, subject: str, since: str) -> str:
    if incident.value is None:
        claim = f"no record meets {Rule(incident.conditions, '').brief} any more"
    else:
        claim = _claim(incident, subject, incident.value)
    if incident.reason == BACK:
        return f"Recovered: {claim}. It was {incident.direction} from {since} ({_cost(incident)})."
    before = _shown(incident, incident.expected)
    return f"New normal: {claim}, and was {before} before {since}. It is no longer held against that."
