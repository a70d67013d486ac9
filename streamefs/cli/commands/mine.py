"""`streamefs mine`: rules from one table."""

from typing import Annotated, Any

from streamefs.cli import options
from streamefs.cli.importing import lasting_objects
from streamefs.cli.options import option
from streamefs.cli.reading import DatabaseOptions, title_of, with_database_options, with_read_options
from streamefs.cli.settings import reading_for, with_settings
from streamefs.data.files import ReadOptions
from streamefs.settings import Settings


@with_read_options
@with_database_options
@with_settings("mine")
def mine(
    files: options.Files,
    test: Annotated[str | None, option(metavar="FILE", help="Count the rules on this file too.")] = None,
    out: options.Out = None,
    as_json: options.Json = False,
    *,
    settings: dict[str, Any],
    reading: ReadOptions,
    database: DatabaseOptions,
) -> None:
    """Find the segments of a table in which a class is common, or a metric is high or low."""
    with lasting_objects():
        from streamefs.api import mining
        from streamefs.cli.terminal import Terminal

    terminal, reading = Terminal(), reading_for(Settings.of("mine", **settings), reading)
    sources = database.sources([*files, *filter(None, [test])])
    frame, *tests = terminal.read([sources[: len(files)], *sources[len(files) :]], reading)
    with terminal.progress("Searching") as progress:
        found = mining.mine(frame, progress=progress, **settings)
    for later in tests:
        found = found.tested(later)
    terminal.rule_set(found, f"{found.target} in {title_of(sources[0])}", as_json, out)
