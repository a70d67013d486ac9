"""`streamefs serve`: the dashboard."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from streamefs.errors import InputError


def serve(
    folder: Annotated[
        Path,
        typer.Argument(metavar="[STATE_DIR]", help="A state folder, a replay's --out, or their parent."),
    ] = Path(),
    host: Annotated[str, typer.Option(help="The address. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 picks a free one.")] = 8765,
    token: Annotated[
        str | None,
        typer.Option(envvar="STREAMEFS_TOKEN", help="A secret that visitors must give.", show_default=False),
    ] = None,
    max_upload: Annotated[int, typer.Option(min=1, metavar="MB", help="The largest file to load.")] = 200,
) -> None:
    """Open the dashboard, to explore a file or to watch a monitor."""
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise InputError('The dashboard is an extra. In the checkout, run: pip install ".[dashboard]"')
    from streamefs.service.dashboard import Dashboard

    # Typer takes an empty variable for an unset one. A secret that failed to load must not mean no login.
    token = os.environ.get("STREAMEFS_TOKEN") if token is None else token
    dashboard = Dashboard(folder, host=host, port=port, token=token, upload_megabytes=max_upload)
    typer.echo(dashboard.url)
    hint = "Open it with ?token=YOUR_TOKEN added" if token else "Open it in a browser"
    typer.echo(f"The dashboard is running. {hint}; Ctrl+C stops it.", err=True)
    with suppress(KeyboardInterrupt):
        dashboard.run()
