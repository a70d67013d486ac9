"""The kinds of event, their levels, and the shape of an alert as JSON."""

from typing import Any, Literal

Kind = Literal[
    "emerged", "strengthened", "weakened", "changed", "vanished", "drift", "judged",
    "spike", "recovered", "silent", "resumed",
]  # fmt: skip
Level = Literal["alert", "resolved", "info"]
ALERT: Level = "alert"
RESOLVED: Level = "resolved"
INFO: Level = "info"
#: Each kind of alert, with the kind that ends it.
ENDS = {"spike": "recovered", "silent": "resumed"}


def level_of(kind: str) -> Level:
    """`alert` should wake someone, `resolved` ends an alert, and the rest is `info`."""
    return ALERT if kind in ENDS else RESOLVED if kind in ENDS.values() else INFO


def own_event(name: str, kind: Kind, text: str, incident: str, since: str, **more: Any) -> dict[str, Any]:
    """An event of the service itself, which belongs to no monitor."""
    event = {"id": name, "kind": kind, "level": level_of(kind), "monitor": None, "text": text}
    return event | {"incident": incident, "since": since, **more}


def resolution(alert: dict[str, Any], reason: str) -> dict[str, Any]:
    """The event that ends an alert's incident, where no monitor will send one."""
    ending = {"id": f"{alert['id']}-closed", "kind": ENDS[alert["kind"]], "level": RESOLVED}
    undated = {name: value for name, value in alert.items() if name != "told"}
    return undated | ending | {"reason": reason, "text": f"Closed ({reason}): {alert['text']}"}
