"""Brings what has been learnt into line with a window that has changed under it."""

from dataclasses import replace

from streamefs.stats.policy import Policy
from streamefs.stats.sequential import Cusum
from streamefs.stream.events import Event
from streamefs.stream.pipeline import Pipeline
from streamefs.stream.tracking.lifecycle import CONFIRMED, VANISHED, Lifecycle
from streamefs.stream.watching import Watching
from streamefs.stream.window.clock import Clock


def rewind_changes(watching: Watching, step: int, clock: Clock) -> None:
    """The clock has gone back to a step. Open incidents stay, and are tested from there on."""
    changes, now = watching.changes, clock.end(step)
    changes.last, changes.doubted_shift, watching.drift.told = None, None, {}
    changes.incidents = [each for each in changes.incidents if each.stop is None or each.stop <= step]
    for incident in changes.open():
        course = incident.course
        incident.start, incident.back = min(incident.start, step + 1), Cusum(step + 1)
        course.since, course.until, course.counted = min(course.since, now), min(course.until, now), step


def rewind_rules(pipeline: Pipeline, now: int) -> None:
    """The same for rules."""
    pipeline.news.told = {}
    for registry in pipeline.registries:
        registry.searched = registry.changed_at = None
        for tracked in registry.rules:
            for name in ("found", "untested", "informed", "since"):
                setattr(tracked, name, min(getattr(tracked, name), now))
            tracked.proof = replace(tracked.proof, since=min(tracked.proof.since, now))
            tracked.restart_tests(now)


def end_rules(pipeline: Pipeline, step: int, clock: Clock, policy: Policy) -> list[Event]:
    """End the rules of a key that has left. Their ids stay, in case it returns."""
    lifecycle, events = Lifecycle(clock.end(step), clock.window.size, 0.0, 0, policy), []
    for registry in pipeline.registries:
        registry.retire(clock.start(step))
        for tracked in registry.live:
            if tracked.status == CONFIRMED and not tracked.echo:
                text = f"Gone: {tracked.rule.brief}, as this key is silent: it has sent nothing for a window."
                events.append(Event(VANISHED, text, tracked.id, outcome=tracked.rule.outcome))
            lifecycle.end(tracked, min(tracked.informed, lifecycle.now))
    return events
