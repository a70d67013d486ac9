"""Prometheus Alertmanager, through its API v2."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import StringConstraints

from streamefs.service import Duration, Headers, IncidentSink, Message, WebAddress
from streamefs_connectors.sinks.posting import post
from streamefs_connectors.sinks.wording import figures, placed_text

_PATH = "/api/v2/alerts"
# An end that lies in Alertmanager's future resolves nothing, and its clock may be behind ours.
_CLOCK_SKEW = timedelta(minutes=1)
# Alertmanager waits 30 s by default before it notifies, and says nothing of an alert that ends sooner.
_TRIAL_MINUTES = 3

_LabelName = Annotated[str, StringConstraints(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")]


@dataclass
class AlertmanagerSink(IncidentSink):
    """Fires an alert for each incident, repeats it while it is open, and ends it."""

    url: WebAddress
    labels: dict[_LabelName, str] = field(default_factory=dict)
    headers: Headers = field(default_factory=dict, repr=False)
    repeat: Duration = timedelta(minutes=1)
    expire: Duration = timedelta(days=2)
    timeout: Duration = timedelta(seconds=10)

    def __post_init__(self) -> None:
        if self.expire < 2 * self.repeat:
            raise ValueError("expire must be at least twice repeat, or alerts would end between two repeats")

    def repeat_interval(self) -> timedelta:
        """Alertmanager keeps its alerts only in memory, so it forgets them when it restarts."""
        return self.repeat

    def send(self, message: Message) -> None:
        # Without an end of our own, Alertmanager would call an outage resolved 5 minutes after we stop.
        self._post(message, self.expire if message["level"] == "alert" else -_CLOCK_SKEW)

    def trial(self, alert: Message, resolution: Message) -> str:
        self._post(alert, timedelta(minutes=_TRIAL_MINUTES))
        return f"fired a trial alert, which ends by itself in {_TRIAL_MINUTES} minutes"

    def _post(self, event: Message, ends_in: timedelta) -> None:
        now = datetime.now(UTC)
        # The labels are the alert's identity, so they are the same for an alert and its resolution.
        own = {
            "alertname": "StreamEFSSpike" if event["kind"] in ("spike", "recovered") else "StreamEFSSilent",
            "monitor": event["monitor"],
            "key": event.get("key"),
            "incident": event["incident"],
            "dedup_key": event["dedup_key"],
        }
        alert = {
            "labels": {"severity": "critical"}
            | self.labels
            | {k: value for k, value in own.items() if value},
            "annotations": {"summary": placed_text(event)}
            | {name: text for name, text in figures(event).items() if name not in own},
            "startsAt": min(now, now + ends_in).isoformat(),
            "endsAt": (now + ends_in).isoformat(),
        }
        if "link" in event:
            alert["generatorURL"] = event["link"]
        post(self.url.rstrip("/").removesuffix(_PATH) + _PATH, [alert], self.headers, self.timeout)
