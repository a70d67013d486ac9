"""The sums behind a test of a cover against the other records, within strata and across time."""

import math

import numpy as np

from streamefs.arrays import Codes, Flags, Floats, Ints
from streamefs.kernels.compiled import kernel

MAX_BLOCKS = 32
# Up to this many possible totals, the tail is summed exactly.
_EXACT_RANGE = 200
_BLOCK = 4096


@kernel
def count_cells(cover: Flags, within: Flags, cells: Codes, strata: int, edges: Ints) -> Codes:
    """Counts by place and moment, where a record's place is 4 × stratum + 2 × covered + hit.

    A record's cell is its place if it isn't covered, and `edges` cut the records into moments.
    """
    moments, m = len(edges) - 1, 0
    counts, slots = np.zeros(strata * 4 * moments, np.int32), np.empty(_BLOCK, np.uint32)
    for start in range(0, len(cells), _BLOCK):
        at, stop = start, min(start + _BLOCK, len(cells))
        while at < stop:
            end = min(edges[m + 1], stop)
            out, own, met = slots[at - start : end - start], cells[at:end], cover[at:end]
            for i in range(len(out)):
                out[i] = np.int32(np.int32(own[i] + 2 * met[i]) * np.int32(moments) + np.int32(m))
            at, m = end, m + (end == edges[m + 1])
        # Four stretches in turn, since neighbouring records would wait for the same counter.
        inside, quarter = within[start:stop], np.uint64((stop - start) // 4)
        for i in range(quarter):
            for k in (i, i + quarter, i + quarter + quarter, i + quarter + quarter + quarter):
                counts[slots[k]] += inside[k]
        for i in range(4 * int(quarter), stop - start):
            counts[slots[i]] += inside[i]
    return counts.reshape(-1, moments)


@kernel
def fourfold(counts: Codes) -> Ints:
    """The moments of `count_cells` together: counts by stratum, covered and hit."""
    tables = np.zeros(len(counts), np.int64)
    for place in range(len(counts)):
        own, total = counts[place], 0
        for m in range(len(own)):
            total += own[m]
        tables[place] = total
    return tables.reshape(-1, 2, 2)


@kernel
def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@kernel
def exact_tail(tables: Ints) -> float:
    """The log chance of so many covered hits, given each stratum's margins; NaN if too many totals."""
    # A stratum's covered hits can range as far as its smallest margin.
    width = 0
    for t in tables:
        width += min(t[1, 0] + t[1, 1], t[0, 1] + t[1, 1], t[0, 0] + t[0, 1], t[0, 0] + t[1, 0])
    if width > _EXACT_RANGE:
        return math.nan
    chances, other = np.zeros(width + 1), np.zeros(width + 1)
    chances[0], width, observed = 1.0, 0, 0
    for t in tables:
        covered, hits = t[1, 0] + t[1, 1], t[0, 1] + t[1, 1]
        total = covered + t[0, 0] + t[0, 1]
        least, most = max(0, covered + hits - total), min(covered, hits)
        if most == least:
            continue
        other[:] = 0.0
        log_chance = _log_choose(hits, least) + _log_choose(total - hits, covered - least)
        log_chance -= _log_choose(total, covered)
        for k in range(least, most + 1):
            chance, out = math.exp(log_chance), other[k - least :]
            for j in range(width + 1):
                out[j] += chances[j] * chance
            log_chance += math.log((hits - k) * (covered - k) / ((k + 1) * (total - hits - covered + k + 1)))
        chances, other = other, chances
        width, observed = width + most - least, observed + t[1, 1] - least
    tail = 0.0
    for j in range(observed, width + 1):
        tail += chances[j]
    return min(math.log(tail), 0.0) if tail > 1e-300 else math.nan


@kernel
def moments_of(tables: Ints) -> tuple[float, float, float, float, float]:
    """The excess of covered hits, its variance and third cumulant, and the log odds ratio with its variance.

    The odds ratio is Mantel and Haenszel's, with half a record added so that it stays finite.
    """
    excess = variance = third = above = below = 0.0
    a = b = c = d = 0.5
    for t in tables:
        covered, hits = float(t[1, 0] + t[1, 1]), float(t[0, 1] + t[1, 1])
        n = covered + t[0, 0] + t[0, 1]
        if covered == 0 or covered == n or hits == 0 or hits == n:
            continue
        excess += t[1, 1] - covered * hits / n
        spread = covered * (n - covered) * hits * (n - hits) / (n * n * (n - 1))
        variance += spread
        if n > 2:
            third += spread * (n - 2 * covered) * (n - 2 * hits) / (n * (n - 2))
        above, below = above + t[1, 1] * t[0, 0] / n, below + t[1, 0] * t[0, 1] / n
        a, b, c, d = a + t[1, 1], b + t[1, 0], c + t[0, 1], d + t[0, 0]
    n = a + b + c + d
    odds = (above + 0.5 * (a + d - 0.5) / n) / (below + 0.5 * (b + c - 0.5) / n)
    return excess, variance, third, math.log(odds), 1 / a + 1 / b + 1 / c + 1 / d


@kernel
def log_likelihood(tables: Ints, log_odds: float) -> float:
    """The log likelihood of an odds ratio, with each stratum's own base rate fitted to it."""
    ratio, total = math.exp(log_odds), 0.0
    for t in tables:
        covered, hits = float(t[1, 0] + t[1, 1]), float(t[0, 1] + t[1, 1])
        n = covered + t[0, 0] + t[0, 1]
        if covered == 0 or covered == n or hits == 0 or hits == n:
            continue
        # The expected covered hits are the root of a quadratic, here in the form that is safe at ratio 1.
        middle = n + (ratio - 1) * (covered + hits)
        root = math.sqrt(max(middle * middle - 4 * (ratio - 1) * ratio * covered * hits, 0.0))
        both = 2 * ratio * covered * hits / (middle + root)
        total += t[1, 1] * math.log(max(both, 1e-12)) + t[1, 0] * math.log(max(covered - both, 1e-12))
        total += t[0, 1] * math.log(max(hits - both, 1e-12))
        total += t[0, 0] * math.log(max(n - covered - hits + both, 1e-12))
    return total


@kernel
def _autocovariance(series: Floats, lag: int) -> float:
    # Four sums, as one would wait for each addition in turn.
    a = b = c = d = 0.0
    later, whole = series[lag:], (len(series) - lag) // 4 * 4
    for m in range(0, whole, 4):
        a, b = a + series[m] * later[m], b + series[m + 1] * later[m + 1]
        c, d = c + series[m + 2] * later[m + 2], d + series[m + 3] * later[m + 3]
    for m in range(whole, len(later)):
        a += series[m] * later[m]
    return (a + b + c + d) / len(series)


@kernel
def dependence(counts: Codes, tables: Ints) -> tuple[float, float, float]:
    """How far records in time order fall short of independent ones, from their counts by short moment.

    Returns the variance between time blocks over the variance between records; the blocks that the
    cover effectively spans; and the design effect that the clumping in time of both the cover and the
    hits predicts (Bartlett's formula), which is 1 if either is spread evenly.
    """
    # For each place: the cover less its stratum's share, the hit less its rate, a square and a residual.
    terms, places, used = np.empty((len(counts), 4)), np.empty(len(counts), np.uint32), 0
    cross = weight = noise = records = 0.0
    for s in range(len(tables)):
        t = tables[s]
        n = t[0, 0] + t[0, 1] + t[1, 0] + t[1, 1]
        for k in range(4):
            size = t[k // 2, k % 2]
            if size:
                c, r = k // 2 - (t[1, 0] + t[1, 1]) / n, k % 2 - (t[0, 1] + t[1, 1]) / n
                terms[used, 0], terms[used, 1], terms[used, 2], places[used] = c, r, c * c, s * 4 + k
                cross, weight, noise = cross + size * c * r, weight + size * c * c, noise + size * r * r
                used += 1
        records += n
    if weight == 0 or noise == 0:
        return 1.0, float(MAX_BLOCKS), 1.0

    independent, sums = 0.0, np.zeros((5, counts.shape[1]))
    for k in range(used):
        terms[k, 3] = terms[k, 0] * terms[k, 1] - cross / weight * terms[k, 2]
        independent += tables[places[k] // 4, places[k] // 2 % 2, places[k] % 2] * terms[k, 3] ** 2
        sizes = counts[places[k]]
        for row in range(5):
            own, term = sums[row], terms[k, row] if row < 4 else 1.0
            for m in range(len(sizes)):
                own[m] += sizes[m] * term
    moments = 0
    for m in range(counts.shape[1]):
        if sums[4, m]:
            sums[0, moments] = sums[0, m] / math.sqrt(sums[4, m] * weight / records)
            sums[1, moments] = sums[1, m] / math.sqrt(sums[4, m] * noise / records)
            sums[2, moments], sums[3, moments] = sums[2, m], sums[3, m]
            moments += 1

    covers, hits = sums[0, :moments], sums[1, :moments]
    spread = _autocovariance(covers, 0)
    shared, memory = max(spread - 1, 0.0) * max(_autocovariance(hits, 0) - 1, 0.0), 1.0
    for lag in range(1, moments // 2):
        carried = _autocovariance(covers, lag)
        if carried <= 0:
            break
        shared, memory = shared + 2 * carried * _autocovariance(hits, lag), memory + 2 * carried / spread
    design = max(1 + shared * moments / records, 1.0)

    # A block must outlast the cover's own runs, or one long run would count as many witnesses.
    blocks = max(min(MAX_BLOCKS, moments, int(moments / (2 * memory - 1))), 1)
    between = squares = 0.0
    for b in range(blocks):
        w = e = 0.0
        for m in range(moments * b // blocks, moments * (b + 1) // blocks):
            w, e = w + sums[2, m], e + sums[3, m]
        between, squares = between + e * e, squares + w * w
    spanned = weight * weight / squares
    if spanned < 1.5 or independent < 1e-9:
        return 1.0, spanned, design
    return between / independent * spanned / (spanned - 1), spanned, design
