"""One key's snapshots in memory. They are packed, and unpacked only for the keys that a page shows."""

import json
import zlib
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from streamefs.alerting import INFO, level_of
from streamefs.reports.effect import Json

STEPS_KEPT = 2000
#: The steps in the overview's small charts, which every key keeps.
RECENT_STEPS = 60
# The keys of a monitor share this many steps.
_STEPS_IN_ALL = 200_000
# Enough for the small charts of one overview.
_OUTLINES_CACHED = 20_000
_BULK = ("profiles", "notices", "search")


class Step(NamedTuple):
    number: int
    packed: bytes
    #: Its outline, if it speaks of an incident, follows a step that does, or has set records aside.
    notable: Json | None

    @classmethod
    def of(cls, snapshot: Json, before: "Step | None") -> "Step":
        is_notable = (
            snapshot.get("incidents")
            or snapshot.get("set_aside")
            or (before and before.notable and before.notable.get("incidents"))
            or any(level_of(event["kind"]) != INFO for event in snapshot["events"])
        )
        packed = zlib.compress(json.dumps(snapshot).encode(), 1)
        return cls(snapshot["step"], packed, _outline(snapshot) if is_notable else None)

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

    def closed_by(self, closings: Iterable[Json]) -> "Steps":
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
        return self._replace(latest=[*self.latest[:-1], Step.of(snapshot, self.latest[-1])])


@dataclass
class GrowingSteps:
    monitor: str
    is_timed: bool
    latest: deque[Step] = field(default_factory=deque)
    earlier: deque[Step] = field(default_factory=lambda: deque(maxlen=STEPS_KEPT))

    def add(self, snapshot: Json, keys: int) -> None:
        """A step that comes again replaces the old one, and all after it. The monitor has so many `keys`."""
        for steps in (self.latest, self.earlier):
            while steps and steps[-1].number >= snapshot["step"]:
                steps.pop()
        self.latest.append(Step.of(snapshot, self.latest[-1] if self.latest else None))
        while len(self.latest) > min(max(_STEPS_IN_ALL // keys, RECENT_STEPS), STEPS_KEPT):
            if (oldest := self.latest.popleft()).notable:
                self.earlier.append(oldest)

    def frozen(self) -> Steps:
        return Steps([*self.latest], [*self.earlier], self.monitor, self.is_timed)
