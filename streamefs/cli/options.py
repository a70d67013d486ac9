"""The options that several commands share, and that are no settings."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer


def option(*flags: str, help: str, metavar: str | None = None, panel: str | None = None) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Files in order, or - for a pipe.")]
Config = Annotated[Path, typer.Argument(metavar="CONFIG.toml", help="The configuration file.")]
OneMonitor = Annotated[str | None, option("--monitor", metavar="NAME", help="Only for this monitor.")]
Json = Annotated[bool, option("--json", help="Print one JSON object.")]
Out = Annotated[Path | None, option("--out", metavar="DIR", help="Write the JSON and an HTML report there.")]


def with_parameters(
    name: str, added: Sequence[inspect.Parameter], combined: Callable[..., object]
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add options to a command, which gets their values `combined` as its parameter `name`."""

    def extended(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command, eval_str=True).parameters
        parameters = [*(each for each in own.values() if each.name != name), *added]

        @functools.wraps(command)
        def with_options(**values: Any) -> None:
            together = combined(**{each.name: values.pop(each.name) for each in added})
            command(**values, **{name: together})

        # typer builds a command from these two.
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_options

    return extended
