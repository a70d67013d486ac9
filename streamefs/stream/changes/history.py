"""The records of the last steps, which are the past that a step is held against."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.arrays import Floats, Ints
from streamefs.data.counts import Count
from streamefs.data.table import Table, concatenate, even_sample
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import before, times

# As many steps as the window has, within these bounds: a short window too needs a past.
_FEWEST_STEPS, _MOST_STEPS = 24, 48
# The newest steps are kept whole, up to a limit. Older ones keep a share, or at least some rows.
_WHOLE_STEPS, _MOST_ROWS = 3, 100_000
_KEPT_STEPS_WORTH, _FEWEST_ROWS = 4, 1600


@dataclass
class History:
    """Records by the step in which they arrived, so that a segment that is always late never seems to stop.

    The step `numbers[t]` has `sizes[t]` rows of `table`, which are the share `exposures[t]` of a whole step.
    `classes[t]` counts all of its records by class, however few rows are kept.
    """

    table: Table = field(default_factory=lambda: concatenate([]))
    numbers: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    exposures: list[float] = field(default_factory=list)
    classes: list[dict[str, Count]] = field(default_factory=list)

    @property
    def edges(self) -> Ints:
        """The first row of each step, and the end of the last."""
        return np.cumsum([0, *self.sizes])

    def totals(self, name: str) -> Floats:
        """By step: the records that have a class, and twice those that have this one, as a signal's sums."""
        return np.array([[sum(each.values()), *[each.get(name, 0)] * 2] for each in self.classes], np.float64)

    def until(self, number: int) -> "History":
        """Without the steps after one."""
        kept = sum(each <= number for each in self.numbers)
        lists = (each[:kept] for each in (self.numbers, self.sizes, self.exposures, self.classes))
        return History(self.table[: self.edges[kept]].compact(), *lists)  # type: ignore[arg-type]

    def keep(self, columns: Collection[str]) -> None:
        """Forget the other columns."""
        self.table = replace(
            self.table, columns={n: c for n, c in self.table.columns.items() if n in columns}
        )

    def start_from(self, window: Table, stop: int, clock: Clock) -> None:
        """Take a window's steps before the step `stop` as the past, where none has been kept."""
        first = clock.step_of(int(times(window)[0])) if len(window) else stop
        for number in range(max(first, stop - _MOST_STEPS), stop):
            rows = slice(before(window, clock.end(number - 1)), before(window, clock.end(number)))
            if rows.stop > rows.start:
                self.add(number, window[rows].expanded(), clock)

    def add(self, number: int, arrived: Table, clock: Clock) -> None:
        length, exposure = min(max(clock.per_window, _FEWEST_STEPS), _MOST_STEPS), 1.0
        if not self.numbers and len(arrived):
            # The first step began before the records did.
            exposure = min((clock.end(number) - int(times(arrived)[0])) / clock.every.size, 1.0)
        rows = [np.arange(start, stop) for start, stop in zip(self.edges, self.edges[1:], strict=False)]
        if len(rows) >= _WHOLE_STEPS:
            old = rows[-_WHOLE_STEPS]
            count = min(max(_KEPT_STEPS_WORTH * len(old) // length, _FEWEST_ROWS), len(old))
            rows[-_WHOLE_STEPS] = old[even_sample(len(old), count)]
            self.exposures[-_WHOLE_STEPS] *= count / len(old) if len(old) else 1.0
        rows, newest = rows[1 - length :], arrived.thinned(_MOST_ROWS)
        kept = np.concatenate([np.empty(0, np.int64), *rows])
        whole = len(kept) and kept[-1] - kept[0] + 1 == len(kept)
        parts = [self.table[kept[0] : kept[-1] + 1] if whole else self.table[kept], newest]
        self.table = concatenate([part for part in parts if len(part)]).compact()
        self.numbers = [*self.numbers[1 - length :], number]
        self.classes = [*self.classes[1 - length :], arrived.class_totals()]
        self.sizes = [*map(len, rows), len(newest)]
        self.exposures = [
            *self.exposures[1 - length :],
            exposure * (len(newest) / len(arrived) if len(arrived) else 1.0),
        ]
