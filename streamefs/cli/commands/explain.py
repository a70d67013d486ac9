"""`streamefs explain`: the segments that account for a change in a number."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamefs.cli import options
from streamefs.cli.importing import lasting_objects
from streamefs.cli.reading import with_read_options
from streamefs.cli.settings import with_settings, without_ignored
from streamefs.data.files import ReadOptions
from streamefs.errors import InputError
from streamefs.settings import Settings


@with_read_options
@with_settings("explain")
def explain(
    before: Annotated[str, typer.Argument(help="The older records; or all of them, with --time.")],
    after: Annotated[str | None, typer.Argument(help="The newer records.", show_default=False)] = None,
    out: options.Out = None,
    as_json: options.Json = False,
    *,
    settings: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Find the segments that account for the change in a number, between two files or at a moment."""
    with lasting_objects():
        from streamefs.api import explaining
        from streamefs.cli.explanation import show_explanation
        from streamefs.cli.terminal import Terminal

    own = Settings.of("explain", **settings)
    if after is None and own.time is None:
        raise InputError("Give two files, BEFORE and AFTER, or one file and its --time column.")
    terminal, files = Terminal(), [before] if after is None else [before, after]
    # The reader refuses to ignore a column that its file lacks, and only one of two files may have it.
    read_with, left = (own, own.replace(ignore=())) if after is None else (own.replace(ignore=()), own)
    old, *new = terminal.read(files, without_ignored(read_with, reading))
    found = explaining.explain(old, new[0] if new else None, **left.given("explain"))
    title = " against ".join(Path(file).name for file in files)
    show_explanation(terminal, found, f"{own.first_target} in {title}", as_json, out)
