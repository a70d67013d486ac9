"""The target: a column of classes, or a comparison that makes two."""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamefs.data.encoding import as_categories, as_numbers
from streamefs.data.spelling import TRUTH, match_name, number
from streamefs.data.table import Categories
from streamefs.errors import InputError

MAX_CLASSES = 100

_COMPARISON = re.compile(r"([^<>=!≥≤]+)(>=|<=|==|!=|≥|≤|>|<|=)(.+)", re.DOTALL)
_OPERATORS = {
    ">": operator.gt, ">=": operator.ge, "≥": operator.ge, "<": operator.lt, "<=": operator.le,
    "≤": operator.le, "=": operator.eq, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


@dataclass(frozen=True)
class Target:
    """What the rules predict. With a `sign`, the classes are `true` and `false`."""

    column: str
    sign: str = ""
    value: str = ""

    @classmethod
    def parse(cls, text: str, columns: Iterable[str]) -> "Target":
        """Read `status` or `delay > 15`. A column with exactly that name comes first."""
        columns = list(columns)
        comparison = _COMPARISON.fullmatch(text)
        if text in columns or not comparison:
            return cls(match_name(text, columns))
        column, sign, value = (part.strip() for part in comparison.groups())
        if sign not in ("=", "==", "!=") and number(value) is None:
            raise InputError(f'The target "{text}" compares with "{value}", which is not a number.')
        return cls(match_name(column.strip("`\"'"), columns), sign, value.strip("\"'"))

    @staticmethod
    def column_in(text: str, columns: Iterable[str]) -> str:
        """The name of the column that a target's text asks for."""
        comparison = _COMPARISON.fullmatch(text)
        return text if text in columns or not comparison else comparison[1].strip().strip("`\"'")

    def spoken(self, classes: Iterable[str]) -> dict[str, str]:
        """What to call the classes whose names say nothing alone, such as 1 or true."""
        if self.sign:
            return {"true": str(self), "false": f"not {self}"}
        bare = [name for name in classes if name.casefold() in TRUTH or number(name) is not None]
        return {name: f"{self.column} = {name}" for name in bare}

    def __str__(self) -> str:
        return f"{self.column} {self.sign} {self.value}" if self.sign else self.column

    def encode(self, frame: pd.DataFrame) -> Categories:
        """Each record's class; missing where the record has no target."""
        if self.column not in frame:
            return Categories(np.full(len(frame), -1, np.int32), ())
        if not self.sign:
            return as_categories(frame[self.column])
        limit = number(self.value)
        if limit is None:
            words = as_categories(frame[self.column])
            equal = words.among([name for name in words.names if name.casefold() == self.value.casefold()])
            true, missing = equal ^ (self.sign == "!="), words.missing()
        else:
            values, _ = as_numbers(frame[self.column])
            true, missing = _OPERATORS[self.sign](values.values, limit), values.missing()
        return Categories(np.where(missing, -1, true).astype(np.int32), ("false", "true"))


def check_classes(present: Sequence[str], target: str) -> None:
    if len(present) < 2:
        found = f'only the class "{present[0]}"' if present else "no values"
        raise InputError(f'The target "{target}" has {found}. Rules need at least two classes to tell apart.')


def pick_classes(wanted: Sequence[str], present: Sequence[str], target: str) -> tuple[str, ...]:
    """The classes to describe, as the data spells them."""
    if len(present) > MAX_CLASSES:
        raise InputError(too_many_classes(target, len(present)))
    if not wanted:
        return tuple(present)
    return tuple(
        dict.fromkeys(match_name(name, present, what="class", where=f'"{target}"') for name in wanted)
    )


def too_many_classes(target: str, count: int) -> str:
    return (
        f'The target "{target}" has {count:,} different values, and the limit is {MAX_CLASSES} classes. '
        f'For a number, use a comparison such as "{target} > 15".'
    )
