"""Two periods in steps, with the weights that make the one before like the one after."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from streamefs.arrays import Floats, Ints, Json
from streamefs.data.calendar import DAY, HOUR
from streamefs.data.counts import as_count
from streamefs.data.table import Table
from streamefs.explanation.calendar import MINUTE, SECOND, Calendar, Period, Slots
from streamefs.explanation.cycles import Cycle, cycle_of, slot_sums
from streamefs.explanation.sides import Likeness
from streamefs.metrics import Metric

#: About the most steps in the two periods together.
_STEPS = 60
# Lengths that differ by more than this share are never taken for equal.
_NEARLY_EQUAL = 0.02
# A step is partial if its period has cut it to less than this share of its length, as no short month does.
_WHOLE = 0.9


@dataclass(frozen=True, eq=False)
class Steps:
    """The rows of `table` before `split` lie in the first of the `periods`, and the others in the second.

    If `as_they_are`, neither period's total is scaled.
    """

    calendar: Calendar
    table: Table
    metric: Metric
    split: int
    periods: tuple[Period, Period]
    as_they_are: bool = False

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        return self.calendar.lengths(self.periods, _STEPS)

    @cached_property
    def _slots(self) -> list[Slots]:
        return [self.calendar.slots(period, self._sizes[0]) for period in self.periods]

    @cached_property
    def _later(self) -> Ints:
        """By slot, its side."""
        return np.repeat([0, 1], [len(each) for each in self._slots])

    @cached_property
    def _lengths(self) -> Floats:
        return np.concatenate([each.lengths for each in self._slots])

    @cached_property
    def _slot_edges(self) -> Ints:
        times, split, (old, new) = self.table.time, self.split, self._slots
        assert times is not None
        inner = times[:split].searchsorted(old.starts[1:]), times[split:].searchsorted(new.starts[1:])
        return np.hstack([0, inner[0], split, split + inner[1], len(times)])

    @cached_property
    def _firsts(self) -> Ints:
        """Each step's first slot. Steps count from where the periods meet, or else from their starts."""
        (slot, step), (old, new), numbers = self._sizes, self.periods, []
        for slots, anchor in zip(
            self._slots, (old.end if old.end == new.start else old.start, new.start), strict=True
        ):
            if step == slot:
                numbers.append(np.arange(len(slots)))
            else:
                since = self.calendar.clock.wall(slots.starts) - self.calendar.wall(anchor)
                numbers.append(np.rint(since / slot).astype(np.int64) // (step // slot))
        return np.flatnonzero(np.diff(2 * np.concatenate(numbers) + self._later, prepend=np.inf))

    @property
    def edges(self) -> Ints:
        """Each step's first row, and the end of the last one's."""
        return self._slot_edges[np.r_[self._firsts, -1]]

    @property
    def first(self) -> int:
        """The first step after."""
        return int(self._firsts.searchsorted(len(self._slots[0])))

    @cached_property
    def _cycle(self) -> Cycle:
        cycle = cycle_of(self._slots, slot_sums(self.table, self.metric, self._slot_edges))
        if self.as_they_are and self.metric.is_total and self._weights_in(cycle) is not None:
            return Cycle(None, np.zeros_like(cycle.places))
        return cycle

    def _weights_in(self, cycle: Cycle) -> Floats | None:
        """By slot: those before count as much as their place does after (direct standardization).

        The largest is 1, so that no test has more records than there are. None if all count alike.
        """
        count = int(cycle.places.max()) + 1
        old, new = np.bincount(cycle.places + count * self._later, self._lengths, 2 * count).reshape(2, count)
        if abs(old / old.sum() - new / new.sum()).sum() <= self._tolerance:
            return None
        ratios = (new / old)[cycle.places]
        return np.where(self._later, 1.0, ratios / ratios.max())

    @cached_property
    def _tolerance(self) -> float:
        """The share by which two periods' lengths may differ because records start and end at random."""
        chance = 4 * self.calendar.missed_by_chance / len(self.calendar.times)
        return min(chance * (not self.calendar.in_days(*self.periods)), _NEARLY_EQUAL) + 1e-9

    @cached_property
    def _weights(self) -> Floats | None:
        return self._weights_in(self._cycle)

    @cached_property
    def likeness(self) -> Likeness | None:
        if self._cycle.name is None:
            return None
        places, rows = self._cycle.places, np.diff(self._slot_edges)
        weights = np.ones(len(places)) if self._weights is None else self._weights
        held = [str(sorted(each.tolist())) for each in np.split(places, self._firsts[1:])]
        return Likeness(
            np.repeat(places, rows),
            np.repeat(weights, rows),
            pd.factorize(np.array(held, object))[0],
            np.add.reduceat(weights * self._lengths, self._firsts)
            / np.add.reduceat(self._lengths, self._firsts),
        )

    @cached_property
    def _units(self) -> tuple[str, Floats]:
        """What the periods are measured in, and how many of those each is open for."""
        calendar, lengths = self.calendar, np.array([each.lengths.sum() for each in self._slots])
        if calendar.bounds is not None:
            return calendar.name, lengths
        if not calendar.clock.timed:
            return "record", lengths * self._sizes[0]
        if calendar.in_days(*self.periods):
            return "day", np.array(
                [len(np.unique(calendar.clock.wall(s.starts) // DAY)) for s in self._slots], float
            )
        lengths = lengths * self._sizes[0]
        day = DAY if self._sizes[0] > HOUR else calendar.open_hours * HOUR
        units = {"day": day, "hour": HOUR, "minute": MINUTE}
        name = next((name for name, size in units.items() if size <= lengths.min()), "second")
        return name, lengths / units.get(name, SECOND)

    @cached_property
    def _open(self) -> Floats:
        return self._lengths if self._weights is None else self._lengths * self._weights

    @cached_property
    def scale(self) -> float:
        """What the total before is multiplied by, once its rows have their weights."""
        old, new = self._units[1] if self._weights is None else np.bincount(self._later, self._open)
        is_equal = self._weights is None and abs(new / old - 1) <= self._tolerance
        return 1.0 if self.as_they_are or is_equal else float(new / old)

    @property
    def exposures(self) -> Floats:
        """By step, its share of its period; before, divided by the `scale`."""
        totals = np.bincount(self._later, self._open) * [self.scale, 1]
        return np.add.reduceat(self._open / totals[self._later], self._firsts)

    def described(self, is_total: bool) -> Json:
        """What an explanation says of its periods."""
        show, (unit, counts) = self.calendar.clock.show, self._units
        out: Json = {
            "periods": {
                name: {"start": show(period.start), "end": show(period.end)}
                for name, period in zip(("before", "after"), self.periods, strict=True)
            }
        }
        if self._weights is not None:
            out["like"] = self._cycle.name
        if is_total and (self.scale != 1 or self._weights is not None):
            out["per"] = {"unit": unit, "before": as_count(counts[0]), "after": as_count(counts[1])}
        return out

    @property
    def history(self) -> Json:
        """The steps' `starts` and `ends`, and the positions of those that are `partial`."""
        (slot, step), show, firsts = self._sizes, self.calendar.clock.show, self._firsts
        starts = np.concatenate([each.starts for each in self._slots])[firsts]
        ends = np.concatenate([each.ends for each in self._slots])[np.r_[firsts[1:], 0] - 1]
        lengths = np.add.reduceat(self._lengths, firsts)
        outer = sorted({0, self.first - 1, self.first, len(firsts) - 1})
        # Closed hours shorten steps too, so one is held against the shortest that no period has cut.
        usual = np.delete(lengths, outer).min(initial=lengths.max() if step > slot else 1.0)
        return {
            "starts": [show(each) for each in starts.tolist()],
            "ends": [show(each) for each in ends.tolist()],
            "partial": [k for k in outer if lengths[k] < _WHOLE * usual],
        }
