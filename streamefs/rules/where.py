"""`where`: the records that count, as comparisons and a rule's conditions joined by "and"."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from streamefs.arrays import Flags
from streamefs.data.arithmetic import check_length
from streamefs.data.spelling import find_name, match_name
from streamefs.data.target import Target, masked
from streamefs.errors import ErrorCause, InputError, blaming
from streamefs.features.awaited import Awaited
from streamefs.features.recent import Recent
from streamefs.rules.columns import table_for
from streamefs.rules.condition import Condition
from streamefs.rules.parsing import parse_rule
from streamefs.rules.where_tests import Among, Test
from streamefs.rules.wording import records
from streamefs.settings import Settings

_EQUALITY = ("=", "==", "!=")
_MOST_TESTS = 50


@dataclass(frozen=True)
class Where:
    """A record must pass every test. One that lacks a value passes only "is missing"."""

    text: str
    tests: tuple[Test, ...]

    @classmethod
    def as_written(cls, text: str, columns: Sequence[str] = ()) -> "Where":
        """With its columns spelt as these are, as far as they are there."""
        tests = (_test(part, columns) for part in _parts(text, columns))
        return cls(text, tuple(_renamed(each, lambda n: find_name(n, columns) or n) for each in tests))

    @classmethod
    def parse(cls, text: str, columns: Sequence[str]) -> "Where":
        """The same, if they are all there."""
        where = cls.as_written(text, columns)
        for part, test in zip(_parts(text, columns), where.tests, strict=True):
            if isinstance(test, Target):
                Target.parse(part, columns)
        for name in where.columns:
            match_name(name, columns, where=f'the records, for where "{text}"')
        return where

    def __str__(self) -> str:
        return self.text

    @property
    def comparisons(self) -> list[Target]:
        return [each for each in self.tests if isinstance(each, Target)]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.tests for name in _columns(each)))

    def mask(self, frame: pd.DataFrame) -> Flags:
        """A column that the table lacks is missing throughout."""
        absent = pd.Series(np.full(len(frame), np.nan))
        cells = pd.DataFrame({n: frame.get(n, absent).array for n in self.columns})
        met = np.ones(len(frame), np.bool_)
        for test in self.tests if len(frame) else ():
            if isinstance(test, Target):
                met &= test.encode(cells).among(["true"])
            elif isinstance(test, Among):
                met &= test.mask(cells[test.column])
            else:
                # A kind that was guessed would depend on which records came together.
                met &= test.cover(table_for([test], cells, {test.source: "category"}))
        return met


def _parts(text: str, columns: Sequence[str]) -> Iterator[str]:
    check_length(text)
    joints = [each.span() for each in re.finditer(r"(?i)(?<=[\s)])and(?=[\s(])", masked(text, columns))]
    if len(joints) >= _MOST_TESTS:
        raise InputError(f"where has over {_MOST_TESTS} conditions, which is the limit.")
    edges = [0, *(edge for joint in joints for edge in joint), len(text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        part = text[start:end].strip()
        yield inner[1] if (inner := re.fullmatch(r"\(([^()]*)\)", part)) else part


def _test(text: str, columns: Sequence[str]) -> Test:
    hidden = masked(text, columns)
    signs = re.findall(r"[<>=!≥≤]+", hidden)
    target = Target.as_written(text, columns) if len(signs) == 1 else Target("")
    # What is left for the rules' parser: lists, routes, and times of day.
    if target.sign and not re.search(r"(?i)^route\s*\(|\d:\d\d( ?[ap]m)?$", hidden):
        if target.other or target.has_arithmetic or target.sign not in _EQUALITY:
            return target
        if not re.search(r"(?i),|\sor\s|^\s*[(\[]", hidden.partition(signs[0])[2]):
            return Among(target.column, (target.value,), target.sign == "!=")
    rule = parse_rule(text)
    if rule.outcome or len(rule.conditions) != 1:
        raise InputError(f'"{text}" is no single condition.')
    (condition,) = rule.conditions
    is_list = condition.values and not condition.derived
    return Among(condition.column, condition.values, condition.negated) if is_list else condition


def _columns(test: Test) -> tuple[str, ...]:
    if isinstance(test, Target):
        return test.columns
    return (test.column if isinstance(test, Among) else test.source,)


def _renamed(test: Test, spell: Callable[[str], str]) -> Test:
    if isinstance(test, Target):
        return test.renamed(spell)
    if isinstance(test, Condition) and (derived := test.derived):
        return replace(test, column=replace(derived, source=spell(derived.source)).name)
    return replace(test, column=spell(test.column))


def as_far_as_met(frame: pd.DataFrame, text: str | None) -> pd.DataFrame:
    """A reference's rows that pass those tests of a `where` for which it has the columns."""
    if not text:
        return frame
    tests = Where.as_written(text, list(frame.columns)).tests
    kept = Where(text, tuple(each for each in tests if {*_columns(each)} <= {*frame.columns})).mask(frame)
    if not kept.any():
        raise InputError(f'No row of the reference meets "{text}".')
    return frame[kept]


def without_tests_on(names: Sequence[str], text: str | None, columns: Sequence[str]) -> str | None:
    """What is left of a `where` without the tests that read some columns."""
    if not text:
        return None
    tests = zip(_parts(text, columns), Where.as_written(text, columns).tests, strict=True)
    return " and ".join(part for part, test in tests if not {*_columns(test)} & {*names}) or None


def check_where(settings: Settings) -> None:
    """Refuse a text that can't be read, and a column that records don't keep."""
    with blaming("where"):
        names = Where.as_written(settings.where).columns if settings.where else ()
    for name in names:
        if find_name(name, [*filter(None, (settings.time, settings.id))]) or Recent.parse(name):
            message = f'where can\'t read the time, the id or history, and so not "{name}".'
            raise InputError(message, "where", ErrorCause.CONFLICT)


def awaited_by(settings: Settings, columns: Sequence[str]) -> Awaited:
    """As some columns spell it."""
    targets = (Target.as_written(text, columns).spelt_as(columns) for text in settings.target)
    return Awaited(
        tuple(targets), Where.as_written(settings.where, columns).columns if settings.where else ()
    )


def undefined_notice(target: Target, count: float, reason: str) -> str:
    return f'"{target}" has no value for {records(count)}, because of {reason}.'
