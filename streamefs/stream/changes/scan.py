"""The scan of one signal for segments, the whole stream among them, that have left their own past.

Each segment that the beam search proposes is forecast from its own steps, and is a finding if its p-value
fits the error budget for the size of the search.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamefs.arrays import Flags, Floats
from streamefs.rules import Condition
from streamefs.stats.forecast import Departures, Series, compare, departures, stretch_sums
from streamefs.stats.policy import Policy
from streamefs.stream.changes.baselines import (
    PART,
    Usual,
    borrowed_past,
    bounded_by_whole,
    followed,
    rest_move,
    smoothed_move,
)
from streamefs.stream.changes.beam import Beam
from streamefs.stream.changes.observed import COMMON, Observed, sides
from streamefs.stream.changes.recall import WHOLE, Recall
from streamefs.stream.changes.segments import keys_of

# A stretch of n steps gets this share of the error budget, over √n. The shares add up to more than 1, as
# stretches overlap; this value keeps the budget on simulated noise.
_STRETCH_SHARE = 0.6
# The share of a signal's error budget that the test of the whole stream gets.
_WHOLE_SHARE = 1 / 4
# The whole stream's steps are expected to stray by this much, before they show how far they do.
_WHOLE_STRAY = 0.15
# The part of a category's cost that is left out when an evident change is described.
_REFUND = 0.5
# Descriptions whose log likelihoods are this close fit equally well.
_AS_GOOD = 1.0
# Records repeat unevenly, which makes large counts likelier than their variance says. For a geometric
# number of repeats, a tenfold count is as likely as with this many times the variance.
_UNEVEN = 1.5
_TINY = 1e-9

Segment = tuple[Condition, ...]


@dataclass(frozen=True, eq=False)
class Finding:
    """A segment that has moved by `size` in the last `length` steps. `expected` is its mean by step.

    `margin` is its evidence beyond what the budget needs. `gain` is the log likelihood that its change
    explains, less its cost, by which findings on different records compare.
    """

    conditions: Segment
    length: int
    size: float
    margin: float
    gain: float
    usual: Usual
    expected: Floats

    @property
    def sign(self) -> int:
        return 1 if self.size > 0 else -1


@dataclass(frozen=True, eq=False)
class Scan:
    """Only `allowed` items make segments. `needed` is the evidence that the signal's budget allows."""

    observed: Observed
    recall: Recall
    allowed: Flags
    needed: float
    policy: Policy

    def changes(self, pinned: Sequence[Segment], most: int, *, whole_is_open: bool) -> list[Finding]:
        """What has changed: the whole stream if everything moved, or else up to `most` segments."""
        observed = self.observed
        whole = None if whole_is_open or self._is_quiet() else self._whole_finding()
        told, least = bool(whole and whole.margin > 0), math.log(self.policy.large_factor) * whole_is_open
        found: list[Finding] = []
        rest = self
        while len(found) < most and (best := rest._best_segment(pinned, least, told=told and not found)):
            found.append(best)
            rest = replace(rest, observed=rest.observed.without(observed.segments.cover(best.conditions)))
        if whole is None or whole.margin <= 0:
            return found
        k, left = observed.segments.lengths.searchsorted(whole.length), rest._whole_departures
        rest_moved = (
            left.size[k, 0] * whole.size >= PART * whole.size**2
            and left.evidence[k, 0] > self.policy.decisive
        )
        # Most of the stream explains about as much as all of it, whatever has changed.
        mostly = rest.observed.whole[-1, 0] < observed.whole[-1, 0] / 2 and not observed.signal.total
        gains = sum(each.gain for each in found)
        return found if gains - whole.gain > self.policy.decisive * mostly and not rest_moved else [whole]

    def _departures(self, series: Series, keys: Sequence[Sequence[str]]) -> Departures:
        observed, lengths = self.observed, self.observed.segments.lengths
        usable = (observed.exposures > 0) & (observed.signal.total | (observed.whole[:, 0] > 0))
        series = replace(series, record_evidence=observed.signal.record_evidence)
        new = series.borrowed[0] > series.w[:-1].sum(axis=0)
        return departures(series, lengths, self.recall.cycles(keys, lengths, usable, series.dispersion, new))

    def _matters(self, found: Departures) -> Flags:
        """Large enough, still going on, and not from a step that is left out."""
        observed = self.observed
        begins = (observed.exposures[-observed.segments.lengths] > 0)[:, None]
        large = abs(found.size) >= observed.signal.least(self.policy)
        return np.asarray(begins & large & (found.latest * found.size >= PART * found.size**2))

    def _margins(self, found: Departures, costs: Floats | float) -> Floats:
        """By stretch and series. The two directions share the budget, unless one can't reach it (Tarone)."""
        needed = (
            self.needed + np.log(np.sqrt(self.observed.segments.lengths)[:, None] / _STRETCH_SHARE) + costs
        )
        return np.asarray(found.evidence - needed - math.log(2) * (found.opposite >= needed))

    @cached_property
    def _whole_sums(self) -> tuple[Floats, Floats]:
        observed = self.observed
        exposures = observed.exposures if observed.signal.total else None
        return sides(observed.unthinned[:, None], observed.unthinned, exposures)[:2]

    @cached_property
    def _whole_departures(self) -> Departures:
        observed, (w, y) = self.observed, self._whole_sums
        dispersion = observed.dispersion(observed.whole[:, None]) * observed.whole_repeats
        return self._departures(Series(observed.signal.family, w, y, dispersion, _WHOLE_STRAY), [[WHOLE]])

    @cached_property
    def _whole_variance(self) -> float:
        """The variance of the whole stream's level. A segment shares it where the rest says little."""
        family, (w, y) = self.observed.signal.family, self._whole_sums
        level = family.level(w[:-1].sum(axis=0), y[:-1].sum(axis=0))
        return float(rest_move(family, w, y, level, self.observed.stream_dispersion)[2][0])

    def _is_quiet(self) -> bool:
        """Whether the whole stream is too near its past's mean to be worth a forecast."""
        signal, (w, y) = self.observed.signal, self._whole_sums
        if signal.total:
            # A total with a cycle has changed if it stays where the cycle would take it away.
            return not w.any() or bool(np.ptp(signal.family.level(w, y)[w > 0]) < signal.least(self.policy))
        now = [stretch_sums(each, self.observed.segments.lengths) for each in (w, y)]
        past = [each.sum(axis=0) - part for each, part in zip((w, y), now, strict=True)]
        _, gain = compare(signal.family, (now[0], now[1], now[0] / 2), (past[0], past[1], past[0] / 2))
        return bool(gain.max() < self.observed.record_dispersion * self.needed)

    def _whole_finding(self) -> Finding | None:
        """The whole stream's most evident change that matters, whether or not that is evident enough."""
        observed, found = self.observed, self._whole_departures
        matters = self._matters(found)
        k = int(np.where(matters, found.gain, -np.inf).argmax())
        if not matters[k, 0]:
            return None
        level, variance, cyclic = (
            float(found.level[k, 0]),
            float(found.variance[k, 0]),
            bool(found.cyclic[k, 0]),
        )
        return Finding(
            (),
            int(observed.segments.lengths[k]),
            float(found.size[k, 0]),
            float(self._margins(found, -math.log(_WHOLE_SHARE))[matters].max()),
            # Segments are measured on the rows that are kept, so this is too.
            float(found.gain[k, 0]) * self._kept_share(int(observed.segments.lengths[k])),
            Usual(level, variance, observed.record_dispersion * observed.whole_repeats, cyclic, 0.0, 0.0),
            observed.signal.family.mean(level + cyclic * self.recall.shapes([WHOLE])[:, 0]),
        )

    def _kept_share(self, length: int) -> float:
        """The share of a stretch's information that is left in the rows that the history keeps."""
        kept, full = (
            (1 / (each[-length:, 0].sum() + _TINY) + 1 / (each[:-length, 0].sum() + _TINY))
            for each in (self.observed.whole, self.observed.unthinned)
        )
        return float(full / kept)

    @cached_property
    def _proposed(self) -> dict[Segment, float]:
        """The beam search's segments, with their costs."""
        beam = Beam(self.observed, self.recall, self.allowed, self.needed - self.policy.refuted)
        return {self.observed.segments.conditions(terms): cost for terms, cost in beam.proposals()}

    @cached_property
    def _found(self) -> list[Finding]:
        return self.findings(list(self._proposed.items()))

    def suspected_steps(self) -> int:
        """For how many steps some segment seems to have been changed, even if that is no alert; or 0."""
        near = (each for each in self._found if each.margin > -self.policy.refuted)
        return max(((each.gain, each.length) for each in near), default=(0.0, 0))[1]

    def _best_segment(self, pinned: Sequence[Segment], least: float, *, told: bool) -> Finding | None:
        """The segment that best explains an evident change of at least the size `least`.

        If the whole stream has `told` of a change, no segment's own evidence is needed.
        """
        # A pinned segment was not searched for.
        given = {conditions: math.log(2 * len(pinned)) for conditions in pinned}
        costs = self._proposed | given
        found = [
            *(each for each in self._found if each.conditions not in given),
            *self.findings([*given.items()]),
        ]
        found = [each for each in found if abs(each.size) >= least]
        evident = [each for each in found if each.margin > 0 or told]
        # A wide segment can be evident first, while a narrower one says better where the change is.
        wide = [each for each in evident if each.conditions not in pinned]
        described = (
            each
            for each in found
            if each in evident
            or any(each.sign == w.sign and set(w.conditions) <= set(each.conditions) for w in wide)
        )
        best = max(described, key=lambda each: each.gain + self._refund(each, costs), default=None)
        if best is None or best.conditions in pinned:
            return best
        cost = costs[best.conditions]
        best = self._rounded(self._shortest(best, cost), cost)
        return replace(best, margin=max(each.margin for each in evident))

    def _refund(self, finding: Finding, costs: Mapping[Segment, float]) -> float:
        """Once a change is evident, a wrong category loses much of its gain anyway, so it costs less.

        A limit keeps its cost, as it can be placed to fit the noise.
        """
        limits = sum(side is not None for c in finding.conditions for each in c.ranges for side in each)
        return _REFUND * (costs[finding.conditions] - limits * self.observed.segments.limit_cost)

    def _shortest(self, best: Finding, cost: float) -> Finding:
        """A condition that keeps most records must gain decisively, and one that keeps nearly all goes.

        The second kind would only pick the segment's past, as the current version does.
        """
        segments, policy = self.observed.segments, self.policy
        rows = slice(segments.edges[-1 - best.length], None)
        weights = self.observed.sums[rows, 0]
        for condition in best.conditions if len(best.conditions) > 1 else ():
            others = tuple(each for each in best.conditions if each != condition)
            own, wide = (segments.cover(each)[rows] @ weights for each in (best.conditions, others))
            for wider in self.findings([(others, cost)]) if others and own > (1 - PART) * wide else ():
                needless = own >= policy.same_cover * wide or best.gain - wider.gain < policy.decisive
                if needless and wider.size / best.size >= 1 - PART:
                    best = wider
        return best

    def _rounded(self, best: Finding, cost: float) -> Finding:
        """With each limit at the roundest number that fits as well as any."""
        for position, condition in enumerate(best.conditions):
            for side in (side for limits in condition.ranges for side in (0, 1) if limits[side] is not None):
                moved = self.observed.segments.rounder(best.conditions, position, side)
                options = self.findings([(each, cost) for each in moved])
                top = max(each.gain for each in (best, *options))
                best = next((each for each in options if each.gain >= top - _AS_GOOD), best)
        return best

    def findings(self, candidates: Sequence[tuple[Segment, float]]) -> list[Finding]:
        """For each of some segments with their costs, its most evident change that matters, if it has one."""
        if not candidates:
            return []
        observed, segments, signal = self.observed, self.observed.segments, self.observed.signal
        family, lengths, shared = signal.family, segments.lengths, observed.stream_dispersion
        sums = np.stack([segments.by_step(observed.sums, segments.cover(c)) for c, _ in candidates], axis=1)
        w, y, rest_w, rest_y = observed.sides(sums)
        # Few records may all be repeats of one, which the whole stream's can't.
        dispersion = observed.dispersion(sums) * (1 + _UNEVEN * (observed.repeats - 1))
        past = [each[:-1].sum(axis=0) for each in (w, y, rest_w, rest_y)]
        rest = family.level(past[2], past[3])
        offset, offset_variance, rest_variance = rest_move(
            family, rest_w, rest_y, rest, shared, least=self._whole_variance
        )
        borrowed: tuple[Any, Any] = (0.0, 0.0)
        if signal.total:
            whole = family.level(past[0], past[1] + past[3])
            offset = bounded_by_whole(offset, w, y + rest_y, whole, rest_variance)
        else:
            offset, offset_variance = smoothed_move(
                family, rest_w, rest_y, rest, shared, self._whole_variance
            )
            offset = followed(family, w, y, offset, shared)
            borrowed = borrowed_past(family, past[0], past[1], past[2], past[3], shared)
        series = Series(family, w, y, dispersion, observed.stray, offset, offset_variance, borrowed, tail=2)
        keys = [keys_of(conditions) for conditions, _ in candidates]
        found = self._departures(series, keys)

        # The segment itself must have moved, and not only the rest in the other direction.
        moved = stretch_sums(offset, lengths) / lengths[:, None]
        own = found.size + moved - (self._whole_departures.flat - self._whole_departures.size)
        matters = self._matters(found) & (own * found.size >= PART * found.size**2)
        if not signal.total:
            matters &= (found.flat + moved) * found.size >= PART * found.size**2
        else:
            share = stretch_sums(y, lengths) / (stretch_sums(y + rest_y, lengths) + _TINY)
            stopped = (y[-1] == 0) * past[1] / (past[1] + past[3] + _TINY)
            matters &= np.maximum(share * abs(np.expm1(-found.size)), stopped) >= COMMON
            # Values that are no longer missing are no cause for alarm.
            lacking = [any(c == Condition.is_missing(c.column) for c in each) for each, _ in candidates]
            matters &= (found.size > 0) | ~np.array(lacking)
        margins = self._margins(found, np.array([cost for _, cost in candidates]))
        out = []
        for n, (conditions, cost) in enumerate(candidates):
            k = int(np.where(matters[:, n], found.gain[:, n], -np.inf).argmax())
            if not matters[k, n]:
                continue
            size, level, cyclic = float(found.size[k, n]), float(found.level[k, n]), bool(found.cyclic[k, n])
            spread = float(found.variance[k, n]), float(dispersion[k, n])
            usual = Usual(level, *spread, cyclic, float(rest[n]), float(rest_variance[n]))
            shape = self.recall.shapes(keys[n]).sum(axis=1) if cyclic else 0.0
            # A needless condition must not win by leaving out the records that scatter most.
            gain = min(dispersion[k, n] / shared, 1.0) * found.gain[k, n]
            gain *= min(own[k, n] / size / (1 - PART), 1.0) ** 2
            margin, expected = (
                float(margins[matters[:, n], n].max()),
                family.mean(level + offset[:, n] + shape),
            )
            out.append(
                Finding(conditions, int(lengths[k]), size, margin, float(gain - cost), usual, expected)
            )
        return out
