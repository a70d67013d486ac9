"""Why a number moved: between two tables, or at a moment in one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from streamefs.api.explanation import Explanation
from streamefs.api.preparing import prepared
from streamefs.api.tables import frame_of, joined, schema_of, searched, table_of
from streamefs.arrays import Ints, Json
from streamefs.data.durations import Span
from streamefs.data.encoding import kind_of
from streamefs.data.files import ReadOptions
from streamefs.data.frames import typed
from streamefs.data.spelling import find_name, match_name, truth
from streamefs.data.table import Amounts, Column, Numbers, Table
from streamefs.data.target import VOLUME, Target, pick_classes
from streamefs.data.times import instant, instants
from streamefs.data.weights import weight_notices
from streamefs.database.source import Database
from streamefs.errors import ErrorCause, InputError
from streamefs.explanation.against import last_period, others_like, previous, year_before
from streamefs.explanation.calendar import Calendar, Period, on_their_days
from streamefs.explanation.factors import Funnel, without_stages
from streamefs.explanation.moment import largest_change
from streamefs.explanation.result import explained
from streamefs.explanation.sides import Sides
from streamefs.explanation.steps import Steps
from streamefs.metrics import metric_for
from streamefs.rules import Rule
from streamefs.settings import Settings, names_of
from streamefs.settings.reference import takes_settings
from streamefs.stream.window.clock import Clock

# Columns that carry each record's table and entity while the records are sorted. No user's has such a name.
_SIDE, _ENTITY = "\0side", "\0entity"
_SECOND = 1_000_000
# The cells by which a column of text is taken for times.
_SAMPLE = 100


@takes_settings("explain")
def explain(
    before: Any, after: Any = None, target: str | None = None, classes: Any = None, **settings: Any
) -> Explanation:
    """Find the few segments that account for the change in a metric, each split into mix and rate.

    Several classes count together. By default the class is the one that means true, or else the rarer of two,
    or else the one whose rate moved most.

    Parameters
    ----------
    before, after
        Two tables, each of any kind that `mine` takes. Or only one, with `time`.
        For two, `time` is by default a column of times in which they don't overlap.
    **settings

    Examples
    --------
    >>> before = pd.DataFrame({"shop": ["a", "b"] * 500, "sold": [1, 1, 0, 0] * 250})
    >>> after = before.assign(sold=before.sold * (before.shop == "a"))
    >>> [(cause.text, cause.mix, cause.rate) for cause in explain(before, after, "sold").causes]
    [('shop is b', 0.0, -0.25)]
    """
    given = Settings.of("explain", target=target, classes=classes, **settings)
    if after is None and given.time is None:
        message = "Give two tables, before and after, or one table and its time column (--time)."
        raise InputError(message, "time", ErrorCause.MISSING_SETTING)
    for name in ("at", "until", "against"):
        if after is not None and getattr(given, name) is not None:
            message = f"{name} divides one table into before and after. Give one table, or leave it out."
            raise InputError(message, name, ErrorCause.CONFLICT)
    if after is None and isinstance(before, Database):
        # sqlglot is slow to import.
        from streamefs.api.explaining_sums import explain_database

        return explain_database(before, given, ReadOptions())
    notices: list[str] = []
    if after is None:
        frame = first = frame_of(before, notices)
        schema = schema_of(frame, given.ignore, given.kinds)
    else:
        frame, first, schema = joined(before, after, given.ignore, given.kinds, notices)
        given = given.replace(time=given.time or _dividing_time(frame, len(first), schema.kinds))
        frame[_SIDE], schema.kinds[_SIDE] = np.arange(len(frame)) >= len(first), "ignored"
    # Both tables go through the stages together, since a record's outcome or history may lie in the other.
    staged = prepared(frame, given.replace(kinds=schema.kinds, ignore=()), notices)
    frame, time, entity, classes = staged.frame, staged.options.time, given.entity, staged.remaining.classes
    ready: dict[str, Column] = {} if after is None else {_SIDE: Numbers(frame[_SIDE].to_numpy(np.float64))}
    goal = Target.parse(given.first_target, frame.columns)
    if entity is not None:
        entity = match_name(entity, frame.columns)
        schema.kinds[entity] = "ignored"
        ready[_ENTITY] = Numbers(pd.factorize(frame[entity])[0] + 1.0)
    funnel = Funnel.of(given.through, goal, list(frame.columns)) if given.through else None
    if funnel is None:
        table = table_of(frame, goal, schema, time, notices, ready, given.weight)
    else:
        schema.kinds.update(dict.fromkeys(funnel.columns, "ignored"))
        ready |= funnel.carried(frame)
        table = table_of(frame, Target.from_str(VOLUME), schema, time, notices, ready, given.weight)
    if not len(table):
        raise InputError(f'No record has a value for the target "{goal}".')
    if funnel is not None:
        table = replace(table, amounts=Amounts(goal.kind, funnel.amounts(table)[-1]))
    if isinstance(numbers := table.columns.pop(_ENTITY, None), Numbers):
        table = replace(table, entity=numbers.values.astype(np.int64))
    if given.weight is None and not metric_for(goal).has_divisor:
        notices += weight_notices(without_stages(table))
    clock = None if time is None else clock_of(frame, time)
    data = explain_table(table, first, goal, funnel, clock, given.replace(classes=classes), notices)
    return Explanation(data, (time, entity))


def explain_table(
    table: Table,
    first: pd.DataFrame,
    goal: Target,
    funnel: Funnel | None,
    clock: Clock | None,
    given: Settings,
    notices: list[str],
    times: Ints | None = None,
) -> Json:
    """`first` has the columns as they were read. The calendar is that of the `times`, or else the table's."""
    classes, are_two = given.classes, _SIDE in table.columns
    if clock is not None:
        table = replace(table, time=on_their_days(_times(table), clock))

    def compare(
        rows: Table, split: int, periods: tuple[Period, Period] | None = None, cost: float = 0.0
    ) -> Json:
        _check_sides(rows, goal, split)
        own = notices.copy()
        wanted = explained_classes(rows, goal, classes, split, own)
        others = others_like(calendar, *periods, table) if periods and given.against else None
        own_table, metric = searched(without_stages(rows), first, given, own), metric_for(goal, wanted)
        factors = partial(funnel.factors, amounts=funnel.amounts(rows)) if funnel else None
        if periods is not None:
            steps = Steps(calendar, own_table, metric, split, periods)
        elif clock is not None and 0 < split < len(rows):
            parts = _times(rows)[:split], _times(rows)[split:]
            shared = Calendar.of(clock, *parts)
            steps = Steps(
                shared, own_table, metric, split, (shared.around(parts[0]), shared.around(parts[1])), True
            )
        else:
            sides = Sides(own_table, goal, wanted, np.array([0, split, len(rows)]), 1, np.ones(2))
            more = {"factors": factors(sides)} if factors else {}
            return explained(sides) | more | {"notices": own}
        data = in_steps(steps, goal, wanted, cost, others=others, factors=factors)
        data |= {"against": given.against} if given.against else {}
        return data | {"sought": not are_two and is_sought, "notices": own}

    is_sought = given.at is None and given.against is None
    if are_two:
        return compare(*_split_by_table(table))
    assert clock is not None
    calendar = Calendar.of(clock, _times(table) if times is None else times)
    divided = _split_at_moment(table, goal, classes, clock, calendar, given)
    data = compare(*divided)
    if is_sought and data["causes"]:
        causes = [Rule(cause.conditions, "") for cause in Explanation(data).causes]
        again = _split_at_moment(table, goal, data["classes"], clock, calendar, given, causes)
        data = data if again[2] == divided[2] else compare(*again)
    return data


def _dividing_time(frame: pd.DataFrame, split: int, kinds: Mapping[str, str]) -> str | None:
    """The first column of times, also as text, in which one table ends before the other starts."""
    for name, column in frame.items():
        if (
            kinds.get(name, "time") == "time"
            and kind_of(column.iloc[:_SAMPLE]) == "time"
            and not column.hasnans
        ):
            try:
                old, new = np.split(instants(column)[0], [split])
            except InputError:
                continue
            if old.max() < new.min() or new.max() < old.min():
                return str(name)
    return None


def _times(table: Table) -> Ints:
    assert table.time is not None
    return table.time


def clock_of(frame: pd.DataFrame, time: str) -> Clock:
    """A clock that shows times as the table has them, with the offset of its last record."""
    span = Span.of_time(_SECOND)
    name = find_name(time, frame.columns)
    if name is None or not len(present := frame[name].dropna().iloc[-1:]):
        return Clock(span, span)
    if present.dtype.kind != "M":
        try:
            present = typed(present.to_frame(), {}, name, [])[match_name(name, frame.columns)]
        except InputError:
            # Only the other dates can tell this one's day from its month, and such dates have no offset.
            return Clock(span, span)
    offsets, zone = instants(present)[1], getattr(getattr(present.dtype, "tz", None), "key", None)
    return Clock(span, span, offset=None if offsets is None else int(offsets[0]), zone=zone)


def moment_of(value: object, name: str, clock: Clock) -> int:
    """A time without an offset is read on the table's clock."""
    try:
        micros, offset = instant(value)
    except InputError as error:
        raise InputError(f"{name}: {error}", name) from None
    is_epoch = isinstance(value, int | float) or (
        str(value).replace(".", "", 1).isdigit() and len(str(value)) > 8
    )
    if offset is not None or is_epoch:
        return micros
    return clock.axis(replace(clock, offset=None).moment(micros))


def _split_by_table(table: Table) -> tuple[Table, int]:
    """The first table's records and then the second's, and where those start."""
    columns = dict(table.columns)
    side = columns.pop(_SIDE)
    assert isinstance(side, Numbers)
    table = replace(table, columns=columns)
    if (np.diff(side.values) < 0).any():
        table = table[np.argsort(side.values, kind="stable")]
    return table, int(np.count_nonzero(side.values == 0))


def _split_at_moment(
    table: Table,
    goal: Target,
    classes: object,
    clock: Clock,
    calendar: Calendar,
    given: Settings,
    causes: Sequence[Rule] = (),
) -> tuple[Table, int, tuple[Period, Period], float]:
    """The records to compare, the first row of after, both periods, and the cost of finding the moment."""
    whole, cost, times = calendar.whole, 0.0, _times(table)
    span = f"The records run from {clock.show(int(times[0]))} to {clock.show(int(times[-1]))}."
    if given.until is not None:
        whole = replace(whole, end=min(calendar.boundary(moment_of(given.until, "until", clock)), whole.end))
    table = table[: int(times.searchsorted(whole.end))]
    if given.at is not None:
        at = moment_of(given.at, "at", clock)
        later = Period(calendar.boundary(at), whole.end)
        if not times[0] < later.start < later.end:
            raise InputError(f"No records lie before {clock.show(at)}, or none from then on. {span}")
    elif not len(table) or times[0] == times[len(table) - 1]:
        raise InputError(f"A change needs records of at least two times. {span}")
    elif given.against:
        later = last_period(calendar, whole)
    else:
        middle = len(table) // 2
        wanted = explained_classes(table, goal, classes, middle, [])
        edges, dated = np.array([0, middle, len(table)]), calendar.bounds is not None
        sides = Sides(without_stages(table), goal, wanted, edges, 1, np.ones(2), dated=dated)
        later, cost = largest_change(sides, calendar, whole, [cause.cover(table) for cause in causes])
    earlier: Period | None = Period(whole.start, later.start)
    if given.against == "year":
        earlier = year_before(calendar, later)
    elif given.against:
        wanted = explained_classes(table, goal, classes, int(times.searchsorted(later.start)), [])
        earlier = previous(calendar, later, table, metric_for(goal, wanted))
    shown = f"{clock.show(later.start)} to {clock.show(later.end)}"
    if earlier and earlier.end > later.start:
        raise InputError(f"{shown} is more than a year. Shorten it with at or until.", "against")
    if earlier is None or not np.diff(times.searchsorted([earlier.start, earlier.end])).item() > 0:
        which = "a year before" if given.against == "year" else "before"
        raise InputError(f"The records don't cover the period {which} {shown}. {span}", "against")
    return *in_periods(table, earlier, later), (earlier, later), cost


def in_periods(table: Table, earlier: Period, later: Period) -> tuple[Table, int]:
    """The records of two periods, and where those of the second start."""
    a, b, c, d = _times(table).searchsorted([earlier.start, earlier.end, later.start, later.end]).tolist()
    return table[slice(a, d) if b == c else np.r_[a:b, c:d]], b - a


def _check_sides(table: Table, goal: Target, split: int) -> None:
    metric = metric_for(goal)
    bases = metric.denominators(table)
    for name, rows in (("before", slice(split)), ("after", slice(split, None))):
        if not metric.is_total and not bases[rows].any():
            raise InputError(f'The target "{goal}" has no value {name}, so there is nothing to compare.')


def explained_classes(
    table: Table, goal: Target, given: object, split: int, notices: list[str]
) -> tuple[str, ...]:
    if not (metric := metric_for(goal)).has_classes:
        pick_classes(names_of(given), metric.outcomes(()), str(goal))
        return ()
    present = ("false", "true") if goal.sign else table.classes
    wanted = pick_classes(names_of(given), present, str(goal))
    if names_of(given):
        return wanted
    if len(present) <= 2:
        totals = table.class_totals()
        return (min(present, key=lambda name: (not truth(name), totals.get(name, 0), name)),)
    before, after = (table.targets(rows).class_counts() for rows in (slice(split), slice(split, None)))
    name = present[int(abs(after / (after.sum() or 1) - before / (before.sum() or 1)).argmax())]
    notices.append(f'Of the classes of "{goal}", "{name}" moved most. Name a class to explain another.')
    return (name,)


def in_steps(
    steps: Steps,
    goal: Target,
    classes: tuple[str, ...],
    cost: float = 0.0,
    *,
    sampled: bool = False,
    others: Table | None = None,
    factors: Callable[[Sides], list[Json]] | None = None,
) -> Json:
    """An explanation with histories."""
    is_total, dated = metric_for(goal).is_total, steps.calendar.bounds is not None
    sides = Sides(
        steps.table,
        goal,
        classes,
        steps.edges,
        steps.first,
        steps.exposures,
        sampled,
        steps.likeness,
        is_total,
        dated,
        cost,
        others,
    )
    data = explained(sides, timed=True) | steps.described(is_total)
    data["history"] |= steps.history
    if is_total:
        data["scale"] = (
            data["before"] / total if "like" in data and (total := data["totals"]["before"]) else steps.scale
        )
    if factors:
        data["factors"] = factors(sides)
        for factor in data["factors"]:
            factor |= steps.described("totals" in factor)
    return data
