"""Sums over a closed window, each worked out once for each pane."""

from bisect import bisect_left
from collections.abc import Callable, Hashable

import numpy as np

from streamefs.arrays import Array
from streamefs.data.table import Table, concatenate
from streamefs.stream.window.clock import Clock

_NO_ROWS = np.empty(0)


class PaneSums:
    """A pane's sums are of its records in canonical order, so they don't depend on how those arrived.

    Only the sums that a step asks for are kept for the next.
    """

    def __init__(self) -> None:
        self._window = concatenate([])
        #: Of the panes that have records: their starts, and how many rows each has.
        self._starts: list[int] = []
        self._sizes: list[int] = []
        self._sums: dict[Hashable, Array] = {}
        #: The last step's sums, and which of their panes are as they were.
        self._earlier: dict[Hashable, Array] = {}
        self._kept = slice(0)
        self._panes: dict[int, Table] = {}

    def follow(self, window: Table, clock: Clock, start: int, unchanged_until: int) -> None:
        """Go on to a window from `start`, whose panes before a time are as they were."""
        assert window.time is not None
        gone = bisect_left(self._starts, start)
        self._kept = kept = slice(gone, max(bisect_left(self._starts, unchanged_until), gone))
        self._window, self._starts, self._sizes = window, self._starts[kept], self._sizes[kept]
        self._earlier, self._sums, self._panes, row = self._sums, {}, {}, sum(self._sizes)
        while row < len(window):
            first, after = clock.pane_of(window.time.item(row))
            stop = int(window.time.searchsorted(after))
            self._starts.append(first)
            self._sizes.append(stop - row)
            row = stop

    def place(self, time: int) -> int:
        """Of the first pane from a time on."""
        return bisect_left(self._starts, time)

    def row(self, time: int) -> int:
        """That pane's first."""
        return sum(self._sizes[: self.place(time)])

    def of(self, key: Hashable, count: Callable[[Table], Array]) -> Array:
        """A row for each pane. `key` must say all that `count` depends on, beside a pane's records."""
        if (rows := self._sums.get(key)) is None:
            known = self._earlier.get(key, _NO_ROWS)[self._kept]
            parts = [count(self._pane(k))[None] for k in range(len(known), len(self._starts))]
            parts = [known, *parts] if len(known) else parts
            rows = self._sums[key] = np.concatenate(parts) if parts else count(self._window)[None][:0]
        return rows

    def _pane(self, k: int) -> Table:
        if k not in self._panes:
            start = sum(self._sizes[:k])
            self._panes[k] = self._window[start : start + self._sizes[k]]
        return self._panes[k]
