"""Conditions as a pandas query and as SQL, which select exactly the covered records."""

import keyword
import math
from collections.abc import Sequence

from streamefs.data.spelling import number
from streamefs.fuzzy import show
from streamefs.rules.condition import Condition

_TRUTHS = {"true": True, "false": False}


def to_query(conditions: Sequence[Condition]) -> str:
    """For `DataFrame.query`."""
    return " and ".join(_query(condition) for condition in conditions) or "index == index"


def to_sql(conditions: Sequence[Condition]) -> str:
    """A `WHERE` clause in standard SQL."""
    return " AND ".join(_sql(condition) for condition in conditions) or "1 = 1"


def _query(condition: Condition) -> str:
    name = condition.column
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        name = "`" + name.replace("`", "``") + "`"
    if condition.ranges:
        return _ranges(condition, name, "and", "or", f"{name}.notna()")
    if not condition.values:
        return f"{name}.notna()" if condition.negated else f"{name}.isna()"
    # pandas may hold the categories true and 7 as text or not, so both forms are listed.
    literals = [repr(value).replace("\\\\", "\\x5c").replace("`", "\\x60") for value in condition.values]
    for value in condition.values:
        read = _TRUTHS.get(value.casefold(), number(value))
        if read is not None and math.isfinite(read):
            literals.append(str(read) if isinstance(read, bool) else value if value.isdigit() else show(read))
    listed = f"[{', '.join(literals)}]"
    return f"{name} not in {listed} and {name}.notna()" if condition.negated else f"{name} in {listed}"


def _sql(condition: Condition) -> str:
    name = '"' + condition.column.replace('"', '""') + '"'
    if condition.ranges:
        return _ranges(condition, name, "AND", "OR", f"{name} IS NOT NULL")
    if not condition.values:
        return f"{name} IS NOT NULL" if condition.negated else f"{name} IS NULL"
    values = list(condition.values)
    if len(values) == 1 and values[0].casefold() in _TRUTHS:
        # SQLite and MySQL store booleans as 1 and 0.
        values.append(str(int(_TRUTHS[values[0].casefold()])))
    listed = ", ".join("'" + value.replace("'", "''") + "'" for value in values)
    return f"{name} {'NOT IN' if condition.negated else 'IN'} ({listed})"


def _ranges(condition: Condition, name: str, both: str, either: str, present: str) -> str:
    parts = []
    for low, high in condition.ranges:
        limits = [f"{name} {sign} {show(x)}" for sign, x in ((">=", low), ("<", high)) if x is not None]
        parts.append(f" {both} ".join(limits) or present)
    return parts[0] if len(parts) == 1 else "(" + f" {either} ".join(f"({part})" for part in parts) + ")"
