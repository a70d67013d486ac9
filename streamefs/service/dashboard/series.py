"""One key's snapshots in memory. They are packed, and unpacked only for the keys that a page shows."""

import json
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from streamefs.alerting import INFO, level_of
from streamefs.reports.effect import Json
from streamefs.reports.wording import position

STEPS_KEPT = 2000
#: The steps in the overview's small charts, which every key keeps.
RECENT_STEPS = 60
# The keys of a monitor share this many steps.
_STEPS_IN_ALL = 200_000
# Enough for the small charts of one overview.
_OUTLINES_CACHED = 20_000
_BULK = ("profiles", "notices", "search", "drift")


class Step(NamedTuple):
    number: int
    packed: bytes
    #: Its outline, if it speaks of an incident, follows a step that does, or has set records aside.
    notable: Json | None
    is_arrivals: bool
    #: Its `told`, as a number.
    told: float | None
    #: Whether it carries a drift table of its monitor's whole stream.
    has_shared_table: bool

    @classmethod
    def of(cls, snapshot: Json, before: "Step | None") -> "Step":
        is_notable = (
            snapshot.get("incidents")
            or snapshot.get("set_aside")
            or (before and before.notable and before.notable.get("incidents"))
            or any(level_of(event["kind"]) != INFO for event in snapshot["events"])
        )
        packed = zlib.compress(json.dumps(snapshot).encode(), 1)
        told, table = snapshot.get("told"), snapshot.get("drift")
        return cls(
            *(snapshot["step"], packed, _outline(snapshot) if is_notable else None),
            is_arrivals=bool(snapshot.get("arrivals")),
            told=None if told is None else position(told),
            has_shared_table=bool(table and table["key"] is None),
        )

    def is_known_at(self, other: "Step | None") -> bool:
        """Whether it had been told by another step, of any key. None is the present."""
        if other is None or self.is_arrivals == other.is_arrivals:
            return other is None or self.number <= other.number
        return (self.told or 0) <= (other.told or 0)

    @property
    def snapshot(self) -> Json:
        return json.loads(zlib.decompress(self.packed))  # type: ignore[no-any-return]

    @property
    def outline(self) -> Json:
        return self.notable or _unpacked_outline(self.packed)


def _outline(snapshot: Json) -> Json:
    """Without its bulk: with only the events of incidents, and of each rule only what it is about."""
    outline = {name: value for name, value in snapshot.items() if name not in _BULK}
    outline["rules"] = [
        {name: rule[name] for name in ("class", "status", "metric") if name in rule}
        for rule in snapshot["rules"]
    ]
    outline["events"] = [event for event in snapshot["events"] if level_of(event["kind"]) != INFO]
    return outline


@lru_cache(_OUTLINES_CACHED)
def _unpacked_outline(packed: bytes) -> Json:
    return _outline(json.loads(zlib.decompress(packed)))


class Steps(NamedTuple):
    """A key's latest steps, and the notable ones before them, which keep its older incidents in view."""

    latest: Sequence[Step]
    earlier: Sequence[Step]
    #: In a file that several monitors share, the name of this key's.
    monitor: str
    #: Whether its monitor's keys share a clock, as they do in windows of time.
    is_timed: bool
    #: Those of its arrivals. Until a step has been judged, they stand in for the judged ones instead.
    arrivals: "Steps | None" = None

    @property
    def kinds(self) -> list["Steps"]:
        """The judged steps, and then those of arrivals."""
        return [self, self.arrivals] if self.arrivals else [self]

    def closed_by(self, closings: Sequence[Json]) -> "Steps":
        """With the events by which a service has closed open incidents, as if its last step had told them."""
        snapshot = dict(self.latest[-1].snapshot)
        for closing in closings:
            for entry in snapshot.get("incidents", ()):
                if entry["id"] == closing["incident"] and not (
                    entry.get("muted") and closing["reason"] == "muted"
                ):
                    told = {name: closing[name] for name in ("incident", "kind", "level", "reason", "text")}
                    snapshot["events"] = [*snapshot["events"], entry | told | {"muted": False}]
                    snapshot["incidents"] = [each for each in snapshot["incidents"] if each is not entry]
        latest = [*self.latest[:-1], Step.of(snapshot, self.latest[-1])]
        return self._replace(latest=latest, arrivals=self.arrivals and self.arrivals.closed_by(closings))


@dataclass
class GrowingSteps:
    monitor: str
    is_timed: bool
    latest: deque[Step] = field(default_factory=deque)
    earlier: deque[Step] = field(default_factory=lambda: deque(maxlen=STEPS_KEPT))
    arrivals: "GrowingSteps | None" = None

    def add(self, snapshot: Json, keys: int) -> None:
        """A step that comes again replaces the old one, and all after it. The monitor has so many `keys`."""
        if snapshot.get("arrivals"):
            self.arrivals = self.arrivals or GrowingSteps(self.monitor, self.is_timed)
            self.arrivals._append(snapshot, keys)
        else:
            self._append(snapshot, keys)

    def _append(self, snapshot: Json, keys: int) -> None:
        for steps in (self.latest, self.earlier):
            while steps and steps[-1].number >= snapshot["step"]:
                steps.pop()
        self.latest.append(Step.of(snapshot, self.latest[-1] if self.latest else None))
        while len(self.latest) > min(max(_STEPS_IN_ALL // keys, RECENT_STEPS), STEPS_KEPT):
            if (oldest := self.latest.popleft()).notable:
                self.earlier.append(oldest)

    def frozen(self) -> Steps:
        arrivals = self.arrivals.frozen() if self.arrivals else None
        if arrivals and not self.latest:
            return arrivals
        return Steps([*self.latest], [*self.earlier], self.monitor, self.is_timed, arrivals)
