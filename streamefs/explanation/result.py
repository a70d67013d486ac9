"""An explanation as JSON, which docs/explain.md describes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from streamefs.arrays import Flags, Floats, Json
from streamefs.data.counts import as_count
from streamefs.explanation.causes import Cause, find_causes, parts_of, stratified
from streamefs.explanation.circular import circular_columns
from streamefs.explanation.evidence import change_gain, volume_sums
from streamefs.explanation.noise import draw_dispersion, size_dispersion, step_dispersion
from streamefs.explanation.search import ALPHA, p_value
from streamefs.explanation.sides import Sides
from streamefs.explanation.terms import SingleTerms
from streamefs.metrics.families import POISSON
from streamefs.rules import Condition, Rule
from streamefs.rules.columns import source_of

_SIDES = ("before", "after")
# An outlier is this many times as large as all but a hundredth of the amounts.
_OUTLIER_FACTOR = 10


def explained(sides: Sides, *, timed: bool = False) -> Json:
    """If `timed`, it has histories."""
    if circular := circular_columns(sides):
        columns = {name: column for name, column in sides.table.columns.items() if name not in circular}
        sides = replace(sides, table=replace(sides.table, columns=columns))
    real = replace(sides, standardized=False) if sides.standardized and sides.likeness else sides
    singles, (before, after) = SingleTerms(sides), sides.values
    causes = find_causes(singles)
    parts = parts_of(sides, causes) if causes else np.empty((0, 2))
    order = np.argsort(-abs(parts.sum(axis=1)), kind="stable").tolist()
    whole = _whole_p_value(sides)
    used = {condition.column for cause in causes for condition in cause.found.conditions}
    out: Json = {
        "target": str(sides.target),
        "classes": list(sides.classes),
        "before": before,
        "after": after,
        "rest": after - before - math.fsum(parts.ravel()),
        "verdict": "causes"
        if causes
        else "alike"
        if whole <= ALPHA and not math.isclose(before, after, rel_tol=1e-12)
        else "chance",
        "p_value": whole,
        "paradox": _is_paradox(sides, causes),
        "records": {
            name: as_count(sides.weights[rows].sum()) for name, rows in zip(_SIDES, sides.rows, strict=True)
        },
        "causes": [_cause(sides, real, causes[k], parts[k], timed) for k in order],
        "replaced": sorted({source_of(name) for name in singles.replaced} - set(map(source_of, used))),
        "circular": circular,
    }
    if sides.metric.is_total:
        out["totals"] = _totals(real, real.all_rows)
    if not causes and (outlier := _outlier(sides)) is not None:
        out["outlier"] = outlier
    if timed:
        out["history"] = {"first_after": sides.first, "values": _history(real, real.all_rows)}
    return out


def _totals(real: Sides, cover: Flags) -> Json:
    return {name: real.value(cover, rows, 1.0) for name, rows in zip(_SIDES, real.rows, strict=True)}


def _cause(sides: Sides, real: Sides, cause: Cause, parts: Floats, timed: bool) -> Json:
    """`real` are the sides without the weights that make them alike."""
    found = cause.found
    out, alternatives = _segment(found.conditions), found.search.alternatives(found)
    sums = sides.summed(sides.exact_sums, found.cover, sides.side_edges)
    for name, rows, value, own in zip(_SIDES, sides.rows, sides.side_values(found.cover), sums, strict=True):
        share = own[0] / (sides.bases[rows].sum() or 1.0)
        out[name] = {"value": value, "share": float(share), "records": as_count(own[2])}
    out |= {"mix": float(parts[0]) + 0.0, "rate": float(parts[1]) + 0.0, "p_value": found.p_value}
    out["alternatives"] = [_segment(each.conditions) | {"overlap": each.overlap} for each in alternatives]
    own_columns = Rule(found.conditions, "").sources
    rivals = [Rule(each.conditions, "").sources for each in alternatives if each.tied]
    out["confounded"] = sorted(
        {
            name
            for theirs in rivals
            if own_columns - theirs and theirs - own_columns
            for name in theirs ^ own_columns
        }
    )
    if timed:
        own, whole = (real.summed(real.exact_sums, c, real.edges)[:, 0] for c in (found.cover, real.all_rows))
        shares = [a / b if b else None for a, b in zip(own.tolist(), whole.tolist(), strict=True)]
        out["history"] = {"values": _history(real, found.cover), "shares": shares}
    return out


def _segment(conditions: tuple[Condition, ...]) -> Json:
    return {"text": Rule(conditions, "").text, "conditions": [each.to_dict() for each in conditions]}


def _history(sides: Sides, cover: Flags) -> list[float | None]:
    return [sides.value(cover, slice(*rows), 1.0) for rows in pairwise(sides.edges.tolist())]


def _whole_p_value(sides: Sides) -> float:
    """That the whole metric moved by chance. A sum has two tests: of its records, and of their mean."""
    sums = stratified(sides, [])
    steps, tests = sides.summed(sums, sides.all_rows, sides.edges), []
    if sides.metric.has_response:
        tests.append((sides.tested.family, steps, draw_dispersion(sides, sums, sides.all_rows)))
    if sides.metric.is_total:
        tests.append(
            (
                POISSON,
                volume_sums(sides, steps, sides.tested_exposures),
                size_dispersion(sides, sums, sides.all_rows),
            )
        )
    gain = max(
        float(change_gain(family, np.add.reduceat(own, [0, sides.first])))
        / (
            step_dispersion(family, [own[:, None]], sides.first, least, sides.likeness)[0]
            if sides.has_runs
            else least
        )
        for family, own, least in tests
    )
    return p_value(gain, sides.cost + math.log(len(tests)))


def _outlier(sides: Sides) -> float | None:
    """The amount of one row that makes most of a change by itself. The tests cap such amounts."""
    amounts, (before, after) = sides.table.amounts, sides.values
    if amounts is None or not sides.metric.is_additive or sides.series is not None or before == after:
        return None
    row = int(abs(sides.responses).argmax())
    side, others = int(row >= sides.rows[1].start), np.arange(len(sides.table)) != row
    without = sides.side_values(others)[side]
    part = 0.0 if without is None else (sides.values[side] - without) * (2 * side - 1) / (after - before)
    far = (
        abs(sides.responses[row])
        > _OUTLIER_FACTOR * np.quantile(abs(sides.responses), 0.99, method="lower")
        > 0
    )
    return float(amounts.values[row]) if far and part > 0.5 else None


def _is_paradox(sides: Sides, causes: Sequence[Cause]) -> bool:
    """Simpson's: in each cause and outside them the metric moved against the whole, and not by chance."""
    covers, (before, after) = [cause.found.cover for cause in causes], sides.values
    if not covers or sides.metric.is_total:
        return False
    groups = [*covers, ~np.logical_or.reduce(covers)]
    moves = [new - old for old, new in map(sides.side_values, groups) if old is not None and new is not None]
    if len(moves) < 2 or any(move * (after - before) >= 0 for move in moves):
        return False
    sums = stratified(sides, covers)
    gain = change_gain(sides.tested.family, sides.summed(sums, sides.all_rows, sides.side_edges))
    return p_value(float(gain) / draw_dispersion(sides, sums, sides.all_rows)) <= ALPHA
