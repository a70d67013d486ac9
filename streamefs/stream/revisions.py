"""Brings what a pipeline has learnt into line with a window that has changed under it."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from streamefs.stats.policy import Policy
from streamefs.stats.sequential import Cusum
from streamefs.stream.changes.incidents import NEW_NORMAL
from streamefs.stream.events import Event
from streamefs.stream.pipeline import Pipeline
from streamefs.stream.tracking.lifecycle import CONFIRMED, VANISHED, Lifecycle
from streamefs.stream.window.clock import Clock


def retype(pipeline: Pipeline, kinds: Mapping[str, str]) -> None:
    """Some columns have changed their kinds, or are now ignored."""
    pipeline.changes.reviewed = []
    for name in kinds:
        pipeline.labels.partitions.pop(name, None)


def rewind(pipeline: Pipeline, step: int, clock: Clock) -> None:
    """The clock has gone back to a step. Rules and open incidents stay, and are tested from there on."""
    changes, now = pipeline.changes, clock.end(step)
    changes.last, changes.doubted_shift = None, None
    changes.incidents = [each for each in changes.incidents if each.stop is None or each.stop <= step]
    for incident in changes.open():
        incident.start, incident.back = min(incident.start, step + 1), Cusum(step + 1)
    pipeline.drift.told, pipeline.alerts.told, pipeline.registry.searched = {}, {}, None
    for tracked in pipeline.registry.rules:
        for name in ("found", "untested", "informed", "since"):
            setattr(tracked, name, min(getattr(tracked, name), now))
        tracked.proof = replace(tracked.proof, since=min(tracked.proof.since, now))
        tracked.restart_tests(now)


def rescale(pipeline: Pipeline, share: float) -> None:
    """From now on, the stream rightly gets only a share of the records that it did."""
    cube = pipeline.changes.cube
    for s in np.flatnonzero(pipeline.changes.totals).tolist():
        cube.forecasts.move(s, cube.layout, math.log(share) * (np.arange(cube.layout.count) == 0))


def end_all(pipeline: Pipeline, step: int, clock: Clock, policy: Policy) -> list[Event]:
    """End the incidents and rules of a key that has left. Its forecasts and ids stay, in case it returns."""
    changes, alerts, registry = pipeline.changes, pipeline.alerts, pipeline.registry
    why = "No longer watched, as this key has sent nothing for a window."
    events = [
        replace(each.event("recovered", f"{why} It was: {each.text}", clock), reason=NEW_NORMAL)
        for each in changes.open()
        if each.id in alerts.raised and not each.echo
    ]
    changes.last, changes.incidents, changes.cube.inside, alerts.raised, alerts.held = None, [], {}, [], {}
    registry.retire(clock.start(step))
    lifecycle = Lifecycle(clock.end(step), clock.window.size, 0.0, 0, policy)
    for tracked in registry.live:
        if tracked.status == CONFIRMED and not tracked.echo:
            text = f"Gone: {tracked.rule.brief}, as this key has sent nothing for a window."
            events.append(Event(VANISHED, text, tracked.id, outcome=tracked.rule.outcome))
        lifecycle.end(tracked, min(tracked.informed, lifecycle.now))
    return events
