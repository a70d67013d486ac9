"""The terms that evolution combines, and their covers as bitsets."""

from collections.abc import Mapping

import numpy as np

from streamefs.arrays import Bits, Codes, Flags, Floats
from streamefs.fuzzy import Partition
from streamefs.kernels.binning import DITHERED, MISSING, dither, span_bits
from streamefs.kernels.compiled import in_parallel
from streamefs.kernels.gains import ABSENT, AMONG, AT_LEAST, BELOW, KINDS, PRESENT, score_rules
from streamefs.search.bins import Bins, Slot, Term
from streamefs.stats.baseline import Baseline

_CATEGORIES = 24
_AXES = np.eye(3)


class Items:
    """ "At least" and "below" each label, the commonest categories, and being missing or present."""

    def __init__(self, bins: Bins, partitions: Mapping[str, Partition]) -> None:
        self.terms: list[Term] = []
        for c, name in enumerate(bins.names):
            if c in bins.categories:
                self.terms += [Term(c, AMONG, members=(b,)) for b in range(min(bins.sizes[c], _CATEGORIES))]
            elif bins.sizes[c] > 1:
                limits = sorted({bins.limit_at(c, cut) for cut in partitions[name].cuts} or {1})
                self.terms += [Term(c, kind, limit) for kind in (AT_LEAST, BELOW) for limit in limits]
            if bins.codes[c].max(initial=0) == MISSING:
                self.terms += [Term(c, ABSENT), Term(c, PRESENT)]
        rows = [(t.column, *t.span, t.kind, bins.cost_index(t)) for t in self.terms]
        table = np.array(rows, np.int64).reshape(-1, 5)
        self.bits = span_bits(bins.codes, np.ascontiguousarray(table[:, :3]))
        self.columns, self.cost_indices = table[:, 0], table[:, 4]
        self.slots = KINDS * table[:, 0] + table[:, 3]
        by_slot: dict[Slot, list[int]] = {}
        for k, term in enumerate(self.terms):
            by_slot.setdefault(term.slot, []).append(k)
        off = abs(np.bitwise_count(self.bits).sum(axis=1) - len(bins.table) / 2).tolist()
        #: For each slot, the item that comes closest to covering half the records.
        self.halves = [min(items, key=off.__getitem__) for items in by_slot.values()]


class BitsetScorer:
    """Nearly the gains of `Objective`, for a whole population a call.

    Each of a record's three sums is held in at most three bitsets. A class needs one, and is exact.
    """

    def __init__(self, items: Items, baseline: Baseline) -> None:
        self._bits, self._baseline = items.bits, baseline
        sums = baseline.response.w, baseline.y, baseline.e
        flags, worth = [], [np.array([values.min() for values in sums])]
        for k, values in enumerate(sums):
            low, high = worth[0][k], values.max()
            if high > low and ((values == low) | (values == high)).all():
                flags.append(values == high)
                worth.append(_AXES[k] * (high - low))
            elif high > low:
                step = (high - low) / DITHERED
                levels = dither(values, low, step)
                flags += [levels & bit > 0 for bit in (1, 2, 4)]
                worth += [_AXES[k] * step * bit for bit in (1, 2, 4)]
        self._sum_bitsets, self._worth = (
            pack(np.array(flags, np.bool_).reshape(-1, len(baseline))),
            np.array(worth),
        )

    def gains(self, population: Codes) -> Floats:
        """A rule is a row of item numbers, padded at the end with -1."""
        bits, planes, out = self._bits, self._sum_bitsets, np.empty(len(population))
        in_parallel(
            lambda a, b: score_rules(
                bits, planes, self._worth, self._baseline.totals, population[a:b], out[a:b]
            ),
            len(population),
            len(population) * bits.shape[1] * (1 + len(planes)),
        )
        return out / self._baseline.dispersion


def pack(flags: Flags) -> Bits:
    """Rows of flags as bitsets."""
    packed = np.zeros((len(flags), -(-flags.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1, bitorder="little")
    return packed.view(np.uint64)
