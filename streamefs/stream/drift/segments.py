"""Where a column has shifted, and whether the target has moved with it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from streamefs.arrays import Flags, Json
from streamefs.data.table import Table, concatenate
from streamefs.kernels.families import evidence
from streamefs.metrics.families import BINOMIAL, compare
from streamefs.metrics.response import Response
from streamefs.rules import Rule
from streamefs.search.bins import Bins
from streamefs.search.climbing import hill_climb
from streamefs.search.limits import sharp_limits
from streamefs.search.objective import Objective
from streamefs.stats.baseline import Baseline
from streamefs.stats.policy import Policy
from streamefs.stream.changes.cube import Segment
from streamefs.stream.changes.watch import Watch
from streamefs.stream.drift.distributions import Distribution
from streamefs.stream.drift.numbers import shift_between
from streamefs.stream.drift.sentences import MEDIAN, MISSING, NEW_VALUE, SPREAD
from streamefs.stream.drift.shares import share_shift
from streamefs.stream.events import Shift

# The search reads at most so many rows of each side.
_ROWS = 10_000


def segment_of(name: str, before: Table, after: Table, features: Collection[str], policy: Policy) -> Segment:
    """The segment in which a column differs between two tables, while it is as before elsewhere; or none."""
    if name not in before.columns or not len(before):
        return ()
    before, after = before.thinned(_ROWS), after.thinned(_ROWS)
    usual = Distribution.of(before, name)
    gains = usual.counted(after, name) / after.records - usual.counts / before.records
    has_gained = gains >= policy.part * gains.max()
    old, new = (has_gained[usual.bins(each, name)] for each in (before, after))
    kept = [
        n for n in features if n in after.columns and type(before.columns.get(n)) is type(after.columns[n])
    ]
    old_part, new_part = (Table({n: each.columns[n] for n in kept}, each.target) for each in (before, after))
    if not kept:
        return ()
    # The first search looks for where the values that gained are common now. But they may always have been
    # commoner there, so the second looks for where they are commoner than before.
    searches = (
        (new_part, new, list[Flags]()),
        (concatenate([old_part, new_part]), np.r_[~old, new], [np.r_[old, new]]),
    )
    best, most = Segment(), policy.decisive
    for table, response, strata in searches:
        bins = Bins(table)
        baseline = Baseline.fit(Response(BINOMIAL, np.ones(len(table)), response * 1.0), strata)
        objective = Objective(bins, baseline)
        terms = hill_climb(objective, [], policy.conditions)[1]
        conditions = bins.conditions_of(terms, sharp_limits(objective, terms))
        was, now = (Rule(conditions, "").cover(each) for each in (before, after))
        gain = float(compare(BINOMIAL, _sums(new, now), _sums(old, was))[1]) - objective.cost(terms)
        if (
            gain > most
            and now.mean() <= policy.same_cover
            and _is_alone(name, before, after, was, now, policy)
        ):
            best, most = conditions, gain
    return best


def _sums(cases: Flags, cover: Flags) -> tuple[float, float, float]:
    return float(cover.sum()), float((cases & cover).sum()), float(cover.sum()) / 2


def _is_alone(name: str, before: Table, after: Table, was: Flags, now: Flags, policy: Policy) -> bool:
    """Whether the column is as before outside a segment, or has moved far less there than inside."""
    if was.all() or not (was.any() and now.any()):
        return False
    inside, rest = (Distribution.of(before[rows], name) for rows in (was, ~was))
    counts = rest.counted(after[~now], name)
    # The index grows with the square of a small shift.
    is_small = rest.psi(counts) < policy.part**2 * min(
        inside.psi(inside.counted(after[now], name)), policy.shifted_psi
    )
    return is_small or not rest.differs(counts, int((~now).sum()), policy)


def largest_shift(name: str, usual: Distribution, before: Table, after: Table, policy: Policy) -> Shift:
    """What has moved most in a column: its share missing, its level, its spread, or the share of one bin."""
    row = usual.row(after, name, policy)
    k = int((gains := np.array(row["now"]) - row["before"]).argmax())
    if abs(row["missing"] - row["missing_before"]) >= policy.part * gains[k]:
        return share_shift(name, MISSING, row["missing_before"], row["missing"])
    if row["unseen_values"] and row["unseen"] >= policy.part * gains[k]:
        return replace(share_shift(name, NEW_VALUE, 0.0, row["unseen"]), values=tuple(row["unseen_values"]))
    moves = (shift_between(name, what, before, after, policy) for what in (MEDIAN, SPREAD))
    return next(
        filter(None, moves), share_shift(name, f"share of {row['bins'][k]}", row["before"][k], row["now"][k])
    )


def target_between(watch: Watch, before: Table, after: Table) -> Json | None:
    """The figures of the target that has most evidently moved between two tables. None without one."""
    sides, found = (before, after), []
    for s, own in enumerate(zip(*map(watch.summing.signals, sides), strict=True)):
        metric, family = own[0][0], own[0][1].family
        old, new = (metric.per_record.value(watch.summing.counted(metric, each)) for each in sides)
        if not metric.has_response or old is None or new is None:
            continue
        variance, phi = watch.reading.noise(s)
        (past_w, past_y), (w, y) = ((signal.w.sum() / phi, signal.y.sum() / phi) for _, signal in own)
        mean = (past_y + y) / (past_w + w or 1.0)
        size, gain = map(float, compare(family, (w, y, w * mean), (past_w, past_y, past_w * mean)))
        shown = evidence(gain, size, variance) * (abs(size) >= watch.policy.least_size(total=False))
        text = f"{metric.per_record.claim(new, old)}, against {metric.per_record.show(old, old)} before"
        figures = {"metric": str(metric.target), "before": old, "after": new, "text": text}
        found.append((shown, figures | {"moved": shown >= watch.policy.decisive}))
    return max(found, key=lambda each: each[0])[1] if found else None
