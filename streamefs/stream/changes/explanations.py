"""The explanation that goes with an alert: the incident's steps against the steps before."""

from dataclasses import replace

import numpy as np

from streamefs.arrays import Json
from streamefs.data.table import Categories
from streamefs.data.target import ALL
from streamefs.explanation.result import explained
from streamefs.explanation.sides import Sides
from streamefs.stream.changes.records import Finding, Records
from streamefs.stream.step import searched
from streamefs.stream.window.panes import may_hold_samples, without


def explanation_of(records: Records, finding: Finding) -> Json | None:
    """None if the metric has no value on one side, or no step before is left."""
    watched, metric, clock = records.watched, records.watched.metric, records.watched.step.clock
    table = searched(watched.summing.counted(metric, records.table), watched.step.fixed, [])
    # A column that only says when a record came would tell the sides apart, and explain nothing.
    table = without(table, [watched.cube.axes[k].column for k in watched.idle_axes])
    if not metric.has_response:
        table = replace(table, target=Categories(np.zeros(len(table), np.int32), (ALL,)), amounts=None)
    first, numbers = int(records.numbers.searchsorted(finding.start)), records.numbers.tolist()
    if first == 0 or not len(table):
        return None
    edges = records.steps[~table.target.missing()].searchsorted(range(len(numbers) + 1))
    sides = Sides(table.labelled(), metric.target, metric.classes, edges, first, records.exposures)
    if not sides.can_be_compared:
        return None
    start, split, end = (clock.show(clock.end(n)) for n in (numbers[0] - 1, numbers[first] - 1, numbers[-1]))
    periods = {"before": {"start": start, "end": split}, "after": {"start": split, "end": end}}
    sampled = may_hold_samples(records.table, records.steps[records.steps < len(numbers) - records.length])
    return explained(sides) | {"periods": periods, "per_step": metric.is_total, "sampled": sampled}
