"""`streamefs run`: the unattended service."""

import logging
import signal
import threading
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamefs.errors import InputError

if TYPE_CHECKING:
    from streamefs.service.state import News


def run(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.toml", help="The configuration file.")],
    once: Annotated[
        bool, typer.Option("--once", help="Take what is new, write the reports and exit.")
    ] = False,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 if there was any event.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Check the configuration, and start nothing.")
    ] = False,
    restart_source: Annotated[
        bool, typer.Option("--restart-source", help="Keep the monitors, and read the source from its start.")
    ] = False,
) -> None:
    """Watch a stream unattended, with alerts, reports and crash-safe state."""
    stop = _stop_on_signal()

    from streamefs.service import log, runner
    from streamefs.service.config import load

    settings = load(config)
    if check:
        print(f"{config} is valid.")
        return
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    changed = False

    def announce(news: "News") -> None:
        nonlocal changed
        changed |= bool(news.events)
        for line in news.lines():
            print(line, flush=True)

    try:
        runner.run(settings, once=once, restart_source=restart_source, stop=stop, announce=announce)
    except InputError:
        raise
    except Exception:
        # Python's own traceback would show secrets, and its exit code 1 would pass for a change.
        log.critical("%s", settings.secrets.hide(traceback.format_exc()))
        raise typer.Exit(3) from None
    if exit_code and changed:
        raise typer.Exit(1)


def _stop_on_signal() -> threading.Event:
    """The first signal asks for a clean stop. A second ends the process at once, which the state survives."""
    stop = threading.Event()

    def ask_to_stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    signal.signal(signal.SIGTERM, ask_to_stop)
    signal.signal(signal.SIGINT, ask_to_stop)
    return stop
