"""Counts rules on every record of a Spark table, from sums that each partition makes of its own."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame

from streamefs import Rule, RuleSet, metric_for
from streamefs_connectors.spark import columns, parcels, sampling

#: Named sums, each a number or an array.
Sums = dict[str, Any]

# A quantile's 64 bits are found this many at a time.
_BITS = 16
_SIGN = np.uint64(1 << 63)


def counted(found: RuleSet, records: DataFrame, time: str | None) -> RuleSet:
    """All counts come from one pass, so they agree even if the table has grown since the sample."""
    assert found.target is not None
    used = {*found.target.columns, time, found.weight, *(name for rule in found for name in rule.sources)}
    used |= {*(found.where.columns if found.where else ())}
    scan, metric = _Scan(columns.only(records, used), found, time), metric_for(found.target)
    quantiles = _quantiles(scan, found.target.share) if len(found) and not metric.is_additive else None
    sums = scan.add_up(partial(_sums, found, None if quantiles is None else quantiles[0]))

    classes = {
        name.removeprefix("class "): _count(n)
        for name, n in sorted(sums.items())
        if name.startswith("class ")
    }
    tallies = np.stack([sums[f"tally {name}"].reshape(-1, 2) for name in classes], axis=1)
    sizes, names = np.array(list(classes.values())), tuple(classes)
    rules = [rule.with_tally(tally, sizes, names) for rule, tally in zip(found, tallies, strict=True)]
    if not metric.has_classes:
        rules = [_with_values(rule, k, sums, quantiles) for k, rule in enumerate(rules)]
    left_out = {"time": sums["rows"] - sums["timed"], "target": sums["timed"] - sums["labelled"]}
    notices = [
        f"Left out {n:,} record{'s' * int(n > 1)} without a {what}." for what, n in left_out.items() if n
    ]
    notices += [
        f'"{found.target}" has no value for {n:,} row{"s" * int(n > 1)}, because of {reason}.'
        for name, n in sorted(sums.items())
        if (reason := name.removeprefix("fault ")) != name
    ]
    return replace(
        found,
        rules=tuple(rules),
        records=_count(sizes.sum() if found.weight else sums["rows"]),
        classes=classes if metric.has_classes else {},
        notices=(*notices, *found.notices),
        # The sample has no record without a time, and so can't tell that the rules' SQL must leave those out.
        time=time if left_out["time"] else None,
    )


@dataclass(frozen=True)
class _Scan:
    records: DataFrame
    rules: RuleSet
    time: str | None

    def add_up(self, sums_of: Callable[[Any], Sums]) -> Sums:
        """One pass. Counts add up exactly, the fuzzy degrees too, so how Spark splits changes none."""
        rules, time = self.rules, self.time

        def partition(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
            total: Sums = {}
            for records in tables:
                records = parcels.meeting(records, rules.where) if rules.where else records
                timed = sampling.timed(records, time)
                if rules.target and rules.target.has_arithmetic:
                    faults = rules.target.undefined(timed.select([*rules.target.columns]).to_pandas())
                    _add(total, {f"fault {reason}": int(rows.sum()) for reason, rows in faults.items()})
                labelled = timed.filter(sampling.classes_of(timed, rules.target).codes >= 0)
                _add(total, {"rows": len(records), "timed": len(timed), "labelled": len(labelled)})
                _add(total, sums_of(rules.table_for(labelled)) if len(labelled) else {})
            yield pa.table({"sums": [json.dumps(total, default=lambda array: array.tolist())]})

        total: Sums = {}
        for row in columns.map_tables(self.records, partition, "sums string").collect():
            _add(total, json.loads(row.sums))
        return total


def _count(number: Any) -> Any:
    """An int, unless the weights make it a fraction."""
    return float(number) if number % 1 else int(number)


def _add(total: Sums, more: Sums) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + (np.array(amount) if isinstance(amount, list) else amount)


def _sides(rules: RuleSet, table: Any) -> Iterator[NDArray[np.bool_]]:
    """All rows, then those inside and outside each rule."""
    yield np.ones(len(table), np.bool_)
    for rule in rules:
        cover = rule.cover(table)
        yield from (cover, ~cover)


def _sums(rules: RuleSet, quantile: float | None, table: Any) -> Sums:
    tallies = np.array([rule.tally(table) for rule in rules])
    sums: Sums = {}
    for k, (name, size) in enumerate(zip(table.classes, table.class_counts(), strict=True)):
        sums |= {f"class {name}": size, f"tally {name}": tallies[:, k].ravel() if len(rules) else tallies}
    if not (metric := metric_for(rules.target)).has_classes:
        bases = metric.denominators(table)
        terms = [bases, metric.numerators(table)]
        if quantile is not None:
            terms[1:] = bases * (table.amounts.values > quantile), bases * (table.amounts.values >= quantile)
        sums["sides"] = np.array([[cover @ term for term in terms] for cover in _sides(rules, table)])
    return sums


def _with_values(rule: Rule, number: int, sums: Sums, quantiles: list[float | None] | None) -> Rule:
    assert rule.values is not None
    places, sides = [1 + 2 * number, 2 + 2 * number, 0], sums["sides"]
    # Where no value is above a quantile, as with a timeout, those at it count.
    bases, totals = sides[:, 0], sides[:, 1 if quantiles is None or sides[0, 1] else 2]
    means = [float(total / base) if base else None for total, base in zip(totals, bases, strict=True)]
    inside, elsewhere, overall = ((quantiles or means)[place] for place in places)
    excess = float(totals[places[0]] - bases[places[0]] * (means[0] or 0.0))
    figures = {"inside": inside, "elsewhere": elsewhere, "overall": overall, "excess": excess}
    if hasattr(rule.values, "base"):
        figures["base"] = float(bases[places[0]])
    return replace(rule, values=rule.values.from_dict(figures))


def _quantiles(scan: _Scan, share: float) -> list[float | None]:
    """The exact quantile of each side, by radix selection: each pass fixes its next bits."""
    count = 1 + 2 * len(scan.rules)
    prefixes, below, sizes = [0] * count, [0] * count, [0] * count
    for shift in range(64 - _BITS, -1, -_BITS):
        sums = scan.add_up(partial(_digits, scan.rules, tuple(prefixes), shift))
        histograms: list[Counter[int]] = [Counter() for _ in range(count)]
        for name, records in sums.items():
            if name[0].isdigit():
                side, digit = map(int, name.split())
                histograms[side][digit] = records
        for side, histogram in enumerate(histograms):
            sizes[side], digit = sizes[side] or histogram.total(), 0
            for digit in sorted(histogram):
                if (below[side] + histogram[digit]) / sizes[side] >= share:
                    break
                below[side] += histogram[digit]
            prefixes[side] = prefixes[side] << _BITS | digit
    keys = np.array(prefixes, np.uint64)
    values = np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64).tolist()
    return [value if size else None for value, size in zip(values, sizes, strict=True)]


def _digits(rules: RuleSet, prefixes: tuple[int, ...], shift: int, table: Any) -> Sums:
    """For each side, the records by their next bits, of those whose value starts with its prefix."""
    bits = (table.amounts.values + 0.0).view(np.uint64)
    # As whole numbers, these are in the order of the values.
    keys = np.where(bits >= _SIGN, ~bits, bits | _SIGN) >> np.uint64(shift)
    starts, digits = keys >> np.uint64(_BITS), (keys & np.uint64(2**_BITS - 1)).astype(np.intp)
    sums: Sums = {}
    records = table.row_records
    for side, (prefix, cover) in enumerate(zip(prefixes, _sides(rules, table), strict=True)):
        rows = cover & (starts == prefix)
        counts = np.bincount(digits[rows], records[rows])
        sums |= {f"{side} {digit}": _count(counts[digit]) for digit in np.flatnonzero(counts).tolist()}
    return sums
