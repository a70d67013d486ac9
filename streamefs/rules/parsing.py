"""Rules as users write them: `hour >= 15 and carrier in (EV, MQ) -> late`."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

from streamefs.data.spelling import find_name, number
from streamefs.data.table import Categories, Numbers, Table
from streamefs.errors import InputError, suggestion
from streamefs.features import Derived, column_of
from streamefs.features.clocks import hours
from streamefs.features.recent import Recent
from streamefs.rules.condition import Condition
from streamefs.rules.rule import Rule

#: The id of a rule or an incident, by which it can be muted.
MUTED_ID = re.compile(r"[rpia]\d+")

_TOKEN = re.compile(
    r"""\s*(?:"([^"]*)"|'([^']*)'|`([^`]*)`|(->|→|>=|<=|==|!=|[<>=≥≤(),\[\]])|((?:(?!->)[^\s<>=!≥≤→(),\[\]])+))"""
)
_SIGNS = {"≥": ">=", "≤": "<=", "==": "=", "is": "=", "in": "=", "not": "!="}
_EXAMPLE = 'Write it like "hour >= 15 and carrier in (EV, MQ)", with quotes round unusual names.'
_LONGEST = 10_000

# A word's text, and whether it was quoted, which keeps it from being a keyword or a sign.
_Word = tuple[str, bool]


def parse_rule(text: str) -> Rule:
    """The rule, with crisp conditions. Its class is empty unless an arrow names one."""
    words, at = [], 0
    while at < len(text.rstrip()):
        token = _TOKEN.match(text, at)
        if token is None or len(text) > _LONGEST:
            raise InputError(f'Can\'t read the rule "{text[:200]}". {_EXAMPLE}')
        words.append((token.group(token.lastindex or 0), (token.lastindex or 0) <= 3))
        at = token.end()
    body, *outcome = _split(words, {"->", "→"})
    try:
        conditions = _merged(_condition(part) for part in _split(body, {"and"}))
    except ValueError as error:
        raise InputError(f'Can\'t read the rule "{text}": {error}. {_EXAMPLE}') from None
    return Rule(conditions, _joined(outcome[-1]) if outcome else "")


def _split(words: list[_Word], marks: set[str]) -> list[list[_Word]]:
    parts: list[list[_Word]] = [[]]
    for word in words:
        if _keyword(word) in marks:
            parts.append([])
        else:
            parts[-1].append(word)
    return parts


def _keyword(word: _Word) -> str:
    return "" if word[1] else word[0].casefold()


def _joined(words: list[_Word]) -> str:
    return " ".join(text for text, _ in words)


def _condition(words: list[_Word]) -> Condition:
    if [_keyword(word) for word in words[:2]] == ["route", "("] and (")", False) in words:
        end = words.index((")", False))
        words = [(Derived("route", _joined(words[2:end])).name, True), *words[end + 1 :]]
    if len(words) > 3 and words[1] == ("(", False) and (")", False) in words:
        end = words.index((")", False))
        if recent := Recent.parse(f"{_keyword(words[0])}({_joined(words[2:end]).replace(' ,', ',')})"):
            words = [(recent.name, True), *words[end + 1 :]]
    signs = {*_SIGNS, ">=", "<=", "<", ">", "=", "!="}
    if len(words) > 2 and _keyword(words[-2]) in ("has", "lacks") and signs.isdisjoint(map(_keyword, words)):
        return Condition.has(_joined(words[:-2]), words[-1][0], negated=_keyword(words[-2]) == "lacks")
    at = next((k for k, word in enumerate(words) if k and _keyword(word) in signs), 0)
    if not at:
        raise ValueError(f'"{_joined(words)}" compares nothing')
    column, sign, rest = _joined(words[:at]), _SIGNS.get(_keyword(words[at]), words[at][0]), words[at + 1 :]
    if rest and _keyword(rest[0]) in ("not", "in") and sign in ("=", "!="):
        sign, rest = "!=" if "not" in (_keyword(rest[0]), _keyword(words[at])) else "=", rest[1:]
    if [_keyword(word) for word in rest] == ["missing"] and sign == "=":
        return Condition.is_missing(column)
    if [_keyword(word) for word in rest] == ["present"] and sign == "=":
        return Condition.is_present(column)
    if [_keyword(word) for word in rest[1:3]] == ["to", "under"] and len(rest) == 4:
        ends = ([*words[:at], (mark, False), limit] for mark, limit in ((">=", rest[0]), ("<", rest[3])))
        return _merged(map(_condition, ends))[0]
    listed = _split([word for word in rest if _keyword(word) not in set("()[]")], {",", "or"})
    if not all(listed) or any(_keyword(word) in signs - {"in", "is", "not"} for word in rest):
        raise ValueError(f'"{_joined(words)}" needs one value or a list of them')
    values = [_joined(part) for part in listed]
    if sign in ("=", "!="):
        return Condition.among(column, values, negated=sign == "!=")
    if len(values) == 1 and not math.isnan(clock := hours(values[0])):
        # Times of day are whole minutes.
        start = (round(clock * 60) + (sign in (">", "<="))) / 60
        return Condition.interval(
            Derived("clock", column).name, (start, None) if sign[0] == ">" else (None, start)
        )
    limit = number(values[0])
    if limit is None or not math.isfinite(limit) or len(values) > 1:
        raise ValueError(f'"{_joined(rest)}" is not a number')
    # Ranges are closed on the left, so > and <= start just past the number.
    limit = _just_above(limit) if sign in (">", "<=") else limit
    return Condition.interval(column, (limit, None) if sign[0] == ">" else (None, limit))


def _just_above(value: float) -> float:
    """A number just above another, with few digits."""
    return max(
        float(f"{value + max(abs(value), 1) * 1e-9:.10g}"), float(f"{value + abs(value) * 1e-15:.17g}")
    )


def _merged(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """A lower and an upper limit on one column make one band."""
    merged: dict[str, Condition] = {}
    for condition in conditions:
        if (earlier := merged.get(condition.column)) is not None:
            if not (earlier.ranges and condition.ranges):
                raise ValueError(f'"{condition.column}" has two conditions')
            lows, highs = (
                [x for x in ends if x is not None]
                for ends in zip(*earlier.ranges, *condition.ranges, strict=True)
            )
            if lows and highs and max(lows) >= min(highs):
                raise ValueError(f'no value of "{condition.column}" meets both limits')
            condition = Condition.interval(
                condition.column, (max(lows, default=None), min(highs, default=None))
            )
        merged[condition.column] = condition
    return tuple(merged.values())


def bound(rule: Rule, table: Table) -> Rule:
    """A parsed rule with its columns and categories spelt as the table spells them."""
    conditions = []
    for condition in rule.conditions:
        name = _column_in(table, condition)
        if name is None:
            raise InputError(
                f'no column "{condition.source}". {suggestion(condition.source, _sources(table))}'
            )
        column = column_of(table, name)
        if isinstance(column, Categories) and condition.ranges:
            raise InputError(f'"{name}" holds categories, which have no order.')
        if isinstance(column, Numbers) and condition.values:
            conditions.append(_equal_to(name, condition))
        elif isinstance(column, Categories) and condition == Condition.is_present(condition.column):
            # A category of that name comes first, as in "attendance is present".
            spelt = find_name("present", column.names)
            conditions.append(Condition.among(name, [spelt]) if spelt else Condition.is_present(name))
        elif isinstance(column, Categories) and condition.values:
            values = (find_name(value, column.names) or value for value in condition.values)
            conditions.append(Condition.among(name, values, negated=condition.negated))
        else:
            conditions.append(replace(condition, column=name))
    return replace(rule, conditions=tuple(conditions))


def _sources(table: Table) -> dict[str, str]:
    """The user's columns, each with itself or else the first column that is derived from it."""
    derived = {each.source: name for name in reversed(table.columns) if (each := Derived.parse(name))}
    return derived | {name: name for name in table.columns if not Derived.parse(name)}


def _column_in(table: Table, condition: Condition) -> str | None:
    sources = _sources(table)
    if (source := find_name(condition.source, sources)) is None:
        return find_name(condition.column, table.columns)
    if condition.derived:
        return replace(condition.derived, source=source).name
    if condition.values and (as_set := Derived("set", source).name) in table.columns:
        return as_set
    return sources[source]


def _equal_to(name: str, condition: Condition) -> Condition:
    values = sorted(
        {x for value in condition.values if (x := number(value)) is not None and math.isfinite(x)}
    )
    if len(values) < len(condition.values):
        raise InputError(f'"{name}" holds numbers, and {" or ".join(condition.values)} is none.')
    edges: list[float | None] = [edge for value in values for edge in (value, _just_above(value))]
    edges = [None, *edges, None] if condition.negated else edges
    return Condition.interval(name, *zip(edges[::2], edges[1::2], strict=True))
