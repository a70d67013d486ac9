"""`streamefs algorithms`: the miners and their parameters."""

import dataclasses
import json
import shutil
import textwrap
from inspect import cleandoc
from typing import Annotated, Any

import typer

from streamefs.cli import options


def algorithms(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Describe only these, and in full.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the algorithms, each with its parameters and their defaults."""
    from streamefs import miners

    described = {name: _described(name) for name in map(miners.algorithm_name, names or miners.MINERS)}
    if as_json:
        print(json.dumps({"format": 1, "algorithms": described}, allow_nan=False))
        return
    for name, about in described.items():
        typer.secho(name, bold=True)
        for paragraph in (
            [about["summary"], *about["description"].split("\n\n")] if names else [about["summary"]]
        ):
            typer.echo(_wrapped(paragraph, 2) + "\n" * bool(names))
        defaults = {f"{key}={_as_typed(each['default'])}": each for key, each in about["parameters"].items()}
        if not names:
            typer.secho(_wrapped(" ".join(defaults), 4), dim=True)
        for setting, each in defaults.items() if names else ():
            typer.secho(f"  {setting}", bold=True)
            typer.echo(_wrapped(f"{each['help']} Takes {each['allowed']}.", 6))
        typer.echo()
    if not names:
        typer.echo("`streamefs algorithms NAME` explains one. Change a parameter with --set NAME=VALUE.")


def _described(name: str) -> dict[str, Any]:
    from streamefs import miners
    from streamefs.miners.parameters import allowed

    miner: Any = miners.create(name)
    summary, _, description = cleandoc(miner.__doc__).partition("\n\n")
    defaults = miners.settings_of(miner)
    parameters = {
        field.name: {
            "default": defaults[field.name],
            "help": field.metadata["help"],
            "allowed": allowed(field),
        }
        for field in dataclasses.fields(miner)
    }
    return {"summary": summary, "description": description, "parameters": parameters}


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return ",".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _wrapped(text: str, indent: int) -> str:
    width, margin = min(shutil.get_terminal_size().columns, 110), " " * indent
    return textwrap.fill(text, width, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False)
