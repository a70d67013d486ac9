"""Prometheus Alertmanager, through its API v2."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated
from urllib.parse import urlencode

from pydantic import StringConstraints

from streamefs.service import Duration, Headers, IncidentSink, Message, Status, WebAddress
from streamefs_connectors.sinks.posting import get, post
from streamefs_connectors.sinks.wording import figures, fingerprint, placed_text

_API = "/api/v2"
# An end that lies in Alertmanager's future resolves nothing, and its clock may be behind ours.
_CLOCK_SKEW = timedelta(minutes=1)
# An alert must outlast an outage of the service, or the time until the next single run, which may be a month.
_EXPIRE, _EXPIRE_ONCE = timedelta(days=2), timedelta(days=35)
# Alertmanager tells nobody of an alert that ends within one of these waits. They are its defaults.
_WAITS = {"group_wait": "30s", "group_interval": "5m"}
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}
# A slow route, such as one for a daily digest, must not delay every resolution.
_LONGEST_WAIT = timedelta(minutes=15)
# The time to notify: this many times the wait, and a little more.
_WAIT_FACTOR, _WAIT_MARGIN = 1.2, timedelta(seconds=1)

_LabelName = Annotated[str, StringConstraints(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")]


@dataclass
class AlertmanagerSink(IncidentSink):
    """Fires an alert for each incident, repeats it while it is open, and ends it."""

    url: WebAddress
    labels: dict[_LabelName, str] = field(default_factory=dict)
    headers: Headers = field(default_factory=dict, repr=False)
    repeat: Duration = timedelta(minutes=1)
    expire: Duration | None = None
    timeout: Duration = timedelta(seconds=10)

    def __post_init__(self) -> None:
        if (self.expire or _EXPIRE) < 2 * self.repeat:
            raise ValueError("expire must be at least twice repeat, or alerts would end between two repeats")

    def open(self, status: Callable[[], Status]) -> None:
        self._expire = self.expire or (_EXPIRE_ONCE if status().once else _EXPIRE)
        self._api = self.url.rstrip("/").removesuffix(f"{_API}/alerts") + _API

    def address(self) -> str:
        return fingerprint(repr(sorted(self.labels.items())))

    def repeat_interval(self) -> timedelta:
        """Alertmanager keeps its alerts only in memory, so it forgets them when it restarts."""
        return self.repeat

    def send(self, message: Message) -> None:
        labels, now = self._labels(message), datetime.now(UTC)
        if message["level"] == "alert":
            # Without an end of our own, Alertmanager would call an outage resolved 5 minutes after we stop.
            self._post(message, labels, now + self._expire)
            return
        told = now
        if opened := message.get("opened"):
            told = datetime.fromtimestamp(opened["at"], UTC) + self._time_to_notify()
        # Alertmanager keeps the later of two ends to come, so the alert is ended before it is shortened.
        if told <= now or "resolved_at" not in message:
            self._post(message, labels, now - _CLOCK_SKEW)
        if told > now:
            self._post(message, labels, told)

    def trial(self, alert: Message, resolution: Message) -> str:
        length = self._time_to_notify()
        self._post(alert, self._labels(alert), datetime.now(UTC) + length)
        return f"fired a trial alert, which ends by itself in {length.total_seconds():.0f} s"

    def _time_to_notify(self) -> timedelta:
        """By the waits in Alertmanager's own configuration, which it gives as YAML indented by two."""
        status = get(f"{self._api}/status", self.headers, self.timeout)
        text = status.get("config", {}).get("original", "") if isinstance(status, dict) else ""
        waits = re.findall(rf"^[ -]+(?:{'|'.join(_WAITS)}): (\w+)$", text, re.MULTILINE)
        waits += [default for name, default in _WAITS.items() if f"\n  {name}: " not in text]
        return min(max(map(_duration, waits)), _LONGEST_WAIT) * _WAIT_FACTOR + _WAIT_MARGIN

    def _labels(self, event: Message) -> dict[str, str]:
        """They are the alert's identity, so an incident keeps those that it was opened with."""
        if event.get("opened", {}).get("address") not in (None, self.address()):
            query = urlencode({"filter": f'dedup_key="{event["dedup_key"]}"'})
            if firing := get(f"{self._api}/alerts?{query}", self.headers, self.timeout):
                return dict(firing[0]["labels"])
        own = {
            "alertname": "StreamEFSSpike" if event["kind"] in ("spike", "recovered") else "StreamEFSSilent",
            "monitor": event["monitor"],
            "key": event.get("key"),
            "incident": event["incident"],
            "dedup_key": event["dedup_key"],
        }
        return {"severity": "critical"} | self.labels | {name: value for name, value in own.items() if value}

    def _post(self, event: Message, labels: dict[str, str], end: datetime) -> None:
        alert = {
            "labels": labels,
            "annotations": {"summary": placed_text(event)}
            | {name: text for name, text in figures(event).items() if name not in labels},
            "startsAt": min(datetime.now(UTC), end).isoformat(),
            "endsAt": end.isoformat(),
        }
        if "link" in event:
            alert["generatorURL"] = event["link"]
        post(f"{self._api}/alerts", [alert], self.headers, self.timeout)


def _duration(text: str) -> timedelta:
    """As Prometheus writes it, such as 1m30s."""
    parts = re.findall(rf"(\d+)({'|'.join(_SECONDS)})", text)
    return timedelta(seconds=sum(int(number) * _SECONDS[unit] for number, unit in parts))
