"""The tests of which a `where` is made."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamefs.arrays import Flags
from streamefs.data.encoding import as_categories, as_number, as_numbers, distinct
from streamefs.data.spelling import number
from streamefs.data.target import Target
from streamefs.rules.condition import Condition

#: As values, these are the same.
DIGITS = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Among:
    """A column has one of some `values`, or if `negated` another, whatever the letter case."""

    column: str
    values: tuple[str, ...]
    negated: bool = False

    @property
    def keys(self) -> list[str]:
        return sorted({*map(_key, self.values)})

    @property
    def numbers(self) -> list[float]:
        """The values that are numbers, which a cell that is no text may equal however they are written."""
        return [x for x in map(number, self.keys) if x is not None]

    def mask(self, cells: pd.Series) -> Flags:
        if cells.dtype.kind in "fb":
            values = as_numbers(cells)[0]
            return (np.isin(values.values, self.numbers) ^ self.negated) & ~values.missing()
        words, keys, numbers = as_categories(cells), set(self.keys), set(self.numbers)
        met = words.among([name for name in words.names if _key(name) in keys])
        if numbers and cells.dtype.kind not in "iu":
            codes, found = distinct(cells)
            equal = (not isinstance(each, str | int) and as_number(each) in numbers for each in found)
            met |= np.array([*equal, False])[codes]
        return (met ^ self.negated) & ~words.missing()


#: A target is a comparison. A condition is on a derived column, a range, or whether a value is missing.
Test = Target | Among | Condition


def _key(value: str) -> str:
    word = value.strip().lower()
    return DIGITS.get(word, word.removesuffix(".0"))
