"""Scores covers by the log likelihood that they gain over what the rules so far expect.

Every score comes from three sums over a cover: its weight, its response, and its expected response.
`totals` holds those sums over all records, then the family's code, then the sign of the wanted effect.
"""

import math

import numpy as np

from streamefs.arrays import Bits, Codes, Flags, Floats, Ints
from streamefs.kernels.binning import MISSING, OTHER
from streamefs.kernels.compiled import kernel, popcount

BINOMIAL, POISSON, GAUSSIAN = range(3)
AT_LEAST, BELOW, AMONG, ABSENT, PRESENT = range(5)
KINDS = 5
_TINY = 1e-9


@kernel
def deviance(family: float, w: float, y: float, e: float) -> float:
    """The log likelihood that `y` as the expected response gains over `e`: half the usual deviance."""
    if family == GAUSSIAN:
        return (y - e) ** 2 / (2 * max(w, _TINY))
    total = y * math.log(y / max(e, _TINY)) if y > _TINY else 0.0
    if family == POISSON:
        return total - (y - e)
    return total + ((w - y) * math.log((w - y) / max(w - e, _TINY)) if w - y > _TINY else 0.0)


@kernel
def _gain_above(least: float, w: float, y: float, e: float, totals: Floats) -> float:
    """The gain from giving a cover its own level; 0 if that has the wrong sign, or can't exceed `least`."""
    rest, expected, family = totals[0] - w, totals[2] - e, totals[3]
    if totals[4] * (y - e) <= _TINY * abs(e) or rest <= _TINY * w:
        return 0.0
    if family != GAUSSIAN:
        # Pearson's statistic bounds the deviance, and needs no logarithm.
        inside = e * (1 - e / w) if family == BINOMIAL else e
        outside = expected * (1 - expected / rest) if family == BINOMIAL else expected
        if (y - e) ** 2 * (1 / max(inside, _TINY) + 1 / max(outside, _TINY)) <= least:
            return 0.0
    return deviance(family, w, y, e) + deviance(family, rest, totals[1] - y, expected)


@kernel
def gains(sums: Floats, totals: Floats) -> Floats:
    """The gain of each row of sums."""
    out = np.empty(len(sums))
    for k in range(len(out)):
        out[k] = _gain_above(0.0, sums[k, 0], sums[k, 1], sums[k, 2], totals)
    return out


@kernel
def score_rules(
    bits: Bits, planes: Bits, worth: Floats, totals: Floats, population: Codes, out: Floats
) -> None:
    """Each rule's gain. A rule is a row of one or more rows of `bits`, padded at the end with -1.

    A covered record adds `worth[0]` to the three sums, and `worth[p + 1]` more if it is in plane p.
    """
    cover = np.empty(bits.shape[1], np.uint64)
    for r in range(len(population)):
        rule, count = population[r], 0
        first, second = bits[rule[0]], bits[rule[1] if len(rule) > 1 and rule[1] >= 0 else rule[0]]
        for i in range(len(cover)):
            cover[i] = first[i] & second[i]
        for k in range(2, len(rule)):
            if rule[k] >= 0:
                other = bits[rule[k]]
                for i in range(len(cover)):
                    cover[i] &= other[i]
        for i in range(len(cover)):
            count += popcount(cover[i])
        w, y, e = count * worth[0, 0], count * worth[0, 1], count * worth[0, 2]
        for p in range(len(planes)):
            plane, count = planes[p], 0
            for i in range(len(cover)):
                count += popcount(cover[i] & plane[i])
            w, y, e = w + count * worth[p + 1, 0], y + count * worth[p + 1, 1], e + count * worth[p + 1, 2]
        out[r] = _gain_above(0.0, w, y, e, totals)


@kernel
def best_terms(
    histogram: Floats, numeric: Flags, sizes: Ints, costs: Floats, totals: Floats
) -> tuple[Floats, Ints, Flags]:
    """By column and kind, the best further term's gain less its cost; with its limit, or its categories.

    A row of `costs` has the price of a limit, of being missing or present, then of naming 1, 2, … categories.
    """
    nets = np.empty((len(sizes), KINDS))
    limits, chosen = np.zeros((len(sizes), KINDS), np.int64), np.zeros((len(sizes), 256), np.bool_)
    for c in range(len(sizes)):
        own, size = histogram[c], sizes[c]
        for kind in range(KINDS):
            nets[c, kind] = -np.inf
        for kind in range(2 if numeric[c] else 0):
            w = y = e = best = 0.0
            for step in range(size - 1):
                b = size - 1 - step if kind == AT_LEAST else step
                w, y, e = w + own[b, 0], y + own[b, 1], e + own[b, 2]
                won = _gain_above(best, w, y, e, totals) if own[b, 0] else 0.0
                if won > best:
                    best, nets[c, kind] = won, won - costs[c, 0]
                    limits[c, kind] = b if kind == AT_LEAST else b + 1
        if not numeric[c]:
            nets[c, AMONG] = _best_set(own, size, costs[c, 1:], totals, chosen[c])
        if own[MISSING, 0]:
            w, y, e = own[OTHER, 0], own[OTHER, 1], own[OTHER, 2]
            for b in range(size):
                w, y, e = w + own[b, 0], y + own[b, 1], e + own[b, 2]
            for kind in range(PRESENT, ABSENT - 1, -1):
                won = _gain_above(0.0, w, y, e, totals)
                nets[c, kind] = won - costs[c, 1] if won else -np.inf
                w, y, e = own[MISSING, 0], own[MISSING, 1], own[MISSING, 2]
    return nets, limits, chosen


@kernel
def _best_set(histogram: Floats, size: int, costs: Floats, totals: Floats, chosen: Flags) -> float:
    """Try the categories in order of their excess; `costs[k]` is the price of choosing, or leaving, k."""
    excess, order, present = np.empty(size), np.empty(size, np.int64), 0
    for b in range(size):
        w, y, e = histogram[b, 0], histogram[b, 1], histogram[b, 2]
        excess[b] = (
            totals[4] * (y - e) / math.sqrt((w if totals[3] == GAUSSIAN else e) + 0.5) if w else -np.inf
        )
        present += w > 0
    # Leaving some out takes in the rest, so it is no option where rare categories were pooled.
    pooled, most = histogram[OTHER, 0] > 0, len(costs) - 1
    w = y = e = 0.0
    best, count = -np.inf, 0
    for k in range(1, (min(present, most) if pooled else present) + 1):
        b, highest = 0, excess[0]
        for other in range(size):
            if excess[other] > highest:
                b, highest = other, excess[other]
        order[k - 1], excess[b] = b, -np.inf
        w, y, e = w + histogram[b, 0], y + histogram[b, 1], e + histogram[b, 2]
        named = k if pooled or k == present else min(k, present - k)
        won = _gain_above(0.0, w, y, e, totals) if named <= most else 0.0
        if won and won - costs[named] > best:
            best, count = won - costs[named], k
    for k in range(count):
        chosen[order[k]] = True
    if present - count < count < present and not pooled:
        for b in range(size):
            chosen[b] |= histogram[b, 0] == 0
    return best
