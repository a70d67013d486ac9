"""`streamefs accept`: a change that is meant to stay."""

from typing import Annotated, Any

import typer

from streamefs.cli import options
from streamefs.cli.options import option
from streamefs.errors import InputError, suggestion

_MOST_NAMED = 8


def accept(
    config: options.Config,
    incident: Annotated[str, typer.Argument(metavar="INCIDENT", help="Its id, such as i3.")],
    monitor: Annotated[
        str | None, option(metavar="NAME", help="Its monitor, if several have that id.")
    ] = None,
    key: Annotated[str | None, option(metavar="VALUE", help="Its key, if several have that id.")] = None,
) -> None:
    """End an open incident of a service, and take its level as usual from now on."""
    from streamefs.cli.asking import ask
    from streamefs.service.config import load_monitors
    from streamefs.service.history import newest_snapshots

    state, monitors = load_monitors(config)
    if monitor is not None and monitor not in monitors:
        raise InputError(f'There is no monitor "{monitor}". {suggestion(monitor, monitors)}')
    still_open = [
        entry | {"monitor": name, "key": snapshot["key"]}
        for name in ([monitor] if monitor else monitors)
        for snapshot in newest_snapshots(state, name)
        for entry in snapshot["incidents"]
        if key in (None, snapshot["key"])
    ]
    found = [entry for entry in still_open if entry["id"] == incident]
    if not found:
        others = f" These are: {_named(still_open)}." if still_open else ""
        raise InputError(f'No incident "{incident}" is open in {state}.{others}')
    if len(found) > 1:
        raise InputError(
            f'Several incidents are "{incident}": {_named(found)}. Choose with --monitor or --key.'
        )
    # A warning's id starts with "w", and that of a monitor that can't see with "s".
    if not incident.startswith(("i", "a")):
        raise InputError(f'"{incident}" is no change, so it can\'t be accepted: {found[0]["text"]}')
    ask(
        state,
        {},
        {"action": "accept", "incident": incident} | {name: found[0][name] for name in ("monitor", "key")},
    )


def _named(entries: list[dict[str, Any]]) -> str:
    names = [
        f"{each['id']} of {each['monitor']}" + ("" if each["key"] is None else f" [{each['key']}]")
        for each in entries
    ]
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
