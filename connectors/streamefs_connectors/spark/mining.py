"""Rules from a table too big for one machine: search a sample, then count on the cluster."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

import streamefs
from streamefs import InputError, Monitor, RuleSet, Target, metric_for
from streamefs_connectors.spark import columns, counting, sampling


def mine(
    table: DataFrame,
    target: str,
    classes: Iterable[object] | object = None,
    algorithm: str = "efs",
    *,
    sample: int = 1_000_000,
    where: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    ignore: Iterable[str] = (),
    kinds: Mapping[str, str] | None = None,
    known: Iterable[str] = (),
    labels: int | Mapping[str, Mapping[str, float]] | None = None,
    partition: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> RuleSet:
    """Like `streamefs.mine`, for a Spark DataFrame.

    The driver searches about `sample` records. The rules' counts and measures are those of the whole
    table, exactly; their p-values are the sample's.
    """
    columns.check_frame(table, "mine", streaming=False)
    if not isinstance(sample, int | np.integer) or sample < 1000:
        raise InputError(f"sample is {sample!r}, and must be a whole number of at least 1000.")
    options: dict[str, Any] = {"labels": labels, "partition": partition, "settings": settings, "seed": seed}
    # A monitor takes the same parameters, and refuses bad ones before the cluster has read anything.
    checked = Monitor(
        str(target),
        window=2,
        every=2,
        algorithm=algorithm,
        ignore=ignore,
        kinds=kinds,
        pin=known,
        weight=weight,
        where=where,
        **options,
    ).settings
    goal, time = Target.parse(str(target), table.columns), time and columns.column_named(time, table)
    if not metric_for(goal).has_response:
        raise InputError(f"{goal} is the records in each step, so it needs steps. Use replay.")
    records, only = columns.prepared(table, checked, time), columns.where_of(checked, table)

    sizes = sampling.class_sizes(records, goal, time, only)
    rates = sampling.rates(sizes, sample)
    drawn = sampling.draw(records, goal, time, only, rates, seed)
    found = streamefs.mine(
        drawn, target, classes, algorithm, where=where,
        time=time, weight=weight, ignore=checked["ignore"], kinds=kinds, known=checked["pin"], **options,
    )  # fmt: skip
    rules = counting.counted(found, records, time)
    rules = replace(
        rules,
        notices=(
            *sampling.notices(rates, len(drawn), sizes.total(), "rows" if weight else "records"),
            *rules.notices,
        ),
    )
    return rules.sort("wracc") if rules.algorithm == "efs" else rules
