"""What one step comes to."""

from dataclasses import dataclass, field, replace

from streamefs.arrays import Json
from streamefs.data.counts import Count
from streamefs.data.table import Table, concatenate
from streamefs.data.target import Target
from streamefs.metrics import metric_for
from streamefs.rules import Counts
from streamefs.rules.profiles import profiles
from streamefs.rules.wording import giveaways
from streamefs.stream.alerts import Mutes
from streamefs.stream.events import Event
from streamefs.stream.pipeline import Closed, Pipeline
from streamefs.stream.recent import Arrival
from streamefs.stream.step import Step
from streamefs.stream.tracked_rule import TrackedRule
from streamefs.stream.tracking.lifecycle import VANISHED
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.panes import Window, times


@dataclass(frozen=True)
class StepResult:
    """The window holds the records with `start <= time < end`: ISO times, or positions from 0."""

    step: int
    key: str | None
    target: str | None
    start: str | int
    end: str | int
    records: Count
    classes: dict[str, Count]
    latest_records: Count
    latest_classes: dict[str, Count]
    rules: tuple[TrackedRule, ...]
    events: tuple[Event, ...]
    #: The records that were left out since the last snapshot, by reason.
    set_aside: dict[str, Count]
    notices: tuple[str, ...]
    profiles: dict[str, Json]
    #: The incidents that are open.
    incidents: tuple[Json, ...]
    #: For a metric, its value in the window and in the newest step. A total is for one step.
    value: float | None
    latest_value: float | None
    #: The time of the window's newest record, and whether the input ended well before the step did.
    last_record: str | int | None
    partial: bool
    #: Whether the step holds nothing but warm-up history.
    history: bool = False
    #: The step's records, on their way to the monitor. A snapshot has none.
    arrival: Arrival | None = field(default=None, compare=False, repr=False)


def counts_by_pane(target: Target | None) -> bool:
    """Whether a rule's counts add up over panes.

    Without a target a record's class changes as it ages, and a metric such as a quantile is no sum.
    """
    return metric_for(target).has_classes


def step_result(
    closed: Closed, step: Step, pipeline: Pipeline, events: list[Event], mutes: Mutes, panes: Window
) -> StepResult:
    """The caller adds what was set aside, and the events' ids."""
    clock, target, window = step.clock, step.target, step.window
    newest, is_metric = window[step.row(step.fresh) :], bool(target and not metric_for(target).has_classes)
    counts, latest_counts = panes.closed_counts(step.end), panes.counts_between(step.fresh, step.end)
    rules = []
    for each in pipeline.registry.listed:
        if counts_by_pane(target):
            rule, latest = counts.counted(each.rule), latest_counts.counts(each.rule)
        else:
            rule = each.rule.counted(window)
            latest = rule.with_tally(rule.tally(newest), newest.class_counts(), newest.classes).counts
        muted = mutes.covers(each.rule, each.id)
        rules.append(
            TrackedRule.of(rule.named(step.partitions), each.id, each.status, each.algorithm, muted, latest)
        )
    rules.sort(key=lambda rule: (rule.status == VANISHED, -abs(rule.measures["wracc"] or 0.0)))
    latest_records = latest_counts.records
    steps = min(step.per_window, step.number - clock.step_of(int(times(window)[0])) + 1) if len(window) else 1
    return StepResult(
        step=step.number,
        key=closed.key,
        target=None if target is None else str(target),
        start=clock.show(step.start),
        end=clock.show(step.end),
        records=closed.window.records,
        classes={}
        if is_metric
        else dict(sorted(counts.classes.items()))
        if target
        else window.class_totals(),
        latest_records=latest_records,
        latest_classes={} if is_metric else newest.class_totals(),
        rules=tuple(rules),
        events=tuple(events),
        set_aside={},
        notices=(*step.notices, *(giveaways(rules) if target else ())),
        profiles=profiles(window, rules, step.partitions),
        incidents=tuple(pipeline.open_incidents(mutes)),
        value=_value(window, target, steps),
        latest_value=_value(newest, target, 1),
        last_record=clock.show(int(times(closed.window)[-1])) if len(closed.window) else None,
        partial=step.partial,
        history=closed.unseen,
    )


def last_result(
    number: int, clock: Clock, key: str | None, target: Target | None, pipeline: Pipeline, events: list[Event]
) -> StepResult:
    """The result for a window without records, whose rules have all just ended."""
    nothing = concatenate([])
    rules = (
        TrackedRule.of(each.rule.counted(nothing), each.id, each.status, each.algorithm, False, Counts())
        for each in pipeline.registry.listed
    )
    return StepResult(
        number, key, None if target is None else str(target), clock.show(clock.start(number)),
        clock.show(clock.end(number)), records=0, classes={}, latest_records=0, latest_classes={},
        rules=tuple(rules), events=tuple(events), set_aside={}, notices=(), profiles={}, incidents=(),
        value=None, latest_value=None, last_record=None, partial=False,
    )  # fmt: skip


def numbered(result: StepResult, shift: int) -> StepResult:
    """With the number that its step is shown under, and ids for its events."""
    number = result.step + shift
    prefix = f"{number}" if result.key is None else f"{result.key}/{number}"
    events = (replace(event, id=f"{prefix}/{k}") for k, event in enumerate(result.events, 1))
    return replace(result, step=number, events=tuple(events))


def _value(table: Table, target: Target | None, steps: int) -> float | None:
    metric = metric_for(target)
    if target is None or metric.has_classes:
        return None
    value = metric.value(table)
    return value / steps if value is not None and metric.is_total else value
