"""Columns that only say the target again, so that a limit on one would be a circular cause."""

import numpy as np
import pandas as pd

from streamefs.arrays import Floats
from streamefs.data.table import Numbers, even_sample
from streamefs.explanation.sides import Sides

# The rows on which columns are judged, and the fewest for each column.
_ROWS, _ROWS_EACH = 2000, 3
# Columns add up to an amount if they leave less than this part of its spread, which allows for rounding.
_LEFT = 0.01
# In a table of totals, a figure whose ranks are correlated this much with the target's is a result too.
_CORRELATED = 0.5


def circular_columns(sides: Sides) -> list[str]:
    """Those that add up to the target's amount; and in a table of totals, figures that go with it anyway."""
    table, amounts = sides.table, sides.table.amounts
    numbers = {name: each.values for name, each in table.columns.items() if isinstance(each, Numbers)}
    if amounts is None or not numbers:
        return []
    rows = even_sample(len(table), min(len(table), _ROWS))
    found = _parts(
        pd.DataFrame({name: values[rows] for name, values in numbers.items()}), amounts.values[rows]
    )
    if sides.series is not None and sides.measures:
        # A column that brought the change about, such as a price, didn't have to go with the target before.
        split = sides.rows[1].start
        rows = even_sample(split, min(split, _ROWS))
        figures = pd.DataFrame({name: numbers[name][rows] for name in sides.measures}).rank()
        for own in (each for each in (amounts.values, amounts.bases) if each is not None):
            with np.errstate(invalid="ignore", divide="ignore"):
                links = figures.corrwith(pd.Series(own[rows]).rank()) if split > _ROWS_EACH else pd.Series()
            found |= set(links.index[links >= _CORRELATED])
    return sorted(found)


def _parts(numbers: pd.DataFrame, amounts: Floats) -> set[str]:
    """By least squares. A missing part counts as 0."""
    x, y = np.nan_to_num(numbers.to_numpy(), posinf=0.0, neginf=0.0), amounts
    if len(y) < _ROWS_EACH * (x.shape[1] + 1) or len(np.unique(y)) <= x.shape[1] + 1:
        return set()
    both = np.column_stack([x, y])
    both = both / np.maximum(abs(both).max(axis=0), np.finfo(float).tiny)
    both = (both - both.mean(axis=0)) / np.maximum(both.std(axis=0), np.finfo(float).eps)
    factors = np.linalg.lstsq(both[:, :-1], both[:, -1])[0]
    left = float(np.std(both[:, -1] - both[:, :-1] @ factors))
    return set(numbers.columns[abs(factors) > max(left, np.finfo(np.float32).eps)]) if left < _LEFT else set()
