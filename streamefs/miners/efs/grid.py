"""A table as small bins, and the terms that can be said about them."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamefs.arrays import Array, Bits, Flags, Floats, Ints
from streamefs.data.table import Categories, Numbers, Table
from streamefs.fuzzy import Limit, Partition
from streamefs.kernels.binning import MISSING, OTHER, bin_numbers, look_up, span_bits
from streamefs.kernels.residuals import ABSENT, AMONG, AT_LEAST, BELOW
from streamefs.rules import Condition
from streamefs.rules.significance import log_limits, log_sets

MOST_NAMED = 8
_TAILS = np.array([0.001, 0.0025, 0.005, 0.0075, 0.01, 0.0125, 0.015, 0.03])
_SHARES = np.concatenate([_TAILS, np.arange(1, 48) / 48, 1 - _TAILS])
_ALL = slice(None)
_KEPT_CATEGORIES = 240
_ITEM_CATEGORIES = 24


class Term(NamedTuple):
    """One limit at the start of bin `limit`, a set of bins, or "is missing". A band is two terms."""

    column: int
    kind: int
    limit: int = 0
    members: tuple[int, ...] = ()

    @property
    def slot(self) -> tuple[int, int]:
        """A rule has at most one term in each slot."""
        return self.column, self.kind

    @property
    def span(self) -> tuple[int, int]:
        """The first bin that it covers and how many, if it names at most one category."""
        if self.kind <= BELOW:
            return (self.limit, OTHER - self.limit) if self.kind == AT_LEAST else (0, self.limit)
        return self.members[0] if self.members else MISSING, 1


def pack(flags: Flags) -> Bits:
    """Rows of flags as bitsets."""
    packed = np.zeros((len(flags), -(-flags.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1, bitorder="little")
    return packed.view(np.uint64)


class Grid:
    """Each column in at most 240 bins: numbers by quantile, finer in the tails; categories one each."""

    def __init__(self, table: Table, partitions: Mapping[str, Partition]) -> None:
        self.table, self.partitions = table, partitions
        self.names = list(table.columns)
        self.bins = np.empty((len(self.names), len(table)), np.uint8)
        #: By column: the value at which each bin but the first starts, or each bin's category.
        self.cuts: dict[int, Floats] = {}
        self.categories: dict[int, list[str]] = {}
        #: The log of the ways to choose a term: a limit, "is missing", then a set of 0, 1, … categories.
        self.ways = np.full((len(self.names), MOST_NAMED + 3), np.inf)
        self.ways[:, 1] = math.log(2)
        self.sizes = np.zeros(len(self.names), np.int64)
        for c, column in enumerate(table.columns.values()):
            if isinstance(column, Numbers):
                self._bin_numbers(c, column)
            else:
                self._bin_categories(c, column)

    def _bin_numbers(self, c: int, column: Numbers) -> None:
        ordered = np.sort(column.values[:: len(self.table) // 16_384 + 1])
        ordered = ordered[: ordered.searchsorted(np.inf, "right")]
        starts = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
        if len(starts) > len(_SHARES):
            picks = starts.searchsorted(_SHARES * len(ordered))
            starts = starts[np.unique(np.minimum(picks, len(starts) - 1))]
        self.cuts[c] = ordered[starts]
        bin_numbers(column.values, self.cuts[c], self.bins[c])
        self.sizes[c], self.ways[c, 0] = len(starts) + 1, log_limits(len(starts) + 1)

    def _bin_categories(self, c: int, column: Categories) -> None:
        counts = column.counts()
        kept = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        total = len(kept)
        if total > _KEPT_CATEGORIES:
            common, rare = kept[: _KEPT_CATEGORIES // 2], kept[_KEPT_CATEGORIES // 2 :]
            striking = np.argsort(-self._surprise(column, counts)[rare], kind="stable")
            kept = np.concatenate([common, rare[striking[: _KEPT_CATEGORIES // 2]]])
        mapping = np.full(len(counts) + 1, OTHER, np.uint8)
        mapping[kept + 1], mapping[0] = np.arange(len(kept)), MISSING
        look_up(mapping, column.codes, self.bins[c])
        self.categories[c], self.sizes[c] = [column.names[code] for code in kept], len(kept)
        self.ways[c, 3:] = [log_sets(max(total, k + 1), k) for k in range(1, MOST_NAMED + 1)]

    def _surprise(self, column: Categories, counts: Ints) -> Array:
        """Each category's largest excess of any one class, in standard errors."""
        surprise = np.zeros(len(counts))
        for label, total in enumerate(self.table.target.counts()):
            expected = counts * (total / len(self.table))
            excess = column[self.table.y == label].counts() - expected
            surprise = np.maximum(surprise, excess / np.sqrt(expected + 1))
        return surprise

    def cover(self, term: Term, rows: slice = _ALL) -> Flags:
        bins = self.bins[term.column, rows]
        if term.kind == AT_LEAST:
            # Bytes wrap round, which leaves out the missing bin in the same comparison.
            return bins - np.uint8(term.limit) < OTHER - term.limit
        if term.kind == BELOW:
            return bins < term.limit
        cover = np.equal(bins, term.members[0] if term.members else MISSING)
        if len(term.members) > MOST_NAMED:
            wanted = np.zeros(257, np.uint8)
            wanted[1:][list(term.members)] = 1
            look_up(wanted, bins, cover.view(np.uint8))
        else:
            for member in term.members[1:]:
                cover |= bins == member
        return cover

    def way(self, term: Term) -> int:
        """The column of `ways` that prices a term."""
        if term.kind != AMONG:
            return int(term.kind == ABSENT)
        others = int(self.sizes[term.column]) - len(term.members)
        return 2 + min(len(term.members), others or MOST_NAMED, MOST_NAMED)

    def limit_at(self, column: int, value: float) -> int:
        """The bin whose start comes first at or above a value."""
        return min(int(self.cuts[column].searchsorted(value)) + 1, int(self.sizes[column]) - 1)

    @cached_property
    def items(self) -> list[Term]:
        """The terms that evolution combines: "at least" and "at most" each label, and single categories."""
        items = []
        for c, name in enumerate(self.names):
            if c in self.categories:
                items += [Term(c, AMONG, members=(b,)) for b in range(min(self.sizes[c], _ITEM_CATEGORIES))]
            elif self.sizes[c] > 1:
                limits = sorted({self.limit_at(c, cut) for cut in self.partitions[name].cuts} or {1})
                items += [Term(c, kind, limit) for kind in (AT_LEAST, BELOW) for limit in limits]
            if self.bins[c].max() == MISSING:
                items.append(Term(c, ABSENT))
        return items

    @cached_property
    def bits(self) -> Bits:
        """Each item's cover."""
        return self.covers(self.items)

    def covers(self, terms: Sequence[Term]) -> Bits:
        """As bitsets, the covers of terms that name at most one category."""
        spans = np.array([(term.column, *term.span) for term in terms], np.int64).reshape(-1, 3)
        return span_bits(self.bins, spans)

    @cached_property
    def item_table(self) -> Ints:
        """The items' columns, kinds and `way`s, in three rows."""
        return np.array([(item.column, item.kind, self.way(item)) for item in self.items]).T.copy()

    @cached_property
    def slots(self) -> dict[tuple[int, int], list[int]]:
        """The items in each slot."""
        slots: dict[tuple[int, int], list[int]] = {}
        for k, item in enumerate(self.items):
            slots.setdefault(item.slot, []).append(k)
        return slots

    @cached_property
    def shares(self) -> Floats:
        """The share of the records that each item covers."""
        return np.bitwise_count(self.bits).sum(axis=1) / len(self.table)  # type: ignore[no-any-return]

    @cached_property
    def central(self) -> dict[tuple[int, int], int]:
        """For each slot, the item that comes closest to covering half the records."""
        off = np.abs(self.shares - 0.5).tolist()
        return {slot: min(items, key=off.__getitem__) for slot, items in self.slots.items()}

    def terms_of(self, conditions: Sequence[Condition]) -> list[Term] | None:
        """The nearest terms, or None if the grid can't say the conditions."""
        terms = []
        for condition in conditions:
            if condition.column not in self.table.columns or len(condition.ranges) > 1:
                return None
            c = self.names.index(condition.column)
            if condition.ranges:
                if c not in self.cuts or self.sizes[c] < 2:
                    return None
                limits = zip((AT_LEAST, BELOW), condition.ranges[0], strict=True)
                terms += [Term(c, kind, self.limit_at(c, x)) for kind, x in limits if x is not None]
            elif condition.values:
                names = self.categories.get(c, [])
                members = tuple(
                    b for b, n in enumerate(names) if (n in condition.values) != condition.negated
                )
                if not members:
                    return None
                terms.append(Term(c, AMONG, members=members))
            else:
                terms.append(Term(c, ABSENT))
        return terms or None

    def conditions_of(
        self, terms: Sequence[Term], limits: Mapping[tuple[int, int], float]
    ) -> tuple[Condition, ...]:
        """Terms as conditions, numbers first, given each limit's exact value."""
        conditions = []
        for c in sorted({term.column for term in terms}, key=lambda c: (c in self.categories, c)):
            name, term = self.names[c], next(term for term in terms if term.column == c)
            if term.kind == ABSENT:
                conditions.append(Condition.is_missing(name))
            elif term.kind == AMONG:
                conditions.append(self._among(term))
            else:
                low, high = limits.get((c, AT_LEAST)), limits.get((c, BELOW))
                ends = (None if x is None else Limit(x) for x in (low, high))
                conditions.append(Condition.graded(name, *ends).named(self.partitions[name]))
        return tuple(conditions)

    def _among(self, term: Term) -> Condition:
        names = self.categories[term.column]
        inside = [names[b] for b in term.members]
        outside = sorted(set(names) - set(inside))
        negated = 0 < len(outside) < len(inside) - 1 and not (self.bins[term.column] == OTHER).any()
        return Condition.among(self.names[term.column], outside if negated else inside, negated=negated)
