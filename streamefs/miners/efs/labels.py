"""The labels of `efs`, moved to where tuning has put its rules' limits."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean

from streamefs.fuzzy import Label, Partition
from streamefs.rules import Rule

# Labels beyond this stay where they are, as a moved peak could overflow.
_LARGEST = 1e300


def tuned_labels(partitions: Mapping[str, Partition], rules: Iterable[Rule]) -> dict[str, tuple[Label, ...]]:
    """Each column's labels, with the two on either side of a limit displaced so that they cross at it.

    Of several limits between the same two labels, that of the first rule counts. A label between two
    limits has the mean of their shifts. Every other label keeps its peak, and has the shift 0.
    """
    limits: dict[str, list[float]] = {}
    for rule in rules:
        for condition in rule.conditions:
            ends = (x for limit in condition.ranges for x in limit if x is not None)
            limits.setdefault(condition.column, []).extend(ends)
    return {name: _displaced(partition, limits.get(name, [])) for name, partition in partitions.items()}


def _displaced(partition: Partition, limits: list[float]) -> tuple[Label, ...]:
    centres, last = partition.centres, len(partition) - 1
    if not limits or not last or max(-centres[0], centres[-1]) > _LARGEST:
        return partition.labels
    # Crossing k lies between the labels k and k + 1. A 2-tuple moves it no further than to their peaks.
    crossings: dict[int, float] = {}
    for limit in limits:
        limit = min(max(limit, centres[0]), centres[-1])
        crossings.setdefault(min(math.floor(partition.position(limit)), last - 1), limit)
    shifts, slopes = {}, {}
    for k, limit in crossings.items():
        position = partition.position(limit)
        shifts[k] = partition.two_tuple(position + 0.5).shift
        # Labels are unevenly spaced, so the nearer of the two moved peaks sets the width of the slope.
        reach = min(
            *(abs(partition.value(position + side) - limit) for side in (-0.5, 0.5)),
            *(abs(crossings[other] / 2 - limit / 2) for other in (k - 1, k + 1) if other in crossings),
        )
        slopes[k] = float(f"{limit - reach:.12g}"), float(f"{limit + reach:.12g}")
    corners: list[float | None] = [None, None]
    reached = -math.inf
    for k in range(last):
        start = slopes[k - 1][1] if k - 1 in slopes else centres[k]
        end = slopes[k + 1][0] if k + 1 in slopes else centres[k + 1]
        # The maximum keeps rounding from putting two corners out of order.
        corners += [reached := max(reached, corner) for corner in slopes.get(k, (start, end))]
    corners += [None, None]
    labels = []
    for k, name in enumerate(partition.names):
        a, b, c, d = corners[2 * k : 2 * k + 4]
        shift = fmean([shifts[side] for side in (k - 1, k) if side in shifts] or [0.0])
        labels.append(Label(name, (a, b, c, d), round(shift, 3)))
    return tuple(labels)
