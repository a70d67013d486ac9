"""`errors / requests`: one column's sum over another's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamefs.arrays import Array, Flags, Floats
from streamefs.data.table import Amounts, Table
from streamefs.data.target import HIGH
from streamefs.metrics.base import Metric, amounts_of
from streamefs.metrics.families import BINOMIAL, GAUSSIAN, POISSON, Family
from streamefs.metrics.response import (
    SCALE_ROWS,
    Response,
    capped,
    compared_amounts,
    fitted_amounts,
    sign_of,
)
from streamefs.metrics.signals import Scale, Signal, amount_signals, without_outliers
from streamefs.metrics.wording import more_or_fewer


class RatioOfSums(Metric):
    has_divisor = True

    def _numbers(self, table: Table) -> Floats:
        return amounts_of(table).values

    def denominators(self, table: Table) -> Floats:
        return np.where(table.target.missing(), 0.0, table.row_records * _columns(table)[1])

    def unusable(self, amounts: Amounts | None) -> dict[str, Flags]:
        assert amounts is not None and amounts.bases is not None
        negative = (amounts.bases < 0) & ~np.isnan(amounts.values)
        return {"with a negative number below the line": negative} if negative.any() else {}

    def family(self, table: Table) -> Family:
        """Binomial for counts out of totals. Otherwise effects multiply, unless a value is negative."""
        values, bases = _columns(table)
        if (values < 0).any():
            return GAUSSIAN
        return POISSON if ((values > bases) | (values % 1 > 0) | (bases % 1 > 0)).any() else BINOMIAL

    def response(self, table: Table, outcome: str, family: Family | None = None) -> Response:
        (values, bases), records, sign = _columns(table), table.row_records, sign_of(outcome)
        family = family or self.family(table)
        if _lacks_divisors(values, bases):
            return _of_both_sums(values, bases, records, family, sign, [slice(None)], 1.0)
        if family is BINOMIAL:
            return Response(family, records * bases, records * values.clip(0, bases), sign)
        sizes = capped(bases, len(bases))
        w = records * sizes / (sizes.mean() if sizes.any() else 1.0)
        return fitted_amounts(_row_ratios(values, bases), w, records, family, sign)

    def compared(self, table: Table, split: int, room: float) -> Response:
        (values, bases), records = _columns(table), table.row_records
        if _lacks_divisors(values, bases):
            periods = [slice(split), slice(split, None)]
            return _of_both_sums(values, bases, records, self.family(table), 1, periods, room)
        family = self.family(table.thinned(SCALE_ROWS))
        if family is BINOMIAL:
            return self.response(table, HIGH, family)
        return compared_amounts(_row_ratios(values, bases), records * bases, records, family, room)

    def scale(self, table: Table, steps: int, before: Scale | None) -> Scale:
        is_share = bool(len(table)) and self.family(table) is BINOMIAL
        by_divisor = is_share if before is None else before.by_divisor
        scale = Scale.of(self._numbers(table), steps, before)
        return replace(
            scale, is_share=is_share and (before is None or before.is_share), by_divisor=by_divisor
        )

    def has_outgrown(self, scale: Scale, table: Table) -> bool:
        return not scale.is_share and scale.lacks_sign_of(self._numbers(table))

    def signals(self, table: Table, scale: Scale, starts: Sequence[int] = ()) -> Iterator[Signal]:
        w, y = self.denominators(table), self.numerators(table)
        if scale.is_share:
            yield Signal("share", BINOMIAL, w, y.clip(0, w))
        else:
            # As for a mean, one row's ratio counts only up to a few times the other large ones.
            y = np.where(w > 0, w * without_outliers(y / np.where(w > 0, w, np.inf), 0.0, starts), y)
            # If all divisors are 0, the rows share half a unit of weight. The ratio is then finite, and can
            # be tested.
            yield from amount_signals(w if w.any() else (y != 0) / (2 * np.count_nonzero(y) or 1), y, scale)

    def volumes(self, table: Table, scale: Scale) -> Array | None:
        return self.denominators(table) if scale.by_divisor else table.weight

    @property
    def name(self) -> str:
        return str(self.target)

    @property
    def title(self) -> str:
        return f"ratio {self.name}"

    def is_share(self, usual: float | None) -> bool:
        return 0 <= (usual or 0) <= 1

    def cost(self, excess: float, family: Family) -> str:
        return more_or_fewer(excess, "cases") if family is BINOMIAL else super().cost(excess, family)


def _columns(table: Table) -> tuple[Floats, Floats]:
    amounts = amounts_of(table)
    assert amounts.bases is not None
    return amounts.values, amounts.bases


def _row_ratios(values: Floats, bases: Floats) -> Floats:
    return np.divide(values, bases, out=np.zeros(len(values)), where=bases > 0)


def _lacks_divisors(values: Floats, bases: Floats) -> bool:
    """Whether a row has no ratio of its own and still adds to the sum, as spend without a conversion does."""
    return bool(values[bases == 0].any())


def _of_both_sums(
    values: Floats,
    bases: Floats,
    records: Floats,
    family: Family,
    sign: int,
    periods: list[slice],
    room: float,
) -> Response:
    """A response that gives every row a weight, as chance moves the divisor as much as the numerator.

    It is the numerator's part of both together. The odds of that are the ratio of their sums, so effects
    are log ratios, as they are for other amounts. Numerators that can be negative have no odds. Each
    record then gets the mean divisor of its period, and a numerator that keeps its excess over the period's
    ratio (the delta method).
    """
    scale = float(capped(bases, len(bases)).mean()) or 1.0
    unit = float(capped(abs(values), len(values)).mean()) / scale
    values, bases = values / (unit * scale), bases / scale
    # An extreme row is scaled down as a whole, which keeps its ratio.
    sizes = abs(values) + bases
    most = capped(sizes, len(sizes)).max() * room
    kept = records * most / np.maximum(sizes, most)
    y, w = kept * values, kept * bases
    if family is not GAUSSIAN:
        return Response(BINOMIAL, w + y, y, sign, records, unit, is_odds=True)
    for rows in periods:
        if total := w[rows].sum():
            moved = records[rows] * (total / records[rows].sum()) - w[rows]
            y[rows], w[rows] = y[rows] + moved * (y[rows].sum() / total), w[rows] + moved
    return Response(GAUSSIAN, w, y, sign, records, unit)
