"""`streamefs maintenance`: a time in which nobody is paged."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from streamefs.cli import options
from streamefs.cli.options import option
from streamefs.errors import InputError


def maintenance(
    config: options.Config,
    length: Annotated[str | None, option("--for", metavar="DURATION", help="How long, such as 2h.")] = None,
    start: Annotated[str | None, option("--from", metavar="TIME", help="Its start; now by default.")] = None,
    end: Annotated[str | None, option("--until", metavar="TIME", help="Its end, in place of --for.")] = None,
    segment: Annotated[
        str | None, option(metavar="RULE", help='Only for such records, as "region is eu".')
    ] = None,
    name: Annotated[str, option(metavar="NAME", help="What the charts call it.")] = "maintenance",
    monitor: options.OneMonitor = None,
) -> None:
    """Tell a service to page nobody for a while, unless an incident is still open at the end."""
    from streamefs.api.monitor import Monitor
    from streamefs.cli.asking import ask, check_columns
    from streamefs.data.durations import Span
    from streamefs.data.times import moment
    from streamefs.service.config import load_monitors

    if (length is None) == (end is None):
        raise InputError("Say how long the maintenance lasts, with either --for 2h or --until TIME.")
    state, parameters = load_monitors(config)
    first = moment(start) if start else datetime.now(UTC)
    last = moment(end) if end else first + timedelta(microseconds=Span.duration(length, "--for").size)
    monitors = {each: Monitor(**given) for each, given in parameters.items()}
    if segment:
        check_columns(segment, state, [monitor] if monitor else list(monitors))
    request = {"action": "maintenance", "monitor": monitor, "name": name, "segment": segment}
    ask(state, monitors, request | {"start": first, "end": last})
