"""How the running service is doing, for the sinks and the heartbeat file."""

import re
import time
from collections import Counter
from typing import Any

from streamefs.rules.wording import says_no_rule
from streamefs.service.config import Config
from streamefs.service.connector import Message, Status, log
from streamefs.service.health import Health
from streamefs.service.heartbeat import ServiceStatus
from streamefs.service.incidents import OpenIncidents
from streamefs.service.state import News, State

Latest = dict[tuple[str, str | None], Message]


class LiveStatus:
    """The main loop updates it, and any thread may read it."""

    def __init__(self, config: Config, state: State, health: Health, once: bool) -> None:
        self._config, self._health, self._once = config, health, once
        self._history, self._checkpoint = state.history, state.checkpoint
        self._turned = time.monotonic()
        self._stored_at: float | None = None
        self._latest = _current(self._stored(arrivals=False))
        self._arrivals = _with_incidents(self._stored(arrivals=True))
        #: By monitor and key, the reasons for having no rule that were logged, each with its classes.
        self._no_rule: dict[tuple[str, str | None], set[tuple[str, str]]] = {
            place: set(map(_no_rule_kind, filter(says_no_rule, snapshot["notices"])))
            for place, snapshot in self._latest.items()
        }

    def _stored(self, arrivals: bool) -> Latest:
        return {
            (name, key): self._history.recent(name, key, step, 1, arrivals=arrivals)[0]
            for name in self._config.monitors
            for key, step in self._history.steps(name, self._history.newest(name), arrivals=arrivals).items()
        }

    def note_turn(self) -> None:
        """The main loop has come round."""
        self._turned = time.monotonic()

    def note_checkpoint(self, news: News) -> None:
        """Keep the newest snapshots, and log the notices that are new."""
        self._stored_at = time.time()
        latest, arrivals = dict(self._latest), dict(self._arrivals)  # Copies, as other threads read them.
        for name, snapshot in news.snapshots:
            if snapshot.get("arrivals"):
                arrivals[name, snapshot["key"]] = snapshot
                continue
            known = set(map(_gist, latest.get((name, snapshot["key"]), {}).get("notices", ())))
            # Not every step searches, so the snapshot before can't tell whether "No rule" was said.
            ruled = {f'"{rule["class"]}"' for rule in snapshot["rules"] if rule["status"] == "confirmed"}
            said = self._no_rule.setdefault((name, snapshot["key"]), set())
            said -= {kind for kind in said if any(each in kind[0] for each in ruled)}
            for notice in snapshot["notices"]:
                if says_no_rule(notice):
                    is_new = _no_rule_kind(notice) not in said
                    said.add(_no_rule_kind(notice))
                else:
                    is_new = _gist(notice) not in known
                if is_new:
                    log.info("%s: %s", name, notice)
            latest[name, snapshot["key"]] = snapshot
        self._latest, self._arrivals = _current(latest), _with_incidents(arrivals)
        self._no_rule = {place: said for place, said in self._no_rule.items() if place in self._latest}

    def service(self) -> ServiceStatus:
        # Read before the outbox, so that an empty outbox is known to include this checkpoint's messages.
        published = self._history.mark("published", 0)
        checkpoint, waiting = self._checkpoint, self._history.waiting()
        now, idle = time.time(), time.monotonic() - self._turned
        stalled = idle > self._config.stall.total_seconds()
        silent = self._silent()
        problems = {"source": "silent"} if checkpoint.silent else {}
        for each in silent:
            key = "" if each["key"] is None else f" [{each['key']}]"
            problems[f"monitor {each['monitor']}{key}"] = each["text"]
        if stalled:
            problems["main loop"] = f"stalled for {idle:.0f} s"
        return ServiceStatus(
            state="stalled" if stalled else "running",
            written=now,
            heartbeat=now - idle,
            once=self._once,
            last_record=checkpoint.heard if any(list(checkpoint.taken.values())) else None,
            source_silent=checkpoint.silent,
            silent=silent,
            problems=problems | self._health.problems(),
            records=checkpoint.records,
            dead_letters=checkpoint.dead_letter_count,
            outbox={route.name: waiting.get(route.name, 0) for route in self._config.routes},
            checkpoint=published,
            oldest=self._history.oldest_waiting(),
        )

    def for_sinks(self) -> Status:
        service, alerts = self.service(), OpenIncidents(self._history).unaccepted
        return Status(
            records=service.records,
            dead_letters=service.dead_letters,
            last_record=service.last_record,
            last_checkpoint=self._stored_at,
            problems=service.problems,
            waiting=service.outbox,
            latest=self._latest,
            arrivals=self._arrivals,
            heartbeat=service.heartbeat,
            monitors=list(self._config.monitors),
            once=self._once,
            open_incidents=Counter((alert["monitor"], alert["kind"]) for alert in alerts),
        )

    def _silent(self) -> list[dict[str, Any]]:
        return [
            {"monitor": monitor, "key": key} | {name: incident[name] for name in ("id", "text", "since")}
            for (monitor, key), snapshot in self._latest.items()
            for incident in snapshot.get("incidents", ())
            if incident["kind"] == "silent" and not incident.get("muted")
        ]


def _with_incidents(latest: Latest) -> Latest:
    return {place: snapshot for place, snapshot in latest.items() if snapshot["incidents"]}


def _current(latest: Latest) -> Latest:
    """Without the keys that have left the window, so that the metrics don't grow as keys turn over."""
    starts: dict[str, Any] = {}
    for (monitor, _), snapshot in sorted(latest.items(), key=lambda item: item[1]["step"]):
        starts[monitor] = snapshot["window"]["start"]

    def has_left(monitor: str, snapshot: Message) -> bool:
        end = snapshot["window"]["end"]  # In a window of records, each key has positions of its own.
        return isinstance(end, str) and end < starts[monitor] and not snapshot.get("incidents")

    return {place: snapshot for place, snapshot in latest.items() if not has_left(place[0], snapshot)}


def _no_rule_kind(notice: str) -> tuple[str, str]:
    """The classes and the reason of a "No rule" notice, without the closest rule and its figures."""
    classes, *rest = re.split(r'(?<=")(?: in \d|: )', notice, maxsplit=1)
    return classes, "".join(rest).rpartition("), but ")[2]


def _gist(notice: str) -> str:
    """A notice up to its first figure. The same remark with other figures at each step is no news."""
    return re.split(r"(?<=\D)\s\d", notice.lstrip("0123456789,"), maxsplit=1)[0]
