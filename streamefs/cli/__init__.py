"""The command line. Each module in `commands` holds the command of its name."""

import atexit
import gc
import importlib
import io
import os
import pkgutil
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from streamefs.cli import commands
from streamefs.errors import InputError, without_password

_OBJECTS_BETWEEN_COLLECTIONS = 10_000


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A usage error repeats what was typed, which may be a database's address."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            # Its class is click's or Typer's own, depending on Typer's version.
            if isinstance(message := getattr(error, "message", None), str):
                vars(error)["message"] = without_password(message)
            raise


app = typer.Typer(
    cls=_Commands,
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
    # The matrices are small, so the threads of BLAS would only take time to start and to wait for each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        # Rules have signs such as ≥, which the encoding that Windows gives a redirected stream lacks.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app()
    except (InputError, OSError) as error:
        print(without_password(f"Error: {error}"), file=sys.stderr)
        sys.exit(2)
