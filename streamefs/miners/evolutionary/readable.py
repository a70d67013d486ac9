"""Conditions on labels, made easier to read while they cover the same records."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from streamefs.arrays import Floats
from streamefs.fuzzy import Partition, round_between
from streamefs.rules import Condition

# How far a limit may move, as a share of the distance between two labels.
_LEEWAY = 0.005


def with_round_limits(
    condition: Condition, values: Floats, partition: Partition, cut: float = 0.5
) -> Condition:
    """Each limit moved to a rounder number close by, without passing any of `values`."""
    leeway = min(_LEEWAY * high - _LEEWAY * low for low, high in pairwise(partition.centres))

    def rounded(limit: float | None, may_fall: bool) -> float | None:
        if limit is None or (may_fall and limit == float(f"{limit:.4g}")):
            return limit
        if not may_fall:
            # A value that only a rounding error puts above the label's foot stays uncovered.
            limit = max(limit, math.nextafter(float(f"{limit:.12g}"), math.inf))
        below = values[values < limit].max(initial=limit - leeway * may_fall)
        return round_between(float(below), float(values[values >= limit].min(initial=limit + leeway)))

    # At a cut of 0, a lower limit has to stay above the label's foot, where the degree is 0.
    return replace(
        condition, ranges=tuple((rounded(a, cut > 0), rounded(b, True)) for a, b in condition.ranges)
    )


def wording(names: Sequence[str], labels: Sequence[int]) -> str:
    """A set of labels in few words: "Low or High", "Very low to Medium", "not Medium"."""
    if len(labels) == len(names) - 1 > 2:
        return f"not {next(name for k, name in enumerate(names) if k not in labels)}"
    runs = [
        [names[k] for _, k in run] for _, run in groupby(enumerate(labels), lambda pair: pair[1] - pair[0])
    ]
    return " or ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else " or ".join(run) for run in runs)
