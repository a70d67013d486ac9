"""`streamefs compare`: the patterns that tell two tables apart."""

from pathlib import Path
from typing import Annotated

import typer

from streamefs.cli import options
from streamefs.cli.importing import lasting_objects
from streamefs.cli.reading import with_read_options
from streamefs.data.files import ReadOptions


@with_read_options
def compare(
    before: Annotated[str, typer.Argument(help="The older records.")],
    after: Annotated[str, typer.Argument(help="The newer records.")],
    classes: Annotated[
        list[str] | None,
        options.option("--class", metavar="SIDE", help="Only the patterns of before, or of after."),
    ] = None,
    ignore: options.Ignore = None,
    out: options.Out = None,
    as_json: options.Json = False,
    algorithm: options.Algorithms = None,
    settings: options.Settings = None,
    params: options.Params = None,
    seed: options.Seed = None,
    *,
    reading: ReadOptions,
) -> None:
    """Find the patterns that are much more common in one file than in the other."""
    with lasting_objects():
        from streamefs.api import mining
        from streamefs.cli.terminal import Terminal

    terminal, search = Terminal(), options.SearchOptions.of(None, classes, algorithm, settings, params, seed)
    name, parameters = search.single()
    old, new = terminal.read([before, after], reading)
    found = mining.compare(
        old, new, classes, name, ignore=ignore or (), settings=parameters, seed=search.seed
    )
    terminal.rule_set(found, f"{Path(before).name} against {Path(after).name}", as_json, out)
