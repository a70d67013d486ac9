"""An incident's figures: sums over just the records that its SQL selects."""

from dataclasses import dataclass, field

import numpy as np

from streamefs.arrays import Flags, Floats
from streamefs.data.table import Numbers, Table
from streamefs.metrics import Metric
from streamefs.stream.window.kinds import REAL_TIME
from streamefs.stream.window.panes import times

# The figures of so many steps are kept for charts.
_POINTS = 100


@dataclass
class Sums:
    """Of a segment's records in some steps, and of the `whole` that it is part of, as `Metric.gathered`."""

    own: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    whole: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    records: float = 0.0
    all_records: float = 0.0
    steps: int = 0
    #: What was expected in each step, times its `weight`: its records, or for a total 1.
    expected: float = 0.0
    weight: float = 0.0
    excess: float = 0.0
    #: In a window of records, the times of the first and last. None if times can't tell them from others.
    times: list[int] | None = field(default_factory=list)

    def add(self, metric: Metric, other: "Sums") -> None:
        self.own, self.whole = metric.merged(self.own, other.own), metric.merged(self.whole, other.whole)
        for name in ("records", "all_records", "steps", "expected", "weight", "excess"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        both = None if self.times is None or other.times is None else self.times + other.times
        self.times = both[:1] + both[-1:] if both is not None and both == sorted(both) else None

    def value(self, metric: Metric) -> float | None:
        return metric.of_gathered(self.own, self.steps)

    @property
    def usual(self) -> float | None:
        return self.expected / self.weight if self.weight else None


@dataclass(frozen=True, eq=False)
class Counted:
    """Some records as a metric sees them. `own` marks the segment's, and `whole` those of its key, or all.

    `records` has how many each row stands for.
    """

    metric: Metric
    table: Table
    records: Floats
    own: Flags
    whole: Flags

    def sums(self, rows: Flags, steps: int, expected: float, times: list[int] | None = None) -> Sums:
        """Of some rows, which make up so many steps. `expected` is for one step."""
        metric, own, whole = self.metric, self.own & rows, self.whole & rows
        gathered = metric.gathered(self.table, own)
        weight = steps if metric.is_total else float(gathered[1].sum())
        excess = metric.excess(self.table, own, expected * steps if metric.is_total else expected)
        records = float(self.records @ own), float(self.records @ whole)
        return Sums(
            gathered,
            metric.gathered(self.table, whole),
            *records,
            steps,
            expected * weight,
            weight,
            excess,
            times,
        )


@dataclass
class Course:
    """An incident's sums so far. A step is bad if it still shows the change.

    `bad` is of the times from `since` to `until`, the end of the last bad step. `later` is of the times after
    that, and joins `bad` if another bad step comes.
    """

    since: int
    until: int
    #: The last step that is counted.
    counted: int
    #: When it last came back, if it had ended before.
    returned: int | None = None
    bad: Sums = field(default_factory=Sums)
    later: Sums = field(default_factory=Sums)
    #: The last steps' numbers, values and expected values.
    points: list[tuple[int, float | None, float]] = field(default_factory=list)

    def count(self, counted: Counted, arrived: Flags, number: int, expected: float) -> None:
        """Take the records that `arrived` in a step. Any steps since the last one had none."""
        metric, at = counted.metric, times(counted.table)
        if (late := arrived & (self.since <= at) & (at < self.until)).any():
            self.bad.add(metric, counted.sums(late, 0, expected))
        rows = arrived & (at >= self.until)
        self.later.add(
            metric, counted.sums(rows, number - self.counted, expected, _span(counted.table, rows))
        )
        self.note(number, metric.value(counted.table, counted.own & arrived), expected)
        self.counted = number

    def note(self, number: int, value: float | None, expected: float) -> None:
        self.points = [*self.points[1 - _POINTS :], (number, value, expected)]

    def extend(self, metric: Metric, until: int) -> None:
        """The step that was counted last, which ends at `until`, was bad."""
        self.bad.add(metric, self.later)
        self.until, self.later = until, Sums()


def _span(table: Table, rows: Flags) -> list[int] | None:
    """The real times of the first and last of some rows, if the times rise from the row before them on."""
    column, places = table.columns.get(REAL_TIME), np.flatnonzero(rows)
    if not isinstance(column, Numbers) or not len(places):
        return None if len(places) else []
    rising = (np.diff(column.values[max(places[0] - 1, 0) : places[-1] + 2]) > 0).all()
    return column.values[places[[0, -1]]].astype(np.int64).tolist() if rising else None
