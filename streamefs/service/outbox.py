"""Decides which messages wait for which sink."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from streamefs import Monitor
from streamefs.alerting import ALERT, INFO, resolution
from streamefs.service.config import Config, Route
from streamefs.service.connector import IncidentSink, Message, log
from streamefs.service.history import History
from streamefs.service.incidents import OPEN_INCIDENTS, OpenIncidents, incident_of
from streamefs.service.messages import snapshot_for, wants, with_link
from streamefs.service.pages import Layout, Pages, in_time_order
from streamefs.service.receipts import receipts_mark
from streamefs.stream.checkpoint.migrations.pages import upgraded_marks

#: When the first run began. It is set while that run's old records are being read.
FIRST_RUN = "first run"


def _pages_mark(sink: str) -> str:
    return f"pages of sink {sink}"


class Outbox:
    """Its methods are called in the transaction that stores the results, so that a crash loses neither."""

    def __init__(self, config: Config, history: History, folder_id: str) -> None:
        self._config, self._history, self._folder_id = config, history, folder_id
        self._for_people = [route for route in config.routes if route.sink.for_people]
        self._layouts = {
            name: Layout.of(Monitor(**given).settings) for name, given in config.monitors.items()
        }

    def add_snapshot(self, monitor: str, snapshot: Message) -> None:
        for route in self._config.routes:
            if message := snapshot_for(route, monitor, snapshot, named=len(self._config.monitors) > 1):
                self._history.enqueue(route.name, message)

    def add_events(self, events: list[Message], now: float, unknown: Collection[str]) -> None:
        """`unknown` names the resolutions whose alerts the history lacks."""
        for route in self._config.routes:
            if not route.sink.for_people:
                for event in (event for event in events if wants(route, event)):
                    self._history.enqueue(route.name, with_link(event, self._config.watch_url))
        for route in self._for_people:
            with self._pages(route) as pages:
                for message in self._for(route, pages, events, now, unknown):
                    self._send(route, message)

    def _for(
        self, route: Route, pages: Pages, events: list[Message], now: float, unknown: Collection[str]
    ) -> Iterator[Message]:
        is_history = self._history.mark(FIRST_RUN) is not None
        for event in in_time_order(events):
            is_wanted = wants(route, event) and not (is_history and event["monitor"] is not None)
            if event["level"] == INFO or not incident_of(event):
                yield from [event] * (is_wanted and not isinstance(route.sink, IncidentSink))
            # A page is followed to its end, even if the sink's filters have changed since.
            elif incident_of(event) in pages or (is_wanted and event["level"] == ALERT):
                yield from filter(None, [pages.take(event, now)])
            # After the loss of a history, the receiver may still have it open.
            elif is_wanted and event["id"] in unknown and isinstance(route.sink, IncidentSink):
                yield event

    def add_overdue(
        self, incidents: OpenIncidents, snapshots: Sequence[tuple[str, Message]], now: float
    ) -> None:
        """Tell people of the open incidents that were held back, or that a new sink has yet to hear of."""
        if self._history.mark(FIRST_RUN) is not None:
            return
        watched = [alert for alert in incidents.unaccepted if alert["monitor"] in (None, *self._layouts)]
        for route in self._for_people:
            with self._pages(route) as pages:
                for message in pages.overdue(
                    (each for each in watched if wants(route, each)), snapshots, now
                ):
                    self._send(route, message)

    def with_twins(self, incident: str) -> list[Message]:
        """An open incident's alert, and other monitors' alerts on the same change in volume."""
        alerts, volume_of = OpenIncidents(self._history).alerts, Pages(self._layouts).volume_of
        volume = volume_of(alerts[incident]) if incident in alerts else None
        return [
            alert
            for name, alert in alerts.items()
            if name == incident or (volume and alert["monitor"] and volume_of(alert) == volume)
        ]

    def accept(self, alerts: list[Message]) -> None:
        """Resolve incidents for people, ahead of their monitors' own events."""
        incidents = OpenIncidents(self._history)
        for alert in alerts:
            incidents.note(alert | {"accepted": True})
        incidents.save()
        self._end_pages(incidents, "accepted")

    def _end_pages(self, incidents: OpenIncidents, reason: str) -> None:
        """Resolve each page that has no open incident left."""
        still_open = set(map(incident_of, incidents.unaccepted))
        for route in self._for_people:
            with self._pages(route) as pages:
                ended = [
                    (each, page) for page in pages.open for each in page.members if each not in still_open
                ]
                for member, page in ended:
                    if message := pages.end(member, resolution(page.alert, reason)):
                        self._send(route, message)

    @contextmanager
    def _pages(self, route: Route) -> Iterator[Pages]:
        yield (pages := Pages(self._layouts, self._history.mark(_pages_mark(route.name))))
        self._history.set_mark(_pages_mark(route.name), pages.to_dict())

    def _send(self, route: Route, message: Message) -> None:
        if isinstance(route.sink, IncidentSink) or wants(route, message):
            self._history.enqueue(route.name, self._addressed(route, message))

    def _addressed(self, route: Route, message: Message) -> Message:
        message = with_link(message, self._config.watch_url)
        if not isinstance(route.sink, IncidentSink):
            return message
        # Incident ids start anew in each state folder, and several services may share a receiver.
        digest = hashlib.sha256(f"{self._folder_id}{incident_of(message)}".encode()).hexdigest()[:32]
        return message | {"dedup_key": f"streamefs-{digest}"}

    def open_pages(self, route: Route) -> list[Message]:
        """The last message of each page that is open at a sink. Any thread may ask, in no transaction."""
        pages = Pages(self._layouts, self._history.mark(_pages_mark(route.name)))
        return [self._addressed(route, page.alert) for page in pages.open]

    def backup(self) -> Message:
        """What people would miss if the history were lost."""
        routes = [route for route in self._config.routes if route.sink.content == "events"]
        marks = [FIRST_RUN, OPEN_INCIDENTS, "sinks", *(_pages_mark(route.name) for route in routes)]
        return {
            "marks": {name: self._history.mark(name) for name in marks},
            "waiting": {route.name: self._history.waiting_pages(route.name) for route in routes},
        }

    def restore(self, backup: Message) -> None:
        for name, value in backup.get("marks", {}).items():
            self._history.set_mark(name, value)
        for sink, messages in backup.get("waiting", {}).items():
            # An older copy of the history may hold messages that have been delivered since.
            self._history.empty_outbox(sink)
            for message in messages:
                self._history.enqueue(sink, message)

    def fit_sinks(self) -> None:
        """Follow the changes that were made to the sinks while the service was stopped."""
        incidents = OpenIncidents(self._history)
        chats = {
            route.name: {name: alert for name, alert in incidents.alerts.items() if wants(route, alert)}
            for route in self._for_people
            if not isinstance(route.sink, IncidentSink)
        }
        for name, value in upgraded_marks(self._history.marks(), chats).items():
            self._history.set_mark(name, value)
        self._follow_renames()
        self._warn_of_stranded_pages()
        self._end_pages(incidents, "it ended while this sink was off")
        names = {route.name for route in self._config.routes}
        for name, count in self._history.waiting().items():
            if name not in names:
                log.warning(
                    '%d messages wait for the sink "%s", which the configuration no longer has. '
                    'Give a sink name = "%s" to deliver them.',
                    *(count, name, name),
                )

    def _warn_of_stranded_pages(self) -> None:
        for name, receipts in self._history.marks().items():
            sink = name.removeprefix(receipts_mark(""))
            if sink != name and all(route.name != sink for route in self._config.routes) and receipts["open"]:
                log.warning(
                    'The sink "%s" is gone from the configuration, and has %d incident(s) open. '
                    "Put it back until they end, or resolve them by hand.",
                    *(sink, len(receipts["open"])),
                )

    def _follow_renames(self) -> None:
        """An unnamed sink's name changes with its keys and with its siblings. Its messages move with it."""
        routes = {route.name: route for route in self._config.routes}
        before: dict[str, dict[str, str]] = self._history.mark("sinks", {})
        gone = {name: sink for name, sink in before.items() if name not in routes}
        new = {name: route for name, route in routes.items() if name not in before and not route.named}
        for trait in ("digest", "type"):
            for name, route in list(new.items()):
                value = getattr(route, trait)
                earlier = [old for old, sink in gone.items() if sink[trait] == value]
                if len(earlier) == sum(getattr(other, trait) == value for other in new.values()) == 1:
                    self._move(earlier[0], name)
                    del gone[earlier[0]], new[name]
        unnamed = (route for route in routes.values() if not route.named)
        self._history.set_mark("sinks", {r.name: {"type": r.type, "digest": r.digest} for r in unnamed})

    def _move(self, old: str, new: str) -> None:
        self._history.readdress(old, new)
        for mark in (_pages_mark, receipts_mark):
            self._history.set_mark(mark(new), self._history.mark(mark(old)))
            self._history.set_mark(mark(old), None)
