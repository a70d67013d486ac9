"""How good a rule is, given the rules before it, and the local moves that make it better."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from streamefs.arrays import Bits, Codes, Flags, Floats, Ints
from streamefs.kernels.binning import histograms
from streamefs.kernels.compiled import in_parallel
from streamefs.kernels.residuals import ABSENT, AMONG, BELOW, best_terms, gain, score_rules
from streamefs.kernels.strata import cover_sums, dither
from streamefs.miners.efs.grid import Grid, Term, pack
from streamefs.rules.significance import Outcomes

_MOST_MOVES = 8


def column_weights(grid: Grid, outcomes: Outcomes) -> Floats:
    """How many times less each column's evidence is worth because it comes in runs; inf if too few."""
    weights = np.ones(len(grid.names))
    if outcomes.time is not None:
        for (c, kind), item in grid.central.items():
            if kind not in (BELOW, ABSENT):
                evidence = outcomes.test(grid.cover(grid.items[item]))
                weights[c] = math.inf if evidence.thin else evidence.inflation if evidence.clumped else 1.0
    return weights


class Landscape:
    """Scores rules on the records from `start`: the log likelihood they win, less the cost of their terms.

    A term costs the log of the ways to choose it, times its column's weight.
    """

    def __init__(self, grid: Grid, outcomes: Outcomes, weights: Floats, start: int = 0) -> None:
        self.grid, self.outcomes, self.weights = grid, outcomes, weights
        self.rows = slice(int(start), int(start) + len(outcomes.hits))
        self.records, self.hits = float(len(outcomes.hits)), float(np.count_nonzero(outcomes.hits))
        self.costs = (grid.ways + math.log(2 * max(len(grid.names), 1))) * weights[:, None]
        self.usable = np.flatnonzero(np.isfinite(weights))
        # Climbs from different starts soon meet, so each place is worked out once.
        self._scores: dict[frozenset[Term], float] = {}
        self._scans: dict[tuple[frozenset[Term], bytes], tuple[Floats, Ints, Flags]] = {}

    def cover(self, terms: Sequence[Term]) -> Flags:
        cover = self.grid.cover(terms[0], self.rows) if terms else self.outcomes.everyone
        for term in terms[1:]:
            cover &= self.grid.cover(term, self.rows)
        return cover

    def cost(self, terms: Sequence[Term]) -> float:
        return sum(float(self.costs[term.column, self.grid.way(term)]) for term in terms)

    def sums(self, cover: Flags) -> tuple[float, float, float]:
        """A cover's records, hits and expected hits."""
        return cover_sums(cover, self.outcomes.cells, self.outcomes.rates)

    def gain(self, cover: Flags) -> float:
        return gain(*self.sums(cover), self.records, self.hits)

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
                nets[position[term.column], slice(None) if term.kind >= AMONG else term.kind] = -np.inf
        cost, found = self.cost(terms), []
        for flat in (-nets).ravel().argsort(kind="stable")[:most].tolist():
            k, kind = divmod(flat, 4)
            if nets[k, kind] > -np.inf:
                found.append((nets[k, kind] - cost, _term(int(columns[k]), kind, limits[k], chosen[k])))
        return found

    def histogram(self, terms: Sequence[Term], columns: Ints) -> Floats:
        """By column and bin: the records, hits and expected hits that some terms cover."""
        grid, cells, rates = self.grid, self.outcomes.cells, self.outcomes.rates
        return histograms(grid.bins, columns, grid.sizes, self.rows.start, self.cover(terms), cells, rates)

    def _scan(self, terms: Sequence[Term], columns: Ints) -> tuple[Floats, Ints, Flags]:
        key = frozenset(terms), columns.tobytes()
        if key not in self._scans:
            counts, sizes = self.histogram(terms, columns), self.grid.sizes
            self._scans[key] = best_terms(counts, columns, sizes, self.costs, self.records, self.hits)
        return self._scans[key]

    def retune(self, terms: Sequence[Term]) -> tuple[float, list[Term]]:
        """Move each term to its best place given the others, or drop it, until none moves."""
        terms, score = list(terms), self.score(terms)
        at = settled = 0
        for _ in range(_MOST_MOVES * len(terms)):
            if settled >= len(terms):
                break
            at %= len(terms)
            term, others = terms[at], terms[:at] + terms[at + 1 :]
            nets, limits, chosen = self._scan(others, np.array([term.column]))
            moved, settled = nets[0, term.kind] - self.cost(others), settled + 1
            if others and (shorter := self.score(others)) > max(moved, score):
                terms, score, settled = others, shorter, 0
                continue
            if moved > score + 1e-6:
                terms[at], score, settled = _term(term.column, term.kind, limits[0], chosen[0]), moved, 1
            at += 1
        return score, terms

    def polish(self, terms: Sequence[Term], longest: int) -> tuple[float, list[Term]]:
        """Retune, and add terms while that pays."""
        score, best = self.retune(terms)
        for _ in range(_MOST_MOVES):
            added = self.extensions(best, self.usable) if len(best) < longest else []
            if not added or added[0][0] <= score:
                break
            score, best = self.retune([*best, added[0][1]])
        return score, best

    @cached_property
    def planes(self) -> tuple[Bits, Floats]:
        """The hits and the expected rates as bitsets, with their scale."""
        rates = self.outcomes.rates
        low, step = float(rates.min()), float(rates.max() - rates.min()) / 7
        levels = np.zeros(len(self.outcomes.hits), np.uint8)
        if step:
            dither(self.outcomes.cells, np.minimum((rates - low) / step, 7.0), levels)
        planes = pack(np.array([self.outcomes.hits, *(levels & bit > 0 for bit in (1, 2, 4))]))
        return planes, np.array([low, step, self.records, self.hits])

    def gains(self, bits: Bits, population: Codes) -> Floats:
        """The gain of each rule of a population over some bitsets, nearly as `gain` would give it."""
        (planes, scale), out = self.planes, np.empty(len(population))
        in_parallel(
            lambda start, stop: score_rules(bits, planes, scale, population[start:stop], out[start:stop]),
            len(population),
            2 * len(population) * bits.shape[1],
        )
        return out


def _term(column: int, kind: int, limits: Ints, chosen: Flags) -> Term:
    members = tuple(np.flatnonzero(chosen).tolist()) if kind == AMONG else ()
    return Term(column, kind, int(limits[kind]), members)
