"""Snapshots regrouped by incident. All that is said of one comes from its newest record."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from streamefs.alerting import ALERT, INFO, RESOLVED, level_of
from streamefs.reports.effect import Json
from streamefs.reports.keys import ALL_KEYS, arrivals, by_key, judged, newest_shared_step
from streamefs.reports.lives import Change
from streamefs.reports.metric import ShownMetric
from streamefs.reports.wording import brief, last_moment, length, listed, position, step_length, step_of
from streamefs.stream.checkpoint.migrations.snapshots import with_records

_ENDINGS = {
    "back": "back to normal",
    "new normal": "became the new normal",
    "accepted": "accepted as normal",
    "failed": "ended in a failure",
}


class Point(NamedTuple):
    """A segment's metric in the step that ends at `end`, and what was expected of it."""

    end: str | int
    value: float | None
    expected: float | None


class Part(NamedTuple):
    """What an incident did to one metric, in words and as its excess."""

    metric: ShownMetric
    summary: str
    excess: float | None


@dataclass
class Incident:
    """A segment that left its own past, or a monitor that couldn't see."""

    id: str
    #: Its key's judged snapshots, or else those of arrivals; and the first and the last that speak of it.
    snapshots: Sequence[Json]
    first: Json
    last: Json
    #: Its alerts and resolutions.
    changes: list[Change] = field(default_factory=list)
    #: Its alerts, resolutions and entries among the open `incidents`, in order.
    records: list[Json] = field(default_factory=list)
    is_open: bool = False
    spans_keys: bool = False

    @property
    def record(self) -> Json:
        return self.records[-1]

    @property
    def place(self) -> str | None:
        """The name of its key."""
        return ALL_KEYS if self.spans_keys else self.first.get("key")

    @property
    def alerts(self) -> list[Change]:
        return [change for change in self.changes if level_of(change.event["kind"]) == ALERT]

    @property
    def text(self) -> str:
        """Its last alert's."""
        told = [each for each in self.records if level_of(each["kind"]) != RESOLVED]
        return str((told or self.records)[-1]["text"])

    @property
    def is_blindness(self) -> bool:
        return self.record["kind"] in ("silent", "resumed")

    @property
    def is_warning(self) -> bool:
        """Whether it is about an entity that meets a precursor rule, and not about a change."""
        return self.id.startswith("w")

    @property
    def is_change(self) -> bool:
        return not (self.is_blindness or self.is_warning)

    @property
    def is_silent(self) -> bool:
        """Whether its key had no record at all when it was last heard of."""
        if self.record.get("conditions") or self.last.get("latest", {}).get("records", 1):
            return False
        if self.is_change and not (
            self.metric.metric.is_total and self.points and self.points[-1].value == 0
        ):
            return False
        return self.is_change if self.is_open else self.record.get("reason") == "new normal"

    @property
    def muting(self) -> str | None:
        """Why it pages nobody: "muted" or "maintenance"."""
        return (self.record.get("reason") or "muted") if self.record.get("muted") else None

    @property
    def needs_action(self) -> bool:
        return self.is_open and not self.muting

    @property
    def state(self) -> str:
        if self.is_open:
            return (self.muting or "open").capitalize()
        return "Silent" if self.is_silent else "Ended"

    @property
    def segment(self) -> str:
        return brief(self.record)

    @property
    def since(self) -> str | int:
        return self.record["since"]  # type: ignore[no-any-return]

    @property
    def until(self) -> str | int:
        """The end of its last bad step, or of that step's records if the input ends inside it."""
        heard = last_moment(self.last)
        return min(self.record["until"], heard, key=position) if self.is_change else heard

    @property
    def length(self) -> str:
        return length(self.since, self.until)

    @cached_property
    def step(self) -> str:
        """A step in the reader's words, such as "hour"."""
        ends = [point.end for point in self.points]
        return step_length(self.snapshots) or (ends[1:] and step_of(ends[-2], ends[-1])) or "step"

    @cached_property
    def parts(self) -> list[Part]:
        """One for each metric that shows it."""
        return [] if self.is_blindness else [self._part(part) for part in self.record["parts"]]

    def _part(self, part: Json) -> Part:
        metric = ShownMetric.of_part(part, self.last)
        after, before = self._shown(metric, part["after"]), metric.show(part["before"])
        if self.is_warning:
            return Part(
                metric, f"at risk, as it meets a rule that raises the {metric.title} to {after}", None
            )
        if self.record["is_new"]:
            compared = part["before"] is not None and not metric.metric.is_total
            said = f"is {after}{f', against {before} expected' * compared}"
        else:
            said = "fell" if part["direction"] == "down" else "rose"
            said += f" to {after}" * (part["after"] is not None)
            said += f", usually {before}" * (part["before"] is not None)
        return Part(metric, " ".join(filter(None, [metric.title, part.get("segment"), said])), part["excess"])

    def _shown(self, metric: ShownMetric, value: float | None) -> str:
        return metric.show(value) + f" per {self.step}" * metric.metric.is_total

    @property
    def metric(self) -> ShownMetric:
        return self.parts[0].metric

    @property
    def summary(self) -> str:
        """What happened to its first metric, to follow the segment."""
        opening = "silent: " if self.is_silent else "never seen before: " if self.record["is_new"] else ""
        return opening + self.parts[0].summary

    @property
    def now(self) -> str | None:
        """Its first metric in the newest step."""
        value = self.points[-1].value if self.points else None
        return None if value is None else self._shown(self.metric, value)

    @property
    def marks(self) -> str:
        """Such as "after release 1.3"; empty if no mark came shortly before it."""
        return f"after {listed(names)}" if (names := self.record.get("marks")) else ""

    @property
    def ending(self) -> str:
        """How it ended."""
        reason = self.record.get("reason") if level_of(self.record["kind"]) == RESOLVED else None
        if self.is_silent:
            return "still silent, and no longer watched"
        if reason is None or (reason in ("back", "new normal") and not self.is_change):
            return {"muted": "ended while muted", "maintenance": "ended in maintenance"}.get(
                self.muting or "", "ended"
            )
        return _ENDINGS.get(reason, f"closed ({reason})")

    @cached_property
    def points(self) -> list[Point]:
        """Its first metric in the steps before the alert, and in every step since."""
        steps = (
            step
            for record in self.records
            if self.is_change and record["metric"] == self.record["metric"]
            for step in (*record.get("lead_up", ()), *record["steps"])
        )
        points = {step["end"]: Point(step["end"], step["value"], step["expected"]) for step in steps}
        return sorted(points.values(), key=lambda point: position(point.end))


def incidents(snapshots: Sequence[Json], newest: int | None = None) -> list[Incident]:
    """One key's incidents, the open ones first, and then the latest first.

    `newest` is the monitor's `newest_shared_step`. With it, the incidents without a key are those of all.
    """
    return most_urgent_first(
        incident for own in (judged(snapshots), arrivals(snapshots)) for incident in _followed(own, newest)
    )


def _followed(snapshots: Sequence[Json], newest: int | None) -> Iterable[Incident]:
    """From snapshots of one kind, each of which lists all their open incidents."""
    found: dict[str, Incident] = {}
    still_open: set[str] = set()
    for snapshot in with_records(snapshots):
        # A muted incident ends without an event, in the first step that no longer lists it.
        for name in still_open:
            found[name].last = snapshot
        told = [(e["incident"], e) for e in snapshot["events"] if level_of(e["kind"]) != INFO]
        entries = [(entry["id"], entry) for entry in snapshot.get("incidents", ())]
        for name, record in (*told, *entries):
            incident = found.setdefault(name, Incident(name, snapshots, snapshot, snapshot))
            incident.records.append(record)
            incident.last = snapshot
            incident.spans_keys = newest is not None and snapshot.get("key") is None
        still_open = {name for name, _ in entries}
        for name, event in told:
            found[name].changes.append(Change(event, snapshot))
    for name in still_open:
        # Where a key has nothing else to tell, the end of a muted incident has no snapshot either.
        found[name].is_open = not (found[name].muting and snapshots[-1]["step"] < (newest or 0))
    return found.values()


def spanning_keys(snapshots: Sequence[Json]) -> list[Incident]:
    """The incidents of all keys together, from the snapshots of any keys of one monitor."""
    newest = newest_shared_step(snapshots)
    return [] if newest is None else incidents(by_key(snapshots).get(None, []), newest)


def most_urgent_first(some: Iterable[Incident]) -> list[Incident]:
    """The open ones, with the muted ones last, then those that ended; each group the latest first."""

    def urgency(incident: Incident) -> tuple[bool, bool, float]:
        time = incident.since if incident.is_open else incident.until
        return not incident.is_open, not incident.needs_action, -position(time)

    return sorted(some, key=urgency)
