"""A bounded sample of a monitor's last records, from which a report's period is explained."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamefs.arrays import Array, Floats, Ints
from streamefs.data.calendar import DAY
from streamefs.data.table import Categories, Numbers, Table, concatenate
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import CARRIED, HIDDEN
from streamefs.stream.window.panes import before, times, watchable

#: The most rows of the last periods, for all keys together.
MOST_ROWS = 60_000
#: The most rows of each day before those.
ROWS_A_DAY = 600
# Thinning leaves this share of the rows, so that it is seldom needed.
_THINNED_SHARE = 0.75
# Each step adds a part. More parts than this are joined into one.
_MOST_PARTS = 64
# Older days are joined into parts of about this many rows, each of which a checkpoint then stores once.
_OLDER_PART = 10_000
# If pairing within steps removes less than this share of a stratum's rows, longer steps are used.
_LEAST_REMOVED = 0.05
# Before an amount's name, this names the column with its mean over the records that a row stands for.
_MEAN = HIDDEN + "mean of "


class Arrival(NamedTuple):
    """The records that came in the step `number`."""

    clock: Clock
    number: int
    table: Table


@dataclass(frozen=True)
class Recent:
    """The records from `start` to `end`: times, or for a count window positions among all keys' records.

    Rows before `thinned` may each stand for several records. Each class's count stays exact, and so do the
    sums of `with_mean_amounts`. The `parts` have the last periods, and the `older` ones the days before.
    """

    clock: Clock
    start: int
    end: int
    thinned: int
    parts: tuple[Table, ...]
    older: tuple[Table, ...]

    @classmethod
    def starting(cls, arrival: Arrival) -> "Recent":
        clock, number, table = arrival
        start = clock.end(number - 1) if clock.timed else 0
        if clock.timed and len(table):
            # The first step began before the records did.
            start = max(int(times(table)[0]), start)
        return cls(clock, start, start, start, (), ())

    @property
    def table(self) -> Table:
        return _joined((*self.older, *self.parts), self.start)

    def added(self, arrival: Arrival, key: tuple[str, str] | None, *, partial: bool) -> "Recent":
        """With one more step. Its `key`, a column and a value, becomes a column again."""
        clock, number, table = arrival
        if clock.timed:
            # A late record counts where it arrived, as its own period may have been reported.
            moments = times(table).clip(clock.end(number - 1), clock.end(number) - 1)
            end = int(moments.max()) + 1 if partial and len(table) else clock.end(number)
        else:
            moments, end = self.end + np.arange(len(table)), self.end + len(table)
        columns = dict(watchable(table := table.compact()).columns)
        if key is not None:
            columns[key[0]] = Categories(np.zeros(len(table), np.int32), key[1:])
        part = replace(table, columns=columns, time=moments, entity=None).copy()
        parts = (*self.parts, part) if len(part) else self.parts
        return replace(self, clock=clock, end=max(self.end, end), parts=parts)

    def bounded(self, start: int, last_periods: int) -> "Recent":
        """Without what lies before `start`, and with fewer rows of the days before the `last_periods`."""
        start = max(self.start, start)
        if sum(map(len, self.parts)) <= MOST_ROWS and len(self.parts) <= _MOST_PARTS:
            return replace(self, start=start)
        table, thinned, rng = _joined(self.parts, start), self.thinned, np.random.default_rng(abs(self.end))
        older = [part for part in self.older if times(part)[-1] >= start]
        cut = max(start, last_periods - (last_periods - self.clock.origin) % DAY)
        aged, table = table[: before(table, cut)], table[before(table, cut) :]
        if len(aged):
            days = np.flatnonzero(np.diff((times(aged) - self.clock.origin) // DAY)) + 1
            kept = [self._thinned(aged[a:b], ROWS_A_DAY, rng) for a, b in pairwise([0, *days, len(aged)])]
            thinned = max(thinned, cut) if sum(map(len, kept)) < len(aged) else thinned
            last = [older.pop()] if older and len(older[-1]) < _OLDER_PART else []
            older.append(_joined((*last, *kept), start).copy())
        if len(table) > MOST_ROWS:
            table, thinned = self._thinned(table, _THINNED_SHARE * MOST_ROWS, rng), self.end
        return replace(self, start=start, thinned=thinned, parts=(table.copy(),), older=tuple(older))

    def _thinned(self, table: Table, most: float, rng: np.random.Generator) -> Table:
        """With at most so many rows, unless there are more strata than that."""
        step = min(self.clock.every.size, DAY)
        while (size := len(table)) > most:
            strata = _strata(table)
            table = _paired(table, strata, (times(table) - self.clock.origin) // step, rng)
            if size - len(table) < _LEAST_REMOVED * size / (strata.max() + 1):
                if step > self.end - self.start:
                    break
                step *= 2
        return table


def with_mean_amounts(table: Table) -> Table:
    """Each row with the mean amounts of the records that it stands for, in place of one record's."""
    means = _means(table)
    columns = table.columns | {name: Numbers(means[name]) for name in means.keys() & table.columns.keys()}
    amounts = table.amounts and replace(table.amounts, values=means["values"], bases=means.get("bases"))
    return replace(table, columns=columns, amounts=amounts)


def _joined(parts: tuple[Table, ...], start: int) -> Table:
    table = concatenate(parts)
    table = table[np.argsort(times(table), kind="stable")]
    return table[before(table, start) :].compact()


def _amounts(table: Table) -> dict[str, Floats]:
    """Those of the first target, and the columns that carry the further ones."""
    own = {"values": table.amounts.values, "bases": table.amounts.bases} if table.amounts else {}
    columns = table.columns.items()
    own |= {name: c.values for name, c in columns if name.startswith(CARRIED) and isinstance(c, Numbers)}
    return {name: values for name, values in own.items() if values is not None}


def _means(table: Table) -> dict[str, Floats]:
    means = _amounts(table)
    for name, own in means.items():
        if isinstance(column := table.columns.get(_MEAN + name), Numbers):
            means[name] = np.where(column.missing(), own, column.values)
    return means


def _strata(table: Table) -> Ints:
    """Rows with the same number have the same classes, and lack the same targets."""
    strata = table.y.astype(np.int64)
    for values in _amounts(table).values():
        missing = np.isnan(values)
        is_class = (missing | (values == 0) | (values == 1)).all()
        strata = pd.factorize(3 * strata + np.where(missing, 2, (values == 1) & is_class))[0]
    return np.asarray(strata - strata.min())


def _paired(table: Table, strata: Ints, steps: Ints, rng: np.random.Generator) -> Table:
    """Merge pairs of rows within each step, among the lighter half of the stratum with the most rows.

    One of the two is drawn by its weight, and takes both weights, so that no segment is favoured.
    """
    weight: Array = np.ones(len(table), np.int64) if table.weight is None else table.weight.copy()
    own = strata == np.bincount(strata).argmax()
    rows = np.flatnonzero(own & (weight <= np.median(weight[own])))
    # Like amounts are paired, so that their quantiles hardly change.
    alike = rng.random(len(rows)) if table.amounts is None else table.amounts.values[rows]
    rows = rows[np.lexsort((alike, steps[rows]))]
    steps = steps[rows]
    first = np.flatnonzero(
        (steps[:-1] == steps[1:]) & ((np.arange(len(rows)) - steps.searchsorted(steps)) % 2 == 0)[:-1]
    )
    a, b = rows[first], rows[first + 1]
    both, columns = weight[a] + weight[b], dict(table.columns)
    for name, values in _means(table).items():
        means = values.copy()
        means[a] = means[b] = values[a] + (values[b] - values[a]) * (weight[b] / both)
        columns[_MEAN + name] = Numbers(means)
    keeps_a = rng.random(len(a)) * both < weight[a]
    weight[a], weight[b] = both * keeps_a, both * ~keeps_a
    return replace(table, columns=columns, weight=weight)[weight > 0]
