"""The scan of one signal for segments, the whole stream among them, that have left their own past.

A beam search on a quick score proposes segments of up to three conditions. Each is then forecast from
its own steps, and is a finding if its p-value fits the error budget for the size of the search.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from streamefs.arrays import Flags, Floats, Ints
from streamefs.fuzzy import Limit
from streamefs.kernels.gains import AMONG, AT_LEAST, BELOW
from streamefs.rules import Condition
from streamefs.search.bins import Term
from streamefs.stats.forecast import Departures, Series, compare, departures, stretch_sums
from streamefs.stats.policy import Policy
from streamefs.stream.changes.baselines import (
    LEAST_STRAY,
    Usual,
    borrowed_past,
    followed,
    record_dispersion,
    rest_move,
)
from streamefs.stream.changes.recall import WHOLE, Recall
from streamefs.stream.changes.segments import Segments, keys_of
from streamefs.stream.changes.signals import Signal

# How many segments of one and of two conditions are refined, and how many in all are forecast.
_BEAM, _FINALISTS = (4, 2), 8
# The quick score reads every other stretch.
_QUICK = slice(None, None, 2)
# The two directions, and about three stretches that are tests of their own.
_LOOKS = math.log(2 * 3)
# A segment holds at most this share of the stream. One of a total must move that share of it.
_LARGEST, _LEAST_MOVED = 0.9, 0.02
# The whole stream's steps are expected to stray by this much, before they show how far they do.
_WHOLE_STRAY = 0.15
# Against the rest, a segment's are expected to stray by at most this much. A few segments that jump about
# must not make every other's change look usual.
_MOST_STRAY = 0.1
# About this many limits of a column are tests of their own.
_LIMITS = 12
# A part of a change that counts: of its size in its last step, and in the segment's own figures.
_PART = 1 / 3
# Limits whose log likelihoods are this close fit equally well.
_AS_GOOD = 1.0
# Records repeat unevenly, which makes large counts likelier than their variance says. For a geometric
# number of repeats, a tenfold count is as likely as with this many times the variance.
_UNEVEN = 1.5
_TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Finding:
    """A segment that has moved by `size` in the last `length` steps. `expected` is its mean by step.

    `margin` is its evidence beyond what the budget needs. `gain` is the log likelihood that its change
    explains, less its cost, by which findings on different records compare.
    """

    conditions: tuple[Condition, ...]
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
    """`sums` are the signal's, with none for the records that are left out; `exposures` likewise by step.

    Only `allowed` items make segments. `needed` is the evidence that one test may not reach by chance.
    """

    segments: Segments
    signal: Signal
    recall: Recall
    sums: Floats
    exposures: Floats
    allowed: Flags
    needed: float
    policy: Policy

    def without(self, cover: Flags) -> "Scan":
        return replace(self, sums=self.sums * ~cover[:, None])

    @cached_property
    def whole(self) -> Floats:
        return self.segments.by_step(self.sums, self.segments.everyone)

    @cached_property
    def items(self) -> Floats:
        return self.segments.by_item(self.segments.histogram(self.sums, self.segments.everyone))

    def _sides(self, sums: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        return _sides(sums, self.whole, self.exposures if self.signal.total else None)

    @cached_property
    def _noise(self) -> tuple[float, float]:
        """What the common categories show of all segments: how records repeat, and how far steps stray."""
        weights, family = self.items[..., 0].sum(axis=0), self.signal.family
        usable = (self.segments.kinds >= BELOW) & (weights >= _LEAST_MOVED * self.whole[:, 0].sum())
        # One step alone shows nothing, so then the newest counts too.
        steps = slice(max(len(self.whole) - 1, 2))
        w, y, rest_w, rest_y = (each[steps] for each in self._sides(self.items[:, usable]))
        level, rest_level = family.level(w.sum(0), y.sum(0)), family.level(rest_w.sum(0), rest_y.sum(0))
        shift = family.shift(
            rest_w + w, rest_y + y, rest_w * family.mean(rest_level) + w * family.mean(level)
        )
        e, rest_e = w * family.mean(level + shift), rest_w * family.mean(rest_level + shift)
        own, other = family.variance(w, e), family.variance(rest_w, rest_e)
        information = own * other / (own + other + _TINY) / self._record_dispersion
        residuals = ((y - e) * other - (rest_y - rest_e) * own) / np.maximum(own * other, _TINY)
        # Differences between neighbouring steps leave out cycles and slow changes (von Neumann).
        pairs = information[1:] * information[:-1] / (information[1:] + information[:-1] + _TINY)
        counted = np.count_nonzero(pairs > _TINY, axis=0)
        squares = (np.diff(residuals, axis=0) ** 2 * pairs).sum(axis=0)[counted > 0] / counted[counted > 0]
        if not len(squares):
            return 1.0, _MOST_STRAY
        repeats, precision = max(float(np.median(squares)), 1.0), 2 * pairs.mean(axis=0)[counted > 0]
        stray = (squares - repeats) @ precision / (precision @ precision + _TINY)
        return repeats, min(math.sqrt(max(stray, LEAST_STRAY**2)), _MOST_STRAY)

    @cached_property
    def _record_dispersion(self) -> float:
        return float(record_dispersion(self.signal, self.whole[:-1].sum(axis=0))) or 1.0

    @property
    def _shared_dispersion(self) -> float:
        """The stream's, with its records' repeats."""
        return self._record_dispersion * self._noise[0]

    def _dispersion(self, sums: Floats, lengths: Ints) -> Floats:
        """By stretch and segment: the largest of its past's, its stretch's, and half the stream's."""
        now = stretch_sums(sums, lengths)
        own = np.maximum(
            record_dispersion(self.signal, now), record_dispersion(self.signal, sums.sum(0) - now)
        )
        return np.maximum(own, self._record_dispersion / 2) * self._noise[0]  # type: ignore[no-any-return]

    @cached_property
    def _whole_departures(self) -> Departures:
        w, y, _, _ = self._sides(self.whole[:, None])
        return self._departures(
            Series(
                self.signal.family,
                w,
                y,
                self._dispersion(self.whole[:, None], self.segments.lengths),
                _WHOLE_STRAY,
            ),
            [[WHOLE]],
        )

    def _departures(self, series: Series, keys: Sequence[Sequence[str]]) -> Departures:
        lengths, usable = (
            self.segments.lengths,
            (self.exposures > 0) & (self.signal.total | (self.whole[:, 0] > 0)),
        )
        series = replace(series, rarest=self.signal.rarest)
        return departures(series, lengths, self.recall.cycles(keys, lengths, usable, series.dispersion))

    def whole_finding(self) -> Finding | None:
        """The whole stream's most evident change that matters, whether or not that is evident enough."""
        found = self._whole_departures
        k = int(np.where(self._matters(found), found.gain, -np.inf).argmax())
        if not self._matters(found)[k, 0]:
            return None
        usual = Usual(
            float(found.level[k, 0]), float(found.variance[k, 0]), self._shared_dispersion,
            bool(found.cyclic[k, 0]), 0.0, 0.0,
        )  # fmt: skip
        expected = self.signal.family.mean(usual.level + usual.cyclic * self.recall.shapes([WHOLE])[:, 0])
        margin = float(found.evidence[self._matters(found)].max()) - self.needed - _LOOKS - math.log(2)
        length, size, gain = int(self.segments.lengths[k]), float(found.size[k, 0]), float(found.gain[k, 0])
        return Finding((), length, size, margin, gain, usual, expected)

    def is_quiet(self) -> bool:
        """Whether the whole stream is too near its past's mean to be worth a forecast."""
        w, y, _, _ = self._sides(self.whole[:, None])
        now = [stretch_sums(each, self.segments.lengths) for each in (w, y)]
        past = [each.sum(axis=0) - part for each, part in zip((w, y), now, strict=True)]
        _, gain = compare(self.signal.family, (now[0], now[1], now[0] / 2), (past[0], past[1], past[0] / 2))
        if self.signal.total:
            # A total with a cycle has changed if it stays where the cycle would take it away.
            return (
                bool(np.ptp(self.signal.family.level(w, y)[w > 0]) < self.signal.least(self.policy))
                if w.any()
                else True
            )
        return bool(gain.max() < self._record_dispersion * self.needed / 2)

    def _matters(self, found: Departures) -> Flags:
        """Large enough, still going on, and not from a step that is left out."""
        begins = (self.exposures[-self.segments.lengths] > 0)[:, None]
        return np.asarray(
            begins
            & (abs(found.size) >= self.signal.least(self.policy))
            & (found.latest * found.size >= _PART * found.size**2)
        )

    def segment_finding(
        self, pinned: Sequence[tuple[Condition, ...]], least: float, *, told: bool
    ) -> Finding | None:
        """The segment that best explains an evident change of at least the size `least`.

        If the whole stream has `told` of a change, no segment's own evidence is needed.
        """
        segments, bins = self.segments, self.segments.bins
        proposed = self._proposals()
        limits = [
            {t.slot: Limit(float(bins.cuts[t.column][t.limit - 1])) for t in terms if t.is_limit}
            for terms, _ in proposed
        ]
        candidates = [
            (bins.conditions_of(terms, own), cost)
            for (terms, cost), own in zip(proposed, limits, strict=True)
        ]
        # A pinned segment was not searched for.
        candidates += [(conditions, math.log(2 * len(pinned))) for conditions in pinned]
        found = [each for each in self.findings(candidates) if abs(each.size) >= least]
        evident = [each for each in found if each.margin > 0 or told]
        # A wide segment can be evident first, while a narrower one says better where the change is.
        described = (
            each
            for each in found
            if any(
                each.sign == wide.sign and set(wide.conditions) <= set(each.conditions) for wide in evident
            )
        )
        best = max(described, key=lambda each: each.gain - _AS_GOOD * len(each.conditions), default=None)
        if best is None or best.conditions in pinned:
            return best
        cost, margin = dict(candidates)[best.conditions], max(each.margin for each in evident)
        for position, condition in enumerate(best.conditions):
            for side in (side for limits in condition.ranges for side in (0, 1) if limits[side] is not None):
                options = self.findings(
                    [(each, cost) for each in segments.rounder(best.conditions, position, side)]
                )
                top = max((each.gain for each in options), default=0.0)
                best = next((each for each in options if each.gain >= max(top, best.gain) - _AS_GOOD), best)
        return replace(best, margin=margin)

    def findings(self, candidates: Sequence[tuple[tuple[Condition, ...], float]]) -> list[Finding]:
        """For each of some segments with their costs, its most evident change that matters, if it has one."""
        if not candidates:
            return []
        segments, family, lengths = self.segments, self.signal.family, self.segments.lengths
        sums = np.stack([segments.by_step(self.sums, segments.cover(c)) for c, _ in candidates], axis=1)
        (w, y, rest_w, rest_y), dispersion = self._sides(sums), self._dispersion(sums, lengths)
        # Few records may all be repeats of one, which the whole stream's can't.
        dispersion = dispersion * (_UNEVEN - (_UNEVEN - 1) / self._noise[0])
        shared = self._shared_dispersion
        past = [each[:-1].sum(axis=0) for each in (w, y, rest_w, rest_y)]
        rest = family.level(past[2], past[3])
        offset, offset_variance, rest_variance = rest_move(family, rest_w, rest_y, rest, shared)
        offset = offset if self.signal.total else followed(family, w, y, offset, shared)
        borrowed = (
            (0.0, 0.0)
            if self.signal.total
            else borrowed_past(family, past[0], past[1], past[2], past[3], shared)
        )
        series = Series(family, w, y, dispersion, self._noise[1], offset, offset_variance, borrowed, tail=2)
        keys = [keys_of(conditions) for conditions, _ in candidates]
        found, whole = self._departures(series, keys), self._whole_departures

        # The segment itself must have moved, and not only the rest in the other direction.
        moved = stretch_sums(offset, lengths) / lengths[:, None]
        own = found.size + moved - (whole.flat - whole.size)
        matters = self._matters(found) & (own * found.size >= _PART * found.size**2)
        if self.signal.total:
            share = stretch_sums(y, lengths) / (stretch_sums(y + rest_y, lengths) + _TINY)
            matters &= (
                np.maximum(
                    share * abs(np.expm1(-found.size)), (y[-1] == 0) * past[1] / (past[1] + past[3] + _TINY)
                )
                >= _LEAST_MOVED
            )
        out = []
        for n, (conditions, cost) in enumerate(candidates):
            k = int(np.where(matters[:, n], found.gain[:, n], -np.inf).argmax())
            if matters[k, n]:
                level, variance, cyclic = (
                    float(found.level[k, n]),
                    float(found.variance[k, n]),
                    bool(found.cyclic[k, n]),
                )
                usual = Usual(
                    level, variance, float(dispersion[k, n]), cyclic, float(rest[n]), float(rest_variance[n])
                )
                shape = self.recall.shapes(keys[n]).sum(axis=1) if cyclic else 0.0
                margin = float(found.evidence[matters[:, n], n].max()) - self.needed - _LOOKS - cost
                # A needless condition must not win by leaving out the records that scatter most.
                scatter = min(dispersion[k, n] / shared, 1.0)
                gain = (
                    float(
                        scatter * found.gain[k, n] * min(own[k, n] / found.size[k, n] / (1 - _PART), 1.0) ** 2
                    )
                    - cost
                )
                expected = family.mean(level + offset[:, n] + shape)
                out.append(
                    Finding(
                        conditions, int(lengths[k]), float(found.size[k, n]), margin, gain, usual, expected
                    )
                )
        return out

    @cached_property
    def _item_shapes(self) -> Floats:
        """By step and item, for a total, whose segments nearly all have a cycle; else none."""
        shapes = np.zeros((len(self.whole), len(self.allowed)))
        common = self.items[..., 0].sum(axis=0) >= _LEAST_MOVED * self.whole[:, 0].sum()
        known = np.flatnonzero(self.allowed & common & (self.segments.kinds >= AMONG) & self.signal.total)
        if len(known):
            shapes[:, known] = self.recall.shapes([self.segments.keys[k] for k in known.tolist()])
        return shapes

    def _proposals(self) -> list[tuple[list[Term], float]]:
        """The segments that a forecast could find evident, with their costs."""
        segments = self.segments
        scored: dict[tuple[int, ...], tuple[float, float]] = {}
        beam: list[tuple[int, ...]] = [()]
        refined: set[tuple[int, ...]] = set()
        for width in (*_BEAM, 0) if self.allowed.any() else ():
            children: dict[tuple[int, ...], tuple[float, float]] = {}
            for parent in beam:
                children |= self._children(parent, scored.get(parent, (0.0, 0.0))[0])
            scored, refined = scored | children, {*refined, *beam}
            ranked = sorted(children, key=lambda items: children[items][1] - children[items][0])
            beam = [
                items
                for items in ranked[:width]
                if children[items][0] > children[items][1] - self.policy.refuted / 2
            ]
            if beam and len(beam[0]) == 2:
                # Each limit of the best pair was placed without the other, so it may find a better one.
                beam += [(k,) for k in beam[0] if (k,) not in refined]
        hopeful = [
            items for items, (gain, cost) in scored.items() if gain - cost > self.needed - self.policy.refuted
        ]
        hopeful.sort(key=lambda items: scored[items][1] - scored[items][0])
        timeless = (
            items for items in hopeful if not any(segments.tells_the_time(segments.columns[k]) for k in items)
        )
        proposed = [
            ([segments.term(k) for k in items], scored[items][1]) for items in islice(timeless, _FINALISTS)
        ]
        # A total needs its cycle, which is remembered only for single categories.
        return proposed if self.signal.total else [*proposed, *self._sets(scored)]

    def _sets(self, scored: dict[tuple[int, ...], tuple[float, float]]) -> Iterator[tuple[list[Term], float]]:
        """Categories of one column that have changed together, as a few shops behind one server do."""
        segments = self.segments
        found: dict[int, tuple[tuple[int, ...], float, float]] = {}
        for (k, *more), (gain, cost) in sorted(scored.items(), key=lambda each: each[1][1] - each[1][0]):
            column, cost = int(segments.columns[k]), cost - segments.condition_cost
            if more or segments.kinds[k] != AMONG or gain <= cost or segments.tells_the_time(column):
                continue
            members, gains, costs = found.get(column, ((), 0.0, segments.condition_cost))
            members = tuple(sorted(members + segments.term(k).members))
            found[column] = members, gains, costs = members, gains + gain, costs + cost
            if len(members) > 1 and gains - costs > self.needed - self.policy.refuted:
                yield [Term(column, AMONG, members=members)], costs

    @staticmethod
    def _shares(sums: Floats, whole: Floats) -> Floats:
        """Each segment's share of the records: in the last step or in those before, whichever is larger."""
        before = sums[:-1, :, 0].sum(axis=0) / (whole[:-1, 0].sum() + _TINY)
        return np.asarray(np.maximum(sums[-1, :, 0] / (whole[-1, 0] + _TINY), before))

    @cached_property
    def _item_costs(self) -> Floats:
        """A category costs the log of how rare it is, so that all of a column's together spend its budget."""
        rarity = -np.log(self._shares(self.items, self.whole) + _TINY)
        return self.segments.condition_cost + np.where(
            self.segments.kinds >= AMONG, rarity, math.log(_LIMITS)
        )

    def _children(self, parent: tuple[int, ...], least: float) -> dict[tuple[int, ...], tuple[float, float]]:
        """The best segments of one more item that gain more than `least`, each with its gain and cost."""
        segments, family = self.segments, self.signal.family
        # The steps between the starts of two stretches are read as one.
        starts = np.r_[0, len(self.whole) - segments.lengths[_QUICK][::-1]]
        whole, cover = (
            np.add.reduceat(self.whole, starts),
            segments.bins.cover([segments.term(k) for k in parent]),
        )
        sums = (
            segments.by_item(segments.histogram(self.sums, cover, starts))
            if parent
            else np.add.reduceat(self.items, starts)
        )
        share = self._shares(sums, whole)
        present = share >= _LEAST_MOVED if self.signal.total else sums[-1, :, 0] > 0
        # Only the other limit of a band may join an item on the same column.
        kinds, others = segments.kinds[:, None], segments.kinds[list(parent)]
        band = (kinds <= BELOW) & (kinds + others == AT_LEAST + BELOW)
        fresh = ((segments.columns[:, None] != segments.columns[list(parent)]) | band).all(axis=1)
        items = np.flatnonzero(self.allowed & present & fresh & (share <= _LARGEST))

        def split(values: Floats) -> Floats:
            """From sums by group of steps: those before each stretch, and those in it."""
            now = values[:0:-1].cumsum(axis=0)
            return np.array([values.sum(axis=0) - now, now])

        exposures = np.add.reduceat(self.exposures, starts)
        w, y, rest_w, rest_y = map(
            split, _sides(sums[:, items], whole, exposures if self.signal.total else None)
        )
        shared = self._shared_dispersion
        move, _, _ = rest_move(
            family,
            rest_w[1],
            rest_y[1],
            family.level(rest_w[0], rest_y[0]),
            shared,
            self.signal.total + LEAST_STRAY**2,
        )
        if self.signal.total:
            shapes = self._item_shapes[:, items] + self._item_shapes[:, list(parent)].sum(
                axis=1, keepdims=True
            )
            move += np.diff(
                split(np.add.reduceat(shapes * self.exposures[:, None], starts)) / (w + _TINY), axis=0
            )[0]
        else:
            extra = borrowed_past(family, w[0], y[0], rest_w[0], rest_y[0], shared)
            w[0], y[0] = w[0] + extra[0], y[0] + extra[1]
        level = family.level(w[0], y[0])
        size, gain = compare(
            family, (w[1], y[1], w[1] * family.mean(level + move)), (w[0], y[0], w[0] * family.mean(level))
        )
        # As if steps strayed as the commonest categories' do, so that a large segment's usual unrest loses.
        gain = gain * size**2 / (size**2 * shared + 2 * gain * self._noise[1] ** 2 + _TINY)
        gain *= self.signal.total or (size + move) * size > _PART * size**2
        gain = np.minimum(gain, (w[1] + _TINY) * self.signal.rarest).max(axis=0, initial=0.0)

        by_rarity = segments.kinds >= AMONG
        costs = self._item_costs
        cost = costs[items] + costs[list(parent)].sum() - math.lgamma(len(parent) + 2)
        order = np.argsort(cost - gain, kind="stable")
        order = order[gain[order] > least]
        # Neighbouring limits say the same, so each column offers only its best on either side.
        slots = np.where(by_rarity[items], -1 - items, 2 * segments.columns[items] + segments.kinds[items])[
            order
        ]
        best = order[np.sort(np.unique(slots, return_index=True)[1])][:_FINALISTS]
        return {
            tuple(sorted((*parent, int(items[k])))): (float(gain[k]), float(cost[k])) for k in best.tolist()
        }

    def changes(
        self, pinned: Sequence[tuple[Condition, ...]], most: int, *, whole_is_open: bool
    ) -> list[Finding]:
        """What has changed: the whole stream if everything moved, or else up to `most` segments."""
        whole = None if whole_is_open or self.is_quiet() else self.whole_finding()
        told, least = bool(whole and whole.margin > 0), math.log(self.policy.large_factor) * whole_is_open
        found: list[Finding] = []
        rest = self
        while len(found) < most and (best := rest.segment_finding(pinned, least, told=told and not found)):
            found.append(best)
            rest = rest.without(self.segments.cover(best.conditions))
        if whole is None or whole.margin <= 0:
            return found
        k, left = self.segments.lengths.searchsorted(whole.length), rest._whole_departures
        rest_moved = (
            left.size[k, 0] * whole.size >= _PART * whole.size**2
            and left.evidence[k, 0] > self.policy.decisive
        )
        # Most of the stream explains about as much as all of it, whatever has changed.
        mostly = rest.whole[-1, 0] < self.whole[-1, 0] / 2 and not self.signal.total
        explained = sum(each.gain for each in found) - whole.gain > self.policy.decisive * mostly
        return found if explained and not rest_moved else [whole]


def _sides(sums: Floats, whole: Floats, exposures: Floats | None) -> tuple[Floats, Floats, Floats, Floats]:
    """By step and segment: its weight and response, then the rest's. A total's weights are `exposures`."""
    w, y = sums[..., 0], sums[..., 1]
    rest_w, rest_y = whole[:, :1] - w, whole[:, 1:2] - y
    if exposures is not None:
        w = rest_w = np.broadcast_to(exposures[:, None], w.shape)
    else:
        # Sums of the same numbers in another order can leave a trace where there is nothing.
        w, rest_w = (each * (each > _TINY * whole[:, :1]) for each in (w, rest_w))
    return w, y * (w > 0), rest_w, rest_y * (rest_w > 0)
