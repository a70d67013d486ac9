"""Without a target: rules for the class `recent`, which are patterns whose share of the records rose.

A search starts when the cube has found a change in some segment's share. A pattern is then held against
its share before that, by the same lifecycle as any rule, and retires in silence as the new normal.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from streamefs import miners
from streamefs.metrics.wording import percent
from streamefs.miners import Miner, Task
from streamefs.rules.model import Known, RuleModel
from streamefs.rules.wording import records
from streamefs.stream.changes.cube import Segment
from streamefs.stream.changes.records import Records
from streamefs.stream.changes.tracker import IncidentTracker
from streamefs.stream.changes.watch import Watch
from streamefs.stream.changes.watched import Watched
from streamefs.stream.events import Event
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
from streamefs.stream.tracking.step import Step, relabelled
from streamefs.stream.window_counts import RECENT

_MOST = 20
_WORDS = {EMERGED: "New", VANISHED: "Back to normal", STRENGTHENED: "Stronger", WEAKENED: "Weaker"}


def follow_patterns(
    registry: Registry, step: Step, changes: IncidentTracker, key: str | None, chosen: Mapping[str, Miner]
) -> list[Event]:
    """Test the patterns, and search for more if the step has opened incidents in this key."""
    watch = changes.watch
    opened, scope = (
        [each for each in changes.opened if each.owner in (None, key)],
        Watched(watch, 0).scope(
            key if watch.cube.by and not (watch.step.keys and watch.step.keys.only) else None
        ),
    )
    registry.retire(step.start)
    least = math.log(step.policy.metric_factor)
    lifecycle = Lifecycle(step.end, step.clock.window.size, least, len(registry.confirmed), step.policy)
    events: list[Event] = []
    for tracked in registry.live if not watch.step.cut_short else ():
        assert tracked.usual is not None
        seen = Watched(watch, 0).observed((*tracked.rule.conditions, *scope), tracked.usual, step.number)
        news = lifecycle.observe(tracked, seen.beyond(0.0), seen.information)
        settled = (
            not news and tracked.status == CONFIRMED and tracked.is_steady and tracked.found <= step.start
        )
        if news == DROPPED or settled:
            registry.rules.remove(tracked)
        elif news:
            events += _told(news, tracked, step)
    if starts := [each.start for each in opened if each.conditions]:
        columns = {column for each in opened for column in each.columns}
        _search(registry, step, watch, chosen, min(starts), columns, scope)
    return events


def _told(news: str, tracked: Tracked, step: Step) -> Iterator[Event]:
    counts = step.counts.counted(tracked.rule)[0].counts
    before, share = tracked.figures[0] or 0.0, counts.hits / (counts.class_total or 1)
    if not (tracked.expected and news == EMERGED):
        change = (
            f"{percent(share)} of the stream, {'up' if share > before else 'down'} from {percent(before)}"
        )
        text = f"{_WORDS[news]}: {tracked.rule.brief} → {change} ({records(counts.hits)})."
        yield Event(news, text, tracked.id, before, share, RECENT)
    tracked.announced, tracked.figures, tracked.expected = tracked.rule, (share, None), False


def _search(
    registry: Registry,
    step: Step,
    watch: Watch,
    chosen: Mapping[str, Miner],
    start: int,
    columns: set[str],
    scope: Segment,
) -> None:
    """Take up the patterns on some columns whose share has evidently risen since a step."""
    since, idle = step.clock.end(start - 1), watch.cube.idle_axes(step.number, total=True)
    names = {axis.column for k, axis in enumerate(watch.cube.axes) if k not in idle}
    steady = {name: column for name, column in step.window.columns.items() if name in names}
    # Without times, since the two classes are themselves two stretches of time.
    table = replace(relabelled(step.window, since), columns=steady, time=None)
    model, lately = RuleModel(table), Records(Watched(watch, 0), step.number - start + 1, ())
    for algorithm, miner in chosen.items() if steady and 0 < step.row(since) < len(table) else ():
        task = Task(table, (RECENT,), step.reader.partitions, tuple(Known(t.rule) for t in registry.live))
        found = miners.search(miner, task, step.rng)
        step.found[algorithm], registry.labels[algorithm] = found.rules, found.labels
        rules = [rule for rule in found.rules[:_MOST] if rule.columns & columns]
        for rule in rules:
            risen = lately.finding((*rule.conditions, *scope), 1, lately.kept)
            if (
                risen.evidence >= watch.needed
                and len(registry.rules) < _MOST
                and not any(model.twins(rule, t.rule) for t in registry.live)
            ):
                tracked = Tracked.candidate(rule, algorithm, step.end, step.policy.rule_evidence)
                k = rule.counts
                tracked.usual, tracked.effect, tracked.expected = risen.usual, risen.size, step.warming
                tracked.figures = (k.covered - k.hits) / (k.total - k.class_total), None
                registry.name(tracked, model, step.end)
                registry.rules.append(tracked)
