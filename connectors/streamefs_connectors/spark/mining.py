"""Rules from a table too big for one machine: search a sample, then count on the cluster."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame

import streamefs
from streamefs import InputError, Monitor, RuleSet, Target
from streamefs_connectors.spark import columns, sampling


def mine(
    table: DataFrame,
    target: str,
    classes: Iterable[object] | object = None,
    algorithm: str = "efs",
    *,
    sample: int = 1_000_000,
    time: str | None = None,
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
        str(target), window=2, every=2, algorithm=algorithm, ignore=ignore, kinds=kinds, pin=known, **options
    ).settings
    goal, time = Target.parse(str(target), table.columns), time and columns.column_named(time, table)
    records = columns.prepared(table, checked, time)

    sizes = sampling.class_sizes(records, goal, time)
    rates = sampling.rates(sizes, sample)
    drawn = sampling.draw(records, goal, time, rates, seed)
    found = streamefs.mine(
        drawn, target, classes, algorithm,
        time=time, ignore=checked["ignore"], kinds=kinds, known=checked["pin"], **options,
    )  # fmt: skip
    rules = _counted(found, records, goal, time)
    rules = replace(rules, notices=(*sampling.notices(rates, len(drawn), sizes.total()), *rules.notices))
    return rules.sort("wracc") if rules.algorithm == "efs" else rules


def _counted(found: RuleSet, records: DataFrame, goal: Target, time: str | None) -> RuleSet:
    """Every figure comes from this one pass, so they agree even if the table has grown since the sample."""
    used = {goal.column, time, *(name for rule in found for name in rule.sources)}
    parts = columns.map_tables(columns.only(records, used), partial(_count, found, time), "sums string")
    total = _Sums(len(found))
    for row in parts.collect():
        total.add(**json.loads(row.sums))
    classes = dict(sorted(total.classes.items()))
    tallies = np.stack([total.tallies[name] for name in classes], axis=1)
    sizes, names = np.array(list(classes.values())), tuple(classes)
    rules = tuple(rule.with_tally(tally, sizes, names) for rule, tally in zip(found, tallies, strict=True))
    left_out = {"time": total.records - total.timed, "target": total.timed - total.classes.total()}
    notices = [f"Left out {n:,} record{'s' * (n > 1)} without a {what}." for what, n in left_out.items() if n]
    return replace(
        found, rules=rules, records=total.records, classes=classes, notices=(*notices, *found.notices)
    )


class _Sums:
    """Whole numbers all, the fuzzy degrees too, so that how Spark splits the table changes nothing."""

    def __init__(self, rules: int) -> None:
        self.records = self.timed = 0
        self.classes: Counter[str] = Counter()
        #: By class, each rule's covered records and their degrees.
        self.tallies: dict[str, NDArray[np.int64]] = {}
        self._shape = rules, 2

    def add(self, records: int, timed: int, classes: dict[str, int], tallies: dict[str, Any]) -> None:
        self.records, self.timed = self.records + records, self.timed + timed
        self.classes.update(classes)
        for name, tally in tallies.items():
            self.tallies[name] = self.tallies.get(name, 0) + np.array(tally, np.int64).reshape(self._shape)

    def to_json(self) -> str:
        sums = {"records": self.records, "timed": self.timed, "classes": self.classes}
        return json.dumps(sums | {"tallies": {name: t.tolist() for name, t in self.tallies.items()}})


def _count(rules: RuleSet, time: str | None, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    sums = _Sums(len(rules))
    for records in tables:
        timed = sampling.timed(records, time)
        if not len(timed):
            sums.add(len(records), 0, {}, {})
            continue
        table = rules.table_for(timed)
        tallies = [rule.tally(table) for rule in rules]
        by_class = {name: [tally[k] for tally in tallies] for k, name in enumerate(table.classes)}
        sums.add(len(records), len(timed), table.target.totals(), by_class)
    yield pa.table({"sums": [sums.to_json()]})
