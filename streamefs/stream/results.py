"""What one step comes to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from streamefs.arrays import Json
from streamefs.data.counts import Count
from streamefs.data.table import Column, Table, concatenate
from streamefs.data.target import Target
from streamefs.metrics import metric_for
from streamefs.rules import Counts
from streamefs.rules.profiles import profiles
from streamefs.rules.wording import giveaways
from streamefs.stream.events import Event
from streamefs.stream.pipeline import Closed, TargetRules
from streamefs.stream.recent import Arrival
from streamefs.stream.step import Step
from streamefs.stream.tracked_rule import TrackedRule
from streamefs.stream.tracking.lifecycle import VANISHED
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import CARRIED
from streamefs.stream.window.panes import Window, times
from streamefs.stream.window.targets import aimed


@dataclass(frozen=True)
class TargetFigures:
    """A target in the window and in the newest step: its classes' counts, or its value for a step."""

    target: str | None = None
    classes: dict[str, Count] = field(default_factory=dict)
    latest_classes: dict[str, Count] = field(default_factory=dict)
    value: float | None = None
    latest_value: float | None = None


@dataclass(frozen=True, kw_only=True)
class StepResult(TargetFigures):
    """The window holds the records with `start <= time < end`: ISO times, or positions from 0."""

    step: int
    key: str | None
    start: str | int
    end: str | int
    records: Count = 0
    latest_records: Count = 0
    #: With several targets, each one's figures. Its own are the first's.
    targets: tuple[TargetFigures, ...] = ()
    #: Whether it is of all keys together.
    all_keys: bool = False
    rules: tuple[TrackedRule, ...] = ()
    events: tuple[Event, ...] = ()
    #: The records that were left out since the last snapshot, by reason.
    set_aside: dict[str, Count] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    profiles: dict[str, Json] = field(default_factory=dict)
    #: The incidents that are open; and the maintenance and marks since the last snapshot.
    incidents: tuple[Json, ...] = ()
    periods: tuple[Json, ...] = ()
    #: The time of the window's newest record, and whether the input ended well before the step did.
    last_record: str | int | None = None
    partial: bool = False
    #: Whether the step holds nothing but warm-up history.
    history: bool = False
    #: The step's records, on their way to the monitor. A snapshot has none.
    arrival: Arrival | None = field(default=None, compare=False, repr=False)


def counts_by_pane(target: Target | None) -> bool:
    """Whether the rules of a first target have counts that add up over panes.

    Without a target a record's class changes as it ages, and a metric such as a quantile is no sum.
    """
    return metric_for(target).has_classes


def step_result(closed: Closed, tracked: Sequence[TargetRules], panes: Window) -> StepResult:
    """The caller adds the incidents, what was set aside, and the events' ids."""
    rules: list[TrackedRule] = []
    figures, notices, shown, first = [], [], dict[str, Json](), tracked[0].step
    for place, each in enumerate(tracked):
        step, window = each.step, each.step.window
        own = [*_counted(each, panes if not place and counts_by_pane(step.target) else None)]
        own.sort(key=lambda rule: (rule.status == VANISHED, -abs(rule.measures["wracc"] or 0.0)))
        rules += [replace(rule, metric=str(step.target)) for rule in own] if closed.targets[1:] else own
        figures.append(_figures(step.target, window, window[step.row(step.fresh) :], _steps_in(step)))
        notices += [*step.notices, *(giveaways(own) if step.target else ())]
        shown |= profiles(window, own, step.partitions)
    return replace(
        bare_result(closed.number, closed.clock, closed.key, figures),
        records=closed.window.records,
        latest_records=panes.counts_between(first.fresh, first.end).records,
        rules=tuple(sorted(rules, key=lambda rule: rule.status == VANISHED)),
        notices=tuple(notices),
        profiles=shown,
        last_record=closed.clock.show(int(times(closed.window)[-1])) if len(closed.window) else None,
        partial=closed.ends_early,
        history=closed.unseen,
    )


def _counted(tracked: TargetRules, panes: Window | None) -> Iterator[TrackedRule]:
    step = tracked.step
    if not tracked.registry.listed:
        return
    newest = step.window[step.row(step.fresh) :]
    tallies = panes and (panes.closed_counts(step.end), panes.counts_between(step.fresh, step.end))
    for each in tracked.registry.listed:
        if tallies:
            rule, latest = tallies[0].counted(each.rule), tallies[1].counts(each.rule)
        else:
            rule = each.rule.counted(step.window)
            latest = rule.with_tally(rule.tally(newest), newest.class_counts(), newest.classes).counts
        muted = tracked.mutes.covers(each.rule, each.id)
        yield TrackedRule.of(rule.named(step.partitions), each.id, each.status, each.algorithm, muted, latest)


def _steps_in(step: Step) -> int:
    oldest = step.clock.step_of(int(times(step.window)[0])) if len(step.window) else step.number
    return min(step.per_window, step.number - oldest + 1)


def _figures(target: Target | None, window: Table, newest: Table, steps: int) -> TargetFigures:
    metric, name = metric_for(target), None if target is None else str(target)
    if target is None or metric.has_classes:
        return TargetFigures(name, window.class_totals(), newest.class_totals())
    value = metric.value(window)
    return TargetFigures(
        name, {}, {}, value / steps if value and metric.is_total else value, metric.value(newest)
    )


def bare_result(number: int, clock: Clock, key: str | None, figures: Sequence[TargetFigures]) -> StepResult:
    start, end = clock.show(clock.start(number)), clock.show(clock.end(number))
    several = tuple(figures) if len(figures) > 1 else ()
    return StepResult(**vars(figures[0]), step=number, key=key, start=start, end=end, targets=several)


def empty_result(
    number: int, clock: Clock, key: str | None, targets: Sequence[Target], registries: Sequence[Registry] = ()
) -> StepResult:
    """For a window without records, whose rules have all just ended."""
    nothing = concatenate([])
    names: list[str | None] = [*map(str, targets)] or [None]
    rules = (
        replace(
            TrackedRule.of(each.rule.counted(nothing), each.id, each.status, each.algorithm, False, Counts()),
            metric=name if targets[1:] else None,
        )
        for name, registry in zip(names, registries, strict=False)
        for each in registry.listed
    )
    return replace(bare_result(number, clock, key, [*map(TargetFigures, names)]), rules=tuple(rules))


def result_of_all(steps: Sequence[Closed], windows: Sequence[Table], arrived: Table) -> StepResult:
    """For all keys together. Some have closed `steps`; all have `windows`."""
    first, figures = steps[0], []
    clock, whole = first.clock, concatenate([replace(each, columns=_hidden(each)) for each in windows])
    oldest = clock.step_of(int(times(whole).min(initial=clock.end(first.number - 1))))
    for place, target in enumerate(first.targets):
        window, newest = (aimed(each, place, target).labelled() for each in (whole, arrived))
        figures.append(_figures(target, window, newest, min(clock.per_window, first.number - oldest + 1)))
    return replace(
        bare_result(first.number, clock, None, figures or [TargetFigures()]),
        all_keys=True,
        records=whole.records,
        latest_records=arrived.records,
        last_record=clock.show(int(times(whole).max())) if len(whole) else None,
        partial=all(each.ends_early for each in steps),
        history=all(each.unseen for each in steps),
    )


def _hidden(table: Table) -> dict[str, Column]:
    return {name: column for name, column in table.columns.items() if name.startswith(CARRIED)}


def numbered(result: StepResult, shift: int) -> StepResult:
    """With the number that its step is shown under, and ids for its events."""
    number = result.step + shift
    prefix = f"{number}" if result.key is None else f"{result.key}/{number}"
    events = (replace(event, id=f"{prefix}/{k}") for k, event in enumerate(result.events, 1))
    return replace(result, step=number, events=tuple(events))
