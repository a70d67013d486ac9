"""The explanation that goes with an alert: the incident's steps against the steps before."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from streamefs.arrays import Json
from streamefs.data.table import Categories
from streamefs.data.target import ALL, VOLUME, Target
from streamefs.explanation.result import explained
from streamefs.explanation.sides import Sides
from streamefs.stream.changes.watch import Watch
from streamefs.stream.events import Event


def with_explanations(events: Sequence[Event], watch: Watch) -> list[Event]:
    """A step's events, with an explanation in each alert. Alerts of one metric and start share theirs."""
    explain = cache(partial(_explain, watch))
    incidents = {each.id: each for each in watch.state.open() if not each.echo}
    return [
        replace(event, explanation=explain(own.metric, own.outcome, own.start))
        if event.kind == "spike" and (own := incidents.get(event.incident or ""))
        else event
        for event in events
    ]


def _explain(watch: Watch, metric: str, outcome: str, start: int) -> Json | None:
    """From the scan's history. None if the metric has no value on one side, or no step before is left."""
    segments, target = watch.segments, watch.step.target
    table, first, edges = segments.table, segments.first_step(start), segments.edges
    if metric == VOLUME or target is None:
        target, one_class = Target("", function="count"), Categories(np.zeros(len(table), np.int32), (ALL,))
        table = replace(
            table, target=one_class, amounts=None, weight=watch.volume.sums[:, 0].astype(np.int64)
        )
    if first == 0 or not len(table):
        return None
    edges = np.r_[0, np.cumsum(~table.target.missing())][edges]
    classes = () if target.function else (outcome,)
    sides = Sides(table.labelled(), target, classes, edges, first, segments.exposures)
    if not sides.can_be_compared:
        return None
    clock, numbers = segments.clock, segments.numbers.tolist()
    moments = [clock.show(clock.end(n)) for n in (numbers[0] - 1, numbers[first] - 1, numbers[-1])]
    return explained(sides) | {
        "periods": {
            "before": {"start": moments[0], "end": moments[1]},
            "after": {"start": moments[1], "end": moments[2]},
        },
        "per_step": target.is_total,
        # An exposure below 1 means a sample, but in the first step, where the records may have begun late.
        "sampled": bool((segments.exposures[1:] < 1).any()),
    }
