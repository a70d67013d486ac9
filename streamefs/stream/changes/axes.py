"""A column as an axis of the cube: each record has one slot on it. Slot 0 is for missing values."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, repeat
from operator import not_

import numpy as np

from streamefs.arrays import Codes, Ints
from streamefs.data.table import Categories, Column, Numbers
from streamefs.kernels.binning import bin_numbers
from streamefs.rules import Condition

_BINS = 8
#: The most slots of one column. Values that find none share the last, which is never tested.
MOST_SLOTS = 16_384
# A column that needs more slots gets this share more than it needs, so that it seldom has to grow.
_SPARE = 1 / 8
# Bins are placed on at most _SAMPLE rows. Runs are measured on _PAIRS pairs of neighbours among the last
# _SAMPLE rows.
_SAMPLE, _PAIRS = 20_000, 2_000


@dataclass(eq=False)
class Axis:
    """A number's slots are its bins, which begin at `cuts`. A category's are its `values`, "" where free."""

    column: str
    cuts: list[float] | None = None
    values: list[str] = field(default_factory=lambda: [""])
    #: By slot, the steps in which its value was first and last seen.
    seen: Ints = field(default_factory=lambda: np.zeros((2, 1), np.int64))
    #: The rows on which the cuts were placed.
    fitted: int = 0
    #: It `wanders` if its values come in runs, as a sensor's do. It `tells_time` if they follow the calendar.
    wanders: bool = False
    tells_time: bool = False
    #: If its values replace each other, as versions do: the steps after a new value for which more turnover
    #: is expected. Otherwise 0.
    turns_for: int = 0

    @classmethod
    def of(cls, name: str, column: Column) -> "Axis":
        if isinstance(column, Categories):
            return cls(name)
        values = column.values[:: len(column.values) // _SAMPLE + 1]
        values = np.sort(values[np.isfinite(values)])
        cuts = np.unique(values[len(values) * np.arange(1, _BINS) // _BINS]) if len(values) else values
        return cls(name, cuts[cuts > values[:1]].tolist() if len(values) else [], fitted=len(values))

    @property
    def size(self) -> int:
        return len(self.values) if self.cuts is None else len(self.cuts) + 2

    @property
    def is_idle(self) -> bool:
        """Whether its values say only when a record came, whatever the metric."""
        return self.tells_time or (self.wanders and self.cuts is not None)

    def is_turning(self, number: int) -> bool:
        return bool(self.turns_for and number - self.seen[0].max() <= self.turns_for)

    @cached_property
    def _slots(self) -> dict[str, int]:
        return {value: slot for slot, value in enumerate(self.values) if value}

    def slots(self, column: Column | None, out: Codes, number: int | None = None) -> bool:
        """Each record's slot. Returns whether all values have one. They count as seen in a step `number`."""
        if isinstance(column, Numbers) and self.cuts is not None:
            bins = np.empty(len(out), np.uint8)
            bin_numbers(column.values, np.array(self.cuts), bins)
            # The byte of a missing value wraps round to 0.
            out[:] = bins + np.uint8(1)
        elif isinstance(column, Categories) and self.cuts is None:
            unknown = (MOST_SLOTS - 1) * (self.size == MOST_SLOTS)
            own = [*map(self._slots.get, column.names, repeat(unknown))]
            slots = np.array([*own, 0], np.int32)
            slots.take(column.codes, out=out, mode="wrap")
            if number is not None:
                self.seen[1, slots] = number
            return unknown not in own
        else:
            out[:] = 0
        return True

    def admit(self, column: Categories, number: int, stale: int) -> list[int]:
        """Give a slot to each new value, the commonest first. Returns those slots.

        The values that were last seen before the step `stale` make room.
        """
        counts = column.counts()
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
        new = [name for k in order if (name := column.names[k]) not in self._slots]
        if len(self._free()) < len(new):
            is_full = self.size == MOST_SLOTS
            gone = np.flatnonzero(self.seen[1, 1 : MOST_SLOTS - 1] < (number if is_full else stale)) + 1
            most = max(len(new), int(_SPARE * self.size)) if is_full else None
            for slot in gone[np.argsort(self.seen[1, gone], kind="stable")][:most].tolist():
                self._slots.pop(self.values[slot], None)
                self.values[slot] = ""
            size = min(int((len(self._slots) + len(new) + 1) * (1 + _SPARE)), MOST_SLOTS)
            self.seen = np.pad(self.seen, [(0, 0), (0, max(size - self.size, 0))])
            self.values += [""] * (size - self.size)
        free = self._free()[: len(new)]
        for slot, name in zip(free, new, strict=False):
            self.values[slot], self._slots[name], self.seen[:, slot] = name, slot, number
        return free

    def _free(self) -> list[int]:
        return [*compress(range(1, MOST_SLOTS - 1), map(not_, self.values[1:]))]

    def condition(self, slot: int, side: int = 0) -> Condition:
        """For a slot; with a `side` of 1 or -1, for a bin and all those above or below it."""
        if not slot:
            return Condition.is_missing(self.column)
        if self.cuts is None:
            return Condition.among(self.column, [self.values[slot]])
        low, high = [None, *self.cuts, None][slot - 1 : slot + 1]
        limits = None if side < 0 else low, None if side > 0 else high
        return (
            Condition.is_present(self.column)
            if limits == (None, None)
            else Condition.interval(self.column, limits)
        )

    def slots_of(self, condition: Condition) -> list[int]:
        """The slots whose records may meet a condition."""
        if condition.ranges and self.cuts is not None:
            (low, high), cuts = condition.ranges[0], np.array(self.cuts)
            first = 0 if low is None else cuts.searchsorted(low, "right")
            return list(range(first + 1, (len(cuts) if high is None else cuts.searchsorted(high)) + 2))
        own = {self._slots.get(value, -1) for value in condition.values} - {-1} if condition.values else {0}
        return [slot for slot in range(1, self.size) if slot not in own] if condition.negated else sorted(own)


def one_for_each_time(times: Ints) -> Ints:
    """Of the last rows. Records of one time have no order, and may be copies of one record."""
    first = max(len(times) - _SAMPLE, 0)
    return first + np.flatnonzero(np.diff(times[first:], prepend=-1 - abs(times[-1])))


def run_correlation(column: Column) -> float:
    """How alike the values of neighbouring records are, from 0 for no more than any two to 1."""
    own = column[~column.missing()]
    count = max(len(own.missing()) - 1, 0)
    firsts = np.arange(0, count, count // _PAIRS + 1)
    first, second, count = own[firsts], own[firsts + 1], len(firsts)
    if isinstance(first, Numbers) and isinstance(second, Numbers):
        # Searching in about the order of the values is several times as fast.
        ordered = first.values[order := first.values.argsort()]
        ranks, later = ordered.searchsorted(ordered), ordered.searchsorted(second.values[order])
        apart, any_two = float(((later - ranks) ** 2).sum()), 2 * float(ranks.var()) if count else 0.0
    else:
        assert isinstance(first, Categories) and isinstance(second, Categories)
        apart = float(np.count_nonzero(first.codes != second.codes))
        any_two = 1 - float(((first.counts() / max(count, 1)) ** 2).sum())
    # Less two standard errors, so that a few records don't seem alike by chance.
    return 1 - apart / count / any_two - 2 / count**0.5 if count > 0 and any_two > 0 else 0.0
