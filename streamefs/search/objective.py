"""The score of a rule, or of a segment that has changed: the log likelihood that it gains, less its cost."""

import math
from collections.abc import Sequence

import numpy as np

from streamefs.arrays import Array, Flags, Floats, Ints
from streamefs.kernels.binning import cover_sums, histograms
from streamefs.kernels.gains import AMONG, KINDS, best_terms, gains
from streamefs.kernels.slopes import LEVELS, graded_gain
from streamefs.search.bins import MOST_NAMED, Bins, Slot, Term
from streamefs.stats.baseline import Baseline


class Objective:
    """The log likelihood that a rule gains over a baseline, over the dispersion, less what its terms cost.

    The baseline is of the records from `start`. A term on a column that comes in runs costs `inflation` times
    as much, as its records hold that much less information, unless `ignore_runs` is set. A term names at most
    `most_named` categories.
    """

    def __init__(
        self,
        bins: Bins,
        baseline: Baseline,
        inflation: Floats | None = None,
        start: int = 0,
        *,
        ignore_runs: bool = False,
        most_named: int = MOST_NAMED,
    ) -> None:
        self.bins, self.baseline = bins, baseline
        self.inflation = np.ones(len(bins.names)) if inflation is None else inflation
        self.rows = slice(start, start + len(baseline))
        self._plain_costs = bins.costs + math.log(2 * max(len(bins.names), 1))
        self.costs = self._plain_costs * (1.0 if ignore_runs else self.inflation[:, None])
        self.costs[:, 2 + most_named :] = np.inf
        self.usable = np.flatnonzero(np.isfinite(self.inflation))
        # Climbs from different starts soon meet, so each place is worked out once.
        self._scores: dict[frozenset[Term], float] = {}
        self._scans: dict[tuple[frozenset[Term], bytes], tuple[Floats, Ints, Flags]] = {}

    def cover(self, terms: Sequence[Term]) -> Flags:
        return self.bins.cover(terms, self.rows)

    def cost(self, terms: Sequence[Term]) -> float:
        return sum(float(self.costs[term.column, self.bins.cost_index(term)]) for term in terms)

    def plain_cost(self, terms: Sequence[Term]) -> float:
        """As if no column came in runs."""
        return sum(float(self._plain_costs[term.column, self.bins.cost_index(term)]) for term in terms)

    def gains(self, sums: Floats) -> Floats:
        """For each row of a cover's sums."""
        return gains(sums, self.baseline.totals) / self.baseline.dispersion

    def gain(self, degrees: Array) -> float:
        """For a cover, or for degrees from 0 to 1."""
        if degrees.dtype == np.bool_:
            return float(self.gains(cover_sums(degrees, self.baseline.sums)[None])[0])
        levels = (degrees * LEVELS + 0.5).astype(np.uint8)[None]
        sums = histograms(levels, np.zeros(1, np.int64), 0, self.cover([]), self.baseline.sums)[0]
        return graded_gain(sums, self.baseline.totals) / self.baseline.dispersion

    def score(self, terms: Sequence[Term]) -> float:
        key = frozenset(terms)
        if key not in self._scores:
            self._scores[key] = self.gain(self.cover(terms)) - self.cost(terms) if terms else 0.0
        return self._scores[key]

    def extensions(self, terms: Sequence[Term], columns: Ints, most: int = 1) -> list[tuple[float, Term]]:
        """The best further terms on some columns, one a slot, each with the score of the longer rule."""
        nets, limits, chosen = self._scan(terms, columns)
        nets, position = nets.copy(), {c: k for k, c in enumerate(columns.tolist())}
        for term in terms:
            if term.column in position:
                # Only the other limit of a band may join a term on the same column.
                taken = [term.kind, *range(AMONG, KINDS)] if term.is_limit else list(range(KINDS))
                nets[position[term.column], taken] = -np.inf
        cost, found = self.cost(terms), []
        for flat in (-nets).ravel().argsort(kind="stable")[:most].tolist():
            k, kind = divmod(flat, KINDS)
            if nets[k, kind] > -np.inf:
                found.append((nets[k, kind] - cost, _term(int(columns[k]), kind, limits[k], chosen[k])))
        return found

    def _scan(self, terms: Sequence[Term], columns: Ints) -> tuple[Floats, Ints, Flags]:
        key = frozenset(terms), columns.tobytes()
        if key not in self._scans:
            bins, baseline = self.bins, self.baseline
            sums = histograms(bins.codes, columns, self.rows.start, self.cover(terms), baseline.sums)
            costs = self.costs[columns] * baseline.dispersion
            nets, *rest = best_terms(sums, bins.numeric[columns], bins.sizes[columns], costs, baseline.totals)
            self._scans[key] = nets / baseline.dispersion, rest[0], rest[1]  # type: ignore[assignment]
        return self._scans[key]

    def best_in_slot(self, others: Sequence[Term], slot: Slot) -> tuple[float, Term]:
        """The best term in one slot beside some others, with the score of the whole rule."""
        column, kind = slot
        nets, limits, chosen = self._scan(others, np.array([column]))
        return nets[0, kind] - self.cost(others), _term(column, kind, limits[0], chosen[0])

    def best_further(self, terms: Sequence[Term]) -> tuple[float, Term] | None:
        return next(iter(self.extensions(terms, self.usable)), None)


def _term(column: int, kind: int, limits: Ints, chosen: Flags) -> Term:
    members = tuple(np.flatnonzero(chosen).tolist()) if kind == AMONG else ()
    return Term(column, kind, int(limits[kind]), members)
