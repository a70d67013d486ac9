"""What a monitor keeps so that a report can explain its period against the one before, and last year."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from streamefs.api.explaining import explained_classes, in_periods, in_steps
from streamefs.arrays import Json
from streamefs.data.calendar import DAY, HOUR, WEEK
from streamefs.data.spelling import find_name
from streamefs.data.table import Table
from streamefs.data.target import Target
from streamefs.explanation.against import others_like, previous, year_before
from streamefs.explanation.calendar import Calendar, Period
from streamefs.explanation.steps import Steps
from streamefs.metrics import Metric, metric_for
from streamefs.stream.recent import Recent, with_mean_amounts
from streamefs.stream.results import StepResult
from streamefs.stream.step import searched
from streamefs.stream.window.panes import before, searchable, times
from streamefs.stream.window.targets import aimed

# Reports of a shorter period than this, the shortest day, are not set against last week or last year.
_DAILY = DAY - HOUR
_LEAP_YEAR = 366 * DAY


@dataclass(frozen=True)
class Periods:
    """The records of the last two periods of a `length`, and all from `since` on; none without a `length`.

    For periods of a day or more, it has the year before those too. It never changes, so another thread may
    read it. Times are microseconds, or positions of records.
    """

    recent: Recent | None = None
    length: int | None = None
    since: int | None = None
    #: The monitor's targets as its records spell them, its classes, and the columns whose kind was given.
    targets: tuple[Target, ...] = ()
    classes: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()

    def added(self, result: StepResult, by: str | None) -> "Periods":
        """With a step's records. `by` is the column of the keys."""
        if self.length is None or (arrival := result.arrival) is None:
            return self if self.length or self.recent is None else Periods()
        key = None if by is None or result.key is None else (by, result.key)
        recent = (self.recent or Recent.starting(arrival)).added(arrival, key, partial=result.partial)
        starts, has_year = [], recent.clock.timed and self.length >= _DAILY
        if recent.clock.timed:
            length = _last(self.length, recent).length
            # The period before may have to start on the same weekday.
            starts.append(recent.end - length - (-(-length // WEEK) * WEEK if has_year else length))
        starts += [] if self.since is None else [self.since]
        first = min(starts, default=recent.start)
        return replace(self, recent=recent.bounded(first - _LEAP_YEAR * has_year, first))

    def latest(self, reported: int | None, length: int) -> Period | None:
        """The period since `reported`, or for a first report the last `length`. None if nothing is new."""
        if (recent := self.recent) is None:
            return None
        usual = _last(length, recent).start if recent.clock.timed else recent.start
        start = max(usual if reported is None or reported > recent.end else reported, recent.start)
        return Period(start, recent.end) if start < recent.end else None

    def explain(self, period: Period) -> list[Json]:
        """Each target in a period, against the period before and last year, wherever both have a value."""
        assert self.recent is not None
        table, targets = self.recent.table, self.targets or (metric_for(None).target,)
        if not len(own := times(table)[before(table, period.start) :]):
            return []
        calendar, means = Calendar.of(self.recent.clock, times(table)), with_mean_amounts(table)
        later = calendar.around(own) if calendar.has_long_periods else period
        views = [
            _View(target, *(aimed(each, place, target).labelled() for each in (table, means)))
            for place, target in enumerate(targets)
        ]
        earlier = dict(self._earlier(calendar, later, views))
        found: list[Json] = []
        for view in views:
            classes = self.classes if view.target.has_classes and len(views) == 1 else ()
            for against, old in earlier.items():
                if data := self._compared(view, classes, calendar, (old, later)):
                    found.append(data | {"against": against})
                    classes = tuple(data["classes"])
        return found

    def _earlier(
        self, calendar: Calendar, later: Period, views: list["_View"]
    ) -> Iterator[tuple[str, Period]]:
        """The periods that all targets are set against. If one follows the weekday, all are taken to."""
        assert self.recent is not None
        if not calendar.clock.timed:
            yield "previous", Period(max(later.start - later.length, self.recent.start), later.start)
            return
        each = (
            previous(calendar, later, view.table, metric_for(view.target, view.table.classes[:1]))
            for view in views
        )
        yield "previous", min(each, key=lambda period: period.start)
        if (year := year_before(calendar, later)) and year.end <= later.start:
            yield "year", year

    def _compared(
        self, view: "_View", classes: tuple[str, ...], calendar: Calendar, periods: tuple[Period, Period]
    ) -> Json | None:
        assert self.recent is not None
        if periods[0].length <= 0:
            return None
        table, split = in_periods(view.table, *periods)
        table, bases = table.compact(), metric_for(view.target).denominators(table)
        named = [name for each in classes if (name := find_name(each, table.classes))]
        if not (bases[:split].any() and bases[split:].any()) or (classes and not named):
            return None
        wanted = explained_classes(table, view.target, named[:1], split, [])
        metric, sampled = metric_for(view.target, wanted), self.recent.thinned > periods[0].start
        steps = Steps(calendar, searched(table, self.fixed, []), metric, split, periods)
        others = None if sampled else others_like(calendar, *periods, searchable(view.table))
        data = in_steps(steps, view.target, wanted, sampled=sampled, others=others) | {"sampled": sampled}
        is_summed = sampled and metric.is_additive
        return _with_exact_values(data, metric, *in_periods(view.means, *periods)) if is_summed else data


@dataclass(frozen=True, eq=False)
class _View:
    """The rows that have one `target`: as they were drawn, and with the `means` of those they stand for."""

    target: Target
    table: Table
    means: Table


def _last(length: int, recent: Recent) -> Period:
    """The whole steps that cover a length of time up to the end. A month of any length is one month."""
    clock, size = recent.clock, recent.clock.every.size
    steps = max(round(length / size), 1) if clock.every.is_months else -(-length // size)
    number = clock.step_of(recent.end - 1)
    return Period(clock.end(number - steps) - (clock.end(number) - recent.end), recent.end)


def _with_exact_values(data: Json, metric: Metric, means: Table, split: int) -> Json:
    """The causes stay a sample's estimates, and the rest takes up the difference."""
    old, new = (metric.value(means, rows) for rows in (slice(split), slice(split, None)))
    if old is None or new is None:
        return data
    if metric.is_total:
        data, old = data | {"totals": {"before": old, "after": new}}, old * data["scale"]
    rest = new - old - sum(cause["mix"] + cause["rate"] for cause in data["causes"])
    return data | {"before": old, "after": new, "rest": rest}
