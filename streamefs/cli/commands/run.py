"""`streamefs run`: the unattended service."""

import gc
import logging
import signal
import threading
import traceback
from typing import TYPE_CHECKING, Annotated

import typer

from streamefs.cli import options
from streamefs.errors import InputError

if TYPE_CHECKING:
    from streamefs.service.config import Config
    from streamefs.service.state import News


def run(
    config: options.Config,
    once: Annotated[
        bool,
        typer.Option("--once", help="Take what is new, write the reports and exit: with 2 if a sink failed."),
    ] = False,
    flush: Annotated[
        bool, typer.Option("--flush", help="With --once: close the last step too, as its records are all in.")
    ] = False,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 if there was any event.")] = False,
    alerts_only: Annotated[
        bool, typer.Option("--alerts-only", help="As --exit-code, but only an alert counts.")
    ] = False,
    test_sinks: Annotated[
        bool, typer.Option("--test-sinks", help="Send a trial message to each sink, and start nothing.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Check the configuration, and start nothing.")
    ] = False,
    restart_source: Annotated[
        bool,
        typer.Option("--restart-source", help="Keep the monitors, and go on with a source that has changed."),
    ] = False,
) -> None:
    """Watch a stream unattended, with alerts, reports and crash-safe state."""
    stop = _stop_on_signal()

    from streamefs.service import log, runner
    from streamefs.service.config import load

    settings = load(config)
    if flush and not once:
        raise InputError("--flush needs --once. To close steps while the service runs, add a [close] table.")
    if test_sinks:
        _test_sinks(settings, stop)
        return
    if check:
        print(f"{config} is valid.")
        return
    # The libraries stay loaded, and searching them for garbage again and again slows a fast source.
    gc.freeze()
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    changed = False

    def announce(news: "News") -> None:
        nonlocal changed
        changed |= any(event["level"] == "alert" or not alerts_only for event in news.events)
        for line in news.lines():
            print(line, flush=True)

    try:
        runner.run(
            settings, once=once, flush=flush, restart_source=restart_source, stop=stop, announce=announce
        )
    except InputError:
        raise
    except Exception:
        # Python's own traceback would show secrets, and its exit code 1 would pass for a change.
        log.critical("%s", settings.secrets.hide(traceback.format_exc()))
        raise typer.Exit(3) from None
    if (exit_code or alerts_only) and changed:
        raise typer.Exit(1)


def _test_sinks(settings: "Config", stop: threading.Event) -> None:
    from streamefs.service.trial import try_sinks

    if not settings.routes:
        raise InputError("The configuration has no [[sinks]] to try.")
    failed = []
    for name, worked, outcome in try_sinks(settings, stop):
        print(f"{name}: {outcome}" if worked else f"{name}: FAILED: {outcome}", flush=True)
        if not worked:
            failed.append(name)
    if failed:
        raise InputError(f"The trial failed for: {', '.join(failed)}.")


def _stop_on_signal() -> threading.Event:
    """The first signal asks for a clean stop. A second ends the process at once, which the state survives."""
    stop = threading.Event()

    def ask_to_stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    signal.signal(signal.SIGTERM, ask_to_stop)
    signal.signal(signal.SIGINT, ask_to_stop)
    return stop
