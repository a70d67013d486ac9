"""Decides which messages wait for which sink."""

import hashlib
from collections.abc import Collection

from streamefs.service.config import Config, Route
from streamefs.service.connector import IncidentSink, Message, log
from streamefs.service.history import History
from streamefs.service.incidents import OpenIncidents, incident_of
from streamefs.service.messages import snapshot_for, wants, with_link
from streamefs.service.storms import Storms


class Outbox:
    """Its methods are called in the transaction that stores the results, so that a crash loses neither."""

    def __init__(self, config: Config, history: History, folder_id: str) -> None:
        self._config, self._history, self._folder_id = config, history, folder_id

    def add_snapshot(self, monitor: str, snapshot: Message) -> None:
        for route in self._config.routes:
            if message := snapshot_for(route, monitor, snapshot, named=len(self._config.monitors) > 1):
                self._history.enqueue(route.name, message)

    def add_events(self, events: list[Message], opening: Collection[str]) -> None:
        """`opening` are the ids of the events that open an incident."""
        storms = Storms(self._history)
        grouped = list(storms.group(events, opening))
        storms.save()
        for route in self._config.routes:
            offered = grouped if route.sink.group_storms else events
            if isinstance(route.sink, IncidentSink):
                self._add_incidents(route, offered)
                continue
            for event in offered:
                if wants(route, event):
                    self._history.enqueue(route.name, with_link(event, self._config.watch_url))

    def _add_incidents(self, route: Route, events: list[Message]) -> None:
        """A sink gets the resolution of every alert that it got, even if its filters have changed since."""
        told = OpenIncidents(self._history, route.name)
        for event in events:
            incident = incident_of(event)
            if incident and event["level"] != "info" and (wants(route, event) or incident in told.alerts):
                # Incident ids start anew in each state folder, and several services may share a receiver.
                digest = hashlib.sha256(f"{self._folder_id}{incident}".encode()).hexdigest()[:32]
                message = with_link(event, self._config.watch_url) | {"dedup_key": f"streamefs-{digest}"}
                self._history.enqueue(route.name, message)
                told.note(message)
        told.save()

    def fit_sinks(self) -> None:
        """Follow the changes that were made to the sinks while the service was stopped."""
        self._follow_renames()
        still_open, storms = OpenIncidents(self._history).alerts, Storms(self._history)

        def has_ended(alert: Message) -> bool:
            return incident_of(alert) not in still_open and alert["incident"] not in storms

        for route in self._config.routes:
            if isinstance(route.sink, IncidentSink):
                told = OpenIncidents(self._history, route.name)
                self._add_incidents(route, told.resolutions(has_ended, "it ended while this sink was off"))
        names = {route.name for route in self._config.routes}
        for name, count in self._history.waiting().items():
            if name not in names:
                log.warning(
                    '%d messages wait for the sink "%s", which the configuration no longer has. '
                    'Give a sink name = "%s" to deliver them.',
                    *(count, name, name),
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
        source, target = OpenIncidents(self._history, old), OpenIncidents(self._history, new)
        source.alerts, target.alerts = {}, target.alerts | source.alerts
        source.save()
        target.save()
