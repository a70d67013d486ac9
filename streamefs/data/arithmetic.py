"""Arithmetic on columns, such as `abs(actual - predicted)`: its tree, its text and its values."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamefs.arrays import Flags, Floats
from streamefs.data.spelling import number
from streamefs.errors import InputError

COLUMN, NUMBER, MINUS = "column", "number", "minus"
FUNCTIONS = ("abs", "log", "sqrt")
#: The limits on a text: its characters; its names, numbers and signs; and the depth of its tree.
LONGEST, _MOST_WORDS, _DEEPEST = 10_000, 200, 40

#: Why a record that has all its numbers has no result.
REASONS = (
    BY_ZERO := "a division by 0",
    LOG_OF_ZERO := "the log of 0",
    LOG_OF_NEGATIVE := "the log of a negative number",
    ROOT_OF_NEGATIVE := "a root of a negative number",
    TOO_LARGE := "a result that is too large",
)

SIGNS = {
    ">": operator.gt, ">=": operator.ge, "≥": operator.ge, "<": operator.lt, "<=": operator.le,
    "≤": operator.le, "=": operator.eq, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_OPERATORS: dict[str, type[ast.operator]] = {
    "+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "**": ast.Pow,
}  # fmt: skip
_SPELLINGS = {"^": "**", "−": "-", "×": "*"}
_UFUNCS: dict[str, Callable[..., Floats]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power,
    MINUS: np.negative, "abs": np.abs, "sqrt": np.sqrt,
    # The log of 0 is either a fault or multiplied by 0, so any finite value will do.
    "log": lambda x: np.log(np.where(x == 0, 1.0, x)),
}  # fmt: skip
_PLAIN_NAME = r"[^\W\d][\w.]*"
_WORD = (
    r"""\s*(?:(?P<quoted>`(?:[^`]|``)+`|"[^"]+"|'[^']+')|(?P<known>{known})(?![\w.(])"""
    rf"|(?P<function>{'|'.join(FUNCTIONS)})(?=\s*\()|(?P<number>(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)"
    rf"|(?P<name>{_PLAIN_NAME}(?: +[\w.]+)*)|(?P<sign>\*\*|[-+*/()^−×]))"
)


class NotArithmetic(ValueError):
    """A text that may still be a column's name."""


class Fault(NamedTuple):
    """A record has this fault if each of some terms compares so with 0."""

    reason: str
    tests: tuple[tuple["Term", str], ...]


@dataclass(frozen=True)
class Term:
    """A column's `name`, a number's `value`, or an operator or function with its `parts`."""

    kind: str
    parts: tuple["Term", ...] = ()
    name: str = ""
    value: float = 0.0

    @classmethod
    def parse(cls, text: str, columns: Sequence[str] = ()) -> "Term":
        """The names of the `columns` need no quotes, whatever is in them."""
        source, leaves = _with_placeholders(text, columns)
        try:
            return _from_tree(ast.parse(source, mode="eval").body, leaves, _DEEPEST)
        except SyntaxError:
            raise NotArithmetic("a sign or a bracket is missing, or out of place") from None

    @cached_property
    def columns(self) -> tuple[str, ...]:
        own = [self.name] if self.kind == COLUMN else [name for each in self.parts for name in each.columns]
        return tuple(dict.fromkeys(own))

    def renamed(self, spell: Callable[[str], str]) -> "Term":
        if self.kind == COLUMN:
            return replace(self, name=spell(self.name))
        return replace(self, parts=tuple(each.renamed(spell) for each in self.parts))

    def __str__(self) -> str:
        return self.written(quoted)

    def written(self, column: Callable[[str], str], log: str = "log({})") -> str:
        """In Python's syntax, with a text for each column, and a template for logs."""
        return ast.unparse(self._tree(column, log))

    def _tree(self, column: Callable[[str], str], log: str) -> ast.expr:
        parts = [each._tree(column, log) for each in self.parts]
        if self.kind == "log":
            return ast.Name(log.format(ast.unparse(parts[0])))
        if self.kind in _OPERATORS:
            return ast.BinOp(parts[0], _OPERATORS[self.kind](), parts[1])
        if self.kind == MINUS:
            return ast.UnaryOp(ast.USub(), parts[0])
        if parts:
            return ast.Call(ast.Name(self.kind), parts, [])
        return ast.Name(column(self.name) if self.kind == COLUMN else repr(self.value).removesuffix(".0"))

    @property
    def is_compound(self) -> bool:
        """Whether it needs brackets beside other words."""
        return self.kind in _OPERATORS

    def faults(self, factor: "Term | None" = None) -> Iterator[Fault]:
        """The ways in which it can lack a result, inner ones first. It is multiplied by the `factor`."""
        # 0 × log(0) is 0, as in an entropy, so that a sure and right guess has no log loss.
        factors = self.parts[::-1] if self.kind == "*" else [factor if self.kind == MINUS else None] * 2
        for part, own in zip(self.parts, factors, strict=False):
            # A factor may be tested before its own faults are, so it must have none.
            yield from part.faults(own if own and not own._may_fail else None)
        first, last = (self.parts or (self,))[0], (self.parts or (self,))[-1]
        found = []
        if self.kind == "/":
            found = [Fault(BY_ZERO, ((last, "=="),))]
        elif self.kind == "log":
            unless = ((factor, "!="),) if factor else ()
            found = [Fault(LOG_OF_NEGATIVE, ((first, "<"),)), Fault(LOG_OF_ZERO, ((first, "=="), *unless))]
        elif self.kind == "sqrt":
            found = [Fault(ROOT_OF_NEGATIVE, ((first, "<"),))]
        elif self.kind == "**":
            found = [Fault(BY_ZERO, ((first, "=="), (last, "<")))]
            if last._constant is None or last._constant % 1:
                found.append(Fault(ROOT_OF_NEGATIVE, ((first, "<"),)))
        for fault in found:
            if all(term._constant is None or SIGNS[sign](term._constant, 0) for term, sign in fault.tests):
                yield fault

    @cached_property
    def _may_fail(self) -> bool:
        return any(self.faults())

    @cached_property
    def _constant(self) -> float | None:
        return None if self.columns else float(self._values({}, {}))

    def evaluate(self, columns: Mapping[str, Floats]) -> tuple[Floats, dict[str, Flags]]:
        """Each record's finite result or NaN; and by reason, those that have their numbers and no result."""
        known: dict[Term, Floats] = {}
        values = self._values(columns, known)
        usable = np.logical_and.reduce([np.isfinite(columns[name]) for name in self.columns])
        reasons: dict[str, Flags] = {}
        for reason, tests in (*self.faults(), Fault(TOO_LARGE, ())):
            rows = usable if tests else usable & ~np.isfinite(values)
            for term, sign in tests:
                rows = rows & SIGNS[sign](known[term], 0)
            if rows.any():
                usable, reasons[reason] = usable & ~rows, rows | reasons.get(reason, False)
        return np.where(usable, values, np.nan), reasons

    def _values(self, columns: Mapping[str, Floats], known: "dict[Term, Floats]") -> Floats:
        if self not in known and self.parts:
            parts = [each._values(columns, known) for each in self.parts]
            with np.errstate(all="ignore"):
                known[self] = _UFUNCS[self.kind](*parts)
        elif self not in known:
            known[self] = columns[self.name] if self.kind == COLUMN else np.array(self.value)
        return known[self]


def quoted(name: str) -> str:
    """A column's name, as arithmetic writes it."""
    return name if re.fullmatch(_PLAIN_NAME, name) else "`" + name.replace("`", "``") + "`"


def check_length(text: str) -> None:
    if len(text) > LONGEST:
        raise InputError(f'"{text[:40]}…" has {len(text):,} characters, and the limit is {LONGEST:,}.')


def _with_placeholders(text: str, columns: Sequence[str]) -> tuple[str, list[Term]]:
    """Python's parser gets only signs and placeholders, so a column may be called class or 2nd try."""
    check_length(text)
    lower = text.lower()
    odd = (name for name in columns if name.lower() in lower and quoted(name) != name)
    known = sorted((name for name in odd if re.search(r"\w", name) and number(name) is None), key=len)
    pattern = re.compile(_WORD.format(known="|".join(map(re.escape, known[::-1])) or "(?!)"), re.IGNORECASE)
    words: list[str] = []
    leaves: list[Term] = []
    at, end, size, depth = 0, len(text.rstrip()), 0, 0
    while at < end:
        if (match := pattern.match(text, at)) is None:
            raise NotArithmetic(f'"{text[at:].strip()[0]}" is no part of arithmetic')
        at, kind = match.end(), str(match.lastgroup)
        if kind in ("function", "sign"):
            words.append(_SPELLINGS.get(match[kind], match[kind].lower()))
        else:
            words.append(f"_{len(leaves)}")
            leaves.append(_leaf(kind, match[kind]))
        size, depth = size + (words[-1] not in "()"), depth + (words[-1] == "(") - (words[-1] == ")")
        if size > _MOST_WORDS:
            raise InputError(f'"{text[:40]}…" has over {_MOST_WORDS} names, numbers and signs.')
        if depth > _DEEPEST:
            raise _too_deep()
    return " ".join(words), leaves


def _leaf(kind: str, word: str) -> Term:
    if kind != "number":
        name = word if kind != "quoted" else word[1:-1].replace(2 * word[0], word[0])
        return Term(COLUMN, name=name)
    if math.isinf(float(word)):
        raise NotArithmetic(f"{word} is too large")
    return Term(NUMBER, value=float(word))


def _from_tree(node: ast.expr, leaves: list[Term], room: int) -> Term:
    def of(kind: str, *parts: ast.expr) -> Term:
        return Term(kind, tuple(_from_tree(each, leaves, room - 1) for each in parts))

    if not room:
        raise _too_deep()
    match node:
        case ast.Name(name) if name not in FUNCTIONS:
            return leaves[int(name[1:])]
        case ast.BinOp(left, sign, right):
            return of(next(kind for kind, own in _OPERATORS.items() if isinstance(sign, own)), left, right)
        case ast.UnaryOp(sign, part):
            return of(MINUS, part) if isinstance(sign, ast.USub) else of(MINUS, part).parts[0]
        case ast.Call(ast.Name(name), [part], []) if name in FUNCTIONS:
            return of(name, part)
        case ast.Call(ast.Name(name)) if name not in FUNCTIONS and leaves[int(name[1:])].name:
            raise NotArithmetic(f'"{leaves[int(name[1:])].name}" is none of {", ".join(FUNCTIONS)}')
    raise SyntaxError


def _too_deep() -> InputError:
    return InputError(f"The arithmetic is nested more than {_DEEPEST} deep.")
