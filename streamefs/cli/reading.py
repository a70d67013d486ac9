"""The options of every command that reads a file."""

import inspect
from typing import Annotated, Any

from streamefs.cli.options import option, with_parameters
from streamefs.data.files import ReadOptions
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
