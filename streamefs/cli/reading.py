"""The options of every command that reads a file, or a database in its place."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from streamefs.cli.options import option, with_parameters
from streamefs.data.files import ReadOptions
from streamefs.database.source import Database, is_address
from streamefs.errors import InputError


def _option(*flags: str, help: str, metavar: str | None = None) -> Any:
    return option(*flags, help=help, metavar=metavar, panel="Reading")


def _read_options(
    *,
    kind: Annotated[
        list[str] | None,
        _option(metavar="NAME=KIND", help="A column's kind: numeric, category, time or ignored. Repeatable."),
    ] = None,
    missing: Annotated[
        list[str] | None,
        _option(metavar="VALUE", help="A value that means missing, as -200 or NAME=-200. Repeatable."),
    ] = None,
    names: Annotated[
        str | None, _option(metavar="A,B,C", help="The columns' names, for a file without a header.")
    ] = None,
    header: Annotated[
        bool | None, _option("--header/--no-header", help="Whether the first row names the columns.")
    ] = None,
    day_first: Annotated[
        bool | None, _option("--day-first/--month-first", help="How to read a date such as 01/02/2024.")
    ] = None,
    time_unit: Annotated[
        str | None,
        _option(metavar="UNIT", help="What numeric times count: s, ms, us, ns, or a sheet's days."),
    ] = None,
    separator: Annotated[
        str | None, _option(metavar="MARK", help='The mark between cells, "tab" or "space".')
    ] = None,
    decimal: Annotated[str | None, _option(metavar="MARK", help='The decimal mark, "." or ",".')] = None,
    encoding: Annotated[
        str | None, _option(metavar="NAME", help="The encoding, if not UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    sheet: Annotated[
        str | None, _option(metavar="NAME", help="A workbook's sheet, by name or number.")
    ] = None,
    input_format: Annotated[
        str | None,
        _option(metavar="NAME", help="csv, jsonl, parquet, excel, arff, access (a log) or logfmt."),
    ] = None,
) -> ReadOptions:
    kinds = {}
    for pair in kind or ():
        name, equals, value = pair.rpartition("=")
        if not equals:
            raise InputError(f'--kind takes NAME=KIND, as in --kind zip=category, not "{pair}".')
        kinds[name] = value
    return ReadOptions(
        format=input_format,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        header=header,
        names=names or (),
        kinds=kinds,
        missing=missing or (),
        dayfirst=day_first,
        time_unit=time_unit,
        sheet=sheet,
    )


#: Adds the reading options to a command, which gets them as its parameter `reading: ReadOptions`.
with_read_options = with_parameters(
    "reading", [*inspect.signature(_read_options).parameters.values()], _read_options
)


@dataclass(frozen=True, kw_only=True)
class DatabaseOptions:
    table: Annotated[
        str | None,
        _option(metavar="NAME", help="The table, if FILE is a database, as duckdb:///shop.duckdb."),
    ] = None
    query: Annotated[str | None, _option(metavar="SQL", help="A SELECT, in place of --table.")] = None

    def sources(self, names: Sequence[str]) -> list[str | Database]:
        """The files, and for each address its table or query."""
        if (self.table or self.query) and not any(map(is_address, names)):
            raise InputError(
                "--table and --query need a database's address in place of FILE, such as sqlite:///shop.db, "
                "duckdb:///shop.duckdb or postgresql://user@host/shop."
            )
        return [Database(name, self.table, self.query) if is_address(name) else name for name in names]


#: Adds --table and --query to a command, which gets them as its parameter `database: DatabaseOptions`.
with_database_options = with_parameters(
    "database", [*inspect.signature(DatabaseOptions).parameters.values()], DatabaseOptions
)


def title_of(source: str | Database) -> str:
    """An input's name in a title, where a database's address would show its password."""
    if isinstance(source, Database):
        return source.name
    return "standard input" if source == "-" else Path(source).name
