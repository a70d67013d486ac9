"""What a monitor keeps so that a report can explain its period against the one before."""

from dataclasses import dataclass, replace

from streamefs.api.explaining import explained_classes, in_steps
from streamefs.arrays import Json
from streamefs.data.spelling import find_name
from streamefs.data.target import Target
from streamefs.explanation.calendar import Calendar, Period
from streamefs.explanation.steps import Steps
from streamefs.metrics import metric_for
from streamefs.stream.recent import Recent
from streamefs.stream.results import StepResult
from streamefs.stream.step import searched
from streamefs.stream.window.panes import before, times


@dataclass(frozen=True)
class Periods:
    """The records of the last two periods of a `length`, and all from `since` on; none without a `length`.

    It never changes, so another thread may read it. Times are microseconds, or positions of records.
    """

    recent: Recent | None = None
    length: int | None = None
    since: int | None = None
    #: The monitor's target as its records spell it, its classes, and the columns whose kind was given.
    target: Target | None = None
    classes: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()

    def added(self, result: StepResult, by: str | None) -> "Periods":
        """With a step's records. `by` is the column of the keys."""
        if self.length is None or (arrival := result.arrival) is None:
            return self if self.length or self.recent is None else Periods()
        key = None if by is None or result.key is None else (by, result.key)
        recent = (self.recent or Recent.starting(arrival)).added(arrival, key, partial=result.partial)
        starts = [recent.end - 2 * self._whole_steps(self.length, recent)] if recent.clock.timed else []
        starts += [] if self.since is None else [self.since]
        return replace(self, recent=recent.since(min(starts, default=recent.start)))

    @staticmethod
    def _whole_steps(length: int, recent: Recent) -> int:
        return -(-length // recent.clock.every.size) * recent.clock.every.size

    def latest(self, reported: int | None, length: int) -> Period | None:
        """The period since `reported`, or for a first report the last `length`. None if nothing is new."""
        if (recent := self.recent) is None:
            return None
        usual = recent.end - self._whole_steps(length, recent) if recent.clock.timed else recent.start
        start = max(usual if reported is None or reported > recent.end else reported, recent.start)
        return Period(start, recent.end) if start < recent.end else None

    def explain(self, period: Period) -> Json | None:
        """A period against an equally long one before it, as far as kept. None if either has no value."""
        assert self.recent is not None
        metric = metric_for(self.target)
        table, target = self.recent.table, metric.target
        earlier = Period(max(period.start - period.length, self.recent.start), period.start)
        table = table[before(table, earlier.start) :].compact()
        split = before(table, period.start)
        bases = metric.denominators(table)
        if not (bases[:split].any() and bases[split:].any()):
            return None
        classes = self.classes if metric.has_classes else ()
        named = [name for each in classes if (name := find_name(each, table.classes))]
        if classes and not named:
            return None
        wanted, sampled = (
            explained_classes(table, target, named[:1], split, []),
            self.recent.thinned > earlier.start,
        )
        table = searched(table, self.fixed, [])
        calendar = Calendar.of(self.recent.clock, times(table))
        steps = Steps(calendar, table, metric_for(target, wanted), split, (earlier, period))
        data = in_steps(steps, target, wanted, sampled=sampled)
        return data | {"sampled": sampled}
