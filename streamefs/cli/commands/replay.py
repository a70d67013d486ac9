"""`streamefs replay`: a monitor over stored records."""

from pathlib import Path
from typing import Annotated, Any

from streamefs.cli import options
from streamefs.cli.importing import lasting_objects
from streamefs.cli.options import option
from streamefs.cli.reading import DatabaseOptions, title_of, with_database_options, with_read_options
from streamefs.cli.settings import with_settings
from streamefs.data.files import ReadOptions
from streamefs.errors import InputError


@with_read_options
@with_database_options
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
    database: DatabaseOptions,
) -> None:
    """Run a monitor over stored records, and show each change as it comes and how often it would page.

    Given a CONFIG.toml as FILE, it tries that service's monitors on its source, and sends nothing.
    """
    with lasting_objects():
        from streamefs.api.monitor import Monitor
        from streamefs.cli.playback import play, play_configuration
        from streamefs.cli.terminal import Terminal

    sources = database.sources([*files, *(warm_up or ())])
    if any(name.lower().endswith(".toml") for name in files):
        # The command line always names a miner, which is the default one unless the user chose another.
        unset = {"algorithm": ["efs"], "settings": {"efs": {}}}
        changes = {
            name: value for name, value in settings.items() if value not in (None, (), [], unset.get(name))
        }
        if len(files) > 1 or warm_up or reading != ReadOptions() or changes.keys() - {"sensitivity"}:
            raise InputError(
                "A configuration says what to read and to watch. Give it alone, or with --sensitivity, --out "
                "or --jsonl."
            )
        play_configuration(Path(files[0]), changes, Terminal(), out, jsonl)
        return
    terminal, monitor = Terminal(), Monitor(**settings)
    if warm_up:
        monitor.warm_up(sources[len(files) :], reading=reading)
    title = f"{', '.join(settings.get('target') or ()) or 'Changes'} in {title_of(sources[0])}"
    play(monitor, sources[: len(files)], reading, terminal, title, out, jsonl)
