"""The target: a column of classes, a comparison that makes two, or a metric such as a mean."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from streamefs.arrays import Flags, Floats
from streamefs.data import operands
from streamefs.data.arithmetic import SIGNS, NotArithmetic, Term, check_length
from streamefs.data.encoding import as_categories, distinct, kind_of
from streamefs.data.spelling import find_name, match_name, number
from streamefs.data.table import Amounts, Categories
from streamefs.errors import InputError

MAX_CLASSES = 100
#: From this size on a number counts as infinite in a metric, whose sums of squares would overflow.
_TOO_LARGE = 1e100
#: The one class of the records in a table whose target has no classes, or that has no target.
ALL = "all"
#: What the rules of a metric say of their records.
HIGH, LOW = "high", "low"
VOLUME = "count()"

_COMPARISON = re.compile(r"([^<>=!≥≤]+)(>=|<=|==|!=|≥|≤|>|<|=)(.+)", re.DOTALL)
_SPACED_COMPARISON = re.compile(r"(.+?) (>=|<=|==|!=|≥|≤|>|<|=) (.+)", re.DOTALL)
_PERCENTILE = re.compile(r"p(\d+\.?\d*)")
_FUNCTION = re.compile(r"\s*([a-z]+|p\d+\.?\d*)\s*\((.*)\)\s*", re.DOTALL | re.IGNORECASE)
_TWO_SUMS = re.compile(r"\s*sum\s*\((.*)\)\s*/\s*sum\s*\((.*)\)\s*", re.DOTALL | re.IGNORECASE)
_FUNCTIONS = {"mean": "mean", "avg": "mean", "average": "mean", "median": "median", "sum": "sum"}
_EQUALITY = ("=", "==", "!=")
# A ratio of two columns is sought at so many slashes, as the columns' names may have some too.
_MOST_SLASHES = 20


@dataclass(frozen=True)
class Target:
    """What is watched: the classes of `column`, unless there is a `sign` or a `function`.

    With a `sign`, the column is compared with `value`, or with the column `other`, and the classes are
    `true` and `false`. A `function` is mean, median, p90 or the like, sum, count, or ratio (to `other`).
    With either, `column` and `other` are `operands`, and so may be arithmetic.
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
        """Read `status`, `delay > 15`, `mean(abs(a - b))` or `errors / requests`. A column comes first."""
        columns = list(columns)
        written = cls.as_written(text, columns)
        if written.sign not in ("", *_EQUALITY) and number(written.value) is None:
            right = written.other or written.value
            if not (operands.is_arithmetic(right) or (written.other and find_name(right, columns))):
                raise InputError(f'"{text}" compares with "{right}", which is not a number or a column.')
        for name in written.columns:
            if not find_name(name, columns):
                _check_arithmetic(text, name, columns)
        return written.renamed(lambda name: match_name(name, columns))

    @classmethod
    def as_written(cls, text: str, columns: Sequence[str] = ()) -> "Target":
        """The parts of a target's text, whether or not the columns that it names are there."""
        if find_name(text, columns):
            return cls(text)
        check_length(text)
        if comparison := _COMPARISON.fullmatch(masked(text, columns)):
            left, sign, right = (text[slice(*comparison.span(part))].strip() for part in (1, 2, 3))
            return cls._comparison(operands.read(left, columns), sign, right, columns)
        slashes = [at for at, mark in enumerate(text) if mark == "/"][:_MOST_SLASHES]
        sides = [(operands.bare(text[:at]), operands.bare(text[at + 1 :])) for at in slashes]
        sides.sort(key=lambda pair: -sum(bool(find_name(name, columns)) for name in pair))
        call, term = _FUNCTION.fullmatch(text), operands.arithmetic_in(text, columns)
        if sides and all(find_name(name, columns) for name in sides[0]):
            above, below = sides[0]
        elif sums := _TWO_SUMS.fullmatch(text):
            above, below = (operands.read(each, columns) for each in sums.groups())
        elif term and term.kind == "/" and all(each.columns for each in term.parts):
            above, below = map(operands.of_term, term.parts)
        elif call and not term:
            return cls._call(text, call[1].lower(), operands.read(call[2], columns))
        elif sides and not term:
            above, below = sides[0]
        else:
            return cls(text)
        return cls(above, function="ratio", other=below)

    @classmethod
    def _comparison(cls, left: str, sign: str, right: str, columns: Sequence[str]) -> "Target":
        """What is tested for equality with a column may be a word, such as us-east-1."""
        value, other = right.strip("\"'"), operands.read(right, columns)
        if number(value) is not None:
            return cls(left, sign, value)
        if sign not in _EQUALITY or operands.is_arithmetic(left):
            return cls(left, sign, other=other)
        is_quoted = re.fullmatch(r""""[^"]*"|'[^']*'""", right)
        other = operands.read(value, columns) if is_quoted else other
        named = all(find_name(name, columns) for name in operands.as_term(other).columns)
        if named and not is_quoted and not find_name(left, [other]):
            return cls(left, sign, other=other)
        return cls(left, sign, value, quoted=named)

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
            return cls(operands.from_shown(rest[:-1]), function=function)
        if comparison := _SPACED_COMPARISON.fullmatch(masked(text, ())):
            left, sign, right = (text[slice(*comparison.span(part))] for part in (1, 2, 3))
            return cls(left, sign, right)
        column, line, other = text.partition(" / ")
        return cls(column, function="ratio", other=other) if line else cls(text)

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

    def renamed(self, spell: Callable[[str], str]) -> "Target":
        column, other = (operands.renamed(each, spell) for each in (self.column, self.other))
        return replace(self, column=column, other=other)

    def spelt_as(self, columns: Sequence[str]) -> "Target":
        """As far as its columns are among these."""
        return self.renamed(lambda name: find_name(name, columns) or name)

    @property
    def terms(self) -> tuple[Term, ...]:
        return tuple(operands.as_term(each) for each in (self.column, self.other) if each)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, which are no features."""
        return tuple(dict.fromkeys(name for term in self.terms for name in term.columns))

    @property
    def has_arithmetic(self) -> bool:
        return operands.is_arithmetic(self.column) or operands.is_arithmetic(self.other)

    @property
    def has_classes(self) -> bool:
        return not self.function

    @property
    def reads_numbers(self) -> bool:
        """Whether a word in its columns is as good as missing."""
        is_ordered = self.sign not in ("", *_EQUALITY)
        return bool(self.function) or is_ordered or self.has_arithmetic or number(self.value) is not None

    @property
    def subject(self) -> str:
        """Its column, or its arithmetic, for a sentence."""
        return operands.spoken(self.column)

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
        left, right = operands.shown(self.column), operands.shown(self.other)
        if self.function and self.other and self.has_arithmetic:
            return " / ".join(f"({term})" if term.is_compound else str(term) for term in self.terms)
        if self.function:
            return f"{left} / {right}" if right else f"{self.function}({left})"
        right = right or (f'"{self.value}"' if self.quoted else self.value)
        return f"{left} {self.sign} {right}" if self.sign else left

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
        true, missing = self._by_numbers(frame) if self.reads_numbers else self._by_equality(frame)
        return Categories(np.where(missing, -1, true).astype(np.int32), ("false", "true"))

    def _by_numbers(self, frame: pd.DataFrame) -> tuple[Flags, Flags]:
        left = operands.numbers(self.column, frame)[0]
        right = operands.numbers(self.other, frame)[0] if self.other else float(self.value)
        return SIGNS[self.sign](left, right), np.isnan(left) | np.isnan(right)

    def _by_equality(self, frame: pd.DataFrame) -> tuple[Flags, Flags]:
        words = as_categories(frame[self.column])
        if not self.other:
            equal = words.among([name for name in words.names if name.casefold() == self.value.casefold()])
            return equal ^ (self.sign == "!="), words.missing()
        names, both = (self.column, self.other), (words, as_categories(frame[self.other]))
        own, other = (np.array([*map(str.casefold, each.names), ""], object)[each.codes] for each in both)
        left, right = (operands.numbers(name, frame)[0] for name in names)
        # True equals 1, but the texts 1.10 and 1.1 are two versions.
        texts = _is_text(frame[self.column]) & _is_text(frame[self.other])
        equal = (own == other) | (~texts & (left == right))
        return equal ^ (self.sign == "!="), both[0].missing() | both[1].missing()

    def amounts(self, frame: pd.DataFrame) -> Amounts | None:
        """Each record's number, if the target has one. It is NaN unless all of its columns are finite."""
        if self.has_classes or not self.column:
            return None
        values, *bases = (_finite(each, frame) for each in (self.column, self.other) if each)
        if bases:
            return Amounts(self.kind, np.where(np.isnan(bases[0]), np.nan, values), bases[0])
        return Amounts(self.kind, values, share=self.share)

    def undefined(self, frame: pd.DataFrame) -> dict[str, Flags]:
        """By reason, the records for which its arithmetic has no result. Each has one reason."""
        found: dict[str, Flags] = {}
        counted = np.zeros(len(frame), np.bool_)
        for operand in filter(operands.is_arithmetic, (self.column, self.other)):
            for reason, rows in operands.numbers(operand, frame)[1].items():
                if (new := rows & ~counted).any():
                    found[reason], counted = new | found.get(reason, False), counted | new
        return found

    def check_numbers(self, frame: pd.DataFrame) -> None:
        """Refuse a metric of a column of words, or arithmetic on one, which would have no record."""
        for name in self.columns if self.function or self.has_arithmetic else ():
            if name in frame and kind_of(frame[name]) and np.isnan(_finite(name, frame)).all():
                example = frame[name].dropna().iloc[0]
                wanted = f"numbers below {_TOO_LARGE:g}" if frame[name].dtype.kind == "f" else "numbers"
                raise InputError(
                    f'The target "{self}" needs {wanted}, and "{name}" holds such as "{example}".'
                )


def masked(text: str, columns: Sequence[str]) -> str:
    """With no signs or spaces inside columns' names and quotes, as in "Days (0=same day)"."""

    def hidden(part: str) -> str:
        return re.sub("""[<>=!≥≤\\s`"']""", "_", part)

    for name in sorted((name for name in columns if name in text), key=len, reverse=True):
        text = text.replace(name, hidden(name))
    return re.sub(r"""`[^`]*`|"[^"]*"|(?<!\w)'[^']*'""", lambda found: hidden(found[0]), text)


def _check_arithmetic(text: str, name: str, columns: Sequence[str]) -> None:
    """Say what is wrong with a `name` that is no column, if it was meant as arithmetic."""
    words = re.findall(r"[^\W\d][\w.]*", name)
    if not re.search(r"[-+*/^()]", name) or not any(find_name(word, columns) for word in words):
        return
    try:
        term = Term.parse(name, columns)
    except NotArithmetic as error:
        raise InputError(f'"{name}" is no column, and no arithmetic: {error}.') from None
    if name == text and all(find_name(each, columns) for each in term.columns):
        raise InputError(
            f'"{text}" is a number for each record. Use a metric such as "mean({term})", '
            f'or a comparison such as "{term} > 0".'
        )


def _finite(operand: str, frame: pd.DataFrame) -> Floats:
    values = operands.numbers(operand, frame)[0]
    return np.where(abs(values) < _TOO_LARGE, values, np.nan)


def _is_text(series: pd.Series) -> Flags:
    if series.dtype.kind in "fiub":
        return np.zeros(len(series), np.bool_)
    codes, values = distinct(series)
    return np.array([*(isinstance(each, str) for each in values), True])[codes]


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
