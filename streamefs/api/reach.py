"""How far back a report goes, so that its memory grows neither with the input nor with the keys."""

from collections import deque
from collections.abc import Iterator

from streamefs.arrays import Json

# All keys that have had no incident share so many snapshots.
_SHARED = 20_000


def steps_for_each(keys: int, most: int) -> int:
    """At least the last two."""
    return min(max(_SHARED // max(keys, 1), 2), most)


class LastSnapshots:
    """Each key's last snapshots: the `most` for a key that has had an incident, and otherwise its share.

    Those of arrivals are counted apart.
    """

    def __init__(self, most: int) -> None:
        self._most, self.count = most, 0
        self._kept: dict[tuple[str | None, bool], deque[tuple[int, Json]]] = {}
        self._troubled: set[str | None] = set()

    def add(self, snapshot: Json) -> None:
        key, self.count = snapshot["key"], self.count + 1
        own = self._kept.setdefault((key, "arrivals" in snapshot), deque())
        own.append((self.count, snapshot))
        if snapshot["incidents"]:
            self._troubled.add(key)
        room = self._most if key in self._troubled else steps_for_each(len(self._kept), self._most)
        while len(own) > room:
            own.popleft()

    def __iter__(self) -> Iterator[Json]:
        """In the order in which they came."""
        return (snapshot for _, snapshot in sorted(each for own in self._kept.values() for each in own))
