"""The target: a column of classes, a comparison that makes two, or a metric such as a mean."""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from streamefs.arrays import Flags, Floats
from streamefs.data.encoding import as_categories, as_numbers, kind_of
from streamefs.data.spelling import find_name, match_name, number
from streamefs.data.table import Amounts, Categories
from streamefs.errors import InputError

MAX_CLASSES = 100
#: The one class of the records in a table whose target has no classes, or that has no target.
ALL = "all"
#: What the rules of a metric say of their records.
HIGH, LOW = "high", "low"
VOLUME = "count()"

_COMPARISON = re.compile(r"([^<>=!≥≤]+)(>=|<=|==|!=|≥|≤|>|<|=)(.+)", re.DOTALL)
_SPACED_COMPARISON = re.compile(r"(.+?) (>=|<=|==|!=|≥|≤|>|<|=) (.+)", re.DOTALL)
_PERCENTILE = re.compile(r"p(\d+\.?\d*)")
_FUNCTION = re.compile(r"\s*([a-z]+|p\d+\.?\d*)\s*\((.*)\)\s*", re.DOTALL | re.IGNORECASE)
_FUNCTIONS = {"mean": "mean", "avg": "mean", "average": "mean", "median": "median", "sum": "sum"}
_EQUALITY = ("=", "==", "!=")
_OPERATORS = {
    ">": operator.gt, ">=": operator.ge, "≥": operator.ge, "<": operator.lt, "<=": operator.le,
    "≤": operator.le, "=": operator.eq, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


@dataclass(frozen=True)
class Target:
    """What is watched: the classes of `column`, unless there is a `sign` or a `function`.

    With a `sign`, the column is compared with `value`, or with the column `other`, and the classes are
    `true` and `false`. A `function` is mean, median, p90 or the like, sum, count, or ratio (to `other`).
    """

    column: str
    sign: str = ""
    value: str = ""
    function: str = ""
    other: str = ""
    #: Whether `value` needs quotes, because a column has that name.
    quoted: bool = field(default=False, compare=False)

    @classmethod
    def parse(cls, text: str, columns: Iterable[str]) -> "Target":
        """Read `status`, `delay > 15`, `mean(amount)` or `errors / requests`. A column comes first."""
        columns = list(columns)
        written = cls.as_written(text, columns)
        names = [match_name(name, columns) for name in written.columns]
        if written.sign not in ("", *_EQUALITY) and not written.other and number(written.value) is None:
            raise InputError(
                f'The target "{text}" compares with "{written.value}", which is not a number or a column.'
            )
        column, other, *_ = *names, "", ""
        return cls(column, written.sign, written.value, written.function, other, written.quoted)

    @classmethod
    def as_written(cls, text: str, columns: Sequence[str] = ()) -> "Target":
        """The parts of a target's text, whether or not the columns that it names are there."""
        if find_name(text, columns):
            return cls(text)
        # A sign inside a column's name, as in "Days (0=same day)", is no comparison.
        masked = text
        for name in sorted(columns, key=len, reverse=True):
            masked = masked.replace(name, re.sub("[<>=!≥≤]", "_", name))
        if comparison := _COMPARISON.fullmatch(masked):
            column, sign, right = (text[slice(*comparison.span(part))].strip() for part in (1, 2, 3))
            named = number(right) is None and find_name(_bare(right), columns)
            if named and right[:1] not in "\"'" and not find_name(_bare(column), [named]):
                return cls(_bare(column), sign, other=named)
            return cls(_bare(column), sign, right.strip("\"'"), quoted=bool(named))
        sides = [(_bare(text[:at]), _bare(text[at + 1 :])) for at, mark in enumerate(text) if mark == "/"]
        sides.sort(key=lambda pair: -sum(bool(find_name(name, columns)) for name in pair))
        call = _FUNCTION.fullmatch(text)
        if sides and (not call or all(find_name(name, columns) for name in sides[0])):
            return cls(sides[0][0], function="ratio", other=sides[0][1])
        return cls._call(text, call[1].lower(), _bare(call[2])) if call else cls(text)

    @classmethod
    def from_str(cls, text: str) -> "Target":
        """The inverse of `str`, for where the columns are not known. It refuses no text."""
        if text == VOLUME:
            return cls("", function="count")
        function, bracket, rest = text.partition("(")
        if (
            bracket
            and rest[-1:] == ")"
            and (function in _FUNCTIONS.values() or _PERCENTILE.fullmatch(function))
        ):
            return cls(rest[:-1], function=function)
        column, line, other = text.partition(" / ")
        if line:
            return cls(column, function="ratio", other=other)
        comparison = _SPACED_COMPARISON.fullmatch(text)
        return cls(comparison[1], comparison[2], comparison[3]) if comparison else cls(text)

    @classmethod
    def _call(cls, text: str, function: str, column: str) -> "Target":
        if function == "count" and column in ("", "*"):
            return cls("", function="count")
        percent = number(function[1:]) if function[0] == "p" else None
        if function not in _FUNCTIONS and not (percent and percent < 100):
            raise InputError(
                f'The target "{text}" is no column, and no metric. The metrics are mean(x), median(x), '
                "a percentile such as p90(x), sum(x), count(), and a ratio such as errors / requests."
            )
        return cls(column, function=_FUNCTIONS.get(function, function))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, which are no features."""
        return tuple(name for name in (self.column, self.other) if name)

    @property
    def has_classes(self) -> bool:
        return not self.function

    @property
    def share(self) -> float:
        """For a quantile, the share of the records at or below it; else 0."""
        percentile = _PERCENTILE.fullmatch(self.function)
        return float(percentile[1]) / 100 if percentile else 0.5 * (self.function == "median")

    @property
    def kind(self) -> str:
        """Its `function`, with one name for all quantiles."""
        return "quantile" if self.share else self.function

    def __str__(self) -> str:
        if self.function:
            return f"{self.column} / {self.other}" if self.other else f"{self.function}({self.column})"
        right = self.other or (f'"{self.value}"' if self.quoted else self.value)
        return f"{self.column} {self.sign} {right}" if self.sign else self.column

    def encode(self, frame: pd.DataFrame) -> Categories:
        """Each record's class; missing where the record has no target."""
        if self.function:
            amounts = self.amounts(frame)
            missing = np.zeros(len(frame), np.bool_) if amounts is None else np.isnan(amounts.values)
            return Categories(-missing.astype(np.int32), (ALL,))
        if not self.columns or any(name not in frame for name in self.columns):
            return Categories(np.full(len(frame), -1, np.int32), ())
        if not self.sign:
            return as_categories(frame[self.column])
        true, missing = self._against_column(frame) if self.other else self._against_value(frame)
        return Categories(np.where(missing, -1, true).astype(np.int32), ("false", "true"))

    def _against_value(self, frame: pd.DataFrame) -> tuple[Flags, Flags]:
        limit = number(self.value)
        if limit is None:
            words = as_categories(frame[self.column])
            equal = words.among([name for name in words.names if name.casefold() == self.value.casefold()])
            return equal ^ (self.sign == "!="), words.missing()
        values, _ = as_numbers(frame[self.column])
        return _OPERATORS[self.sign](values.values, limit), values.missing()

    def _against_column(self, frame: pd.DataFrame) -> tuple[Flags, Flags]:
        left, right = (as_numbers(frame[name])[0].values for name in self.columns)
        if self.sign not in _EQUALITY:
            return _OPERATORS[self.sign](left, right), np.isnan(left) | np.isnan(right)
        words = [as_categories(frame[name]) for name in self.columns]
        own, other = (np.array([*map(str.casefold, each.names), ""], object)[each.codes] for each in words)
        # True equals 1, but the texts 1.10 and 1.1 are two versions.
        numeric = any(frame[name].dtype.kind in "fiub" for name in self.columns)
        equal = (own == other) | (numeric & (left == right))
        return equal ^ (self.sign == "!="), words[0].missing() | words[1].missing()

    def amounts(self, frame: pd.DataFrame) -> Amounts | None:
        """Each record's number, if the target has one. It is NaN unless all of its columns are finite."""
        if self.has_classes or not self.columns:
            return None
        values, *bases = (_finite(frame, name) for name in self.columns)
        if bases:
            return Amounts(self.kind, np.where(np.isnan(bases[0]), np.nan, values), bases[0])
        return Amounts(self.kind, values, share=self.share)

    def check_numbers(self, frame: pd.DataFrame) -> None:
        """Refuse a metric of a column of words, which would have no record to work on."""
        for name in self.columns if self.function else ():
            if name in frame and kind_of(frame[name]) and np.isnan(_finite(frame, name)).all():
                example = frame[name].dropna().iloc[0]
                raise InputError(
                    f'The target "{self}" needs numbers, and "{name}" holds such as "{example}".'
                )


def _bare(name: str) -> str:
    return name.strip().strip("`\"'")


def _finite(frame: pd.DataFrame, name: str) -> Floats:
    values = as_numbers(frame[name])[0].values if name in frame else np.full(len(frame), np.nan)
    return np.where(np.isfinite(values), values, np.nan)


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
        f'For a number, use "mean({target})", "p90({target})", or a comparison such as "{target} > 15".'
    )
