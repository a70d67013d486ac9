"""Conditions as SQL: in a form that most databases read alike, or for one database by name."""

import re
from collections.abc import Sequence
from functools import cache

from streamefs.errors import InputError, suggestion
from streamefs.features.clocks import first_minute, show_clock
from streamefs.features.routes import ID, ID_GLOBS, route_pattern
from streamefs.features.tags import spellings
from streamefs.fuzzy import show
from streamefs.rules.condition import Condition
from streamefs.rules.queries import TRUTHS, WHOLE, in_ranges

#: MySQL, BigQuery and Spark take "name" for a string and a backslash for an escape, and would silently select
#: other records. This clause is a syntax error for them, and true in all other databases.
_GUARD = '"abs"(1) = 1 /* standard SQL */'
_SPELLINGS = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "sqlserver": "tsql"}
#: These keep a list as JSON text, not as an array.
_WITHOUT_ARRAYS = ("", "sqlite", "mysql", "tsql", "oracle")
#: Keywords of SQLite, and names that some databases take for a function, which sqlglot's lists lack.
_KEYWORDS = (
    "autoincrement commit escape nothing transaction sysdate rownum level uid current_schema current_role"
)


def to_sql(conditions: Sequence[Condition], dialect: str | None = None) -> str:
    """A `WHERE` clause. Without a `dialect`, a database either reads it rightly or refuses it."""
    dialect = _dialect(dialect) if dialect else ""
    clause = standard_sql(conditions, dialect)
    if not dialect:
        return portable(clause)
    if dialect == "sqlite":
        return clause
    from sqlglot import exp, parse_one

    tree = parse_one(clause, read="postgres")
    for match in list(tree.find_all(exp.RegexpLike)) if dialect == "mysql" else ():
        # MariaDB has only the operator, and both ignore letter case unless told.
        pattern = exp.Literal.string(f"(?-i){match.expression.this}")
        match.replace(exp.var(f"{match.this.sql(dialect, identify=True)} REGEXP {pattern.sql(dialect)}"))
    # These two read a bare name in capitals, as their tables usually have it.
    return tree.sql(dialect, identify=dialect not in ("snowflake", "oracle"))


def standard_sql(conditions: Sequence[Condition], dialect: str = "") -> str:
    """The conditions as a part of a longer clause, before it is made `portable` or translated."""
    return " AND ".join(_sql(condition, dialect) for condition in conditions) or "1 = 1"


def portable(clause: str) -> str:
    """Standard SQL, made to fail in the databases that would misread it."""
    misread = "\\" in clause or '"' in re.sub("'[^']*'", "", clause)
    return f"{_GUARD} AND {clause}" if misread else clause


def identifier(name: str) -> str:
    """A column's name, in double quotes only if it needs them."""
    plain = re.fullmatch("[a-z][a-z0-9_]*", name) and name not in _keywords()
    return name if plain else '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@cache
def _keywords() -> frozenset[str]:
    from sqlglot import Dialect

    lists = (
        Dialect.get_or_raise(name).generator_class.RESERVED_KEYWORDS
        for name in ("mysql", "redshift", "duckdb")
    )
    return frozenset(_KEYWORDS.split()).union(*lists)


def _dialect(name: str) -> str:
    from sqlglot import Dialects

    known, wanted = [each.value for each in Dialects if each.value], name.strip().lower()
    if (wanted := _SPELLINGS.get(wanted, wanted)) not in known:
        raise InputError(f'No SQL dialect "{name}". {suggestion(name, known)}')
    return wanted


def _sql(condition: Condition, dialect: str) -> str:
    storage, kind = condition.storage, condition.derived and condition.derived.kind
    cells = identifier(condition.source)
    if storage.blanks:
        cells = f"CASE WHEN {cells} NOT IN ({', '.join(map(literal, storage.blanks))}) THEN {cells} END"
    present = f"{cells} IS NOT NULL"
    if not condition.ranges and not condition.values:
        return present if condition.negated else f"{cells} IS NULL"
    # MySQL casts to no other type of text.
    as_text = f"CAST({cells} AS {'TEXT' if dialect else 'CHAR(20)'})"
    if kind == "clock" and storage.form == "padded" and dialect in ("", "sqlite"):
        return in_ranges(condition, cells, present, lambda x: literal(show_clock(x)), "AND", "OR")
    if kind == "clock":
        return in_ranges(
            condition, _minutes(f"TRIM({as_text})"), present, lambda x: str(first_minute(x)), "AND", "OR"
        )
    if storage.form == "text":
        for old, new in storage.replacements:
            cells = f"REPLACE({cells}, {literal(old)}, {literal(new)})"
        cells = f"CAST({cells} AS DOUBLE PRECISION)"
    if condition.ranges:
        return in_ranges(condition, cells, present, show, "AND", "OR")
    if condition.tag is not None or kind == "route":
        met = (
            _has(cells, condition.tag, dialect)
            if condition.tag is not None
            else _on_route(cells, condition.values, dialect)
        )
        return f"NOT ({met})" if condition.excludes else f"({met})"
    values = [*condition.listed, *storage.aliases]
    if kind != "set" and all(value.casefold() in TRUTHS for value in condition.values):
        # As text, since SQLite and MySQL store true as 1, and MySQL takes any word for the number 0.
        cells, words = f"LOWER(TRIM({as_text}))", sorted({value.casefold() for value in condition.values})
        values = [*words, *(str(int(TRUTHS[word])) for word in words)]
    listed = ", ".join(
        value if kind == "set" and WHOLE.fullmatch(value) else literal(value) for value in values
    )
    return f"{cells} {'NOT IN' if condition.negated else 'IN'} ({listed})"


def _minutes(text: str) -> str:
    """The minutes since midnight of text such as 17:05, 8:05:30 or 5:05 PM."""
    hour = f"CAST(REPLACE(SUBSTR({text}, 1, 2), ':', '') AS DECIMAL)"
    minute = f"CAST(SUBSTR({text}, CASE WHEN {text} LIKE '_:%' THEN 3 ELSE 4 END, 2) AS DECIMAL)"
    half = (
        f"CASE WHEN LOWER({text}) LIKE '12:%am' THEN -12 "
        f"WHEN LOWER({text}) LIKE '%pm' AND {text} NOT LIKE '12:%' THEN 12 ELSE 0 END"
    )
    return f"CASE WHEN {text} LIKE '%:%' THEN 60 * ({hour} + {half}) + {minute} END"


def _has(cells: str, tag: str, dialect: str) -> str:
    if dialect == "postgres":
        cells = f"(TO_JSONB({cells}) #>> '{{}}')"
    elif dialect == "duckdb":
        return f"ARRAY_CONTAINS(CAST(CAST({cells} AS JSON) AS TEXT[]), {literal(tag)})"
    elif dialect not in _WITHOUT_ARRAYS:
        return f"ARRAY_CONTAINS({cells}, {literal(tag)})"
    # REPLACE tells capitals apart, which LIKE doesn't everywhere.
    found = [f"REPLACE({cells}, {literal(text)}, '') <> {cells}" for text in spellings(tag)]
    if WHOLE.fullmatch(tag):
        found.append(f"REPLACE(REPLACE(REPLACE({cells}, ' ', ''), '[', ','), ']', ',') LIKE '%,{tag},%'")
    return " OR ".join(found)


def _on_route(cells: str, routes: tuple[str, ...], dialect: str) -> str:
    if dialect not in ("", "sqlite"):
        return f"{cells} ~ {literal(route_pattern(routes))}"
    # SQLite has no regular expressions. DuckDB reads this too, and the others refuse it.
    path = f"SUBSTR({cells}, 1, INSTR({cells} || '?', '?') - 1)"
    return " OR ".join(f"({_globs(path, route.split('/'))})" for route in routes)


def _globs(path: str, parts: list[str]) -> str:
    if ID not in parts:
        return f"{path} = {literal('/'.join(parts))}"
    plain = ["*" if part == ID else re.sub(r"[*\[]", r"[\g<0>]", part) for part in parts]
    # A star also matches slashes, so paths with more parts than the route are ruled out first.
    tests = [f"NOT ({path} GLOB '{'*/' * len(parts)}*')"]
    for at in (at for at, part in enumerate(parts) if part == ID):
        forms = ("/".join([*plain[:at], form, *plain[at + 1 :]]) for form in ID_GLOBS)
        tests.append("(" + " OR ".join(f"{path} GLOB {literal(form)}" for form in forms) + ")")
    return " AND ".join(tests)
