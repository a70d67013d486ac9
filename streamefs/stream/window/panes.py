"""The records that a monitor holds, and their counts, pane by pane."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamefs.amending import amended
from streamefs.arrays import Bits, Ints
from streamefs.data.counts import Count
from streamefs.data.encoding import means_missing
from streamefs.data.table import Categories, Column, Numbers, Table, concatenate, even_sample
from streamefs.kernels.ordering import mix
from streamefs.rules import Rule
from streamefs.rules.model import EARLIEST
from streamefs.stream.window.appender import Appender
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import CARRIED, GROUPS, HIDDEN, REAL_TIME
from streamefs.stream.window.pane_sums import PaneSums
from streamefs.stream.window.tally import Counted, Tally, sums_of

# Records that are counted at a time, so that a column is still in the cache for the next rule.
_BLOCK = 32_768
#: The store keeps the window, or this many steps if they are more.
PAST_STEPS = 32
# A step outside the window keeps about so many rows, which then stand for the others.
_PAST_ROWS = 10_000
# The hidden column in which a late record has the step in which it arrived.
_ARRIVED = HIDDEN + "\1arrived"


class Stretch(NamedTuple):
    """Consecutive rows of a window: the first one's time, the last one's, and how many they are."""

    first: int
    last: int
    rows: int


Stored = dict[Stretch, list[str]]


def times(table: Table) -> Ints:
    assert table.time is not None
    return table.time


def before(table: Table, at: int) -> int:
    """How many records of a table in time order come before a time."""
    return int(times(table).searchsorted(at))


def split(table: Table, start: int, stop: int) -> tuple[Table, Table, Table]:
    """The records before a time, from then up to another, and from that on. They may share its arrays."""
    at = times(table)
    if not _is_in_order(table):
        return table[at < start], table[(at >= start) & (at < stop)], table[at >= stop]
    first, last = before(table, start), before(table, stop)
    return table[:first], table[first:last], table[last:]


def searchable(table: Table) -> Table:
    """Without hidden columns, and those that hold nothing yet but words which may come to mean missing."""
    return amended(table, columns={n: c for n, c in _filled(table).items() if not n.startswith(HIDDEN)})


def watchable(table: Table) -> Table:
    """With the searchable columns, and the hidden ones that the watch for changes reads."""
    carried = {name: column for name, column in table.columns.items() if name.startswith(CARRIED)}
    return amended(table, columns=searchable(table).columns | carried)


def _filled(table: Table) -> dict[str, Column]:
    return {
        name: column
        for name, column in table.columns.items()
        if isinstance(column, Numbers) or not all(map(means_missing, column.names))
    }


def row_hashes(table: Table) -> Bits:
    """A number for each row that follows from its values."""
    amounts = () if table.amounts is None else (table.amounts.values, table.amounts.bases)
    numbers = (Numbers(each) for each in amounts if each is not None)
    kept = (column for name, column in _filled(table).items() if not name.startswith((GROUPS, REAL_TIME)))
    return hashes_of((*kept, table.target, *numbers), len(table))


def hashes_of(columns: Iterable[Column], rows: int) -> Bits:
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        if isinstance(column, Categories):
            mix(hashes, column.codes)
        else:
            # Every NaN and both zeros must hash alike.
            mix(hashes, (np.fmax(column.values, -np.finfo(float).max) + 0.0).view(np.int64))
    return hashes


def canonical(table: Table) -> Table:
    """In time order, with ties in an order that follows from their values and looks random."""
    if not _is_in_order(table):
        table = table[times(table).argsort(kind="stable")]
    at = times(table)
    if not np.count_nonzero(at[1:] == at[:-1]):
        return table
    moments = np.zeros(len(at), np.uint64)
    np.cumsum(at[1:] > at[:-1], out=moments[1:])
    bits = len(table).bit_length()
    # The table keeps its dictionaries, which the steps of one chunk share, so that joining them is cheap.
    return table[(moments << (64 - bits) | row_hashes(table.compact()) >> bits).argsort()]


def _is_in_order(table: Table) -> bool:
    at = times(table)
    return not np.count_nonzero(at[1:] < at[:-1])


def without(table: Table, names: Collection[str]) -> Table:
    """The same table, if it has none of these columns."""
    kept = {name: column for name, column in table.columns.items() if name not in names}
    return table if len(kept) == len(table.columns) else replace(table, columns=kept)


def sampled(table: Table) -> Table:
    """One step's records, of which each may stand for several."""
    if (stride := -(-len(table) // _PAST_ROWS)) <= 1:
        return table
    sample = table[even_sample(len(table), round(len(table) / stride))]
    return replace(
        sample, weight=stride * (np.ones(len(sample), np.int64) if sample.weight is None else sample.weight)
    )


def may_hold_samples(step: Table) -> bool:
    """Whether a step has as many weighted rows as a sample has."""
    return step.weight is not None and len(step) >= _PAST_ROWS // 2


class Window:
    """The last closed window in canonical order, and the records that have arrived since.

    A pane is a stretch within which no step ends and no window starts. Once something is `counted`, each
    keeps a tally, so a record is counted once and eviction is a subtraction. Its tables may have columns and
    categories that don't occur in them, as clearing them of those reads them all.
    """

    def __init__(self, clock: Clock, *, keeps_earlier: bool = True) -> None:
        self.clock, self.keeps_earlier = clock, keeps_earlier
        self.closed = concatenate([])
        #: The records that have left the window within the last `PAST_STEPS` steps, the oldest first.
        self.earlier: list[Table] = []
        #: By the start of their pane.
        self.arrived: dict[int, list[Table]] = {}
        self.panes: dict[int, Tally] = {}
        self.total = Tally()
        self.counted: Counted | None = None
        #: What checkpoints have stored of `closed`: the parts of each stretch that has not changed since.
        self.stored: Stored = {}
        self.sums, self._appender = PaneSums(), Appender()
        #: The rows that have left since the dictionaries were last cleared of what no longer occurs.
        self._left = 0

    def insert(self, table: Table) -> None:
        """Take a copy of some records, in any order."""
        for pane, part in self._by_pane(table):
            part = part.copy()
            parts = self.arrived.setdefault(pane, [])
            parts.append(part)
            # Merging equal sizes keeps the parts few, at a logarithmic cost.
            while len(parts) > 1 and len(parts[-2]) <= len(parts[-1]) < 512:
                parts[-2:] = [concatenate(parts[-2:])]
            self._count(pane, part)

    def restore(self, closed: Table) -> None:
        """Take back a closed window from a checkpoint."""
        self.closed, self.stored, self.sums = closed, {}, PaneSums()
        self.sums.follow(closed, self.clock, EARLIEST, EARLIEST)
        for pane, part in self._by_pane(closed, ordered=True):
            self._count(pane, part)

    def change(self, changed: Callable[[Table], Table]) -> None:
        """Apply a change of columns or classes to all the records, and count them anew."""
        closed, waiting = canonical(changed(self.closed)), changed(self.waiting())
        self.earlier = [changed(table).compact() for table in self.earlier]
        self.arrived, self.panes, self.total = {}, {}, Tally()
        self.restore(closed)
        self.insert(waiting)

    def arriving(self, end: int | None = None) -> Count:
        """How many records have arrived since the last step closed: all, or those before a pane's edge."""
        panes = (parts for pane, parts in self.arrived.items() if end is None or pane < end)
        return sum(part.records for parts in panes for part in parts)

    def _count(self, pane: int, part: Table) -> None:
        if self.counted is None:
            return
        for start in range(0, len(part), _BLOCK):
            tally = Tally.of(part[start : start + _BLOCK] if len(part) > _BLOCK else part, self.counted)
            self.panes.setdefault(pane, Tally()).add(tally)
            self.total.add(tally)

    def _by_pane(self, table: Table, *, ordered: bool = False) -> Iterator[tuple[int, Table]]:
        if not len(table):
            return
        low, high = self.clock.pane_of(int(times(table)[0]))
        ordered = ordered or _is_in_order(table)
        if times(table)[-1] < high if ordered else low <= times(table).min() and times(table).max() < high:
            yield low, table
            return
        if not ordered:
            table = table[times(table).argsort(kind="stable")]
        start = 0
        while start < len(table):
            low, high = self.clock.pane_of(int(times(table)[start]))
            stop = before(table, high)
            yield low, table[start:stop]
            start = stop

    def close(self, start: int, end: int) -> Table:
        """Make `closed` the records from `start` to `end`. Returns those that have joined it."""
        for pane in [pane for pane in self.panes if pane < start]:
            self.total.add(self.panes.pop(pane), -1)
        self.arrived = {pane: parts for pane, parts in self.arrived.items() if pane >= start}
        due = sorted(pane for pane in self.arrived if pane < end)
        number = self.clock.step_of(end - 1)
        first, unchanged_until = before(self.closed, start), due[0] if due else end
        if (
            self.keeps_earlier
            and (oldest := before(self.closed, self.clock.end(number - PAST_STEPS))) < first
        ):
            self.earlier.append(sampled(self.closed[oldest:first]).copy())
        self._left += first
        self.stored = {
            each: parts
            for each, parts in self.stored.items()
            if start <= each.first and each.last < unchanged_until
        }
        # Late records reopen the closed panes that they join.
        reopened = before(self.closed, due[0]) if due else len(self.closed)
        arrived = newest = canonical(concatenate([part for pane in due for part in self.arrived.pop(pane)]))
        if late := before(arrived, self.clock.end(number - 1)):
            marks = Numbers(np.where(np.arange(len(arrived)) < late, number, np.nan))
            newest = replace(arrived, columns=arrived.columns | {_ARRIVED: marks})
        if reopened < len(self.closed):
            newest = canonical(concatenate([self.closed[reopened:], newest]))
        self.closed = self.closed[first:reopened]
        parts = [part for part in (self.closed, amended(newest, columns={**newest.columns})) if len(part)]
        closed = concatenate(parts, consume=True, join=self._appender.join)
        if self._left >= len(closed):
            closed, self._left = closed.compact(), 0
        self.closed = amended(closed, target=closed.target.compact())
        self.sums.follow(self.closed, self.clock, start, unchanged_until)
        self._appender.end_step()
        return arrived

    def forget_earlier(self, number: int, identifiers: Collection[str]) -> None:
        """Let go of the records that the step after `number` has no use for, and of their `identifiers`."""
        oldest = self.clock.end(number + 1 - PAST_STEPS)
        self.earlier = [without(table, identifiers) for table in self.earlier if times(table)[-1] >= oldest]

    def past(self, number: int, steps: int, *, whole: int) -> tuple[Table, Ints]:
        """The records of some steps up to `number`, by the step in which they arrived; and each one's step.

        Only the last steps are sure to be `whole`, and not samples.
        """
        clock, parts = self.clock, []
        for table in (*self.earlier, self.closed):
            start = before(table, clock.end(number - steps))
            while start < len(table) and (own := clock.step_of(int(times(table)[start]))) <= number:
                part = table[start : (start := before(table, clock.end(own)))]
                parts.append((own, part if own > number - whole else sampled(part)))
        table = concatenate([part for _, part in parts])
        numbers = np.repeat(np.array([own for own, _ in parts], np.int64), [len(part) for _, part in parts])
        if isinstance(marks := table.columns.get(_ARRIVED), Numbers):
            numbers = np.fmax(numbers, marks.values).astype(np.int64)
            order = numbers.argsort(kind="stable")[: np.count_nonzero(numbers <= number)]
            table, numbers = table[order], numbers[order]
        return watchable(table.compact()), numbers

    def class_totals(self) -> dict[str, Count]:
        """Of all its records, closed or not."""
        return concatenate([self.closed.targets(), self.waiting().targets()]).class_totals()

    def closed_since(self, start: int) -> Table:
        return self.closed[before(self.closed, start) :]

    def on_time_in(self, number: int) -> Table:
        """A closed step's records, without those that came late."""
        table = self.closed[
            before(self.closed, self.clock.end(number - 1)) : before(self.closed, self.clock.end(number))
        ]
        return table[marks.missing()] if (marks := table.columns.get(_ARRIVED)) else table

    def track(self, counted: Counted) -> None:
        """Count these from now on. Only what is new, or has a new definition, is recounted."""
        old, self.counted = self.counted, counted
        if old is None:
            for pane, part in self._parts():
                self._count(pane, part)
            return
        moved = {name: new for name, new in counted.partitions.items() if old.partitions.get(name) != new}
        old_rules, rules = set(old.rules), set(counted.rules)
        added = rules - old_rules
        gone: set[str | Rule] = {
            *moved,
            *(old.partitions.keys() - counted.partitions.keys()),
            *(old_rules - rules),
        }
        for tally in (self.total, *self.panes.values()) if gone else ():
            tally.forget(gone)
        for pane, part in self._parts() if moved or added else ():
            tally = Tally(sums=sums_of(part, moved, added))
            self.panes[pane].add(tally)
            self.total.add(tally)

    def _parts(self) -> Iterator[tuple[int, Table]]:
        yield from self._by_pane(self.closed, ordered=True)
        for pane, parts in self.arrived.items():
            yield from ((pane, part) for part in parts)

    def waiting(self) -> Table:
        """The records that have arrived since the last step closed."""
        return concatenate([part for pane in sorted(self.arrived) for part in self.arrived[pane]])

    def counts_since(self, start: int) -> Tally:
        """The counts of all records from a time, which needn't be a pane's edge."""
        assert self.counted is not None
        cut = self.clock.pane_of(start)[0]
        parts = [self.closed[before(self.closed, cut) : before(self.closed, start)]]
        parts += [part[times(part) < start] for part in self.arrived.get(cut, [])]
        expired = [tally for pane, tally in self.panes.items() if pane < cut]
        return _less(self.total, [*expired, *(Tally.of(part, self.counted) for part in parts)])


def _less(total: Tally, parts: Iterable[Tally]) -> Tally:
    rest = Tally()
    rest.add(total)
    for part in parts:
        rest.add(part, -1)
    return rest
