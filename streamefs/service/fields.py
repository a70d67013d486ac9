"""Kinds of value that the configuration and the connectors share."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

_SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"\s*(\d{1,6}(?:\.\d+)?)\s*([a-z]+)\s*", str(value).lower())
    if not match or match[2] not in _SECONDS:
        raise ValueError(f'{value!r} is no duration. Write a number and a unit: "30s", "15min", "6h" or "7d"')
    seconds = float(match[1]) * _SECONDS[match[2]]
    if not 0.001 <= seconds <= 36_500 * 86_400:
        raise ValueError(f"{value!r} is not between 1ms and 100 years")
    return timedelta(seconds=seconds)


def _beside_configuration(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context["folder"] if info.context else Path()
    return folder / path.expanduser()


Duration = Annotated[timedelta, BeforeValidator(duration)]
"""A length of time, written like "15min"."""

LocalPath = Annotated[Path, AfterValidator(_beside_configuration)]
"""A path, relative to the configuration file."""
