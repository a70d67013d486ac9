"""`streamefs compare`: the patterns that tell two tables apart."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamefs.cli import options
from streamefs.cli.importing import lasting_objects
from streamefs.cli.reading import with_read_options
from streamefs.cli.settings import with_settings
from streamefs.data.files import ReadOptions


@with_read_options
@with_settings("compare")
def compare(
    before: Annotated[str, typer.Argument(help="The older records.")],
    after: Annotated[str, typer.Argument(help="The newer records.")],
    out: options.Out = None,
    as_json: options.Json = False,
    *,
    settings: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Find the patterns that are much more common in one file than in the other."""
    with lasting_objects():
        from streamefs.api import mining
        from streamefs.cli.terminal import Terminal

    terminal = Terminal()
    old, new = terminal.read([before, after], reading)
    found = mining.compare(old, new, **settings)
    terminal.rule_set(found, f"{Path(before).name} against {Path(after).name}", as_json, out)
