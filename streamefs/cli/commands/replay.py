"""`streamefs replay`: a monitor over stored records."""

from pathlib import Path
from typing import Annotated, Any

from streamefs.cli import options
from streamefs.cli.importing import lasting_objects
from streamefs.cli.options import option
from streamefs.cli.reading import with_read_options
from streamefs.cli.settings import with_settings
from streamefs.data.files import ReadOptions


@with_read_options
@with_settings("monitor")
def replay(
    files: options.Files,
    out: options.Out = None,
    jsonl: Annotated[bool, option("--jsonl", help="Print each snapshot as a line of JSON.")] = False,
    warm_up: Annotated[
        list[str] | None, option(metavar="FILE", help="Earlier records to learn from, without events.")
    ] = None,
    *,
    settings: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Run a monitor over stored records, and show each change as it comes."""
    with lasting_objects():
        from streamefs.api.monitor import Monitor
        from streamefs.cli.playback import play
        from streamefs.cli.terminal import Terminal

    terminal, monitor = Terminal(), Monitor(**settings)
    if warm_up:
        monitor.warm_up(warm_up, reading=reading)
    name = "standard input" if files[0] == "-" else Path(files[0]).name
    play(
        monitor,
        files,
        reading,
        terminal,
        f"{', '.join(settings.get('target') or ()) or 'Changes'} in {name}",
        out,
        jsonl,
    )
