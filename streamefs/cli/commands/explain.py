"""`streamefs explain`: the segments that account for a change in a number."""

import warnings
from typing import Annotated, Any

import typer

from streamefs.cli import options
from streamefs.cli.importing import lasting_objects
from streamefs.cli.reading import DatabaseOptions, title_of, with_database_options, with_read_options
from streamefs.cli.settings import with_settings, without_ignored
from streamefs.data.files import ReadOptions
from streamefs.database.source import Database
from streamefs.errors import InputError
from streamefs.settings import Settings


@with_read_options
@with_database_options
@with_settings("explain")
def explain(
    before: Annotated[str, typer.Argument(help="The older records; or all of them, with --time.")],
    after: Annotated[str | None, typer.Argument(help="The newer records.", show_default=False)] = None,
    out: options.Out = None,
    as_json: options.Json = False,
    *,
    settings: dict[str, Any],
    reading: ReadOptions,
    database: DatabaseOptions,
) -> None:
    """Find the segments that account for the change in a number, between two files or at a moment."""
    with lasting_objects():
        from streamefs.api import explaining
        from streamefs.cli.explanation import show_explanation
        from streamefs.cli.terminal import Terminal

    own = Settings.of("explain", **settings)
    if after is None and own.time is None:
        raise InputError("Give two files, BEFORE and AFTER, or one file and its --time column.")
    terminal, sources = Terminal(), database.sources([before] if after is None else [before, after])
    if after is None and isinstance(sources[0], Database):
        from streamefs.api.explaining_sums import explain_database

        # The reader's warnings are among the notices too.
        with warnings.catch_warnings(action="ignore"):
            found = explain_database(sources[0], own, reading)
    else:
        # An ignored column is read if `where` may need it, or if only one of two files may have it.
        whole = own.replace(ignore=())
        read_with, left = (own, whole) if after is None and not own.where else (whole, own)
        old, *new = terminal.read(sources, without_ignored(read_with, reading))
        found = explaining.explain(old, new[0] if new else None, **left.given("explain"))
    title = " against ".join(map(title_of, sources))
    show_explanation(terminal, found, f"{own.first_target} in {title}", as_json, out)
