"""A table as small bins, and the terms that can be said about them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamefs.arrays import Array, Flags, Floats
from streamefs.data.table import Categories, Numbers, Table
from streamefs.fuzzy import Limit
from streamefs.kernels.binning import MISSING, OTHER, bin_numbers, look_up
from streamefs.kernels.gains import ABSENT, AMONG, AT_LEAST, BELOW, PRESENT
from streamefs.rules import Condition
from streamefs.stats.multiplicity import LOG_PRESENCE, log_limits, log_sets

#: The most categories that a condition names.
MOST_NAMED = 8
_TAILS = np.array([0.001, 0.0025, 0.005, 0.0075, 0.01, 0.0125, 0.015, 0.03])
#: The shares of the records below each cut.
FINE = np.unique([*_TAILS, *np.arange(1, 48) / 48, *1 - _TAILS])
# The values that are sorted for each cut.
_SORTED = 256
_KEPT_CATEGORIES = 240
_ALL = slice(None)

Slot = tuple[int, int]


class Term(NamedTuple):
    """One limit at the start of bin `limit`, a set of bins, or being missing or present. A band is two."""

    column: int
    kind: int
    limit: int = 0
    members: tuple[int, ...] = ()

    @property
    def slot(self) -> Slot:
        """A rule has at most one term in each slot."""
        return self.column, self.kind

    @property
    def is_limit(self) -> bool:
        return self.kind <= BELOW

    @property
    def span(self) -> tuple[int, int]:
        """The first bin that it covers and how many, if it names at most one category."""
        if self.kind == AMONG:
            return self.members[0], 1
        if self.is_limit:
            return (self.limit, OTHER - self.limit) if self.kind == AT_LEAST else (0, self.limit)
        return (0, MISSING) if self.kind == PRESENT else (MISSING, 1)


@lru_cache(maxsize=1024)
def _set_costs(categories: int) -> Floats:
    return np.array([log_sets(max(categories, k + 1), k) for k in range(1, MOST_NAMED + 1)])


class Bins:
    """Each column in at most 240 bins: numbers by quantile, and categories one each, the commonest first.

    Of more categories, half the bins go to those for which `interest` is highest. A column of 0 and 1
    counts as two categories.
    """

    def __init__(
        self, table: Table, shares: Floats = FINE, interest: Callable[[Categories], Array] = Categories.counts
    ) -> None:
        self.table, self.names = table, list(table.columns)
        self.codes = np.empty((len(self.names), len(table)), np.uint8)
        #: By column: the value at which each bin but the first starts, or each bin's category.
        self.cuts: dict[int, Floats] = {}
        self.categories: dict[int, list[str]] = {}
        #: By numeric column, a sorted sample of its values.
        self.samples: dict[int, Floats] = {}
        #: What a term costs: a limit, being missing or present, then naming 1, 2, … categories.
        self.costs = np.full((len(self.names), MOST_NAMED + 2), np.inf)
        self.costs[:, 1] = LOG_PRESENCE
        self.sizes = np.zeros(len(self.names), np.int64)
        for c, column in enumerate(table.columns.values()):
            if isinstance(column, Numbers):
                self._bin_numbers(c, column, shares)
            else:
                self._bin_categories(c, column, interest)
        self.numeric = np.array([c in self.cuts for c in range(len(self.names))], np.bool_)

    def _bin_numbers(self, c: int, column: Numbers, shares: Floats) -> None:
        stride = len(self.table) // (_SORTED * len(shares)) + 1
        ordered = np.sort(column.values[::stride])
        ordered = ordered[: ordered.searchsorted(np.inf, "right")]
        starts = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
        if len(starts) == 1 and np.isin(column.values[~column.missing()], (0, 1)).all():
            flags = Categories(np.nan_to_num(column.values, nan=-1).astype(np.int32), ("0", "1"))
            self._bin_categories(c, flags, Categories.counts)
            return
        if len(starts) > len(shares):
            below, total = starts, len(ordered)
            if self.table.weight is not None:
                running = self.table.weight[::stride][column.values[::stride].argsort()].cumsum()
                below, total = running[starts - 1], running[total - 1]
            picks = below.searchsorted(shares * total)
            starts = starts[np.unique(np.minimum(picks, len(starts) - 1))]
        self.cuts[c], self.samples[c] = ordered[starts], ordered
        bin_numbers(column.values, self.cuts[c], self.codes[c])
        self.sizes[c], self.costs[c, 0] = len(starts) + 1, log_limits(len(starts) + 1)

    def _bin_categories(self, c: int, column: Categories, interest: Callable[[Categories], Array]) -> None:
        counts = column.counts()
        kept = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        total = len(kept)
        if total > _KEPT_CATEGORIES:
            common, rare = kept[: _KEPT_CATEGORIES // 2], kept[_KEPT_CATEGORIES // 2 :]
            striking = np.argsort(-interest(column)[rare], kind="stable")
            kept = np.concatenate([common, rare[striking[: _KEPT_CATEGORIES // 2]]])
        mapping = np.full(len(counts) + 1, OTHER, np.uint8)
        mapping[kept + 1], mapping[0] = np.arange(len(kept)), MISSING
        look_up(mapping, column.codes, self.codes[c])
        self.categories[c], self.sizes[c] = [column.names[code] for code in kept.tolist()], len(kept)
        self.costs[c, 2:] = _set_costs(total)

    def cover(self, terms: Sequence[Term], rows: slice = _ALL) -> Flags:
        """The records that meet every term."""
        cover = np.ones(len(self.table), np.bool_)[rows]
        for term in terms:
            codes = self.codes[term.column, rows]
            if len(term.members) > 1:
                wanted, met = np.zeros(257, np.uint8), np.empty(len(codes), np.uint8)
                wanted[1:][list(term.members)] = 1
                look_up(wanted, codes, met)
                cover &= met.view(np.bool_)
            else:
                # Bytes wrap round, so that one comparison checks both ends.
                first, count = term.span
                cover &= codes - np.uint8(first) < count
        return cover

    def cost_index(self, term: Term) -> int:
        """The column of `costs` that prices a term."""
        if term.kind != AMONG:
            return int(not term.is_limit)
        others = int(self.sizes[term.column]) - len(term.members)
        return 1 + min(len(term.members), others or MOST_NAMED, MOST_NAMED)

    def halving(self, column: int) -> Term:
        """The term that comes closest to covering half the records, among those that have a value."""
        if column not in self.cuts:
            return Term(column, AMONG, members=(0,))
        if not len(self.cuts[column]):
            return Term(column, PRESENT)
        sample = self.samples[column]
        return Term(
            column, AT_LEAST, 1 + int(abs(sample.searchsorted(self.cuts[column]) - len(sample) / 2).argmin())
        )

    def limit_at(self, column: int, value: float) -> int:
        """The bin whose start comes first at or above a value."""
        return min(int(self.cuts[column].searchsorted(value)) + 1, int(self.sizes[column]) - 1)

    def terms_of(self, conditions: Sequence[Condition]) -> list[Term] | None:
        """The nearest terms, or None if the bins can't say the conditions."""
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
                terms.append(Term(c, PRESENT if condition.negated else ABSENT))
        return terms or None

    def conditions_of(self, terms: Sequence[Term], limits: Mapping[Slot, Limit]) -> tuple[Condition, ...]:
        """Terms as conditions, numbers first, given each limit's exact place."""
        conditions = []
        for c in sorted({term.column for term in terms}, key=lambda c: (c in self.categories, c)):
            name, term = self.names[c], next(term for term in terms if term.column == c)
            if term.is_limit:
                conditions.append(Condition.graded(name, limits.get((c, AT_LEAST)), limits.get((c, BELOW))))
            elif term.kind == AMONG:
                conditions.append(self._among(term))
            else:
                conditions.append(
                    (Condition.is_missing if term.kind == ABSENT else Condition.is_present)(name)
                )
        return tuple(conditions)

    def _among(self, term: Term) -> Condition:
        """The categories inside, or those outside if that is shorter and says the same."""
        names = self.categories[term.column]
        inside = [names[b] for b in term.members]
        outside = sorted(set(names) - set(inside))
        saved = len(inside) - len(outside)
        shorter = saved > 1 or (saved == 1 and bool(self.cover([term]).mean() > 2 / 3))
        negated = bool(outside) and shorter and not (self.codes[term.column] == OTHER).any()
        return Condition.among(self.names[term.column], outside if negated else inside, negated=negated)
