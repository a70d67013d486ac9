"""What each sink is sent for a snapshot or an event."""

from collections.abc import Iterator
from urllib.parse import quote, urlencode

from streamefs.service.config import Route
from streamefs.service.connector import Message


def events_of(monitor: str, snapshot: Message) -> Iterator[Message]:
    """A snapshot's events, each able to stand alone, with an id that is unique in the state folder."""
    rules = {rule["id"]: rule for rule in snapshot["rules"]}
    shared = ("key", "step", "window", "arrivals")
    place = {"monitor": monitor} | {name: snapshot[name] for name in shared if name in snapshot}
    for event in snapshot["events"]:
        details = {"details": rules[event["rule"]]} if event.get("rule") in rules else {}
        yield event | place | details | {"id": f"{monitor}/{event['id']}"}


def wants(route: Route, event: Message) -> bool:
    """Alerts about the source belong to no monitor, and concern them all."""
    return (
        route.sink.content == "events"
        and _passes(route, event)
        and (route.monitors is None or event["monitor"] in [*route.monitors, None])
    )


def _passes(route: Route, event: Message) -> bool:
    return (route.events is None or event["kind"] in route.events) and (
        route.levels is None or event["level"] in route.levels
    )


def snapshot_for(route: Route, monitor: str, snapshot: Message, named: bool) -> Message | None:
    """The snapshot as a sink should get it, if at all. `named` adds which monitor made it."""
    if route.sink.content != "snapshots" or monitor not in (route.monitors or [monitor]):
        return None
    if route.events is not None or route.levels is not None:
        snapshot = snapshot | {"events": [event for event in snapshot["events"] if _passes(route, event)]}
        if not snapshot["events"]:
            return None
    return snapshot | {"monitor": monitor} if named else snapshot


def with_link(event: Message, watch_url: str | None) -> Message:
    """The event with the address of its incident in Watch, or of the overview if it has no such page."""
    if watch_url is None:
        return event
    if not (event.get("incident") and event["monitor"]):
        return event | {"link": f"{watch_url}/watch"}
    query = {"monitor": event["monitor"], "key": event.get("key"), "id": event["incident"]}
    given = {name: value for name, value in query.items() if value is not None}
    return event | {"link": f"{watch_url}/watch/incident?{urlencode(given, quote_via=quote)}"}
