"""A population's measures for one class, crisp or fuzzy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamefs.arrays import Array, Codes, Flags, Floats, Ints
from streamefs.data.table import Categories
from streamefs.errors import InputError
from streamefs.kernels.degrees import significance
from streamefs.miners.evolutionary.space import RuleSpace
from streamefs.miners.parameters import parameter
from streamefs.rules import MEASURES, Evaluator

_CRISP = (*(name for name in MEASURES if name != "fpr"), "significance")
OBJECTIVES = (*_CRISP, *(f"fuzzy_{name}" for name in _CRISP))
#: The score of a rule that has no record of its class, or covers every record; below any measure.
UNUSABLE = -2.0


def objectives_parameter(*default: str) -> tuple[str, ...]:
    return parameter(default, "The measures to maximise.", choices=OBJECTIVES)


def check_objectives(objectives: Sequence[str], most: int = 4) -> None:
    if not 1 <= len(objectives) <= most or not all(isinstance(name, str) for name in objectives):
        raise InputError(
            f"objectives has {len(objectives)} entries, and needs the names of 1 to {most} measures."
        )


class Tally:
    """Some rules' counts, taken when first needed, and their measures for their classes, `own`."""

    def __init__(self, evaluator: Evaluator, rows: Codes, own: int | Ints) -> None:
        self.evaluator, self.rows, self.own, self.size = evaluator, rows, own, len(evaluator.table)
        self._own = (slice(None) if isinstance(own, int) else np.arange(len(rows)), own)
        self._counts: dict[bool, Array] = {False: evaluator.crisp(rows)}
        self.covered, self.hits = self._counts[False].sum(axis=1), self.of_own_class(self._counts[False])

    def counts(self, fuzzy: bool) -> Array:
        """The covered records, or the sums of degrees, by rule and class."""
        if fuzzy not in self._counts:
            self._counts[fuzzy] = self.evaluator.fuzzy(self.rows)
        return self._counts[fuzzy]

    def by_class(self, counts: Array) -> Array:
        return counts

    def of_own_class(self, counts: Array) -> Array:
        return counts[self._own]

    @property
    def unusable(self) -> Flags:
        unusable: Flags = (self.hits == 0) | (self.covered == self.size)
        return unusable

    @property
    def favouring(self) -> Flags:
        """Whether the class is more common inside than outside; in whole numbers, as WRAcc is rounded."""
        flags: Flags = self.hits * self.size > self.covered * self.by_class(self.evaluator.totals)[self.own]
        return flags

    def __getitem__(self, name: str) -> Floats:
        measure = name.removeprefix("fuzzy_")
        counts, totals = self.counts(measure != name), self.by_class(self.evaluator.totals)
        if measure == "significance":
            return significance(
                np.ascontiguousarray(self.by_class(counts), np.float64), totals.astype(np.float64)
            )
        covered, hits = (
            (self.covered, self.hits) if measure == name else (counts.sum(1), self.of_own_class(counts))
        )
        values: Floats = MEASURES[measure](covered, hits, totals[self.own], self.size)
        # Jumping patterns rank above all others, and among themselves by their hits.
        return (
            np.where(np.isinf(values), 255 * self.size + hits, values) if measure == "growth_rate" else values
        )

    def objectives(self, names: Sequence[str]) -> Floats:
        """A row for each rule and a column for each measure."""
        scores = np.empty((len(self.rows), len(names)))
        for k, name in enumerate(names):
            scores[:, k] = self[name]
        scores[self.unusable] = UNUSABLE
        return scores


class LocalTally(Tally):
    """Support is local: the share of the class's still uncovered records that a rule covers.

    The evaluator has one more class, the last, for the records of class `own` that are covered already.
    """

    def by_class(self, counts: Array) -> Array:
        merged = counts[..., :-1].copy()
        merged[..., self.own] += counts[..., -1]
        return merged

    def of_own_class(self, counts: Array) -> Array:
        hits: Array = counts[:, self.own] + counts[:, -1]
        return hits

    def __getitem__(self, name: str) -> Floats:
        if name not in ("support", "fuzzy_support"):
            return super().__getitem__(name)
        share: Floats = self.counts(name != "support")[:, self.own] / self.evaluator.totals[self.own]
        return share


class Uncovered:
    """Counts the rules of one class, given the records that its earlier rules cover."""

    def __init__(self, space: RuleSpace, outcome: str, covered: Flags) -> None:
        table, self.space = space.table, space
        self.own = table.classes.index(outcome)
        codes = np.where(covered & (table.y == self.own), np.int32(len(table.classes)), table.y)
        regrouped = replace(table, target=Categories(codes, (*table.classes, "")))
        self.evaluator = Evaluator(regrouped, space.items, dnf=space.dnf)

    def tally(self, genes: Ints) -> Tally:
        return LocalTally(self.evaluator, self.space.rows(genes), self.own)
