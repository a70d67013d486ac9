"""What `mark`, `maintenance` and `accept` share: a request is checked, and then left for the service."""

import re
from collections.abc import Mapping
from pathlib import Path

from streamefs.api.monitor import Monitor
from streamefs.arrays import Json
from streamefs.cli.terminal import Terminal, plain
from streamefs.data.spelling import match_name
from streamefs.rules.parsing import parse_rule
from streamefs.service import read_status, requests
from streamefs.service.monitors import stored_monitors


def check_columns(segment: str, state: Path, monitors: list[str]) -> None:
    """Refuse a segment of a column that the monitors have not seen, if they have seen any."""
    conditions, known = parse_rule(segment).conditions, set()
    for monitor in stored_monitors(state, monitors).values():
        names = {*monitor.supports().query("kind == 'label'")["column"], monitor.settings["by"] or ""}
        # A derived column, such as route(path), stands for its source too.
        known |= {part for name in names for part in (name, *re.findall(r"\(([^(),]+)", name)) if part}
    for condition in conditions if known else ():
        match_name(condition.source, sorted(known), where="the records that are watched")


def ask(state: Path, monitors: Mapping[str, Monitor], request: Json) -> None:
    """The request is tried on the `monitors` first, which are the service's or like them."""
    parsed = requests.parse(request)
    if monitors:
        parsed.apply(monitors)
    requests.submit(state, parsed.model_dump())
    terminal = Terminal()
    terminal.say(plain(f"Asked the service to {parsed}."))
    if read_status(state).state != "running":
        terminal.notice(f"No service is taking requests in {state} now. It will take this one when it runs.")
