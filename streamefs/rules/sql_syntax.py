"""The nodes of a SQL expression, and how each database spells names, text and types."""

import re
from dataclasses import dataclass
from functools import cache, reduce

from sqlglot import Dialect, Dialects, exp

from streamefs.errors import InputError, suggestion
from streamefs.fuzzy import show

Node = exp.Condition

#: What SQLite, DuckDB, PostgreSQL and MariaDB share.
STANDARD = ""
TSQL = ("tsql", "fabric")
SPARK = ("spark", "spark2", "databricks", "hive")

_SPELLINGS = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "sqlserver": "tsql"}
#: Keywords, and names that some databases take for a function, which some versions of sqlglot lack.
_KEYWORDS = (
    "autoincrement commit escape nothing raise transaction sysdate rownum level uid current_schema "
    "current_role delete_domain_id do_domain_ids ignore_domain_ids master_demote_to_replica "
    "master_demote_to_slave page_checksum parse_vcol_expr portion ref_system_id stats_auto_recalc "
    "stats_persistent stats_sample_pages anti asof at collation concurrently glob lambda pivot_longer "
    "pivot_wider positional qualify semi summarize tablesample unpack"
)
#: Standard SQL can only cast to text of a stated length. This leaves room for a value's padding.
_PADDING = 200
#: Types of text that tell letter case and accents apart, whatever the column's collation is.
_EXACT_TEXT = {
    "postgres": ("TEXT", '"C"'),
    "duckdb": ("TEXT", "C"),
    "mysql": ("CHAR CHARACTER SET utf8mb4", "utf8mb4_bin"),
    "oracle": ("VARCHAR2(4000)", ""),
    **dict.fromkeys(TSQL, ("NVARCHAR(MAX)", "Latin1_General_100_BIN2")),
}
#: A float holds every decimal of this many digits.
_EXACT_DIGITS = 15


@cache
def dialect_named(name: str | None) -> str:
    if not name:
        return STANDARD
    known, wanted = [each.value for each in Dialects if each.value], name.strip().lower()
    if (wanted := _SPELLINGS.get(wanted, wanted)) not in known:
        raise InputError(f'No SQL dialect "{name}". {suggestion(name, known)}')
    return wanted


@dataclass(frozen=True)
class Syntax:
    """Makes the nodes that differ between databases."""

    dialect: str

    def column(self, name: str) -> Node:
        # Snowflake and Oracle read a bare name in capitals, as their tables usually have it.
        bare = self.dialect in (STANDARD, "snowflake", "oracle") and _is_plain(name)
        return exp.Column(this=exp.Identifier(this=name, quoted=not bare))

    def string(self, text: str) -> Node:
        if self.dialect in TSQL:
            return exp.Var(this="N'" + text.replace("'", "''") + "'")  # type: ignore[return-value]
        if self.dialect in SPARK:
            # Up to version 4.0 Spark drops a doubled quote. It also fills in ${name}, even inside a string.
            escaped = re.sub(r"['\\]|(?<=\$)\{", r"\\\g<0>", text)
            return exp.Var(this=f"'{escaped}'")  # type: ignore[return-value]
        if self.dialect == STANDARD and "\\" in text:
            # MariaDB reads two backslashes as one, and the others as two. This makes them one in all.
            doubled, pair = (exp.Literal.string(each.replace("\\", "\\\\")) for each in (text, "\\"))
            return call("REPLACE", doubled, pair, self.substring(pair, number(1), number(1)))
        return exp.Literal.string(text)

    def text(self, cells: Node, longest: int = 0) -> Node:
        """Cells of any type as text without padding, to compare exactly with up to `longest` characters."""
        if self.dialect == STANDARD:
            # Only MySQL and MariaDB run what is in such a comment.
            length = _PADDING * (1 + round(longest / _PADDING))
            return call("TRIM", _cast(cells, f"CHAR({length}) /*! BINARY */"))
        kind, collation = _EXACT_TEXT.get(self.dialect, ("", ""))
        text: Node = _cast(cells, kind) if kind else exp.Cast(this=cells, to=exp.DataType.build("text"))
        return exp.Trim(
            this=exp.Collate(this=text, expression=exp.Var(this=collation)) if collation else text
        )

    def known_number(self, column: str) -> Node | None:
        """A column as a double, with null for NaN, if its type is known. Otherwise it is read by its text."""
        return None

    def double(self, cells: Node) -> Node:
        if self.dialect == STANDARD:
            return _cast(cells, "FLOAT8")
        return exp.Cast(this=cells, to=exp.DataType.build("double"))

    def substring(self, text: Node, start: Node, length: Node) -> Node:
        if self.dialect in (STANDARD, "sqlite"):
            return call("SUBSTR", text, start, length)
        return exp.Substring(this=text, start=start, length=length)

    def replace(self, text: Node, old: str, new: str) -> Node:
        return call("REPLACE", text, self.string(old), self.string(new))

    def among(self, cells: Node, texts: list[str]) -> Node:
        return exp.In(this=cells, expressions=[*map(self.string, dict.fromkeys(texts))])

    def like(self, text: Node, pattern: str) -> Node:
        return exp.Like(this=text, expression=self.string(pattern))

    def matches(self, text: Node, pattern: str) -> Node:
        if self.dialect == "mysql":  # MariaDB has no REGEXP_LIKE.
            return compare(call("REGEXP_INSTR", text, self.string(pattern)), ">", number(0))
        return exp.RegexpLike(this=text, expression=self.string(pattern))


_SIGNS = {">=": exp.GTE, ">": exp.GT, "<=": exp.LTE, "<": exp.LT, "=": exp.EQ, "<>": exp.NEQ}


def compare(left: Node, sign: str, right: Node) -> Node:
    node: Node = _SIGNS[sign](this=left, expression=right)
    return node


def number(value: float) -> Node:
    text = show(value)
    # DuckDB reads a number without an exponent as a decimal, and then rounds a long one to another float.
    is_long = len(text.replace(".", "").lstrip("-")) > _EXACT_DIGITS and "e" not in text
    return numeral(text + "e0" * is_long)


def numeral(digits: str) -> Node:
    return exp.Literal(this=digits, is_string=False)


def call(name: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=name, expressions=[*arguments])


def case(*branches: tuple[Node, Node], otherwise: Node | None = None) -> Node:
    return exp.Case(ifs=[exp.If(this=when, true=then) for when, then in branches], default=otherwise)


def is_null(cells: Node) -> Node:
    return exp.Is(this=cells, expression=exp.Null())


def negation(test: Node) -> Node:
    return exp.Not(this=test if isinstance(test, exp.Paren) else exp.Paren(this=test))


def all_of(*tests: Node) -> Node:
    return reduce(lambda left, right: exp.And(this=left, expression=right), tests)


def any_of(*tests: Node) -> Node:
    """In brackets, so that it can stand beside AND."""
    either = reduce(lambda left, right: exp.Or(this=left, expression=right), tests)
    return either if len(tests) == 1 else exp.Paren(this=either)


def _cast(cells: Node, kind: str) -> Node:
    """To a type that sqlglot must not respell."""
    return exp.Cast(this=cells, to=exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=kind))


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch("[a-z][a-z0-9_]*", name)) and name not in _keywords()


@cache
def _keywords() -> frozenset[str]:
    lists = (
        Dialect.get_or_raise(name).generator_class.RESERVED_KEYWORDS
        for name in ("mysql", "redshift", "duckdb")
    )
    return frozenset(_KEYWORDS.split()).union(*lists)
