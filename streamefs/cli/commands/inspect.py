"""`streamefs inspect`: how a file is read."""

import json
from typing import Annotated, Any

import typer

from streamefs.cli import options
from streamefs.cli.reading import DatabaseOptions, with_database_options, with_read_options
from streamefs.cli.settings import with_settings, without_ignored
from streamefs.data.files import ReadOptions
from streamefs.settings import Settings


@with_read_options
@with_database_options
@with_settings("mine", only=("time", "ignore"))
def inspect(
    files: options.Files,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help='Show the classes of a column or of "delay > 15", or a metric such as "mean(x)".',
        ),
    ] = None,
    as_json: options.Json = False,
    *,
    settings: dict[str, Any],
    reading: ReadOptions,
    database: DatabaseOptions,
) -> None:
    """Show each column's kind and why, its values and labels, and the class balance."""
    from streamefs.api.inspection import inspect_file

    found = inspect_file(database.sources(files), without_ignored(Settings(**settings), reading), target)
    for notice in found["notices"]:
        typer.echo(notice, err=True)
    if as_json:
        typer.echo(json.dumps(found, allow_nan=False))
        return
    typer.echo(f"{found['records']:,} records, {len(found['columns']):,} columns\n")
    width = min(max(len(_printable(column["name"])) for column in found["columns"]), 28)
    for column in found["columns"]:
        head = f"{_printable(column['name']):<{width}}  {column['kind']:<8}  "
        typer.echo(head + f"\n{' ' * (width + 12)}".join(_details(column, found["records"])))
    if found["target"] is None:
        typer.echo("\nPass --target COLUMN to see the class balance.")
        return
    if "value" in found:
        value = "no value" if found["value"] is None else f"{found['value']:,.7g}"
        typer.echo(f"\nIn the whole file, {_printable(found['target'])}: {value}")
        return
    guess = "" if target else ", the likely target"
    typer.echo(f"\nClasses of {_printable(found['target'])}{guess}:")
    total, width = sum(found["classes"].values()), max(map(len, map(_printable, found["classes"])), default=0)
    for name, count in found["classes"].items():
        typer.echo(f"  {_printable(name):<{width}}  {count:>{len(f'{total:,}')},}  {_share(count, total):>6}")


def _details(column: dict[str, Any], records: int) -> list[str]:
    missing = f"; {_share(column['missing'], records)} missing" if column["missing"] else ""
    lines = [f"{column['why']}{missing}"]
    if "top" in column:
        top = ", ".join(
            f"{_printable(name)} {_share(count, records)}" for name, count in column["top"].items()
        )
        more = ", …" if column["categories"] > len(column["top"]) else ""
        lines.append(
            f"{column['categories']:,} {'value' if column['categories'] == 1 else 'values'}: {top}{more}"
        )
    elif "in_order" in column:
        lines.append(
            " to ".join(column["range"]) + (", in order" if column["in_order"] else ", not in order")
        )
    elif column.get("range"):
        infinite = f", and {column['infinite']:,} infinite" if column["infinite"] else ""
        lines.append(" to ".join(f"{value:.7g}" for value in column["range"]) + infinite)
        lines.append(" · ".join(f"{label['name']} {label['centre']:.5g}" for label in column["labels"]))
    if derived := column.get("derived"):
        lines.append(f"rules can use {', '.join(map(_printable, derived[:3]))}{', …' * (len(derived) > 3)}")
    return lines


def _share(count: int, total: int) -> str:
    share = count / total
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _printable(text: str) -> str:
    """Text from a file must not steer the terminal."""
    plain = "".join(letter if letter.isprintable() else " " for letter in text)
    return plain if len(plain) <= 40 else plain[:39] + "…"
