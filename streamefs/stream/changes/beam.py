"""A beam search for the segments that may have left their past, on a score that is quick to work out.

The score is the likelihood ratio of a stretch of last steps against the mean of the steps before.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamefs.arrays import Flags, Floats, Ints
from streamefs.kernels.gains import AMONG, AT_LEAST, BELOW
from streamefs.search.bins import Term
from streamefs.stats.forecast import compare
from streamefs.stats.policy import Policy
from streamefs.stream.changes.baselines import LEAST_STRAY, PART, borrowed_past, rest_move
from streamefs.stream.changes.observed import COMMON, Observed, Sides, sides
from streamefs.stream.changes.recall import Recall

# How many segments of one and of two conditions are refined, and how many in all are proposed.
_WIDTHS, _PROPOSED = (4, 2), 8
_TINY = 1e-9

#: A segment, as the numbers of its items.
Items = tuple[int, ...]


class Score(NamedTuple):
    gain: float
    cost: float

    @property
    def net(self) -> float:
        return self.gain - self.cost


@dataclass(frozen=True, eq=False)
class Beam:
    """Only `allowed` items make segments. One is proposed if its gain exceeds its cost by `least`."""

    observed: Observed
    recall: Recall
    allowed: Flags
    least: float

    def proposals(self) -> list[tuple[list[Term], float]]:
        """Segments of up to three conditions, each with its cost."""
        segments, scores = self.observed.segments, self._search() if self.allowed.any() else {}
        hopeful = (
            items
            for items in _best_first(scores)
            if scores[items].net > self.least
            and not any(segments.tells_the_time(segments.columns[k]) for k in items)
        )
        proposed = [
            ([segments.term(k) for k in items], scores[items].cost) for items in islice(hopeful, _PROPOSED)
        ]
        # A total needs its cycle, which is remembered only for single categories.
        return proposed if self.observed.signal.total else [*proposed, *self._sets(scores)]

    def _search(self) -> dict[Items, Score]:
        scores: dict[Items, Score] = {}
        beam: list[Items] = [()]
        refined: set[Items] = set()
        for width in (*_WIDTHS, 0):
            children: dict[Items, Score] = {}
            for parent in beam:
                children |= self._children(parent, scores[parent].gain if parent in scores else 0.0)
            scores, refined = scores | children, {*refined, *beam}
            beam = [items for items in _best_first(children)[:width] if children[items].net > 0]
            if beam and len(beam[0]) == 2:
                # Each limit of the best pair was placed without the other, so it may find a better one.
                beam += [(k,) for k in beam[0] if (k,) not in refined]
        return scores

    def _sets(self, scores: dict[Items, Score]) -> Iterator[tuple[list[Term], float]]:
        """Categories of one column that have changed together, as a few shops behind one server do."""
        segments = self.observed.segments
        found: dict[int, tuple[tuple[int, ...], float, float]] = {}
        for k in (items[0] for items in _best_first(scores) if len(items) == 1):
            column, gain, cost = int(segments.columns[k]), scores[k,].gain, scores[k,].cost
            cost -= segments.condition_cost
            if segments.kinds[k] != AMONG or gain <= cost or segments.tells_the_time(column):
                continue
            members, gains, costs = found.get(column, ((), 0.0, segments.condition_cost))
            members = tuple(sorted(members + segments.term(k).members))
            found[column] = members, gains, costs = members, gains + gain, costs + cost
            sums = self._grouped_items[:, k - segments.term(k).members[0] + np.array(members)].sum(
                1, keepdims=True
            )
            if len(members) > 1 and gains - costs > self.least and not self._is_nearly_all(sums)[0]:
                yield [Term(column, AMONG, members=members)], costs

    @cached_property
    def costs(self) -> Floats:
        """By item. A category costs the log of its rarity, so that all of them share the column's budget."""
        segments, rarity = (
            self.observed.segments,
            -np.log(self._shares(self._grouped_items).max(axis=0) + _TINY),
        )
        return np.where(segments.kinds >= AMONG, segments.condition_cost + rarity, segments.limit_cost)

    @cached_property
    def _starts(self) -> Ints:
        """The steps between the starts of two stretches are read as one group."""
        return np.append(0, len(self.observed.whole) - self.observed.segments.lengths[::-1])

    @cached_property
    def _grouped_whole(self) -> Floats:
        return np.add.reduceat(self.observed.whole, self._starts)

    @cached_property
    def _grouped_items(self) -> Floats:
        return np.add.reduceat(self.observed.items, self._starts)

    def _shares(self, sums: Floats) -> Floats:
        """Each segment's share of the records: in the last step, and in those before."""
        whole = self._grouped_whole[:, 0]
        before = sums[:-1, :, 0].sum(axis=0) / (whole[:-1].sum() + _TINY)
        return np.array([sums[-1, :, 0] / (whole[-1] + _TINY), before])

    def _is_nearly_all(self, sums: Floats) -> Flags:
        """To a reader such a segment is the whole stream, and too few records are left to hold it against."""
        shares = self._shares(sums)
        return np.asarray(
            (shares.min(0) if self.observed.signal.total else shares.max(0)) > Policy.same_cover
        )

    @cached_property
    def _item_shapes(self) -> Floats:
        """By step, the cycle of each common category of a total; 0 for other items."""
        observed, segments = self.observed, self.observed.segments
        shapes = np.zeros((len(observed.whole), len(self.allowed)))
        common = observed.items[..., 0].sum(axis=0) >= COMMON * observed.whole[:, 0].sum()
        known = np.flatnonzero(self.allowed & common & (segments.kinds >= AMONG))
        if len(known):
            shapes[:, known] = self.recall.shapes([segments.keys[k] for k in known.tolist()])
        return shapes

    def _children(self, parent: Items, least: float) -> dict[Items, Score]:
        """The best segments of one more item that gain more than `least`, and more than they cost."""
        observed, segments, sums = self.observed, self.observed.segments, self._grouped_items
        if parent:
            cover = segments.bins.cover([segments.term(k) for k in parent])
            sums = segments.by_item(segments.histogram(observed.sums, cover, self._starts))
        cost = self.costs + (self.costs[list(parent)].sum() - math.lgamma(len(parent) + 2))
        # A single category may also be a member of a set, whose column is paid for once.
        floor = np.maximum(cost - segments.condition_cost * (not parent), least)
        if observed.signal.total:
            usable = self.allowed & (self._shares(sums).max(axis=0) >= COMMON)
        else:
            usable = self.allowed & (sums[-1, :, 0] > 0) & (self._rough_gains(sums) > (1 - PART) * floor)
        for k in parent:
            # Only the other limit of a band may join an item on the same column.
            band = (segments.kinds <= BELOW) & (segments.kinds + segments.kinds[k] == AT_LEAST + BELOW)
            usable &= (segments.columns != segments.columns[k]) | band
        items = np.flatnonzero(usable)
        if not len(items):
            return {}
        gain = self._gains(sums[:, items], items, parent) * ~self._is_nearly_all(sums[:, items])
        passed = np.flatnonzero(gain > floor[items])
        best: dict[object, tuple[Items, Score]] = {}
        for n in passed[np.argsort((cost[items] - gain)[passed], kind="stable")].tolist():
            k = int(items[n])
            # Neighbouring limits say the same, so each column offers only its best on either side.
            slot = k if segments.kinds[k] >= AMONG else (segments.columns[k], segments.kinds[k])
            best.setdefault(slot, (tuple(sorted((*parent, k))), Score(float(gain[n]), float(cost[k]))))
            if len(best) == _PROPOSED:
                break
        return dict(best.values())

    def _rough_gains(self, sums: Floats) -> Floats:
        """Nearly an upper bound of `_gains`, for a tenth of the work: without the rest's move."""
        whole, within = self._grouped_whole.sum(axis=0), sums[:0:-1, :, :2].cumsum(axis=0)
        past, (w, y) = sums[:, :, :2].sum(axis=0) - within, within.transpose(2, 0, 1)
        e = w * (past[..., 1] + whole[1] / (whole[0] + _TINY)) / (past[..., 0] + 1)
        # The longer the stretch, the less of its gain is left once the past's own error is allowed for.
        left = 1 - self._grouped_whole[:0:-1, :1].cumsum(axis=0) / (whole[0] + _TINY)
        gains: Floats = (self.observed.signal.family.deviance(w, y, e) * left).max(axis=0)
        return gains / self.observed.stream_dispersion

    def _gains(self, sums: Floats, items: Ints, parent: Items) -> Floats:
        """The gain of each segment in its best stretch, from its sums by group of steps."""
        observed, signal, family = self.observed, self.observed.signal, self.observed.signal.family
        exposures = np.add.reduceat(observed.exposures, self._starts) if signal.total else None
        past, now = _before_and_within(sides(sums, self._grouped_whole, exposures))
        (past_w, past_y, *past_rest), (w, y, *rest), shared = past, now, observed.stream_dispersion
        usual = signal.total + LEAST_STRAY**2
        move, _, _ = rest_move(family, rest[0], rest[1], family.level(*past_rest), shared, usual)
        if signal.total:
            shapes = self._item_shapes[:, items] + self._item_shapes[:, list(parent)].sum(1, keepdims=True)
            weighted = np.add.reduceat(shapes * observed.exposures[:, None], self._starts)
            within = weighted[:0:-1].cumsum(axis=0)
            move += within / (w + _TINY) - (weighted.sum(axis=0) - within) / (past_w + _TINY)
        else:
            extra = borrowed_past(family, past_w, past_y, past_rest[0], past_rest[1], shared)
            past_w, past_y = past_w + extra[0], past_y + extra[1]
        level = family.level(past_w, past_y)
        size, gain = compare(
            family, (w, y, w * family.mean(level + move)), (past_w, past_y, past_w * family.mean(level))
        )
        # As if steps strayed as the common categories' do, so that a large segment's usual unrest loses.
        gain = gain * size**2 / (size**2 * shared + 2 * gain * observed.stray**2 + _TINY)
        gain *= signal.total or (size + move) * size > PART * size**2
        return np.asarray(np.minimum(gain, (w + _TINY) * signal.record_evidence).max(axis=0, initial=0.0))


def _before_and_within(grouped: Sides) -> tuple[Floats, Floats]:
    """From sums by group of steps: by stretch, those before it, and those in it."""
    stacked = np.array(grouped)
    within = stacked[:, :0:-1].cumsum(axis=1)
    return stacked.sum(axis=1, keepdims=True) - within, within


def _best_first(scores: dict[Items, Score]) -> list[Items]:
    return sorted(scores, key=lambda items: -scores[items].net)
