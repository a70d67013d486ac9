"""Sums over a closed window, each worked out once for each pane."""

from bisect import bisect_left
from collections.abc import Callable, Hashable

import numpy as np

from streamefs.arrays import Array
from streamefs.data.table import Table, concatenate
from streamefs.stream.window.clock import Clock


class PaneSums:
    """A pane's sums are of its records in canonical order, so they don't depend on how those arrived.

    Only the sums that a step asks for are kept for the next.
    """

    def __init__(self) -> None:
        self._window = concatenate([])
        #: The starts of the panes that have records.
        self._starts: list[int] = []
        self._sums: dict[Hashable, Array] = {}
        self._earlier: dict[Hashable, Array] = {}
        self._panes: dict[int, Table] = {}

    def follow(self, window: Table, clock: Clock, start: int, unchanged_until: int) -> None:
        """Go on to a window from `start`, whose panes before a time are as they were."""
        assert window.time is not None
        gone = bisect_left(self._starts, start)
        kept = max(bisect_left(self._starts, unchanged_until), gone)
        self._earlier = {key: rows[gone:kept] for key, rows in self._sums.items()}
        self._window, self._starts, self._sums, self._panes = window, self._starts[gone:kept], {}, {}
        after = clock.pane_of(self._starts[-1])[1] if self._starts else start
        while (row := window.time.searchsorted(after)) < len(window):
            first, after = clock.pane_of(int(window.time[row]))
            self._starts.append(first)

    def place(self, time: int) -> int:
        """Of the first pane from a time on."""
        return bisect_left(self._starts, time)

    def of(self, key: Hashable, count: Callable[[Table], Array]) -> Array:
        """A row for each pane. `key` must say all that `count` depends on, beside a pane's records."""
        if key not in self._sums:
            known = self._earlier.get(key, np.empty(0))
            rows = [count(self._pane(k))[None] for k in range(len(known), len(self._starts))]
            parts = [known] * bool(len(known)) + rows
            self._sums[key] = np.concatenate(parts) if parts else count(self._window)[None][:0]
        return self._sums[key]

    def _pane(self, k: int) -> Table:
        if k not in self._panes:
            assert self._window.time is not None
            start, *stop = self._window.time.searchsorted(self._starts[k : k + 2]).tolist()
            self._panes[k] = self._window[start : stop[0] if stop else None]
        return self._panes[k]
