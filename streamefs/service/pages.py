"""Incidents as people are told of them: one change in volume is one page, however many monitors see it."""

import heapq
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from streamefs.alerting import ALERT, ENDS
from streamefs.data.durations import UNITS, Span
from streamefs.data.target import VOLUME
from streamefs.data.times import instant
from streamefs.service.connector import Message
from streamefs.service.incidents import incident_of

_STOP = json.dumps(["down", []])
# A monitor with long steps tells of a change later than one with short steps. This many are kept for that.
_ENDED_KEPT = 100
_SELECTING = ("column", "ranges", "in", "not_in", "has", "missing")


class Layout(NamedTuple):
    """A monitor's column of keys, and the seconds in its step, which are 0 in a window of records."""

    by: str | None
    step: float

    @classmethod
    def of(cls, settings: Message) -> "Layout":
        every = Span.parse(settings["every"], "every")
        return cls(settings["by"], every.size / UNITS["s"] if every.unit else 0.0)


@dataclass
class Page:
    """`alert` is the last message, under the name of the first incident. `members` are those still open."""

    alert: Message
    members: list[str]
    #: The segment and direction of the change in volume, if it is one.
    volume: str | None = None
    #: All that its incidents show in.
    metrics: list[str] = field(default_factory=list)
    #: When the last message was made, by the machine's clock.
    told: float = 0.0
    #: The stretch that its events have spoken of, in the records' time. A silent source has no such times.
    since: float | None = None
    until: float | None = None


class Pages:
    """What one receiver has open. `stored` is what `to_dict` gave."""

    def __init__(self, layouts: Mapping[str, Layout], stored: Message | None = None) -> None:
        self._layouts = layouts
        self.open = [Page(**page) for page in stored["open"]] if stored else []
        self._ended = [Page(**page) for page in stored["ended"]] if stored else []
        self._by_member = {member: page for page in self.open for member in page.members}

    def to_dict(self) -> Message:
        return {"open": [*map(vars, self.open)], "ended": [*map(vars, self._ended[-_ENDED_KEPT:])]}

    def __contains__(self, incident: str | None) -> bool:
        return incident in self._by_member

    def take(self, event: Message, now: float) -> Message | None:
        """The message for an alert or its end, if people are to get one."""
        if event["level"] != ALERT:
            return self.end(str(incident_of(event)), event)
        if page := self._by_member.get(str(incident_of(event))):
            # One monitor at a time says that it has got worse.
            return self._tell(page, event, now) if page.members[0] == incident_of(event) else None
        return self._begin(event, event.get("until"), now)

    def overdue(
        self, alerts: Iterable[Message], snapshots: Iterable[tuple[str, Message]], now: float
    ) -> list[Message]:
        """The messages for those of some open incidents that have none yet. `snapshots` are the newest."""
        untils = {
            (monitor, snapshot["key"], entry["id"]): entry.get("until")
            for monitor, snapshot in snapshots
            for entry in snapshot.get("incidents", ())
        }
        messages = []
        for alert in alerts:
            until = untils.get((alert["monitor"], alert.get("key"), alert["incident"]), alert.get("until"))
            if incident_of(alert) not in self and (message := self._begin(alert, until, now)):
                messages.append(message)
        return messages

    def end(self, incident: str, resolved: Message) -> Message | None:
        """The message that resolves a page, if this was its last open incident."""
        if (page := self._by_member.pop(incident, None)) is None:
            return None
        page.members.remove(incident)
        _extend(page, resolved)
        if page.members:
            return None
        self.open.remove(page)
        message = _named(resolved, page.alert) | {"kind": ENDS[page.alert["kind"]]}
        if page.volume and page.until is not None:
            page.alert = {}
            self._ended.append(page)
        return message

    def _begin(self, alert: Message, until: Any, now: float) -> Message | None:
        volume, incident = self.volume_of(alert), str(incident_of(alert))
        page = next((page for page in self.open if volume and page.volume == volume), None)
        if page is None and volume and self._was_told(alert, volume, until):
            return None
        is_news = page is None or self._is_later(alert, page)
        if page is None:
            self.open.append(page := Page(alert, [], volume))
        page.members.append(incident)
        page.metrics = sorted({*page.metrics, *_metrics(alert)})
        self._by_member[incident] = page
        return self._tell(page, alert, now) if is_news else None

    def _tell(self, page: Page, alert: Message, now: float) -> Message:
        page.alert, page.told = _named(alert, page.alert), now
        _extend(page, alert)
        return page.alert

    def _is_later(self, alert: Message, page: Page) -> bool:
        """Whether an incident began after a page's last message. A lesser, older fall must not hide it."""
        if alert["monitor"] is None:
            return datetime.fromisoformat(alert["since"]).timestamp() > page.told
        since = seconds(alert["since"])
        if since is None or page.until is None:
            return False
        return since >= page.until + self._layouts[alert["monitor"]].step

    def _was_told(self, alert: Message, volume: str, until: Any) -> bool:
        """Whether an incident's last bad step holds a part of what another monitor's page has covered."""
        if alert["monitor"] is None or (end := seconds(until)) is None:
            return False
        start = end - self._layouts[alert["monitor"]].step
        return any(
            page.volume == volume
            and set(_metrics(alert)) <= set(page.metrics)
            and (page.since is None or page.since < end)
            and (page.until is not None and start < page.until)
            for page in self._ended
        )

    def volume_of(self, alert: Message) -> str | None:
        """The same text for all alerts on one change in volume, and None for any other."""
        if alert["monitor"] is None:
            return _STOP
        part = next((part for part in alert.get("parts", [alert]) if part.get("metric") == VOLUME), None)
        if part is None or alert["monitor"] not in self._layouts:
            return None
        by, key = self._layouts[alert["monitor"]].by, alert.get("key")
        conditions = [*alert["conditions"], *([] if key is None else [{"column": by, "in": [key]}])]
        texts = (json.dumps([each.get(name) for name in _SELECTING]) for each in conditions)
        return json.dumps([part["direction"], sorted(texts)])


def in_time_order(events: Iterable[Message]) -> Iterator[Message]:
    """Several monitors' events merged, each monitor's in its own order, and the service's own last."""

    def time(event: Message) -> float:
        return seconds(event.get("told") or event["window"]["end"]) or 0.0 if "window" in event else math.inf

    by_monitor: dict[str | None, list[Message]] = defaultdict(list)
    for event in events:
        by_monitor[event["monitor"]].append(event)
    return heapq.merge(*by_monitor.values(), key=time)


@lru_cache(maxsize=256)
def seconds(edge: Any) -> float | None:
    """A time in a snapshot, as seconds since 1970. None for a record's position."""
    return instant(edge)[0] / UNITS["s"] if isinstance(edge, str) else None


def _metrics(alert: Message) -> list[str]:
    metrics: list[str] = alert.get("metrics") or [alert.get("metric") or VOLUME]
    return metrics


def _extend(page: Page, event: Message) -> None:
    since = None if event["monitor"] is None else seconds(event["since"])
    until = event.get("record_time") or seconds(event.get("until"))
    page.since = min((time for time in (page.since, since) if time is not None), default=None)
    page.until = max((time for time in (page.until, until) if time is not None), default=None)


def _named(event: Message, first: Message) -> Message:
    """A receiver knows a page by the incident that opened it."""
    names = ("monitor", "key", "incident", "kind")
    return {name: value for name, value in event.items() if name not in names} | {
        name: first[name] for name in names if name in first
    }
