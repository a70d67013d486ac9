"""The few segments that account for a change: first those of mix, then those of rate.

Mix comes first, because a shift in shares makes the rate of every segment around it seem to move.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamefs.arrays import Flags, Floats
from streamefs.explanation.decomposition import split
from streamefs.explanation.evidence import MixTest, RateTest, VolumeTest
from streamefs.explanation.noise import share_dispersion
from streamefs.explanation.search import ALPHA, Segment, SegmentSearch, corrected
from streamefs.explanation.sides import Sides
from streamefs.explanation.terms import SingleTerms

# The most causes of either kind.
_MOST_MIX, _MOST_RATE = 3, 4
# A cause accounts for at least this part of the change, and of the largest cause.
_LEAST_PART = 0.1
# For a sum or count, a cause's part of the change is at least this share of the change in its own total.
_LEAST_NET = 0.2
# Less than this part of the metric is a rounding error.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Cause:
    found: Segment
    of_mix: bool


def find_causes(singles: SingleTerms) -> list[Cause]:
    sides = singles.sides
    causes: list[Cause] = []
    sums, kept = stratified(sides, []), sides.all_rows
    for _ in range(_MOST_MIX):
        test = (VolumeTest if sides.metric.is_total else MixTest)(singles, sums, kept)
        if not (found := SegmentSearch(test).best()):
            break
        # One that is too small to report stays for now, so that the further tests allow for its shift.
        causes.append(Cause(found, True))
        kept = kept & ~found.cover
    sums, kept = stratified(sides, _covers(causes)) if causes else sums, sides.all_rows
    for _ in range(_MOST_RATE * sides.metric.has_response):
        if not (found := SegmentSearch(RateTest(singles, sums, kept)).best()):
            break
        if not _are_large_enough(sides, [*causes, Cause(found, False)])[-1]:
            break
        causes.append(Cause(found, False))
        kept = kept & ~found.cover
    # The rate tests had to allow also for a shift in shares that is no larger than usual.
    causes = [cause for cause in causes if not (cause.of_mix and _is_usual_shift(sides, cause.found))]
    causes = [cause for cause in causes if not (cause.of_mix and _is_redundant_mix(sides, cause, causes))]
    # An early cause can shrink to nothing beside later ones.
    while causes and not (reported := _are_reported(sides, causes)).all():
        del causes[int(np.flatnonzero(~reported)[-1])]
    return causes


def parts_of(sides: Sides, causes: Sequence[Cause]) -> Floats:
    """By cause, its mix and its rate."""
    return split(sides, _covers(causes), [cause.of_mix for cause in causes])


def stratified(sides: Sides, covers: list[Flags], *, by_side: bool = False) -> Floats:
    """The tested sums, where a row is expected to have the mean of the rows in just the same covers."""
    sums, cells = sides.tested_sums.copy(), sides.cells(covers)
    totals = sides.by_cell(sums, cells, 1 << len(covers))
    for side, rows in enumerate(sides.rows):
        w, y, _ = (totals[side] if by_side else totals.sum(axis=0)).T
        means = np.divide(y, w, out=np.zeros(len(w)), where=w > 0)
        sums[rows, 2] = sums[rows, 0] * (means.take(cells[rows]) if covers else means[0])
    return sums


def _covers(causes: Sequence[Cause]) -> list[Flags]:
    return [cause.found.cover for cause in causes]


def _are_large_enough(sides: Sides, causes: Sequence[Cause]) -> Flags:
    """By cause, whether the part for which it was found, mix or rate, is large enough to report."""
    covers, taken = [], ~sides.all_rows
    for cause in causes:
        # A cause of rate is measured only on the records that no earlier one covers.
        covers.append(cause.found.cover if cause.of_mix else cause.found.cover & ~taken)
        taken = taken if cause.of_mix else taken | cause.found.cover
    parts, (before, after) = abs(split(sides, covers, [cause.of_mix for cause in causes])), sides.values
    own = np.where([cause.of_mix for cause in causes], parts[:, 0], parts[:, 1])
    return own > max(_LEAST_PART * max(abs(after - before), parts.max()), _ROUNDING * abs(before + after))


def _are_reported(sides: Sides, causes: Sequence[Cause]) -> Flags:
    """By cause, whether it is large enough, and its part has the direction in which it moved itself."""
    reported, parts = _are_large_enough(sides, causes), parts_of(sides, causes)
    later = [k for k, cause in enumerate(causes) if not cause.of_mix][1:]
    for k, cause in enumerate(causes):
        if k in later:
            # Its rate can go against its own move if earlier causes hold most of its records.
            (old_w, old_y, _), (w, y, _) = sides.summed(sides.exact_sums, cause.found.cover, sides.side_edges)
            reported[k] &= (y * old_w - old_y * w) * parts[k, 1] > 0
        elif cause.of_mix and sides.metric.is_total:
            # Records that only took the place of like ones, as a new version's do, move no total.
            old, new = sides.side_values(cause.found.cover)
            reported[k] &= abs(parts[k].sum()) >= _LEAST_NET * abs((new or 0.0) - (old or 0.0))
    return reported


def _is_usual_shift(sides: Sides, found: Segment) -> bool:
    if (dispersion := share_dispersion(sides, found.cover)) is None:
        return False
    gain = found.search.test.checked(found.cover, found.terms, dispersion)
    return corrected(gain, found.rating.cost + sides.cost) > ALPHA


def _is_redundant_mix(sides: Sides, cause: Cause, causes: Sequence[Cause]) -> bool:
    """Whether a cause of mix has nothing to add to those of rate, whose shares may have moved too."""
    covers = _covers([other for other in causes if not other.of_mix])
    if not covers or sides.metric.is_total:
        return any(np.array_equal(cause.found.cover, cover) for cover in covers)
    found = cause.found
    test = replace(found.search.test, sums=stratified(sides, covers, by_side=True))
    return corrected(test.checked(found.cover, found.terms), found.rating.cost) > ALPHA
