"""Scores covers by how far their hits exceed what the rules so far expect.

A bitset search reads `planes`: the hits, then three bits of each record's expected rate, which is
`scale[0] + scale[1] × level`. `scale[2:]` are all records and all hits. A histogram search reads bins.
"""

import math

import numpy as np

from streamefs.arrays import Bits, Codes, Flags, Floats, Ints
from streamefs.kernels.binning import MISSING, OTHER
from streamefs.kernels.compiled import kernel, popcount

AT_LEAST, BELOW, AMONG, ABSENT = range(4)


@kernel
def _deviance(hits: float, expected: float, records: float) -> float:
    total = 0.0
    if hits > 0:
        total += hits * math.log(hits / max(expected, 1e-9))
    if records > hits:
        total += (records - hits) * math.log((records - hits) / max(records - expected, 1e-9))
    return total


@kernel
def gain(covered: float, hits: float, expected: float, records: float, all_hits: float) -> float:
    """The log likelihood won by giving a cover its own rate; 0 unless that is higher than expected."""
    if hits <= expected + 1e-6 or covered >= records:
        return 0.0
    return _deviance(hits, expected, covered) + _deviance(
        all_hits - hits, all_hits - expected, records - covered
    )


@kernel
def _may_exceed(
    least: float, covered: float, hits: float, expected: float, records: float, all_hits: float
) -> bool:
    """Whether `gain` could exceed `least`, by the chi-squared bound, which needs no logarithm."""
    if hits <= expected:
        return False
    inside = covered / max(expected * (covered - expected), 1e-9)
    rest, others = all_hits - expected, records - covered
    return (hits - expected) ** 2 * (inside + others / max(rest * (others - rest), 1e-9)) > least


@kernel
def gains(covered: Floats, hits: Floats, expected: Floats, records: float, all_hits: float) -> Floats:
    out = np.empty(len(covered))
    for k in range(len(out)):
        out[k] = gain(covered[k], hits[k], expected[k], records, all_hits)
    return out


@kernel
def _sums(a: Bits, b: Bits, planes: Bits, scale: Floats) -> tuple[float, float, float]:
    """The records, hits and expected hits of the cover `a & b`."""
    covered = hits = level = 0
    y, one, two, four = planes[0], planes[1], planes[2], planes[3]
    if scale[1] == 0:
        for w in range(len(a)):
            word = a[w] & b[w]
            covered, hits = covered + popcount(word), hits + popcount(word & y[w])
    else:
        for w in range(len(a)):
            word = a[w] & b[w]
            covered, hits = covered + popcount(word), hits + popcount(word & y[w])
            level += popcount(word & one[w]) + 2 * popcount(word & two[w]) + 4 * popcount(word & four[w])
    return float(covered), float(hits), covered * scale[0] + level * scale[1]


@kernel
def score_rules(bits: Bits, planes: Bits, scale: Floats, population: Codes, out: Floats) -> None:
    """Each rule's gain. A rule is a row of one or more rows of `bits`, padded at the end with -1."""
    joined = np.empty(bits.shape[1], np.uint64)
    for r in range(len(population)):
        rule, length = population[r], 1
        while length < len(rule) and rule[length] >= 0:
            length += 1
        first = bits[rule[0]]
        for k in range(1, length - 1):
            other = bits[rule[k]]
            for w in range(len(joined)):
                joined[w] = first[w] & other[w]
            first = joined
        covered, hits, expected = _sums(first, bits[rule[length - 1]], planes, scale)
        out[r] = gain(covered, hits, expected, scale[2], scale[3])


@kernel
def best_partners(
    bits: Bits,
    planes: Bits,
    scale: Floats,
    costs: Floats,
    items: Ints,
    firsts: Ints,
    partners: Ints,
    out: Floats,
) -> None:
    """For each position in `firsts`, the later one of `items` that makes the best pair, and its net gain."""
    for k in range(len(firsts)):
        a, best, partner = items[firsts[k]], -np.inf, -1
        for b in items[firsts[k] + 1 :]:
            covered, hits, expected = _sums(bits[a], bits[b], planes, scale)
            cost = costs[a] + costs[b]
            if _may_exceed(best + cost, covered, hits, expected, scale[2], scale[3]):
                net = gain(covered, hits, expected, scale[2], scale[3]) - cost
                if net > best:
                    best, partner = net, b
        partners[k], out[k] = partner, best


@kernel
def _best_limit(
    histogram: Floats, size: int, kind: int, records: float, all_hits: float
) -> tuple[float, int]:
    covered = hits = expected = best = 0.0
    where = 0
    for step in range(size - 1):
        b = size - 1 - step if kind == AT_LEAST else step
        covered, hits, expected = (
            covered + histogram[b, 0],
            hits + histogram[b, 1],
            expected + histogram[b, 2],
        )
        if histogram[b, 0] and _may_exceed(best, covered, hits, expected, records, all_hits):
            won = gain(covered, hits, expected, records, all_hits)
            if won > best:
                best, where = won, b if kind == AT_LEAST else b + 1
    return best, where


@kernel
def _best_set(
    histogram: Floats, size: int, costs: Floats, records: float, all_hits: float, chosen: Flags
) -> float:
    """Try the categories in order of their excess; `costs[k]` is the price of choosing, or leaving, k."""
    excess, present = np.full(size, -np.inf), 0
    for b in range(size):
        if histogram[b, 0]:
            excess[b] = (histogram[b, 1] - histogram[b, 2]) / math.sqrt(histogram[b, 2] + 0.5)
            present += 1
    # Leaving some out takes in the rest, so it is no option where rare categories were pooled.
    pooled = histogram[OTHER, 0] > 0
    covered = hits = expected = 0.0
    best, count, most = -np.inf, 0, len(costs) - 1
    order = np.empty(size, np.int64)
    for k in range(1, min(present, most) + 1 if pooled else present + 1):
        b = 0
        for other in range(size):
            if excess[other] > excess[b]:
                b = other
        order[k - 1], excess[b] = b, -np.inf
        covered, hits, expected = (
            covered + histogram[b, 0],
            hits + histogram[b, 1],
            expected + histogram[b, 2],
        )
        named = k if pooled or k == present else min(k, present - k)
        if named <= most and hits > expected:
            net = gain(covered, hits, expected, records, all_hits) - costs[named]
            if net > best:
                best, count = net, k
    for k in range(count):
        chosen[order[k]] = True
    if present - count < count < present and not pooled:
        for b in range(size):
            chosen[b] |= histogram[b, 0] == 0
    return best


@kernel
def best_terms(
    histogram: Floats, columns: Ints, sizes: Ints, costs: Floats, records: float, all_hits: float
) -> tuple[Floats, Ints, Flags]:
    """By column and kind, the best further term's gain less its cost; with its limit, or its categories.

    `costs[column]` holds the price of a limit, of "is missing", then of sets of 0, 1, … categories.
    """
    nets = np.full((len(columns), 4), -np.inf)
    limits, chosen = np.zeros((len(columns), 4), np.int64), np.zeros((len(columns), 256), np.bool_)
    for c in range(len(columns)):
        own, size, cost = histogram[c], sizes[columns[c]], costs[columns[c]]
        for kind in range(2 if cost[0] < np.inf else 0):
            won, limits[c, kind] = _best_limit(own, size, kind, records, all_hits)
            if won > 0:
                nets[c, kind] = won - cost[0]
        if cost[3] < np.inf:
            nets[c, AMONG] = _best_set(own, size, cost[2:], records, all_hits, chosen[c])
        if own[MISSING, 1] > own[MISSING, 2]:
            won = gain(own[MISSING, 0], own[MISSING, 1], own[MISSING, 2], records, all_hits)
            nets[c, ABSENT] = won - cost[1]
    return nets, limits, chosen
