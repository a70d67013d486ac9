"""PagerDuty, through its Events API v2."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from streamefs.service import Duration, IncidentSink, Message, UndeliverableError, WebAddress
from streamefs_connectors.sinks.posting import post
from streamefs_connectors.sinks.wording import figures, fingerprint, place, placed_text, shortened

_LONGEST_SUMMARY = 1024
# Texts come from the records. With each cut to this, an event stays far below PagerDuty's 512 KB.
_LONGEST_DETAIL = 8192


@dataclass
class PagerDutySink(IncidentSink):
    """Triggers an alert for each incident, and resolves it under the same key."""

    routing_key: Annotated[str, Field(min_length=32, max_length=32)] = field(repr=False)
    url: WebAddress = "https://events.pagerduty.com/v2/enqueue"
    severity: Literal["critical", "error", "warning", "info"] = "critical"
    timeout: Duration = timedelta(seconds=10)

    def address(self) -> str:
        return fingerprint(self.routing_key)

    def send(self, message: Message) -> None:
        action = self._trigger(message) if message["level"] == "alert" else {"event_action": "resolve"}
        post(
            self.url,
            {"routing_key": self.routing_key, "dedup_key": message["dedup_key"]} | action,
            {},
            self.timeout,
        )
        # PagerDuty accepts a resolution under another key, and drops it.
        if message["level"] != "alert" and message.get("opened", {}).get("address") not in (
            None,
            self.address(),
        ):
            raise UndeliverableError(
                "routing_key has changed since this incident began, and only the old one can resolve it. "
                f"Resolve the alert with the key {message['dedup_key']} in PagerDuty by hand"
            )

    def _trigger(self, alert: Message) -> Message:
        details = {"text": alert["text"]} | figures(alert)
        payload = {
            "summary": shortened(" ".join(placed_text(alert).split()), _LONGEST_SUMMARY),
            "source": shortened(place(alert) or "StreamEFS", _LONGEST_SUMMARY),
            "severity": self.severity,
            "class": alert["kind"],
            "custom_details": {name: shortened(value, _LONGEST_DETAIL) for name, value in details.items()},
        }
        links = [{"href": alert["link"], "text": "Open in Watch"}] if "link" in alert else []
        return {"event_action": "trigger", "payload": payload, "client": "StreamEFS", "links": links}
