"""`streamefs init`: a first configuration for the service."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from streamefs.cli.reading import with_read_options
from streamefs.cli.settings import with_settings
from streamefs.data.files import ReadOptions
from streamefs.errors import InputError


@with_read_options
@with_settings("monitor", only=("target", "classes", "time", "by"))
def init(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The records to watch.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path("streamefs.toml"),
    *,
    settings: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Look at a file, and write a commented configuration for `streamefs run`."""
    from streamefs.service.proposal import propose
    from streamefs.service.schema import schema_text
    from streamefs.service.template import SCHEMA, as_toml

    target, classes, time, by = map(settings.get, ("target", "classes", "time", "by"))
    if out.exists():
        raise InputError(f"{out} exists already. Move it away, or name another file with --out.")
    if not file.is_file():
        raise InputError(
            f"There is no file {file}. Name one file of records, which the service can read again."
        )
    proposal = propose(
        file,
        replace(reading, time=time),
        target or (),
        classes or (),
        by,
        lambda text: typer.echo(text, err=True),
    )
    text = as_toml(proposal, file, reading, by, out)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text, encoding="utf-8")
    (out.parent / SCHEMA).write_text(schema_text(), encoding="utf-8")
    watched = "the volume of each segment" if proposal.target is None else repr(proposal.target)
    guess = "" if target else " (a guess: change target if it is wrong)"
    unit = "" if proposal.time else " records"
    typer.echo(
        f"Wrote {out}. It watches {watched}{guess} every {proposal.every}{unit}, over {proposal.window}."
    )
    typer.echo(f"Next: streamefs run {shlex.quote(str(out))} --once")
