"""The command line. Each module in `commands` holds the command of its name."""

import atexit
import gc
import importlib
import io
import pkgutil
import sys

import typer

from streamefs.cli import commands
from streamefs.errors import InputError

_OBJECTS_BETWEEN_COLLECTIONS = 10_000

app = typer.Typer(
    help="Find the segments of a stream that behave unusually, and hear when that changes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def _root() -> None:
    pass


for _module in pkgutil.iter_modules(commands.__path__):
    app.command()(getattr(importlib.import_module(f"{commands.__name__}.{_module.name}"), _module.name))


def main() -> None:
    """Run a command; bad input exits 2 with its cause and no traceback."""
    # The libraries make many objects that live to the end. Searching those for garbage, while they load
    # and again at exit, would take much of a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        # Rules have signs such as ≥, which the encoding that Windows gives a redirected stream lacks.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
