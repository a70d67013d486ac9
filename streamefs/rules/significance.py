"""Whether a cover's rate differs from the rest's by more than chance, and what a search could have tried."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from streamefs.arrays import Array, Bytes, Codes, Flags, Floats, Ints
from streamefs.data.table import Categories, Table
from streamefs.kernels.contrast import (
    count_cells,
    dependence,
    exact_tail,
    fourfold,
    log_likelihood,
    moments_of,
)
from streamefs.kernels.ordering import split_in_time
from streamefs.kernels.strata import drop_empty, split_strata, stack_levels, stratum_rates
from streamefs.rules.measures import Counts
from streamefs.rules.rule import Rule

# Neighbouring limits test nearly the same records, so a column offers about this many different ones.
LIMITS = 64
# Above this design effect, a cover and the hits both come in runs.
_CLUMPED = 1.25
_LEAST_BLOCKS = 4.0
_MOMENTS = 240
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Evidence:
    """A one-sided test that the class is more common inside a cover than outside it.

    `log_p` allows for time order, and `plain_log_p` takes the records as independent. `inflation` is
    the variance between time blocks over that between records. `thin` means that the cover comes in
    too few runs to be judged.
    """

    tables: Ints
    log_p: float
    plain_log_p: float
    log_odds: float
    plain_variance: float
    information: float
    inflation: float = 1.0
    clumped: bool = False
    thin: bool = False

    @classmethod
    def of(cls, tables: Ints) -> "Evidence":
        """From counts by stratum, covered and hit, taking the records as independent."""
        excess, variance, third, log_odds, error = moments_of(tables)
        log_p = exact_tail(tables)
        if math.isnan(log_p):
            log_p = _skewed_tail(excess, variance, third)
        return cls(tables, log_p, log_p, log_odds, error, variance)

    @property
    def z(self) -> float:
        return -float(special.ndtri_exp(min(self.log_p, -1e-9)))

    @property
    def variance(self) -> float:
        """Of `log_odds`."""
        return self.plain_variance * self.inflation

    @property
    def plain_z(self) -> float:
        return -float(special.ndtri_exp(min(self.plain_log_p, -1e-9)))

    @cached_property
    def counts(self) -> Counts:
        (neither, others), (misses, hits) = self.tables.sum(axis=0).tolist()
        return Counts(misses + hits, hits, others + hits, neither + others + misses + hits)

    def exceeds(self, other: "Evidence", z: float) -> bool:
        """Whether its odds ratio is above another's by `z` standard errors."""
        return self.log_odds - other.log_odds >= z * math.sqrt(self.variance + other.variance)

    def favours(self, log_odds: float, over: float) -> float:
        """The log likelihood ratio of one odds ratio over another."""
        return (log_likelihood(self.tables, log_odds) - log_likelihood(self.tables, over)) / self.inflation


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Which records are of one class, their times, and the `size` strata within which they are compared.

    A record's cell is 4 × its stratum + its hit.
    """

    hits: Flags
    time: Ints | None
    cells: Codes
    size: int = 1

    @classmethod
    def of(cls, hits: Flags, time: Ints | None) -> "Outcomes":
        return cls(hits, time, hits.astype(np.int32))

    def __getitem__(self, rows: slice) -> "Outcomes":
        time = None if self.time is None else self.time[rows]
        return Outcomes(self.hits[rows], time, self.cells[rows], self.size)

    def given(self, levels: Iterable[Array]) -> "Outcomes":
        """With the strata split by covers, or by bytes, so that these explain nothing more."""
        outcomes, stacked, width = self, np.zeros(len(self.hits), np.uint8), 1
        for level in levels:
            # Bytes are four times quicker to add up than cells, for as long as they suffice.
            wider = stack_levels(stacked, width, level.view(np.uint8))
            if not wider:
                outcomes, stacked = outcomes._split(stacked, width), np.zeros_like(stacked)
            width = wider or stack_levels(stacked, 1, level.view(np.uint8))
        return outcomes._split(stacked, width) if width > 1 else outcomes

    def _split(self, levels: Bytes, width: int) -> "Outcomes":
        cells, size = np.empty_like(self.cells), self.size * width
        split_strata(self.cells, self.size, levels, cells)
        # Each test costs about a thousand additions a stratum.
        return Outcomes(
            self.hits, self.time, cells, drop_empty(cells, size) if size * 1000 > len(cells) else size
        )

    @cached_property
    def pooled(self) -> "Outcomes":
        """Without the strata."""
        return self if self.size == 1 else Outcomes.of(self.hits, self.time)

    @cached_property
    def everyone(self) -> Flags:
        return np.ones(len(self.hits), np.bool_)

    @cached_property
    def rates(self) -> Floats:
        """The class's rate in each stratum."""
        return stratum_rates(self.cells, self.size)

    def expected(self, rows: slice | Array = _ALL) -> Floats:
        """The rate of each record's stratum."""
        return self.rates.take(self.cells[rows] >> 2)

    @cached_property
    def moments(self) -> Ints | None:
        return None if self.time is None else split_in_time(self.time, min(_MOMENTS, len(self.time) // 10))

    def test(self, cover: Flags, within: Flags | None = None, *, plain: bool = False) -> Evidence:
        """Compare a cover with the other records of the same strata, or only with those `within`.

        A `plain` test takes the records as independent, which is quicker.
        """
        within = self.everyone if within is None else within
        moments = None if plain else self.moments
        edges = np.array([0, len(cover)]) if moments is None else moments
        counts = count_cells(cover, within, self.cells, self.size, edges)
        simple = Evidence.of(fourfold(counts))
        if moments is None or simple.information == 0:
            return simple
        inflation, blocks, design = dependence(counts, simple.tables)
        clumped = design > _CLUMPED
        inflation = max(inflation if blocks >= _LEAST_BLOCKS else design, min(design, 2.0))
        thin = clumped and blocks < _LEAST_BLOCKS
        z = simple.z / math.sqrt(inflation)
        robust = log_tail(z)
        if thin:
            robust = math.log(0.5)
        elif design > 1.01:
            # Only the part of the variance that comes from clumping rests on the few blocks (Satterthwaite).
            freedom = max(blocks - 1, 1) / (1 - 1 / design) ** 2
            robust = max(robust, math.log(max(special.stdtr(freedom, -z), 1e-300)))
        error, information = simple.plain_variance, simple.information / inflation
        return Evidence(
            simple.tables, robust, simple.log_p, simple.log_odds, error, information, inflation, clumped, thin
        )


def log_tail(z: float) -> float:
    """The log chance that a standard normal exceeds `z`."""
    return float(special.log_ndtr(-z))


def _skewed_tail(excess: float, variance: float, third: float) -> float:
    """The log tail of a count, from the Poisson with the same skew; a normal one would be far too small."""
    z = (excess - 0.5) / math.sqrt(variance)
    if z > 0 and third > 1e-3 * variance:
        mean = variance**3 / third**2
        step = z / math.sqrt(mean)
        z = math.sqrt(max(2 * mean * ((1 + step) * math.log1p(step) - step), 0.0))
    return log_tail(z)


def log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) if 0 <= k <= n else 0.0


def log_sets(categories: int, chosen: int) -> float:
    """The log of the ways to choose a set of categories, with more of the budget for small sets."""
    k = max(min(chosen, categories - chosen), 1)
    return log_choose(categories, k) + math.log(k * (k + 1) if categories > 3 else 1)


def log_limits(distinct: int) -> float:
    """The log of the ways to choose a limit and its direction."""
    return math.log(2 * min(max(distinct - 1, 1), LIMITS))


def log_shapes(columns: int, length: int) -> float:
    """The log of the ways to choose a rule's columns. Each further condition halves the error budget."""
    return log_choose(columns + length - 1, length) + length * math.log(2)


class SearchSpace:
    """All the rules that a search of a table could have returned, which a p-value has to allow for."""

    def __init__(self, table: Table, classes: int) -> None:
        self.table, self.classes = table, classes
        self._distinct: dict[str, int] = {}
        self._outcomes: dict[str, Outcomes] = {}

    def log_size(self, rule: Rule) -> float:
        """The log of the factor by which the rule's p-value is multiplied."""
        ways = []
        for condition in rule.conditions:
            distinct = self._count(condition.column)
            limits = sum(limit is not None for limits in condition.ranges for limit in limits)
            if condition.values:
                ways.append(log_sets(distinct, len(condition.values)))
            else:
                ways += [log_limits(distinct)] * limits or [math.log(2)]
        return math.log(self.classes) + log_shapes(len(self.table.columns), len(ways)) + sum(ways)

    def _count(self, name: str) -> int:
        if name not in self._distinct:
            column = self.table.columns.get(name)
            if column is None or isinstance(column, Categories):
                self._distinct[name] = 2 if column is None else len(column.names)
            else:
                self._distinct[name] = len(np.unique(column.values[:: len(self.table) // 4096 + 1]))
        return self._distinct[name]

    def p_value(self, rule: Rule) -> float:
        """The rule's one-sided p-value against all other records, corrected for the search."""
        if rule.outcome not in self._outcomes:
            self._outcomes[rule.outcome] = Outcomes.of(self.table.of_class(rule.outcome), self.table.time)
        evidence = self._outcomes[rule.outcome].test(rule.cover(self.table))
        return math.exp(min(evidence.log_p + self.log_size(rule), 0.0))
