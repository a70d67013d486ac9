"""`streamefs mine`: rules from one table."""

from pathlib import Path
from typing import Annotated, Any

from streamefs.cli import options
from streamefs.cli.importing import lasting_objects
from streamefs.cli.options import option
from streamefs.cli.reading import with_read_options
from streamefs.cli.settings import reading_for, with_settings
from streamefs.data.files import ReadOptions
from streamefs.settings import Settings


@with_read_options
@with_settings("mine")
def mine(
    files: options.Files,
    test: Annotated[str | None, option(metavar="FILE", help="Count the rules on this file too.")] = None,
    out: options.Out = None,
    as_json: options.Json = False,
    *,
    settings: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Find the segments of a table in which a class is common, or a metric is high or low."""
    with lasting_objects():
        from streamefs.api import mining
        from streamefs.cli.terminal import Terminal

    terminal, reading = Terminal(), reading_for(Settings.of("mine", **settings), reading)
    frame, *tests = terminal.read([files, test] if test else [files], reading)
    with terminal.progress("Searching") as progress:
        found = mining.mine(frame, progress=progress, **settings)
    for later in tests:
        found = found.tested(later)
    terminal.rule_set(found, f"{found.target} in {Path(files[0]).name}", as_json, out)
