"""A column's distribution in some records, and how far other records lie from it."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np
from scipy import special

from streamefs.arrays import Array, Floats, Json
from streamefs.data.table import MOST_EXPANDED, Categories, Column, Numbers, Table
from streamefs.kernels.binning import MISSING, bin_numbers, count_blocks
from streamefs.metrics.wording import amount
from streamefs.stats.policy import Policy
from streamefs.stream.window.kinds import CATEGORY, NUMERIC, retyped

# Numbers are cut at their deciles, which are found on so many rows. So many categories have a bin each.
_DECILES, _SORTED_ROWS, _OWN_BINS = np.arange(1, 10) / 10, 4_000, 20
# The most unseen values that a row of the table names.
_NAMED = 5
# An empty bin counts as half a record, so that its log is finite.
_HALF = 0.5


@dataclass(frozen=True, eq=False)
class Distribution:
    """`counts` has the records in each bin. Bin 0 is for missing values.

    A number's other bins begin at minus infinity and then at `edges`, so the first and the last hold what
    lies outside the range that was seen. A category's are its first `values`, the other ones, and the unseen.
    """

    edges: list[float] | None
    values: list[str]
    counts: Floats
    rows: int

    @classmethod
    def of(cls, table: Table, name: str) -> "Distribution":
        column, edges, values = table.columns[name], None, []
        if isinstance(column, Numbers):
            own = (
                Table({name: column}, table.target, weight=table.weight)
                .unweighted(MOST_EXPANDED)
                .columns[name]
            )
            assert isinstance(own, Numbers)
            edges = _edges(own.values[np.isfinite(own.values)], column.values[np.isfinite(column.values)])
        else:
            counts = np.bincount(column.codes + 1, table.weight, len(column.names) + 1)[1:]
            values = [column.names[k] for k in np.argsort(-counts, kind="stable") if counts[k]]
        return cls(edges, values, cls(edges, values, np.empty(0), 0).counted(table, name), len(table))

    @property
    def kind(self) -> str:
        return CATEGORY if self.edges is None else NUMERIC

    @cached_property
    def labels(self) -> list[str]:
        if self.edges is None:
            return ["missing", *self.values[:_OWN_BINS], "other", "unseen"]
        *starts, top = map(amount, self.edges)
        inner = [
            low if low == high else f"{low} to {high}"
            for low, high in zip(starts, [*starts[1:], top], strict=True)
        ]
        return ["missing", f"under {starts[0]}", *inner, f"over {top}"]

    @cached_property
    def _bin_of(self) -> dict[str, int]:
        return {value: 1 + min(k, _OWN_BINS) for k, value in enumerate(self.values)}

    def column_in(self, table: Table, name: str) -> Column | None:
        """A table's column, as one of this kind."""
        column = table.columns.get(name)
        is_alike = isinstance(column, Numbers) == (self.kind == NUMERIC)
        return column if is_alike else retyped(table, {name: self.kind}).columns.get(name)

    def bins(self, table: Table, name: str) -> Array:
        """Each record's bin."""
        column = self.column_in(table, name)
        if isinstance(column, Categories):
            unseen = len(self.labels) - 1
            own = np.array([*map(self._bin_of.get, column.names, repeat(unseen)), 0], np.uint8)
            return own.take(column.codes)
        bins = np.full(len(table), MISSING, np.uint8)
        if column and self.edges:
            bin_numbers(column.values, np.array(self.edges), bins)
        # The byte of a missing value wraps round to 0.
        return bins + np.uint8(1)

    def counted(self, table: Table, name: str) -> Floats:
        """The records of a table in each bin."""
        bins, size = self.bins(table, name), len(self.labels)
        counts = (
            count_blocks(bins, 1, size)[0] if table.weight is None else np.bincount(bins, table.weight, size)
        )
        return counts.astype(np.float64)

    def psi(self, counts: Floats) -> float:
        """The population stability index of other records."""
        # With so few bins, lists are quicker than arrays.
        old, new = self.counts.tolist(), counts.tolist()
        used = [k for k in range(len(old)) if old[k] or new[k]]
        pairs = zip(_shares(old, used), _shares(new, used), strict=True)
        return sum((b - a) * math.log(b / a) for a, b in pairs)

    def differs(self, counts: Floats, rows: int, policy: Policy) -> bool:
        """Whether so many rows with these counts differ by more than chance, by the G-test."""
        table = np.array([self.counts * (self.rows / self.counts.sum()), counts * (rows / counts.sum())])
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        freedom = np.count_nonzero(table.sum(axis=0)) - 1
        chance = special.chdtrc(freedom, 2 * special.kl_div(table, expected).sum()) if freedom else 1.0
        return bool(chance < math.exp(-policy.drift_evidence))

    def unseen(self, counts: Floats) -> float:
        """The share of some records that have a category, or lie outside a range, which it has not seen."""
        return float((counts[-1] + counts[1] * (self.kind == NUMERIC)) / counts.sum())

    def row(self, table: Table, name: str, policy: Policy, *, wanders: bool = False) -> Json:
        """A row of the drift table, for some records.

        A column that `wanders` has shifted only if most of its values are unseen, or have gone missing.
        """
        counts, column = self.counted(table, name), self.column_in(table, name)
        totals = column.totals() if isinstance(column, Categories) and counts[-1] else {}
        values = sorted(totals.keys() - self._bin_of.keys(), key=lambda value: (-totals[value], value))
        used, psi, unseen = (self.counts + counts).nonzero()[0], self.psi(counts), self.unseen(counts)
        both = np.array([self.counts, counts])
        both /= both.sum(axis=1, keepdims=True)
        (before, now), (was_missing, missing) = both.take(used, axis=1).round(4).tolist(), both[:, 0].tolist()
        is_far = psi >= policy.shifted_psi and (not wanders or unseen + missing - was_missing >= policy.most)
        return {
            "column": name,
            "kind": self.kind,
            "psi": psi,
            "shifted": is_far and self.differs(counts, len(table), policy),
            "missing": missing,
            "missing_before": was_missing,
            "unseen": unseen,
            "unseen_values": values[:_NAMED],
            "bins": [self.labels[k] for k in used.tolist()],
            "now": now,
            "before": before,
        }


def _shares(counts: list[float], used: list[int]) -> list[float]:
    total = sum(counts) or 1.0
    least = _HALF / max(total, 1)
    return [max(counts[k] / total, least) for k in used]


def _edges(sample: Floats, values: Floats) -> list[float]:
    """The least value, the next above each decile of a sample, and a number just above the greatest."""
    if not len(sample):
        return [0.0, 0.0]
    ordered = np.sort(sample[:: len(sample) // _SORTED_ROWS + 1])
    above = ordered.searchsorted(ordered[(len(ordered) * _DECILES).astype(int)], "right")
    cuts = np.unique(ordered[above[above < len(ordered)]]).tolist()
    return [float(values.min()), *cuts, math.nextafter(float(values.max()), math.inf)]
