"""Gives a command an option for each setting that applies to it."""

from collections.abc import Callable, Collection
from dataclasses import replace
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, get_origin

from streamefs.cli.importing import lasting_objects
from streamefs.cli.options import option, with_parameters
from streamefs.data.files import ReadOptions
from streamefs.errors import InputError
from streamefs.settings import Settings, Use
from streamefs.settings.fields import SEARCH

Command = Callable[..., None]
_PARAMS = Annotated[
    Path | None,
    option("--params", metavar="FILE", panel=SEARCH, help="Parameters from a TOML or SDEFSR file."),
]


def with_settings(use: Use, only: Collection[str] = ()) -> Callable[[Command], Command]:
    """The command gets those that were given as its parameter `settings`, a dict."""
    # The kinds are a reading option, and reach the search with the table.
    options = {name: _option(name) for name in only or Settings.about(use) if name != "kinds"}
    options |= {"params": _PARAMS} if "algorithm" in options else {}
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=o) for name, o in options.items()
    ]
    return with_parameters("settings", added, _given)


def _option(name: str) -> Any:
    """Values stay text, so that the settings check them just as they do Python's."""
    field, about = Settings.model_fields[name], Settings.about()[name]
    is_list = get_origin(field.annotation) in (tuple, dict)
    kind = bool if field.annotation is bool else list[str] if is_list else str
    default = f" The default is {field.default}." if field.default and not is_list else ""
    text = about.help + default + " Repeatable." * is_list
    return Annotated[
        kind | None, option(about.option(name), help=text, metavar=about.metavar, panel=about.topic)
    ]


def _given(params: Path | None = None, **values: Any) -> dict[str, Any]:
    """The command line, over a file of parameters."""
    given = {name: value for name, value in values.items() if value is not None}
    if "algorithm" not in values:
        return given
    with lasting_objects():
        from streamefs.miners import settings_by_miner
        from streamefs.miners.parameter_files import ParameterFile

    pairs = {}
    for pair in given.get("settings", ()):
        name, equals, pairs[name] = pair.partition("=")
        if not equals:
            raise InputError(f'--set takes NAME=VALUE, as in --set alpha=0.01, not "{pair}".', "settings")
    file = ParameterFile.read(params) if params else ParameterFile()
    names = [name.strip() for each in given.get("algorithm", ()) for name in each.split(",") if name.strip()]
    chosen = settings_by_miner(names or file.algorithms or ["efs"], pairs)
    by_miner = {name: file.settings_for(name) | own for name, own in chosen.items()}
    from_file = {name: getattr(file, name) for name in ("classes", "seed")}
    from_file |= {"target": file.target and [file.target]} if "target" in values else {}
    return from_file | given | {"algorithm": list(by_miner), "settings": by_miner}


def reading_for(settings: Settings, reading: ReadOptions) -> ReadOptions:
    """An ignored column is read all the same, as text, since it may group the records."""
    as_text = dict.fromkeys(settings.column_kinds, "category")
    return replace(reading, time=settings.time, kinds={**reading.kinds, **as_text})


def without_ignored(settings: Settings, reading: ReadOptions) -> ReadOptions:
    """Ignored columns are left unread."""
    return replace(reading, time=settings.time, kinds={**reading.kinds, **settings.column_kinds})
