"""Without a target: rules for the class `recent`, which are patterns whose share of the records rose.

A search starts when the scan has found a change in some segment's share. A pattern is then held against
its share before that, by the same lifecycle as any rule, and retires in silence as the new normal.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamefs import miners
from streamefs.data.table import Categories, Table
from streamefs.miners import Miner, Task
from streamefs.rules.model import Known, RuleModel
from streamefs.rules.wording import percent, records
from streamefs.stream.changes.incidents import Incident
from streamefs.stream.changes.watch import Watch
from streamefs.stream.events import Event
from streamefs.stream.step import Step
from streamefs.stream.tracking.lifecycle import (
    CONFIRMED,
    DROPPED,
    EMERGED,
    STRENGTHENED,
    VANISHED,
    WEAKENED,
    Lifecycle,
    Tracked,
)
from streamefs.stream.tracking.registry import Registry
from streamefs.stream.window.panes import times

RECENT, REFERENCE = "recent", "reference"
_MOST = 20
_WORDS = {EMERGED: "New", VANISHED: "Back to normal", STRENGTHENED: "Stronger", WEAKENED: "Weaker"}


def relabelled(table: Table, fresh: int) -> Table:
    """With the classes `recent`, from a time on, and `reference`."""
    return replace(table, target=Categories((times(table) < fresh).astype(np.int32), (RECENT, REFERENCE)))


def follow_patterns(
    registry: Registry, step: Step, watch: Watch, opened: Sequence[Incident], chosen: Mapping[str, Miner]
) -> list[Event]:
    """Test the patterns, and search for more if the step has `opened` incidents."""
    registry.retire(step.start)
    least = math.log(step.policy.metric_factor)
    lifecycle = Lifecycle(step.end, step.clock.window.size, least, len(registry.confirmed), step.policy)
    events: list[Event] = []
    for tracked in registry.live if not step.cut_short else ():
        assert tracked.usual is not None
        reading = watch.reading(watch.volume, tracked.rule.conditions, tracked.usual)
        news = lifecycle.observe(tracked, reading.size, reading.information)
        settled = (
            not news and tracked.status == CONFIRMED and tracked.is_steady and tracked.found <= step.start
        )
        if news == DROPPED or settled:
            registry.rules.remove(tracked)
        elif news:
            events += _told(news, tracked, step)
    if starts := [each.start for each in opened if each.conditions]:
        columns = {condition.column for each in opened for condition in each.conditions}
        _search(registry, step, watch, chosen, step.clock.end(min(starts) - 1), columns)
    return events


def _told(news: str, tracked: Tracked, step: Step) -> Iterator[Event]:
    counts = tracked.rule.counted(step.window).counts
    before, share = tracked.figures[0] or 0.0, counts.hits / max(counts.class_total, 1)
    if not (tracked.expected and news == EMERGED):
        change = (
            f"{percent(share)} of the stream, {'up' if share > before else 'down'} from {percent(before)}"
        )
        text = f"{_WORDS[news]}: {tracked.rule.brief} → {change} ({records(counts.hits)})."
        yield Event(news, text, tracked.id, before, share, RECENT)
    tracked.announced, tracked.figures, tracked.expected = tracked.rule, (share, None), False


def _search(
    registry: Registry, step: Step, watch: Watch, chosen: Mapping[str, Miner], since: int, columns: set[str]
) -> None:
    """Take up the patterns on some columns whose share has evidently risen since a time."""
    steady = {name: column for name, column in step.window.columns.items() if name in watch.steady_columns}
    # Without times, since the two classes are themselves two stretches of time.
    table = replace(relabelled(step.window, since), columns=steady, time=None)
    model, scan = RuleModel(table), watch.scan_of(watch.volume, ())
    for algorithm, miner in chosen.items() if steady and 0 < step.row(since) < len(table) else ():
        task = Task(table, (RECENT,), step.partitions, tuple(Known(t.rule) for t in registry.live))
        rules = [rule for rule in miners.run(miner, task, step.rng)[:_MOST] if rule.columns & columns]
        for rule in rules:
            risen = [each for each in scan.findings([(rule.conditions, 0.0)]) if each.margin > 0 < each.size]
            if (
                risen
                and len(registry.rules) < _MOST
                and not any(model.twins(rule, t.rule) for t in registry.live)
            ):
                tracked = Tracked.candidate(rule, algorithm, step.end, step.policy.rule_evidence)
                k = rule.counts
                tracked.usual, tracked.effect, tracked.expected = risen[0].usual, risen[0].size, step.warming
                tracked.figures = (k.covered - k.hits) / (k.total - k.class_total), None
                registry.name(tracked, model, step.end)
                registry.rules.append(tracked)
