"""A condition as a SQL expression, which reads a cell as StreamEFS does."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from unicodedata import normalize

import numpy as np
from sqlglot import exp

from streamefs.data.spelling import BLANKS, MISSING_WORDS, TRUTH_WORDS
from streamefs.features.clocks import first_minute
from streamefs.features.routes import ID, ID_GLOBS, route_pattern
from streamefs.features.tags import spellings
from streamefs.rules.condition import Condition, Range
from streamefs.rules.queries import TRUTHS, WHOLE
from streamefs.rules.sql_syntax import (
    STANDARD,
    TSQL,
    Node,
    Syntax,
    all_of,
    any_of,
    call,
    case,
    compare,
    is_null,
    negation,
    number,
    numeral,
)
from streamefs.rules.storage import Storage

#: These keep a list as JSON text, not as an array.
_WITHOUT_ARRAYS = (STANDARD, "sqlite", "mysql", "oracle", *TSQL)
_WITHOUT_NAN = ("mysql", *TSQL)
#: SQLite has no 32-bit floats, and DuckDB rounds a limit to the column's type.
_NEVER_WIDENING = ("sqlite", "duckdb")
#: DuckDB writes some NaNs with a sign.
_BLANKS = sorted({*BLANKS, "-nan"})
_INFINITIES = ["inf", "infinity", "-inf", "-infinity"]
_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)


def meets(sql: Syntax, condition: Condition) -> Node:
    storage, kind = condition.storage, condition.derived and condition.derived.kind
    cells = sql.column(condition.source)
    if not condition.ranges and not condition.values:
        blank = _is_blank(sql, cells, storage)
        return negation(blank) if condition.negated else any_of(is_null(cells), blank)
    if kind == "clock":
        minutes = _minutes(sql, sql.text(cells))
        return in_ranges(minutes, condition.ranges, lambda x: number(first_minute(x)))
    if condition.ranges:
        return _in_limits(sql, _numbers(sql, cells, storage), condition.ranges)
    if condition.tag is not None:
        met = _has(sql, _unless_blank(sql, cells, storage), condition.tag)
    elif kind == "route":
        met = _on_route(sql, sql.text(cells), condition.values)
    elif kind == "set":
        cells = _numbers(sql, cells, storage)
        codes = [numeral(each) if WHOLE.fullmatch(each) else sql.string(each) for each in condition.listed]
        met = exp.In(this=cells, expressions=codes)
        return all_of(negation(met), _is_number(cells)) if condition.negated else met
    else:
        met = _is_among(sql, cells, condition)
    return all_of(negation(met), negation(_is_blank(sql, cells, storage))) if condition.excludes else met


def has_number(sql: Syntax, column: str, finite: bool) -> Node:
    """By the cell's text, since a target may also be stored as text or as true and false."""
    if (known := sql.known_number(column)) is not None:
        largest = number(sys.float_info.max)
        return compare(call("ABS", known), "<=", largest) if finite else negation(is_null(known))
    text = exp.Lower(this=sql.text(sql.column(column)))
    is_word = exp.Between(this=text, low=sql.string("a"), high=sql.string("zz"))
    signs = sorted(word for word in (*MISSING_WORDS, *_INFINITIES) if not word[:1].isalpha())
    return any_of(
        negation(any_of(is_word, sql.among(text, signs))),
        sql.among(text, [*TRUTHS, *([] if finite else _INFINITIES)]),
    )


def is_weight(sql: Syntax, column: str, most: float) -> Node:
    return exp.Between(this=sql.column(column), low=number(0), high=number(most))


def in_ranges(cells: Node, ranges: Sequence[Range], limit: Callable[[float], Node] = number) -> Node:
    return any_of(*(_in_range(cells, each, limit) for each in ranges))


def _in_range(cells: Node, limits: Range, limit: Callable[[float], Node]) -> Node:
    tests = [
        compare(cells, sign, limit(x)) for sign, x in zip((">=", "<"), limits, strict=True) if x is not None
    ]
    return all_of(*tests) if tests else negation(is_null(cells))


def _in_limits(sql: Syntax, cells: Node, ranges: Sequence[Range]) -> Node:
    def within(low: float | None, high: float | None) -> Node:
        test = _in_range(cells, (low, high), partial(_limit, sql, cells))
        if high is not None or sql.dialect in _WITHOUT_NAN:
            return test
        return all_of(test, _is_number(cells, positive=low is not None and low > 0))

    return any_of(*(within(*each) for each in ranges))


def _limit(sql: Syntax, cells: Node, limit: float) -> Node:
    """A 32-bit 0.7 meets the limit 0.7, though its binary value is less. Its text tells it from a double."""
    single = np.float32(limit if abs(limit) < _LARGEST_SINGLE else 0)
    if sql.dialect in _NEVER_WIDENING or not float(single) < limit == float(str(single)):
        return number(limit)
    is_single = all_of(
        compare(cells, "=", number(float(single))), compare(sql.double(sql.text(cells)), "=", number(limit))
    )
    return case((is_single, number(float(single))), otherwise=number(limit))


def _is_number(cells: Node, *, positive: bool = False) -> Node:
    """Most databases rank NaN above all numbers, even with its sign turned. SQLite does so with text."""
    zero = number(0)
    zero.comments = ["not NaN"]
    # A decimal factor, since an unsigned integer can't be negated.
    above = compare(exp.Mul(this=numeral("-1.0"), expression=cells), "<", zero)
    return above if positive else any_of(compare(cells, "<=", number(0)), above)


def _is_blank(sql: Syntax, cells: Node, storage: Storage) -> Node:
    return sql.among(sql.text(cells), [*_BLANKS, *(each.strip(" ") for each in storage.blanks)])


def _unless_blank(sql: Syntax, cells: Node, storage: Storage) -> Node:
    return case((negation(sql.among(cells, [*storage.blanks])), cells)) if storage.blanks else cells


def _numbers(sql: Syntax, cells: Node, storage: Storage) -> Node:
    cells = _unless_blank(sql, cells, storage)
    for old, new in storage.replacements:
        cells = sql.replace(cells, old, new)
    return sql.double(cells) if storage.form == "text" else cells


def _is_among(sql: Syntax, cells: Node, condition: Condition) -> Node:
    spelt = [each.strip(" ") for each in (*condition.values, *condition.storage.aliases)]
    # An accent may be a character of its own.
    values = [*spelt, *(normalize(form, each) for each in spelt for form in ("NFC", "NFD"))]
    text = sql.text(cells, max(map(len, values)))
    words = [each.casefold() for each in values if each.casefold() in TRUTH_WORDS]
    if all(each.casefold() in TRUTHS for each in condition.values):
        # SQLite and MariaDB store true as 1.
        words += [str(int(TRUTHS[each.casefold()])) for each in condition.values]
    # A column of floats may write the category 7 as 7.0, so numbers are also compared in the column's type.
    tests = (
        (text, [each for each in values if each.casefold() not in TRUTH_WORDS]),
        (exp.Lower(this=text), words),
        (cells, values if all(map(_DECIMAL.fullmatch, values)) else []),
    )
    return any_of(*(sql.among(left, texts) for left, texts in tests if texts))


def _minutes(sql: Syntax, text: Node) -> Node:
    """The minutes since midnight of text such as 17:05, 8:05:30 or 5:05 PM."""
    hour = sql.double(sql.replace(sql.substring(text, number(1), number(2)), ":", ""))
    start = case((sql.like(text, "_:%"), number(3)), otherwise=number(4))
    lower = exp.Lower(this=text)
    half = case(
        (sql.like(lower, "12:%am"), number(-12)),
        (all_of(sql.like(lower, "%pm"), negation(sql.like(text, "12:%"))), number(12)),
        otherwise=number(0),
    )
    hours = exp.Mul(this=number(60), expression=exp.Paren(this=exp.Add(this=hour, expression=half)))
    minute = sql.double(sql.substring(text, start, number(2)))
    return case((sql.like(text, "%:%"), exp.Add(this=hours, expression=minute)))


def _has(sql: Syntax, cells: Node, tag: str) -> Node:
    if sql.dialect == "postgres":
        cells = exp.Paren(
            this=exp.JSONBExtractScalar(this=call("TO_JSONB", cells), expression=sql.string("{}"))
        )
    elif sql.dialect not in _WITHOUT_ARRAYS:
        if sql.dialect == "duckdb":
            json = exp.TryCast(this=cells, to=exp.DataType.build("json"))
            texts = exp.DataType(
                this=exp.DataType.Type.ARRAY, expressions=[exp.DataType.build("text")], nested=True
            )
            cells = exp.Cast(this=json, to=texts)
        return exp.ArrayContains(this=cells, expression=sql.string(tag))
    elif sql.dialect in TSQL:
        cells = sql.text(cells)
    # REPLACE tells capitals apart, which LIKE doesn't everywhere.
    found = [compare(sql.replace(cells, text, ""), "<>", cells) for text in spellings(tag)]
    if WHOLE.fullmatch(tag):
        items = sql.replace(sql.replace(sql.replace(cells, " ", ""), "[", ","), "]", ",")
        found.append(sql.like(items, f"%,{tag},%"))
    return any_of(*found)


def _on_route(sql: Syntax, text: Node, routes: tuple[str, ...]) -> Node:
    if sql.dialect not in (STANDARD, "sqlite"):
        return sql.matches(text, route_pattern(routes))
    # SQLite has no regular expressions. DuckDB reads this too, and the others refuse it.
    query = call("INSTR", exp.DPipe(this=text, expression=sql.string("?")), sql.string("?"))
    path = sql.substring(text, number(1), exp.Sub(this=query, expression=number(1)))
    return any_of(*(_globs(sql, path, route.split("/")) for route in routes))


def _globs(sql: Syntax, path: Node, parts: list[str]) -> Node:
    def glob(pieces: list[str]) -> Node:
        return exp.Glob(this=path, expression=sql.string("/".join(pieces)))

    plain = ["*" if part == ID else re.sub(r"[*\[]", r"[\g<0>]", part) for part in parts]
    if ID not in parts:
        return glob(plain)
    ids = (
        any_of(*(glob([*plain[:at], form, *plain[at + 1 :]]) for form in ID_GLOBS))
        for at, part in enumerate(parts)
        if part == ID
    )
    # A star also matches slashes, so paths with more parts than the route are ruled out first.
    return all_of(negation(glob(["*"] * (len(parts) + 1))), *ids)
