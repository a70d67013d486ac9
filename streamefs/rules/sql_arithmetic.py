"""Arithmetic, comparisons and lists of values as SQL, for columns of numbers, of truth values or of text."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from sqlglot import exp

from streamefs.data.arithmetic import COLUMN, MINUS, NUMBER, Term
from streamefs.data.target import Target
from streamefs.rules.condition import Condition
from streamefs.rules.sql_conditions import has_number, meets
from streamefs.rules.sql_syntax import (
    STANDARD,
    Node,
    Syntax,
    all_of,
    any_of,
    call,
    case,
    compare,
    negation,
    number,
)
from streamefs.rules.where_tests import DIGITS, Among, Test

_OPERATORS = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul, "/": exp.Div}
_SIGNS = {"≥": ">=", "≤": "<=", "==": "=", "!=": "<>"}
# Not every database can read "inf", and this compares alike.
_INFINITE = {"infinity": "inf", "inf": "1e308"}


def passes(sql: Syntax, test: Test) -> Node:
    """One test of a `where`."""
    if isinstance(test, Condition):
        return meets(sql, test)
    if isinstance(test, Among):
        return _is_among(sql, test)
    if not test.reads_numbers:
        left, right = (_key(sql, name) for name in (test.column, test.other))
        present = (meets(sql, Condition.is_present(name)) for name in test.columns)
        return all_of(compare(left, _sign(test.sign), right), *present)
    value, finite = partial(value_of, sql, finite=test.has_arithmetic), test.has_arithmetic
    left, *other = map(value, test.terms)
    right = other[0] if other else number(min(max(float(test.value), -1e308), 1e308))
    return _unless_faulty(sql, test.terms, compare(left, _sign(test.sign), right), finite)


def has_value(sql: Syntax, target: Target) -> Node:
    """Whether a record has the numbers that a target reads, and its arithmetic a result."""
    if any(fault for term in target.terms for fault in term.faults()):
        return _unless_faulty(sql, target.terms, None, True)
    finite = not target.has_classes or target.has_arithmetic
    return all_of(*(has_number(sql, name, finite) for name in target.columns))


def has_no_negative_divisor(sql: Syntax, ratio: Target) -> Node:
    """A row that lacks either number has no ratio, and so no divisor."""
    negative = compare(value_of(sql, ratio.terms[1]), "<", number(0))
    return _unless_faulty(sql, ratio.terms, negative, True, wanted=0)


def _sign(sign: str) -> str:
    return _SIGNS.get(sign, sign)


def _unless_faulty(
    sql: Syntax, terms: Sequence[Term], test: Node | None, finite: bool, wanted: int = 1
) -> Node:
    """Only CASE fixes the order, so that no database casts a word, or divides by 0. It is never null."""
    faults = dict.fromkeys(fault.tests for term in terms for fault in term.faults())
    branches = [
        (all_of(*(compare(value_of(sql, term), _sign(sign), number(0)) for term, sign in tests)), number(0))
        for tests in faults
    ]
    inner = case(*branches, otherwise=number(1)) if test is None else case(*branches, (test, number(1)))
    names = dict.fromkeys(name for term in terms for name in term.columns)
    outer = case((all_of(*(has_number(sql, name, finite) for name in names)), inner))
    return compare(call("COALESCE", outer, number(0)), "=", number(wanted))


def value_of(sql: Syntax, term: Term, *, finite: bool = True) -> Node:
    if term.kind == COLUMN:
        return _cell_value(sql, term.name, DIGITS if finite else DIGITS | _INFINITE)
    if term.kind == NUMBER:
        # As a whole number or a decimal, it would be divided as one.
        return sql.double(number(term.value))
    first, *rest = (value_of(sql, each) for each in term.parts)
    if term.kind in _OPERATORS:
        # Both are doubles and the divisor is not 0, so sqlglot has nothing to add.
        flags = {"typed": True, "safe": True} if term.kind == "/" else {}
        return exp.Paren(this=_OPERATORS[term.kind](this=first, expression=rest[0], **flags))
    if term.kind == "log":
        # The log of 0 is either ruled out or multiplied by 0.
        return exp.Ln(this=call("COALESCE", call("NULLIF", first, number(0)), number(1)))
    if term.kind == MINUS:
        return exp.Paren(this=exp.Neg(this=first))
    return call("POWER" if rest else term.kind.upper(), first, *rest)


def _cell_value(sql: Syntax, column: str, words: dict[str, str]) -> Node:
    """By way of text, as PostgreSQL casts no truth value to a double, and widens a 32-bit 0.7 to 0.69999."""
    if (known := sql.known_number(column)) is not None:
        return known
    cells = sql.column(column)
    text: Node = exp.Lower(this=sql.text(cells))
    for word, digits in words.items():
        text = sql.replace(text, word, digits)
    if sql.dialect == "sqlite":
        # Its text has only 15 digits.
        text = case((compare(call("TYPEOF", cells), "=", sql.string("text")), text), otherwise=cells)
    return sql.double(text)


def _key(sql: Syntax, column: str, letters: str = "") -> Node:
    """A cell as `Among` spells its values. LOWER may leave the `letters` beyond ASCII as they are."""
    text: Node = exp.Lower(this=sql.text(sql.column(column), len(letters)))
    for letter in sorted({each for each in letters if not each.isascii() and each.upper().lower() == each}):
        text = sql.replace(text, letter.upper(), letter) if letter.upper() != letter else text
    length: Callable[[Node], Node] = (
        partial(call, "LENGTH") if sql.dialect == STANDARD else lambda x: exp.Length(this=x)
    )
    return case(
        *((compare(text, "=", sql.string(word)), sql.string(digit)) for word, digit in DIGITS.items()),
        (
            sql.like(text, "%.0"),
            sql.substring(text, number(1), exp.Sub(this=length(text), expression=number(2))),
        ),
        otherwise=text,
    )


def _is_among(sql: Syntax, test: Among) -> Node:
    met = sql.among(_key(sql, test.column, "".join(test.keys)), test.keys)
    if len(test.numbers) == len(test.keys) and all(map(math.isfinite, test.numbers)):
        # A decimal may be written 2.50, so numbers are also compared in the column's own type.
        met = any_of(met, sql.among(sql.column(test.column), test.keys))
    present = meets(sql, Condition.is_present(test.column))
    return all_of(negation(met), present) if test.negated else met
