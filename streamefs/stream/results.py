"""What one step comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from streamefs.amending import amended
from streamefs.arrays import Json
from streamefs.data.counts import Count
from streamefs.data.table import Column, Table, concatenate
from streamefs.data.target import Target
from streamefs.fuzzy import Label
from streamefs.metrics import metric_for
from streamefs.rules import Counts, Rule
from streamefs.rules.wording import giveaways
from streamefs.stream.events import Event
from streamefs.stream.pipeline import Closed, TargetRules
from streamefs.stream.recent import Arrival
from streamefs.stream.tracked_rule import TrackedRule
from streamefs.stream.tracking.label_names import LabelNames
from streamefs.stream.tracking.lifecycle import VANISHED, Tracked
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.window.clock import Clock
from streamefs.stream.window.kinds import CARRIED
from streamefs.stream.window.panes import times
from streamefs.stream.window.targets import aimed
from streamefs.stream.window_counts import TargetFigures


@dataclass(frozen=True)
class SearchResult:
    """A miner's `rules` just as it found them, and each numeric column's `labels` as it tuned them."""

    algorithm: str
    rules: tuple[Rule, ...]
    labels: dict[str, tuple[Label, ...]]
    #: With several targets, its own.
    metric: str | None = None

    def to_dict(self) -> Json:
        labels = {column: [each.to_dict() for each in own] for column, own in self.labels.items()}
        found = {
            "algorithm": self.algorithm,
            "rules": [rule.to_dict() for rule in self.rules],
            "labels": labels,
        }
        return found | ({"metric": self.metric} if self.metric else {})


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
    #: For each miner that has searched the window in this step.
    search: tuple[SearchResult, ...] = ()
    #: The records that were left out since the last snapshot, by reason.
    set_aside: dict[str, Count] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    profiles: dict[str, Json] = field(default_factory=dict)
    #: Each column's distribution, beside that of the reference or its own past.
    drift: Json | None = None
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


def step_result(closed: Closed, tracked: Sequence[TargetRules]) -> StepResult:
    """The caller adds the incidents, what was set aside, and the events' ids."""
    rules: list[TrackedRule] = []
    figures, searches, notices, shown = [], list[SearchResult](), [], dict[str, Json]()
    first, names = tracked[0].step, LabelNames()
    for each in tracked:
        step, metric = each.step, str(each.step.target) if closed.targets[1:] else None
        own = [_counted(one, each, names, metric) for one in each.registry.listed]
        own.sort(key=lambda rule: (rule.status == VANISHED, -abs(rule.wracc)))
        found = [
            SearchResult(
                name,
                tuple(r if r.counts.total else step.counts.counted(r)[0] for r in its),
                each.registry.labels[name],
                metric,
            )
            for name, its in step.found.items()
        ]
        rules, searches = rules + own, searches + found
        figures.append(step.counts.figures(_steps_in(closed)))
        notices += [*step.notices, *(giveaways(own) if step.target else ())]
        shown = _profiles(each, own, found) | shown
    return bare_result(
        closed.number,
        closed.clock,
        closed.key,
        figures,
        records=first.counts.records(),
        latest_records=first.counts.records(first.fresh),
        rules=tuple(sorted(rules, key=lambda rule: rule.status == VANISHED)),
        search=tuple(searches),
        notices=(*first.reader.survey.notices, *notices),
        profiles=shown,
        last_record=closed.clock.show(int(times(closed.window)[-1])) if len(closed.window) else None,
        partial=closed.ends_early,
        history=closed.unseen,
    )


def _counted(tracked: Tracked, own: TargetRules, names: LabelNames, metric: str | None) -> TrackedRule:
    named = names.given(tracked, own.step.reader.partitions, own.registry.labels.get(tracked.algorithm, {}))
    (rule, latest), muted = own.step.counts.counted(named), own.mutes.covers(named, tracked.id)
    rule = amended(rule, p_value=tracked.p_value)
    return TrackedRule.of(rule, tracked.id, tracked.status, tracked.algorithm, muted, latest, metric)


def _profiles(own: TargetRules, rules: Sequence[Rule], found: Sequence[SearchResult]) -> dict[str, Json]:
    """Of the columns that the rules use, and of those whose labels a search has given."""
    reader, shown, used = own.step.reader, {}, {name: set[str]() for each in found for name in each.labels}
    for condition in (condition for rule in rules for condition in rule.conditions):
        used.setdefault(condition.column, set()).update(condition.values)
    for name in sorted(used):
        if bars := reader.bars(name, used[name]):
            by_miner = (own.registry.labels.get(each, {}) for each in reader.plan.miners)
            tuned = (each[name] for each in by_miner if name in each)
            labels = next(tuned, None) or (reader.partitions[name].labels if bars.edges else ())
            shown[name] = bars.described(own.step.counts.profile(name, bars), labels)
    return shown


def _steps_in(closed: Closed) -> int:
    oldest = closed.clock.step_of(int(times(closed.window)[0])) if len(closed.window) else closed.number
    return min(closed.clock.per_window, closed.number - oldest + 1)


def _figures(target: Target | None, window: Table, newest: Table, steps: int) -> TargetFigures:
    metric, name = metric_for(target), None if target is None else str(target)
    if target is None or metric.has_classes:
        return TargetFigures(name, window.class_totals(), newest.class_totals())
    value = metric.value(window)
    return TargetFigures(
        name, {}, {}, value / steps if value and metric.is_total else value, metric.value(newest)
    )


def bare_result(
    number: int, clock: Clock, key: str | None, figures: Sequence[TargetFigures], **more: Any
) -> StepResult:
    start, end = clock.show(clock.start(number)), clock.show(clock.end(number))
    several = tuple(figures) if len(figures) > 1 else ()
    return StepResult(**vars(figures[0]), step=number, key=key, start=start, end=end, targets=several, **more)


def empty_result(
    number: int, clock: Clock, key: str | None, targets: Sequence[Target], registries: Sequence[Registry] = ()
) -> StepResult:
    """For a window without records, whose rules have all just ended."""
    nothing = concatenate([])
    names: list[str | None] = [*map(str, targets)] or [None]
    rules = (
        TrackedRule.of(
            each.rule.counted(nothing), each.id, each.status, each.algorithm, False, Counts(), name
        )
        for name, registry in zip(names if targets[1:] else [None], registries, strict=False)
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
    return amended(result, step=number, events=tuple(events))
