"""`streamefs explain`: the segments that account for a change in a number."""

from pathlib import Path
from typing import Annotated

import typer

from streamefs.cli import options
from streamefs.cli.importing import lasting_objects
from streamefs.cli.options import option
from streamefs.cli.reading import with_read_options
from streamefs.data.files import ReadOptions
from streamefs.errors import InputError


@with_read_options
def explain(
    before: Annotated[str, typer.Argument(help="The older records; or all of them, with --time.")],
    after: Annotated[str | None, typer.Argument(help="The newer records.", show_default=False)] = None,
    target: options.TargetName = None,
    classes: Annotated[
        list[str] | None, option("--class", metavar="CLASS", help="The class whose rate moved. Repeatable.")
    ] = None,
    time: options.Time = None,
    at: Annotated[
        str | None,
        option(metavar="TIME", help="Where after starts in one file; by default, the largest change."),
    ] = None,
    until: Annotated[str | None, option(metavar="TIME", help="Leave out the records from then on.")] = None,
    weight: options.Weight = None,
    entity: options.Entity = None,
    ignore: options.Ignore = None,
    out: options.Out = None,
    as_json: options.Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Find the segments that account for the change in a number, between two files or at a moment."""
    with lasting_objects():
        from streamefs.api import explaining
        from streamefs.cli.explanation import show_explanation
        from streamefs.cli.terminal import Terminal

    if target is None:
        raise InputError(
            "Name the number to explain with --target. `streamefs inspect FILE` lists the columns."
        )
    if after is None and time is None:
        raise InputError("Give two files, BEFORE and AFTER, or one file and its --time column.")
    terminal, files = Terminal(), [before] if after is None else [before, after]
    old, *new = terminal.read(files, options.ignoring(reading, ignore, time))
    found = explaining.explain(
        old,
        new[0] if new else None,
        target,
        classes,
        time=time,
        at=at,
        until=until,
        weight=weight,
        entity=entity,
    )
    title = " against ".join(Path(file).name for file in files)
    show_explanation(terminal, found, f"{target} in {title}", as_json, out)
