"""The share of a monitor's records that get an outcome, and the alert when it falls."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from streamefs.api.snapshot import Snapshot
from streamefs.arrays import Json
from streamefs.metrics.wording import percent
from streamefs.rules.wording import records
from streamefs.stats.policy import Policy
from streamefs.stream.events import Event

# The usual share is the median of up to _RECALLED steps, and is known after _FEWEST.
_RECALLED, _FEWEST = 28, 2
# With `otherwise` the share is the target's own rate, which may change. Only near silence blames the source.
_NEAR_SILENCE = 10
# A step must be this many of the steps' own standard deviations below the usual.
_UNUSUAL = 5
_MAD_TO_DEVIATION = 1.48


@dataclass
class Arrivals:
    """One key's share of records with an outcome."""

    #: The records that were judged since the last snapshot, and those of them that had an outcome.
    judged: int = 0
    known: int = 0
    step: int = 0
    shares: list[float] = field(default_factory=list)
    #: The same two counts over the steps in a row that were low, how many those are, and when they began.
    low: list[int] = field(default_factory=lambda: [0, 0, 0])
    since: str | int | None = None
    incident: Json | None = None

    def told(
        self, snapshot: Snapshot, start: str | int, otherwise: bool, policy: Policy, steps: int
    ) -> Snapshot:
        """With an alert if the share has fallen. A fall that lasts for so many `steps` is the new normal."""
        judged, known, events = self.judged, self.known, []
        self.judged, self.known, self.step = 0, 0, snapshot.step
        usual = float(np.median(self.shares)) if len(self.shares) >= _FEWEST else 0.0
        # With few records a step, most steps have no outcome of a rare class, and only the mean says more.
        usual = usual or (float(np.mean(self.shares)) if len(self.shares) >= _FEWEST else 0.0)
        limit = usual / (_NEAR_SILENCE if otherwise else policy.metric_factor)
        if not otherwise and usual:
            strays = _MAD_TO_DEVIATION * float(np.median(np.abs(np.array(self.shares) - usual)))
            limit = min(limit, max(usual - _UNUSUAL * strays, usual / _NEAR_SILENCE))
        if judged and known / judged < limit:
            self.since = self.since if self.low[0] else start
            self.low = [self.low[0] + judged, self.low[1] + known, self.low[2] + 1]
            # Tested against a share halfway down, since the usual one is itself an estimate.
            chance = special.bdtr(self.low[1], self.low[0], (usual + limit) / 2)
            if self.incident is None and chance < math.exp(-policy.alert_evidence(None)) / steps:
                events += self._alert(snapshot, usual)
            elif self.low[2] > steps and known:
                events += self._end("new normal", known / judged)
                self.shares, self.low = [known / judged] * _FEWEST, [0, 0, 0]
        elif judged:
            events += self._end("back", known / judged)
            self.shares, self.low = [*self.shares[1 - _RECALLED :], known / judged], [0, 0, 0]
        return replace(
            snapshot,
            outcomes={"judged": judged, "with_outcome": known},
            events=(*snapshot.events, *events),
            incidents=(*snapshot.incidents, *filter(None, [self.incident])),
        )

    def _alert(self, snapshot: Snapshot, usual: float) -> list[Event]:
        # The monitor may already say that it can't see, for want of a target.
        if any(each["kind"] == "silent" for each in snapshot.incidents):
            return []
        judged, known, _ = self.low
        text = (
            f"Outcomes are missing: {percent(known / judged)} of {records(judged)} got one in time, "
            f"usually {percent(usual)}."
        )
        alert = Event("silent", text, incident=f"o{snapshot.step}", since=self.since, reason="outcomes")
        self.incident = alert.listed()
        return [alert]

    def _end(self, reason: str, share: float) -> list[Event]:
        incident, self.incident = self.incident, None
        if incident is None:
            return []
        head = "Outcomes are back" if reason == "back" else "New normal"
        text = f"{head}: {percent(share)} of the records get an outcome in time."
        return [Event("resumed", text, incident=incident["id"], since=incident["since"], reason=reason)]
