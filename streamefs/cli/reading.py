"""The options of every command that reads a file."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from streamefs.cli.options import option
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


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reading options to a command, which gets them as its parameter `reading: ReadOptions`."""
    added = inspect.signature(_read_options).parameters
    own = inspect.signature(command, eval_str=True).parameters
    parameters = [*(parameter for name, parameter in own.items() if name != "reading"), *added.values()]

    @functools.wraps(command)
    def with_options(**values: Any) -> None:
        reading = _read_options(**{name: values.pop(name) for name in added})
        command(**values, reading=reading)

    # typer builds a command from these two.
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options
