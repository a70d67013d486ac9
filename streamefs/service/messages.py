"""What each sink is sent for a snapshot or an alert."""

from collections.abc import Iterator
from typing import Any

from streamefs.service.config import Route

Message = dict[str, Any]


def events_of(monitor: str, snapshot: Message) -> Iterator[Message]:
    """A snapshot's events, each able to stand alone, with an id that is unique in the state folder."""
    rules = {rule["id"]: rule for rule in snapshot["rules"]}
    place = {"monitor": monitor} | {name: snapshot[name] for name in ("key", "step", "window")}
    for event in snapshot["events"]:
        details = {"details": rules[event["rule"]]} if event.get("rule") in rules else {}
        yield event | place | details | {"id": f"{monitor}/{event['id']}"}


def wants(route: Route, event: Message) -> bool:
    """Alerts about the source belong to no monitor, and concern them all."""
    return (
        route.sink.content == "events"
        and (route.events is None or event["kind"] in route.events)
        and (route.monitors is None or event["monitor"] in [*route.monitors, None])
    )


def snapshot_for(route: Route, monitor: str, snapshot: Message, named: bool) -> Message | None:
    """The snapshot as a sink should get it, if at all. `named` adds which monitor made it."""
    if route.sink.content != "snapshots" or monitor not in (route.monitors or [monitor]):
        return None
    if route.events is not None:
        snapshot = snapshot | {"events": [e for e in snapshot["events"] if e["kind"] in route.events]}
        if not snapshot["events"]:
            return None
    return snapshot | {"monitor": monitor} if named else snapshot
