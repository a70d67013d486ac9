"""Conditions as a pandas query, which selects exactly the covered records."""

import keyword
import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from streamefs.data.arithmetic import Term
from streamefs.data.spelling import BLANKS, number
from streamefs.features.clocks import show_clock
from streamefs.features.routes import route_pattern
from streamefs.features.tags import spellings
from streamefs.fuzzy import show
from streamefs.rules.condition import Condition
from streamefs.rules.storage import Storage
from streamefs.rules.where_tests import DIGITS, Among, Test

TRUTHS = {"true": True, "false": False}
WHOLE = re.compile(r"0|-?[1-9]\d{0,30}")
#: A monitor writes much the same clauses in every step, and for every key.
KEPT_CLAUSES = 2**14


def to_query(conditions: Sequence[Condition]) -> str:
    """For `DataFrame.query`."""
    return " and ".join(_query(condition, condition.storage) for condition in conditions) or "index == index"


@lru_cache
def where_query(tests: tuple[Test, ...]) -> str:
    return " and ".join(map(_passes, tests))


def _passes(test: Test) -> str:
    if isinstance(test, Condition):
        return _query(test, test.storage)
    if isinstance(test, Among):
        met = f"{_key(test.column)}.isin({_list([*test.keys, *map(show, test.numbers)])})"
        return f"not {met} and {_present(test.column)}" if test.negated else met
    sign = {"≥": ">=", "≤": "<=", "=": "=="}.get(test.sign, test.sign)
    if not test.reads_numbers:
        return " and ".join([*map(_present, test.columns), f"{_key(test.column)} {sign} {_key(test.other)}"])
    tests = [f"{_name(name)}.notna()" for name in test.columns]
    tests += [f"abs({_numbers(name)}) < inf" for name in test.columns if test.has_arithmetic]
    for fault in dict.fromkeys(fault for term in test.terms for fault in term.faults()):
        tests.append(f"not ({' and '.join(f'{_value(term)} {own} 0' for term, own in fault.tests)})")
    left, right, *_ = *map(_value, test.terms), test.value
    return " and ".join([*tests, f"{left} {sign} {right}"])


def _value(term: Term) -> str:
    # The least number above 0 makes 0 × log(0) be 0, and changes no other log.
    return term.written(_numbers, "log({} + 5e-324)")


def _numbers(column: str) -> str:
    return f"{_name(column)}.astype('float')"


def _present(column: str) -> str:
    blanks = _list(sorted(BLANKS))
    return f"not {_name(column)}.astype('string').fillna('').str.strip().isin({blanks})"


def _key(column: str) -> str:
    """A cell as `Among` spells its values."""
    text = f"{_name(column)}.astype('string').fillna('').str.strip().str.lower()"
    return f"{text}.replace({[*DIGITS]}, {[*DIGITS.values()]}).str.removesuffix('.0').astype('object')"


def _in_ranges(condition: Condition, name: str, present: str, limit: Callable[[float], str]) -> str:
    parts = []
    for low, high in condition.ranges:
        limits = [f"{name} {sign} {limit(x)}" for sign, x in ((">=", low), ("<", high)) if x is not None]
        parts.append(" and ".join(limits) or present)
    return parts[0] if len(parts) == 1 else "(" + " or ".join(f"({part})" for part in parts) + ")"


@lru_cache(maxsize=KEPT_CLAUSES)
def _query(condition: Condition, storage: Storage) -> str:
    """Conditions are equal whatever their storage, so the cache needs that as an argument of its own."""
    name = _name(condition.source)
    kind = condition.derived and condition.derived.kind
    cells = f"{name}.mask({name}.isin({_list(storage.blanks)}))" if storage.blanks else name
    present = f"{cells}.notna()"
    if not condition.ranges and not condition.values:
        return present if condition.negated else f"{cells}.isna()"
    if kind == "clock":
        text = f"{cells}.astype('string')"
        if storage.form != "padded":
            text += ".astype('object').astype('datetime64[s]').dt.strftime('%H:%M')"
        return _in_ranges(condition, text, present, lambda x: repr(show_clock(x)))
    if storage.form == "text":
        changes = "".join(f".str.replace({_text(old)}, {_text(new)})" for old, new in storage.replacements)
        cells += f".astype('string'){changes}.astype('float')" if changes else ".astype('float')"
    elif storage.form == "duration":
        cells += ".dt.total_seconds()"
    if condition.ranges:
        return _in_ranges(condition, cells, present, show)
    if condition.tag is not None:
        forms = [*spellings(condition.tag), *filter(WHOLE.fullmatch, [condition.tag])]
        pattern = rf"[\[({{,\s](?:{'|'.join(map(re.escape, forms))})[\])}},\s]"
        met = f"{cells}.astype('string').str.contains({_text(pattern)}, na=False)"
    elif kind == "route":
        met = f"{cells}.astype('string').str.match({_text(route_pattern(condition.values))}, na=False)"
    elif storage.form == "objects":
        met = f"{cells}.astype('category').map('{{}}'.format).isin({_literals(condition)})"
    elif cells == name:
        return (
            f"{name} not in {_literals(condition)} and {present}"
            if condition.excludes
            else f"{name} in {_literals(condition)}"
        )
    else:
        met = f"{cells}.isin({_literals(condition)})"
    return f"not {met} and {present}" if condition.excludes else met


def _name(name: str) -> str:
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain else "`" + name.replace("`", "``") + "`"


def _text(value: str) -> str:
    return repr(value).replace("\\\\", "\\x5c").replace("`", "\\x60")


def _list(texts: Sequence[str], *more: str) -> str:
    return f"[{', '.join([*map(_text, texts), *more])}]"


def _literals(condition: Condition) -> str:
    """pandas may hold the categories true and 7 as text or not, so both forms are listed."""
    typed = []
    for value in condition.listed:
        read = TRUTHS.get(value.casefold(), number(value))
        if WHOLE.fullmatch(value):
            typed.append(value)
        elif read is not None and math.isfinite(read):
            typed.append(str(read) if isinstance(read, bool) else show(read))
    is_set = condition.derived and condition.derived.kind == "set"
    return _list(() if is_set else (*condition.listed, *condition.storage.aliases), *typed)
