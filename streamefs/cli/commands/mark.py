"""`streamefs mark`: a moment that alerts should name."""

from typing import Annotated

import typer

from streamefs.cli import options
from streamefs.cli.options import option


def mark(
    config: options.Config,
    name: Annotated[str, typer.Argument(metavar="NAME", help='Such as "release 1.3".')],
    at: Annotated[str | None, option(metavar="TIME", help="When it was; now by default.")] = None,
    monitor: options.OneMonitor = None,
) -> None:
    """Tell a service of a release or the like. An alert that starts soon after will name it."""
    from streamefs.api.monitor import Monitor
    from streamefs.cli.asking import ask
    from streamefs.data.times import moment
    from streamefs.service.config import load_monitors

    state, parameters = load_monitors(config)
    request = {"action": "mark", "monitor": monitor, "name": name} | ({"at": moment(at)} if at else {})
    ask(state, {each: Monitor(**given) for each, given in parameters.items()}, request)
