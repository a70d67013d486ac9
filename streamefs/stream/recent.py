"""A bounded sample of a monitor's last records, from which a report's period is explained."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamefs.arrays import Array
from streamefs.data.table import Categories, Table, concatenate
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import before, searchable, times

#: The most rows that are kept, for all keys together.
MOST_ROWS = 60_000
# Thinning leaves this share of them, so that it is seldom needed.
_THINNED_SHARE = 0.75
# Each step adds a part. More parts than this are joined into one.
_MOST_PARTS = 64
# If pairing within steps removes less than this share of a class's rows, longer steps are used.
_LEAST_REMOVED = 0.05


class Arrival(NamedTuple):
    """The records that came in the step `number`."""

    clock: Clock
    number: int
    table: Table


@dataclass(frozen=True)
class Recent:
    """The records from `start` to `end`: times, or for a count window positions among all keys' records.

    Rows before `thinned` may each stand for several records. Each class's count stays exact.
    """

    clock: Clock
    start: int
    end: int
    thinned: int
    parts: tuple[Table, ...]

    @classmethod
    def starting(cls, arrival: Arrival) -> "Recent":
        clock, number, table = arrival
        start = clock.end(number - 1) if clock.timed else 0
        if clock.timed and len(table):
            # The first step began before the records did.
            start = max(int(times(table)[0]), start)
        return cls(clock, start, start, start, ())

    @property
    def table(self) -> Table:
        table = concatenate(self.parts)
        return table[np.argsort(times(table), kind="stable")].compact()

    def added(self, arrival: Arrival, key: tuple[str, str] | None, *, partial: bool) -> "Recent":
        """With one more step. Its `key`, a column and a value, becomes a column again."""
        clock, number, table = arrival
        if clock.timed:
            # A late record counts where it arrived, as its own period may have been reported.
            moments = times(table).clip(clock.end(number - 1), clock.end(number) - 1)
            end = int(moments.max()) + 1 if partial and len(table) else clock.end(number)
        else:
            moments, end = self.end + np.arange(len(table)), self.end + len(table)
        columns = dict(searchable(table).columns)
        if key is not None:
            columns[key[0]] = Categories(np.zeros(len(table), np.int32), key[1:])
        part = replace(table, columns=columns, time=moments, entity=None).labelled().copy()
        grown = replace(self, clock=clock, end=max(self.end, end), parts=(*self.parts, part))
        return grown._bounded() if len(part) else replace(grown, parts=self.parts)

    def since(self, start: int) -> "Recent":
        """Without what is older. Its rows go when the parts are next joined."""
        return replace(self, start=max(self.start, start))

    def _bounded(self) -> "Recent":
        if sum(map(len, self.parts)) <= MOST_ROWS and len(self.parts) <= _MOST_PARTS:
            return self
        table, thinned = self.table, self.thinned
        table = table[before(table, self.start) :]
        if len(table) > MOST_ROWS:
            rng, step, thinned = np.random.default_rng(abs(self.end)), self.clock.every.size, self.end
            while len(table) > _THINNED_SHARE * MOST_ROWS:
                size, table = len(table), _paired(table, self.clock.origin, step, rng)
                step *= 1 if size - len(table) >= _LEAST_REMOVED * size / len(table.classes) else 2
        return replace(self, parts=(table.copy(),), thinned=thinned)


def _paired(table: Table, origin: int, step: int, rng: np.random.Generator) -> Table:
    """Merge pairs of rows within each step, among the lighter half of the class with the most rows.

    One of the two is drawn by its weight, and takes both weights, so that no segment is favoured.
    """
    weight: Array = np.ones(len(table), np.int64) if table.weight is None else table.weight.copy()
    own = table.y == table.target.counts().argmax()
    rows = np.flatnonzero(own & (weight <= np.median(weight[own])))
    steps = (times(table)[rows] - origin) // step
    # Like amounts are paired, so that their sum and their quantiles hardly change.
    order = np.lexsort(
        (rng.random(len(rows)) if table.amounts is None else table.amounts.values[rows], steps)
    )
    rows, steps = rows[order], steps[order]
    first = np.flatnonzero(
        (steps[:-1] == steps[1:]) & ((np.arange(len(rows)) - steps.searchsorted(steps)) % 2 == 0)[:-1]
    )
    a, b = rows[first], rows[first + 1]
    both = weight[a] + weight[b]
    keeps_a = rng.random(len(a)) * both < weight[a]
    weight[a], weight[b] = both * keeps_a, both * ~keeps_a
    return replace(table, weight=weight)[weight > 0]
