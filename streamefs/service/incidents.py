"""Which incidents are open, so that none stays open for want of a resolution."""

import json
from collections.abc import Callable

from streamefs.alerting import resolution
from streamefs.service.connector import Message
from streamefs.service.history import History

OPEN_INCIDENTS = "open incidents"


def incident_of(event: Message) -> str | None:
    """What tells an event's incident from all others in the state folder, if it has one."""
    if not event.get("incident"):
        return None
    return json.dumps([event["monitor"], event.get("key"), event["incident"]])


class OpenIncidents:
    """The newest alert of each open incident."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.alerts: dict[str, Message] = history.mark(OPEN_INCIDENTS, {})

    @property
    def unaccepted(self) -> list[Message]:
        """An accepted incident needs nobody, though it is open until its monitor's next step."""
        return [alert for alert in self.alerts.values() if not alert.get("accepted")]

    def note(self, event: Message) -> None:
        if incident := incident_of(event):
            if event["level"] == "alert":
                self.alerts[incident] = event
            elif event["level"] == "resolved":
                self.alerts.pop(incident, None)

    def resolutions(self, has_ended: Callable[[Message], bool], reason: str) -> list[Message]:
        """A resolved event for each open incident that has ended without one."""
        return [resolution(alert, reason) for alert in self.alerts.values() if has_ended(alert)]

    def missing_from(self, monitor: str, snapshot: Message) -> list[Message]:
        """A resolved event for each open incident that a snapshot no longer lists, or lists as muted.

        Snapshots of arrivals list their own incidents, and judged ones theirs.
        """
        listed = {incident["id"]: incident for incident in snapshot.get("incidents", ())}
        return [
            resolution(alert, "muted" if alert["incident"] in listed else "no longer watched")
            | {name: snapshot[name] for name in ("step", "window")}
            for alert in self.alerts.values()
            if (alert["monitor"], alert.get("key")) == (monitor, snapshot["key"])
            and alert.get("arrivals") == snapshot.get("arrivals")
            and (alert["incident"] not in listed or listed[alert["incident"]].get("muted"))
        ]

    def save(self) -> None:
        self._history.set_mark(OPEN_INCIDENTS, self.alerts)
