"""Snapshots regrouped by incident: from its alert, through the steps that it lasted, to its end."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamefs.alerting import ALERT, INFO, RESOLVED, level_of
from streamefs.reports.effect import Json
from streamefs.reports.lives import Change
from streamefs.reports.metric import ShownMetric
from streamefs.reports.wording import brief, last_moment, length, position
from streamefs.stream.checkpoint.migrations.snapshots import upgraded

_BACK = "back to normal"


class Point(NamedTuple):
    """A segment's metric in the step that ends at `end`, and what was expected of it."""

    end: str | int
    value: float | None
    expected: float | None


@dataclass
class Incident:
    """A segment that left its own past, or a monitor that couldn't see."""

    id: str
    #: The first and the last snapshot that speak of it.
    first: Json
    last: Json
    #: Its alerts, its resolution, and the events that followed from it.
    changes: list[Change] = field(default_factory=list)
    #: Its entry among the `incidents` of each snapshot in which it was open.
    entries: list[Change] = field(default_factory=list)
    is_open: bool = False

    @property
    def key(self) -> str | None:
        return self.first.get("key")

    @property
    def alerts(self) -> list[Change]:
        return [change for change in self.changes if level_of(change.event["kind"]) == ALERT]

    @property
    def resolution(self) -> Change | None:
        return next((change for change in self.changes if level_of(change.event["kind"]) == RESOLVED), None)

    @property
    def last_alert(self) -> Json:
        """Its last alert; or its newest entry, if it is muted or its alert was pruned from the history."""
        return (self.alerts or self.entries or self.changes)[-1].event

    @property
    def is_silence(self) -> bool:
        return self.last_alert["kind"] in ("silent", "resumed")

    @property
    def is_warning(self) -> bool:
        """Whether it is about an entity that meets a precursor rule, and not about a change."""
        return self.id.startswith("w")

    @property
    def muted(self) -> bool:
        return bool(self.entries and self.entries[-1].event.get("muted"))

    @property
    def metric(self) -> ShownMetric:
        return ShownMetric.of_event(self.last_alert, self.first)

    @property
    def segment(self) -> str:
        return brief(self.last_alert)

    @property
    def since(self) -> str | int:
        return self.last_alert["since"]  # type: ignore[no-any-return]

    @property
    def until(self) -> str | int:
        """Its end, or how far it is known to have lasted. The step in which it was back is no part of it."""
        is_back = self.entries and not self.is_silence and self.ending == _BACK
        return last_moment(self.entries[-1].snapshot if is_back else self.last)

    @property
    def length(self) -> str:
        return length(self.since, self.until)

    @property
    def alerted(self) -> Point:
        """The metric as its last alert gave it."""
        event = self.last_alert
        return Point(
            self.since, event.get("after", event.get("value")), event.get("before", event.get("expected"))
        )

    @property
    def summary(self) -> str:
        """What happened to the metric, to follow the segment."""
        _, value, usual = self.alerted
        metric = self.metric
        if self.is_warning:
            return f"at risk, as it meets a rule that raises the {metric.title} to {metric.show(value)}"
        verb = "fell" if self.last_alert.get("direction") == "down" else "rose"
        reached = "" if value is None else f" to {metric.show(value)}"
        return f"{metric.title} {verb}{reached}{'' if usual is None else f', usually {metric.show(usual)}'}"

    @property
    def ending(self) -> str:
        """How it ended, to stand before the time."""
        reason = self.resolution and self.resolution.event.get("reason")
        if reason == "failed":
            return "ended in a failure"
        if self.is_silence or self.is_warning or not reason:
            return "ended"
        return "became the new normal" if reason == "new normal" else _BACK

    @property
    def points(self) -> list[Point]:
        """The steps before the alert, those in which it was open, and the one that ended it."""
        lead_up = self.alerts[0].event.get("lead_up", ()) if self.alerts else ()
        points = {step["end"]: Point(step["end"], step["value"], step["expected"]) for step in lead_up}
        for change in (*filter(None, [self.resolution]), *self.entries):
            event, end = change.event, change.snapshot["window"]["end"]
            points[end] = Point(
                end, event.get("value", event.get("after")), event.get("expected", event.get("before"))
            )
        return (
            []
            if self.is_silence or self.is_warning
            else sorted(points.values(), key=lambda point: position(point.end))
        )

    def latest(self, name: str) -> Any:
        """The newest value that an alert, an entry or the resolution gives for a field, such as `excess`."""
        changes = [*self.alerts, *self.entries, *filter(None, [self.resolution])]
        changes.sort(key=lambda change: -change.snapshot["step"])
        return next((change.event[name] for change in changes if change.event.get(name) is not None), None)


def incidents(snapshots: Sequence[Json]) -> list[Incident]:
    """One key's incidents, the open ones first, and then the latest first."""
    found: dict[str, Incident] = {}
    still_open: set[str] = set()
    for snapshot in (upgraded(dict(each)) for each in snapshots):
        # A muted incident ends without an event, in the first step that no longer lists it.
        for name in still_open:
            found[name].last = snapshot
        still_open = {entry["id"] for entry in snapshot.get("incidents", ())}
        for entry in snapshot.get("incidents", ()):
            incident = found.setdefault(entry["id"], Incident(entry["id"], snapshot, snapshot))
            incident.entries.append(Change(entry, snapshot))
        for event in snapshot["events"]:
            name = event.get("incident", "")
            if level_of(event["kind"]) != INFO:
                found.setdefault(name, Incident(name, snapshot, snapshot))
            if name in found:
                found[name].changes.append(Change(event, snapshot))
    for name in still_open:
        found[name].is_open = True
    return most_urgent_first(found.values())


def most_urgent_first(some: Iterable[Incident]) -> list[Incident]:
    """The open ones, with the muted ones last, then those that ended; each group the latest first."""

    def urgency(incident: Incident) -> tuple[bool, bool, float]:
        time = incident.since if incident.is_open else incident.until
        return not incident.is_open, incident.is_open and incident.muted, -position(time)

    return sorted(some, key=urgency)
