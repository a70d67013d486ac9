"""The tests of a segment: whether its value moved unlike the rest's, and whether its share did.

Sums are arrays by side, segment and (weight, response, expected response). A gain is a log likelihood.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamefs.arrays import Flags, Floats
from streamefs.explanation.noise import draw_dispersion, size_dispersion, step_dispersion
from streamefs.explanation.sides import Sides
from streamefs.explanation.terms import SingleTerms
from streamefs.metrics.families import BINOMIAL, GAUSSIAN, POISSON, Family, compare
from streamefs.search.bins import Term
from streamefs.stats.policy import Policy

# A segment stands out only if at least this part of its move goes beyond the other records' move.
_OWN_PART = 1 / 3
# The usual dispersion between steps is estimated on the segments with at least this share of the records.
_COMMON = 0.02
# A segment's own steps may underestimate its dispersion by this factor.
_UNDERESTIMATE = 2
# With fewer cases than this on a side, no ratio between segments can be estimated there.
_FEW_CASES = 8
_TINY = 1e-9


class Gains(NamedTuple):
    """By segment: `evidence` is tested, and `merit` ranks. A further condition has to raise `must_rise`."""

    evidence: Floats
    merit: Floats
    must_rise: Floats


@dataclass(frozen=True, eq=False)
class SegmentTest(ABC):
    """A test on the rows that are `kept`, which have these three `sums` each."""

    singles: SingleTerms
    sums: Floats
    kept: Flags

    @property
    def sides(self) -> Sides:
        return self.singles.sides

    @cached_property
    def whole(self) -> Floats:
        return self.sides.summed(self.sums, self.kept, self.sides.side_edges)[:, None]

    def rest(self, inside: Floats) -> Floats:
        """The other records' sums; exactly 0 if only a rounding error is left of their weight."""
        rest = self.whole - inside
        return rest * (rest[..., :1] > _TINY * self.whole[..., :1])

    @abstractmethod
    def gains(self, inside: Floats, noise: tuple[float, float] | None = None) -> Gains:
        """With the dispersions of responses and of sizes that `noise` gives, or else the whole table's."""

    def spillover(self, inside: Floats, wider: Floats) -> float:
        """How much of a segment's change shows also in the records that a wider segment adds; 0 for none.

        It is the larger of two shares: their move over the segment's, and their part of the wider change.
        """
        return 0.0

    def checked(self, cover: Flags, terms: Collection[Term], of_sizes: float = 0.0) -> float:
        """The evidence of one segment, which has these terms, allowing for how records and steps scatter.

        Its scatter between steps counts as chance only as far as other segments scatter too. So one that
        fails on and off among steady ones is a cause. `of_sizes` is the least dispersion of sizes.
        """
        sides, singles, cover = self.sides, self.singles, cover & self.kept
        least = (
            max(self.noise[0], draw_dispersion(sides, self.sums, cover, pooled=True)),
            max(self.noise[1], size_dispersion(sides, self.sums, cover), of_sizes),
        )
        inside, rest = (sides.summed(self.sums, c, sides.edges)[:, None] for c in (cover, self.kept & ~cover))
        noise = self._step_dispersions(inside, rest, least)[:, 0] if sides.has_runs else np.array(least)
        # All but one category leaves no other to compare with.
        nearly_all = any(map(singles.is_all_but_one, terms))
        if (noise > least).any() and not nearly_all:
            others = singles.summed(self.sums, self.kept & ~cover, sides.edges)
            shares = others[..., 0].sum(axis=0) / (rest[..., 0].sum() or 1.0)
            common = (shares >= _COMMON) & (shares <= 1 - _COMMON) & (singles.lengths == 1)
            common &= np.array([term not in terms for term in singles.terms], np.bool_)
            dispersions = self._step_dispersions(others[:, common], rest - others[:, common], least)
            groups = [
                dispersions,
                *(dispersions[:, singles.columns[common] == term.column] for term in terms),
            ]
            usual = np.max([np.array(least), *(_lower_median(each) for each in groups if each.size)], axis=0)
            noise = np.minimum(_UNDERESTIMATE * noise, usual) if common.any() else noise
        return float(self.gains(np.add.reduceat(inside, [0, sides.first]), (noise[0], noise[1])).evidence[0])

    def _step_dispersions(self, inside: Floats, rest: Floats, least: tuple[float, float]) -> Floats:
        """By segment, the dispersions of responses and of sizes that their steps show."""
        sides = self.sides
        sizes = [volume_sums(sides, each, sides.tested_exposures[:, None]) for each in (inside, rest)]
        return np.array(
            [
                step_dispersion(sides.tested.family, [inside, rest], sides.first, least[0], sides.likeness),
                step_dispersion(POISSON, sizes, sides.first, least[1], sides.likeness),
            ]
        )

    @cached_property
    def noise(self) -> tuple[float, float]:
        sides = self.sides
        return draw_dispersion(sides, self.sums, self.kept), size_dispersion(sides, self.sums, self.kept)


class RateTest(SegmentTest):
    """The segment's own value has moved, and further than the rest's."""

    def gains(self, inside: Floats, noise: tuple[float, float] | None = None) -> Gains:
        family, dispersion, rest = self.sides.tested.family, (noise or self.noise)[0], self.rest(inside)
        evidence = _departure(family, inside, rest, dispersion)
        sizes, gains = compare(family, _parts(inside), _parts(rest))
        # Where a side has hardly a case, its segments are taken to be alike, and the other side decides.
        cases = family.variance(self.whole[:, 0, 0], self.whole[:, 0, 1])
        if cases.min() < _FEW_CASES * dispersion and family is not GAUSSIAN:
            side = int(cases.argmax())
            apart = gains[side] * (sizes[side] * np.diff(_excess(inside), axis=0)[0] * (side - 0.5) > 0)
            evidence = np.maximum(evidence, np.minimum(change_gain(family, inside), apart) / dispersion)
        # A segment that moved by the same amount as the rest is no cause, even if by another factor.
        own, other = (np.diff(_excess(each), axis=0)[0] for each in (inside, rest))
        evidence *= (own - other) * own >= _OWN_PART * own**2
        # Of segments that fit the change about equally, the one that it set apart from the rest is likelier.
        apart = np.where(abs(sizes[1]) > abs(sizes[0]), gains[1], gains[0]) / dispersion
        return Gains(evidence, (evidence + np.minimum(apart, evidence)) / 2, evidence)

    def spillover(self, inside: Floats, wider: Floats) -> float:
        parts = inside, wider - inside, self.rest(wider)
        return _spillover(self.sides.tested.family, parts, self.noise[0])


class MixTest(SegmentTest):
    """The segment's share has moved, and its value differs from the rest's."""

    def gains(self, inside: Floats, noise: tuple[float, float] | None = None) -> Gains:
        of_responses, of_sizes = noise or self.noise
        whole, own = map(self.sides.tested.sizes, (self.whole, inside))
        before, after = ((whole[side], own[side], whole[side] / 2) for side in (0, 1))
        share = compare(BINOMIAL, after, before)[1] / of_sizes
        sizes, gains = compare(self.sides.tested.family, _parts(inside), _parts(self.rest(inside)))
        level = abs((np.sign(sizes) * gains).sum(axis=0)) / of_responses
        # The geometric mean is about in proportion to the change in share times the difference in value.
        return Gains(np.minimum(share, level), np.sqrt(share * level), share)


class VolumeTest(SegmentTest):
    """For a total: the segment's number of records has moved, and further than the rest's."""

    def gains(self, inside: Floats, noise: tuple[float, float] | None = None) -> Gains:
        exposures = self.sides.side_exposures[:, None]
        own, rest = (volume_sums(self.sides, each, exposures) for each in (inside, self.rest(inside)))
        evidence = _departure(POISSON, own, rest, (noise or self.noise)[1]) * rest[..., 1].any(axis=0)
        return Gains(evidence, evidence, evidence)

    def spillover(self, inside: Floats, wider: Floats) -> float:
        exposures = self.sides.side_exposures[:, None]
        parts = [
            volume_sums(self.sides, each, exposures) for each in (inside, wider - inside, self.rest(wider))
        ]
        return _spillover(POISSON, parts, self.noise[1])


def volume_sums(sides: Sides, sums: Floats, exposures: Floats) -> Floats:
    """Sums whose response is the number of records, and whose weight is the exposure."""
    return np.stack(np.broadcast_arrays(exposures, sides.tested.sizes(sums), exposures), axis=-1)


def change_gain(family: Family, sums: Floats) -> Floats:
    """The log likelihood that is gained by letting the two sides differ."""
    gain: Floats = compare(family, _parts(sums[1]), _parts(sums[0]))[1]
    return gain


def _departure(family: Family, inside: Floats, rest: Floats, dispersion: float) -> Floats:
    """The lesser of two gains: for the segment's own move, and for its difference from the rest's move."""
    gain = change_gain(family, inside) / dispersion
    own, other = (np.diff(_level(family, each), axis=0)[0] for each in (inside, rest))
    variance = dispersion * family.level_variance(rest[..., 0], rest[..., 1]).sum(axis=0)
    beyond = (own - other) ** 2 / (own**2 + 2 * gain * variance + _TINY)
    counts = ((own - other) * own >= _OWN_PART * own**2) & (rest[..., 0] > 0).all(axis=0)
    return gain * np.minimum(beyond, 1.0) * counts  # type: ignore[no-any-return]


def _spillover(family: Family, parts: Sequence[Floats], dispersion: float) -> float:
    """The parts are the segment, the added records and the rest. Moves count from the rest's."""
    own, added, rest = (np.diff(_level(family, each), axis=0).item() for each in parts)
    evident = 2 * _departure(family, parts[1], parts[2], dispersion).item() >= Policy.evident**2
    if not evident or (added - rest) * (own - rest) <= 0:
        return 0.0
    moves = [np.diff(_excess(each), axis=0).item() for each in parts]
    means = [each[..., 1].sum() / max(each[..., 0].sum(), _TINY) for each in parts]
    # Where effects multiply, each part would share the rest's move in proportion to its mean.
    scales = [mean / (means[2] or 1.0) if family is POISSON else 1.0 for mean in means]
    inside, outside = (abs(moves[k] - moves[2] * scales[k]) * parts[k][..., 0].sum() for k in (0, 1))
    return float(max((added - rest) / (own - rest), outside / (inside + outside + _TINY)))


def _lower_median(values: Floats) -> Floats:
    return np.sort(values, axis=1)[:, (values.shape[1] - 1) // 2]


def _level(family: Family, sums: Floats) -> Any:
    w, y, e = _parts(sums)
    return family.level(w, y) - family.link(e / np.maximum(w, _TINY))


def _excess(sums: Floats) -> Any:
    w, y, e = _parts(sums)
    return (y - e) / np.maximum(w, _TINY)


def _parts(sums: Floats) -> tuple[Floats, Floats, Floats]:
    return sums[..., 0], sums[..., 1], sums[..., 2]
