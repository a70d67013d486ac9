"""The names of the entities that a window holds only as hashes."""

import numpy as np
import pandas as pd

from streamefs.arrays import Ints, Json
from streamefs.data.encoding import as_category
from streamefs.features.held import KEY, LAST, TIME, Held

_NAME = "name"


class Directory:
    """Keeps a name for at least `memory` after its entity's last record, and at most a few times that."""

    def __init__(self, memory: int) -> None:
        self._memory, self._entries = memory, Held()
        #: Entities that have had an entry `since` a time, and so need no other yet; and those to add to them.
        self._known, self._new, self._since = pd.Index([], dtype="int64"), Held(), -LAST

    def note(self, cells: pd.Series, entities: Ints, times: Ints, now: int) -> None:
        """`now` is the stream's time at the first of these records."""
        if abs(now - self._since) > self._memory:
            self._entries.pop(now - 3 * self._memory)
            self._known, self._new, self._since = self._known[:0], Held(), now
        elif len(self._new) > len(self._known) // 16:
            self._known, self._new = self._known.append(pd.Index(self._new.column(KEY))).unique(), Held()
        # A long table may itself outlast what is known.
        rows = np.flatnonzero((self._known.get_indexer(entities) < 0) | (times > self._since + self._memory))
        rows = rows[~pd.Index(entities[rows]).duplicated(keep="last")]
        if len(rows):
            entries = pd.DataFrame({TIME: times[rows], KEY: entities[rows], _NAME: cells.array[rows]})
            self._entries.add(entries)
            self._new.add(entries)

    def names(self, entities: Ints) -> list[str]:
        entries = self._entries.frame()
        found = entries[entries[KEY].isin(entities)].drop_duplicates(KEY)
        return [name for cell in found.get(_NAME, ()) if (name := as_category(cell))]

    def state(self) -> Json:
        return {"entries": self._entries.state()}

    def restore(self, state: Json) -> None:
        self._entries.restore(state["entries"])
